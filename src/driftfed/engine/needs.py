"""Watching what a strategy's server learns of single clients, to compare it with what the strategy declares."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftfed.federation import Assignment, Federation, Job
from driftfed.federation.assignment import Key
from driftfed.strategies.base import Personalising, State, Strategy, personalises

_NEED_OF_VERB = {"summarise": "summaries", "train_locally": "weights"}


@dataclass(frozen=True)
class Watching(Strategy):
    """Runs a strategy, and collects in ``used`` the names of `Strategy.needs_by_client` that its server has used."""

    strategy: Any
    used: set[str] = field(default_factory=set)

    def init(self, federation: Federation) -> State:
        watched = _watched(federation, self.used)
        if personalises(self.strategy):
            shared = self.strategy.init_shared(watched)
            return State(shared.pool, shared.assignment, {"shared": shared.notes, "own": None})
        state: State = self.strategy.init(watched)
        return state

    def step(self, state: State, federation: Federation) -> State:
        watched = _watched(federation, self.used)
        if personalises(self.strategy):
            return self._step_halves(self.strategy, state, watched, federation)
        state = self.strategy.step(state, watched)
        if _has_personal_models(state.assignment, len(federation.clients)):
            self.used.add("models")
        return state

    def _step_halves(self, strategy: Personalising, state: State, watched: Federation, at_clients: Federation) -> State:
        """Run the halves apart, as real sites do, and watch only the server's."""
        shared = strategy.share(State(state.pool, state.assignment, state.notes["shared"]), watched)
        own, sums = strategy.personalise(state.notes["own"], shared, at_clients, 0)
        shared = strategy.with_sums(shared, sums)
        if _has_personal_models(shared.assignment, len(watched.clients)):
            self.used.add("models")
        return State(shared.pool, shared.assignment, {"shared": shared.notes, "own": own})


def _watched(federation: Federation, used: set[str]) -> Any:
    return _Watched(federation, used)


class _Watched:
    """A federation that adds to ``used`` what each call tells the server of single clients."""

    def __init__(self, federation: Federation, used: set[str]) -> None:
        self._federation = federation
        self._used = used

    def __getattr__(self, name: str) -> Any:
        if name in _NEED_OF_VERB:
            self._used.add(_NEED_OF_VERB[name])
        return getattr(self._federation, name)

    def evaluate(self, *arguments: Any, **keywords: Any) -> Any:
        """Evaluate, and note that as evaluations, and as summaries if hidden features or labels are asked for."""
        self._used.add("evaluations")
        if keywords.get("hidden") or keywords.get("losses"):
            self._used.add("summaries")
        return self._federation.evaluate(*arguments, **keywords)

    def predict(self, pool: Any, *arguments: Any, **keywords: Any) -> Any:
        """Predict, and note that as evaluations if there are models, and as summaries if features are asked for."""
        if pool:
            self._used.add("evaluations")
        if keywords.get("features") or keywords.get("hidden"):
            self._used.add("summaries")
        return self._federation.predict(pool, *arguments, **keywords)

    def train(self, jobs: Iterable[Job], rounds: int | None = None) -> Any:
        """Train, and note any job that is over a chosen group of clients."""
        jobs = list(jobs)
        trained = self._federation.train(jobs, rounds)
        if any(map(self._leaves_clients_out, jobs)):
            self._used.add("weights")
        return trained

    def _leaves_clients_out(self, job: Job) -> bool:
        """Return whether some client that has cells of the job's steps is given no part in it."""
        cells = self._federation.long_cells
        candidates = np.unique(cells.client[np.isin(cells.step, job.cells.step)])
        chosen = np.unique(job.cells.client)
        if job.client_weights is not None:
            chosen = chosen[np.asarray(job.client_weights)[chosen] > 0]
        return len(chosen) < len(candidates)


def _has_personal_models(assignment: Assignment, clients: int) -> bool:
    """Return whether each of several clients predicts with some model that no other uses."""
    keys: list[set[Key]] = [
        set(mixture) if isinstance(mixture, Mapping) else {mixture} for mixture in assignment.clients.values()
    ]
    users = Counter(key for of_client in keys for key in of_client)
    return 1 < clients == sum(any(users[key] == 1 for key in of_client) for of_client in keys)
