"""A client's cells as a time series with known noise, in which any two ranges of cells can be compared."""

import copy
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import chdtri

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.diagnosis.criteria import Criteria
from driftfed.diagnosis.noise import Noise
from driftfed.diagnosis.numerics import TINY, cumulative
from driftfed.diagnosis.summaries import CellRange, CellSummaries

LONG_SERIES = 40  # From this many cells on, one or two odd cells are outliers, and no concept.
LONG_SEGMENT = 3  # the fewest cells of a concept in such a series
CLEAR_MOVE = 3.0  # the z from which a term takes part in a change that has been found
STILL_SIGNIFICANT = 0.92  # A point that has been moved to its best place may fall a little short of where it was found.

_MEDIAN_CELLS = 5
_OUTLIER_DEVIATIONS = 3
_LARGEST_LOCAL_SQUARE = 30.0
_PRIOR_DIFFERENCES = 3.0  # A window's own noise is drawn toward the client's, as if by so many differences.
_PERMUTATION_SHARE = 0.6
_LONG_TRANSITION = 8  # cells
_LEAST_OTHER_MOVE = 0.2  # of a term that cannot set off a change by itself
_NEARLY_BEST = 0.8
_LEADING_SHARE = 0.4  # of the largest z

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


class TermEstimate(NamedTuple):
    """A mean of each term or a difference of two, and its variance."""

    value: Floats
    variance: Floats

    @property
    def z(self) -> Floats:
        return self.value / np.sqrt(self.variance)


class CellProgress(NamedTuple):
    """How far each cell lies from the old concept (0) to the new (1), and the inverse of that estimate's variance."""

    shares: Floats
    precisions: Floats


