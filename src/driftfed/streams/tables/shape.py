"""The shape of a first table's stream: its steps and its warm-up, with any sign that they were cut wrongly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints
from driftfed.options.table import TableOptions
from driftfed.streams.warm_up import warm_up_steps


class Shape(NamedTuple):
    """The labelled rows of each step, the length of the warm-up, and the notes on both."""

    sizes: Ints
    warm_up: int
    notes: list[str]


def count_cells(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the ``count`` of rows of each ``step`` and ``client``."""
    return rows.group_by("step", "client").len("count")


def shape_of(cells: pl.DataFrame, steps: int, options: TableOptions) -> Shape:
    """Return the shape of so many steps, given `count_cells` of the labelled rows."""
    sizes = np.bincount(cells["step"].to_numpy(), cells["count"].to_numpy(), steps).astype(np.int64)
    warm_up = warm_up_steps(sizes, options.warm_up)
    return Shape(sizes, warm_up, list(_notes(cells, sizes, warm_up, options)))


def _notes(cells: pl.DataFrame, sizes: Ints, warm_up: int, options: TableOptions) -> Iterator[str]:
    filled_steps = np.count_nonzero(sizes)
    clients = cells["client"].n_unique()
    if filled_steps < len(sizes) / 2:
        yield f"Only {filled_steps:,} of the {len(sizes):,} steps hold rows. Check --step, and the range of times."
    if clients > 2 and cells.height < filled_steps + clients:
        yield "The clients hardly share a step. If the rows are sorted by client, give --time."
    if options.warm_up is None and sizes[:warm_up].sum() > sizes.sum() / 2:
        yield f"The warm-up takes {warm_up:,} of the {len(sizes):,} steps, so a run scores few rows. Shorten --warm-up."
