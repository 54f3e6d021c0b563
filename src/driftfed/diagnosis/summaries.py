"""What the server knows of each client's cells."""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.responder import Sums

FORMS = ("prior", "virtual", "real")

_LARGEST_WEIGHT = 1.5  # times a usual cell's rows. Where rows are dependent, a larger cell is hardly more precise.
_LEAST_DEVIATION = 1e-3  # so that a constant term does not make rounding errors significant


class CellRange(NamedTuple):
    """A client's cells from ``start`` up to ``stop``, counted among the cells that it has and not in steps."""

    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def as_slice(self) -> slice:
        return slice(self.start, self.stop)


class ConceptGroups(NamedTuple):
    """The columns of `CellSummaries.concept_sums`. A group is named for the form of drift that moves its mean."""

    prior: slice  # the contrasts
    virtual: slice  # the input terms
    real: slice  # the product of each contrast with each input term

    @staticmethod
    def of(basis: Basis) -> "ConceptGroups":
        """Lay the three groups side by side."""
        contrasts = basis.contrasts.shape[1]
        inputs = basis.whitening.shape[1]
        end = contrasts + inputs
        return ConceptGroups(slice(0, contrasts), slice(contrasts, end), slice(end, end + contrasts * inputs))


class CellSummaries(NamedTuple):
    """One client's cells. An array has a row for each cell, a column for each term, or both."""

    steps: Ints
    sizes: Ints
    weights: Floats  # the rows that have the term, up to a limit
    means: Floats  # less the `centres`; 0 where no row has the term
    scatter: Floats  # the variance of the rows about their cell's mean
    centres: Floats  # the mean over all cells
    deviations: Floats  # the standard deviation over all rows
    actual: Floats  # the mean of a numeric label, in its own unit
    concept_sums: Floats

    @staticmethod
    def of(steps: Ints, sums: Sums) -> "CellSummaries":
        """Return the summaries, given a client's `cell_sums`."""
        sizes = sums["sizes"].round().astype(np.int64)
        counts = sums["counts"].round().astype(np.float64)
        means = sums["sums"] / counts.clip(1)
        scatter = (sums["squares"] / counts.clip(1) - means**2).clip(0) * (counts > 1)
        weights = np.minimum(counts, _LARGEST_WEIGHT * np.median(sizes))
        centres = weighted_mean(means, weights)
        means = (means - centres) * (counts > 0)
        deviations = np.sqrt(weighted_mean(scatter + means**2, weights)).clip(_LEAST_DEVIATION)
        weights, means, scatter = (array.astype(np.float32) for array in (weights, means, scatter))
        actual = sums["actual"] / sizes
        return CellSummaries(steps, sizes, weights, means, scatter, centres, deviations, actual, sums["concept_sums"])

    def sample_count(self, cells: CellRange) -> int:
        """Return the number of samples in these cells."""
        return int(self.sizes[cells.as_slice].sum())

    def concept_means(self, cells: CellRange) -> Floats:
        """Return the mean of each of the concept's terms over the samples in these cells."""
        return self.concept_sums[cells.as_slice].sum(axis=0) / self.sample_count(cells)


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Return the mean of each column, or 0 where it has no weight."""
    return (values * weights).sum(axis=0) / weights.sum(axis=0).clip(1e-9)
