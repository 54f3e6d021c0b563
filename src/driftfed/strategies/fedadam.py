"""An adaptive optimiser at the server: FedAdam, and Flash, which speeds it up under drift."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Floats
from driftfed._support.validated import Amount, Count, Positive
from driftfed.federation import Assignment, Cells, Federation, Job
from driftfed.strategies.base import State, Strategy

Beta = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class FedAdam(Strategy):
    """The server takes the clients' mean update as a gradient, and steps by Adam without bias correction.

    Parameters
    ----------
    server_lr, beta1, beta2
        The server's rate, and the decay of its two moments.
    tau
        Added to the root of the second moment: the larger it is, the less the step adapts.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [FedAdam(server_lr=0.05)], seeds=1, rounds=20).summary()["accuracy"][0] > 0.8
    True

    References
    ----------
    Reddi et al., "Adaptive Federated Optimization", ICLR 2021.
    """

    server_lr: Positive = 0.01
    beta1: Beta = 0.9
    beta2: Beta = 0.99
    tau: Positive = 0.001
    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        weights, cells = state.pool[0], federation.recent(self.window)
        moments = {name: state.notes.get(name, np.zeros_like(weights)) for name in ("first", "second", "disparity")}
        for _ in range(federation.training.rounds):
            averaged = self._round(weights, cells, federation)
            update, before = averaged - weights, moments["second"]
            moments["first"] = self.beta1 * moments["first"] + (1 - self.beta1) * update
            moments["second"] = self.beta2 * before + (1 - self.beta2) * update**2
            stepped = weights + self.server_lr * moments["first"] / (self._scale(moments, update, before) + self.tau)
            weights = np.where(federation.trainable, stepped, averaged)
        return State({0: weights}, notes=moments)

    def _round(self, weights: Floats, cells: Cells, federation: Federation) -> Floats:
        return federation.train([Job(0, weights, cells)], rounds=1)[0]

    def _scale(self, moments: dict[str, Any], update: Floats, before: Floats) -> Floats:
        return np.sqrt(moments["second"])


@dataclass(frozen=True)
class Flash(FedAdam):
    """FedAdam whose rate rises when updates outgrow their running second moment, as they do after a drift.

    With ``--epochs``, a client stops early once its e-th epoch lowers its loss by less than ``tolerance / e``.
    That loss is measured on the cells that it trains on, since clients here hold out no samples. Its other
    settings are those of `FedAdam`.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sine-2", [Flash(), FedAdam()], seeds=1, rounds=20).summary()["strategy"][0]
    'flash'

    References
    ----------
    Panchal et al., "Flash: Concept Drift Adaptation in Federated Learning", ICML 2023.
    """

    window: Count | None = 1
    tolerance: Amount = 0.004

    def _scale(self, moments: dict[str, Any], update: Floats, before: Floats) -> Floats:
        excess = update**2 - moments["second"]
        beta3 = before / np.maximum(np.abs(excess) + before, 1e-30)
        moments["disparity"] = beta3 * moments["disparity"] + (1 - beta3) * excess
        root = np.sqrt(moments["second"])
        return np.maximum(root - moments["disparity"], 0.1 * root)  # near 0 the step would explode, and below, reverse

    def _round(self, weights: Floats, cells: Cells, federation: Federation) -> Floats:
        if (epochs := federation.training.epochs or 1) == 1:
            return super()._round(weights, cells, federation)
        one, own = {"epochs": 1}, cells.grouped(cells.client)
        first = federation.train_locally([Job(0, weights, cells, settings=one)])[0]
        local: dict[Any, Floats] = dict(zip(first.clients.tolist(), first.weights, strict=True))
        going = list(local)
        losses = _losses(dict.fromkeys(going, weights), own, federation)
        for epoch in range(1, epochs):
            before, losses = losses, _losses({client: local[client] for client in going}, own, federation)
            if not (going := [client for client in going if before[client] - losses[client] >= self.tolerance / epoch]):
                break
            jobs = [Job(f"own {federation.clients[c]}", local[c], own[c], settings=one, everyone=True) for c in going]
            local.update(zip(going, federation.train(jobs, rounds=1).values(), strict=True))
        return np.average(list(local.values()), axis=0, weights=first.shares).astype(np.float32) if local else weights


def _losses(models: dict[Any, Floats], own: dict[int, Cells], federation: Federation) -> dict[int, float]:
    """Each of these clients' mean loss under its own model."""
    if not models:
        return {}
    cells = Cells.joined(own[client] for client in models)
    scores = federation.evaluate(models, cells, [Assignment({client: client for client in models})])
    totals, sizes = (np.bincount(cells.client, sums) for sums in (scores.log_loss[0], scores.samples))
    return {client: totals[client] / sizes[client] for client in models}
