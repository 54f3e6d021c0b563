"""``driftfed predict``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from driftfed._support.activity import report_activity
from driftfed.cli import options as o
from driftfed.errors import counted

if TYPE_CHECKING:
    import polars as pl

_FILES_HELP = "Tables with the run's columns. With none, a forecasting run gives each series' next forecast."
_QUANTILES_HELP = "For a numeric label, also give these quantiles, such as 0.1,0.5,0.9."
_Files = Annotated[list[str] | None, typer.Argument(metavar="[FILE]...", help=_FILES_HELP, show_default=False)]


@o.taking(o.READING, o.THRESHOLDING)
def predict(
    folder: o.RunFolder,
    out: Annotated[Path, o.flag("--out", "FILE", "The .csv or .parquet file to write.")],
    files: _Files = None,
    strategy: Annotated[o.Text, o.flag("--strategy", "NAME", "Which of the run's strategies (the best).")] = None,
    seed: Annotated[o.Whole, o.flag("--seed", "N", "Which of its seeds (the first).")] = None,
    client: Annotated[o.Text, o.flag("--client", "NAME", "The client of every row, in place of the table's.")] = None,
    quantiles: Annotated[o.Text, o.flag("--quantiles", "P[,P...]", _QUANTILES_HELP)] = None,
    model: o.OwnModel = None,
    device: o.Device = None,
    overwrite: Annotated[bool, o.flag("--overwrite", None, "Replace the file.")] = False,
    **given: Any,
) -> None:
    """Give each row a number, or a class and probabilities, from its client's current mixture of models."""
    from driftfed._support.table_files import write_table
    from driftfed.api.backtest import checked_table_path
    from driftfed.api.forecasting import forecast_table
    from driftfed.api.prediction import Predictor
    from driftfed.api.prediction_tables import prediction_tables
    from driftfed.options.table import ReadingOptions
    from driftfed.options.thresholds import Thresholding
    from driftfed.store.folder import load
    from driftfed.streams.tables.later import open_later

    report_activity("Predicting")
    outcome = load(folder.expanduser())
    out = checked_table_path("--out", out, overwrite, files or [])
    thresholding = Thresholding.checked({name: given.pop(name) for name in o.THRESHOLDING})
    predictor = Predictor(outcome, strategy, seed, model, device, thresholding.demand(), quantiles)
    schema = outcome.manifest.stream
    reading = ReadingOptions.checked(o.given(given))
    if files and not schema.forecasting:
        tables = prediction_tables(predictor, files, schema, reading, client, with_identifiers=True)
    else:
        later = open_later(files, schema, reading) if files else None
        tables = iter([forecast_table(outcome, predictor, later, client)])

    rule = predictor.rule
    rows = flagged = 0

    def counting(table: "pl.DataFrame") -> "pl.DataFrame":
        nonlocal rows, flagged
        rows += table.height
        flagged += 0 if rule.positive is None else table.filter(prediction=rule.positive).height
        return table

    write_table(out, map(counting, tables))
    print(f"{predictor.label} predicted {counted(rows, 'row')}: {out}")
    if rule.positive is not None:
        where = f"where its probability is {rule.threshold:.3g} or more"
        print(f"{rule.positive!r} is predicted {where}: {counted(flagged, 'row')}.")
