"""Putting a table's label, clients, steps and features together into a stream."""

import hashlib
import itertools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from driftfed.arrays import Ints, bounds_of, run_bounds
from driftfed.errors import DataWarning, InputError, counted, listing
from driftfed.streams.arranged import ArrangedStream, Arrangement, Chosen
from driftfed.streams.images.pictures import picture_images
from driftfed.streams.readers.files import read_files
from driftfed.streams.readers.frames import table_from_frame
from driftfed.streams.readers.table import Table
from driftfed.streams.scaling import Scaler, ScalingFit, warm_up_steps
from driftfed.streams.schema import MAX_CLIENTS, Scaling, Schema, TableLayout
from driftfed.streams.steps import Step
from driftfed.streams.stream import Stream
from driftfed.streams.tables.clients import clients_by_file, clients_in_turn, only_placed
from driftfed.streams.tables.clock import read_timeline
from driftfed.streams.tables.features import Features, image_paths, read_features
from driftfed.streams.tables.labels import find_label, read_classes
from driftfed.streams.tables.options import TableOptions
from driftfed.streams.tables.values import Values


class TableStream(Stream):
    """A table's labelled rows, sorted by step and then by client, and encoded as each step is asked for."""

    def __init__(
        self, schema: Schema, scaler: Scaler, features: Features, y: Ints, clients: Ints, bounds: Ints
    ) -> None:
        self.schema = schema
        self._scaler, self._features, self._y, self._clients, self._bounds = (scaler, features, y, clients, bounds)

    def _steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        for index in range(start, self.schema.steps):
            rows = slice(self._bounds[index], self._bounds[index + 1])
            clients = self._clients[rows]
            cells = run_bounds(clients)
            yield Step(
                index=index,
                x=self._features.encode(self._scaler, index, rows),
                y=self._y[rows],
                clients=tuple(self.schema.clients[code] for code in clients[cells[:-1]].tolist()),
                sizes=np.diff(cells),
                scored=np.full(len(cells) - 1, index >= self.schema.warm_up),
                trained=np.ones(len(cells) - 1, np.bool_),
            )


def _open(source: Any, options: TableOptions) -> Table:
    if isinstance(source, Table):
        return source
    if (table := table_from_frame(source)) is not None:
        return table
    paths = list(source) if isinstance(source, Sequence | Iterator) and not isinstance(source, str) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            f"A table is a path, a list of paths, or a Polars or pandas frame, not {type(source).__name__}."
        )
    return read_files(paths, options.header, str(options.label))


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


def _fit_scaling(features: Features, bounds: Ints, warm_up: int, scale: bool) -> Scaling:
    fit = ScalingFit(len(features.number_names), warm_up, scale)
    for step in range(len(bounds) - 1):
        if fit.done:
            break
        fit.observe(step, features.numbers[bounds[step] : bounds[step + 1]])
    return fit.result()


def _shape_notes(steps: Ints, clients: Ints, sizes: Ints, warm_up: int | None) -> Iterator[str]:
    """Signs that the steps were not cut as the user meant. ``warm_up`` is given if it was the default."""
    filled = np.count_nonzero(sizes)
    if filled < len(sizes) / 2:
        yield f"Only {filled:,} of the {len(sizes):,} steps hold rows. Check --step, and the first and last times."
    if len(np.unique(clients)) > 2 and len(run_bounds(steps, clients)) - 1 < filled + len(np.unique(clients)):
        yield "The clients hardly share a step. If the rows are sorted by client, give --time."
    if warm_up is not None and sizes[:warm_up].sum() > sizes.sum() / 2:
        yield f"The warm-up takes {warm_up:,} of the {len(sizes):,} steps, so few rows are scored. Shorten --warm-up."


