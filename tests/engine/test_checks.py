"""Each check must catch the mistake that it is there for."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from driftfed import check_strategy
from driftfed.federation import Job
from driftfed.strategies import FedAvg, State


@dataclass(frozen=True)
class Unseeded(FedAvg):
    def step(self, state, federation):
        return State({0: state.pool[0] + np.random.default_rng().random()})


@dataclass(frozen=True)
class KeepsSecrets(FedAvg):
    history: list = field(default_factory=list)

    def step(self, state, federation):
        self.history.append(federation.step)
        return State({0: state.pool[0] + len(self.history)})


@dataclass(frozen=True)
class StoresObjects(FedAvg):
    def step(self, state, federation):
        return State(state.pool, notes={"rng": federation.rng()})


@dataclass(frozen=True)
class ExpectsEveryone(FedAvg):
    def step(self, state, federation):
        federation.new_cells.samples[len(federation.clients) - 1]
        return state


@dataclass(frozen=True)
class CountsClientsOnce(FedAvg):
    def step(self, state, federation):
        weights = state.notes.get("weights", np.ones(len(federation.clients)))
        pool = federation.train([Job(0, state.pool[0], federation.cells, client_weights=weights)])
        return State(pool, notes={"weights": weights})


@dataclass(frozen=True)
class Peeks(FedAvg):
    def step(self, state, federation):
        return State({0: state.pool[0] + federation._backend.memory.x[:1].size})


@pytest.mark.parametrize(
    ("strategy", "check"),
    [
        (Unseeded(), "determinism"),
        (KeepsSecrets(), "saving"),
        (StoresObjects(), "saving"),
        (ExpectsEveryone(), "empty_cells"),
        (CountsClientsOnce(), "late_joiner"),
        (Peeks(), "through_bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_faulty_strategy_fails_the_check_by_name(strategy, check):
    with pytest.raises(AssertionError, match=f"- {check}: "):
        check_strategy(strategy)


def test_only_the_chosen_checks_are_run():
    assert check_strategy(Peeks(), ["determinism", "saving"]) == ["determinism", "saving"]
