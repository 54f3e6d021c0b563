"""K-means on the clients' models, also known as FeSEM."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.validated import Amount, Count
from driftfed.federation import Assignment, Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.gmcfl import principal_scores
from driftfed.strategies.parts.personal import joined


def k_means(points: Floats, clusters: int, rng: np.random.Generator) -> Ints:
    """Each point's cluster, numbered from 0, by the best of ten starts."""
    from sklearn import cluster

    if not points.size:
        return np.zeros(len(points), np.int64)
    with warnings.catch_warnings(action="ignore"):  # points that coincide give fewer clusters
        method = cluster.KMeans(min(clusters, len(points)), n_init=10, random_state=rng.integers(2**31))
        labels = method.fit_predict(points)
    return np.unique(labels, return_inverse=True)[1]


@dataclass(frozen=True)
class KMeans(Strategy):
    """A fixed number of centres. Each round, a client trains from its centre and then joins the nearest one.

    A centre is the plain mean of its members. The first are found by K-means after one round of FedAvg.

    Parameters
    ----------
    clusters
        How many centres there are.
    proximal
        The pull of a client toward its centre, as in FedProx.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [KMeans(clusters=3)], seeds=1, rounds=2).summary()["models"][0]
    3.0

    References
    ----------
    Long, Xie, Shen, Zhou, Wang and Jiang, "Multi-Center Federated Learning", arXiv 2005.01026.
    """

    clusters: Count = 4
    proximal: Amount = 0.0
    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        pool: dict[Any, Floats] = dict(state.pool)
        cells, settings = federation.recent(self.window), {"proximal": self.proximal} if self.proximal else {}
        known, default = state.assignment.clients, state.assignment.default or 0
        centre_of = np.array([known.get(client, default) for client in range(len(federation.clients))])
        for number in range(federation.training.rounds):
            jobs = [
                Job(k, pool[k], own, settings=settings) for k, own in cells.grouped(centre_of[cells.client]).items()
            ]
            if (local := joined(list(federation.train_locally(jobs).values()))) is None:
                continue
            if len(pool) < min(self.clusters, len(local.clients)):
                scores = principal_scores(local.weights, len(local.clients))
                labels = k_means(scores, self.clusters, federation.rng("centres", number))
            else:
                labels = np.argmin([np.linalg.norm(local.weights - pool[k], axis=1) for k in sorted(pool)], axis=0)
            centre_of[local.clients] = labels
            pool.update({k: local.weights[labels == k].mean(axis=0) for k in np.unique(labels).tolist()})
        return State(pool, Assignment(dict(enumerate(centre_of.tolist())), int(np.bincount(centre_of).argmax())))
