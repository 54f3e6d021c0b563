"""GMCFL: aggregate by soft clusters of the clients' models."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.validated import Count, Share
from driftfed.federation import Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.personal import mean_of, own_assignment, own_keys, own_round

_MOST_COMPONENTS = 5


def principal_scores(updates: Floats, components: int) -> Floats:
    """The updates on their first principal axes, divided by one common scale. Whitening would inflate the noise."""
    centred = updates - updates.mean(axis=0)
    variances, vectors = np.linalg.eigh((centred @ centred.T).astype(np.float64))
    kept = np.flatnonzero(variances > 1e-6 * variances[-1])[::-1][:components]
    scores = vectors[:, kept] * np.sqrt(variances[kept])
    return scores / np.sqrt(np.mean(scores**2)) if len(kept) else scores


def memberships(updates: Floats, clusters: int, rng: np.random.Generator) -> Floats:
    """How much each update belongs to each cluster. Too few updates, or identical ones, make one cluster."""
    from sklearn.mixture import GaussianMixture

    # With more components than this, the points could not fill their space, and every membership would be 0 or 1.
    if (clusters := min(clusters, len(updates) // 2)) < 2 or not (
        scores := principal_scores(updates, min(_MOST_COMPONENTS, len(updates) // (2 * clusters)))
    ).size:
        return np.ones((len(updates), 1))
    options = {"covariance_type": "diag", "reg_covar": 0.01, "init_params": "k-means++", "n_init": 3, "tol": 1e-4}
    with warnings.catch_warnings(action="ignore"):  # an unconverged mixture still serves
        soft = GaussianMixture(clusters, random_state=rng.integers(2**31), **options).fit(scores).predict_proba(scores)
    soft = soft[:, soft.sum(axis=0) >= 0.5] + 1e-12
    return soft / soft.sum(axis=1, keepdims=True)


def two_level_mean(weights: Floats, sizes: Floats, soft: Floats, beta: float) -> tuple[Floats, Floats]:
    """Each cluster's mean, and the mean of those, in which a cluster counts as its samples to the power beta.

    >>> soft = np.array([[1.0, 0], [1, 0], [1, 0], [0, 1]])
    >>> models = np.array([[0], [0], [0], [4]])
    >>> [round(two_level_mean(models, np.ones(4), soft, beta)[1].item(), 4) for beta in (1, 0.5, 0)]
    [1.0, 1.4641, 2.0]
    """
    centres = mean_of(weights, soft.T * sizes)
    return centres, mean_of(centres, (sizes @ soft) ** beta)


@dataclass(frozen=True)
class GMCFL(Strategy):
    """Each round, a Gaussian mixture is fitted to the clients' models, which are averaged within and across clusters.

    The paper leaves the weights of both averages open, and its most literal reading is exactly FedAvg. So this is
    an interpretation, with two readings that differ from FedAvg.

    Parameters
    ----------
    clusters
        The mixture's components; at most one for every two clients.
    beta
        At 0 each cluster has one vote, which lifts rare clients and outliers alike. At 1 this is FedAvg.
    personalised
        Let each client go on from its clusters' mean, and not from the global model alone.
    blend
        If it does, the share of the global model that is mixed in.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [GMCFL()], seeds=1, rounds=2).summary()["models"][0]
    1.0

    References
    ----------
    Pei and Li, ICLR 2023 Tiny Papers.
    """

    clusters: Count = 4
    beta: Share = 0.0
    personalised: bool = False
    blend: Share = 0.5
    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        pool, cells, keys = dict(state.pool), federation.recent(self.window), own_keys(federation)
        notes: dict[str, Any] = {}
        for number in range(federation.training.rounds):
            if self.personalised:
                local = own_round(lambda key: pool.get(key, pool[0]), cells, federation)
            else:
                local = federation.train_locally([Job(0, pool[0], cells)])[0]
            if local is None or not len(local.clients):
                continue
            updates = (local.weights - pool[0])[:, federation.trainable]
            soft = memberships(updates, self.clusters, federation.rng("mixture", number))
            centres, pool[0] = two_level_mean(local.weights, local.shares, soft, self.beta)
            if self.personalised:
                own = (1 - self.blend) * mean_of(centres, soft) + self.blend * pool[0]
                pool.update(zip((keys[client] for client in local.clients), own, strict=True))
            if number == federation.training.rounds - 1:
                notes = {"clients": local.clients, "scores": principal_scores(updates, 2), "memberships": soft}
        return State(pool, own_assignment(pool, federation, 0), notes)
