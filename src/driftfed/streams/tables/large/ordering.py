"""Putting a large table's parsed rows in order on disk, and giving each its step and its client."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.activity import report_activity
from driftfed._support.spill import Spill, sorted_on_disk
from driftfed.errors import InputError
from driftfed.options.table import TableOptions
from driftfed.streams.readers.chunks import chunk_rows
from driftfed.streams.readers.large_table import LargeTable
from driftfed.streams.schema import Clock
from driftfed.streams.tables import first
from driftfed.streams.tables.clients import check_client_count, lone_rows_notes, too_many_clients
from driftfed.streams.tables.clock import TIME_KEYS, check_step_count, origin_of, step_names
from driftfed.streams.tables.large.parsing import UnsortedRows, parse_unsorted
from driftfed.streams.tables.parsed import ParsedTable, by_day
from driftfed.streams.tables.rows import (
    COLUMNS,
    IS_LABELLED,
    feature_fields,
    first_labelled_of_each_id,
    joined,
    last_of_each_id,
)

_COUNT_AND_FIRST = (pl.len().cast(pl.Int64).alias("count"), pl.col("row").min())


class _Survey(NamedTuple):
    """What has to be known of all rows before they can be sorted."""

    clock: Clock
    clients: tuple[str, ...]
    placed: int


def parse_large(table: LargeTable, options: TableOptions) -> ParsedTable:
    """Return a large table's rows as `parse_first` would, but on disk."""
    rows = parse_unsorted(table, options)
    notes = rows.sample.table.notes
    report_activity(f"Sorting {table.name}")
    repeats = _repeated_ids(rows)
    survey = _survey(table, rows, repeats, options)
    replaced = repeats.filter("is_replaced")["row"]
    notes.extend(first.left_out_notes(len(replaced), replaced.first(), first.REPLACED, table.where))

    within_cell = ["time", "place"] if len(replaced) and survey.clock.unit != "rows" else []
    client = pl.col("client").cast(pl.Enum(survey.clients))
    labelled = Spill()
    waiting = []
    days = []
    unlabelled = []
    for batch in _whole_steps(_in_order(rows, repeats, survey, options, table)):
        parsed = [*COLUMNS, *feature_fields(batch)]
        days.append(by_day(batch))
        unlabelled.append(batch.filter(~IS_LABELLED).select(_COUNT_AND_FIRST))
        if rows.roles.id:
            waiting.append(batch.filter(~IS_LABELLED).select(parsed))
        batch = batch.filter(IS_LABELLED).sort("step", client, *within_cell, maintain_order=True)
        if batch.height:
            labelled.append(batch.select(parsed))
    count, first_row = pl.concat(unlabelled).select(pl.col("count").sum(), pl.col("row").min()).row(0)
    notes.extend(first.left_out_notes(count, first_row, first.UNLABELLED, table.where))

    all_days = pl.concat(days)
    return ParsedTable(
        name=table.name,
        options=options,
        layout=first.layout_of(rows.roles, options, survey.clock, rows.sample),
        transforms=rows.transforms,
        classes=rows.classes,
        clients=survey.clients,
        step_names=step_names(survey.clock, all_days["step"][-1] + 1),
        rows=table.height - len(replaced),
        labelled=labelled,
        waiting=pl.concat(waiting) if waiting else joined([]),
        days=all_days,
        notes=notes,
        where=table.where,
    )


def _repeated_ids(rows: UnsortedRows) -> pl.DataFrame:
    """Return each ``row`` whose id may repeat, whether it ``is_replaced``, and the row whose ``place`` it takes."""
    again = pl.DataFrame(schema={"row": pl.Int64, "id": pl.String, "is_labelled": pl.Boolean})
    if rows.roles.id:
        hashes = np.concatenate([places["id"].hash().to_numpy() for places in rows.places()])
        hashes.sort()
        repeated = hashes[1:][hashes[1:] == hashes[:-1]]
        del hashes
        for places in rows.places() if len(repeated) else ():
            of_chunk = places["id"].hash().to_numpy()
            is_repeated = repeated[np.searchsorted(repeated, of_chunk).clip(max=len(repeated) - 1)] == of_chunk
            again.extend(places.filter(is_repeated).select("row", "id", is_labelled=IS_LABELLED))
    is_labelled = again["is_labelled"].to_numpy()
    return again.select(
        "row",
        is_replaced=~last_of_each_id(again["id"], is_labelled),
        place=again["row"].gather(first_labelled_of_each_id(again["id"], is_labelled)),
    )


