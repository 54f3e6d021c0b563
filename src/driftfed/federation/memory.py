"""The samples that the clients still hold: their replay buffers."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Ints, bounds_of, rows_of, run_bounds
from driftfed._support.codec import required
from driftfed._support.randomness import digest, mixed
from driftfed.errors import InputError
from driftfed.federation.cells import NO_CELLS, Cells
from driftfed.federation.corrections import corrected, corrected_targets, in_own_unit
from driftfed.federation.feature_buffer import FeatureBuffer
from driftfed.federation.last_targets import LastTargets
from driftfed.options.training import Training
from driftfed.streams.matrices import Matrix, as_plain, as_sparse, from_plain, is_sparse, with_rows_appended, with_width
from driftfed.streams.steps import Corrections, Step
from driftfed.streams.target import Measurements
from driftfed.tasks.base import Targets

_NO_LIMIT = 2**62
# These are the fixed ids under which a waiting `Step` is stored, each with the attribute that it holds.
_STEP_IDS = {
    "index": "index",
    "x": "x",
    "y": "y",
    "clients": "clients",
    "sizes": "sizes",
    "scored": "scored",
    "trained": "trained",
    "concepts": "concepts",
    "stable": "stable",
    "keys": "keys",
}
_SNAPSHOT_VERSION = 2  # The first has no keys of rows, and no number.


class Memory:
    """All clients' samples in one pair of arrays, in which each cell is a run of rows.

    Rows are appended in the order of their cells, and the gaps that forgotten cells leave are closed when the arrays
    are full. If the steps' features are sparse, so is ``x``, and it ends at the last row that is used.

    Attributes
    ----------
    step
        The newest step whose labels have arrived.
    positions
        The position of each client, in the order in which their labels first came.
    tokens
        A digest of each client's name, from which its random numbers derive.
    cells
        What is held, ordered by step and then by client.
    x, y
        The samples. `rows` says where those of a cell are, until the next step is received. Of a step's features, it
        keeps the first ``features``.
    serials
        For each row, a number that no other row ever gets. All are renewed when any row is corrected.
    last_targets
        Each client's last known target, whether or not its row is still held.
    """

    def __init__(self, features: int, training: Training, target_type: type = np.int32, min_rows: int = 1) -> None:
        self.step = -1
        self.positions: dict[str, int] = {}
        self.tokens = np.zeros(0, np.uint64)
        self.cells = NO_CELLS
        self.x: Matrix = np.zeros((0, features), np.float32)
        self.y: Targets = np.zeros(0, target_type)
        self.serials: Ints = np.zeros(0, np.int64)
        self.last_targets = LastTargets(target_type, of_whole_cells=min_rows > 1)
        self._min_rows = min_rows
        self._next_serial = 0
        self._training = training
        self._is_trimmed = bool(training.memory_samples) or training.memory_rule == "newest"
        self._starts: Ints = np.zeros(0, np.int64)  # the first row of each cell
        self._priorities = np.zeros(0, np.uint64)  # of each row; a reservoir keeps those with the lowest
        self._keys: Ints = np.zeros(0, np.int64)  # of each row, by which it can be corrected; 0 if it has none
        self._buffer = FeatureBuffer()
        self._used = 0  # rows, the gaps included
        self._waiting: deque[Step] = deque()  # the steps whose labels are not yet due

    def receive(self, step: Step) -> bool:
        """Take in a step, and release the one whose labels are now due. Return whether any cell came in.

        The step's corrections come first, and apply to the rows that are still held or waiting.
        """
        if step.corrections is not None:
            self._correct(step.corrections)
        if step.trained.any():
            self._wait(step.only(step.trained))
        if not self._waiting or self._waiting[0].index + self._training.label_delay > step.index:
            return False
        self._append(self._waiting.popleft())
        if self._is_trimmed:
            self._trim()
        return bool(self.cells.step[-1] == self.step)

    @property
    def waiting(self) -> tuple[Step, ...]:
        """The steps whose labels are not yet due, from the oldest."""
        return tuple(self._waiting)

    def forget(self, client: str) -> None:
        """Drop all of a client's cells, the waiting ones too. It keeps its position."""
        is_kept = self.cells.client != self.positions.get(client, -1)
        self.cells = self.cells[is_kept]
        self._starts = self._starts[is_kept]
        waiting = (step.only(np.array(step.clients) != client) for step in self._waiting)
        self._waiting = deque(step for step in waiting if step.clients)

    def widen(self, features: int) -> None:
        """Keep so many features from now on. The new ones are 0 in all that is held."""
        self.x = with_width(self.x, features)
        self._buffer.release_unless_behind(self.x)
        self._waiting = deque(replace(step, x=with_width(step.x, features)) for step in self._waiting)

    def rows(self, cells: Cells, seed: int) -> tuple[Ints, Ints]:
        """Return the rows of these cells, and how many each gives. Under ``min_rows`` a cell gives all or none."""
        found = self._find(cells)
        starts = self._starts[found]
        held = self.cells.samples[found]
        if (cells.samples >= held).all():
            return rows_of(starts, held), held
        if self._min_rows > 1:
            return rows_of(starts, held * (cells.samples > 0)), held * (cells.samples > 0)
        # This is systematic sampling: evenly spaced rows from a random start, so each is as likely as any other.
        sizes = np.clip(cells.samples, 0, held)
        bits = mixed(self.tokens[cells.client] + cells.step.astype(np.uint64), digest(seed, "rows", self.step))
        offsets = (bits % held.astype(np.uint64)).astype(np.int64)
        cell = np.repeat(np.arange(len(cells)), sizes)
        draws = rows_of(np.zeros_like(sizes), sizes)
        places: Any = (draws * held[cell] + offsets[cell]) // sizes[cell]
        return starts[cell] + places, sizes

    def snapshot(self) -> dict[str, Any]:
        """Return everything that is held, as plain data. Run folders store it, so its keys never change."""
        if self._used > self.cells.samples.sum():
            self._make_room(0)
        self._buffer = FeatureBuffer()  # The snapshot shares the rows, so they must not move again.
        rows = slice(self._used)
        return {
            "version": _SNAPSHOT_VERSION,
            "step": self.step,
            "clients": list(self.positions),
            "cells": self.cells,
            "x": as_plain(self.x[rows]),
            "y": self.y[rows],
            "lots": self._priorities[rows],
            "keys": self._keys[rows],
            "waiting": [_stored_step(step) for step in self._waiting],
            "last": self.last_targets.state_dict(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Undo `snapshot`, on a memory that is still empty."""
        if "version" not in snapshot and "keys" not in snapshot:
            snapshot = _upgraded(snapshot)
        if required(snapshot, "version") != _SNAPSHOT_VERSION:
            raise InputError("The clients' memories were stored by a later driftfed. Upgrade driftfed.")
        self._enrol(required(snapshot, "clients"))
        self.step = required(snapshot, "step")
        self.cells = required(snapshot, "cells")
        self.x = with_width(from_plain(required(snapshot, "x")), self.x.shape[1])
        self.y = required(snapshot, "y")
        self._priorities = required(snapshot, "lots")
        self._keys = required(snapshot, "keys")
        self._starts = bounds_of(self.cells.samples)[:-1]
        self._used = len(self.y)
        self.serials = self._new_serials(len(self.y))
        self.last_targets.load_state_dict(required(snapshot, "last"))
        for stored in required(snapshot, "waiting"):
            self._wait(_restored_step(stored))

    def _wait(self, step: Step) -> None:
        """Keep a step until its labels are due."""
        if step.x.shape[1] != self.x.shape[1]:
            step = replace(step, x=with_width(step.x, self.x.shape[1]))
        self._waiting.append(step)

    def _correct(self, corrections: Corrections) -> None:
        self.x, self.y = corrected(self.x, self.y, self._keys, corrections)
        self._buffer.release_unless_behind(self.x)
        self.last_targets.correct(corrections)
        self.serials = self._new_serials(len(self.serials))
        for position, step in enumerate(list(self._waiting)):
            if step.keys is not None:
                x, y = corrected(step.x, step.y, step.keys, corrections)
                measurements = step.measurements
                if measurements is not None:
                    actual = corrected_targets(measurements.actual, step.keys, in_own_unit(corrections))
                    measurements = measurements._replace(actual=actual)
                self._waiting[position] = replace(step, x=x, y=y, measurements=measurements)

    def _new_serials(self, count: int) -> Ints:
        self._next_serial += count
        return np.arange(self._next_serial - count, self._next_serial)

    def _find(self, cells: Cells) -> Ints:
        """Return the position of each of these cells among those that are held."""
        found = np.searchsorted(self.cells.id, cells.id).clip(max=len(self.cells) - 1)
        if len(cells) and (not len(self.cells) or (self.cells.id[found] != cells.id).any()):
            lost = cells[~np.isin(cells.id, self.cells.id)]
            raise InputError(
                f"The cell of client {lost.client[0]} at step {lost.step[0]} is not in memory. "
                "Choose cells from federation.cells afresh at each step."
            )
        return found

    def _enrol(self, names: tuple[str, ...]) -> Ints:
        """Return the positions of these clients, giving the next free ones to those that are new."""
        if new := [name for name in names if name not in self.positions]:
            for name in new:
                self.positions[name] = len(self.positions)
            self.tokens = np.append(self.tokens, np.array([digest(name) for name in new], np.uint64))
        return np.array([self.positions[name] for name in names], np.int64)

    def _append(self, step: Step) -> None:
        """Forget the steps that are now too old, and add this one's cells."""
        self.step = step.index
        if self._training.memory:
            is_kept = self.cells.step > step.index - self._training.memory
            if self._training.long_memory and not is_kept.all():
                is_kept |= self._kept_by_age("fifo", self._training.long_memory) == self.cells.samples
            self.cells = self.cells[is_kept]
            self._starts = self._starts[is_kept]
        if is_sparse(step.x):
            self.x = as_sparse(self.x)
        if self._used + len(step.y) > len(self.y):
            self._make_room(len(step.y))
        new_rows = slice(self._used, self._used + len(step.y))
        self._used = new_rows.stop
        clients = self._enrol(step.clients)
        self.last_targets.add(step, clients)

        by_client = np.argsort(clients)
        sizes = step.sizes[by_client]
        order: Ints
        if self._training.memory_rule == "reservoir":  # a cell's rows are stored by falling priority
            places = rows_of(np.zeros_like(step.sizes), step.sizes).astype(np.uint64)
            priorities = mixed(np.repeat(self.tokens[clients], step.sizes) + places, digest("reservoir", step.index))
            order = np.lexsort([~priorities, np.repeat(clients, step.sizes)])
            self._priorities[new_rows] = priorities[order]
        else:
            order = rows_of(bounds_of(step.sizes)[by_client], sizes)
        if is_sparse(self.x):
            self.x = with_rows_appended(self.x, step.x[order])
        else:
            self.x[new_rows] = step.x.take(order, axis=0)
        self.y[new_rows] = step.y[order]
        self.serials[new_rows] = self._new_serials(len(step.y))
        if step.keys is not None:
            self._keys[new_rows] = step.keys[order]

        arrived = Cells(np.full(len(clients), step.index), clients[by_client], sizes)
        self.cells = Cells.joined([self.cells, arrived])
        self._starts = np.concatenate([self._starts, new_rows.start + bounds_of(sizes)[:-1]])

    def _make_room(self, more: int) -> None:
        """Close the gaps between the rows that are still held, and leave room for so many more and a tenth."""
        rows = rows_of(self._starts, self.cells.samples)
        capacity = (len(rows) + more) * 11 // 10
        if is_sparse(self.x):
            self.x = self.x[rows]
        else:
            expected = capacity if self._is_trimmed else max(capacity, more * (self._training.memory or 0))
            self.x = self._buffer.compacted(self.x, rows, capacity, expected)
        self.y = _with_room(self.y, rows, capacity)
        self.serials = _with_room(self.serials, rows, capacity)
        self._keys = _with_room(self._keys, rows, capacity)
        self._priorities = _with_room(self._priorities, rows, capacity)
        self._starts = bounds_of(self.cells.samples)[:-1]
        self._used = len(rows)

    def _trim(self) -> None:
        """Leave each client the samples that the memory rule keeps: a cell's last rows or, for "first", its first."""
        rule = self._training.memory_rule
        capacity = self._training.memory_samples or _NO_LIMIT
        kept = self._kept_by_priority(capacity) if rule == "reservoir" else self._kept_by_age(rule, capacity)
        if rule != "first":
            self._starts = self._starts + self.cells.samples - kept
        self._starts = self._starts[kept > 0]
        self.cells = Cells(self.cells.step, self.cells.client, kept)[kept > 0]

    def _kept_by_priority(self, capacity: int) -> Ints:
        """Return how many rows of each cell are among its client's lowest priorities."""
        cells = self.cells
        cell_of_row = np.repeat(np.arange(len(cells)), cells.samples)
        priorities = self._priorities[rows_of(self._starts, cells.samples)]
        ranked = cell_of_row[np.lexsort([priorities, cells.client[cell_of_row]])]
        ranks = _sum_before(np.ones_like(ranked), cells.client[ranked])
        return np.bincount(ranked[ranks < capacity], minlength=len(cells))

    def _kept_by_age(self, rule: str, capacity: int) -> Ints:
        """Return how many rows of each cell fit, if each client fills up from its oldest cell or from its newest."""
        cells = self.cells
        order = np.lexsort([cells.step if rule == "first" else -cells.step, cells.client])
        taken = _sum_before(cells.samples[order], cells.client[order])
        fitting = np.clip(capacity - taken, 0, cells.samples[order])
        if rule == "newest":
            fitting[taken > 0] = 0
        kept = np.empty_like(cells.samples)
        kept[order] = fitting
        return kept


def _with_room(values: NDArray[Any], rows: Ints, capacity: int) -> NDArray[Any]:
    """Return a vector of this length, which starts with ``values[rows]``."""
    roomy = np.zeros(capacity, values.dtype)
    if values.any():  # Most memories have no keys or priorities, and zeros take no memory until they are written.
        np.take(values, rows, out=roomy[: len(rows)], mode="clip")  # In this mode NumPy makes no buffer.
    return roomy


def _stored_step(step: Step) -> dict[str, Any]:
    stored = {key: getattr(step, name) for key, name in _STEP_IDS.items()} | {"x": as_plain(step.x)}
    if step.measurements is not None:
        stored["measurements"] = step.measurements._asdict()
    return stored


def _restored_step(stored: dict[str, Any]) -> Step:
    step = Step(**{name: required(stored, key) for key, name in _STEP_IDS.items()})
    measurements = Measurements(**stored["measurements"]) if "measurements" in stored else None
    return replace(step, x=from_plain(step.x), measurements=measurements)


def _upgraded(snapshot: dict[str, Any]) -> dict[str, Any]:
    """Return a snapshot of the first version in the current form. None of its rows can be corrected.

    Its last targets are placeholders. The record of a run that is so old keeps no score of them.
    """
    return snapshot | {
        "version": _SNAPSHOT_VERSION,
        "keys": np.zeros(len(required(snapshot, "y")), np.int64),
        "waiting": [stored | {"keys": None} for stored in required(snapshot, "waiting")],
        "last": LastTargets(np.int32, len(required(snapshot, "clients"))).state_dict(),
    }


def stored_width(snapshot: dict[str, Any]) -> int:
    """Return the number of features in a snapshot."""
    return from_plain(required(snapshot, "x")).shape[1]


def _sum_before(sizes: Ints, clients: Ints) -> Ints:
    """Return the sum of the same client's earlier sizes, for sizes that are sorted by client."""
    before = bounds_of(sizes)
    runs = run_bounds(clients)
    return before[:-1] - np.repeat(before[runs[:-1]], np.diff(runs))
