"""A stream made from the user's own iterable of steps."""

import hashlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.limits import MAX_CLASSES, MAX_NUMBER, MAX_STEPS
from driftfed._support.names import name_of, natural_order
from driftfed.errors import DataWarning, InputError, counted
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Cell, Step, StepCells
from driftfed.streams.transforms.base import Period
from driftfed.streams.transforms.numbers import Numbers
from driftfed.streams.transforms.scaling import Scaler, Scaling, fit_scaling, summarise_numbers
from driftfed.streams.transforms.stage import Transforms, run_fit
from driftfed.streams.warm_up import warm_up_steps


class _CheckedCell(NamedTuple):
    """A cell's labelled samples, copied from the user's arrays."""

    client: str
    x: Floats
    classes: list[str]  # those that occur in this cell
    y: Ints  # positions in ``classes``
    only: str | None
    unlabelled: int  # how many samples were left out


def _check_steps(steps: Iterable[StepCells]) -> Iterator[list[_CheckedCell]]:
    """Yield each step's cells in the order of their clients' names, and refuse a change in the number of features."""
    width = None
    for index, step in enumerate(steps):
        cells = _check_step(index, step)
        for cell in _with_samples(cells):
            width = width or cell.x.shape[1]
            if cell.x.shape[1] != width:
                raise InputError(
                    f"Step {index}, client {cell.client!r}: x has {cell.x.shape[1]} features; "
                    f"earlier cells have {width}."
                )
        yield cells


def _check_step(index: int, step: object) -> list[_CheckedCell]:
    """Check that a step maps distinct names to cells, and return those."""
    if index >= MAX_STEPS:
        raise InputError(f"The stream has more than {MAX_STEPS:,} steps. Cut it with itertools.islice.")
    if not isinstance(step, Mapping):
        raise InputError(f"Step {index} must map each client's name to (x, y), not be a {type(step).__name__}.")
    by_name = {name_of(client): cell for client, cell in step.items()}
    if len(by_name) < len(step):
        raise InputError(f"Step {index}: two clients have the same name when written as text.")
    return [_check_cell(index, client, by_name[client]) for client in natural_order(by_name)]


def _check_cell(step: int, client: str, given: object) -> _CheckedCell:
    """Check a `Cell` or a pair ``(x, y)``, and leave out its samples that have no label."""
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
    # In a list that mixes text with NaN, NumPy's own choice of type would turn the NaN into text.
    y = np.asarray(given.y, dtype=None if isinstance(given.y, np.ndarray) else object)
    if not x.size and not y.size:
        return _CheckedCell(client, x, classes=[], y=np.zeros(0, np.int32), only=given.only, unlabelled=0)
    if x.ndim != 2 or not x.shape[1] or y.shape != x.shape[:1]:
        raise InputError(f"{where}: x must be (samples, features) and y (samples,), not {x.shape} and {y.shape}.")
    if (np.abs(x) > MAX_NUMBER).any():
        raise InputError(f"{where}: x holds an infinite or huge number. Write NaN for a missing value.")
    labelled = _is_labelled(y)
    classes, codes = _encode_labels(y[labelled], where)
    return _CheckedCell(client, x[labelled], classes, codes, given.only, unlabelled=int((~labelled).sum()))


def _is_labelled(y: NDArray[Any]) -> Flags:
    """Flag the labels that are neither None nor NaN. Only NaN differs from itself."""
    if y.dtype == object:
        return np.array([label is not None and label == label for label in y])
    return y == y


def _encode_labels(labels: NDArray[Any], where: str) -> tuple[list[str], Ints]:
    """Return the names of the classes that occur, and each label's position among them."""
    if labels.dtype == object:  # Labels of mixed types can be sorted only by their names.
        names, codes = np.unique(np.array(_class_names(labels, where), object), return_inverse=True)
        return names.tolist(), codes
    distinct, codes = np.unique(labels, return_inverse=True)
    return _class_names(distinct, where), codes


def _class_names(labels: NDArray[Any], where: str) -> list[str]:
    """Write labels as text, and refuse fractions."""
    if any(isinstance(label, float | np.floating) and not label.is_integer() for label in labels):
        raise InputError(f"{where}: y is continuous, and driftfed predicts classes. Pass, say, y > 75.")
    return [name_of(label) for label in labels.tolist()]


def _with_samples(cells: list[_CheckedCell]) -> list[_CheckedCell]:
    return [cell for cell in cells if len(cell.y)]


def _digest(cells: list[_CheckedCell]) -> bytes:
    """Hash all that a step holds."""
    digest = hashlib.blake2b(digest_size=16)
    for cell in cells:
        digest.update(repr((cell.client, cell.classes, cell.only)).encode())
        digest.update(cell.x.tobytes())
        digest.update(cell.y.tobytes())
    return digest.digest()


@dataclass
class _FirstPass:
    """What one pass over the steps finds out about them."""

    digests: list[bytes] = field(default_factory=list)  # of each step
    rows: list[int] = field(default_factory=list)  # the labelled samples of each step
    clients: set[str] = field(default_factory=set)
    classes: set[str] = field(default_factory=set)
    features: int = 0
    unlabelled: int = 0
    first_test_step: int | None = None  # the first step that has a test-only cell

    def add(self, index: int, cells: list[_CheckedCell]) -> None:
        """Take in the next step."""
        self.digests.append(_digest(cells))
        self.rows.append(sum(len(cell.y) for cell in cells))
        self.unlabelled += sum(cell.unlabelled for cell in cells)
        for cell in _with_samples(cells):
            self.clients.add(cell.client)
            self.classes.update(cell.classes)
            self.features = cell.x.shape[1]
            if cell.only == "test" and self.first_test_step is None:
                self.first_test_step = index

    def warm_up(self, asked: int | None) -> int:
        """Return the length of the warm-up. By default it ends in time for the test-only cells to be scored."""
        steps = warm_up_steps(np.array(self.rows), asked)
        if asked is not None or self.first_test_step is None:
            return steps
        shortest = int(np.flatnonzero(self.rows)[0]) + 1  # It must include some samples.
        return min(steps, max(self.first_test_step, shortest))


