"""``driftfed predict`` and ``driftfed update``."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from driftfed.cli import options as o

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.", show_default=False)]
Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Tables with the run's columns.", show_default=False)
]


def _text(value: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=value, help=text, show_default=False)


OwnModel = Annotated[o.Text, _text("MODEL", "The run's model again, if it is your own code.")]


@o.taking(o.READING)
def predict(
    folder: Folder,
    files: Files,
    out: Annotated[Path, _text("FILE", "The .csv or .parquet file to write.")],
    strategy: Annotated[o.Text, _text("NAME", "Which of the run's strategies (the best).")] = None,
    seed: Annotated[o.Whole, _text("N", "Which of its seeds (the first).")] = None,
    client: Annotated[o.Text, _text("NAME", "The client of every row, in place of the table's own.")] = None,
    model: OwnModel = None,
    device: o.Device = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
    **reading: Any,
) -> None:
    """Give each row a label and probabilities, from its client's current mixture of models."""
    import io

    import polars as pl

    from driftfed._support.files import write_file
    from driftfed._support.spreadsheets import as_csv
    from driftfed.api.results import Results
    from driftfed.errors import InputError, counted

    out, results = out.expanduser(), Results.load(folder)
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .csv or .parquet, which {out.name} does not.")
    if any(Path(file).resolve() == out.resolve() for file in files):
        raise InputError(f"{out} is the input. Choose another name.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or pass --overwrite.")
    strategy = strategy or results._best()
    later, chances = results._predicted(files, strategy, seed, client, model, device, **o.given(reading))
    classes, layout = later.schema.classes, later.layout
    columns = [later.values.text(later.column(layout.id))] if layout.id and later.has(layout.id) else []
    columns += [pl.Series("prediction", classes).gather(chances.argmax(axis=1))]
    frame = pl.DataFrame(columns + [pl.Series(f"p({name})", own) for name, own in zip(classes, chances.T, strict=True)])
    frame.write_parquet(buffer := io.BytesIO())
    write_file(out, as_csv(frame) if out.suffix.lower() == ".csv" else buffer.getvalue())
    print(f"{strategy} predicted {counted(frame.height, 'row')}: {out}")


@o.taking({"id": o.TABLE["id"]}, o.READING)
def update(
    folder: Folder,
    files: Files,
    allow_gap: Annotated[bool, typer.Option("--allow-gap", help="Take rows that come after a long pause.")] = False,
    strategies: Annotated[
        o.Texts, _text("NAME", "A strategy of the run again, if it is your own code.", "--strategy")
    ] = None,
    model: OwnModel = None,
    detector: Annotated[o.Text, _text("NAME", "The run's detector again, if it is your own code.")] = None,
    device: o.Device = None,
    workers: o.Workers = None,
    as_json: o.Json = False,
    **reading: Any,
) -> None:
    """Score new rows, train on them, and refresh the run's report."""
    given = o.given(
        {name: value for name, value in locals().items() if name not in ("folder", "files", "as_json", "reading")}
        | reading
    )
    from driftfed.api.results import outcome_of
    from driftfed.api.updating import update_counted
    from driftfed.cli.printing import print_results

    with contextlib.redirect_stdout(sys.stderr):
        results, counts = update_counted(folder, files, progress=True, **given)
        schema = outcome_of(results).manifest.stream
        told = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count or name == "new")
        print(f"Rows: {told}. The open step is {schema.step_name(schema.steps - 1)}.")
    print_results(results, folder, as_json, more={"rows": counts})
