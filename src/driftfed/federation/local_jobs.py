"""Splitting jobs by client. A local job is one client's part in one job."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints, bounds_of, rows_of, run_bounds, sums_by_cell
from driftfed.errors import InputError
from driftfed.federation.cells import Cells
from driftfed.federation.messages import Job


@dataclass(frozen=True)
class LocalJobs:
    """The local jobs of some jobs, sorted by job and then by client."""

    job_bounds: Ints  # job i has the local jobs from job_bounds[i] up to job_bounds[i + 1]
    # For each local job
    jobs: Ints
    clients: Ints
    shares: Floats  # its weight in the job's average
    is_weighted: Flags  # whether its rows differ in how likely they are to be drawn
    cell_bounds: Ints
    # For each cell of each local job
    cells: Cells
    cell_weights: Floats
    # For each of their samples, if any job has such weights
    sample_weights: Floats  # as a multiple of its cell's weight


def checked_job_weights(job: Job, name: str, length: int, each: str) -> Floats:
    """Return the job's attribute of this name, if it holds so many weights."""
    weights = np.asarray(getattr(job, name))
    is_numeric = weights.shape == (length,) and weights.dtype.kind in "biuf"
    if not is_numeric or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(
            f"The {name} of the job {job.key!r} must be {length} finite numbers of 0 or more, one for each {each}."
        )
    return weights.astype(np.float64)


def split_by_client(jobs: Sequence[Job], clients: int) -> LocalJobs:
    """Give each client its cells of each job. Cells with no weight or no samples are left out."""
    cells = Cells.joined(job.cells for job in jobs) if len(jobs) > 1 else jobs[0].cells
    sizes = np.array([len(job.cells) for job in jobs])
    job_of_cell = np.repeat(np.arange(len(jobs)), sizes)
    is_weighted = np.array([job.cell_weights is not None for job in jobs])
    weights = np.ones(len(cells))
    starts = bounds_of(sizes)
    for index in np.flatnonzero(is_weighted).tolist():
        given = checked_job_weights(jobs[index], "cell_weights", sizes[index], "of its cells")
        weights[starts[index] : starts[index + 1]] = given

    sample_weights = np.zeros(0)
    if any(job.sample_weights is not None for job in jobs):
        sample_weights = np.concatenate([_sample_weights(job) for job in jobs])
        means = sums_by_cell(sample_weights, bounds_of(cells.samples)) / np.maximum(cells.samples, 1)
        weights *= means
        sample_weights /= np.repeat(np.where(means > 0, means, 1), cells.samples)
    is_weighted |= [job.balanced or job.sample_weights is not None for job in jobs]

    order = np.lexsort([cells.step, cells.client, job_of_cell])
    order = order[(weights * cells.samples)[order] > 0]
    if len(sample_weights):
        sample_weights = sample_weights[rows_of(bounds_of(cells.samples)[order], cells.samples[order])]
    cells = cells[order]
    job_of_cell = job_of_cell[order]
    weights = weights[order]

    cell_bounds = run_bounds(job_of_cell, cells.client)
    job_of = job_of_cell[cell_bounds[:-1]]
    client_of = cells.client[cell_bounds[:-1]]
    job_bounds = np.searchsorted(job_of, np.arange(len(jobs) + 1))
    shares = np.add.reduceat(weights * cells.samples, cell_bounds[:-1])
    for index, job in enumerate(jobs):
        if job.client_weights is not None:
            of_job = slice(job_bounds[index], job_bounds[index + 1])
            shares[of_job] = checked_job_weights(job, "client_weights", clients, "client")[client_of[of_job]]
    return LocalJobs(
        job_bounds, job_of, client_of, shares, is_weighted[job_of], cell_bounds, cells, weights, sample_weights
    )


def _sample_weights(job: Job) -> Floats:
    samples = int(job.cells.samples.sum())
    if job.sample_weights is None:
        return np.ones(samples)
    return checked_job_weights(job, "sample_weights", samples, "sample of its cells")