class IteratedStream(BaseStream):
    """The stream behind `Stream.from_steps`.

    An iterable is read once, and its steps are kept. A function is called again for every pass, so that its steps
    need not fit in memory.
    """

    def __init__(
        self, steps: Iterable[StepCells] | Callable[[], Iterable[StepCells]], warm_up: int | None, scale: bool
    ) -> None:
        self._source = steps if callable(steps) else list(_check_steps(steps))
        self._seen = _FirstPass()
        for index, cells in enumerate(self._read()):
            self._seen.add(index, cells)
        if not 2 <= len(self._seen.classes) <= MAX_CLASSES:
            classes = counted(len(self._seen.classes), "class", "classes")
            raise InputError(f"The steps hold {classes}; 2 to {MAX_CLASSES:,} are needed.")

        warm_up = self._seen.warm_up(warm_up)
        scaling = self._fit_scaling(warm_up, scale)
        self._scaler = Scaler(scaling)
        self.schema = self._describe(warm_up, scaling)

        self._kept: list[Step] | None = None
        if not callable(steps):
            self._kept = list(self._encoded_steps(start=0))
            self._source = []  # This frees the unscaled copies.
        for warning in self.schema.warnings:
            warnings.warn(warning, DataWarning, stacklevel=3)

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        return self._encoded_steps(start) if self._kept is None else iter(self._kept[start:])

    def _fit_scaling(self, warm_up: int, scale: bool) -> Scaling:
        """Fit the scaling to the cells that may be trained on, in one pass."""
        unread = (self._inputs([cell for cell in cells if cell.only != "test"]) for cells in self._replay())
        spans: list[Floats] = []

        def ask(request: dict[str, Any]) -> list[Any]:
            if "ranges" not in request:  # otherwise it asks about the same steps again
                steps_of_spans = [list(itertools.islice(unread, stop - start)) for start, stop in request["spans"]]
                spans[:] = [np.concatenate(steps)[:, request["columns"]] for steps in steps_of_spans]
            return [summarise_numbers(spans, request)]

        period = Period(0, len(self._seen.rows), warm_up, steps_per_request=1)
        return run_fit(fit_scaling(Scaling.unfitted(self._seen.features, scale), period), ask)

    def _describe(self, warm_up: int, scaling: Scaling) -> Schema:
        """Build the schema."""
        seen = self._seen
        left_out = f"Left out for want of a label: {counted(seen.unlabelled, 'row')}."
        features = tuple(f"x{i}" for i in range(seen.features))
        return Schema(
            name="steps",
            rows=sum(seen.rows) + seen.unlabelled,
            unlabelled=seen.unlabelled,
            clients=tuple(natural_order(seen.clients)),
            steps=len(seen.rows),
            features=features,
            classes=tuple(natural_order(seen.classes)),
            warm_up=warm_up,
            fingerprint=hashlib.blake2b(b"".join(seen.digests), digest_size=16).hexdigest(),
            warnings=(left_out,) if seen.unlabelled else (),
            transforms=Transforms(columns=features, numbers=Numbers(columns=features, scaling=scaling)),
        )

    def _read(self) -> Iterable[list[_CheckedCell]]:
        return _check_steps(self._source()) if callable(self._source) else self._source

    def _replay(self) -> Iterator[list[_CheckedCell]]:
        """Yield the non-empty cells of each step, and check that they are those of the first pass."""
        for index, (cells, digest) in enumerate(itertools.zip_longest(self._read(), self._seen.digests)):
            if callable(self._source) and (cells is None or _digest(cells) != digest):
                raise InputError(
                    f"The function gave other samples for step {index} when it was called again. "
                    "Seed it inside, or pass its result in place of the function."
                )
            yield _with_samples(cells)

    def _inputs(self, cells: list[_CheckedCell]) -> Floats:
        """Stack the inputs of some non-empty cells."""
        return np.concatenate([np.zeros((0, self._seen.features)), *(cell.x for cell in cells)])

    def _encoded_steps(self, start: int) -> Iterator[Step]:
        """Yield the steps with their inputs scaled, and their labels numbered as in the schema."""
        codes = {name: code for code, name in enumerate(self.schema.classes)}
        for index, cells in itertools.islice(enumerate(self._replay()), start, None):
            labels = [np.array([codes[name] for name in cell.classes], np.int32)[cell.y] for cell in cells]
            yield Step(
                index=index,
                x=self._scaler(index, self._inputs(cells)),
                y=np.concatenate([np.zeros(0, np.int32), *labels]),
                clients=tuple(cell.client for cell in cells),
                sizes=np.array([len(cell.y) for cell in cells], np.int64),
                scored=np.array([cell.only != "train" and index >= self.schema.warm_up for cell in cells], np.bool_),
                trained=np.array([cell.only != "test" for cell in cells], np.bool_),
            )
