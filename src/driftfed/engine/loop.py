"""The one loop: score the new cells, let them into memory, and let the strategy act."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed._support.codec import plain
from driftfed.detectors import Detector
from driftfed.engine.monitoring import Watches
from driftfed.engine.record import Record
from driftfed.errors import InputError
from driftfed.federation.arguments import checked_weights
from driftfed.federation.assignment import Assignment, Key, Mixtures, mixtures_for
from driftfed.federation.federation import Federation, Ledger, Setting, stacked
from driftfed.federation.simulator import Simulator, mixture_probabilities
from driftfed.models.architectures import Model
from driftfed.models.building import build_trainer
from driftfed.models.trainer import Trainer
from driftfed.options.training import Training
from driftfed.strategies import State, Strategy
from driftfed.strategies.base import own_update
from driftfed.streams.base import BaseStream
from driftfed.streams.steps import Step


@dataclass(frozen=True)
class Run:
    """One stream, strategy and seed."""

    stream: BaseStream
    strategy: Strategy
    label: str
    model: Model
    training: Training
    seed: int
    detector: Detector | None = None
    device: str | None = None
    origin: tuple["Checkpoint", dict[str, Any]] | None = None  # where it goes on from, with the memories at that step

    def trainer(self) -> Trainer:
        """A new trainer for this run."""
        return build_trainer(self.model, self.stream.schema, self.device, own_update(self.strategy))


@plain
@dataclass(frozen=True)
class Checkpoint:
    """A run between two steps. The clients' memories are not in it, since the stream gives them again."""

    steps: int  # how many are done
    clients: list[str]  # in the order in which the state numbers them
    state: State
    record: dict[str, Any]
    watches: dict[str | None, Any] = field(default_factory=dict)
    kept: dict[int, Any] = field(default_factory=dict)  # by a strategy's own update, at each client
    closed: "Checkpoint | None" = None  # at the end of a table, the run before its last step, which more rows may join


def predict(trainer: Trainer, state: State, clients: list[int], x: Floats, sizes: Ints) -> tuple[Floats, list[Key]]:
    """Probabilities for runs of rows, each under its client's mixture, and the cluster of each."""
    mixtures = mixtures_for(state.assignment, state.pool, np.array(clients, np.int64))
    weights, (used,) = stacked(state.pool, [mixtures], trainer.size)
    probabilities = mixture_probabilities(trainer, weights, used, x, np.arange(len(x)), bounds_of(sizes))
    return probabilities, clusters_of(state, clients, mixtures)


def clusters_of(state: State, clients: list[int], mixtures: Mixtures) -> list[Key]:
    """Each client's group or, if it has none, the heaviest member of its mixture."""
    keys, heaviest = list(state.pool), mixtures.members[:, 0].tolist()
    return [state.assignment.groups.get(client, keys[member]) for client, member in zip(clients, heaviest, strict=True)]


class Loop:
    """A run in progress. ``seam`` may put something between the strategy and the federation."""

    def __init__(self, run: Run, seam: Callable[[Federation], Any] = lambda federation: federation) -> None:
        self._run, self._seam, schema = run, seam, run.stream.schema
        self._trainer = run.trainer()
        self._clients = Simulator(schema, self._trainer, run.training, run.seed)
        self._setting = Setting(self._clients, run.training, len(schema.classes), len(schema.features), run.seed)
        self._record, self.memory, self.steps = Record(schema), self._clients.memory, 0
        self._watches = run.detector and Watches(run.detector, run.seed, {})
        federation = Federation(self._setting, Ledger())
        self._untrained = federation.initial_weights()
        self.state = self._checked(run.strategy.init(seam(federation)), "init")

    def advance(self, step: Step) -> None:
        """Do one step."""
        try:
            ledger = Ledger()
            if step.scored.any():
                self._score(step.only(step.scored), ledger)
            if self.memory.receive(step):
                self._act(ledger)
            self._record.add_costs(step.index, self._trained_models(), ledger, self._trainer.size)
            self.steps = step.index + 1
        except InputError as error:
            when = self._run.stream.schema.step_name(step.index)
            raise type(error)(f"{self._run.label}, seed {self._run.seed}, step {when}: {error}") from error

    def checkpoint(self) -> Checkpoint:
        """The run as it stands."""
        watches = self._watches.plain() if self._watches else {}
        clients, kept = list(self.memory.positions), dict(self._trainer.kept)
        return Checkpoint(self.steps, clients, self.state, self._record.plain(), watches, kept)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Go on from a checkpoint. The caller brings `memory` to the same step."""
        self.steps, self.state = checkpoint.steps, checkpoint.state
        self._trainer.kept = dict(checkpoint.kept)
        self._record = Record(self._run.stream.schema, checkpoint.record)
        self._watches = self._run.detector and Watches(self._run.detector, self._run.seed, checkpoint.watches)

    def _act(self, ledger: Ledger) -> None:
        federation = self._seam(Federation(self._setting, ledger))
        self.state = self._checked(self._run.strategy.step(self.state, federation), "step")
        self._trainer.forget()

    def _tally(self, step: Step, clients: list[int]) -> None:
        probabilities, served = predict(self._trainer, self.state, clients, step.x, step.sizes)
        scored = self._record.add_scores(step, probabilities, served)
        known = step.index + self._run.training.label_delay  # an error shows only once its label has come
        if self._watches and known < self._run.stream.schema.steps:
            self._record.add_alarms(known, list(self._watches.feed(step, scored.predicted != step.y)))

    def _score(self, step: Step, ledger: Ledger) -> None:
        clients, assignment = [self.memory.positions.get(name, -1) for name in step.clients], self.state.assignment
        self._tally(step, clients)
        for client in clients:
            mixture = assignment.clients.get(client, assignment.default)
            ledger.models_sent += sum(w > 0 for w in mixture.values()) if isinstance(mixture, dict) else 1

    def _trained_models(self) -> int:
        blank = self._untrained
        return sum(w[0] != blank[0] or not np.array_equal(w, blank) for w in self.state.pool.values())

    def _checked(self, state: Any, method: str) -> State:
        name = f"{type(self._run.strategy).__name__}.{method}"
        if not isinstance(state, State):
            raise InputError(f"{name} must return a State, not {type(state).__name__}.")
        if not isinstance(state.pool, dict) or not isinstance(state.assignment, Assignment):
            raise InputError(f"{name} must return State(pool, assignment, notes): a dict, an Assignment and a dict.")
        if not isinstance(state.assignment.clients, dict):
            raise InputError(f"{name}: an Assignment takes a dict from each client's position to its model's key.")
        for key, weights in state.pool.items():
            checked_weights(key, weights, self._trainer.size)
        return state
