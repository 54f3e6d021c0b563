"""One model, and a choice of how much old samples weigh against fresh ones."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from driftfed._support.arrays import Flags, Floats
from driftfed._support.validated import Count, Positive, Share
from driftfed.federation import Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts import bound


@dataclass(frozen=True)
class StreamWeights(Strategy):
    """Fresh samples are many but each is seen briefly, so they add to the data and to the gradients' noise.

    A client's newest cell is fresh, and whatever else it holds is historical. So is the one cell of a client that
    has had no other. The fresh cell stands for all of the client's samples that are not held as historical.

    Parameters
    ----------
    weighting
        ``"uniform"`` gives every sample the same weight over the whole run, and ``"historical"`` and ``"fresh"``
        use only those. ``"optimised"`` minimises the paper's bound, which assumes that there is no drift.
    historical_share
        The weight of all historical samples together, in place of a weighting.
    horizon
        For how many steps fresh samples come. By default, only those that have come are counted.
    ratio
        The one constant of the bound. By default it is estimated on the first step's samples.
    probe_steps
        The SGD steps that the estimate takes.

    Examples
    --------
    >>> from driftfed import compare
    >>> results = compare("sine-2", [StreamWeights("fresh"), StreamWeights("uniform")], seeds=1, rounds=5)
    >>> results.summary()["strategy"][0]
    'stream-weights:weighting=fresh'

    References
    ----------
    Marfoq, Neglia, Kameni and Vidal, "Federated Learning for Data Streams", AISTATS 2023.
    """

    weighting: Literal["optimised", "uniform", "historical", "fresh"] = "optimised"
    historical_share: Share | None = None
    horizon: Count | None = None
    ratio: Positive | None = None
    probe_steps: Count = 10

    def step(self, state: State, federation: Federation) -> State:
        cells, new, constants = federation.cells, federation.new_cells, state.notes.get("constants")
        if constants is None and self.weighting == "optimised" and self.ratio is self.historical_share is None:
            constants = bound.probe(state.pool[0], self.probe_steps, federation)
            federation.record("probe", (), **constants)
        received = np.zeros((2, len(federation.clients)))  # each client's cells and samples so far
        before = state.notes.get("received", received)
        received[:, : before.shape[1]] = before
        received[:, new.client] += np.ones(len(new)), new.samples

        newest = np.zeros(len(federation.clients), np.int64)
        newest[cells.client] = cells.step
        is_fresh = (cells.step == newest[cells.client]) & (
            (cells.step == federation.step) | (received[0] > 1)[cells.client]
        )
        groups, group_of = np.unique(2 * cells.client + is_fresh, return_inverse=True)
        clients, fresh, held = groups // 2, groups % 2 == 1, np.bincount(group_of, cells.samples)
        counts, samples = received[:, clients]
        old = np.bincount(clients, held * ~fresh)[clients]
        sizes = np.where(fresh, samples - old if self.horizon is None else samples / counts * self.horizon, held)

        ratio = self.ratio or (
            constants and bound.ratio_of(constants, federation.trainable.sum(), sizes.sum(), fresh.sum())
        )
        p = self._weights(sizes, fresh, ratio)
        notes = {"received": received, "constants": constants, "ratio": ratio, "historical_share": p[~fresh].sum()}
        notes |= {"effective_samples": 1 / np.sum(p**2 / sizes), "noise": np.sum((p**2 / held)[fresh])}
        return State(federation.train([Job(0, state.pool[0], cells, cell_weights=(p / held)[group_of])]), notes=notes)

    def _weights(self, sizes: Floats, fresh: Flags, ratio: float | None) -> Floats:
        share = (
            {"historical": 1.0, "fresh": 0.0}.get(self.weighting)
            if self.historical_share is None
            else self.historical_share
        )
        if share is None and self.weighting == "optimised" and ratio:
            return bound.best_weights(sizes, fresh, ratio)
        if share is None or fresh.all() or not fresh.any():
            return sizes / sizes.sum()
        return sizes * np.where(fresh, (1 - share) / sizes[fresh].sum(), share / sizes[~fresh].sum())
