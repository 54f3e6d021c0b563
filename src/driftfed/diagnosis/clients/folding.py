"""Sparse features as a few dense ones, so that a diagnosis has bounded memory.

The hashed features of each column are added into a few sums with random signs, which keep inner products on average.
See Weinberger et al., "Feature Hashing for Large Scale Multitask Learning", ICML 2009.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from driftfed._support.randomness import generator

_SUMS_PER_COLUMN = 48
_HASH_SUFFIX = re.compile(r"#\d+$")


class Folding(NamedTuple):
    """A map to dense features, in which each sum has the name of the column that it comes from."""

    names: tuple[str, ...]
    projection: Any  # a sparse matrix


def folding(features: Sequence[str]) -> Folding:
    """Return the map for these sparse features."""
    from scipy.sparse import csr_array

    columns = [_HASH_SUFFIX.sub("", name) for name in features]
    widths = Counter(columns)
    positions: dict[tuple[str, int], int] = {}  # of each dense feature, by its name and its number among the sums
    targets = []
    for position, (name, column) in enumerate(zip(features, columns, strict=True)):
        target = (column, position % _SUMS_PER_COLUMN) if widths[column] > _SUMS_PER_COLUMN else (name, 0)
        targets.append(positions.setdefault(target, len(positions)))

    is_summed = np.bincount(targets)[targets] > 1
    signs = np.where(is_summed, generator("folding").choice([-1, 1], len(features)), 1).astype(np.float32)
    return Folding(tuple(name for name, _ in positions), csr_array((signs, (np.arange(len(features)), targets))))
