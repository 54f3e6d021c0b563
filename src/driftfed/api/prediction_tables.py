"""The table of predictions for some rows, in one piece or, for files that are too large to hold, chunk by chunk."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from driftfed.api.prediction import Predictor, clients_of
from driftfed.errors import warn
from driftfed.options.table import ReadingOptions
from driftfed.streams.schema import Schema
from driftfed.streams.tables.later import LaterTable, open_later, open_later_if_large


def prediction_tables(
    predictor: Predictor,
    source: Any,
    schema: Schema,
    reading: ReadingOptions,
    client: str | None,
    with_identifiers: bool = False,
) -> Iterator[pl.DataFrame]:
    """Yield the predictions for all rows, in their order. The identifiers are each row's id, client and time."""
    large = open_later_if_large(source, schema, reading)
    if large is None:
        later = open_later(source, schema, reading)
        table = predictor.columns(later, client)
        yield _with_identifiers(table, later, client) if with_identifiers else table
        return

    sample = open_later(large.sample(), schema, reading)
    predictor.columns(sample, client, warns=False)
    notes = {_opening(note): note for note in sample.table.notes}
    rows_by_client: Counter[str | None] = Counter()
    for chunk in large.chunks("Predicting"):
        later = replace(sample, values=sample.values.of_part(chunk.table))
        own = slice(chunk.context, None)
        table = predictor.columns(later, client, warns=False)
        rows_by_client.update(clients_of(later, client)[own])
        notes |= {_opening(note): note for note in chunk.table.notes if _opening(note) not in notes}
        yield (_with_identifiers(table, later, client) if with_identifiers else table)[own]
    predictor.warn_of_unknown_clients(rows_by_client)
    for note in notes.values():
        warn(note)


def _opening(note: str) -> str:
    """Return what a note is about. Many chunks may give one such note, each with its own examples."""
    return note.partition(": ")[0]


def _with_identifiers(table: pl.DataFrame, later: LaterTable, client: str | None) -> pl.DataFrame:
    """Return the predictions with each row's id if there is one, and its client and time."""
    clients = later.clients() if client is None else pl.Series("client", [client] * table.height)
    table = table.with_columns(clients, later.written_times())
    if later.layout.id and later.has(later.layout.id):
        ids = later.values.text(later.column(later.layout.id))
        table.insert_column(0, ids.alias("id") if ids.name in table.columns else ids)
    return table
