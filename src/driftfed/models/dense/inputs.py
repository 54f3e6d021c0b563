"""The samples as compiled code reads them, and the first layer of a network whose inputs are sparse.

Dense and sparse inputs have one type, so that both share one compiled trainer. The sparse layer visits only the
entries that are stored. Its weights and outputs are laid out as in `driftfed.models.dense.network`.
"""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.compiling import inner
from driftfed._support.simd import LANES, Pointer, load, maximum, splat, store, total
from driftfed.streams.matrices import Matrix, as_sparse


class Inputs(NamedTuple):
    """A matrix of features: either every value, row after row, or compressed sparse rows."""

    values: Floats
    columns: Ints  # of each value, if the matrix is sparse
    row_bounds: Ints  # among the values, if the matrix is sparse


class InputPointers(NamedTuple):
    """The address of each array of `Inputs`."""

    values: Pointer
    columns: Pointer
    row_bounds: Pointer


_NO_COLUMNS = np.zeros(0, np.int32)
_NO_BOUNDS = np.zeros(0, np.int64)


def inputs_of(x: Matrix, sparse: bool) -> Inputs:
    """Return a matrix in the form that a model for dense or for sparse inputs reads."""
    if not sparse:
        return Inputs(np.ascontiguousarray(x, np.float32).reshape(-1), _NO_COLUMNS, _NO_BOUNDS)
    x = as_sparse(x)
    return Inputs(
        values=np.ascontiguousarray(x.data, np.float32),
        columns=np.ascontiguousarray(x.indices, np.int32),
        row_bounds=np.ascontiguousarray(x.indptr, np.int64),
    )


@inner
def sparse_forward(
    w: Pointer, widths: Pointer, depth: int, x: InputPointers, rows: Pointer, count: int, lanes: int, out: Pointer
) -> None:
    """Fill ``out`` with the first layer's activations on ``count`` rows."""
    values, columns, row_bounds = x
    inputs = widths[0]
    units = widths[1]
    floor = splat(0.0 if depth > 1 else -np.inf)
    for unit in range(units):
        for lane in range(0, lanes, LANES):
            store(out, unit * lanes + lane, splat(w[units * inputs + unit]))
        for sample in range(count):
            product = np.float32(0)
            for entry in range(row_bounds[rows[sample]], row_bounds[rows[sample] + 1]):
                product += values[entry] * w[unit * inputs + columns[entry]]
            out[unit * lanes + sample] += product
        for lane in range(0, lanes, LANES):
            store(out, unit * lanes + lane, maximum(floor, load(out, unit * lanes + lane)))


@inner
def sparse_backward(
    gradient: Pointer, widths: Pointer, x: InputPointers, rows: Pointer, count: int, lanes: int, delta: Pointer
) -> None:
    """Add the first layer's gradient on ``count`` rows, given that of its outputs in ``delta``."""
    values, columns, row_bounds = x
    inputs = widths[0]
    units = widths[1]
    for unit in range(units):
        bias = splat(0.0)
        for lane in range(0, lanes, LANES):
            bias = bias + load(delta, unit * lanes + lane)
        gradient[units * inputs + unit] += total(bias)
        for sample in range(count):
            error = delta[unit * lanes + sample]
            if error != 0:
                for entry in range(row_bounds[rows[sample]], row_bounds[rows[sample] + 1]):
                    gradient[unit * inputs + columns[entry]] += error * values[entry]
