"""Parsing all rows of a large table into temporary files, in the table's order."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from driftfed._support.spill import Spill
from driftfed.options.table import TableOptions
from driftfed.streams.parsing.ids import read_ids
from driftfed.streams.parsing.values import MISSING_NUMBER, Values
from driftfed.streams.readers.large_table import Chunk, LargeTable
from driftfed.streams.schema import Clock
from driftfed.streams.tables import columns, labels
from driftfed.streams.tables.clients import clients_by_file
from driftfed.streams.tables.clock import read_timeline, unsorted_times
from driftfed.streams.tables.first import Roles, find_roles, no_features, unfitted_transforms
from driftfed.streams.tables.large.names import Repetition, Tally
from driftfed.streams.transforms import numbers
from driftfed.streams.transforms.base import field_of
from driftfed.streams.transforms.categories import as_series
from driftfed.streams.transforms.stage import AnyColumnTransform, Transforms

_ADDED_ROWS = 200  # that show the sample what a column holds
_NUMBER_TYPES = (pl.Int8(), pl.Float32(), pl.Float64())  # from the narrowest


@dataclass(frozen=True)
class UnsortedRows:
    """The parsed rows of a large table, with a frame for each chunk.

    The places have each row's ``row`` in the table, its ``turn`` in its file, its ``label``, ``id`` and ``client``, and
    the columns of `unsorted_times`.
    """

    roles: Roles
    sample: Values
    clock: Clock  # whose origin is yet to be found
    transforms: Transforms
    classes: tuple[str, ...] | None  # None if the labels are numbers
    clients: tuple[str, ...] | None  # None if the rows are to be dealt
    _places: Spill
    _features: Spill
    _settled_places: list[pl.Expr]
    _settled_features: list[pl.Expr]

    def places(self) -> Iterator[pl.DataFrame]:
        """Yield each chunk's places."""
        return (chunk.with_columns(self._settled_places) for chunk in self._places)

    def features(self) -> Iterator[pl.DataFrame]:
        """Yield each chunk's features."""
        return (chunk.with_columns(self._settled_features) for chunk in self._features)


@dataclass
class _Misjudged:
    """The columns of which the whole table has shown more than the sample did."""

    repeating: set[str] = field(default_factory=set)  # They only look like identifiers.
    shown_again: set[str] = field(default_factory=set)  # They looked like numbers, so the sample got more rows.


def parse_unsorted(table: LargeTable, options: TableOptions) -> UnsortedRows:
    """Parse all rows. If they show that the sample has misjudged a column, it is judged again and they are reread."""
    misjudged = _Misjudged()
    while True:
        parser = _Parser(table, options, misjudged)
        if not all(map(parser.add, table.chunks("Parsing"))):
            continue
        if not (repeating := parser.repeating_columns()):
            return parser.result()
        misjudged.repeating |= repeating


