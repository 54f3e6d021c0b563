"""The columns of names in a large table. Their spelling is settled from their counts, once all rows have been read."""

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints, bounds_of
from driftfed._support.spill import detached
from driftfed.streams.parsing.values import Values
from driftfed.streams.readers.large_table import LargeTable

_STAND_IN_ROWS = 200_000
_COUNTS = pl.Schema({"text": pl.String(), "count": pl.Int64(), "row": pl.Int64()})


class Tally:
    """How often each text occurs in a column, and in which row it first does."""

    def __init__(self, column: str) -> None:
        self.column = column
        self._counts = pl.DataFrame(schema=_COUNTS)

    def add(self, text: pl.Series, rows: pl.Series) -> None:
        """Count the texts of some more rows."""
        new = pl.DataFrame({"text": text, "count": 1, "row": rows}).cast(_COUNTS).drop_nulls()
        by_text = pl.concat([self._counts, new]).group_by("text")
        self._counts = detached(by_text.agg(pl.col("count").sum(), pl.col("row").min()).sort("row"))

    def stand_in(self, sample: Values, table: LargeTable) -> Values:
        """Return the sample with a stand-in for this column, which has every text in about its true share."""
        counts = self._counts[np.repeat(np.arange(self._counts.height), self._repeats())]
        text = counts["text"].alias(self.column)
        if isinstance(sample.series(self.column).dtype, pl.Enum):
            text = text.cast(pl.Enum(self._counts["text"]))
        return sample.of_part(sample.table.with_stand_in(text, lambda row: table.where(counts["row"][row])))

    def translated(self, field: str, of_stand_in: pl.Series) -> pl.Expr:
        """Return the expression from the text in a field to what each row of the stand-in was read as."""
        if self._counts.is_empty():
            return pl.lit(None, of_stand_in.dtype).alias(field)
        meanings = of_stand_in.gather(bounds_of(self._repeats())[:-1])
        return pl.col(field).replace_strict(self._counts["text"], meanings, default=None, return_dtype=meanings.dtype)

    def _repeats(self) -> Ints:
        counts = self._counts["count"].to_numpy()
        share = min(_STAND_IN_ROWS / max(counts.sum(), 1), 1)
        return np.ceil(share * counts).astype(np.int64)


class Repetition:
    """The share of a column's values that differ, estimated from those whose hashes fall in a narrow range."""

    def __init__(self, rows: int) -> None:
        self._one_in = 1 + rows // _STAND_IN_ROWS
        self._hashes: list[pl.Series] = []

    def add(self, text: pl.Series) -> None:
        """Take in some more values."""
        hashes = text.drop_nulls().hash()
        self._hashes.append(hashes.filter(hashes % self._one_in == 0))

    def distinct_share(self) -> float:
        """Return the estimate."""
        hashes = pl.concat(self._hashes)
        return hashes.n_unique() / max(len(hashes), 1)
