"""The command line: arguments in, text out. Heavy modules are imported inside the commands."""

import sys
import warnings
from typing import Annotated, Any

import typer

import driftfed
from driftfed._support.user_code import temporary_search_path
from driftfed.cli import (
    catalogue,
    diagnose,
    export,
    flower,
    predict,
    report,
    reproduce,
    run,
    server,
    site,
    status,
    stress,
    undo,
    update,
)
from driftfed.cli.activity import showing_activity
from driftfed.errors import DataWarning, InputError

_OUT_OF_MEMORY = "driftfed ran out of memory. Shrink --model, lower --memory or --workers, or use less data."

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("demo")(run.demo)
app.command("diagnose")(diagnose.diagnose)
app.command("run")(run.run)
app.command("predict")(predict.predict)
app.command("update")(update.update)
app.command("status")(status.status)
app.command("undo")(undo.undo)
app.command("report")(report.report)
app.command("reproduce")(reproduce.reproduce)
app.command("stress")(stress.stress)
app.command("export")(export.export)
app.command("list")(catalogue.show)
app.add_typer(server.app, name="server")
app.add_typer(site.app, name="site")
app.add_typer(flower.app, name="flower")


def _version(wanted: bool) -> None:
    if wanted:
        print(f"driftfed {driftfed.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Federated learning on data that drifts over time and differs between sites."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake exits with status 2 and one message."""
    with warnings.catch_warnings(), temporary_search_path():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = _show_warning
        try:
            with showing_activity():
                app(arguments, prog_name="driftfed")
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)
        except MemoryError:
            print(f"Error: {_OUT_OF_MEMORY}", file=sys.stderr)
            sys.exit(2)
