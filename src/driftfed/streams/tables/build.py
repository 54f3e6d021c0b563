"""From a run's first table to its stream."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.activity import report_activity
from driftfed._support.arrays import Ints
from driftfed._support.spill import Spill
from driftfed.errors import InputError, counted, warn
from driftfed.options.table import TableOptions
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema
from driftfed.streams.tables.append_state import IDS, NO_CORRECTIONS, AppendState
from driftfed.streams.tables.blocks import (
    NO_NAME_COUNTS,
    in_blocks,
    known_classes,
    notes_on_waiting,
    with_names_counted,
    without_rare_values,
)
from driftfed.streams.tables.data_checks import leak_notes_of_rows, rows_to_check
from driftfed.streams.tables.deduplication import NO_DIGESTS, newest_digests
from driftfed.streams.tables.fingerprint import fingerprint_of
from driftfed.streams.tables.first import read_first
from driftfed.streams.tables.fitting import Encoding, check_classes, fit_in_batches
from driftfed.streams.tables.image_table import stream_of_images
from driftfed.streams.tables.large.ordering import parse_large
from driftfed.streams.tables.parsed import Batches, ParsedTable, parse_first
from driftfed.streams.tables.revisions import with_new_ids
from driftfed.streams.tables.rows import joined
from driftfed.streams.tables.shape import count_cells, shape_of
from driftfed.streams.tables.sources import open_if_large
from driftfed.streams.tables.strays import find_strays
from driftfed.streams.tables.table_source import TableSource
from driftfed.streams.tables.table_stream import TableStream
from driftfed.streams.target_fit.fit import TargetFit
from driftfed.streams.transforms.base import Period
from driftfed.streams.transforms.vocabulary import Vocabulary
from driftfed.streams.warm_up import is_cut_short, warm_up_steps


def stream_from_table(source: Any, given: Mapping[str, Any]) -> BaseStream:
    """Build the stream that `Stream.from_table` describes, and warn of whatever had to be decided or left out."""
    options = TableOptions.checked(given)
    stream = stream_of_images(read_first(source, options)) if options.image else _of_columns(_parse(source, options))
    stream.table_source = TableSource(source, options)
    for note in stream.schema.warnings:
        warn(note)
    return stream


def _parse(source: Any, options: TableOptions) -> ParsedTable:
    """Parse a table, on disk if it is large. Under ``min_rows``, rows move between steps, so all must be at hand."""
    if options.min_rows == 1 and (large := open_if_large(source, options.header, str(options.label), options.encoding)):
        return parse_large(large, options)
    return parse_first(read_first(source, options))


def _of_columns(table: ParsedTable) -> TableStream:
    report_activity(f"Fitting the features of {table.name}")
    layout = table.layout
    notes = table.notes
    cells = pl.concat(map(count_cells, table.labelled))
    sizes, warm_up, notes_on_steps = shape_of(cells, table.days["step"][-1] + 1, table.options)
    notes.extend(notes_on_steps)
    labelled_count = int(sizes.sum())
    ids, table = _with_keys(table) if layout.id else (pl.DataFrame(schema=IDS), table)
    fingerprint = fingerprint_of(table, sizes)
    known_rows = NO_DIGESTS if layout.id else newest_digests(table.labelled, layout)
    notes.extend(leak_notes_of_rows(rows_to_check(table.labelled, labelled_count), table.transforms))

    labelled = for_fitting = table.labelled
    waiting = table.waiting
    name_counts = NO_NAME_COUNTS
    if layout.min_rows > 1:
        rows, too_few = in_blocks(labelled[0], layout.min_rows, known_classes(layout, ()))
        labelled = [rows]
        for_fitting = [without_rare_values(rows, layout.min_rows, NO_NAME_COUNTS)]
        waiting = joined([waiting, too_few])
        sizes = _sizes_of_blocks(rows, layout.min_rows)
        warm_up = warm_up_steps(sizes, table.options.warm_up)
        notes.extend(notes_on_waiting(too_few, layout.min_rows))

    open_step = _open_step(table, sizes, warm_up)
    unfitted = Encoding(table.transforms, Vocabulary(), TargetFit() if table.classes is None else None)
    period = Period(0, len(sizes), warm_up)
    before_open_step, encoding = fit_in_batches(open_step, unfitted, layout, period, for_fitting)
    check_classes(encoding, layout)
    notes.extend(encoding.transforms.notes_on_fit())

    placed = int(table.days["count"].sum())
    schema = Schema(
        name=table.name,
        rows=table.rows,
        unlabelled=placed - labelled_count,
        unplaced=table.rows - placed,
        clients=table.clients,
        steps=len(sizes),
        step_names=table.step_names[: len(sizes)],
        warm_up=warm_up,
        table=layout,
        fingerprint=fingerprint,
        warnings=tuple(dict.fromkeys(notes)),
        **encoding.schema_fields(),
    )
    if layout.min_rows > 1:
        name_counts = with_names_counted(name_counts, labelled[0].filter(pl.col("step") < open_step), schema)
    append_state = AppendState(
        open_step=open_step,
        rows=joined([*_rows_from(open_step, labelled), waiting]),
        encoding=before_open_step,
        placed=placed,
        ids=ids,
        row_digests=known_rows,
        corrections=NO_CORRECTIONS,
        name_counts=name_counts,
    )
    return TableStream(schema, labelled, append_state)


def _with_keys(table: ParsedTable) -> tuple[pl.DataFrame, ParsedTable]:
    """Return the list of the table's ids, and the table in which each row has the key of its id."""
    ids = pl.DataFrame(schema=IDS)
    keyed: Batches = Spill() if isinstance(table.labelled, Spill) else []
    for rows in table.labelled:
        ids, rows = with_new_ids(ids, rows)
        keyed.append(rows)
    ids, waiting = with_new_ids(ids, table.waiting)
    return ids, replace(table, labelled=keyed, waiting=waiting)


def _rows_from(step: int, batches: Batches) -> list[pl.DataFrame]:
    """Return the rows of this step and all later ones."""
    found = []
    for rows in reversed(batches):
        found.append(rows.filter(pl.col("step") >= step))
        if found[-1].height < rows.height:
            break
    return found[::-1]


def _sizes_of_blocks(rows: pl.DataFrame, min_rows: int) -> Ints:
    """Return the rows of each step, now that small cells have merged."""
    sizes = np.bincount(rows["step"].to_numpy())
    if np.count_nonzero(sizes) < 2:
        raise InputError(f"With --min-rows {min_rows}, the clients have too few rows to fill two steps.")
    return sizes


def _open_step(table: ParsedTable, sizes: Ints, warm_up: int) -> int:
    """Return the first step that an update may add rows to. Stray rows at the end are scored, but close no step."""
    is_stray = find_strays(table.days, table.layout.clock)
    if is_stray.any():
        strays = table.days.filter(is_stray)
        table.notes.append(
            f"Dated well after all the others: {counted(int(strays['count'].sum()), 'row')}, the first at "
            f"{table.where(strays['row'][0])}. Is the date mistyped? The steps before it stay open."
        )
    if table.options.warm_up is None and is_cut_short(sizes):
        return 0
    last_step = int(table.days["step"].to_numpy()[~is_stray].max())
    return max(min(last_step, len(sizes) - 1), warm_up)