class TermSeries:
    """One client's terms. Cumulative sums give any range's mean in constant time."""

    def __init__(self, cells: CellSummaries, noise: Noise, criteria: Criteria, false_alarm_rate: float) -> None:
        self.steps = cells.steps
        self.weights = cells.weights
        self.critical_values = criteria.critical_values(false_alarm_rate, len(self)).astype(np.float32)
        self.least_moves = (criteria.least_moves * cells.deviations).astype(np.float32)
        self.is_label = criteria.of_kind("label")
        self._is_linear = criteria.of_kind("label", "input", "mean", "product", "slope")
        self._variances = (noise.inflation * noise.unit).astype(np.float32)
        cell_variances = self._variances[0] / cells.weights.clip(TINY)
        self.means = _without_outliers(cells, cell_variances) if len(self) >= LONG_SERIES else cells.means
        self._rows = cumulative(cells.weights)
        self._sums = cumulative(cells.weights * self.means)
        self._squares = cumulative(cells.weights * (cells.scatter + self.means**2))
        differences = np.diff(cells.means, axis=0) ** 2 / (cell_variances[1:] + cell_variances[:-1])
        self._differences = cumulative(differences.clip(max=_LARGEST_LOCAL_SQUARE))

    def __len__(self) -> int:
        return len(self.steps)

    def of_terms(self, terms: Flags) -> "TermSeries":
        """Return the series of only some of the terms."""
        chosen = copy.copy(self)
        vars(chosen).update({name: each[..., terms] for name, each in vars(self).items() if name != "steps"})
        return chosen

    def mean(self, start: Positions, stop: Positions) -> TermEstimate:
        """Return the mean of the cells from ``start`` up to ``stop``. Cells that differ more than usual widen it."""
        rows = (self._rows[stop] - self._rows[start]).clip(TINY)
        lengths = np.asarray(stop - start, np.float32)[..., None]
        local = self._differences[stop - 1] - self._differences[start] + _PRIOR_DIFFERENCES
        local /= lengths - 1 + _PRIOR_DIFFERENCES
        doublings = np.log2(lengths)
        below = doublings[..., 0].astype(np.int64)
        variance = self._variances[below] + doublings % 1 * (self._variances[below + 1] - self._variances[below])
        value = (self._sums[stop] - self._sums[start]) / rows * (rows > 0.5)
        return TermEstimate(value, variance * local.clip(1) / rows)

    def move(self, start: Positions, stop: Positions, resume: Positions, end: Positions) -> TermEstimate:
        """Return the mean of one window less that of an earlier one.

        Its variance is at least about that of a permutation test, which holds even for terms that are rarely nonzero.
        """
        before = self.mean(start, stop)
        after = self.mean(resume, end)
        rows_before = (self._rows[stop] - self._rows[start]).clip(TINY)
        rows_after = (self._rows[end] - self._rows[resume]).clip(TINY)
        squares = self._squares[stop] - self._squares[start] + self._squares[end] - self._squares[resume]
        squares -= (rows_before * before.value + rows_after * after.value) ** 2 / (rows_before + rows_after)
        permutation = _PERMUTATION_SHARE * squares / rows_before / rows_after
        return TermEstimate(after.value - before.value, np.maximum(before.variance + after.variance, permutation))

    def term_strengths(self, move: TermEstimate) -> Floats:
        """Return each term's evidence of a change. Above 1 it is significant and large."""
        return np.abs(move.z) / self.critical_values * (np.abs(move.value) > self.least_moves)

    def sizeable_z(self, move: TermEstimate) -> Floats:
        """Return the z of each term in a change that is known, or 0 if the term moves too little to tell of."""
        least = np.where(np.isfinite(self.least_moves), self.least_moves / 2, _LEAST_OTHER_MOVE)
        return move.z * (np.abs(move.value) > least)

    def strength(self, start: Positions, stop: Positions, resume: Positions, end: Positions) -> Floats:
        """Return the strongest term's evidence of a change between two windows."""
        return self.term_strengths(self.move(start, stop, resume, end)).max(axis=-1)

    def focus(self, windows: Windows) -> tuple[Windows, float]:
        """Return the widest part of the windows that shows a change nearly best, and the best one's strength.

        Where a series wanders, its far cells only blur a change.
        """
        widths = 2 ** np.arange(max(windows.before.length, windows.after.length).bit_length() + 1)
        starts = np.maximum(windows.stop - widths, windows.start)
        ends = np.minimum(windows.resume + widths, windows.end)
        stops = np.full_like(starts, windows.stop)
        strengths = self.strength(starts, stops, stops + windows.between.length, ends)
        best = np.flatnonzero(strengths >= _NEARLY_BEST * strengths.max())[-1]
        return windows._replace(start=int(starts[best]), end=int(ends[best])), float(strengths.max())

    def leading_terms(self, move: TermEstimate) -> Flags:
        """Flag the terms that show a change best. There is at least one."""
        z = np.abs(move.z) * np.isfinite(self.least_moves)
        return z >= min(max(CLEAR_MOVE, _LEADING_SHARE * z.max()), z.max())

    def progress(self, windows: Windows) -> CellProgress:
        """Place each cell from ``start`` to ``end`` on the line between the means of the two windows.

        The terms are correlated, so the precision is read from how much the places of neighbouring cells differ.
        """
        move = self.move(*windows)
        terms = self.leading_terms(move)
        # Other terms may show a change sooner, but only linear ones go on moving for as long as it does.
        linear_move = move._replace(value=move.value * self._is_linear)
        if windows.between.length >= _LONG_TRANSITION and np.abs(linear_move.z).max() > 2 * CLEAR_MOVE:
            terms = self.leading_terms(linear_move)
        cells = slice(windows.start, windows.end)
        weighted = self.weights[cells, terms] * (move.value / self._variances[0])[terms]
        precisions = (weighted @ move.value[terms]).clip(TINY)
        offsets = self.means[cells, terms] - self.mean(*windows.before).value[terms]
        shares = (offsets * weighted).sum(axis=1) / precisions
        squares = np.diff(shares) ** 2 / (1 / precisions[1:] + 1 / precisions[:-1])
        redundancy = np.clip(np.median(squares) / chdtri(1, 0.5), 1, terms.sum())
        return CellProgress(shares.astype(np.float64), precisions.astype(np.float64) / redundancy)


def _without_outliers(cells: CellSummaries, variances: Floats) -> Floats:
    """Draw each cell toward the running median, which keeps a step as it is (Hampel's filter)."""
    medians = median_filter(cells.means, (_MEDIAN_CELLS, 1), mode="mirror")
    reach = _OUTLIER_DEVIATIONS * np.sqrt(variances)
    return cells.means.clip(medians - reach, medians + reach)
