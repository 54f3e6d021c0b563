"""The command ``driftfed flower``."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Run a strategy at real sites, on Flower.", no_args_is_help=True)


@app.command("init")
def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.", show_default=False)]) -> None:
    """Write a Flower app that is ready to run."""
    from importlib.resources import files

    from driftfed._support.files import contents, write_file
    from driftfed.errors import InputError

    if contents(folder) or folder.is_file():
        raise InputError(f"{folder} is not empty. Choose a new folder.")
    for template in files("driftfed.deploy").joinpath("app").iterdir():
        write_file(folder / template.name.removesuffix(".txt"), template.read_bytes())
    print(f"Name your columns in {folder / 'pyproject.toml'}, and then follow {folder / 'README.md'}.")
