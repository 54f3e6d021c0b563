"""Reading more rows the way that an earlier table was read."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats, Ints
from driftfed._support.names import normalised
from driftfed.errors import DataWarning, InputError, listing
from driftfed.options.table import ReadingOptions
from driftfed.streams.readers.table import Table
from driftfed.streams.schema import Label, Schema, TableLayout
from driftfed.streams.tables.clients import clients_by_file
from driftfed.streams.tables.features import Features
from driftfed.streams.tables.labels import compared, later_classes
from driftfed.streams.parsing.spellings import match_spellings
from driftfed.streams.parsing.values import MISSING_NUMBER, Names, Values

_SEVERAL_ROWS = 20
_FAR, _NARROW = 10, 30  # in multiples of a column's spread


def _recoded(found: Names, known: Sequence[str]) -> tuple[Ints, list[str]]:
    """Each row's position among the known names, or -1; and the names that are not known."""
    position = {name: i for i, name in enumerate(known)}
    codes = [position.get(name, -1) for name in found.names]
    return np.array([*codes, -1])[found.codes], [name for name in found.names if name not in position]


@dataclass(frozen=True)
class Later:
    """A table, and the schema of an earlier one."""

    table: Table
    schema: Schema
    layout: TableLayout
    values: Values

    @staticmethod
    def of(table: Table, schema: Schema, reading: ReadingOptions) -> Later:
        """A stream that was no table is read as ``driftfed export`` writes it."""
        layout = schema.table or TableLayout.plain(schema.features)
        categorical = [name for column in layout.categorical if (name := table.lookup(column))]
        values = Values(table, categorical, (*layout.missing, *reading.missing), reading.decimal or layout.decimal)
        values.is_later, values.time_zone = True, reading.time_zone
        values.usual_mark = "," if layout.decimal_comma and not table.commas else None
        values.date_order = layout.clock.order
        return Later(table, schema, layout, values)

    def has(self, *columns: str) -> bool:
        return all(normalised(column) in map(normalised, self.table.columns) for column in columns)

    def column(self, name: str) -> str:
        if not self.has(name) or (found := self.table.lookup(name)) is None:
            raise InputError(f"{listing(self.table.sources, 3)} lacks the column {name!r}, which the run uses.")
        return found

    def warn(self) -> None:
        for note in dict.fromkeys(self.table.notes):
            warnings.warn(note, DataWarning, stacklevel=4)

    def features(self) -> Features:
        """Of every row. A category that was not met before counts as missing."""
        layout, height = self.layout, self.table.height
        numbers, codes = np.empty((height, len(layout.numbers))), np.empty((height, len(layout.categories)), np.int32)
        for i, name in enumerate(layout.numbers):
            numbers[:, i] = self._numbers(name)
        for i, (name, known) in enumerate(layout.categories.items()):
            codes[:, i], new = _recoded(self.values.names(self.column(name), known=known), known)
            if new:
                self.table.notes.append(f"New in {name!r}, and taken as missing: {listing(map(repr, new), 5)}.")
        return Features(layout.numbers, numbers, layout.categories, codes)

    def note_strange(self, features: Features) -> None:
        """Note the numeric columns that are empty, or look as if they had changed their unit."""
        fitted = self.schema.scaling.columns if self.schema.scaling else ()
        for name, column, known in zip(features.number_names, features.numbers.T, fitted, strict=False):
            present, spread = column[~np.isnan(column)], (known.squares / max(known.count, 1)) ** 0.5
            if known.since is None or not spread:
                continue
            if not len(present):
                self.table.notes += [f"{name!r} is missing in every row."] * (len(column) >= _SEVERAL_ROWS)
            elif abs(np.median(present) - known.mean) > _FAR * spread * (1 + 10 * known.binary) or (
                len(present) >= _SEVERAL_ROWS
                and 0 < _NARROW * present.std() < spread < abs(known.mean - present.mean())
            ):
                self.table.notes.append(
                    f"{name!r} is about {np.median(present):.4g} here, but was {known.mean:.4g} ± {spread:.2g} "
                    "when the run began. Has its unit changed?"
                )

    def _was_binary(self, name: str) -> bool:
        fitted = self.schema.scaling.columns if self.schema.scaling else ()
        return any(known.binary for column, known in zip(self.layout.numbers, fitted, strict=False) if column == name)

    def _numbers(self, name: str) -> Floats:
        column = self.column(name)
        if self._was_binary(name) and (truth := self.values.truth_values(column)) is not None:
            return truth
        if (numbers := self.values.numbers(column)) is None and (numbers := self.values.parsed(column)) is None:
            text = self.values.text(column, MISSING_NUMBER)
            if not text.count():
                return np.full(len(text), np.nan)
            row = (text.cast(pl.Float64, strict=False).is_null() & text.is_not_null()).arg_true()[0]
            raise InputError(
                f"{self.table.where(row)}: {name!r} is {text[row]!r}, but the run has numbers there. Correct it, or "
                f"pass {self.values.missing_advice(column, [text[row]])} if it marks a missing value."
            )
        return numbers

    def classes(self) -> Ints:
        """Each row's class, or -1 if it has none. A new class is refused."""
        label: Label = self.layout.label
        if not self.has(label.column):
            return np.full(self.table.height, -1)
        if label.comparison:
            return compared(self._numbers(label.column), label).codes
        found = later_classes(self.values, self.column(label.column), self.schema.classes)
        codes, new = _recoded(found, self.schema.classes)
        if new:
            where = self.table.where(int(np.argmax((codes < 0) & (found.codes >= 0))))
            raise InputError(
                f"{where}: the class {listing(map(repr, new), 5)} is new, and the models know only "
                f"{listing(self.schema.classes)}. Correct it, or start a new run on all the data."
            )
        return codes

    def clients(self) -> Any:
        """Each row's client, as earlier tables spelled it; None where the table does not say."""
        layout = self.layout
        if layout.client is None and layout.dealt_to is None:
            found = clients_by_file(self.table, least=1)
            known = match_spellings(found.names, self.schema.clients, as_written=False)
            names = [known.get(name, name) for name in found.names]
        elif self.has(column := layout.client or "client"):
            found = self.values.names(self.column(column), (), self.schema.clients)
            names = list(found.names)
        else:
            return np.full(self.table.height, None)
        return np.array([*names, None], object)[found.codes]
