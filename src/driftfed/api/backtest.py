"""The file of a comparison's predictions: a row for each scored row and strategy, at the first seed."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from driftfed._support.files import Place
from driftfed._support.table_files import write_table
from driftfed.engine.backtest import Packed, unpacked
from driftfed.errors import InputError
from driftfed.store.folder import is_own_path
from driftfed.store.outcome import Outcome
from driftfed.streams.schema import Schema
from driftfed.streams.tables.row_times import with_readable_times

_LEADING = ("strategy", "id", "client", "series", "step", "time", "horizon", "target_time", "actual", "prediction")


def checked_table_path(flag: str, place: Place, overwrite: bool, inputs: Iterable[Place] = ()) -> Path:
    """Return the path of a table that is to be written, if that can be done and nothing is lost by it."""
    path = Path(place).expanduser()
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{flag} must end in .csv or .parquet, which {path.name} does not.")
    if any(Path(file).expanduser().resolve() == path.resolve() for file in inputs):
        raise InputError(f"{path} is the input. Choose another name.")
    if os.path.isdir(path):
        raise InputError(f"Cannot write to {path}: it is a folder.")
    if os.path.exists(path) and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
    above = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not above.is_dir() or not os.access(above, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {path}: {above} is not a folder that can be written to.")
    return path


def checked_backtest_path(place: Place, folder: Place | None, overwrite: bool, inputs: Iterable[Place] = ()) -> Path:
    """Return the path for ``--predictions``. It may lie in the run folder, but not replace one of the run's files."""
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"predictions takes the path of a .csv or .parquet file, not {place!r}.")
    if folder is not None and is_own_path(Path(folder).expanduser(), Path(place).expanduser()):
        raise InputError(f"The run folder needs {place} for itself. Choose another name for --predictions.")
    return checked_table_path("--predictions", place, overwrite, inputs)


def write_backtest(path: Path, outcome: Outcome) -> None:
    """Write the predictions that an outcome has kept."""
    write_table(path, [backtest_table(outcome.backtests, outcome.manifest.stream)])


def backtest_table(backtests: Mapping[str, Packed], schema: Schema) -> pl.DataFrame:
    """Return the strategies' rows as users see them. A class that a model had yet to meet has the probability 0."""
    parts = [unpacked(rows).with_columns(strategy=pl.lit(label)) for label, rows in backtests.items() if len(rows)]
    if not parts:
        return pl.DataFrame(schema=dict.fromkeys(("strategy", "client", "time", "actual", "prediction"), pl.String))
    table = with_readable_times(pl.concat(parts, how="diagonal"), schema)
    shares = [f"p({name})" for name in schema.classes]
    table = table.with_columns(
        pl.col(share).fill_null(0) if share in table.columns else pl.lit(0, pl.Float32).alias(share) for share in shares
    )
    table = table.select(name for name in (*_LEADING, *shares, "lower", "upper", "wis") if name in table.columns)
    table = table.cast({pl.Enum: pl.String})
    id_column = schema.table.id if schema.table else None
    if id_column is None:
        return table.drop("id", strict=False)
    return table if id_column in table.columns else table.rename({"id": id_column}, strict=False)
