"""The bookkeeping of clustered strategies: every cell belongs to one model, and every client uses one."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.federation import Assignment, Cells, Federation, Job
from driftfed.strategies.base import State

NOBODY = -1


class Clusters:
    """A state's pool of numbered models, with the cells that each owns, opened for one step's changes.

    With a ``window``, models train only on their cells of so many steps, and older ones are then forgotten.
    """

    def __init__(self, state: State, federation: Federation, window: int | None) -> None:
        self.pool: dict[Any, Floats] = dict(state.pool)
        self._serving: dict[int, Any] = dict(state.assignment.clients)
        self.default: Any = state.assignment.default or 0  # the model that newcomers use
        self._federation, self.new = federation, federation.new_cells
        self._oldest = 0 if window is None else federation.step - window + 1
        ids, owners = (state.notes.get(name, np.zeros(0, np.int64)) for name in ("cells", "owners"))
        _, held, noted = np.intersect1d(federation.cells.id, ids, assume_unique=True, return_indices=True)
        self._owners = np.full(len(federation.cells), NOBODY)
        self._owners[held] = owners[noted]

    def serving(self, clients: Ints, default: int = NOBODY) -> Ints:
        """The model that each of these clients uses."""
        return np.array([self._serving.get(client, default) for client in clients.tolist()], np.int64)

    def assign(self, models: Ints) -> None:
        """Give each new cell, and its client, to a model."""
        self._owners[-len(self.new) :] = models
        self._serving.update(zip(self.new.client.tolist(), models.tolist(), strict=True))

    def move(self, clients: Ints, source: int, target: int) -> None:
        """Give these clients, and their cells of one model, to another."""
        self._owners[np.isin(self._federation.cells.client, clients) & (self._owners == source)] = target
        self._serving.update({client: target for client in clients.tolist() if self._serving.get(client) == source})

    def cells(self) -> dict[int, Cells]:
        """The cells of each model that owns any."""
        owned = self._federation.cells.grouped(self._owners)
        owned.pop(NOBODY, None)
        return owned

    def merge(self, weights: Mapping[int, float]) -> int:
        """Replace these models by their weighted mean, under the lowest of their numbers."""
        kept = min(weights)
        mean = np.average([self.pool[model] for model in weights], axis=0, weights=list(weights.values()))
        self.pool[kept] = mean.astype(np.float32)
        self._replace(set(weights) - {kept}, kept)
        return kept

    def discard(self, models: Iterable[int]) -> None:
        """Drop models, and forget their cells."""
        self._replace(set(models), NOBODY)

    def idle(self) -> list[int]:
        """The models that no client uses and that own no cell in the window."""
        used = {*self._serving.values(), *self._owners[self._remembered()].tolist()}
        return [model for model in self.pool if model not in used]

    def jobs(self) -> list[Job]:
        """A job for each model that owns a new cell. Every client with any of its cells takes part."""
        chosen = self._remembered() & np.isin(self._owners, self._owners[-len(self.new) :])
        owned = self._federation.cells[chosen].grouped(self._owners[chosen])
        return [Job(model, self.pool[model], cells) for model, cells in owned.items()]

    def train(self, rounds: int | None = None) -> None:
        """Run `jobs`."""
        self.pool.update(self._federation.train(self.jobs(), rounds))

    def state(self, **notes: Any) -> State:
        """Close the step. Newcomers get the model that serves the most new samples."""
        models, positions = np.unique(self._owners[-len(self.new) :], return_inverse=True)
        commonest = int(models[np.bincount(positions, self.new.samples).argmax()])
        kept = self._remembered()
        notes |= {"cells": self._federation.cells.id[kept], "owners": self._owners[kept]}
        return State(self.pool, Assignment(self._serving, default=commonest), notes)

    def _remembered(self) -> Flags:
        return (self._federation.cells.step >= self._oldest) & (self._owners != NOBODY)

    def _replace(self, models: set[int], heir: int) -> None:
        if not models:
            return
        self._owners[np.isin(self._owners, list(models))] = heir
        moved = {client: heir if model in models else model for client, model in self._serving.items()}
        self._serving = {client: model for client, model in moved.items() if model != NOBODY}
        for model in models:
            del self.pool[model]
