"""The checks on a table's parsed rows that the simulator and each real site make before any training."""

from collections.abc import Sequence

import polars as pl

from driftfed._support.arrays import Ints
from driftfed._support.randomness import generator
from driftfed._support.spill import detached
from driftfed.streams.readers.chunks import chunk_rows
from driftfed.streams.tables.leakage import CHECKED_ROWS, leak_notes
from driftfed.streams.tables.rows import codes_among, has_numeric_labels
from driftfed.streams.transforms.base import field_of
from driftfed.streams.transforms.categories import Categories
from driftfed.streams.transforms.stage import Transforms


def _codes(names: pl.Series) -> Ints:
    """Number the distinct values in sorted order, with -1 for a missing one."""
    return codes_among(names, names.drop_nulls().unique().sort())


def rows_to_check(batches: Sequence[pl.DataFrame], count: int) -> pl.DataFrame:
    """Return all of so many rows if they are in one batch, and otherwise the first ones with a sample of the rest."""
    if len(batches) == 1:
        return batches[0]
    rng = generator("rows to check")
    chosen = []
    first_rows_left = CHECKED_ROWS
    for rows in batches:
        is_chosen = rng.random(rows.height) < max(chunk_rows(rows.width), CHECKED_ROWS) / count
        is_chosen[:first_rows_left] = True
        first_rows_left = max(first_rows_left - rows.height, 0)
        chosen.append(detached(rows.filter(is_chosen)))
    return pl.concat(chosen)


def leak_notes_of_rows(rows: pl.DataFrame, transforms: Transforms) -> list[str]:
    """Name the columns that give the label away or merely number the rows. The transforms are the unfitted ones."""
    numbers = {column: rows[field_of(column)].to_numpy() for column in transforms.numbers.columns}
    categories = {}
    for transform in transforms.others:
        values = rows[field_of(transform.column)]
        if not isinstance(transform, Categories):  # of a date or a text, only its being there is judged
            values = pl.select(pl.when(values.is_not_null()).then(pl.lit("filled"))).to_series()
        categories[transform.column] = _codes(values)
    labels = rows["label"]
    if has_numeric_labels(rows):  # a column that gives a number away also tells which side of the median it is on
        labels = (labels > labels.median()).cast(pl.String)
    return leak_notes(numbers, categories, _codes(labels), _codes(rows["client"]))
