"""Which of the clients that drift at one step have drifted alike."""

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.federation import Cells, Federation, Job

_RESAMPLES = 4
_APART = 3.0  # how many times as much as on pure sampling noise a cut must gain
_MOST_VALUES = 150_000_000


def groups_of(weights: Floats, cells: Cells, most: int, federation: Federation, wary: bool = False) -> Ints:
    """A group for each client of these cells, in rising order, by its gradient at these weights.

    The gradient's sampling noise is measured by the bootstrap. A group is cut in two for as long as that gains
    much more than the same cut does on the noise alone. Among few clients that gain varies widely by chance, so
    where no alarm speaks for a change, be ``wary``, and ask for more.
    """
    count = len(np.unique(cells.client))
    if count == 1 or most == 1 or count * len(weights) * 9 > _MOST_VALUES:
        return np.zeros(count, np.int64)
    settings = {"optimizer": "sgd", "lr": 1.0, "momentum": 0.0, "weight_decay": 0.0, "local_steps": 1, "batch": 2000}
    jobs = [
        Job(f"probe {n}", weights, cells, settings=settings, bootstrap=n > 0, everyone=True)
        for n in range(1 + 2 * _RESAMPLES)
    ]
    found = list(federation.train_locally(jobs).values())
    groups = np.zeros(count, np.int64)
    if any(len(local.clients) < count for local in found):  # a site did not answer
        return groups
    gradients, *resampled = ((local.weights - weights)[:, federation.trainable] for local in found)
    noise = np.array(resampled) - gradients
    gradients, *nulls = _whitened(np.array([gradients, *noise[:_RESAMPLES]]), np.concatenate(noise[_RESAMPLES:]))
    waiting = [np.arange(count)]
    while waiting and groups.max() + 1 < most:
        members = waiting.pop(0)
        half, gain = _halves(gradients[members])
        if gain > _APART * (1 + wary * 8 / len(members) ** 2) * np.mean([_halves(own[members])[1] for own in nulls]):
            groups[members[half]] = groups.max() + 1
            waiting += members[half], members[~half]
    return groups


def _whitened(points: Floats, noise: Floats) -> Floats:
    """Shrink the directions in which the noise is strongest, which would otherwise hide all else."""
    noise = noise[:: len(noise) // 100 + 1]
    variances, vectors = np.linalg.eigh(noise @ noise.T)
    strong = variances > (usual := max(np.median(variances), 1e-6 * variances[-1], 1e-30))
    axes = (vectors[:, strong] / np.sqrt(variances[strong])).T @ noise
    return points - (points @ axes.T * (1 - np.sqrt(usual / variances[strong]))) @ axes


def _halves(points: Floats) -> tuple[Flags, float]:
    """Two-means, started from the point that lies furthest out; and by how much it lowers the sum of squares."""
    first = points[np.sum((points - points.mean(axis=0)) ** 2, axis=1).argmax()]
    second = points[np.sum((points - first) ** 2, axis=1).argmax()]
    for _ in range(5):
        half = (points - (first + second) / 2) @ (first - second) > 0
        if half.all() or not half.any():
            return half, 0.0
        first, second = points[half].mean(axis=0), points[~half].mean(axis=0)
    return half, float(np.sum((first - second) ** 2) * half.sum() * (~half).mean())
