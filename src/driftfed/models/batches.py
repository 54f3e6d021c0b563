"""Which rows a client trains on in a round, and in what order."""

from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.compiling import entry, inner

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@inner
def _bits(key: Any, counter: int) -> Any:
    """Return output number ``counter`` of the SplitMix64 generator that starts at ``key``."""
    z = key + np.uint64(counter + 1) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inner
def _below(bits: Any, limit: int) -> Any:
    """Map random bits evenly to a whole number from 0 up to the limit."""
    return ((bits >> _HALF) * np.uint64(limit)) >> _HALF


@entry()
def draw_round(
    seed: Any, round_number: int, rows: Ints, sampling_weights: Floats, batch: int, local_steps: int, epochs: int
) -> Ints:
    """Return the rows of a round, shaped (passes, rows in a pass). Each pass is cut into batches in order.

    With ``epochs`` above 0, a pass is a shuffle of all rows. Otherwise it is one batch drawn with
    replacement, or all rows if a batch holds them. If ``sampling_weights`` is not empty, every row of a pass is
    drawn with replacement, in proportion to it.
    """
    count = len(rows)
    key = _bits(_bits(seed, 0), round_number)
    passes = epochs if epochs else local_steps
    length = count if epochs or (count <= batch and not len(sampling_weights)) else batch
    order = np.empty((passes, length), np.int64)
    if len(sampling_weights):
        totals = np.empty(count, np.float64)
        total = 0.0
        for i in range(count):
            total += sampling_weights[i]
            totals[i] = total
        for p in range(passes):
            for i in range(length):
                target = (_bits(key, p * length + i) >> np.uint64(11)) * 2.0**-53 * total
                low, high = 0, count - 1
                while low < high:
                    middle = (low + high) >> 1
                    if totals[middle] > target:
                        high = middle
                    else:
                        low = middle + 1
                order[p, i] = rows[low]
    elif count <= batch:
        for p in range(passes):
            for i in range(length):
                order[p, i] = rows[i]
    elif epochs:  # a Fisher-Yates shuffle
        for p in range(passes):
            for i in range(length):
                j = _below(_bits(key, p * length + i), i + 1)
                order[p, i] = order[p, j]
                order[p, j] = rows[i]
    else:
        for p in range(passes):
            for i in range(length):
                order[p, i] = rows[_below(_bits(key, p * length + i), count)]
    return order
