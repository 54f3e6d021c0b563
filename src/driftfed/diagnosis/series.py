"""A client's cells as a series whose noise is known, and the points at which its mean changes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import chdtri

from driftfed._support.arrays import Floats, bounds_of
from driftfed.diagnosis.sites import Cells

_MOST_CORRELATION = 0.9
_TAILS = 30
_NEARBY = 13  # cells
_JUMP = 3.3  # standard deviations


class Noise(NamedTuple):
    """How cell means vary when nothing changes: along which axes they are uncorrelated, and their memory on each."""

    axes: Floats  # scaled so that a cell of n samples has the variance 1 / n along each
    correlation: Floats  # from one step to the next
    excess: Floats  # how many samples are worth one independent one, less 1


def _calm_differences(clients: Sequence[Cells], group: slice) -> tuple[Floats, Floats]:
    """Differences between cells one and two apart, in units of sampling noise, but for those across a jump."""

    def differences(cells: Cells, lag: int) -> Floats:
        means, sizes = cells.scores[:, group] / cells.sizes[:, None], cells.sizes
        return (means[lag:] - means[:-lag]) / np.sqrt(1 / sizes[lag:] + 1 / sizes[:-lag])[:, None]

    near, far = (np.concatenate([differences(cells, lag) for cells in clients]) for lag in (1, 2))
    along = np.square(near @ np.linalg.eigh(near.T @ near)[1][:, -3:])  # jumps stand out on the widest axes
    calm = (along < _JUMP**2 * (np.quantile(along, 0.4, axis=0) / chdtri(1, 0.6)).clip(1)).all(axis=1)
    squares, width = np.square(near).sum(axis=1), near.shape[1]
    excess = max(np.quantile(squares, 0.4) / chdtri(width, 0.6), 1)
    freedom = width if excess < 1.5 else min(width, 3)  # dependent rows put most of the noise on a few axes
    calm &= squares < excess * width * chdtri(freedom, 0.001) / freedom
    pairs = np.split(calm, np.cumsum([len(cells.steps) - 1 for cells in clients])[:-1])
    return near[calm], far[np.concatenate([own[1:] & own[:-1] for own in pairs])]


def measure_noise(clients: Sequence[Cells], groups: Sequence[slice]) -> Noise:
    """From neighbouring cells, which few changes separate. It is never taken to be less than that of sampling."""
    width = groups[-1].stop
    axes, (correlation, excess) = np.zeros((width, width)), np.zeros((2, width))
    for group in groups:
        near, far = _calm_differences(clients, group)
        size = near.shape[1]
        usual = np.square(near).sum() / near.size if near.size else 1.0
        variances, vectors = np.linalg.eigh((near.T @ near + size * usual * np.eye(size)) / (len(near) + size))
        if len(far) >= 8:
            # For a first-order autoregression, the two variances are in the ratio of 1 + correlation to 1.
            further = np.square(far @ vectors).mean(axis=0)
            ratios = (further * len(far) + size * further.mean()) / (len(far) + size) / variances.clip(max(usual, 1e-9))
            correlation[group] = (
                np.maximum(ratios, further.mean() / max(usual, 1e-9)) - 1 + 1 / np.sqrt(len(far))
            ).clip(0, _MOST_CORRELATION)
        variances = variances.clip(max(1, usual)) / (1 - correlation[group])
        axes[group, group], excess[group] = vectors / np.sqrt(variances), variances - 1
    return Noise(axes, correlation, excess)


class Series:
    """Sums of scores by cell, from which any two runs of cells can be compared."""

    def __init__(self, cells: Cells, noise: Noise, groups: Sequence[slice]) -> None:
        self.steps, self.sizes, self.groups = cells.steps, cells.sizes, groups
        self.widths, self._edges = np.array([g.stop - g.start for g in groups]), [group.start for group in groups]
        self.sums = cells.scores @ noise.axes
        means = self.sums / self.sizes[:, None]
        jumps = (
            np.diff(means, axis=0) ** 2 / (1 / self.sizes[1:] + 1 / self.sizes[:-1])[:, None] / (1 - noise.correlation)
        )
        self._counts, self._totals = (
            bounds_of(self.sizes),
            np.vstack([np.zeros(len(noise.axes)), self.sums.cumsum(axis=0)]),
        )
        within = cells.scatter - np.add.reduceat(cells.scores**2, self._edges, axis=1) / self.sizes[:, None]
        within /= self.widths
        if len(jumps) >= _NEARBY:  # this client, or this period, may be noisier than the rest
            nearby = median_filter(np.add.reduceat(jumps, self._edges, axis=1), (_NEARBY, 1)) / self.widths
            within = np.maximum(within, np.vstack([nearby[:1], nearby]) * self.sizes[:, None])
        self._scatter = np.vstack([np.zeros(len(groups)), within.cumsum(axis=0)])
        self._excess, self._products, self._inputs = noise.excess, cells.products, 1 + self.widths[1]
        lengths, rho = np.arange(1, len(self) + 2)[:, None], noise.correlation
        self._inflation = (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**lengths) / (lengths * (1 - rho) ** 2)

    def __len__(self) -> int:
        return len(self.steps)

    def mean(self, start: Any, stop: Any) -> tuple[Floats, Floats]:
        """The mean of a run of cells, or of each of several, and its variance."""
        count = np.expand_dims(self._counts[stop] - self._counts[start], -1)
        spread = ((self._scatter[stop] - self._scatter[start]) / count).clip(1).repeat(self.widths, axis=-1)
        variance = self._inflation[stop - start - 1] * spread / count
        # A mean of few independent samples has heavier tails than a Gaussian, which a wider one allows for.
        return (self._totals[stop] - self._totals[start]) / count, variance * (1 + _TAILS * self._excess * variance)

    def contrast(self, start: Any, stop: Any, resume: Any, end: Any) -> Floats:
        """For each group, the chi-squared statistic of the difference between two runs."""
        (first, variance), (second, other) = self.mean(start, stop), self.mean(resume, end)
        return np.add.reduceat((second - first) ** 2 / (variance + other), self._edges, axis=-1)

    def _fit(self, start: int, stop: int) -> tuple[Floats, float]:
        """Least squares of the classes on the inputs, and its sum of squared residuals."""
        products, n = self._products[start:stop].sum(axis=0, dtype=np.float64), self._inputs
        weights = np.linalg.solve(products[:n, :n] + np.eye(n), products[:n, n:])
        return weights, float(np.trace(products[n:, n:]) - np.sum(weights * products[:n, n:]))

    def _residual_variance(self, squares: float, *edges: int) -> float:
        count = np.diff(self._counts[list(edges)])[::2].sum() - 2 * self._inputs
        return max(squares / max(count, 1) / self.widths[0], 1e-4)

    def conflict(self, start: int, at: int, end: int) -> float:
        """Chow's statistic: how much better two linear models fit than one. Moving inputs leave it low."""
        apart = self._fit(start, at)[1] + self._fit(at, end)[1]
        return (self._fit(start, end)[1] - apart) / self._residual_variance(apart, start, at, at, end)

    def refitted(self, start: int, stop: int, resume: int, end: int) -> tuple[Floats, Floats]:
        """How far each cell's classes lie from the old linear model toward the new, and the precision of that."""
        (old, before), (new, after), n = self._fit(start, stop), self._fit(resume, end), self._inputs
        inputs, classes = self._products[start:end, :n, :n], self._products[start:end, :n, n:]
        reach = np.sum((inputs @ (new - old)) * (new - old), axis=(1, 2)).clip(1e-9)
        variance = self._residual_variance(before + after, start, stop, resume, end)
        return np.sum((classes - inputs @ old) * (new - old), axis=(1, 2)) / reach, reach / variance

    def change_points(self, rate: float) -> list[int]:
        """Where new segments start. ``rate`` is the chance allowed for a false one."""
        limits = chdtri(self.widths, rate / (len(self.groups) * 2 * len(self)))
        least, points, waiting = 1 + (len(self) >= 40), [0, len(self)], [(0, len(self))]

        def strength(start: Any, at: Any, end: Any) -> Floats:
            return ((self.contrast(start, at, at, end) - self.widths) / (limits - self.widths)).max(axis=-1)

        @cache
        def confirmed(start: int, at: int, end: int) -> float:
            # Residuals are of one model for all time. Where that is wrong, moving inputs look like a moving boundary.
            contrast = self.contrast(start, at, at, end)
            contrast[-1] = min(contrast[-1], self.conflict(start, at, end) / (1 + self._excess[self.groups[-1]].mean()))
            return float(((contrast - self.widths) / (limits - self.widths)).max())

        while waiting:  # the narrowest window that shows a change is the least likely to hold two
            low, high = waiting.pop()
            at = np.arange(low + least, high - least + 1)
            for window in (least << power for power in range((high - low).bit_length()) if len(at)):
                if (found := strength(np.maximum(at - window, low), at, np.minimum(at + window, high))).max() > 1:
                    points.append(point := int(at[found.argmax()]))
                    waiting += (low, point), (point, high)
                    break
        points.sort()
        for _ in range(2):
            for i in range(1, len(points) - 1):
                at = np.arange(points[i - 1] + least, points[i + 1] - least + 1)
                points[i] = int(
                    at[strength(np.full_like(at, points[i - 1]), at, np.full_like(at, points[i + 1])).argmax()]
                )
            while (left := [confirmed(*points[i : i + 3]) for i in range(len(points) - 2)]) and min(left) <= 1:
                del points[1 + left.index(min(left))]
        return points[1:-1]


def pooled(clients: Sequence[Cells]) -> Cells:
    """These clients' cells as if they were one client's."""
    steps, *columns = map(np.concatenate, zip(*clients, strict=True))
    order = np.argsort(steps, kind="stable")
    distinct, starts = np.unique(steps[order], return_index=True)
    return Cells(distinct, *(np.add.reduceat(column[order], starts) for column in columns))
