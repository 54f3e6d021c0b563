"""LG-FedAvg: each client keeps its early layers, and the last are shared."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Flags
from driftfed._support.validated import Count
from driftfed.federation import Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.personal import own_assignment, own_keys, own_round


@dataclass(frozen=True)
class LGFedAvg(Strategy):
    """After some rounds of FedAvg, only the last layers are averaged. A newcomer gets the mean of all the weights.

    Parameters
    ----------
    shared_layers
        How many layers are shared, counted from the output. If the model has no more, this is FedAvg.
    warm_rounds
        The rounds of FedAvg that come first, counted over all steps.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [LGFedAvg(warm_rounds=1)], seeds=1, rounds=2).summary()["models"][0]
    11.0

    References
    ----------
    Liang et al., "Think Locally, Act Globally: Federated Learning with Local and Global Representations", 2020.
    """

    shared_layers: Count = 1
    warm_rounds: Annotated[int, Field(ge=0)] = 10
    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        cells, rounds, done = federation.recent(self.window), federation.training.rounds, state.notes.get("rounds", 0)
        warm, keys, shared = (
            min(max(self.warm_rounds - done, 0), rounds),
            own_keys(federation),
            self._shared(federation),
        )
        pool = state.pool | federation.train([Job(0, state.pool[0], cells)], warm)
        for _ in range(rounds - warm):
            if local := own_round(lambda key: np.where(shared, pool[0], pool.get(key, pool[0])), cells, federation):
                pool.update(zip((keys[client] for client in local.clients), local.weights, strict=True))
                pool[0] = local.average
        pool = {key: np.where(shared, pool[0], weights) for key, weights in pool.items()}
        return State(pool, own_assignment(pool, federation, 0), {"rounds": done + rounds})

    def _shared(self, federation: Federation) -> Flags:
        modules = [layer.name.rpartition(".")[0] for layer in federation.layers]
        trained = [
            name for name, layer in zip(modules, federation.layers, strict=True) if federation.trainable[layer.start]
        ]
        last = list(dict.fromkeys(trained))[-self.shared_layers :]
        return np.repeat([name in last for name in modules], [layer.stop - layer.start for layer in federation.layers])
