"""Reading a run's first table, which settles what its columns mean."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags, Ints
from driftfed._support.names import plain_number
from driftfed.errors import InputError, counted
from driftfed.options.table import TableOptions
from driftfed.streams.parsing.ids import read_ids
from driftfed.streams.parsing.values import Names, Values
from driftfed.streams.readers.table import Table
from driftfed.streams.schema import Clock, Label, TableLayout
from driftfed.streams.tables.clients import (
    check_client_count,
    clients_by_file,
    clients_in_turn,
    note_lone_rows,
    only_placed,
)
from driftfed.streams.tables.clock import Timeline, read_timeline
from driftfed.streams.tables.columns import ParsedColumn, parse_column, parse_text
from driftfed.streams.tables.labels import as_labels, find_label, read_classes, read_measurements
from driftfed.streams.tables.rows import last_of_each_id
from driftfed.streams.tables.sources import open_table
from driftfed.streams.transforms.categories import as_series
from driftfed.streams.transforms.stage import AnyColumnTransform, Transforms

# These are the reasons for which rows are left out.
UNPLACED = "for want of a client or a time"
REPLACED = "for repeating an id, whose last row with a label counts"
UNLABELLED = "for want of a label"


class Roles(NamedTuple):
    """The columns that the options name, as the table spells them."""

    label: Label
    time: list[str]
    client: str | None
    id: str | None
    series: str | None
    features: list[str]
    categorical: list[str]
    text: list[str]
    known_ahead: list[str]


@dataclass(frozen=True)
class FirstTable:
    """A table whose rows have been given their labels, clients and steps. Build it with `read_first`.

    ``labels``, ``classes``, ``clients`` and ``ids`` have an entry for each row of the table. The ``timeline`` lists the
    rows that count: those that have a client and a time, and are not replaced by another with the same id.
    """

    options: TableOptions
    values: Values
    layout: TableLayout
    feature_columns: list[str]
    text_columns: list[str]
    labels: pl.Series  # names or numbers, and null where there is none
    classes: Names | None  # None if the labels are numbers
    clients: Names
    ids: pl.Series | None
    timeline: Timeline
    repeated: int  # the rows that are replaced
    series_column: str | None
    known_ahead: list[str]

    def parse_features(self) -> tuple[Transforms, dict[str, pl.Series]]:
        """Decide what each feature column holds. Return the unfitted transforms, and the values of the columns kept."""
        notes = self.values.table.notes
        earlier_notes = len(notes)
        parsed: dict[str, ParsedColumn] = {}
        for column in self.feature_columns:
            if column in self.text_columns:
                parsed[column] = parse_text(self.values, column, self.options.text_encoder)
            elif result := parse_column(self.values, column, self.layout.clock):
                parsed[column] = result
        if not parsed and not self.options.horizon:
            raise no_features(notes[earlier_notes:])
        transforms = unfitted_transforms({column: result.transform for column, result in parsed.items()}, self.options)
        return transforms, {column: result.values for column, result in parsed.items()}


def _find_all(table: Table, given: Sequence[str | int], option: str) -> list[str]:
    """Return the named columns. An entry that is no column's name may list several, with commas between."""
    entries: list[str | int] = []
    for entry in given:
        entries += [entry] if isinstance(entry, int) or table.lookup(entry) else entry.split(",")
    return list(dict.fromkeys(table.find(entry, option) for entry in entries))


def _find_one(table: Table, given: str | int | None, option: str) -> str | None:
    return None if given is None else table.find(given, option)


def _feature_columns(table: Table, options: TableOptions, label: str, placing: list[str], text: list[str]) -> list[str]:
    """Return the columns that are features. Those that place a row (client, time and id) are not, unless named."""
    named = _find_all(table, options.features, "--features")
    dropped = _find_all(table, options.drop, "--drop")
    if label in (*named, *text, *placing):
        raise InputError(f"The column {label!r} is the label, so it cannot also be a feature, the client or the time.")
    if both := [column for column in text if column in dropped]:
        raise InputError(f"The column {both[0]!r} is given to both --text and --drop.")
    columns = named or [column for column in table.columns if column != label and column not in placing]
    return [column for column in dict.fromkeys([*columns, *text]) if column not in dropped]


def _with_known_ahead(
    features: list[str], known_ahead: list[str], table: Table, options: TableOptions, taken: list[str]
) -> list[str]:
    """Return the feature columns with the known-ahead ones. ``taken`` are those that label or place a row."""
    for column in known_ahead:
        if column in taken:
            raise InputError(f"The column {column!r} labels or places the rows, so it cannot be --known-ahead.")
        if column in _find_all(table, options.drop, "--drop"):
            raise InputError(f"The column {column!r} is given to both --known-ahead and --drop.")
    return list(dict.fromkeys([*features, *known_ahead]))


def no_features(notes: list[str]) -> InputError:
    """Build the error for a table with no feature, given the notes on its columns."""
    reasons = notes or ["--features may also name the time or the client."]
    advice = "To forecast the label from its own past, pass --horizon."
    return InputError(" ".join(["No column is left to predict the label from.", *reasons, advice]))


