"""``driftfed undo``."""

from driftfed.cli import options as o


def undo(folder: o.RunFolder, as_json: o.Json = False) -> None:
    """Take back a run's last update, with all that it added."""
    from driftfed.api.results import outcome_of
    from driftfed.api.updating import undo as undo_update
    from driftfed.cli.printing import describe_stream, print_outcome

    outcome = outcome_of(undo_update(folder))
    if not as_json:
        print(f"The last update is undone. {describe_stream(outcome.manifest.stream)}")
    print_outcome(outcome, folder, as_json)
