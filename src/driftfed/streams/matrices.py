"""Operations on a matrix of features, which has a row for each sample."""

import numpy as np

from driftfed._support.arrays import Floats, Ints


def with_width(x: Floats, width: int) -> Floats:
    """Return the first so many columns, with columns of zeros added if there are too few."""
    if x.shape[1] == width:
        return x
    return np.pad(x[:, :width], ((0, 0), (0, max(width - x.shape[1], 0))))


def with_columns(x: Floats, order: Ints) -> Floats:
    """Return the columns in this order."""
    return x.take(order, axis=1)


def with_rows_replaced(x: Floats, rows: Ints, replacements: Floats) -> Floats:
    """Return a copy of the matrix, with these rows replaced."""
    x = x.copy()
    x[rows] = replacements
    return x
