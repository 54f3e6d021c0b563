"""How much the means of cells vary when nothing changes.

Every estimate here rests on differences between neighbouring cells, since few changes lie between those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.diagnosis.clients.basis import TermGroups
from driftfed.diagnosis.clients.summaries import CellSummaries

_ROBUST_QUANTILE = 0.4  # a scale taken from this quantile holds even if half of the differences span a change
_WIDEST_AXES = 3  # changes, and the noise of dependent rows, gather on this many principal axes
_JUMP_DEVIATIONS = 3.3  # a difference beyond this on one axis is a change; noise gets there once in 1,000 times
_JUMP_LEVEL = 0.001  # the same chance, for the length of a whole difference
_DEPENDENT_ROWS = 1.5  # a variance this many times that of independent rows shows that they are dependent
_LEAST_DIFFERENCES_FOR_CORRELATION = 8  # with fewer, steps are taken to be independent
_MOST_CORRELATION = 0.9  # nearer to 1, the variance of a mean would grow without bound
_LEAST_DIVISOR = 1e-9
_LEAST_TERM_VARIANCE = 0.01  # so that a term that is nearly constant does not make every difference significant


class NoiseModel(NamedTuple):
    """A first-order autoregression, AR(1), of the cells' mean scores along each of some uncorrelated axes."""

    axes: Floats  # as columns, scaled so that a cell of n samples has the variance 1 / n along each
    autocorrelation: Floats  # from one cell to the next
    excess_variance: Floats  # the design effect less one: 0 for independent rows, and 1 if two are worth one


class _Differences(NamedTuple):
    """Standardised differences between cells, with a row for each pair."""

    lag_one: Floats
    lag_two: Floats


def estimate_score_noise(clients: Sequence[CellSummaries], groups: TermGroups) -> NoiseModel:
    """Fit one model of noise to these clients, group by group. It never has less variance than sampling gives."""
    width = groups.real.stop
    noise = NoiseModel(np.zeros((width, width)), np.zeros(width), np.zeros(width))
    for group in groups:
        fitted = _fit_autoregression(_differences_without_jumps(clients, group))
        noise.axes[group, group] = fitted.axes
        noise.autocorrelation[group] = fitted.autocorrelation
        noise.excess_variance[group] = fitted.excess_variance
    return noise


def estimate_term_variances(clients: Sequence[CellSummaries]) -> Floats:
    """Return the variance of each term for one sample, from the median squared difference of neighbouring cells."""
    squares = np.concatenate([squared_differences(client.term_sums, client.sizes) for client in clients])
    return np.median(squares, axis=0).clip(_LEAST_TERM_VARIANCE) / chdtri(1, 0.5)


def squared_differences(sums: Floats, sizes: Ints) -> Floats:
    """Return (m2 - m1)^2 / (1/n1 + 1/n2) for neighbouring cells with means m and sizes n.

    If nothing changes, its expectation is the variance of one sample.
    """
    return np.diff(sums / sizes[:, None], axis=0) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])[:, None]


def _standardised_differences(client: CellSummaries, group: slice, lag: int) -> Floats:
    """Return the differences between mean scores ``lag`` cells apart, over their standard error under sampling."""
    means = client.score_sums[:, group] / client.sizes[:, None]
    standard_errors = np.sqrt(1 / client.sizes[lag:] + 1 / client.sizes[:-lag])
    return (means[lag:] - means[:-lag]) / standard_errors[:, None]


def _differences_without_jumps(clients: Sequence[CellSummaries], group: slice) -> _Differences:
    """Return all clients' differences at lags one and two, except those that seem to span a change."""
    lag_one = np.concatenate([_standardised_differences(client, group, 1) for client in clients])
    lag_two = np.concatenate([_standardised_differences(client, group, 2) for client in clients])
    is_noise = _is_small_on_widest_axes(lag_one) & _is_short(lag_one)
    client_ends = np.cumsum([len(client.steps) - 1 for client in clients])
    both_are_noise = [flags[1:] & flags[:-1] for flags in np.split(is_noise, client_ends[:-1])]
    return _Differences(lag_one[is_noise], lag_two[np.concatenate(both_are_noise)])


def _robust_scale(squares: Floats, degrees: int) -> Floats:
    """Return how many times larger these values are than chi-squared ones, by a low quantile. It is at least 1."""
    return (np.quantile(squares, _ROBUST_QUANTILE, axis=0) / chdtri(degrees, 1 - _ROBUST_QUANTILE)).clip(1)


def _is_small_on_widest_axes(differences: Floats) -> Flags:
    """Flag the differences that are no outliers on the leading principal axes, where changes stand out."""
    widest_axes = np.linalg.eigh(differences.T @ differences).eigenvectors[:, -_WIDEST_AXES:]
    squares = np.square(differences @ widest_axes)
    return (squares < _JUMP_DEVIATIONS**2 * _robust_scale(squares, 1)).all(axis=1)


def _is_short(differences: Floats) -> Flags:
    """Flag the differences whose squared length is no outlier under a scaled chi-squared distribution."""
    width = differences.shape[1]
    squared_lengths = np.square(differences).sum(axis=1)
    scale = _robust_scale(squared_lengths, width)
    degrees = width if scale < _DEPENDENT_ROWS else min(width, _WIDEST_AXES)
    return squared_lengths < scale * width * chdtri(degrees, _JUMP_LEVEL) / degrees


def _fit_autoregression(differences: _Differences) -> NoiseModel:
    """Fit the noise of one group of scores.

    The covariance is shrunk toward a multiple of the identity, with the weight of one observation for each dimension.
    With variance v and autocorrelation r, a standardised difference at lag one has the variance v (1 - r).
    """
    lag_one = differences.lag_one
    count, width = lag_one.shape
    mean_variance = np.square(lag_one).sum() / lag_one.size if lag_one.size else 1.0
    covariance = (lag_one.T @ lag_one + width * mean_variance * np.eye(width)) / (count + width)
    lag_one_variances, axes = np.linalg.eigh(covariance)
    autocorrelation = _autocorrelation(differences.lag_two @ axes, lag_one_variances, mean_variance)
    variances = lag_one_variances.clip(max(1, mean_variance)) / (1 - autocorrelation)
    return NoiseModel(axes / np.sqrt(variances), autocorrelation, variances - 1)


def _autocorrelation(lag_two: Floats, lag_one_variances: Floats, mean_lag_one_variance: float) -> Floats:
    """Estimate each axis's autocorrelation r, given that differences at lags two and one have variances (1 + r) : 1.

    Too low an estimate would cause false changes. So each axis gets at least the ratio of all axes together, and a
    margin of 1 / sqrt(n), the usual standard error of an autocorrelation.
    """
    count, width = lag_two.shape
    if count < _LEAST_DIFFERENCES_FOR_CORRELATION:
        return np.zeros(width)
    variances = np.square(lag_two).mean(axis=0)
    shrunk_variances = (variances * count + width * variances.mean()) / (count + width)
    floor = max(mean_lag_one_variance, _LEAST_DIVISOR)
    ratios = np.maximum(shrunk_variances / lag_one_variances.clip(floor), variances.mean() / floor)
    return (ratios - 1 + 1 / np.sqrt(count)).clip(0, _MOST_CORRELATION)
