"""The samples of a stream, client by client. This is the only module of a diagnosis that reads a step."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from driftfed._support.activity import report_activity
from driftfed._support.arrays import Flags, Floats, Ints, bounds_of, rows_of, run_bounds
from driftfed._support.spill import ScratchFile
from driftfed.diagnosis.clients.columns import Columns
from driftfed.diagnosis.clients.folding import folding
from driftfed.diagnosis.numerics import TINY
from driftfed.streams.base import BaseStream
from driftfed.streams.forecasts.forecast_stream import each_sample_once
from driftfed.streams.matrices import as_sparse
from driftfed.streams.schema import Schema

_SEED = 0  # A scenario draws its samples from a seed, and a table ignores it.
_LABEL_LIMIT = 6  # in standard deviations, so that one wild label cannot move a cell's mean far
HELD_VALUES = 32_000_000  # Samples with more go to a temporary file.
PIECE_ROWS = 100_000  # A client's samples are worked on in pieces of about so many.


class ClientSamples(NamedTuple):
    """Some of one client's cells, in order of step."""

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


class _Piece(NamedTuple):
    """Some whole cells of one client. Each array is given by a function, since it may be on disk."""

    steps: Ints
    sizes: Ints
    inputs: Callable[[], Floats]
    labels: Callable[[], Any]
    actual: Callable[[], Floats]


class _Standard(NamedTuple):
    """The map from some values to standard deviations from their mean. A few wild ones are first drawn in."""

    low: float
    high: float
    mean: float
    deviation: float

    @staticmethod
    def of(values: Floats) -> "_Standard":
        low, high = np.quantile(values, [0.01, 0.99])
        low, high = (low - (high - low), high + (high - low)) if high > low else (-np.inf, np.inf)
        values = values.clip(low, high)
        return _Standard(low, high, values.mean(), max(values.std(), TINY))

    def __call__(self, values: Floats) -> Floats:
        standardised = (values.clip(self.low, self.high) - self.mean) / self.deviation
        return standardised.clip(-_LABEL_LIMIT, _LABEL_LIMIT).astype(np.float32)


class ClientData:
    """All of one client's samples. ``steps`` and ``sizes`` have an entry for each of its cells."""

    def __init__(self, pieces: list[_Piece], schema: Schema) -> None:
        self.steps: Ints = np.concatenate([piece.steps for piece in pieces])
        self.sizes: Ints = np.concatenate([piece.sizes for piece in pieces])
        self._pieces = pieces
        self._schema = schema
        if schema.target:  # A run's own standards follow the label as it moves, and would hide that.
            self._of_levels = _Standard.of(np.concatenate([schema.target.link.apply(each.actual()) for each in pieces]))
        if schema.target and schema.forecasting:
            self._of_labels = _Standard.of(np.concatenate([each.labels() for each in pieces]))

    def __len__(self) -> int:
        return len(self._pieces)

    def pieces(self, steps: Ints | None = None) -> Iterator[ClientSamples]:
        """Yield the samples piece by piece: all, or the pieces that have any of these steps."""
        target = self._schema.target
        for piece in self._pieces:
            if steps is not None and not np.isin(piece.steps, steps).any():
                continue
            labels = levels = piece.labels()
            actual = piece.actual()
            if target:
                levels = self._of_levels(target.link.apply(actual))
                labels = self._of_labels(labels) if self._schema.forecasting else levels
            yield ClientSamples(piece.steps, piece.sizes, piece.inputs(), labels, levels, actual)


def read_samples(stream: BaseStream) -> dict[int, ClientData]:
    """Return the samples of each client that has any, by its position in the schema."""
    schema = stream.schema
    columns = Columns.of(schema)
    projection = folding(schema.features).projection if schema.sparse else None
    positions = {name: position for position, name in enumerate(schema.clients)}
    cells: dict[int, list[_Cell]] = defaultdict(list)
    pieces: dict[int, list[_Piece]] = defaultdict(list)
    held_values = 0
    file: ScratchFile | None = None

    def put_away(file: ScratchFile | None) -> None:
        for client in list(cells):
            pieces[client] += _in_pieces(cells.pop(client), file)

    for step in each_sample_once(stream).iter_steps(_SEED):
        report_activity(f"Collecting the samples of {schema.name}: {step.index / schema.steps:.0%}")
        x = step.x if projection is None else (as_sparse(step.x) @ projection).toarray()
        x = np.where((x == columns.imputed) | (columns.since > step.index), np.float32("nan"), x)
        actual = step.measurements.actual if step.measurements else step.y
        bounds = bounds_of(step.sizes).tolist()
        for name, start, stop in zip(step.clients, bounds, bounds[1:], strict=False):
            cells[positions[name]].append(_Cell(step.index, x[start:stop], step.y[start:stop], actual[start:stop]))
        held_values += x.size
        if held_values > HELD_VALUES:
            file = ScratchFile() if file is None else file
            put_away(file)
            held_values = 0
    put_away(file)
    return {client: ClientData(pieces[client], schema) for client in sorted(pieces)}


def _in_pieces(cells: list[_Cell], file: ScratchFile | None) -> Iterator[_Piece]:
    """Join a client's cells, of which it may have two at one step. The arrays go to the file, if there is one."""
    steps, first_cells, places = np.unique([cell.step for cell in cells], return_index=True, return_inverse=True)
    sizes = np.bincount(places, [len(cell.labels) for cell in cells]).astype(np.int64)
    cell_bounds = [*first_cells.tolist(), len(cells)]
    for start, stop in itertools.pairwise(run_bounds(bounds_of(sizes)[:-1] // PIECE_ROWS).tolist()):
        _, inputs, labels, actual = zip(*cells[cell_bounds[start] : cell_bounds[stop]], strict=True)
        arrays = (np.concatenate(inputs), np.concatenate(labels), np.concatenate(actual).astype(np.float64))
        yield _Piece(steps[start:stop], sizes[start:stop], *(_kept(array, file) for array in arrays))


def _kept(array: Any, file: ScratchFile | None) -> Callable[[], Any]:
    """Return the function that gives an array back."""
    if file is None:
        return lambda: array
    position = len(file)
    file.append(array.reshape(-1).view(np.uint8).data)
    return partial(_read, file, position, array.dtype, array.shape)


def _read(file: ScratchFile, position: int, kind: Any, shape: tuple[int, ...]) -> Any:
    return np.frombuffer(file.read(position), kind).reshape(shape)
