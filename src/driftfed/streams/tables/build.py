"""Putting a table's label, clients, steps and features together into a stream."""

import hashlib
import itertools
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints, bounds_of, run_bounds
from driftfed._support.limits import MAX_CLIENTS
from driftfed.errors import DataWarning, InputError, counted, listing
from driftfed.options.table import ReadingOptions, TableOptions
from driftfed.streams.arranged import ArrangedStream, Arrangement, Chosen
from driftfed.streams.base import BaseStream
from driftfed.streams.images.pictures import picture_images
from driftfed.streams.readers.files import read_files
from driftfed.streams.readers.frames import table_from_frame
from driftfed.streams.readers.table import Table
from driftfed.streams.scaling import ScalingFit, warm_up_steps
from driftfed.streams.schema import Scaling, Schema, TableLayout
from driftfed.streams.tables.append_state import AppendState, first_of_each, rows_frame
from driftfed.streams.tables.clients import clients_by_file, clients_in_turn, note_lone_rows, only_placed
from driftfed.streams.tables.clock import Timeline, read_timeline
from driftfed.streams.tables.deduplication import Digests, row_digests
from driftfed.streams.tables.encoded import TableStream, fit_scaling
from driftfed.streams.tables.features import Features, image_paths, read_features
from driftfed.streams.parsing.ids import read_ids
from driftfed.streams.tables.labels import find_label, read_classes
from driftfed.streams.tables.later import Later
from driftfed.streams.parsing.values import Names, Values


def _open(source: Any, header: bool | None, hint: str, encoding: str | None) -> Table:
    if isinstance(source, Table):
        return source
    if (table := table_from_frame(source)) is not None:
        return table
    paths = list(source) if isinstance(source, Sequence | Iterator) and not isinstance(source, str) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            f"A table is a path, a list of paths, or a Polars or pandas frame, not {type(source).__name__}."
        )
    return read_files(paths, header, hint, encoding)


def _find_all(table: Table, given: Sequence[str | int], option: str) -> list[str]:
    """The named columns. An entry that is no column's name may list several, with commas between."""
    entries = [part for c in given for part in ([c] if table.lookup(c) or isinstance(c, int) else c.split(","))]
    return list(dict.fromkeys(table.find(entry, option) for entry in entries))


def _feature_columns(table: Table, options: TableOptions, label: str, placing: list[str]) -> list[str]:
    named, dropped = (_find_all(table, options.features, "--features"), _find_all(table, options.drop, "--drop"))
    if label in named or label in placing:
        raise InputError(f"The column {label!r} is the label, so it cannot also be a feature, the client or the time.")
    columns = named or [column for column in table.columns if column != label and column not in placing]
    return [column for column in columns if column not in dropped]


def _shape_notes(steps: Ints, clients: Ints, sizes: Ints, warm_up: int | None) -> Iterator[str]:
    """Signs that the steps were not cut as the user meant. ``warm_up`` is given if it was the default."""
    filled = np.count_nonzero(sizes)
    if filled < len(sizes) / 2:
        yield f"Only {filled:,} of the {len(sizes):,} steps hold rows. Check --step, and the first and last times."
    if len(np.unique(clients)) > 2 and len(run_bounds(steps, clients)) - 1 < filled + len(np.unique(clients)):
        yield "The clients hardly share a step. If the rows are sorted by client, give --time."
    if warm_up is not None and sizes[:warm_up].sum() > sizes.sum() / 2:
        yield f"The warm-up takes {warm_up:,} of the {len(sizes):,} steps, so few rows are scored. Shorten --warm-up."


class _Placed(NamedTuple):
    """A table whose rows have been given their classes, clients and steps."""

    options: TableOptions
    values: Values
    layout: TableLayout  # as yet with no features
    columns: list[str]
    classes: Names
    owners: Names
    timeline: Timeline
    repeated: int


