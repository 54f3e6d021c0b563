"""Standardising and imputing numbers, from moments that sites can send, and without looking ahead."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints, run_bounds
from driftfed._support.stored import Stored
from driftfed.streams.transforms.base import Fit, Period
from driftfed.streams.transforms.outliers import BINS, histogram, inlier_range

LATE_VALUES = 100  # that a column needs if the warm-up could not fit it
LINEAR_RANGE = 4.0  # standard deviations beyond which a feature grows only logarithmically
_SWAMPED = 2  # outliers are left out if they make the standard deviation over so many times as large
_WAITING = -1


class Moments(Stored):
    """The sums that scale and impute one numeric column."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # the sum of squared deviations from the mean
    binary: bool = True  # whether every value was 0 or 1
    since: int | None = None  # the first step to which they apply; None while they are still being gathered
    outliers: int = 0  # the number of values that were left out

    @property
    def spread(self) -> float:
        """The standard deviation."""
        return (self.squares / self.count) ** 0.5 if self.count else 0.0


class Scaling(Stored):
    """How some numeric columns become features.

    A column that varies during the warm-up is fitted on that. Any other is 0 until it has varied and given
    `LATE_VALUES` values, and its moments apply from the step after.
    """

    scale: bool  # if not, missing values are imputed and the rest are left as they are
    columns: tuple[Moments, ...]
    robust: bool = True  # whether outliers are left out of the moments; in format 1 they were not

    @staticmethod
    def unfitted(columns: int, scale: bool = True) -> "Scaling":
        """Return the scaling of so many columns, before any value has been seen."""
        return Scaling(scale=scale, columns=(Moments(),) * columns)


class _Sums(NamedTuple):
    """The moments of several columns, as arrays."""

    counts: Ints
    means: Floats
    squares: Floats
    are_binary: Flags

    @staticmethod
    def of(values: Floats) -> "_Sums":
        values = np.asarray(values, np.float64, order="F")
        is_present = ~np.isnan(values)
        counts = is_present.sum(axis=0)
        means = np.nansum(values, axis=0) / np.maximum(counts, 1)
        squares = np.nansum((values - means) ** 2, axis=0)
        return _Sums(counts, means, squares, (~is_present | (values == 0) | (values == 1)).all(axis=0))

    def plus(self, other: "_Sums") -> "_Sums":
        """Return the moments of both sets of values together (Chan, Golub and LeVeque, 1979)."""
        gap = other.means - self.means
        counts = self.counts + other.counts
        share = other.counts / np.maximum(counts, 1)
        squares = self.squares + (other.squares + gap**2 * self.counts * share)
        return _Sums(counts, self.means + gap * share, squares, self.are_binary & other.are_binary)

    def where(self, chosen: Flags, other: "_Sums") -> "_Sums":
        """Return these moments for the chosen columns, and the other's for the rest."""
        return _Sums(*(np.where(chosen, mine, theirs) for mine, theirs in zip(self, other, strict=True)))

    def of_columns(self, columns: Ints) -> "_Sums":
        return _Sums(self.counts[columns], self.means[columns], self.squares[columns], self.are_binary[columns])

    def spreads(self) -> Floats:
        return np.sqrt(self.squares / np.maximum(self.counts, 1))

    def vary(self) -> Flags:
        """Return whether each column's values differ by more than rounding."""
        return self.spreads() > 1e-12 * np.abs(self.means)


def summarise_numbers(spans: Sequence[Floats], request: dict[str, Any]) -> list[dict[str, Any]]:
    """Answer a request of `fit_scaling`, given the values of its columns in each of its spans of steps."""
    min_rows = request.get("min_rows", 1)
    if "ranges" not in request:
        return [{"sums": tuple(_Sums.of(values)), "histogram": histogram(values, min_rows)} for values in spans]
    answers = []
    for values, (low, high) in zip(spans, request["ranges"], strict=True):
        is_outlier = (values < low) | (values > high)
        if min_rows > 1:  # Neither the outliers nor the rest may be so few that subtracting would isolate them.
            outliers = is_outlier.sum(axis=0)
            is_outlier &= np.minimum(outliers, (~np.isnan(values)).sum(axis=0) - outliers) >= min_rows
        answers.append({"sums": tuple(_Sums.of(np.where(is_outlier, np.nan, values)))})
    return answers


def fit_scaling(scaling: Scaling, period: Period) -> Fit[Scaling]:
    """Go on fitting over a period. A request names the ``columns`` and the ``spans`` of steps that it asks about."""
    fit = _ScalingFit(scaling, period.warm_up)
    start = period.start
    while start < period.stop and len(columns := fit.waiting_columns()):
        if start < period.warm_up:
            spans = [(start, period.warm_up)]
        else:
            spans = [(step, step + 1) for step in range(start, min(start + period.steps_per_request, period.stop))]
        request = {"columns": columns, "spans": spans}
        answers = yield request
        everything = _sums_by_span(answers)
        inliers = everything
        if scaling.robust and (ranges := _inlier_ranges(answers, len(columns))) is not None:
            inliers = _sums_by_span((yield request | {"ranges": ranges}))
        for (_, start), all_sums, inlier_sums in zip(spans, everything, inliers, strict=True):
            is_swamped = inlier_sums.vary() & (all_sums.spreads() > _SWAMPED * inlier_sums.spreads())
            sums = inlier_sums.where(is_swamped, all_sums)
            fit.add(columns, sums, outliers=all_sums.counts - sums.counts, next_step=start)
    return fit.result()


