"""SCAFFOLD (Karimireddy et al., ICML 2020): a local update of one's own, with state kept at each client.

Try: driftfed run sea-2 --strategy examples/scaffold.py:Scaffold --optimizer sgd --rounds 5 --local-steps 10
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftfed.federation import Federation, Job
from driftfed.strategies import State, Strategy


@dataclass(frozen=True)
class Scaffold(Strategy):
    """Each client corrects its gradient by the gap between the server's estimate of the mean gradient and its own."""

    def step(self, state: State, federation: Federation) -> State:
        weights = state.pool[0]
        total = state.notes.get("total", np.zeros_like(weights))  # of all clients' control variates
        for _ in range(federation.training.rounds):
            message = {"control": total / len(federation.clients)}
            job = Job(0, weights, federation.cells, settings={"optimizer": "sgd"}, message=message)
            local = federation.train_locally([job])[0]
            weights, total = local.average, total + sum(reply["change"] for reply in local.replies)
        return State({0: weights}, notes={"total": total})

    def local_update(self, local: Any) -> None:
        shared, own = local.message["control"], local.kept.get("control", 0)
        for x, y in local.batches():
            local.loss(local.module(x), y).backward()
            local.gradient.add_(shared - own)
            local.step()
        change = (local.start - local.weights) / (local.updates * local.settings.lr) - shared
        local.kept["control"], local.reply["change"] = own + change, change
