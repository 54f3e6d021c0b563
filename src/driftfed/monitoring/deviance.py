"""Tests of new rows against earlier ones. Each gives a z: the signed root of the deviance of a likelihood ratio."""

import numpy as np
from scipy.special import xlogy

from driftfed._support.arrays import Floats

_TINY = 1e-12


def share_z(share: Floats, rows: Floats, usual_share: Floats, usual_rows: Floats) -> Floats:
    """Return the z of the G-test of two shares, with Yates's correction. It is 0 where either has no rows.

    >>> share_z(np.array([0.9, 0.1]), np.array(20), np.array(0.1), np.array(400)).round(1).tolist()
    [7.7, 0.0]
    """
    total = np.maximum(rows + usual_rows, _TINY)
    common = (share * rows + usual_share * usual_rows) / total
    excess = (share - common) * rows
    excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    deviance = _deviance(common, excess, rows) + _deviance(common, -excess, usual_rows)
    return np.sign(excess) * np.sqrt(np.maximum(deviance, 0))


def _deviance(share: Floats, excess: Floats, rows: Floats) -> Floats:
    """Return the binomial deviance of a count that exceeds its expected ``share`` of the rows by so much."""
    deviance = np.zeros_like(excess)
    for expected, sign in ((share * rows, 1), ((1 - share) * rows, -1)):
        observed = np.maximum(expected + sign * excess, 0)
        deviance += 2 * xlogy(observed, observed / np.maximum(expected, _TINY))
    return deviance


def ratio_z(ratio: Floats, shape: Floats, usual_shape: Floats) -> Floats:
    """Return the z of the ratio of two means, each of which has a gamma distribution of this shape.

    >>> ratio_z(np.array([2.0, 1.0, 0.5]), np.array(20), np.array(400)).round(1).tolist()
    [3.4, 0.0, -2.7]
    """
    ratio = np.maximum(ratio, _TINY)
    total = shape + usual_shape
    common = (ratio * shape + usual_shape) / np.maximum(total, _TINY)
    deviance = 2 * (xlogy(total, common) - shape * np.log(ratio))
    return np.sign(ratio - 1) * np.sqrt(np.maximum(deviance, 0))


def student_z(t: Floats, degrees: Floats) -> Floats:
    """Return the z that is about as rare as this value of Student's t (Wallace, 1959)."""
    degrees = np.maximum(degrees, 1)
    return np.sign(t) * np.sqrt((degrees - 0.5) * np.log1p(t**2 / degrees))
