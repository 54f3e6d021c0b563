"""The command ``driftfed export``."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from driftfed.cli import options


def export(
    source: Annotated[str, typer.Argument(metavar="SCENARIO", help="A name, or a TOML file.", show_default=False)],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv, .csv.gz or .parquet file.", show_default=False)],
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The seed that draws the samples.")] = 0,
    truth: Annotated[bool, typer.Option("--truth", help="Add a column with each cell's true concept.")] = False,
    data: options.Data = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Write a scenario's samples as a table, with the columns client, step, its features and label."""
    from driftfed.api.experiment import open_scenario
    from driftfed.api.export import export_stream
    from driftfed.cli.printing import describe_stream

    scenario = open_scenario(source, data)
    export_stream(scenario, file.expanduser(), seed, truth, overwrite)
    flags = f"--client client --time step --label label --warm-up {scenario.schema.warm_up} --no-scale"
    if truth:
        flags += " --drop concept"
    print(describe_stream(scenario.schema))
    print(f"Run it with: driftfed run {shlex.quote(str(file))} {flags}")
