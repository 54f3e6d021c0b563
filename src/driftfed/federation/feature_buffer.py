"""The buffer that holds a memory's dense features. Rows move within it, so that they are never held twice."""

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.limits import check_fits, free_bytes
from driftfed.streams.matrices import Matrix, is_sparse

_VALUES_MOVED_AT_ONCE = 1_000_000


class FeatureBuffer:
    """A matrix with spare rows. The system gives those no memory until they are written."""

    def __init__(self) -> None:
        self._values: Floats = np.empty((0, 0), np.float32)

    def compacted(self, x: Floats, rows: Ints, height: int, expected_height: int) -> Floats:
        """Return a matrix of this height that starts with ``x[rows]``, where the rows are in rising order.

        If ``x`` came from this buffer, it may be overwritten. Otherwise it is left as it is.
        """
        if not self._holds(x) or len(self._values) < height:
            self._allocate(height, expected_height, x.shape[1])
        batch = max(_VALUES_MOVED_AT_ONCE // max(x.shape[1], 1), 1)
        for start in range(0, len(rows), batch):
            moved = rows[start : start + batch]
            stop = start + len(moved)
            is_in_place = self._holds(x) and moved[-1] == stop - 1
            if not is_in_place:
                self._values[start:stop] = x.take(moved, axis=0)
        return self._values[:height]

    def release_unless_behind(self, x: Matrix) -> None:
        """Give the memory back if ``x`` is no part of it."""
        if not self._holds(x):
            self._values = np.empty((0, 0), np.float32)

    def _holds(self, x: Matrix) -> bool:
        return not is_sparse(x) and x.base is self._values

    def _allocate(self, height: int, expected_height: int, width: int) -> None:
        row_bytes = 4 * max(width, 1)
        check_fits(height * row_bytes, "The clients' samples", "Lower --memory or --memory-samples.")
        reserved = min(expected_height * 3 // 2, free_bytes() // 4 // row_bytes)
        self._values = np.empty((max(height, reserved), width), np.float32)
