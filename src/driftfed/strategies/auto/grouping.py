"""Gradient clustering with a bootstrap null: which of some clients pull a model the same way.

The clients' gradients are cut in two by 2-means, again and again. A cut stands if it lowers the sum of squares much
more than a cut of pure sampling noise does. Each client measures that noise by resampling its own cells.

Sattler, Müller and Samek, "Clustered Federated Learning", IEEE TNNLS 2021, also bisect by gradients.
Efron, "Bootstrap Methods: Another Look at the Jackknife", Annals of Statistics 1979.
"""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.federation import Cells, Federation, Job

_RESAMPLES = 4  # so many give the null, and as many more the noise's covariance
_PROBES = 1 + 2 * _RESAMPLES  # the gradients that each client sends
_LEAST_GAIN = 3.0  # a cut must gain so many times as much as on noise
_FEW_CLIENTS_PENALTY = 8  # a strict cut of n clients must gain 1 + this / n**2 times as much again
_MOST_VALUES = 150_000_000  # if all gradients together hold more, the clients stay in one group
_MOST_NOISE_ROWS = 100
_LEAST_RELATIVE_VARIANCE = 1e-6
_TINY = 1e-30
_TWO_MEANS_ITERATIONS = 5

# One update of plain SGD at a rate of 1 moves the weights by minus the gradient.
_ONE_GRADIENT = {"optimizer": "sgd", "lr": 1.0, "momentum": 0.0, "weight_decay": 0.0, "local_steps": 1, "batch": 2000}


class _Gradients(NamedTuple):
    """Whitened gradients, with a row for each client."""

    observed: Floats
    nulls: Floats  # for each resample, the sampling noise alone


class _Cut(NamedTuple):
    """A division of some points in two, and by how much it lowers their sum of squares."""

    in_first: Flags
    gain: float


def group_by_gradient(
    weights: Floats, cells: Cells, most_groups: int, federation: Federation, strict: bool = False
) -> Ints:
    """Return a group, numbered from 0, for each client of these cells, by its gradient at these weights.

    Among few clients a cut's gain varies widely by chance. Where no alarm speaks for a change, be ``strict``, which
    asks more of such cuts. If a site does not answer, all stay in one group.
    """
    clients = len(np.unique(cells.client))
    groups = np.zeros(clients, np.int64)
    if clients == 1 or most_groups == 1 or clients * len(weights) * _PROBES > _MOST_VALUES:
        return groups
    gradients = _probe(weights, cells, clients, federation)
    if gradients is None:
        return groups

    uncut = [np.arange(clients)]
    while uncut and groups.max() + 1 < most_groups:
        members = uncut.pop(0)
        cut = _two_means(gradients.observed[members])
        null_gain = np.mean([_two_means(null[members]).gain for null in gradients.nulls])
        penalty = 1 + _FEW_CLIENTS_PENALTY / len(members) ** 2 if strict else 1
        if cut.gain > _LEAST_GAIN * penalty * null_gain:
            groups[members[cut.in_first]] = groups.max() + 1
            uncut += [members[cut.in_first], members[~cut.in_first]]
    return groups


def _probe(weights: Floats, cells: Cells, clients: int, federation: Federation) -> _Gradients | None:
    """Ask each client for its gradient on its cells and on resamples of them. Return None if one does not answer."""
    jobs = [
        Job(f"probe {number}", weights, cells, settings=_ONE_GRADIENT, bootstrap=number > 0, everyone=True)
        for number in range(_PROBES)
    ]
    answers = list(federation.train_locally(jobs).values())
    if any(len(local.clients) < clients for local in answers):
        return None
    observed, *resampled = ((local.weights - weights)[:, federation.trainable] for local in answers)
    noise = np.array(resampled) - observed
    whitened = _whitened(np.array([observed, *noise[:_RESAMPLES]]), np.concatenate(noise[_RESAMPLES:]))
    return _Gradients(observed=whitened[0], nulls=whitened[1:])


def _whitened(points: Floats, noise: Floats) -> Floats:
    """Shrink the noise's strongest principal components to its median variance, or they would hide all else."""
    noise = noise[:: len(noise) // _MOST_NOISE_ROWS + 1]
    variances, vectors = np.linalg.eigh(noise @ noise.T)
    typical = max(np.median(variances), _LEAST_RELATIVE_VARIANCE * variances[-1], _TINY)
    is_strong = variances > typical
    components = (vectors[:, is_strong] / np.sqrt(variances[is_strong])).T @ noise
    shrinkage = 1 - np.sqrt(typical / variances[is_strong])
    return points - (points @ components.T * shrinkage) @ components


def _two_means(points: Floats) -> _Cut:
    """Cut the points by Lloyd's algorithm, started from the one furthest out and the one furthest from that."""
    first = points[np.sum((points - points.mean(axis=0)) ** 2, axis=1).argmax()]
    second = points[np.sum((points - first) ** 2, axis=1).argmax()]
    for _ in range(_TWO_MEANS_ITERATIONS):
        in_first = (points - (first + second) / 2) @ (first - second) > 0
        if in_first.all() or not in_first.any():
            return _Cut(in_first, 0.0)
        first = points[in_first].mean(axis=0)
        second = points[~in_first].mean(axis=0)
    return _Cut(in_first, float(np.sum((first - second) ** 2) * in_first.sum() * (~in_first).mean()))
