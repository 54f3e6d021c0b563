"""Overdispersion: how much more a statistic varies from step to step than the sampling of rows explains."""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats

_KEPT = 0.5 ** (1 / 48)  # of each earlier cell's weight, with each new one
_PRIOR_CELLS = 2.0
_FIRST_CELLS = 3  # count in full
# A later cell counts for at most so many times the variance so far, so that one change does not hide the next.
_LARGEST = 16.0


class Dispersion(NamedTuple):
    """Sums over each series' earlier cells, the recent ones weighing most. `add` changes the arrays in place."""

    cells: Floats
    rows: Floats
    squares: Floats  # of each cell's z

    def factor(self, rows: Floats, prior: Floats | float = 1.0, prior_cells: float = _PRIOR_CELLS) -> Floats:
        """Return the variance that z has in a new cell of so many rows. It is 1 or more, and grows with the rows."""
        usual = (self.squares + prior_cells * prior) / (self.cells + prior_cells)
        growth = rows * self.cells / np.maximum(self.rows, 1)
        return 1 + np.maximum(usual - 1, 0) * np.maximum(growth, 1)

    def add(self, squares: Floats, rows: Floats, factor: Floats, is_tested: Flags) -> None:
        """Take in the square of each new z that `factor` was asked about."""
        squares = np.where(self.cells < _FIRST_CELLS - 1, squares, np.minimum(squares, _LARGEST * factor))
        for sums, new in zip(self, (np.ones(1), rows, squares), strict=True):
            sums[...] = np.where(is_tested, _KEPT * sums + new, sums)
