"""Writing an outcome's report, alone or as part of its run folder."""

from collections.abc import Mapping
from pathlib import Path

from driftfed._support import files
from driftfed._support.activity import report_activity
from driftfed.store import folder
from driftfed.store.outcome import Outcome
from driftfed.store.state_files import PRIVATE_PAGE

# One report may have these files and the next may not.
_OPTIONAL_FILES = (
    "figures/model-map.png",
    "figures/model-map.pdf",
    "figures/alarm-map.png",
    "figures/alarm-map.pdf",
    "figures/gain-by-client.png",
    "figures/gain-by-client.pdf",
    "figures/calibration.png",
    "figures/calibration.pdf",
    *(
        f"figures/{metric}-{name}.{kind}"
        for metric in ("accuracy", "mae")
        for name in ("map", "over-time")
        for kind in ("png", "pdf")
    ),
    "figures/coverage.png",
    "figures/coverage.pdf",
    "tables/by-horizon.csv",
    "tables/detection.csv",
    "tables/gains.csv",
)


def _report_files(outcome: Outcome, metric: str | None) -> dict[str, bytes]:
    from driftfed.report.page import private_files, report_files  # Matplotlib is slow to import

    report_activity("Writing the report")
    name = outcome.metric(metric)
    return report_files(outcome, name) | private_files(outcome, name)


def report_paths(target: Path) -> list[str]:
    """Return the paths, in a run folder, of the page and of the figures and tables beside it."""
    beside = [
        path
        for pattern in ("figures/*.png", "figures/*.pdf", "tables/*.csv", "tables/*.tex")
        for path in target.glob(pattern)
    ]
    return ["report.html", PRIVATE_PAGE, *(path.relative_to(target).as_posix() for path in sorted(beside))]


def _delete_stale(target: Path, report: Mapping[str, bytes]) -> None:
    for name in _OPTIONAL_FILES:
        if name not in report and (target / name).is_file():
            (target / name).unlink()


def write_report(target: Path, outcome: Outcome, metric: str | None = None) -> None:
    """Write the page, the figures and the tables into a folder. The private page is only ever renewed."""
    report = _report_files(outcome, metric)
    if not (target / PRIVATE_PAGE).is_file():
        report.pop(PRIVATE_PAGE, None)
    for name, content in report.items():
        files.write_file(target / name, content)
    _delete_stale(target, report)


def save_with_report(
    target: Path, outcome: Outcome, private: bool = True, others: files.Contents | None = None
) -> None:
    """Write a run, its report and any other files to a folder that is locked: all of it, or none."""
    report = _report_files(outcome, None)
    folder.save(target, outcome, private, {**report, **(others or {})})
    _delete_stale(target, report)
