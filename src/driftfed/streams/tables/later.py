"""Reading more rows the way that a run's first table was read: for a prediction, an update or a site."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags
from driftfed._support.names import normalised
from driftfed.errors import InputError, listing, warn
from driftfed.options.table import ReadingOptions
from driftfed.streams.parsing.ids import read_ids
from driftfed.streams.parsing.spellings import match_spellings
from driftfed.streams.parsing.values import Values
from driftfed.streams.readers.large_table import LargeTable
from driftfed.streams.readers.table import Table
from driftfed.streams.schema import Schema, TableLayout
from driftfed.streams.tables.clients import clients_by_file
from driftfed.streams.tables.clock import continue_timeline
from driftfed.streams.tables.labels import as_labels, compared, later_classes
from driftfed.streams.tables.sources import open_if_large, open_table
from driftfed.streams.transforms.base import field_of
from driftfed.streams.transforms.categories import as_series, read_names
from driftfed.streams.transforms.numbers import read_numbers
from driftfed.streams.transforms.stage import Transforms


@dataclass(frozen=True)
class LaterTable:
    """A table, with what an earlier one has settled. Build it with `open_later`."""

    schema: Schema
    layout: TableLayout
    transforms: Transforms
    values: Values

    @property
    def table(self) -> Table:
        return self.values.table

    @cached_property
    def _names(self) -> set[str]:
        return set(map(normalised, self.table.columns))

    def has(self, *columns: str) -> bool:
        """Return whether the table has all of these columns, in any letter case."""
        return all(normalised(column) in self._names for column in columns)

    def column(self, name: str) -> str:
        """Return this table's spelling of a column's name."""
        found = self.table.lookup(name) if self.has(name) else None
        if found is None:
            raise InputError(f"{listing(self.table.sources, 3)} lacks the column {name!r}, which the run uses.")
        return found

    def warn(self) -> None:
        """Give the table's notes as warnings."""
        for note in dict.fromkeys(self.table.notes):
            warn(note)

    def features(self, columns: Iterable[str]) -> pl.DataFrame:
        """Parse these feature columns of every row."""
        fields = [pl.int_range(self.table.height, eager=True).alias("row")]
        for name in columns:
            column = self.column(name)
            if transform := self.transforms.transform_of(name):
                fields.append(transform.read(self.values, column).alias(field_of(name)))
            else:
                fields.append(self.transforms.numbers.read(self.values, column, name).alias(field_of(name)))
        return pl.DataFrame(fields)

    def rows_to_predict(self) -> pl.DataFrame:
        """Parse all that the transforms need of every row. A column that has no effect yet is not even looked at."""
        rows = self.features(self.transforms.used_columns())
        is_calendar = self.layout.clock.unit in ("months", "microseconds")
        if not is_calendar or not any(transform.needs_time for transform in self.transforms.others):
            return rows.with_columns(time=pl.lit(0, pl.Int64))
        return rows.join(self.times(np.ones(rows.height, np.bool_)), "row", how="left", maintain_order="left")

    def written_times(self) -> pl.Series:
        """Return each row's time as the table has it, with spaces between its parts, or nulls if it has none."""
        columns = self.layout.clock.columns
        if not columns or not self.has(*columns):
            return pl.repeat(None, self.table.height, dtype=pl.String, eager=True).alias("time")
        if len(columns) == 1:
            return self.values.series(self.column(columns[0])).alias("time")
        parts = pl.DataFrame([self.values.text(self.column(column)) for column in columns])
        return parts.select(time=pl.concat_str(pl.all(), separator=" ")).to_series()

    def labels(self) -> pl.Series:
        """Return each row's label, or null. Known classes keep the spelling that they have in the run."""
        label = self.layout.label
        if not self.has(label.column):
            kind = pl.Float64 if self.schema.target else pl.String
            return pl.repeat(None, self.table.height, dtype=kind, eager=True).alias("label")
        column = self.column(label.column)
        if self.schema.target:
            return as_labels(read_numbers(self.values, column, label.column))
        if label.comparison:
            return as_series(compared(read_numbers(self.values, column, label.column), label)).alias("label")
        return as_series(later_classes(self.values, column, self.schema.classes)).alias("label")

    def ids(self) -> pl.Series:
        """Return each row's id, or nulls if the run has none."""
        if not self.layout.id:
            return pl.repeat(None, self.table.height, dtype=pl.String, eager=True).alias("id")
        return read_ids(self.values, self.column(self.layout.id)).alias("id")

    def clients(self) -> pl.Series:
        """Return each row's client as the run spells it, or null where the table does not say."""
        layout = self.layout
        if layout.site:
            return pl.repeat(layout.site, self.table.height, eager=True).alias("client")
        if layout.client is None and layout.dealt_to is None:
            by_file = clients_by_file(self.table, least=1)
            known = match_spellings(by_file.names, self.schema.clients, as_written=False)
            return as_series(by_file).replace(known).alias("client")
        column = layout.client or "client"
        if not self.has(column):
            return pl.repeat(None, self.table.height, dtype=pl.String, eager=True).alias("client")
        return read_names(self.values, self.column(column), (), self.schema.clients).alias("client")

    def times(self, wanted: Flags, placed_before: int = 0) -> pl.DataFrame:
        """Return the ``row``, ``step`` and ``time`` of those wanted rows that have a time, in order of time.

        Where steps are numbers of rows, the count goes on from ``placed_before``.
        """
        layout = self.layout
        columns = [self.column(column) for column in layout.clock.columns]
        files_take_turns = layout.client is None and layout.dealt_to is None and not layout.site
        rows, steps, times = continue_timeline(
            self.values, columns, layout.clock, self.values.time_format, wanted, files_take_turns, placed_before
        )
        return pl.DataFrame({"row": rows, "step": steps, "time": times}).cast(pl.Int64)

    def places(self, wanted: Flags, placed_before: int = 0) -> pl.DataFrame:
        """Return the `times` and the ``client`` of those wanted rows that have both."""
        if self.layout.dealt_to:
            places = self.times(wanted, placed_before)
            turns = (placed_before + pl.int_range(pl.len())) % self.layout.dealt_to
            return places.with_columns(client=turns.cast(pl.String))
        if self.layout.client:
            self.column(self.layout.client)
        clients = self.clients()
        places = self.times(wanted & clients.is_not_null().to_numpy(), placed_before)
        return places.with_columns(clients.gather(places["row"]))


