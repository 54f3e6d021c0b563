"""From a run's first table to its stream."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints, run_bounds
from driftfed._support.names import natural_order
from driftfed.errors import InputError, counted, warn
from driftfed.options.table import TableOptions
from driftfed.streams.arranged import ArrangedStream, Chosen
from driftfed.streams.base import BaseStream
from driftfed.streams.images.pictures import picture_images
from driftfed.streams.parsing.values import Names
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
from driftfed.streams.tables.data_checks import leak_notes_of_rows
from driftfed.streams.tables.deduplication import NO_DIGESTS, feature_digests, row_digests
from driftfed.streams.tables.first import FirstTable, read_first
from driftfed.streams.tables.fitting import Encoding, check_classes, fit_up_to_and_past
from driftfed.streams.tables.revisions import with_new_ids
from driftfed.streams.tables.rows import COLUMNS, codes_among, first_labelled_of_each_id, joined
from driftfed.streams.tables.sources import image_paths
from driftfed.streams.tables.strays import find_strays
from driftfed.streams.tables.table_source import TableSource
from driftfed.streams.tables.table_stream import TableStream
from driftfed.streams.target_fit.fit import TargetFit
from driftfed.streams.transforms.base import Period, field_of
from driftfed.streams.transforms.categories import Categories, as_series
from driftfed.streams.transforms.numbers import as_matrix
from driftfed.streams.transforms.stage import Transforms
from driftfed.streams.transforms.vocabulary import Vocabulary
from driftfed.streams.warm_up import is_cut_short, warm_up_steps

_CHUNK_ROWS = 50_000


def stream_from_table(source: Any, given: Mapping[str, Any]) -> BaseStream:
    """Build the stream that `Stream.from_table` describes, and warn of whatever had to be decided or left out."""
    first = read_first(source, TableOptions.checked(given))
    table = first.values.table
    timeline = first.timeline
    labelled = labelled_in_order(first)
    sizes = np.bincount(timeline.steps[labelled], minlength=timeline.steps[-1] + 1)
    warm_up = warm_up_steps(sizes, first.options.warm_up)
    table.notes.extend(_notes_on_steps(first, labelled, sizes, warm_up))
    fields = {
        "name": table.name,
        "rows": table.height - first.repeated,
        "unlabelled": len(timeline.rows) - len(labelled),
        "unplaced": table.height - first.repeated - len(timeline.rows),
        "clients": first.clients.names,
        "steps": len(sizes),
        "step_names": timeline.names,
        "warm_up": warm_up,
        "table": first.layout,
    }
    stream = _of_images(first, labelled, fields) if first.layout.image else _of_columns(first, labelled, sizes, fields)
    stream.schema = stream.schema.replace(warnings=tuple(dict.fromkeys(table.notes)))
    stream.table_source = TableSource(source, first.options)
    for note in stream.schema.warnings:
        warn(note)
    return stream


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


def _notes_on_steps(first: FirstTable, labelled: Ints, sizes: Ints, warm_up: int) -> Iterator[str]:
    """Name any sign that the steps were not cut as the user meant."""
    steps = first.timeline.steps[labelled]
    clients = first.clients.codes[first.timeline.rows[labelled]]
    filled_steps = np.count_nonzero(sizes)
    client_count = len(np.unique(clients))
    cell_count = len(run_bounds(steps, clients)) - 1
    if filled_steps < len(sizes) / 2:
        yield f"Only {filled_steps:,} of the {len(sizes):,} steps hold rows. Check --step, and the range of times."
    if client_count > 2 and cell_count < filled_steps + client_count:
        yield "The clients hardly share a step. If the rows are sorted by client, give --time."
    if first.options.warm_up is None and sizes[:warm_up].sum() > sizes.sum() / 2:
        yield f"The warm-up takes {warm_up:,} of the {len(sizes):,} steps, so a run scores few rows. Shorten --warm-up."


def _of_columns(first: FirstTable, labelled: Ints, sizes: Ints, fields: dict[str, Any]) -> TableStream:
    layout = first.layout
    notes = first.values.table.notes
    transforms, features = first.parse_features()
    rows = parsed_rows(first, features, labelled)
    # Without ids no label can come later, so only rows that have one wait for it.
    unlabelled = np.setdiff1d(np.arange(len(first.timeline.rows) if layout.id else 0), labelled, assume_unique=True)
    waiting = parsed_rows(first, features, unlabelled)
    del features
    ids = pl.DataFrame(schema=IDS)
    if layout.id:
        ids, rows = with_new_ids(ids, rows)
        ids, waiting = with_new_ids(ids, waiting)

    for_fitting = rows
    fingerprint = _fingerprint(first, labelled, rows, transforms, sizes)
    known_rows = NO_DIGESTS if layout.id else row_digests(rows, layout)
    notes.extend(leak_notes_of_rows(rows, transforms))
    if layout.min_rows > 1:
        rows, too_few = in_blocks(rows, layout.min_rows, known_classes(layout, ()))
        waiting = joined([waiting, too_few])
        for_fitting = without_rare_values(rows, layout.min_rows, NO_NAME_COUNTS)
        sizes = np.bincount(rows["step"].to_numpy())
        fields = fields | _steps_of_blocks(first, sizes)
        notes.extend(notes_on_waiting(too_few, layout.min_rows))

    warm_up = fields["warm_up"]
    open_step = _open_step(first, sizes, warm_up)
    unfitted = Encoding(transforms, Vocabulary(), TargetFit() if first.classes is None else None)
    before_open_step, encoding = fit_up_to_and_past(
        open_step, unfitted, layout, Period(0, len(sizes), warm_up), for_fitting
    )
    check_classes(encoding, layout)
    notes.extend(encoding.transforms.notes_on_fit())

    schema = Schema(fingerprint=fingerprint, **fields, **encoding.schema_fields())
    append_state = AppendState(
        open_step=open_step,
        rows=joined([rows.filter(pl.col("step") >= open_step), waiting]),
        encoding=before_open_step,
        placed=len(first.timeline.rows),
        ids=ids,
        row_digests=known_rows,
        corrections=NO_CORRECTIONS,
        name_counts=with_names_counted(NO_NAME_COUNTS, rows.filter(pl.col("step") < open_step), schema),
    )
    return TableStream(schema, rows, append_state)


def _steps_of_blocks(first: FirstTable, sizes: Ints) -> dict[str, Any]:
    """Return the fields of the schema that change when small cells merge."""
    if np.count_nonzero(sizes) < 2:
        raise InputError(f"With --min-rows {first.layout.min_rows}, the clients have too few rows to fill two steps.")
    warm_up = warm_up_steps(sizes, first.options.warm_up)
    return {"steps": len(sizes), "step_names": first.timeline.names[: len(sizes)], "warm_up": warm_up}


def _open_step(first: FirstTable, sizes: Ints, warm_up: int) -> int:
    """Return the first step that an update may add rows to. Stray rows at the end are scored, but close no step."""
    timeline = first.timeline
    is_stray = find_strays(pl.DataFrame({"step": timeline.steps, "time": timeline.times}), timeline.clock)
    if is_stray.any():
        table = first.values.table
        table.notes.append(
            f"Dated well after all the others: {counted(int(is_stray.sum()), 'row')}, the first at "
            f"{table.where(int(timeline.rows[is_stray][0]))}. Is the date mistyped? The steps before it stay open."
        )
    if first.options.warm_up is None and is_cut_short(sizes):
        return 0
    return max(min(int(timeline.steps[~is_stray].max()), len(sizes) - 1), warm_up)


def _fingerprint(first: FirstTable, labelled: Ints, rows: pl.DataFrame, transforms: Transforms, sizes: Ints) -> str:
    """Return a digest of the samples. Resuming compares it with the stored one, so how it is made never changes."""
    digest = hashlib.blake2b(digest_size=16)
    for chunk in rows.iter_slices(_CHUNK_ROWS):
        digest.update(as_matrix(chunk, transforms.numbers.columns).tobytes(order="C"))
    named = [rows[field_of(each.column)] for each in transforms.others if isinstance(each, Categories)]
    if named:
        digest.update(np.stack([_codes(names) for names in named], axis=1).tobytes())
    in_table = first.timeline.rows[labelled]
    labels = rows["label"].to_numpy() if first.classes is None else first.classes.codes[in_table].astype(np.int32)
    for array in (labels, first.clients.codes[in_table], sizes):
        digest.update(array.tobytes())
    if others := [field_of(each.column) for each in transforms.others if not isinstance(each, Categories)]:
        digest.update(feature_digests(rows.select(others)).tobytes())
    return digest.hexdigest()


def _codes(names: pl.Series) -> Ints:
    """Return each name's position in natural order, or -1."""
    return codes_among(names, natural_order(names.drop_nulls().unique()))


def _of_images(first: FirstTable, labelled: Ints, fields: dict[str, Any]) -> BaseStream:
    assert first.layout.image is not None
    if first.classes is None:
        column = first.layout.label.column
        raise InputError(
            f"The label {column!r} is a number, and from images driftfed predicts only classes. Make two with a "
            f"comparison such as --label '{column}>75', or pass --task classification if the numbers are codes."
        )
    rows = first.timeline.rows[labelled]
    steps = first.timeline.steps[labelled]
    clients = first.clients.codes[rows]
    paths = image_paths(first.values, first.layout.image, rows)
    y = first.classes.codes[rows].astype(np.int32)
    images = picture_images(fields["name"], paths, first.classes.names, y, first.options.image_size)
    cells: list[list[Chosen]] = [[] for _ in range(fields["steps"])]
    for start, stop in itertools.pairwise(run_bounds(steps, clients).tolist()):
        cells[steps[start]].append(Chosen(first.clients.names[clients[start]], np.arange(start, stop)))
    return ArrangedStream(images.source, cells, **fields)
