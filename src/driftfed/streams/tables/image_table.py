"""A table whose rows name images."""

import itertools

import numpy as np
import polars as pl

from driftfed._support.arrays import run_bounds
from driftfed.errors import InputError
from driftfed.streams.arranged import ArrangedStream, Chosen
from driftfed.streams.base import BaseStream
from driftfed.streams.images.pictures import picture_images
from driftfed.streams.tables.first import FirstTable
from driftfed.streams.tables.parsed import labelled_in_order
from driftfed.streams.tables.shape import count_cells, shape_of
from driftfed.streams.tables.sources import image_paths


def stream_of_images(first: FirstTable) -> BaseStream:
    """Return the stream of the images that a table names."""
    assert first.layout.image is not None
    if first.classes is None:
        column = first.layout.label.column
        raise InputError(
            f"The label {column!r} is a number, and from images driftfed predicts only classes. Make two with a "
            f"comparison such as --label '{column}>75', or pass --task classification if the numbers are codes."
        )
    table = first.values.table
    labelled = labelled_in_order(first)
    rows = first.timeline.rows[labelled]
    steps = first.timeline.steps[labelled]
    clients = first.clients.codes[rows]
    cell_sizes = count_cells(pl.DataFrame({"step": steps, "client": clients}))
    shape = shape_of(cell_sizes, first.timeline.steps[-1] + 1, first.options)
    paths = image_paths(first.values, first.layout.image, rows)
    y = first.classes.codes[rows].astype(np.int32)
    images = picture_images(table.name, paths, first.classes.names, y, first.options.image_size)
    cells: list[list[Chosen]] = [[] for _ in shape.sizes]
    for start, stop in itertools.pairwise(run_bounds(steps, clients).tolist()):
        cells[steps[start]].append(Chosen(first.clients.names[clients[start]], np.arange(start, stop)))
    return ArrangedStream(
        images.source,
        cells,
        name=table.name,
        rows=table.height - first.repeated,
        unlabelled=len(first.timeline.rows) - len(labelled),
        unplaced=table.height - first.repeated - len(first.timeline.rows),
        clients=first.clients.names,
        steps=len(shape.sizes),
        step_names=first.timeline.names,
        warm_up=shape.warm_up,
        table=first.layout,
        warnings=tuple(dict.fromkeys([*table.notes, *shape.notes])),
    )
