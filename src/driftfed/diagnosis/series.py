"""A client's cells as a time series with known noise, in which any two ranges of cells can be compared."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed.diagnosis.clients.basis import PRIOR, VIRTUAL, TermGroups
from driftfed.diagnosis.clients.summaries import CellRange, CellSummaries
from driftfed.diagnosis.noise import NoiseModel, squared_differences
from driftfed.diagnosis.numerics import TINY

_LOCAL_NOISE_CELLS = 13  # the width of a running median, which a few changes within it do not move
_HEAVY_TAILS = 30  # how much a mean of few independent samples is widened, since its tails are not Gaussian
_LEAST_RESIDUAL_VARIANCE = 1e-4  # so that a perfect fit does not make every difference significant
_LEAST_SQUARED_DISTANCE = 1e-9

Positions = int | Ints  # one position among a client's cells, or several at once


class Windows(NamedTuple):
    """The settled cells before a transition, ``[start, stop)``, and those after it, ``[resume, end)``.

    The cells in between are in transition. An abrupt change has none.
    """

    start: int
    stop: int
    resume: int
    end: int

    @property
    def before(self) -> CellRange:
        return CellRange(self.start, self.stop)

    @property
    def between(self) -> CellRange:
        return CellRange(self.stop, self.resume)

    @property
    def after(self) -> CellRange:
        return CellRange(self.resume, self.end)

    @property
    def midway(self) -> CellRange:
        """The middle fifth of the cells in transition."""
        margin = self.between.length * 2 // 5
        return CellRange(self.stop + margin, self.resume - margin)

    @property
    def is_slow(self) -> bool:
        return self.resume > self.stop


class MeanScores(NamedTuple):
    """The mean score along each axis of the noise model, and the variance of that mean."""

    value: Floats
    variance: Floats


class CellProgress(NamedTuple):
    """How far each cell lies from the old concept (0) to the new (1), and the inverse of that estimate's variance."""

    shares: Floats
    precisions: Floats


class _LinearFit(NamedTuple):
    weights: Floats
    squared_error: float


