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
        # This is the sum of all clients' control variates. The notes are empty before the first step.
        total = state.notes["total"] if state.notes else np.zeros_like(weights)
        for _ in range(federation.training.rounds):
            message = {"control": total / len(federation.clients)}
            job = Job(0, weights, federation.cells, settings={"optimizer": "sgd"}, message=message)
            local = federation.train_locally([job])[0]
            weights = local.average
            total = total + sum(reply["change"] for reply in local.replies)
        return State({0: weights}, notes={"total": total})

    def local_update(self, local: Any) -> None:
        """Train with the corrected gradient, and then renew the client's control variate by the paper's option II."""
        server_control = local.message["control"]
        client_control = local.kept.get("control", 0)  # It is 0 until the client's first round.
        for x, y in local.batches():
            local.loss(local.module(x), y).backward()
            local.gradient.add_(server_control - client_control)
            local.step()
        mean_gradient = (local.start - local.weights) / (local.updates * local.settings.lr)
        change = mean_gradient - server_control
        local.kept["control"] = client_control + change
        local.reply["change"] = change
