"""Refusing what a strategy passes to the federation by mistake, with the right form in the message."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from driftfed._support.limits import check_fits
from driftfed.errors import InputError, unknown
from driftfed.federation.assignment import Assignment, Key, checked_weights
from driftfed.federation.cells import Cells
from driftfed.federation.local_jobs import LocalJobs
from driftfed.federation.messages import Job
from driftfed.models.model import Model
from driftfed.options.training import LocalTraining


def checked_cells(cells: Cells) -> Cells:
    """Return the cells, if that is what they are."""
    if not isinstance(cells, Cells):
        raise InputError(f"Expected cells chosen from federation.cells, not a {type(cells).__name__}.")
    return cells


def check_predictors(pool: Any, assignments: Any) -> None:
    """Refuse anything but a dict of models, and None or a list of assignments."""
    if not isinstance(pool, Mapping):
        raise InputError("evaluate takes a dict of models, and so does predict, as in evaluate({0: weights}, cells).")
    if assignments is not None and not (
        isinstance(assignments, Sequence) and all(isinstance(each, Assignment) for each in assignments)
    ):
        raise InputError(
            "evaluate takes a list of assignments, and so does predict, as in evaluate(pool, cells, [assignment])."
        )


def checked_clients(given: Any, count: int) -> list[int]:
    """Return the positions of some of so many clients, as a list."""
    clients: list[Any] = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(client, int | np.integer) and 0 <= client < count for client in clients):
        raise InputError(f"Give clients as a list of their positions in federation.clients, from 0 to {count - 1}.")
    return clients


def checked_jobs(given: Iterable[Job], model: Model) -> list[Job]:
    """Return the jobs as a list, if each fits the model and has its own key."""
    jobs = list(given) if isinstance(given, Iterable) else None
    if jobs is None or not all(isinstance(job, Job) for job in jobs):
        raise InputError("Training takes a list of jobs, as in train([Job(key, weights, cells)]).")
    features = model.features
    keys: set[Key] = set()
    for job in jobs:
        checked_weights(job.key, job.weights, model.size)
        checked_cells(job.cells)
        flags = np.asarray(job.features)
        if job.features is not None and (flags.shape != (features,) or flags.dtype != bool):
            raise InputError(f"The features of the job {job.key!r} must be True or False for each of the {features}.")
        if not isinstance(job.settings, Mapping):
            raise InputError(f"The settings of the job {job.key!r} must be a dict, as in {{'lr': 0.1}}.")
        _check_constraints(job, model)
        if job.key in keys:
            raise InputError(f"Two jobs have the key {job.key!r}.")
        keys.add(job.key)
    return jobs


def _check_constraints(job: Job, model: Model) -> None:
    """Refuse frozen layers that the model lacks, and an anchor that is no set of its weights."""
    if job.frozen is not None:
        if not isinstance(job.frozen, tuple | list):
            raise InputError(f"The frozen layers of the job {job.key!r} must be a tuple of names in federation.layers.")
        names = [layer.name for layer in model.layers]
        for name in job.frozen:
            if name not in names:
                raise unknown("layer", str(name), names)
    anchor = job.anchor
    if anchor is not None and not (isinstance(anchor, np.ndarray) and anchor.shape == (model.size,)):
        raise InputError(f"The anchor of the job {job.key!r} must be a flat array of {model.size:,} weights.")


def check_length(local_jobs: LocalJobs, rounds: int, settings: Sequence[LocalTraining]) -> None:
    """Refuse work too long to list in advance: who takes part in each round, and the rows of one client's round."""
    check_fits(8 * rounds * len(local_jobs.jobs), "The list of a step's rounds", "Lower --rounds.")
    held = int(np.add.reduceat(local_jobs.cells.samples, local_jobs.cell_bounds[:-1]).max(initial=0))
    rows = max(each.epochs * held if each.epochs else each.local_steps * min(each.batch, held) for each in settings)
    check_fits(8 * rows, "The list of a round's batches", "Lower --local-steps or --epochs.")
