"""Operations on a matrix of features, which has a row for each sample and may be dense or sparse.

None changes the matrix that it is given, or the order in which a sparse row's entries are stored and so summed.
"""

from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints, bounds_of
from driftfed._support.codec import required
from driftfed.errors import InputError
from driftfed.streams.schema import Schema

Matrix = Any  # a NumPy array or a ``scipy.sparse.csr_array``, of float32


def is_sparse(x: Matrix) -> bool:
    return not isinstance(x, np.ndarray)


def check_dense(schema: Schema, purpose: str) -> None:
    """Refuse a stream of sparse features, for a purpose that would expand all of them."""
    if schema.sparse:
        raise InputError(
            f"{purpose} needs dense features, and {schema.name} has {len(schema.features):,} sparse ones. "
            "Leave out its columns of text and those with very many categories."
        )


def as_sparse(x: Matrix) -> Matrix:
    """Return the matrix in compressed sparse rows."""
    from scipy.sparse import csr_array

    return x if isinstance(x, csr_array) else csr_array(x)


def as_dense(x: Matrix) -> Floats:
    """Return the matrix with its zeros written out. This is for a batch of rows, and not for all."""
    return x.toarray() if is_sparse(x) else x


def _sparse(values: Floats, columns: Ints, row_bounds: Ints, width: int) -> Matrix:
    from scipy.sparse import csr_array

    return csr_array((values, columns, row_bounds), shape=(len(row_bounds) - 1, width))


def with_width(x: Matrix, width: int) -> Matrix:
    """Return the first so many columns, with columns of zeros added if there are too few."""
    if x.shape[1] >= width:
        return x if x.shape[1] == width else x[:, :width].copy()
    if is_sparse(x):
        return _sparse(x.data, x.indices, x.indptr, width)
    return np.pad(x, ((0, 0), (0, width - x.shape[1])))


def with_columns(x: Matrix, order: Ints) -> Matrix:
    """Return all the columns, in this order."""
    if is_sparse(x):
        new_positions = np.argsort(order).astype(x.indices.dtype)
        return _sparse(x.data.copy(), new_positions[x.indices], x.indptr, x.shape[1])
    return x.take(order, axis=1)


def with_rows_appended(x: Matrix, more: Matrix) -> Matrix:
    """Return a sparse matrix with the rows of both."""
    from scipy.sparse import vstack

    return vstack([as_sparse(x), as_sparse(more)], format="csr")


def with_rows_replaced(x: Matrix, rows: Ints, replacements: Matrix) -> Matrix:
    """Return a copy of the matrix, with these rows replaced."""
    if is_sparse(x):
        sources = np.arange(x.shape[0])
        sources[rows] = x.shape[0] + np.arange(len(rows))
        return with_rows_appended(x, replacements)[sources]
    x = x.copy()
    x[rows] = replacements
    return x


def masked_rows(x: Matrix, rows: Ints, bounds: Ints, masks: list[Flags | None]) -> Matrix:
    """Return ``x[rows]``. From ``bounds[i]`` up to ``bounds[i + 1]``, the columns that mask i leaves out are 0."""
    x = x[rows]
    for start, stop, mask in zip(bounds[:-1], bounds[1:], masks, strict=True):
        if mask is None:
            continue
        if is_sparse(x):
            entries = slice(x.indptr[start], x.indptr[stop])
            x.data[entries] *= np.asarray(mask)[x.indices[entries]]
        else:
            x[start:stop] *= mask
    return x


def column_sums(x: Matrix, sizes: Ints) -> Floats:
    """Return the sum of each column over each of several back-to-back runs of rows, as a dense matrix."""
    bounds = bounds_of(sizes)
    if is_sparse(x):
        membership = _sparse(np.ones(x.shape[0]), np.arange(x.shape[0]), bounds, x.shape[0])
        return (membership @ x).toarray()
    is_filled = sizes > 0
    sums = np.zeros((len(sizes), x.shape[1]))
    sums[is_filled] = np.add.reduceat(x, bounds[:-1][is_filled])
    return sums


def as_plain(x: Matrix) -> Floats | dict[str, Any]:
    """Return the matrix as plain data. Run folders store it, so its keys never change."""
    if is_sparse(x):
        return {"values": x.data, "columns": x.indices, "row_bounds": x.indptr, "width": int(x.shape[1])}
    return x


def from_plain(stored: Floats | dict[str, Any]) -> Matrix:
    """Undo `as_plain`."""
    if isinstance(stored, dict):
        return _sparse(*(required(stored, key) for key in ("values", "columns", "row_bounds", "width")))
    return stored
