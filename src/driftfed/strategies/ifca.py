"""The iterative federated clustering algorithm."""

from dataclasses import dataclass

import numpy as np

from driftfed._support.validated import Count
from driftfed.federation import Federation
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.clusters import Clusters


@dataclass(frozen=True)
class IFCA(Strategy):
    """A fixed number of models. Before each round, every client picks the most accurate on its newest cell.

    Models are neither created nor merged, and a cell stays with the model that was last picked for it.

    Parameters
    ----------
    models
        How many there are, each initialised differently. The paper takes the number of concepts as known.
    every_round
        Pick again after every round. If false, pick once a step: IFCA(T).
    start_apart
        Have clients pick among the untrained models in the very first round, in place of all training model 0.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sine-2", [IFCA(models=2)], seeds=1, rounds=10).summary()["accuracy_stable"][0] > 0.9
    True

    References
    ----------
    Ghosh et al., "An Efficient Framework for Clustered Federated Learning", NeurIPS 2020, as adapted to drift
    by Jothimurugesan et al., AISTATS 2023.
    """

    models: Count = 2
    every_round: bool = True
    start_apart: bool = False
    window: Count | None = None

    def init(self, federation: Federation) -> State:
        return State({model: federation.initial_weights(model) for model in range(self.models)})

    def step(self, state: State, federation: Federation) -> State:
        clusters = Clusters(state, federation, self.window)

        def pick() -> None:
            clusters.assign(federation.evaluate(clusters.pool, clusters.new).correct.argmax(axis=0))

        if not self.start_apart and not state.assignment.clients:
            clusters.assign(np.zeros(len(clusters.new), np.int64))
        else:
            pick()
        if self.every_round:
            for _ in range(federation.training.rounds):
                clusters.train(rounds=1)
                pick()
        else:
            clusters.train()
        return clusters.state()