class ScoreSeries:
    """One client's scores along the axes of a noise model. Cumulative sums give any range's mean in constant time."""

    def __init__(self, cells: CellSummaries, noise: NoiseModel, groups: TermGroups) -> None:
        self.steps = cells.steps
        self.sizes = cells.sizes
        self.score_sums = cells.score_sums @ noise.axes
        self.degrees_of_freedom = np.array([group.stop - group.start for group in groups])
        self._groups = groups
        self._excess_variance = noise.excess_variance
        self._gram_matrices = cells.gram_matrices
        self._regressors = 1 + self.degrees_of_freedom[VIRTUAL]  # a constant and the input terms
        self._cumulative_sizes = bounds_of(self.sizes)
        self._cumulative_scores = _cumulative(self.score_sums)
        self._cumulative_scatter = _cumulative(self._scatter(cells, noise))
        self._inflation = _variance_inflation(noise.autocorrelation, len(self) + 1)

    def __len__(self) -> int:
        return len(self.steps)

    def sample_count(self, start: Positions, stop: Positions) -> Ints:
        """Return the number of samples in the cells from ``start`` up to ``stop``."""
        return self._cumulative_sizes[stop] - self._cumulative_sizes[start]

    def mean(self, start: Positions, stop: Positions) -> MeanScores:
        """Return the mean scores of the cells from ``start`` up to ``stop``."""
        count = np.expand_dims(self.sample_count(start, stop), -1)
        value = (self._cumulative_scores[stop] - self._cumulative_scores[start]) / count
        group_variances = ((self._cumulative_scatter[stop] - self._cumulative_scatter[start]) / count).clip(1)
        sample_variances = group_variances.repeat(self.degrees_of_freedom, axis=-1)
        variance = self._inflation[stop - start - 1] * sample_variances / count
        return MeanScores(value, variance * (1 + _HEAVY_TAILS * self._excess_variance * variance))

    def chi_squared(self, start: Positions, stop: Positions, resume: Positions, end: Positions) -> Floats:
        """Return each group's Wald statistic between two windows: the sum over its axes of (m2 - m1)^2 / (v1 + v2)."""
        before = self.mean(start, stop)
        after = self.mean(resume, end)
        return self._sum_by_group((after.value - before.value) ** 2 / (before.variance + after.variance))

    def chow_statistic(self, start: int, split: int, end: int) -> float:
        """Return how much better a linear model on each side of ``split`` fits the classes than one model for both.

        This is the chi-squared form of the test of Chow (1960), (RSS - RSS1 - RSS2) / s^2, over the design effect of
        dependent rows. A move of the inputs alone leaves it low.
        """
        separate_error = self._fit(start, split).squared_error + self._fit(split, end).squared_error
        gain = self._fit(start, end).squared_error - separate_error
        residual_variance = self._residual_variance(separate_error, Windows(start, split, split, end))
        design_effect = 1 + self._excess_variance[self._groups.real].mean()
        return gain / residual_variance / design_effect

    def progress_of_boundary(self, windows: Windows) -> CellProgress:
        """Place each cell from ``start`` to ``end`` between the linear models of the two windows.

        A cell's share is the s for which the weights old + s (new - old) fit its classes best.
        """
        old = self._fit(*windows.before)
        new = self._fit(*windows.after)
        move = new.weights - old.weights
        gram, cross, _ = self._blocks(self._gram_matrices[windows.start : windows.end])
        squared_distances = np.sum((gram @ move) * move, axis=(1, 2)).clip(_LEAST_SQUARED_DISTANCE)
        shares = np.sum((cross - gram @ old.weights) * move, axis=(1, 2)) / squared_distances
        residual_variance = self._residual_variance(old.squared_error + new.squared_error, windows)
        return CellProgress(shares, squared_distances / residual_variance)

    def progress_of_mean(self, windows: Windows) -> CellProgress:
        """Place each cell from ``start`` to ``end`` on the line between the mean scores of the two windows."""
        old = self.mean(*windows.before)
        new = self.mean(*windows.after)
        move = new.value - old.value
        sample_variances = (
            old.variance * self.sample_count(*windows.before) + new.variance * self.sample_count(*windows.after)
        ) / 2
        discriminant = move / sample_variances
        squared_distance = max(float(move @ discriminant), TINY)
        cells = slice(windows.start, windows.end)
        offsets = self.score_sums[cells] / self.sizes[cells, None] - old.value
        return CellProgress(offsets @ discriminant / squared_distance, self.sizes[cells] * squared_distance)

    def _sum_by_group(self, values: Floats) -> Floats:
        return np.add.reduceat(values, [group.start for group in self._groups], axis=-1)

    def _scatter(self, cells: CellSummaries, noise: NoiseModel) -> Floats:
        """Return each cell's sum of squares about its own mean, averaged over the scores of each group.

        It is raised where nearby cells differ by more, since a client or a period may be noisier than the rest.
        """
        sizes = self.sizes[:, None]
        within_cells = (cells.score_squares - self._sum_by_group(cells.score_sums**2) / sizes) / self.degrees_of_freedom
        if len(self) <= _LOCAL_NOISE_CELLS:
            return within_cells
        squares = squared_differences(self.score_sums, self.sizes) / (1 - noise.autocorrelation)
        local_variances = median_filter(self._sum_by_group(squares), (_LOCAL_NOISE_CELLS, 1)) / self.degrees_of_freedom
        for_each_cell = np.vstack([local_variances[:1], local_variances])  # the first cell has no difference of its own
        return np.maximum(within_cells, for_each_cell * sizes)

    def _blocks(self, matrices: Floats) -> tuple[Floats, Floats, Floats]:
        """Split Gram matrices into X'X, X'Y and Y'Y, with X the regressors and Y the class contrasts."""
        x = slice(self._regressors)
        y = slice(self._regressors, None)
        return matrices[..., x, x], matrices[..., x, y], matrices[..., y, y]

    def _fit(self, start: int, stop: int) -> _LinearFit:
        """Fit the class contrasts to the input terms of these cells by ridge regression."""
        gram, cross, target_gram = self._blocks(self._gram_matrices[start:stop].sum(axis=0, dtype=np.float64))
        weights = np.linalg.solve(gram + np.eye(self._regressors), cross)
        return _LinearFit(weights, float(np.trace(target_gram) - np.sum(weights * cross)))

    def _residual_variance(self, squared_error: float, windows: Windows) -> float:
        """Return the variance of one residual, given the total squared error of a separate fit to each window."""
        samples = self.sample_count(*windows.before) + self.sample_count(*windows.after)
        residual_degrees = max(int(samples - 2 * self._regressors), 1)
        return max(squared_error / residual_degrees / self.degrees_of_freedom[PRIOR], _LEAST_RESIDUAL_VARIANCE)


def _cumulative(values: Floats) -> Floats:
    """Return the cumulative sums of the rows, starting with a row of zeros."""
    return np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])


def _variance_inflation(autocorrelation: Floats, longest: int) -> Floats:
    """Return how many times autocorrelation r inflates the variance of a mean of n cells, with a row for each n from 1.

    For an AR(1) process that is (1 + r) / (1 - r) - 2 r (1 - r^n) / (n (1 - r)^2).
    """
    r = autocorrelation
    n = np.arange(1, longest + 1)[:, None]
    return (1 + r) / (1 - r) - 2 * r * (1 - r**n) / (n * (1 - r) ** 2)
