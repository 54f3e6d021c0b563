"""The bookkeeping of clustered strategies: every cell belongs to one model, and every client uses one."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.federation import Assignment, Cells, Federation, Job
from driftfed.strategies.base import State
from driftfed.strategies.parts.ownership import NOBODY, Ownership
from driftfed.strategies.parts.stored_fields import has_been_stepped, require_model


class Clusters:
    """A working copy of a state's pool of numbered models, with the cells that each owns and the clients it serves.

    A strategy makes one at the start of a step, calls `assign`, and ends the step with `to_state`. With a
    ``window``, models train only on their cells of so many steps, and older ones are then forgotten.

    Attributes
    ----------
    pool
        The weights of each model, by its number.
    """

    def __init__(self, state: State, federation: Federation, window: int | None) -> None:
        self.pool: dict[Any, Floats] = dict(state.pool)
        self._federation = federation
        self._new_cells = federation.new_cells
        self._first_step = 0 if window is None else federation.step - window + 1
        self._default: Any = state.assignment.default or 0
        self._serving: dict[int, Any] = dict(state.assignment.clients)
        self._unreachable: list[int] = np.flatnonzero(~federation.reachable).tolist()
        for client in self._unreachable:
            self._serving.setdefault(client, self._default)

        serving = self.serving(np.arange(len(federation.clients)))
        if has_been_stepped(state):
            self._ownership = Ownership.restore(federation, serving, state.notes)
        else:
            self._ownership = Ownership.initial(federation, serving)
        for model in self._needed_models():
            require_model(self.pool, model)

    def serving(self, clients: Ints) -> Ints:
        """Return the model that each of these clients uses. A client that has none uses the default one."""
        return np.array([self._serving.get(client, self._default) for client in clients.tolist()], np.int64)

    def serving_unreachable(self) -> set[int]:
        """Return the models of the clients that cannot be reached at this step."""
        return {self._serving[client] for client in self._unreachable}

    def assign(self, models: Ints) -> None:
        """Give each new cell, and its client, to a model."""
        self._ownership.owners[self._ownership.is_new] = models
        self._serving.update(zip(self._new_cells.client.tolist(), models.tolist(), strict=True))

    def move(self, clients: Ints, source: int, target: int) -> None:
        """Give these clients, and their cells of the source model, to the target model."""
        owners = self._ownership.owners
        owners[self._ownership.of_clients(clients) & (owners == source)] = target
        self._serving.update({client: target for client in clients.tolist() if self._serving.get(client) == source})

    def reachable_cells(self) -> dict[int, Cells]:
        """Return the cells of reachable clients, for each model that owns any."""
        return self._ownership.reachable_by_owner(self._ownership.owners != NOBODY)

    def merge(self, models: list[int]) -> int:
        """Replace these models by their mean, each weighted by its number of cells, and return the mean's number."""
        kept = min(models)
        cell_counts = [np.count_nonzero(self._ownership.owners == model) for model in models]
        mean = np.average([self.pool[model] for model in models], axis=0, weights=cell_counts)
        self.pool[kept] = mean.astype(np.float32)
        self._replace(set(models) - {kept}, kept)
        return kept

    def discard(self, models: Iterable[int]) -> None:
        """Drop these models, and forget their cells."""
        self._replace(set(models), NOBODY)

    def idle(self) -> list[int]:
        """Return the models that no client uses and that own no cell in the window."""
        needed = self._needed_models()
        return [model for model in self.pool if model not in needed]

    def jobs(self) -> list[Job]:
        """Return a job for each model that owns a new cell. Every reachable client with any of its cells takes part."""
        owners = self._ownership.owners
        chosen = self._owned_in_window() & np.isin(owners, owners[self._ownership.is_new])
        owned = self._ownership.reachable_by_owner(chosen)
        return [Job(model, self.pool[model], cells) for model, cells in owned.items()]

    def train(self, rounds: int | None = None) -> None:
        """Run `jobs`, and put the trained models in the pool."""
        self.pool.update(self._federation.train(self.jobs(), rounds))

    def to_state(self, notes: Mapping[str, Any] | None = None) -> State:
        """Return the next state, with the strategy's own notes. The default model is that of the most new samples."""
        models, model_of_cell = np.unique(self._ownership.owners[self._ownership.is_new], return_inverse=True)
        default = int(models[np.bincount(model_of_cell, self._new_cells.samples).argmax()])
        all_notes = dict(notes or {}) | self._ownership.to_notes(self._owned_in_window())
        return State(self.pool, Assignment(self._serving, default=default), all_notes)

    def _owned_in_window(self) -> Flags:
        """Return whether each held cell has an owner and lies in the window."""
        return (self._ownership.held.step >= self._first_step) & (self._ownership.owners != NOBODY)

    def _needed_models(self) -> set[int]:
        """Return the models that a client uses or that own a cell in the window."""
        return {*self._serving.values(), *self._ownership.owners[self._owned_in_window()].tolist()}

    def _replace(self, models: set[int], target: int) -> None:
        """Drop these models, and give their cells and clients to the target, which may be `NOBODY`."""
        if not models:
            return
        owners = self._ownership.owners
        owners[np.isin(owners, list(models))] = target
        moved = {client: target if model in models else model for client, model in self._serving.items()}
        self._serving = {client: model for client, model in moved.items() if model != NOBODY}
        for model in models:
            del self.pool[model]
