"""The clients as a strategy sees them during one step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.randomness import digest, generator, mixed
from driftfed.errors import DivergenceError, InputError
from driftfed.federation.arguments import (
    check_length,
    check_predictors,
    checked_cells,
    checked_clients,
    checked_jobs,
    checked_weights,
)
from driftfed.federation.assignment import Assignment, Key, Mixtures, Pool, mixtures_for
from driftfed.federation.cells import Cells
from driftfed.federation.messages import Evaluation, Job, LocalModels, Summary
from driftfed.federation.simulator import Clients, Rounds, Wanted
from driftfed.federation.tasks import Tasks, split
from driftfed.models.trainer import Layer, Trained
from driftfed.options.training import LocalTraining, Training

LARGEST_WEIGHT = 1e8  # no sane training gets here, and float32 products soon overflow beyond


@dataclass
class Ledger:
    """What one step cost, and what the strategy had to say in it."""

    updates: int = 0
    models_sent: int = 0  # vectors of weights, in either direction
    other_bytes: int = 0  # of the messages and replies of a strategy's own update
    events: list[tuple[str, list[str], dict[str, Any]]] = field(default_factory=list)


@dataclass(frozen=True)
class Setting:
    """What stays the same throughout a run."""

    clients: Clients
    training: Training
    classes: int
    features: int
    seed: int

    @cached_property
    def local(self) -> LocalTraining:
        return self.training.local()


@lru_cache(maxsize=256)
def _overridden(settings: LocalTraining, changes: tuple[tuple[str, Any], ...]) -> LocalTraining:
    return settings.changed(**dict(changes))


def stacked(pool: Pool, predictors: Sequence[Mixtures], size: int) -> tuple[Floats, list[Mixtures]]:
    """The weights that these predictors use, as one matrix, and the predictors renumbered to match."""
    used = np.zeros(len(pool) + 1, np.bool_)
    for mixtures in predictors:
        used[mixtures.members] = True
    chosen = [
        checked_weights(*item, size) for item, wanted in zip(pool.items(), used[:-1].tolist(), strict=True) if wanted
    ]
    weights = np.array(chosen, np.float32).reshape(-1, size)
    if not np.isfinite(weights).all():
        raise DivergenceError("The pool holds weights that are not finite. Lower the strategy's own learning rate.")
    places = np.cumsum(used) - 1
    places[-1] = -1
    return weights, [mixtures._replace(members=places[mixtures.members]) for mixtures in predictors]


class Federation:
    """A strategy's only way to the data: three batched verbs, whose arguments and results are plain arrays.

    The verbs are `summarise`, `evaluate` and `train` (or `train_locally`). One call covers all clients.
    A strategy is handed a federation; it never builds one.

    Attributes
    ----------
    step
        The newest step whose labels have arrived, or -1 in `Strategy.init`.
    clients
        The names of all clients seen so far. Everywhere else a client is its position here.
    cells
        The cells that the verbs can use now, ordered by step and then by client: all that are in the memories of
        the reachable clients.
    held_cells
        The cells in all clients' memories, reachable or not, in the same order. Keep your notes on these, so that a
        site that misses a step does not lose its history.
    reachable
        For each client, whether it answers at this step. In the simulator every client does.
    features, classes
        How many there are.
    training
        The shared settings, such as ``training.rounds`` and ``training.lr``.
    layers
        The ``name``, ``shape``, ``start`` and ``stop`` of each tensor in a flat vector of weights.
    trainable
        For each weight, whether gradients move it. Those that they do not are batch-norm statistics.
    """

    def __init__(self, setting: Setting, ledger: Ledger) -> None:
        self._setting, self._ledger, self._clients = setting, ledger, setting.clients
        self._rounds_done: dict[Key, int] = {}
        self._size = setting.clients.trainer.size
        memory = setting.clients.memory
        self.step: int = memory.step
        self.clients: tuple[str, ...] = tuple(memory.positions)
        self.cells: Cells = memory.cells
        self.held_cells: Cells = getattr(setting.clients, "held", memory.cells)
        self.reachable: Flags = getattr(setting.clients, "reachable", np.ones(len(self.clients), np.bool_))
        self.features: int = setting.features
        self.classes: int = setting.classes
        self.training: Training = setting.training
        self.layers: tuple[Layer, ...] = setting.clients.trainer.layers
        self.trainable: Flags = setting.clients.trainer.trainable

    def recent(self, steps: int | None) -> Cells:
        """The cells of the last so many steps, or all of them for None."""
        if steps is None:
            return self.cells
        return self.cells[np.searchsorted(self.cells.step, self.step - steps, side="right") :]

    @property
    def new_cells(self) -> Cells:
        """The cells that arrived at this step. There is at least one in every call of `Strategy.step`."""
        return self.recent(1)

    def initial_weights(self, index: int = 0) -> Floats:
        """Untrained weights. The same index gives the same ones throughout a run, whatever the strategy."""
        return self._clients.trainer.initial_weights(generator(self._setting.seed, "weights", index))

    def rng(self, *purpose: int | str) -> np.random.Generator:
        """Random numbers that depend only on the run's seed, the step and the purpose."""
        return generator(self._setting.seed, "strategy", self.step, *purpose)

    def record(self, kind: str, clients: Iterable[int] = (), **evidence: Any) -> None:
        """Note a decision, such as a ``"split"``, with the clients it concerns and the numbers behind it."""
        names = [self.clients[client] for client in checked_clients(clients, len(self.clients))]
        self._ledger.events.append((str(kind), names, evidence))

    def summarise(self, cells: Cells) -> Summary:
        """Count the classes and sum the features of each cell, as a `Summary`."""
        return self._clients.summarise(checked_cells(cells))

    def evaluate(
        self,
        pool: Pool,
        cells: Cells,
        assignments: Sequence[Assignment] | None = None,
        *,
        confusion: bool = False,
        wins: bool = False,
        errors: bool = False,
        products: bool = False,
    ) -> Evaluation:
        """Score each model of the pool on each cell or, if they are given, each assignment over the pool.

        Each flag fills the attribute of the `Evaluation` that has its name.
        """
        cells = checked_cells(cells)
        check_predictors(pool, assignments)
        if assignments is None:
            whole = np.ones((len(cells), 1), np.float32)
            predictors = [Mixtures(np.full((len(cells), 1), model), whole, False) for model in range(len(pool))]
            self._ledger.models_sent += len(pool) * len(np.unique(cells.client))
        else:
            predictors = [mixtures_for(assignment, pool, cells.client) for assignment in assignments]
            sent = [(p.members * len(self.clients) + cells.client[:, None])[p.members >= 0] for p in predictors]
            self._ledger.models_sent += len(np.unique(np.concatenate(sent))) if sent else 0
        weights, predictors = stacked(pool, predictors, self._size)
        return self._clients.evaluate(weights, predictors, cells, Wanted(confusion, wins, errors, products))

    def train(self, jobs: Iterable[Job], rounds: int | None = None) -> dict[Key, Floats]:
        """Run rounds of local training and averaging, and return each job's weights by its key.

        ``rounds`` is ``training.rounds`` by default. R calls of one round equal one call of R rounds.
        """
        if rounds is not None and (not isinstance(rounds, int | np.integer) or rounds < 0):
            raise InputError(f"rounds must be a whole number of 0 or more, not {rounds!r}.")
        if not (jobs := checked_jobs(jobs, self._size, self.features)):
            return {}
        trained, _, _ = self._run(jobs, self.training.rounds if rounds is None else rounds, wants_local=False)
        return {job.key: weights.copy() for job, weights in zip(jobs, trained.averaged, strict=True)}

    def train_locally(self, jobs: Iterable[Job]) -> dict[Key, LocalModels]:
        """Run one round, and return each job's `LocalModels` by its key: the clients' weights and their average."""
        if not (jobs := checked_jobs(jobs, self._size, self.features)):
            return {}
        trained, tasks, active = self._run(jobs, 1, wants_local=True)
        models = {}
        for index, job in enumerate(jobs):
            start, stop = tasks.task_bounds[index : index + 2]
            own = start + np.flatnonzero(active[0, start:stop])
            local = tasks.clients[own], trained.local[own], tasks.shares[own], trained.updates[own]
            replies = [trained.replies[task] for task in own] if trained.replies else []
            models[job.key] = LocalModels(*local, trained.averaged[index].copy(), replies)
        return models

    def _run(self, jobs: list[Job], rounds: int, wants_local: bool) -> tuple[Trained, Tasks, Flags]:
        keys, local = [job.key for job in jobs], self._setting.local
        settings = [_overridden(local, tuple(job.settings.items())) if job.settings else local for job in jobs]
        first_round = np.array([self._rounds_done.get(key, 0) for key in keys], np.int64)
        self._rounds_done.update(zip(keys, (first_round + rounds).tolist(), strict=True))
        tasks = split(jobs, len(self.clients))
        check_length(tasks, rounds, settings)
        active = self._taking_part(np.arange(rounds)[:, None] + first_round[tasks.jobs], tasks.clients)
        active |= np.array([job.everyone for job in jobs])[tasks.jobs]
        trained = self._clients.train(Rounds(tasks, active, jobs, settings, first_round, wants_local))
        if not np.abs(trained.averaged).max() < LARGEST_WEIGHT:
            used = settings[int(np.argmin((np.abs(trained.averaged) < LARGEST_WEIGHT).all(axis=1)))]
            raise DivergenceError(
                f"Training diverged: the weights grew out of range. Lower --lr from {used.lr:g}, "
                f"say to {used.lr / 10:g}. If the features are not scaled, scale them."
            )
        self._ledger.updates += int(trained.updates.sum())
        self._ledger.models_sent += 2 * int(np.count_nonzero(active))
        if trained.replies:
            for job, count, reply in zip(tasks.jobs, active.sum(axis=0).tolist(), trained.replies, strict=True):
                self._ledger.other_bytes += count * sum(
                    a.nbytes for a in (*jobs[job].message.values(), *reply.values())
                )
        return trained, tasks, active

    def _taking_part(self, numbers: Ints, clients: Ints) -> Flags:
        """Whether each client is drawn for the round of this number, from among all that hold samples."""
        if self.training.participation == 1 or not numbers.size:
            return np.ones(numbers.shape, np.bool_)
        holders, tokens = np.unique(self.cells.client), self._clients.memory.tokens
        count, first = max(1, round(self.training.participation * len(holders))), int(numbers.min())
        drawn = np.zeros((int(numbers.max()) + 1 - first, len(self.clients)), np.bool_)
        for number, row in enumerate(drawn, start=first):
            lots = mixed(tokens[holders], digest(self._setting.seed, "participation", self.step, number))
            row[holders[np.argsort(lots)[:count]]] = True
        return drawn[numbers - first, clients]