def unfitted_transforms(by_column: Mapping[str, AnyColumnTransform | None], options: TableOptions) -> Transforms:
    """Return the transforms of these columns. None stands for numbers."""
    return Transforms.unfitted(list(by_column), list(filter(None, by_column.values())), options.scale)


def left_out_notes(count: int, first_row: Any, reason: str, where: Callable[[int], str]) -> list[str]:
    """Say that so many rows are left out, unless there are none."""
    return [f"Left out {reason}: {counted(count, 'row')}, the first at {where(int(first_row))}."] if count else []


def _note_left_out(table: Table, rows: Ints, reason: str) -> None:
    table.notes.extend(left_out_notes(len(rows), rows.min(initial=table.height), reason, table.where))


def _note_counts_as_classes(values: Values, options: TableOptions, label: Label, classes: Names) -> None:
    """Say that a few numbers are forecast as classes, since they may as well be small counts."""
    is_guessed = options.task is None and label.column not in values.categorical
    if options.horizon and is_guessed and len(classes.names) > 2 and all(map(plain_number, classes.names)):
        values.table.notes.append(
            f"{label.column!r} has only {len(classes.names)} values, so they are forecast as classes. If they are "
            "counts or measurements, pass --task regression; if not, --task classification."
        )


def _named_clients(values: Values, options: TableOptions, column: str | None) -> Names | None:
    """Return each row's client, or None if the rows are to be dealt round-robin."""
    if options.client_per_file:
        return clients_by_file(values.table)
    # "NA" may well name a site, so only an empty field is no client.
    return None if column is None else values.names(column, missing=())


def find_roles(table: Table, options: TableOptions) -> Roles:
    """Find the columns that the options name."""
    label = find_label(table, options.label)
    time = _find_all(table, options.time, "--time")
    client = _find_one(table, options.client, "--client")
    id_column = _find_one(table, options.id, "--id")
    categorical = _find_all(table, options.categorical, "--categorical")
    text = _find_all(table, options.text, "--text")
    series = _find_one(table, options.series, "--series")
    known_ahead = _find_all(table, options.known_ahead, "--known-ahead")
    placing = [*filter(None, (client, id_column, series)), *time]
    features = _feature_columns(table, options, label.column, placing, text)
    features = _with_known_ahead(features, known_ahead, table, options, [label.column, *placing])
    return Roles(label, time, client, id_column, series, features, categorical, text, known_ahead)


def layout_of(roles: Roles, options: TableOptions, clock: Clock, values: Values) -> TableLayout:
    """Return how later tables are to be read."""
    return TableLayout(
        label=roles.label,
        client=roles.client,
        dealt_to=options.clients,
        clock=clock,
        categorical=tuple(roles.categorical),
        missing=options.missing,
        decimal=options.decimal,
        decimal_comma=values.decimal_comma,
        image=_find_one(values.table, options.image, "--image"),
        id=roles.id,
        encoding=options.encoding,
        min_rows=options.min_rows,
    )


def read_first(source: Any, options: TableOptions, least_classes: int = 2) -> FirstTable:
    """Read a table, and place its rows. What had to be decided or left out is added to the table's notes."""
    table = open_table(source, options.header, str(options.label), options.encoding)
    roles = find_roles(table, options)
    label = roles.label
    values = Values(table, roles.categorical, options.missing, options.decimal, options.time_zone)
    numbers = read_measurements(values, label, options.task, must_vary=least_classes > 1)
    classes = None
    if numbers is None:
        classes = read_classes(values, label, least_classes)
        labels = as_series(classes)
        _note_counts_as_classes(values, options, label, classes)
    else:
        labels = as_labels(numbers)
    is_labelled = labels.is_not_null().to_numpy()
    clients = _named_clients(values, options, roles.client)
    ids = read_ids(values, roles.id) if roles.id else None
    counts: Flags = np.ones(table.height, np.bool_) if ids is None else last_of_each_id(ids, is_labelled)
    has_client = counts if clients is None else counts & (clients.codes >= 0)
    timeline = read_timeline(values, roles.time, options.step, options.time_format, has_client, options.client_per_file)
    if clients is None:
        clients = clients_in_turn(table, options.clients or 1, timeline.rows)
    else:
        clients = only_placed(clients, timeline.rows)
    check_client_count(len(clients.names))

    if roles.client is not None:
        note_lone_rows(table, clients, timeline.rows)
    unplaced = np.setdiff1d(np.flatnonzero(counts), timeline.rows, assume_unique=True)
    _note_left_out(table, unplaced, UNPLACED)
    _note_left_out(table, np.flatnonzero(~counts), REPLACED)
    if not roles.known_ahead:  # otherwise such rows bring those columns' future values
        _note_left_out(table, timeline.rows[~is_labelled[timeline.rows]], UNLABELLED)

    layout = layout_of(roles, options, timeline.clock, values)
    repeated = int((~counts).sum())
    return FirstTable(
        options,
        values,
        layout,
        roles.features,
        roles.text,
        labels,
        classes,
        clients,
        ids,
        timeline,
        repeated,
        roles.series,
        roles.known_ahead,
    )
