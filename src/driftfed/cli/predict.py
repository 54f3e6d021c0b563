"""``driftfed predict``."""

import io
from pathlib import Path
from typing import Annotated, Any

from driftfed.cli import options as o
from driftfed.errors import InputError, counted


@o.taking(o.READING)
def predict(
    folder: o.RunFolder,
    files: o.LaterFiles,
    out: Annotated[Path, o.flag("--out", "FILE", "The .csv or .parquet file to write.")],
    strategy: Annotated[o.Text, o.flag("--strategy", "NAME", "Which of the run's strategies (the best).")] = None,
    seed: Annotated[o.Whole, o.flag("--seed", "N", "Which of its seeds (the first).")] = None,
    client: Annotated[o.Text, o.flag("--client", "NAME", "The client of every row, in place of the table's.")] = None,
    model: o.OwnModel = None,
    device: o.Device = None,
    overwrite: Annotated[bool, o.flag("--overwrite", None, "Replace the file.")] = False,
    **reading: Any,
) -> None:
    """Give each row a label and probabilities, from its client's current mixture of models."""
    from driftfed._support.files import write_file
    from driftfed._support.spreadsheets import as_csv
    from driftfed.api.prediction import Predictor
    from driftfed.options.table import ReadingOptions
    from driftfed.store.folder import load
    from driftfed.streams.tables.later import open_later

    outcome = load(folder.expanduser())
    out = out.expanduser()
    _check_output(out, files, overwrite)
    predictor = Predictor(outcome, strategy, seed, model, device)
    later = open_later(files, outcome.manifest.stream, ReadingOptions.checked(o.given(reading)))
    frame = outcome.task.prediction_columns(predictor.predict(later, client))
    if later.layout.id and later.has(later.layout.id):
        frame.insert_column(0, later.values.text(later.column(later.layout.id)))
    if out.suffix.lower() == ".csv":
        write_file(out, as_csv(frame))
    else:
        buffer = io.BytesIO()
        frame.write_parquet(buffer)
        write_file(out, buffer.getvalue())
    print(f"{predictor.label} predicted {counted(frame.height, 'row')}: {out}")


def _check_output(out: Path, inputs: list[str], overwrite: bool) -> None:
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .csv or .parquet, which {out.name} does not.")
    if any(Path(file).resolve() == out.resolve() for file in inputs):
        raise InputError(f"{out} is the input. Choose another name.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or pass --overwrite.")
