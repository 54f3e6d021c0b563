"""Adaptive-FedAvg: a learning rate that falls while the weights are calm, and rises when they move."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.validated import Positive
from driftfed.federation import Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.fedadam import Beta

_ROUNDS_AFTER = 4  # the rate is set after the fifth round from a step's end


@dataclass(frozen=True)
class AdaptiveFedAvg(Strategy):
    """One model, trained by plain SGD on the newest step, at a rate that the server sets.

    The server tracks the variance of the weights about their running mean. After k updates, the rate is ``lr / k``
    times the running ratio of that variance to its previous value, and never above ``lr``.

    Parameters
    ----------
    lr
        The highest rate. By default, that of the training settings.
    beta
        The decay of the three running means.
    every_round
        Set the rate after every round, and not once a step.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [AdaptiveFedAvg()], seeds=1, rounds=20).summary()["accuracy"][0] > 0.75
    True

    References
    ----------
    Canonaco, Bergamasco, Mongelluzzo and Roveri, "Adaptive Federated Learning in Presence of Concept Drift",
    IJCNN 2021.
    """

    lr: Positive | None = None
    beta: Beta = 0.5
    every_round: bool = False

    def step(self, state: State, federation: Federation) -> State:
        weights, rounds, highest = state.pool[0], federation.training.rounds, self.lr or federation.training.lr
        notes = {"updates": 0, "mean": 0.0, "variance": 0.0, "ratio": 0.0, "lr": highest} | state.notes

        def train(count: int) -> Floats:
            settings = {"optimizer": "sgd", "momentum": 0.0, "weight_decay": 0.0, "lr": notes["lr"]}
            return federation.train([Job(0, weights, federation.new_cells, settings=settings)], count)[0]

        spans = [1] * rounds if self.every_round else [max(rounds - _ROUNDS_AFTER, 1)]
        for span in spans:
            weights = train(span)
            notes = self._adapted(notes, weights, highest)
        return State({0: train(rounds - sum(spans))}, notes=notes)

    def _adapted(self, notes: dict[str, Any], weights: Floats, highest: float) -> dict[str, Any]:
        k = notes["updates"] + 1

        def running(name: str, value: Any) -> Any:
            """The bias-corrected running mean, with this as its k-th value."""
            return notes[name] + (value - notes[name]) * (1 - self.beta) / (1 - self.beta**k)

        variance = running("variance", float(np.mean((weights - notes["mean"]) ** 2)))
        ratio = running("ratio", variance / notes["variance"] if notes["variance"] else 1.0)
        lr = highest * min(1.0, max(ratio / k, 1e-12))
        return {"updates": k, "mean": running("mean", weights), "variance": variance, "ratio": ratio, "lr": lr}
