"""Fitting models from sums: the requests of all jobs travel together, one exchange at a time."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.codec import serialisable
from driftfed.errors import InputError
from driftfed.federation.assignment import Key
from driftfed.federation.cells import Cells
from driftfed.federation.local_jobs import checked_job_weights
from driftfed.federation.messages import Job
from driftfed.federation.step_log import StepLog
from driftfed.models.sums import Request, Sums, SumsModel

_FOR_NETWORKS = (
    "client_weights",
    "settings",
    "features",
    "bootstrap",
    "message",
    "frozen",
    "anchor",
    "balanced",
    "sample_weights",
)


@serialisable("SumsJob", "model", "cells", "cell_weights", "loss_weights", "positions")
@dataclass(frozen=True, eq=False)
class SumsJob:
    """What the clients are told at the start of a fit."""

    model: SumsModel
    cells: Cells
    cell_weights: Floats  # the largest is 1
    loss_weights: Floats  # for each of the model's outputs
    positions: Ints  # of each cell's client in the federation; in a site's own memory, every cell is client 0's


class SumsQuery(NamedTuple):
    """One job's part in an exchange."""

    key: Key
    job: SumsJob
    request: Request
    is_first: bool  # whether the clients have yet to be told the job


class Fit(NamedTuple):
    """A fit that is under way."""

    job: SumsJob
    requests: Generator[Request, Sums, SumsModel]


def sums_job(job: Job, takes_part: Any, loss_weights: Floats) -> SumsJob:
    """Return a job as the clients are told it, with those of its cells that have any weight and take part."""
    for name in _FOR_NETWORKS:
        value = getattr(job, name)
        if value is not None and (isinstance(value, np.ndarray) or value):
            raise InputError(f"The job {job.key!r} has {name}, but only a network can use that.")
    weights: Floats = np.ones(len(job.cells))
    if job.cell_weights is not None:
        weights = checked_job_weights(job, "cell_weights", len(job.cells), "of its cells")
    is_used = (weights * job.cells.samples > 0) & takes_part
    cells = job.cells[is_used]
    weights = weights[is_used]
    assert isinstance(job.weights, SumsModel)
    return SumsJob(job.weights, cells, weights / weights.max(initial=0), loss_weights, cells.client)


def run_fits(
    fits: Mapping[Key, Fit], exchange: Callable[[list[SumsQuery]], list[Sums]], log: StepLog
) -> dict[Key, SumsModel]:
    """Put the fits' requests to the clients until all have ended, count the cost, and return the fitted models."""
    clients = {key: np.count_nonzero(np.bincount(fit.job.positions)) for key, fit in fits.items()}
    fitted = {}
    replies: dict[Key, Any] = dict.fromkeys(fits)
    while replies:
        queries = []
        for key, reply in replies.items():
            try:
                queries.append(SumsQuery(key, fits[key].job, fits[key].requests.send(reply), is_first=reply is None))
            except StopIteration as end:
                fitted[key] = end.value
        if not queries:
            break
        replies = {query.key: reply for query, reply in zip(queries, exchange(queries), strict=True)}
        log.exchanges += 1
        log.other_bytes += sum(_bytes_of(query, replies[query.key], int(clients[query.key])) for query in queries)
    return fitted


def _bytes_of(query: SumsQuery, reply: Sums, clients: int) -> int:
    """Return how much a query sends to so many clients, and how much they send back."""
    sent = _size(query.request.content) + (query.job.model.size_in_bytes if query.is_first else 0)
    by_client = sum(reply[name].nbytes for name in query.request.by_client)
    return clients * (sent + _size(reply) - by_client) + by_client


def _size(value: Any) -> int:
    """Return the bytes of all arrays in some plain data."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict | list | tuple):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return getattr(value, "size_in_bytes", 0)