def _place(source: Any, given: Mapping[str, Any], least_classes: int = 2) -> _Placed:
    options = TableOptions.checked(given)
    table = _open(source, options.header, str(options.label), options.encoding)
    label, time = find_label(table, options.label), _find_all(table, options.time, "--time")
    client, image, key = (
        None if (c := getattr(options, n)) is None else table.find(c, f"--{n}") for n in ("client", "image", "id")
    )
    categorical = _find_all(table, options.categorical, "--categorical")
    columns = _feature_columns(table, options, label.column, [*filter(None, (client, key)), *time])
    values = Values(table, categorical, options.missing, options.decimal, options.time_zone)
    classes = read_classes(values, label, least_classes)

    # "NA" may well name a site, so only an empty field is no client.
    owners = clients_by_file(table) if options.client_per_file else None if client is None else values.names(client, ())
    first = first_of_each(read_ids(values, key), classes.codes) if key else np.ones(table.height, np.bool_)
    placed = first if owners is None else first & (owners.codes >= 0)
    timeline = read_timeline(values, time, options.step, options.time_format, placed, options.client_per_file)
    owners = (
        only_placed(owners, timeline.rows) if owners else clients_in_turn(table, options.clients or 1, timeline.rows)
    )
    if len(owners.names) > MAX_CLIENTS:
        raise InputError(f"There would be {len(owners.names):,} clients; the limit is {MAX_CLIENTS:,}.")
    if client is not None:
        note_lone_rows(table, owners, timeline.rows)
    layout = TableLayout(
        label=label,
        client=client,
        dealt_to=options.clients,
        clock=timeline.clock,
        numbers=(),
        categories={},
        categorical=tuple(categorical),
        missing=options.missing,
        decimal=options.decimal,
        decimal_comma=values.decimal_comma,
        image=image,
        id=key,
        encoding=options.encoding,
    )
    if len(unplaced := np.setdiff1d(np.flatnonzero(first), timeline.rows, assume_unique=True)):
        where = table.where(int(unplaced[0]))
        table.notes.append(
            f"Left out for want of a client or a time: {counted(len(unplaced), 'row')}, the first at {where}."
        )
    if repeated := int((~first).sum()):
        where = table.where(int(first.argmin()))
        table.notes.append(f"Left out for repeating an id: {counted(repeated, 'row')}, the first at {where}.")
    return _Placed(options, values, layout, columns, classes, owners, timeline, repeated)


def _with_features(layout: TableLayout, features: Features) -> TableLayout:
    return layout.model_copy(update={"numbers": features.number_names, "categories": features.categories})


def describe(source: Any, given: Mapping[str, Any]) -> tuple[TableLayout, tuple[str, ...]]:
    """The layout and the classes of one site's table."""
    _, values, layout, columns, classes, owners, timeline, _ = _place(source, {**given, "clients": 1}, least_classes=1)
    rows = timeline.rows[classes.codes[timeline.rows] >= 0]
    features = read_features(values, columns, rows, classes.codes[rows], owners.codes[rows])
    return _with_features(layout, features).model_copy(update={"dealt_to": None}), classes.names


def open_later(source: Any, schema: Schema, reading: ReadingOptions | None = None) -> Later:
    """Open a table, or an array of the numeric features, that is to be read as an earlier one was."""
    layout = schema.table or TableLayout.plain(schema.features)
    if isinstance(source, np.ndarray) and source.ndim > 1:
        if source[:1].size != len(layout.numbers) or layout.categories:
            raise InputError(f"An array must hold the run's {len(layout.numbers)} numeric features, and nothing else.")
        source = pl.DataFrame(source.reshape(len(source), -1), list(layout.numbers), orient="row")
    named = [*layout.numbers, *layout.categories, *filter(None, [layout.image])]
    headless = all(re.fullmatch(r"column_\d+", name) for name in named)
    reading = reading or ReadingOptions()
    header = False if headless and reading.header is None else reading.header
    return Later.of(_open(source, header, layout.id or named[0], reading.encoding or layout.encoding), schema, reading)


