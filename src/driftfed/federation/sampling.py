"""How likely each row of each local job is to be drawn."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Flags, Floats, Ints, bounds_of, rows_of
from driftfed._support.randomness import digest, mixed
from driftfed.errors import InputError
from driftfed.federation.local_jobs import LocalJobs
from driftfed.federation.messages import Job
from driftfed.tasks.base import Targets

# This is the distribution function of Poisson(1), at 0 to 11.
_POISSON = np.cumsum(np.cumprod([1 / np.e, *(1 / np.arange(1, 12))]))


def sampling_weights(jobs: Sequence[Job], local_jobs: LocalJobs, y: Targets, sizes: Ints, min_rows: int) -> Floats:
    """Return a weight for each row, given the rows' targets and each cell's number of them.

    Under ``min_rows`` no row may count for more than the others of its cell, unless so many share its class's weight.
    """
    weights = np.repeat(local_jobs.cell_weights, sizes)
    if len(local_jobs.sample_weights) and min_rows == 1:
        if len(local_jobs.sample_weights) != len(weights):
            raise InputError("A job has sample_weights, and its cells name more samples than they hold.")
        weights = weights * local_jobs.sample_weights
    if any(job.balanced for job in jobs):
        if y.dtype.kind == "f":
            raise InputError("A job is balanced over the classes, and this label is a number.")
        local_job = np.repeat(np.arange(len(local_jobs.jobs)), np.diff(bounds_of(sizes)[local_jobs.cell_bounds]))
        group = local_job * (int(y.max(initial=0)) + 1) + y
        totals = np.bincount(group, weights) * np.maximum(min_rows / np.bincount(group).clip(1), 1)
        is_balanced = np.array([job.balanced for job in jobs])[local_jobs.jobs[local_job]]
        weights = weights / np.where(is_balanced & (weights > 0), totals[group], 1)
    return weights


def bootstrap_counts(seeds: NDArray[np.uint64], row_bounds: Ints, is_resampled: Flags) -> Ints:
    """Return how often each row of each local job is used: a Poisson(1) number of times in a resample, or else once."""
    sizes = np.diff(row_bounds)
    places = rows_of(np.zeros_like(sizes), sizes).astype(np.uint64)
    bits = mixed(np.repeat(seeds, sizes) + places, digest("bootstrap"))
    counts = np.searchsorted(_POISSON, bits / 2.0**64)
    is_filled = np.diff(bounds_of(counts)[row_bounds]) > 0  # a resample that came out empty is not used
    return np.where(np.repeat(is_resampled & is_filled, sizes), counts, 1)
