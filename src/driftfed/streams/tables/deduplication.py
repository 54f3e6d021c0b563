"""Knowing a row that has no id when it comes again, by a digest of all that the run reads from it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Flags, Ints
from driftfed._support.randomness import digest, mixed
from driftfed.streams.schema import TableLayout
from driftfed.streams.tables.features import Features

Digests = NDArray[np.uint64]

_DISTINCT = 0.9  # where fewer of the rows differ, a row that comes again is no sign of a mistake


def row_digests(
    layout: TableLayout, features: Features, y: Ints, names: Sequence[str], clients: Ints, steps: Ints, times: Ints
) -> Digests:
    """A client that was dealt, or a step that was counted, is no part of a row."""
    columns = [y, times, *features.codes.T, *[steps] * (layout.clock.unit == "values")]
    digests = np.array([0 if layout.dealt_to else digest(name) for name in names], np.uint64)[clients]
    for column in columns:
        digests = mixed(digests ^ column.astype(np.int64).view(np.uint64), 1)
    for numbers in features.numbers.T:
        digests = mixed(
            digests ^ np.where(np.isnan(numbers), np.inf, numbers + 0).astype(np.float64).view(np.uint64), 1
        )
    return digests


def seen_before(new: Digests, old: Digests) -> Flags | None:
    """Which of the new rows equal an old one. None where that tells nothing."""
    distinct = np.unique(old)
    return np.isin(new, distinct) if len(distinct) >= _DISTINCT * len(old) else None
