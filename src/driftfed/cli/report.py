"""``driftfed report``."""

from pathlib import Path
from typing import Annotated

import typer

from driftfed.cli import options as o


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.", show_default=False)],
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Rank by this, and not by the run's own.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write there, and not into the run folder.")] = None,
    as_json: o.Json = False,
) -> None:
    """Print a stored run's ranking, and write its report, figures and tables again."""
    from driftfed.api.results import Results
    from driftfed.cli.printing import print_results

    results = Results.load(folder)
    results.export(out or folder, metric)
    print_results(results, out or folder, as_json, metric)
