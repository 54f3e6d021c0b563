"""Optimisers at the server, which take the clients' mean update for a negative gradient (FedOpt).

See Reddi et al., "Adaptive Federated Optimization", ICLR 2021.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Floats
from driftfed.federation import Federation
from driftfed.strategies.base import State
from driftfed.strategies.parts.stored_fields import StoredAs, read_notes, to_notes

Beta = Annotated[float, Field(ge=0, lt=1)]  # the decay of an exponential moving average

_TINY = 1e-30
_LEAST_SCALE = 0.1  # Flash divides by at least this share of what Adam would.


@dataclass(frozen=True)
class ServerMoments:
    """An optimiser's state. Each array has an entry for each weight."""

    first: Annotated[Floats, StoredAs("first")]  # m, the moving average of the update
    second: Annotated[Floats, StoredAs("second")]  # v, the moving average of its square
    disparity: Annotated[Floats, StoredAs("disparity")]  # Flash's d; Adam leaves it at 0


@dataclass(frozen=True)
class ServerAdam:
    """Adam without bias correction.

    For the clients' mean update u, it computes:

        m = beta1 m + (1 - beta1) u
        v = beta2 v + (1 - beta2) u**2
        step = lr m / (sqrt(v) + tau)
    """

    lr: float
    beta1: float
    beta2: float
    tau: float

    def init(self, weights: Floats) -> ServerMoments:
        """Return the state before the first update."""
        return ServerMoments(np.zeros_like(weights), np.zeros_like(weights), np.zeros_like(weights))

    def update(self, moments: ServerMoments, update: Floats) -> ServerMoments:
        """Return the state after one more update."""
        first = self.beta1 * moments.first + (1 - self.beta1) * update
        second = self.beta2 * moments.second + (1 - self.beta2) * update**2
        return ServerMoments(first, second, moments.disparity)

    def step(self, moments: ServerMoments) -> Floats:
        """Return what to add to the weights."""
        return self.lr * moments.first / (np.sqrt(moments.second) + self.tau)


@dataclass(frozen=True)
class ServerFlash(ServerAdam):
    """Adam with the gradient disparity d of Panchal et al. (ICML 2023), which lengthens the step after a drift.

    With m and v as in Adam, it computes:

        beta3 = v_before / (|u**2 - v| + v_before)
        d = beta3 d + (1 - beta3) (u**2 - v)
        step = lr m / (sqrt(v) - d + tau)
    """

    def update(self, moments: ServerMoments, update: Floats) -> ServerMoments:
        updated = super().update(moments, update)
        excess = update**2 - updated.second
        beta3 = moments.second / np.maximum(np.abs(excess) + moments.second, _TINY)
        return replace(updated, disparity=beta3 * moments.disparity + (1 - beta3) * excess)

    def step(self, moments: ServerMoments) -> Floats:
        root = np.sqrt(moments.second)
        # The paper has no floor. Near 0 the step would explode, and below 0 it would reverse.
        scale = np.maximum(root - moments.disparity, _LEAST_SCALE * root)
        return self.lr * moments.first / (scale + self.tau)


def fedopt(state: State, federation: Federation, optimizer: ServerAdam, run_round: Callable[[Floats], Floats]) -> State:
    """Train the model 0 for one step's rounds. ``run_round`` takes its weights and returns the clients' mean."""
    weights = state.pool[0]
    moments = read_notes(ServerMoments, state) or optimizer.init(weights)
    for _ in range(federation.training.rounds):
        averaged = run_round(weights)
        moments = optimizer.update(moments, averaged - weights)
        # Batch-norm statistics have no gradient, so they are simply averaged.
        weights = np.where(federation.trainable, weights + optimizer.step(moments), averaged)
    return State({0: weights}, notes=to_notes(moments))