def _flagged_places(rows: UnsortedRows, repeats: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield each chunk's places with the columns of `_repeated_ids`, and with whether each row ``is_placed``."""
    for places in rows.places():
        start, stop = repeats["row"].search_sorted(pl.Series([places["row"][0], places["row"][-1] + 1]), "left")
        places = places.join(repeats[start:stop], "row", how="left", maintain_order="left")
        places = places.with_columns(pl.col("is_replaced").fill_null(False), pl.col("place").fill_null(pl.col("row")))
        has_client_and_time = pl.all_horizontal(pl.col("client").is_not_null(), TIME_KEYS.is_not_null())
        yield places.with_columns(is_placed=has_client_and_time & ~pl.col("is_replaced"))


def _survey(table: LargeTable, rows: UnsortedRows, repeats: pl.DataFrame, options: TableOptions) -> _Survey:
    """Find the clock's origin and the clients, and note the rows that cannot be placed."""
    notes = rows.sample.table.notes
    unplaced = []
    ends = []
    by_client = pl.DataFrame(schema={"client": pl.String, "count": pl.Int64, "row": pl.Int64})
    totals = (pl.col("count").sum(), pl.col("row").min())
    for places in _flagged_places(rows, repeats):
        unplaced.append(places.filter(~pl.col("is_placed"), ~pl.col("is_replaced")).select(_COUNT_AND_FIRST))
        placed = places.filter("is_placed").select("client", "tick", "row")
        ends += [placed.bottom_k(1, by=["tick", "row"]), placed.top_k(1, by=["tick", "row"])]
        by_client = (
            pl.concat([by_client, placed.group_by("client").agg(_COUNT_AND_FIRST)]).group_by("client").agg(totals)
        )
    placed_count = int(by_client["count"].sum())
    if not placed_count:
        raise InputError("No row has both a client and a time.")

    _, (first_tick, last_tick), (first_row, last_row) = pl.concat(ends).sort("tick", "row")[[0, -1]]
    clock = rows.clock.model_copy(update={"origin": origin_of(first_tick, rows.clock)})
    if clock.unit == "rows":
        last_tick = placed_count - 1
    check_step_count((last_tick - clock.origin) // clock.length + 1, map(table.where, (first_row, last_row)))

    if rows.clients is None:
        count = options.clients or 1
        if count > placed_count:
            raise too_many_clients(count, placed_count)
        clients = tuple(map(str, range(count)))
    else:
        by_client = by_client.sort(pl.col("client").cast(pl.Enum(rows.clients)))
        clients = tuple(by_client["client"])
    check_client_count(len(clients))
    if rows.roles.client:
        counts = by_client["count"].to_numpy()
        notes.extend(lone_rows_notes(clients, counts, lambda client: table.where(by_client["row"][client])))
    count, row = pl.concat(unplaced).select(totals).row(0)
    notes.extend(first.left_out_notes(count, row, first.UNPLACED, table.where))
    return _Survey(clock, clients, placed_count)


def _in_order(
    rows: UnsortedRows, repeats: pl.DataFrame, survey: _Survey, options: TableOptions, table: LargeTable
) -> Iterator[pl.DataFrame]:
    """Yield the placed rows in order of step and time, with their steps and clients."""
    clock = survey.clock
    step = (pl.col("tick") - clock.origin) // clock.length
    chunks = (
        places.hstack(features).filter("is_placed").with_columns(step=step, key=pl.lit(None, pl.Int64))
        for places, features in zip(_flagged_places(rows, repeats), rows.features(), strict=True)
    )
    time_keys = next(rows.places()).select(TIME_KEYS).columns
    by = ["step", *time_keys, *(["turn"] if options.client_per_file else []), "row"]
    done = 0
    for batch in sorted_on_disk(chunks, by, chunk_rows(len(COLUMNS) + len(rows.transforms.columns))):
        report_activity(f"Sorting {table.name}: {done / survey.placed:.0%}")
        rank = pl.int_range(done, done + batch.height, eager=True)
        if clock.unit == "rows":
            batch = batch.with_columns(step=rank // clock.length)
        if rows.clients is None:
            batch = batch.with_columns(client=(rank % len(survey.clients)).cast(pl.String))
        done += batch.height
        yield batch


def _whole_steps(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Move the bounds of some batches, so that no step is cut."""
    unfinished: list[pl.DataFrame] = []
    for batch in batches:
        last_step_start = batch["step"].search_sorted(batch["step"][-1], "left") if batch.height else 0
        if last_step_start or (batch.height and unfinished and unfinished[-1]["step"][-1] != batch["step"][0]):
            yield pl.concat([*unfinished, batch[:last_step_start]])
            unfinished = []
        if batch.height:
            unfinished.append(batch[last_step_start:])
    yield pl.concat(unfinished)
