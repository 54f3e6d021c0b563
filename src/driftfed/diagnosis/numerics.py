"""Small numerical tools that several stages of a diagnosis share."""

import numpy as np

from driftfed._support.arrays import Floats

TINY = 1e-12  # the floor of a divisor that may be zero


def evenly_spaced(count: int, most: int) -> slice:
    """Return the slice that takes at most ``most`` of ``count`` items, at equal intervals.

    >>> list(range(10))[evenly_spaced(10, most=4)]
    [0, 3, 6, 9]
    """
    return slice(None, None, count // most + 1)


def cumulative(values: Floats) -> Floats:
    """Return the cumulative sums of the rows, starting with a row of zeros."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]), values.dtype)
    np.cumsum(values, axis=0, out=sums[1:])
    return sums
