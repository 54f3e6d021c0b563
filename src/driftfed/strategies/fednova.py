"""FedNova: averaging that is fair to clients who make fewer updates."""

from dataclasses import dataclass

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.validated import Count
from driftfed.federation import Federation, Job
from driftfed.options.training import Training
from driftfed.strategies.base import State, Strategy


def _reach(updates: Ints, s: Training) -> Floats:
    """How far so many updates go along a constant gradient, counted in plain steps."""
    if s.momentum:
        return (updates - s.momentum * (1 - s.momentum**updates) / (1 - s.momentum)) / (1 - s.momentum)
    if s.optimizer == "sgd" and 0 < (pull := s.lr * s.proximal) < 1:
        return (1 - (1 - pull) ** updates) / pull
    return updates.astype(np.float64)


@dataclass(frozen=True)
class FedNova(Strategy):
    """Each client's update is divided by its own length in steps, and their mean is scaled back up.

    It differs from FedAvg only where clients make unequal numbers of updates, as they do with ``--epochs``.

    Parameters
    ----------
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [FedNova()], seeds=1, rounds=5, epochs=2).summary()["accuracy"][0] > 0.8
    True

    References
    ----------
    Wang, Liu, Liang, Joshi and Poor, "Tackling the Objective Inconsistency Problem in Heterogeneous Federated
    Optimization", NeurIPS 2020.
    """

    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        weights, cells, training = state.pool[0], federation.recent(self.window), federation.training
        settings = {"restart_optimizer": True} if training.momentum else {}  # the formula starts from rest
        for _ in range(training.rounds):
            local = federation.train_locally([Job(0, weights, cells, settings=settings)])[0]
            if len(local.clients):
                shares, reach = local.shares / local.shares.sum(), _reach(local.updates, training)
                effective = shares @ (local.updates if training.proximal and not training.momentum else reach)
                moved = weights + (effective * shares / reach) @ (local.weights - weights)
                weights = np.where(federation.trainable, moved, local.average).astype(np.float32)
        return State({0: weights})
