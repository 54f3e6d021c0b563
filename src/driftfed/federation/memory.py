"""The samples that the clients still hold."""

from collections import deque
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of, rows_of, run_bounds
from driftfed._support.limits import check_fits
from driftfed._support.randomness import digest, mixed
from driftfed.errors import InputError
from driftfed.federation.cells import NO_CELLS, Cells
from driftfed.options.training import Training
from driftfed.streams.steps import Step


class Memory:
    """All clients' samples in one pair of arrays, each cell a run of rows. Cells are in order of id.

    Rows are appended, and the gaps that forgotten cells leave are closed when the arrays are full.
    """

    def __init__(self, features: int, training: Training) -> None:
        self._training = training
        self.step = -1  # the newest step whose labels have arrived
        self.positions: dict[str, int] = {}  # of the clients, in the order in which their labels first came
        self.tokens = np.zeros(0, np.uint64)  # a digest of each client's name, for its random numbers
        self.cells = NO_CELLS
        self.x: Floats = np.zeros((0, features), np.float32)
        self.y: Ints = np.zeros(0, np.int32)
        self._starts: Ints = np.zeros(0, np.int64)
        self._lots = np.zeros(0, np.uint64)  # a reservoir keeps the rows with the lowest
        self._used = 0
        self._waiting: deque[Step] = deque()

    def receive(self, step: Step) -> bool:
        """Take in a step, and release the one whose labels are now due. Say whether any cell came in."""
        if step.trained.any():
            self._waiting.append(step.only(step.trained))
        if not self._waiting or self._waiting[0].index + self._training.label_delay > step.index:
            return False
        self._append(self._waiting.popleft())
        if self._training.memory_samples or self._training.memory_rule == "newest":
            self._trim(self._training.memory_rule, self._training.memory_samples or 2**62)
        return bool(self.cells.step[-1] == self.step)

    def rows(self, cells: Cells, seed: int) -> tuple[Ints, Ints]:
        """The rows of these cells, and how many each gives."""
        at = np.searchsorted(self.cells.id, cells.id).clip(max=len(self.cells) - 1)
        if len(cells) and (not len(self.cells) or (self.cells.id[at] != cells.id).any()):
            lost = cells[~np.isin(cells.id, self.cells.id)]
            raise InputError(
                f"The cell of client {lost.client[0]} at step {lost.step[0]} is not in memory. "
                "Choose cells from federation.cells afresh at each step."
            )
        starts, held = self._starts[at], self.cells.samples[at]
        if (cells.samples >= held).all():
            return rows_of(starts, held), held
        # Evenly spaced rows from a random start: every row is as likely as any other.
        sizes = np.clip(cells.samples, 0, held)
        bits = mixed(self.tokens[cells.client] + cells.step.astype(np.uint64), digest(seed, "rows", self.step))
        offsets = (bits % held.astype(np.uint64)).astype(np.int64)
        starts, held, offsets, each = (np.repeat(a, sizes) for a in (starts, held, offsets, sizes))
        return starts + (rows_of(np.zeros_like(sizes), sizes) * held + offsets) // each, sizes

    def snapshot(self) -> dict[str, Any]:
        """Everything held, as plain data."""
        rows = rows_of(self._starts, self.cells.samples)
        held = {"step": self.step, "clients": list(self.positions), "cells": self.cells}
        return held | {
            "x": self.x[rows],
            "y": self.y[rows],
            "lots": self._lots[rows],
            "waiting": [vars(step) for step in self._waiting],
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Undo `snapshot`, on a memory that is still empty."""
        self._enrol(snapshot["clients"])
        self.step, self.cells, self.x, self.y = (snapshot[name] for name in ("step", "cells", "x", "y"))
        self._lots, self._starts, self._used = snapshot["lots"], bounds_of(self.cells.samples)[:-1], len(self.y)
        self._waiting.extend(Step(**fields) for fields in snapshot["waiting"])

    def _enrol(self, names: tuple[str, ...]) -> Ints:
        if new := [name for name in names if name not in self.positions]:
            self.positions.update(zip(new, range(len(self.tokens), len(self.tokens) + len(new)), strict=True))
            self.tokens = np.append(self.tokens, np.array([digest(name) for name in new], np.uint64))
        return np.array([self.positions[name] for name in names], np.int64)

    def _append(self, step: Step) -> None:
        self.step = step.index
        if self._training.memory:
            first = np.searchsorted(self.cells.step, step.index - self._training.memory, side="right")
            self.cells, self._starts = self.cells[first:], self._starts[first:]
        if self._used + len(step.y) > len(self.y):
            self._make_room(len(step.y))
        start, self._used = self._used, self._used + len(step.y)
        clients, new = self._enrol(step.clients), slice(start, self._used)
        self.x[new], self.y[new] = step.x, step.y
        if self._training.memory_rule == "reservoir":
            places = rows_of(np.zeros_like(step.sizes), step.sizes).astype(np.uint64)
            lots = mixed(np.repeat(self.tokens[clients], step.sizes) + places, digest("reservoir", step.index))
            rows = np.lexsort([~lots, np.repeat(np.arange(len(clients)), step.sizes)])
            self.x[new], self.y[new], self._lots[new] = step.x[rows], step.y[rows], lots[rows]
        order = np.argsort(clients)
        arrived = Cells(np.full(len(clients), step.index), clients[order], step.sizes[order])
        self.cells = Cells.joined([self.cells, arrived])
        self._starts = np.concatenate([self._starts, start + bounds_of(step.sizes)[order]])

    def _make_room(self, more: int) -> None:
        rows = rows_of(self._starts, self.cells.samples)
        room = (len(rows) + more) * 3 // 2
        check_fits(4 * room * self.x.shape[1], "The clients' samples", "Lower --memory or --memory-samples.")
        x, y = np.empty((room, self.x.shape[1]), np.float32), np.empty(room, np.int32)
        np.take(self.x, rows, axis=0, out=x[: len(rows)], mode="clip")
        y[: len(rows)], self._lots = self.y[rows], np.pad(self._lots[rows], (0, room - len(rows)))
        self.x, self.y, self._used, self._starts = x, y, len(rows), bounds_of(self.cells.samples)[:-1]

    def _trim(self, rule: str, capacity: int) -> None:
        """Leave each client the samples that the rule keeps. They are a cell's last rows or, for "first", its first."""
        cells = self.cells
        if rule == "reservoir":
            cell_of = np.repeat(np.arange(len(cells)), cells.samples)
            lots = self._lots[rows_of(self._starts, cells.samples)]
            order = cell_of[np.lexsort([lots, cells.client[cell_of]])]
            kept = np.bincount(
                order[_earlier(np.ones_like(order), cells.client[order]) < capacity], minlength=len(cells)
            )
        else:
            order = np.lexsort([cells.step if rule == "first" else -cells.step, cells.client])
            earlier, kept = _earlier(cells.samples[order], cells.client[order]), np.empty_like(cells.samples)
            kept[order] = np.clip(capacity - earlier, 0, cells.samples[order]) * ((earlier == 0) | (rule != "newest"))
        self._starts = (self._starts + (cells.samples - kept) * (rule != "first"))[kept > 0]
        self.cells = Cells(cells.step, cells.client, kept)[kept > 0]


def _earlier(sizes: Ints, clients: Ints) -> Ints:
    """The sum of the sizes that come before each one in its client's run."""
    before, runs = bounds_of(sizes), run_bounds(clients)
    return before[:-1] - np.repeat(before[runs[:-1]], np.diff(runs))
