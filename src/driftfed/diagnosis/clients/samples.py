"""The samples of a stream, client by client. This is the only module of a diagnosis that reads a step."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints, bounds_of, rows_of
from driftfed.diagnosis.clients.columns import Columns
from driftfed.diagnosis.clients.folding import folding
from driftfed.diagnosis.numerics import TINY
from driftfed.streams.base import BaseStream
from driftfed.streams.forecasts.forecast_stream import each_sample_once
from driftfed.streams.matrices import as_sparse
from driftfed.streams.schema import Schema

_SEED = 0  # A scenario draws its samples from a seed, and a table ignores it.
_LABEL_LIMIT = 6  # in standard deviations, so that one wild label cannot move a cell's mean far


class ClientSamples(NamedTuple):
    """One client's samples in order of step."""

    steps: Ints  # of each cell
    sizes: Ints
    inputs: Floats  # NaN where a value is missing
    labels: Ints | Floats  # a position among the classes, or a number that is standardised over the client's samples
    levels: Floats  # the same for the value that a forecast's label leads to; otherwise the labels again
    actual: Floats  # a numeric label in its own unit

    def rows_in(self, is_chosen: Flags) -> Ints:
        """Return the rows of some of the cells."""
        return rows_of(bounds_of(self.sizes)[:-1][is_chosen], self.sizes[is_chosen])


class _Cell(NamedTuple):
    step: int
    inputs: Floats
    labels: Ints | Floats
    actual: Floats


def read_samples(stream: BaseStream) -> dict[int, ClientSamples]:
    """Return the samples of each client that has any, by its position in the schema."""
    schema = stream.schema
    columns = Columns.of(schema)
    projection = folding(schema.features).projection if schema.sparse else None
    positions = {name: position for position, name in enumerate(schema.clients)}
    cells = defaultdict(list)
    for step in each_sample_once(stream).iter_steps(_SEED):
        x = step.x if projection is None else (as_sparse(step.x) @ projection).toarray()
        x = np.where((x == columns.imputed) | (columns.since > step.index), np.float32("nan"), x)
        actual = step.measurements.actual if step.measurements else step.y
        bounds = bounds_of(step.sizes).tolist()
        for name, start, stop in zip(step.clients, bounds, bounds[1:], strict=False):
            cells[positions[name]].append(_Cell(step.index, x[start:stop], step.y[start:stop], actual[start:stop]))
    return {client: _joined(cells.pop(client), schema) for client in sorted(cells)}


def _joined(cells: list[_Cell], schema: Schema) -> ClientSamples:
    """Join a client's cells, of which it may have two at one step."""
    steps, places = np.unique([cell.step for cell in cells], return_inverse=True)
    sizes = np.bincount(places, [len(cell.labels) for cell in cells]).astype(np.int64)
    inputs = np.concatenate([cell.inputs for cell in cells])
    labels: Any = np.concatenate([cell.labels for cell in cells])
    actual = np.concatenate([cell.actual for cell in cells]).astype(np.float64)
    if schema.target is None:
        return ClientSamples(steps, sizes, inputs, labels, labels, actual)
    # A run's own standards follow the label as it moves, and would hide that.
    levels = _standardised(schema.target.link.apply(actual))
    return ClientSamples(steps, sizes, inputs, _standardised(labels) if schema.forecasting else levels, levels, actual)


def _standardised(values: Floats) -> Floats:
    """Return the values in standard deviations from their mean. A few wild ones are first drawn in."""
    low, high = np.quantile(values, [0.01, 0.99])
    if high > low:
        values = values.clip(low - (high - low), high + (high - low))
    standardised = (values - values.mean()) / max(values.std(), TINY)
    return standardised.clip(-_LABEL_LIMIT, _LABEL_LIMIT).astype(np.float32)
