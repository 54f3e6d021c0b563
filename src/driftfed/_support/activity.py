"""What the process is busy with, in words. Long work reports it here, and the command line shows it."""

_activity: str | None = None


def report_activity(activity: str | None) -> None:
    """Say what is being done now, as in ``Reading sales.csv``. None is for work that shows its own progress."""
    global _activity
    _activity = activity


def current_activity() -> str | None:
    """Return what was reported last."""
    return _activity