def stream_from_table(source: Any, given: Mapping[str, Any]) -> Stream:
    """See `Stream.from_table`."""
    options = TableOptions.checked(given)
    table = _open(source, options)
    label = find_label(table, options.label)
    client = None if options.client is None else table.find(options.client, "--client")
    time = _find_all(table, options.time, "--time")
    categorical = _find_all(table, options.categorical, "--categorical")
    columns = _feature_columns(table, options, label.column, time if client is None else [client, *time])
    values = Values(table, categorical, options.missing, options.decimal)
    classes = read_classes(values, label)

    # "NA" may well name a site, so only an empty field is no client.
    owners = clients_by_file(table) if options.client_per_file else None if client is None else values.names(client, ())
    placed = np.ones(table.height, np.bool_) if owners is None else owners.codes >= 0
    timeline = read_timeline(values, time, options.step, options.time_format, placed, options.client_per_file)
    owners = (
        only_placed(owners, timeline.rows) if owners else clients_in_turn(table, options.clients or 1, timeline.rows)
    )
    if len(owners.names) > MAX_CLIENTS:
        raise InputError(f"There would be {len(owners.names):,} clients; the limit is {MAX_CLIENTS:,}.")

    labelled = classes.codes[timeline.rows] >= 0
    rows, steps = timeline.rows[labelled], timeline.steps[labelled]
    rows = rows[np.lexsort([owners.codes[rows], steps])]
    y, clients = classes.codes[rows].astype(np.int32), owners.codes[rows]
    sizes = np.bincount(steps, minlength=timeline.steps[-1] + 1)
    warm_up = warm_up_steps(sizes, options.warm_up)

    notes, unlabelled, unplaced = table.notes, int((~labelled).sum()), table.height - len(timeline.rows)
    if unlabelled:
        first = table.where(int(timeline.rows[~labelled].min()))
        notes.append(f"Left out for want of a label: {counted(unlabelled, 'row')}, the first at {first}.")
    if unplaced:
        first = table.where(int(np.setdiff1d(np.arange(table.height), timeline.rows)[0]))
        notes.append(f"Left out for want of a client or a time: {counted(unplaced, 'row')}, the first at {first}.")
    notes += _shape_notes(steps, clients, sizes, warm_up if options.warm_up is None else None)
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
        image=None if options.image is None else table.find(options.image, "--image"),
    )
    known = {"name": table.name, "rows": table.height, "unlabelled": unlabelled, "unplaced": unplaced, "table": layout}
    known |= {"clients": owners.names, "step_names": timeline.names, "classes": classes.names, "warm_up": warm_up}
    if layout.image is None:
        stream = _of_columns(
            read_features(values, columns, rows, y, clients), y, clients, sizes, options.scale, notes, known
        )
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
    features: Features, y: Ints, clients: Ints, sizes: Ints, scale: bool, notes: list[str], known: dict[str, Any]
) -> Stream:
    scaling = _fit_scaling(features, bounds_of(sizes), known["warm_up"], scale)
    idle = [name for name, m in zip(features.number_names, scaling.columns, strict=True) if m.since is None]
    if idle and scale:
        notes.append(f"No use is made of columns that are constant or nearly empty: {listing(map(repr, idle), 6)}.")
    digest = hashlib.blake2b(digest_size=16)
    for array in (features.numbers, features.codes, y, clients, sizes):
        digest.update(array.data if array.size else b"")
    layout = known["table"].model_copy(update={"numbers": features.number_names, "categories": features.categories})
    own = {"steps": len(sizes), "features": features.names, "fingerprint": digest.hexdigest(), "scaling": scaling}
    schema = Schema.model_validate(known | own | {"table": layout})
    return TableStream(schema, Scaler(scaling), features, y, clients, bounds_of(sizes))


def _cells(names: Sequence[str], clients: Ints, sizes: Ints) -> Arrangement:
    """The cells of rows that are sorted by step and then by client."""
    steps, cells = np.repeat(np.arange(len(sizes)), sizes), [list[Chosen]() for _ in sizes]
    for start, stop in itertools.pairwise(run_bounds(steps, clients).tolist()):
        cells[steps[start]].append(Chosen(names[clients[start]], np.arange(start, stop)))
    return cells
