"""The command ``driftfed report``."""

from pathlib import Path
from typing import Annotated

import typer

from driftfed.cli import options


def report(
    folder: options.RunFolder,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Rank by this, and not by the run's own.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write there, and not into the run folder.")] = None,
    as_json: options.Json = False,
) -> None:
    """Print a stored run's ranking, and write its report, figures and tables again."""
    from driftfed.api.saving import write_report
    from driftfed.cli.printing import print_outcome
    from driftfed.store.folder import load

    outcome = load(folder.expanduser())
    target = out or folder
    write_report(target.expanduser(), outcome, metric)
    print_outcome(outcome, target, as_json, metric)
