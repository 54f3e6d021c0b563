"""How much the means of cells vary when nothing changes.

Real series wander, so a mean of many cells is less precise than its rows suggest. For windows of doubling width, the
squared differences between neighbouring windows measure that (the Allan variance). The few that span a change are
trimmed away.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from driftfed._support.arrays import Floats
from driftfed.diagnosis.numerics import TINY, cumulative
from driftfed.diagnosis.summaries import CellSummaries

_ROBUST_QUANTILE = 0.4  # A scale taken from this quantile holds even if half of the differences span a change.
_JUMP = 3.5**2  # times the variance. A larger squared difference is a change.
_TRIMMINGS = 3
_WINDOWS = 8  # The widest that is measured fits so many times into a client's cells.
_PRIOR_WINDOWS = 10  # What all clients show counts as so many of a client's own.
_LEAST_DEGREES = 20  # of freedom within the cells, for the sampling variance to be known
_LEAST_VARIANCE = 1e-3  # of one row, as a share of the term's whole variance
_STEEPEST = 1.5  # The inflation grows at most as this power of the width.
_SURELY_INFLATED = 1.5
_WIDTHS_TO_TELL = 3
_DOUBT = 0.2
_CAUTION = 12.0  # An inflation that few windows have measured is raised by this over their number.
_HEAVY_TAILS = 0.5  # A variance is raised by this times the excess kurtosis, since such terms have bursts.
_LARGEST_KURTOSIS = 6.0
_MOST_SQUARES = 20_000  # of one term, in the estimate for all clients


class Noise(NamedTuple):
    """The noise of one client's terms."""

    unit: Floats  # the variance of one row
    inflation: Floats  # of the variance of a mean of 1, 2, 4 and so on cells, with a row for each


