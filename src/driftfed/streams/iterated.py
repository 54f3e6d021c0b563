"""A stream made from the user's own iterable of steps."""

import hashlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.limits import MAX_CLASSES, MAX_STEPS
from driftfed._support.names import name_of, natural_order
from driftfed.errors import DataWarning, InputError, counted
from driftfed.streams.base import BaseStream
from driftfed.streams.scaling import LARGEST, Scaler, ScalingFit, warm_up_steps
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Cell, Step, StepCells


class _Checked(NamedTuple):
    """A cell's labelled samples, copied from the user's arrays."""

    client: str
    x: Floats
    classes: list[str]
    y: Ints  # positions among those
    only: str | None
    unlabelled: int


def _check_cell(step: int, client: str, given: object) -> _Checked:
    where = f"Step {step}, client {client!r}"
    if isinstance(given, tuple | list) and len(given) == 2:
        given = Cell(*given)
    if not isinstance(given, Cell):
        raise InputError(f"{where}: expected (x, y) or a Cell, not {type(given).__name__}.")
    if given.only not in (None, "test", "train"):
        raise InputError(f"{where}: `only` must be 'test', 'train' or None, not {given.only!r}.")
    try:
        x = np.asarray(given.x, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where}: x must hold numbers ({error}). For text, use Stream.from_table.") from None
    y = np.asarray(given.y, dtype=None if isinstance(given.y, np.ndarray) else object)
    if not x.size and not y.size:
        return _Checked(client, x, [], np.zeros(0, np.int32), given.only, 0)
    if x.ndim != 2 or not x.shape[1] or y.shape != x.shape[:1]:
        raise InputError(f"{where}: x must be (samples, features) and y (samples,), not {x.shape} and {y.shape}.")
    if (np.abs(x) > LARGEST).any():
        raise InputError(f"{where}: x holds an infinite or huge number. Write NaN for a missing value.")
    known = np.array([label is not None and label == label for label in y]) if y.dtype == object else y == y
    distinct, codes = (y[known], None) if y.dtype == object else np.unique(y[known], return_inverse=True)
    if any(isinstance(label, float | np.floating) and not label.is_integer() for label in distinct):
        raise InputError(f"{where}: y is continuous, and driftfed predicts classes. Pass, say, y > 75.")
    names = [name_of(label) for label in distinct.tolist()]
    if codes is None:
        in_order, codes = np.unique(np.array(names, object), return_inverse=True)
        names = in_order.tolist()
    return _Checked(client, x[known], names, codes, given.only, int((~known).sum()))


def _check_steps(steps: Iterable[StepCells]) -> Iterator[list[_Checked]]:
    width = None
    for index, step in enumerate(steps):
        if index >= MAX_STEPS:
            raise InputError(f"The stream has more than {MAX_STEPS:,} steps. Cut it with itertools.islice.")
        if not isinstance(step, Mapping):
            raise InputError(f"Step {index} must map each client's name to (x, y), not be a {type(step).__name__}.")
        by_name = {name_of(client): cell for client, cell in step.items()}
        if len(by_name) < len(step):
            raise InputError(f"Step {index}: two clients have the same name when written as text.")
        cells = [_check_cell(index, client, by_name[client]) for client in natural_order(by_name)]
        for cell in cells:
            if cell.classes and cell.x.shape[1] != (width := width or cell.x.shape[1]):
                raise InputError(
                    f"Step {index}, client {cell.client!r}: x has {cell.x.shape[1]} features; "
                    f"earlier cells have {width}."
                )
        yield cells


def _digest(cells: list[_Checked]) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    for cell in cells:
        digest.update(repr((cell.client, cell.classes, cell.only)).encode() + cell.x.tobytes() + cell.y.tobytes())
    return digest.digest()


class IteratedStream(BaseStream):
    """See `Stream.from_steps`."""

    def __init__(
        self, steps: Iterable[StepCells] | Callable[[], Iterable[StepCells]], warm_up: int | None, scale: bool
    ) -> None:
        self._source = steps if callable(steps) else list(_check_steps(steps))
        self._digests: list[bytes] = []
        clients: set[str] = set()
        classes: set[str] = set()
        rows, test_steps = [], []
        unlabelled = width = 0
        for index, cells in enumerate(self._read()):
            self._digests.append(_digest(cells))
            unlabelled += sum(cell.unlabelled for cell in cells)
            rows.append(sum(len(cell.y) for cell in cells))
            for cell in (cell for cell in cells if cell.classes):
                clients.add(cell.client)
                classes.update(cell.classes)
                width = cell.x.shape[1]
                test_steps += [index] * (cell.only == "test")
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"The steps hold {counted(len(classes), 'class', 'classes')}; 2 to {MAX_CLASSES:,} are needed."
            )
        length = warm_up_steps(np.array(rows), warm_up)
        if warm_up is None and test_steps:  # a test-only cell is there to be scored
            length = min(length, max(test_steps[0], int(np.flatnonzero(rows)[0]) + 1))
        self._width = width
        fit = ScalingFit(width, length, scale)
        for index, cells in enumerate(self._replay()):
            fit.observe(index, self._stack([cell for cell in cells if cell.only != "test"]))
            if fit.done:
                break
        notes = [f"Left out for want of a label: {counted(unlabelled, 'row')}."] if unlabelled else []
        self._scaler = Scaler(fit.result())
        self.schema = Schema(
            name="steps",
            rows=sum(rows) + unlabelled,
            unlabelled=unlabelled,
            clients=tuple(natural_order(clients)),
            steps=len(rows),
            features=tuple(f"x{i}" for i in range(width)),
            classes=tuple(natural_order(classes)),
            warm_up=length,
            fingerprint=hashlib.blake2b(b"".join(self._digests), digest_size=16).hexdigest(),
            warnings=tuple(notes),
            scaling=fit.result(),
        )
        self._kept = None if callable(steps) else list(self._made(0))
        if self._kept:
            self._source = []
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=3)

    def _read(self) -> Iterable[list[_Checked]]:
        return _check_steps(self._source()) if callable(self._source) else self._source

    def _replay(self) -> Iterator[list[_Checked]]:
        """The non-empty cells of each step, checked to be those of the first reading."""
        for index, (cells, digest) in enumerate(itertools.zip_longest(self._read(), self._digests)):
            if callable(self._source) and (cells is None or _digest(cells) != digest):
                raise InputError(
                    f"The function gave other samples for step {index} when it was called again. "
                    "Seed it inside, or pass its result in place of the function."
                )
            yield [cell for cell in cells if cell.classes]

    def _stack(self, cells: list[_Checked]) -> Floats:
        return np.concatenate([np.zeros((0, self._width)), *(cell.x for cell in cells if cell.classes)])

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        return iter(self._kept[start:]) if self._kept else self._made(start)

    def _made(self, start: int) -> Iterator[Step]:
        codes = {name: code for code, name in enumerate(self.schema.classes)}
        for index, cells in itertools.islice(enumerate(self._replay()), start, None):
            labels = [np.array([codes[name] for name in cell.classes], np.int32)[cell.y] for cell in cells]
            yield Step(
                index=index,
                x=self._scaler(index, self._stack(cells)),
                y=np.concatenate([np.zeros(0, np.int32), *labels]),
                clients=tuple(cell.client for cell in cells),
                sizes=np.array([len(cell.y) for cell in cells], np.int64),
                scored=np.array([cell.only != "train" and index >= self.schema.warm_up for cell in cells], np.bool_),
                trained=np.array([cell.only != "test" for cell in cells], np.bool_),
            )
