"""How severe a shift in the inputs is. Both measures are from Tudor's thesis (TU Delft, 2024)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from driftfed._support.arrays import Floats, Ints
from driftfed.errors import InputError


def _as_matrix(samples: ArrayLike) -> Floats:
    """Check the samples, and flatten each to one row."""
    x = np.asarray(samples, np.float32)
    if not x.ndim or not x.size or not np.isfinite(x).all():
        raise InputError("Severity is measured on an array of finite numbers, with a row for each sample.")
    return x.reshape(len(x), -1)


def _histograms(x: Floats, low: Floats, width: Floats, bins: int) -> Ints:
    """Return counts shaped (features, bins), where each feature's bins divide its range evenly."""
    features = x.shape[1]
    bin_numbers = ((x - low) / width * bins).astype(np.int64).clip(max=bins - 1)
    flat_numbers = bin_numbers + np.arange(features) * bins
    return np.bincount(flat_numbers.ravel(), minlength=features * bins).reshape(features, bins)


def jensen_shannon_distance(first: ArrayLike, second: ArrayLike, bins: int = 256) -> float:
    """Return the mean, over features, of the Jensen-Shannon distance between two sets of samples.

    Each feature's two histograms share their bins, so a mere shift counts. The distance is the root of the
    divergence in nats, and runs from 0 to 0.833. Sampling alone gives about ``sqrt(bins / (4 * samples))``.

    Examples
    --------
    >>> round(jensen_shannon_distance([[0], [1]], [[5], [6]]), 3)
    0.833
    """
    from scipy.spatial.distance import jensenshannon

    one = _as_matrix(first)
    other = _as_matrix(second)
    if one.shape[1] != other.shape[1] or bins < 2:
        raise InputError(
            f"The sets must have the same features, not {one.shape[1]} and {other.shape[1]}, and 2 bins or more."
        )
    low = np.minimum(one.min(axis=0), other.min(axis=0))
    high = np.maximum(one.max(axis=0), other.max(axis=0))
    width = np.where(high > low, high - low, 1)
    with np.errstate(invalid="ignore"):  # Rounding may leave a divergence just below 0, whose root is NaN.
        distances = jensenshannon(_histograms(one, low, width, bins), _histograms(other, low, width, bins), axis=1)
    return float(np.nan_to_num(distances).mean())


def cumulative_variance(samples: ArrayLike, components: Sequence[int] = (1, 2, 3, 10, 100)) -> dict[int, float]:
    """Return the share of the variance in the first so many principal components, for each of these numbers.

    It describes one set, and need not rise with severity: blur raises it, and noise lowers it.

    Examples
    --------
    >>> {n: round(share, 2) for n, share in cumulative_variance([[2, 0], [-2, 0], [0, 1], [0, -1]], [1, 2]).items()}
    {1: 0.8, 2: 1.0}
    """
    from sklearn.decomposition import PCA

    x = _as_matrix(samples)
    if not len(components) or min(components) < 1 or not np.ptp(x, axis=0).any():
        raise InputError("Principal components need samples that vary, and counts of 1 or more.")
    fitted = min(max(components), *x.shape)
    shares = np.cumsum(PCA(fitted, random_state=0).fit(x).explained_variance_ratio_)
    return {count: float(shares[min(count, fitted) - 1]) for count in components}