def _sums_by_span(answers: list[list[dict[str, Any]]]) -> list[_Sums]:
    """Add up the sites' moments."""
    totals = []
    for first, *others in zip(*answers, strict=True):
        total = _Sums(*first["sums"])
        for other in others:
            total = total.plus(_Sums(*other["sums"]))
        totals.append(total)
    return totals


def _inlier_ranges(answers: list[list[dict[str, Any]]], columns: int) -> Floats | None:
    """Return the lowest and highest inlier, shaped (spans, 2, columns), or None if the histograms show no outlier."""
    ranges = np.empty((len(answers[0]), 2, columns))
    ranges[:, 0] = -np.inf
    ranges[:, 1] = np.inf
    for span, of_sites in enumerate(zip(*answers, strict=True)):
        site_bins, site_counts = zip(*(answer["histogram"] for answer in of_sites), strict=True)
        bins, inverse = np.unique(np.concatenate(site_bins), return_inverse=True)
        counts = np.bincount(inverse, np.concatenate(site_counts)).astype(np.int64)
        bounds = run_bounds(bins // BINS)
        for position in np.flatnonzero(np.diff(bounds) > 1):
            of_column = slice(bounds[position], bounds[position + 1])
            if inliers := inlier_range(bins[of_column] % BINS, counts[of_column]):
                ranges[span, :, bins[of_column.start] // BINS] = inliers
    return ranges if np.isfinite(ranges).any() else None


class _ScalingFit:
    """A `Scaling` as arrays, while its moments are gathered."""

    def __init__(self, scaling: Scaling, warm_up: int) -> None:
        self._scaling = scaling
        self._warm_up = warm_up
        columns = scaling.columns
        self._sums = _Sums(
            np.array([column.count for column in columns], np.int64),
            np.array([column.mean for column in columns], np.float64),
            np.array([column.squares for column in columns], np.float64),
            np.array([column.binary for column in columns], np.bool_),
        )
        self._since = np.array([_WAITING if column.since is None else column.since for column in columns], np.int64)
        self._outliers = np.array([column.outliers for column in columns], np.int64)

    def waiting_columns(self) -> Ints:
        """Return the columns whose moments are not fixed yet."""
        return np.flatnonzero(self._since == _WAITING)

    def add(self, columns: Ints, sums: _Sums, outliers: Ints, next_step: int) -> None:
        """Take in these columns' moments up to ``next_step``, and fix those that are now good enough."""
        is_waiting = self._since[columns] == _WAITING
        before = self._sums.of_columns(columns)
        total = before.plus(sums).where(is_waiting, before)
        self._outliers[columns] += outliers * is_waiting

        is_usable = total.vary() if self._scaling.scale else total.counts > 0
        if next_step == self._warm_up:
            self._since[columns[is_waiting & is_usable]] = 0
        else:
            self._since[columns[is_waiting & is_usable & (total.counts >= LATE_VALUES)]] = next_step
        # A constant stretch counts as one value, or it would swamp the spread of those that follow.
        is_constant = is_waiting & ~is_usable
        total.counts[is_constant] = np.minimum(total.counts[is_constant], 1)
        total.squares[is_constant] = 0.0
        for array, values in zip(self._sums, total, strict=True):
            array[columns] = values

    def result(self) -> Scaling:
        """Return the scaling as it stands."""
        arrays = (*self._sums, self._since, self._outliers)
        columns = [
            Moments(
                count=count,
                mean=mean,
                squares=squares,
                binary=binary,
                since=None if since == _WAITING else since,
                outliers=outliers,
            )
            for count, mean, squares, binary, since, outliers in zip(*(array.tolist() for array in arrays), strict=True)
        ]
        return self._scaling.replace(columns=tuple(columns))


class Scaler:
    """Applies a `Scaling`. Columns of 0 and 1 are left as they are."""

    def __init__(self, scaling: Scaling) -> None:
        columns = scaling.columns
        self._scale = scaling.scale
        self._since = np.array([np.inf if column.since is None else column.since for column in columns])
        self._mean = np.array([column.mean for column in columns])
        self._is_binary = np.array([column.binary for column in columns], np.bool_)
        self._centre = np.array([0.0 if column.binary else column.mean for column in columns])
        self._spread = np.array([1.0 if column.binary or not column.squares else column.spread for column in columns])

    def imputed(self) -> Floats:
        """Return the feature that a missing value becomes in each column, or NaN where real values often become it."""
        features = ((self._mean - self._centre) / self._spread if self._scale else self._mean).astype(np.float32)
        is_unknown = np.isinf(self._since) & ~(self._scale & ~self._is_binary)
        return np.where(is_unknown, np.float32("nan"), features)

    def __call__(self, step: int, values: Floats) -> Floats:
        """Encode rows of this step, using only the moments that were fixed before it."""
        is_fitted = self._since <= step
        imputed = np.where(np.isnan(values), np.where(is_fitted, self._mean, 0.0), values)
        if not self._scale:
            return imputed.astype(np.float32)
        z = np.subtract(imputed, self._centre, out=imputed)
        z *= is_fitted / self._spread
        is_far = (z > LINEAR_RANGE) | (z < -LINEAR_RANGE)
        z[is_far] = np.sign(z[is_far]) * (LINEAR_RANGE + np.log1p(np.abs(z[is_far]) - LINEAR_RANGE))
        return z.astype(np.float32)