def estimate_noise(clients: Sequence[CellSummaries], may_change: bool) -> list[Noise]:
    """Return each client's noise. It is never less than sampling gives, or than the clients have on the whole.

    Large differences are trimmed if the cells ``may_change``. Otherwise they are noise, and the heavy tail counts.
    """
    mean = _trimmed_mean if may_change else _plain_mean
    units = [_unit_variance(cells) for cells in clients]
    longest = max(len(cells.steps) for cells in clients)
    usual_length = int(np.median([len(cells.steps) for cells in clients]))
    measured = []
    kurtoses = []
    for doublings in range(max(usual_length // _WINDOWS, 1).bit_length()):
        width = 2**doublings
        squares = [_squared_differences(cells, width) / unit for cells, unit in zip(clients, units, strict=True)]
        of_all = np.concatenate(squares)
        common = mean(of_all[:: len(of_all) // _MOST_SQUARES + 1], 1.0)
        windows = np.array([max(len(cells.steps) / width - 1, 0) for cells in clients])[:, None]
        own = np.array([mean(each, common) for each in squares])
        measured.append((windows * own + _PRIOR_WINDOWS * common) / (windows + _PRIOR_WINDOWS))
        kurtoses.append(
            _excess_kurtosis(np.concatenate([each / scale for each, scale in zip(squares, own, strict=True)]))
        )
    wandering = _wandering(np.array(measured))
    inflation = _extrapolated(np.maximum.accumulate(measured), wandering, longest.bit_length() + 1)

    if not may_change:
        inflation *= 1 + _HEAVY_TAILS * _persisting(kurtoses, inflation.mean(axis=1))[:, None]
    windows = usual_length / 2.0 ** np.arange(len(inflation)) * np.sqrt(len(clients))
    inflation *= 1 + wandering * _CAUTION / windows[:, None, None]
    return [Noise(unit, inflation[:, client]) for client, unit in enumerate(units)]


def concept_variances(clients: Sequence[CellSummaries]) -> Floats:
    """Return the variance of each of a concept's terms for one sample, from the differences of neighbouring cells."""
    squares = [
        np.diff(cells.concept_sums / cells.sizes[:, None], axis=0) ** 2
        / (1 / cells.sizes[1:] + 1 / cells.sizes[:-1])[:, None]
        for cells in clients
    ]
    return np.median(np.concatenate(squares), axis=0).clip(0.01) / chdtri(1, 0.5)


def _unit_variance(cells: CellSummaries) -> Floats:
    """Return the variance within the cells or, where they are too small for that, between neighbouring ones."""
    degrees = (cells.weights - 1).clip(0).sum(axis=0)
    within = (cells.scatter * cells.weights).sum(axis=0) / degrees.clip(1)
    least = _LEAST_VARIANCE * cells.deviations**2
    is_known = (degrees >= _LEAST_DEGREES) & (within > least)
    if is_known.all():
        return within
    squares = np.nan_to_num(_squared_differences(cells, 1))
    between = _trimmed_mean(squares, np.maximum(least, squares.mean(axis=0) / _JUMP))
    return np.where(is_known, within, between)


def _squared_differences(cells: CellSummaries, width: int) -> Floats:
    """Return (m2 - m1)^2 / (1/n1 + 1/n2) for neighbouring windows with means m and n rows, or NaN if one has none."""
    splits = np.arange(width, len(cells.steps) - width + 1, max(width // 2, 1))
    edges = np.array([splits - width, splits, splits + width])
    rows = np.diff(cumulative(cells.weights)[edges], axis=0)
    rows[rows < 0.5] = np.nan
    means = np.diff(cumulative(cells.means * cells.weights)[edges], axis=0) / rows
    return (means[1] - means[0]) ** 2 / (1 / rows).sum(axis=0)


def _excess_kurtosis(squares: Floats) -> Floats:
    """Return that of each column of values with these squares, less two standard errors, within bounds."""
    counts = (~np.isnan(squares)).sum(axis=0).clip(1)
    kurtosis = counts * np.nansum(squares**2, axis=0) / np.nansum(squares, axis=0).clip(TINY) ** 2
    return (kurtosis - 3 - 2 * np.sqrt(24 / counts)).clip(0, _LARGEST_KURTOSIS)


def _persisting(kurtoses: Sequence[Floats], inflation: Floats) -> Floats:
    """Return the excess kurtosis at every width. Averaging halves it only as far as it halves the variance."""
    found = [kurtoses[0]]
    for doublings in range(1, len(inflation)):
        carried = found[-1] * (inflation[doublings] / inflation[doublings - 1] / 2).clip(max=1)
        found.append(np.maximum(carried, kurtoses[doublings] if doublings < len(kurtoses) else 0))
    return np.array(found)


def _plain_mean(squares: Floats, least: Floats | float) -> Floats:
    """Return each column's mean without its NaNs, and at least ``least``."""
    return np.maximum(np.nansum(squares, axis=0) / (~np.isnan(squares)).sum(axis=0).clip(1), least)


def _trimmed_mean(squares: Floats, least: Floats | float) -> Floats:
    """Return each column's mean without its NaNs and its outliers, and at least ``least``."""
    scale = np.broadcast_to(least, squares.shape[1])
    if not len(squares):
        return scale
    places = (_ROBUST_QUANTILE * (~np.isnan(squares)).sum(axis=0)).astype(np.int64)
    quantile = np.sort(squares, axis=0)[places, np.arange(squares.shape[1])]
    scale = np.fmax(quantile / chdtri(1, 1 - _ROBUST_QUANTILE), least)
    for _ in range(_TRIMMINGS):
        is_noise = squares < _JUMP * scale
        scale = np.maximum(np.where(is_noise, squares, 0).sum(axis=0) / is_noise.sum(axis=0).clip(1), least)
    return scale


def _wandering(inflation: Floats) -> Floats:
    """Return how surely each term wanders, from 0 to 1. With few widths, dependent rows are taken as a sign of it."""
    is_inflated = (1 - _SURELY_INFLATED / inflation.max(axis=0)).clip(0)
    if len(inflation) < _WIDTHS_TO_TELL:
        return is_inflated
    return np.maximum(1 - _SURELY_INFLATED * inflation[0] / inflation[-2:].mean(axis=0), _DOUBT * is_inflated)


def _extrapolated(inflation: Floats, wandering: Floats, widths: int) -> Floats:
    """Continue the inflation to wider windows, as the power of the width that it has followed lately."""
    doublings = min(len(inflation) - 1, 2)
    last = inflation[-1]
    power = np.log2(last / inflation[-1 - doublings]) / doublings if doublings else np.ones_like(last)
    power = power.clip(0, _STEEPEST) * wandering
    further = [last * 2 ** (power * step) for step in range(1, widths - len(inflation) + 1)]
    return np.array([*inflation, *further])