class _Parser:
    """One pass over the rows."""

    def __init__(self, table: LargeTable, options: TableOptions, misjudged: _Misjudged) -> None:
        self._table = table
        self._options = options
        self._misjudged = misjudged
        sample = table.sample()
        self._roles = roles = find_roles(sample, options)
        self._sample = Values(sample, roles.categorical, options.missing, options.decimal, options.time_zone)
        self._sample.is_part = True
        self._places = Spill()
        self._features = Spill()

        aside = self._sample.of_part(table.sample())  # Its notes are dropped, since those on all rows follow.
        self._is_measured = labels.read_measurements(aside, roles.label, options.task) is not None
        if not self._is_measured:
            labels.read_classes(aside, roles.label, least=1)
        self._labels = Tally(roles.label.column)
        self._clients = Tally(roles.client) if roles.client else None
        self._files = clients_by_file(sample) if options.client_per_file else None
        if roles.id:
            read_ids(self._sample, roles.id)
        has_client = np.ones(sample.height, np.bool_)
        if roles.client:
            has_client = self._sample.text(roles.client).is_not_null().to_numpy()
        self._clock = read_timeline(
            self._sample, roles.time, options.step, options.time_format, has_client, options.client_per_file
        ).clock

        self._number_types: dict[str, int] = defaultdict(int)  # positions in `_NUMBER_TYPES`
        self._transforms: dict[str, AnyColumnTransform | None] = {}  # of the columns that are kept
        self._tallies: dict[str, Tally] = {}
        self._repetitions: dict[str, Repetition] = {}
        self._judge_features()

    def add(self, chunk: Chunk) -> bool:
        """Parse a chunk. Return False if it has added rows to the sample, which is to be judged again."""
        values = self._sample.of_part(chunk.table)
        own = slice(chunk.context, None)
        rows = pl.int_range(chunk.first_row, chunk.first_row + chunk.table.height - chunk.context, eager=True)
        places = self._parse_places(values, chunk)[own].with_columns(
            row=rows, turn=rows - self._table.file_starts[chunk.file]
        )
        features = {}
        for column, transform in self._transforms.items():
            parsed = values.text(column) if column in self._tallies else self._parse(values, column, transform)
            if parsed is None:
                self._show_sample(values, column, chunk)
                return False
            features[field_of(column)] = parsed[own]

        if not self._is_measured:
            self._labels.add(places["label"], rows)
        if self._clients:
            self._clients.add(places["client"], rows)
        for column, tally in self._tallies.items():
            tally.add(features[field_of(column)], rows)
        for column, repetition in self._repetitions.items():
            repetition.add(values.text(column)[own])
        self._places.append(places)
        self._features.append(pl.DataFrame(features))
        return True

    def repeating_columns(self) -> set[str]:
        """Return the columns that were left out as identifiers, though their values repeat over the whole table."""
        shares = {column: repetition.distinct_share() for column, repetition in self._repetitions.items()}
        return {column for column, share in shares.items() if share <= columns.DISTINCT_SHARE}

    def result(self) -> UnsortedRows:
        """Settle the names and the types of the numbers, now that all rows have been seen."""
        if not self._transforms:
            raise no_features(self._notes_on_features)
        classes, settled_places = self._settle_labels()
        clients = self._files.names if self._files else None
        if self._clients:
            found = self._stand_in(self._clients).names(self._clients.column, missing=())
            clients = found.names
            settled_places.append(self._clients.translated("client", as_series(found)))

        settled = [pl.col(field_of(column)).cast(_NUMBER_TYPES[kind]) for column, kind in self._number_types.items()]
        for column, tally in self._tallies.items():
            names, self._transforms[column] = columns.parse_names(self._stand_in(tally), column)
            settled.append(tally.translated(field_of(column), names))
        return UnsortedRows(
            self._roles,
            self._sample,
            self._clock,
            unfitted_transforms(self._transforms, self._options),
            classes,
            clients,
            self._places,
            self._features,
            settled_places,
            settled,
        )

    def _judge_features(self) -> None:
        """Decide from the sample what each feature column holds."""
        sample = self._sample
        earlier_notes = len(sample.table.notes)
        for column in self._roles.features:
            if column in self._roles.text:
                self._transforms[column] = columns.parse_text(sample, column, self._options.text_encoder).transform
                continue
            found = (
                "names" if column in self._misjudged.repeating else columns.judge_column(sample, column, self._clock)
            )
            if isinstance(found, columns.ParsedColumn):
                self._transforms[column] = found.transform
            elif found == "names":
                self._transforms[column] = None  # until the names are settled
                self._tallies[column] = Tally(column)
            elif found == "identifier":
                self._repetitions[column] = Repetition(self._table.height)
        self._notes_on_features = sample.table.notes[earlier_notes:]

    def _parse_places(self, values: Values, chunk: Chunk) -> pl.DataFrame:
        roles = self._roles
        if self._is_measured:
            label = labels.as_labels(labels.demanded_numbers(values, roles.label))
        elif roles.label.comparison:
            label = as_series(labels.read_classes(values, roles.label, least=0))
        else:
            label = values.text(roles.label.column)
        client: pl.Series | str = ""
        has_client = np.ones(chunk.table.height, np.bool_)
        if roles.client:
            client = values.text(roles.client)
            has_client = client.is_not_null().to_numpy()
        elif self._files:
            first_sampled_row = self._sample.table.sizes[: chunk.file].sum()
            client = self._files.names[self._files.codes[first_sampled_row]]
        ids = read_ids(values, roles.id) if roles.id else None
        places = pl.DataFrame({"label": label, "client": client, "id": ids}).cast({"id": pl.String})
        return places.with_columns(*unsorted_times(values, self._clock, has_client))

    def _parse(self, values: Values, column: str, transform: AnyColumnTransform | None) -> pl.Series | None:
        """Parse a column of numbers, dates or text. Return None if the sample had numbers, and this has names."""
        if transform:
            return transform.read(values, column)
        parsed = values.numbers(column)
        if parsed is None and column not in self._misjudged.shown_again:
            return None
        if parsed is None:
            parsed = numbers.read_numbers(values, column, column)
        series = numbers.as_series(parsed)
        self._number_types[column] = max(self._number_types[column], _NUMBER_TYPES.index(series.dtype))
        return series

    def _show_sample(self, values: Values, column: str, chunk: Chunk) -> None:
        """Add some of a chunk's rows to the sample: those in which this column holds something other than a number."""
        text = values.text(column)
        rows = (text.is_not_null() & text.cast(pl.Float64, strict=False).is_null()).arg_true().to_numpy()
        is_missing = values.text(column, MISSING_NUMBER).is_null().to_numpy()
        rows = rows[rows >= chunk.context]
        self._misjudged.shown_again.add(column)
        self._table.add_to_sample(chunk, rows[np.argsort(is_missing[rows], kind="stable")][:_ADDED_ROWS])

    def _settle_labels(self) -> tuple[tuple[str, ...] | None, list[pl.Expr]]:
        """Return the classes, and the expression that gives the rows their labels if they have only its text."""
        label = self._roles.label
        if self._is_measured:
            return None, []
        stand_in = self._stand_in(self._labels)
        if label.comparison:
            labels.check_class_count(stand_in.series(label.column).unique().to_list(), label, least=2)
            return labels.classes_of_comparison(label), []
        if (measured := labels.read_measurements(stand_in, label, self._options.task)) is not None:
            return None, [self._labels.translated("label", labels.as_labels(measured))]
        classes = labels.read_classes(stand_in, label)
        return classes.names, [self._labels.translated("label", as_series(classes))]

    def _stand_in(self, tally: Tally) -> Values:
        return tally.stand_in(self._sample, self._table)
