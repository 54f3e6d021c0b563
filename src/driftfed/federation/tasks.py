"""Splitting jobs into tasks. A task is one client's part in one job."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints, run_bounds
from driftfed.errors import InputError
from driftfed.federation.cells import Cells
from driftfed.federation.messages import Job


@dataclass(frozen=True)
class Tasks:
    """Tasks, sorted by job and then by client."""

    task_bounds: Ints  # the tasks of each job
    # For each task
    jobs: Ints
    clients: Ints
    shares: Floats
    weighted: Flags
    cell_bounds: Ints
    # For each cell of each task
    cells: Cells
    cell_weights: Floats


def _checked(job: Job, name: str, length: int, each: str) -> Floats:
    weights = np.asarray(getattr(job, name))
    if (
        weights.shape != (length,)
        or weights.dtype.kind not in "biuf"
        or not (np.isfinite(weights) & (weights >= 0)).all()
    ):
        raise InputError(
            f"The {name} of the job {job.key!r} must be {length} finite numbers of 0 or more, one for each {each}."
        )
    return weights.astype(np.float64)


def split(jobs: Sequence[Job], clients: int) -> Tasks:
    """Give each client its cells of each job. Cells with no weight or no samples are left out."""
    cells = Cells.joined(job.cells for job in jobs) if len(jobs) > 1 else jobs[0].cells
    sizes = [len(job.cells) for job in jobs]
    job_of, weights = np.repeat(np.arange(len(jobs)), sizes), np.ones(len(cells))
    weighted = np.array([job.cell_weights is not None for job in jobs])
    for index in np.flatnonzero(weighted).tolist():
        start = np.searchsorted(job_of, index)
        weights[start : start + sizes[index]] = _checked(jobs[index], "cell_weights", sizes[index], "of its cells")
    order = np.lexsort([cells.step, cells.client, job_of])
    order = order[(weights * cells.samples)[order] > 0]
    cells, job_of, weights = cells[order], job_of[order], weights[order]

    cell_bounds = run_bounds(job_of, cells.client)
    task_jobs, task_clients = job_of[cell_bounds[:-1]], cells.client[cell_bounds[:-1]]
    task_bounds = np.searchsorted(task_jobs, np.arange(len(jobs) + 1))
    shares = np.add.reduceat(weights * cells.samples, cell_bounds[:-1])
    for index, job in enumerate(jobs):
        if job.client_weights is not None:
            own = slice(task_bounds[index], task_bounds[index + 1])
            shares[own] = _checked(job, "client_weights", clients, "client")[task_clients[own]]
    return Tasks(task_bounds, task_jobs, task_clients, shares, weighted[task_jobs], cell_bounds, cells, weights)