def open_later(source: Any, schema: Schema, reading: ReadingOptions | None = None, has_ids: bool = False) -> LaterTable:
    """Open a table, or an array of the numeric features. A stream that was no table is read as it is exported.

    The header is found by a column that the table must have: a feature or, if it ``has_ids``, the run's id.
    """
    reading = reading or ReadingOptions()
    layout, transforms = _settled(schema)
    if isinstance(source, np.ndarray) and source.ndim > 1:
        source = _array_as_frame(source, transforms)
    table = open_table(source, *_how_to_open(schema, reading, has_ids))

    categorical = [name for column in layout.categorical if (name := table.lookup(column))]
    missing = (*layout.missing, *reading.missing)
    values = Values(table, categorical, missing, reading.decimal or layout.decimal, reading.time_zone)
    values.is_later = True
    values.time_format = reading.time_format
    values.usual_mark = "," if layout.decimal_comma and not table.commas else None
    values.date_order = layout.clock.order
    return LaterTable(schema, layout, transforms, values)


def open_later_if_large(source: Any, schema: Schema, reading: ReadingOptions) -> LargeTable | None:
    """Open files that are too large to hold, as `open_later` would. Return None for anything else."""
    return open_if_large(source, *_how_to_open(schema, reading, has_ids=False))


def _settled(schema: Schema) -> tuple[TableLayout, Transforms]:
    layout = schema.table or TableLayout.of_export()
    return layout, schema.transforms or Transforms.identity(() if layout.image else schema.features)


def _how_to_open(schema: Schema, reading: ReadingOptions, has_ids: bool) -> tuple[bool | None, str, str | None]:
    """Return whether the files have a header, a column that they must have, and their encoding."""
    layout, transforms = _settled(schema)
    columns = [*transforms.columns, *filter(None, [layout.image])]
    if schema.forecasting:
        columns = [layout.label.column, *schema.forecasting.columns.columns]
    header = reading.header
    if header is None and all(re.fullmatch(r"column_\d+", column) for column in columns):
        header = False  # as in the first table
    feature = next(iter(transforms.used_columns()), columns[0])
    known_column = layout.id if has_ids and layout.id else feature
    if schema.forecasting:
        known_column = layout.clock.columns[0]
    return header, known_column, reading.encoding or layout.encoding


def _array_as_frame(array: Any, transforms: Transforms) -> pl.DataFrame:
    columns = transforms.numbers.columns
    if array[:1].size != len(columns) or transforms.others:
        raise InputError(f"An array must hold the run's {len(columns)} numeric features, and nothing else.")
    return pl.DataFrame(array.reshape(len(array), -1), list(columns), orient="row")
