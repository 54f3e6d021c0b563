"""What shows across segments and clients: concepts, lasting differences and cycles."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import chdtri

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.sites import Cells

_SAME = 0.1  # two segments are one concept if their squared distance is below this share of a usual change's
_LEAST_DIFFERENCE = 0.02


def cell_noise(clients: Sequence[Cells]) -> Floats:
    """For each of the common sums, the variance of one sample, as the differences of neighbouring cells show it."""
    jumps = np.concatenate(
        [
            np.diff(c.sums / c.sizes[:, None], axis=0) ** 2 / (1 / c.sizes[1:] + 1 / c.sizes[:-1])[:, None]
            for c in clients
        ]
    )
    return np.median(jumps, axis=0).clip(0.01) / chdtri(1, 0.5) if len(jumps) else np.ones(jumps.shape[1])


def group_segments(means: Floats, sizes: Ints, noise: Floats, follows: Ints) -> Ints:
    """A concept for each segment. ``follows`` gives the one before it at its client, or -1.

    The largest segment that is left starts a concept, and takes all that are as near as noise or tolerance allow.
    """
    later = np.flatnonzero(follows >= 0)
    jumps = np.square(means[later] - means[follows[later]]).sum(axis=1)
    tolerance = _SAME * float(np.median(jumps)) if len(later) else _LEAST_DIFFERENCE
    bound, concepts = noise.sum() + 4 * np.sqrt(2 * noise @ noise), np.full(len(means), -1)
    for leader in np.argsort(-sizes, kind="stable").tolist():
        if concepts[leader] < 0:
            near = np.square(means - means[leader]).sum(axis=1) < tolerance + bound * (1 / sizes + 1 / sizes[leader])
            concepts[near & (concepts < 0)] = concepts.max() + 1
    for segment in later[concepts[later] == concepts[follows[later]]].tolist():  # a change was found between them
        if concepts[segment] == concepts[follows[segment]]:
            concepts[segment] = concepts.max() + 1
    return concepts


def lasting_differences(clients: Sequence[Cells], groups: Mapping[str, slice], noise: Floats, steps: int) -> list[str]:
    """The groups of terms in which the same clients stand apart, in the same way, both early and late.

    Early and late are independent, so the product of a client's two offsets is 0 on average unless they last.
    """
    totals, counts = np.zeros((steps, len(noise))), np.zeros(steps)
    for cells in clients:
        totals[cells.steps] += cells.sums
        counts[cells.steps] += cells.sizes
    offsets, sizes = [], []
    for cells in (cells for cells in clients if len(cells.steps) >= 2):
        apart = cells.sums - totals[cells.steps] * (cells.sizes / counts[cells.steps])[:, None]
        ends = slice(length := max(len(apart) // 10, 1)), slice(-length, None)
        sizes.append([cells.sizes[end].sum() for end in ends])
        offsets.append([apart[end].sum(axis=0) / size for end, size in zip(ends, sizes[-1], strict=True)])
    if len(offsets) < 2:
        return []
    early, late = np.array(offsets).transpose(1, 0, 2)
    found = []
    for form, group in groups.items():
        products = (early * late)[:, group] / noise[group].mean()
        doubt = (
            np.sqrt(np.sum((early**2).sum(axis=0)[group] * (late**2).sum(axis=0)[group]) / len(early))
            / noise[group].mean()
        )
        sampled = np.sqrt(products.shape[1] * np.sum(1 / np.prod(sizes, axis=1)))
        if products.sum() > max(5 * sampled, min(3, 0.7 * np.sqrt(len(early))) * doubt, 0.002 * len(early)):
            found.append(form)
    return found


def cycle_of(clients: Sequence[Cells], steps: int) -> float | None:
    """The length in steps of a cycle that the data goes through at least two and a half times, if there is one."""
    if steps < 16:
        return None
    power = np.zeros(4 * steps + 1)
    for cells in clients[:: len(clients) // 100 + 1]:
        series = np.zeros((steps, cells.scores.shape[1]))
        series[cells.steps] = cells.scores / np.sqrt(cells.sizes)[:, None]
        power += np.square(np.abs(np.fft.rfft(series, 8 * steps, axis=0))).sum(axis=1)
    best, cycles = None, np.arange(len(power)) / 8  # in the whole stream
    peaks = np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]) & (cycles[1:-1] >= 2.5)) + 1
    for peak in peaks[np.argsort(-power[peaks])][:1]:
        gap = cycles - cycles[peak]
        sides = [power[(sign * gap >= 1) & (sign * gap <= max(2, cycles[peak] / 2))] for sign in (-1, 1)]
        stands_out = power[peak] > 5 * max(np.median(side) for side in sides if len(side))
        if stands_out and power[np.abs(gap) < 1].sum() > 0.05 * power.sum():
            best = float(steps / cycles[peak])
    return best
