"""A first table whose rows are parsed and in order, whether they are in memory or on disk."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints
from driftfed._support.spill import Spill
from driftfed.options.table import TableOptions
from driftfed.streams.parsing.values import Names
from driftfed.streams.parsing.zones import DAY
from driftfed.streams.schema import TableLayout
from driftfed.streams.tables.first import FirstTable
from driftfed.streams.tables.rows import COLUMNS, first_labelled_of_each_id
from driftfed.streams.transforms.base import field_of
from driftfed.streams.transforms.categories import as_series
from driftfed.streams.transforms.stage import Transforms

Batches = list[pl.DataFrame] | Spill  # parsed rows by step and then by client; no step is in two of them


@dataclass(frozen=True)
class ParsedTable:
    """All that a stream is built from. Nothing has been fitted yet."""

    name: str
    options: TableOptions
    layout: TableLayout
    transforms: Transforms
    classes: tuple[str, ...] | None  # None if the labels are numbers
    clients: tuple[str, ...]
    step_names: tuple[str, ...]
    rows: int  # all that were read, less those that another with the same id replaces
    labelled: Batches
    waiting: pl.DataFrame  # the rows with no label, if they have ids by which one can come later
    days: pl.DataFrame  # the rows that have a client and a time, as `by_day` counts them
    notes: list[str]
    where: Callable[[int], str]  # names a row's file and line


def by_day(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the ``count`` of some rows in each ``step`` and day, with the ``time`` and ``row`` of the first."""
    day = (pl.col("time") // DAY).alias("day")
    days = rows.group_by("step", day, maintain_order=True)
    return days.agg(pl.col("time", "row").first(), count=pl.len().cast(pl.Int64))


def parse_first(first: FirstTable) -> ParsedTable:
    """Parse the features of a table that is in memory."""
    table = first.values.table
    timeline = first.timeline
    labelled = labelled_in_order(first)
    transforms, features = first.parse_features()
    every_row = np.arange(len(timeline.rows) if first.layout.id else 0)
    placed = pl.DataFrame({"step": timeline.steps, "time": timeline.times, "row": timeline.rows})
    return ParsedTable(
        name=table.name,
        options=first.options,
        layout=first.layout,
        transforms=transforms,
        classes=first.classes.names if first.classes else None,
        clients=first.clients.names,
        step_names=timeline.names,
        rows=table.height - first.repeated,
        labelled=[parsed_rows(first, features, labelled)],
        waiting=parsed_rows(first, features, np.setdiff1d(every_row, labelled, assume_unique=True)),
        days=by_day(placed),
        notes=table.notes,
        where=table.where,
    )


def labelled_in_order(first: FirstTable) -> Ints:
    """Return the positions in the timeline of the rows that have a label, by step and then by client."""
    timeline = first.timeline
    is_labelled = first.labels.is_not_null().to_numpy()
    labelled = np.flatnonzero(is_labelled[timeline.rows])
    rows = timeline.rows[labelled]
    keys = [first.clients.codes[rows], timeline.steps[labelled]]
    if first.ids is not None and first.repeated and timeline.clock.unit != "rows":
        places = first_labelled_of_each_id(first.ids, is_labelled)
        keys = [places[rows], timeline.times[labelled], *keys]
    return labelled[np.lexsort(keys)]


def parsed_rows(first: FirstTable, features: Mapping[str, pl.Series], chosen: Ints) -> pl.DataFrame:
    """Return the parsed rows at these positions in the timeline."""
    rows = first.timeline.rows[chosen]
    columns = {
        "client": as_series(Names(first.clients.names, first.clients.codes[rows])),
        "step": first.timeline.steps[chosen],
        "time": first.timeline.times[chosen],
        "label": first.labels.gather(rows),
        "id": None if first.ids is None else first.ids.gather(rows),
        "key": None,
    }
    placed = pl.DataFrame(columns).cast(pl.Schema({**COLUMNS, "label": first.labels.dtype}))
    return placed.with_columns(values.gather(rows).alias(field_of(column)) for column, values in features.items())
