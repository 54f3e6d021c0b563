"""Clustered federated learning: split a cluster whose clients pull in opposite directions."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from driftfed._support.arrays import Flags, Floats
from driftfed._support.validated import Amount, Count, Share
from driftfed.federation import Federation
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.clusters import Clusters


@dataclass(frozen=True)
class CFL(Strategy):
    """Starts with one model, and splits a cluster in two when its mean update is small but some client's is large.

    The halves are found by complete linkage on the cosines between updates. Both start afresh, and never merge.

    Parameters
    ----------
    calm, loud
        The mean update's norm must be below ``calm``, and a client's above ``loud``, times the largest mean so far.
    gap
        How unlike the halves must be: the root of (1 - c) / 2, where c is the highest cosine between them.
    max_models
        A cap on the pool, or None.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sine-2", [CFL(window=1, max_models=2)], seeds=1, rounds=20).summary()["models"][0]
    2.0

    References
    ----------
    Sattler, Müller and Samek, "Clustered Federated Learning", IEEE TNNLS 2021, as adapted to drift by
    Jothimurugesan et al., AISTATS 2023.
    """

    calm: Amount = 0.1
    loud: Amount = 0.6
    gap: Share = 0.1
    max_models: Count | None = 12
    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        clusters, largest = Clusters(state, federation, self.window), state.notes.get("largest", 0.0)
        clusters.assign(clusters.serving(clusters.new.client, default=clusters.default))
        for _ in range(federation.training.rounds):
            for model, local in federation.train_locally(clusters.jobs()).items():
                updates = (local.weights - clusters.pool[model])[:, federation.trainable]
                mean = float(np.linalg.norm(updates.mean(axis=0))) if len(updates) else 0.0
                clusters.pool[model], largest = local.average, max(largest, mean)
                room = self.max_models is None or len(clusters.pool) < self.max_models
                if room and mean < self.calm * largest and (half := self._half(updates, largest)) is not None:
                    new = max(clusters.pool) + 1
                    clusters.pool[model] = clusters.pool[new] = federation.initial_weights()
                    clusters.move(local.clients[half], int(model), new)
                    federation.record("split", local.clients[half], model=new)
        return clusters.state(largest=largest)

    def _half(self, updates: Floats, largest: float) -> Flags | None:
        """The clients that are to leave the cluster, if any."""
        norms = np.linalg.norm(updates, axis=1)
        if len(updates) < 2 or norms.max() <= self.loud * largest:
            return None
        units = updates / np.maximum(norms, 1e-30)[:, None]
        distance = (1 - units @ units.T).clip(0, 2)
        tree = hierarchy.linkage(squareform(distance, checks=False), "complete")
        half = hierarchy.cut_tree(tree, 2)[:, 0] == 1
        return half if np.sqrt(distance[np.ix_(half, ~half)].min() / 2) > self.gap else None