def stream_from_table(source: Any, given: Mapping[str, Any]) -> BaseStream:
    """See `Stream.from_table`."""
    placed = options, values, layout, _, classes, owners, timeline, repeated = _place(source, given)
    table, notes, labelled = values.table, values.table.notes, classes.codes[timeline.rows] >= 0
    order = np.flatnonzero(labelled)
    order = order[np.lexsort([owners.codes[timeline.rows[order]], timeline.steps[order]])]
    rows, steps = timeline.rows[order], timeline.steps[order]
    y, clients, sizes = (
        classes.codes[rows].astype(np.int32),
        owners.codes[rows],
        np.bincount(steps, minlength=timeline.steps[-1] + 1),
    )
    warm_up = warm_up_steps(sizes, options.warm_up)
    if unlabelled := int((~labelled).sum()):
        first = table.where(int(timeline.rows[~labelled].min()))
        notes.append(f"Left out for want of a label: {counted(unlabelled, 'row')}, the first at {first}.")
    notes += _shape_notes(steps, clients, sizes, warm_up if options.warm_up is None else None)
    known = {
        "name": table.name,
        "rows": table.height - repeated,
        "unlabelled": unlabelled,
        "table": layout,
        "warm_up": warm_up,
    }
    known |= {"unplaced": table.height - repeated - len(timeline.rows), "step_names": timeline.names}
    known |= {"clients": owners.names, "classes": classes.names}
    stream: BaseStream
    if layout.image is None:
        stream = _of_columns(_Placed(*placed), order, y, clients, sizes, known)
    else:
        images = picture_images(
            table.name, image_paths(values, layout.image, rows), classes.names, y, options.image_size
        )
        stream = ArrangedStream(images.source, _cells(owners.names, clients, sizes), **known)
    stream.schema = stream.schema.model_copy(update={"warnings": tuple(dict.fromkeys(notes))})
    for note in stream.schema.warnings:
        warnings.warn(note, DataWarning, stacklevel=3)
    return stream


def _of_columns(
    placed: _Placed, order: Ints, y: Ints, clients: Ints, sizes: Ints, known: dict[str, Any]
) -> TableStream:
    options, values, layout, columns, _, _, timeline, _ = placed
    features, bounds = read_features(values, columns, timeline.rows[order], y, clients), bounds_of(sizes)
    before, scaling = fit_scaling(
        ScalingFit(len(features.number_names), known["warm_up"], options.scale), features, bounds
    )
    idle = [name for name, m in zip(features.number_names, scaling.columns, strict=True) if m.since is None]
    if idle and options.scale:
        values.table.notes.append(
            f"No use is made of columns that are constant or nearly empty: {listing(map(repr, idle), 6)}."
        )
    digest = hashlib.blake2b(digest_size=16)
    for array in (features.numbers, features.codes, y, clients, sizes):
        digest.update(array.data if array.size else b"")
    own = {"steps": len(sizes), "features": features.names, "fingerprint": digest.hexdigest(), "scaling": scaling}
    schema = Schema.model_validate(known | own | {"table": _with_features(layout, features)})
    when = timeline.steps[order], timeline.times[order]
    digests = np.zeros(0, np.uint64) if layout.id else row_digests(layout, features, y, schema.clients, clients, *when)
    tail = _tail(placed, schema, order, features.at(slice(bounds[-2], None)), before, digests)
    return TableStream(schema, features, y, clients, bounds, tail)


def _tail(
    placed: _Placed, schema: Schema, order: Ints, last: Features, scaling: Scaling, digests: Digests
) -> AppendState:
    _, values, layout, _, classes, owners, timeline, _ = placed
    ids = read_ids(values, layout.id) if layout.id else None

    def frame(features: Features, at: Ints) -> pl.DataFrame:
        rows = timeline.rows[at]
        names, own = np.array(owners.names, object)[owners.codes[rows]], None if ids is None else ids.gather(rows)
        return rows_frame(features, names, timeline.steps[at], timeline.times[at], classes.codes[rows], own)

    parts = [frame(last, order[len(order) - len(last.numbers) :])]
    if ids is not None and len(waiting := np.flatnonzero(classes.codes[timeline.rows] < 0)):
        parts.append(
            frame(Later.of(values.table, schema, ReadingOptions()).features().at(timeline.rows[waiting]), waiting)
        )
    seen = pl.Series("id", [], pl.String) if ids is None else ids.gather(timeline.rows[order]).alias("id")
    return AppendState(
        pl.concat(parts), seen.to_frame(), scaling, len(timeline.rows), digests, open_step=schema.steps - 1
    )


def _cells(names: Sequence[str], clients: Ints, sizes: Ints) -> Arrangement:
    """The cells of rows that are sorted by step and then by client."""
    steps, cells = np.repeat(np.arange(len(sizes)), sizes), [list[Chosen]() for _ in sizes]
    for start, stop in itertools.pairwise(run_bounds(steps, clients).tolist()):
        cells[steps[start]].append(Chosen(names[clients[start]], np.arange(start, stop)))
    return cells
