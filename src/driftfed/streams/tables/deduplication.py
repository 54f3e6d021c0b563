"""Knowing a row when it comes again, by a digest of all that the run reads from it."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from driftfed._support.arrays import Flags
from driftfed._support.randomness import digest, mixed
from driftfed.streams.schema import TableLayout
from driftfed.streams.tables.rows import feature_fields

Digests = NDArray[np.uint64]
NO_DIGESTS: Digests = np.zeros(0, np.uint64)

KNOWN_ROWS = 1_000_000  # Only the newest so many are known again, so that an update's time does not grow.
_DISTINCT = 0.9  # where fewer of the rows differ, a row that comes again is no sign of a mistake


def _bits(column: pl.Series) -> tuple[Digests, Flags]:
    """Return 64 bits for each value, and whether it is there."""
    if column.dtype == pl.String:
        distinct = column.drop_nulls().unique()
        digests = pl.Series([digest(text) for text in distinct], dtype=pl.UInt64)
        bits = column.replace_strict(distinct, digests, default=0, return_dtype=pl.UInt64)
        return bits.fill_null(0).to_numpy(), column.is_not_null().to_numpy()
    if column.dtype in (pl.Int64, pl.Datetime):
        return column.to_physical().fill_null(0).to_numpy().view(np.uint64), column.is_not_null().to_numpy()
    # The same number may be saved in either precision, and 0 with either sign.
    numbers = column.cast(pl.Float32).to_numpy() + np.float32(0)
    return numbers.view(np.uint32).astype(np.uint64), ~np.isnan(numbers)


def _digests(rows: pl.DataFrame, columns: list[str]) -> Digests:
    """Return a digest of these columns in each row. A missing value adds nothing, as if its column were not there."""
    total = np.zeros(rows.height, np.uint64)
    for column in columns:
        bits, is_present = _bits(rows[column])
        total += mixed(bits, digest(column)) * is_present
    return total


def feature_digests(rows: pl.DataFrame) -> Digests:
    """Return a digest of each row's features."""
    return _digests(rows, feature_fields(rows))


def row_digests(rows: pl.DataFrame, layout: TableLayout) -> Digests:
    """Return a digest of each whole row. A client that was dealt, or a step that was counted, is no part of a row."""
    columns = ["label", "step" if layout.clock.unit == "values" else "time", *feature_fields(rows)]
    return _digests(rows, columns if layout.dealt_to else ["client", *columns])


def newest_digests(batches: Sequence[pl.DataFrame], layout: TableLayout) -> Digests:
    """Return the `row_digests` of the last `KNOWN_ROWS` rows."""
    digests = NO_DIGESTS
    for rows in reversed(batches):
        digests = np.concatenate([row_digests(rows.tail(KNOWN_ROWS - len(digests)), layout), digests])
        if len(digests) == KNOWN_ROWS:
            break
    return digests


def seen_before(new: Digests, old: Digests) -> Flags | None:
    """Return which of the new rows equal an old one, or None if the old ones are so alike that this tells nothing."""
    distinct = pl.Series(old).unique()
    return pl.Series(new).is_in(distinct.implode()).to_numpy() if len(distinct) >= _DISTINCT * len(old) else None
