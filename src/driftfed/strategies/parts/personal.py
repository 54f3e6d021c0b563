"""What strategies share that keep a model for each client."""

from collections.abc import Callable

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.federation import Assignment, Cells, Federation, Job, LocalModels
from driftfed.federation.assignment import Key, Pool


def own_keys(federation: Federation) -> list[str]:
    """The key of each client's own model."""
    return [f"own {name}" for name in federation.clients]


def own_assignment(pool: Pool, federation: Federation, default: Key) -> Assignment:
    """Each client uses its own model, if it has one."""
    return Assignment({client: key for client, key in enumerate(own_keys(federation)) if key in pool}, default)


def own_round(start: Callable[[str], Floats], cells: Cells, federation: Federation) -> LocalModels | None:
    """One round in which each client starts from weights of its own, found by its key. None if none takes part."""
    keys = own_keys(federation)
    jobs = [Job(keys[client], start(keys[client]), own) for client, own in cells.grouped(cells.client).items()]
    return joined(list(federation.train_locally(jobs).values()))


def joined(parts: list[LocalModels]) -> LocalModels | None:
    """Several jobs' clients as if they were one job's. None if there are none."""
    columns = zip(*((part.clients, part.weights, part.shares, part.updates) for part in parts), strict=True)
    clients, weights, shares, updates = map(np.concatenate, columns)
    return LocalModels(clients, weights, shares, updates, mean_of(weights, shares)) if len(clients) else None


def mean_of(weights: Floats, shares: Floats) -> Floats:
    """The mean of some rows of weights, or with a matrix of shares, one mean for each of its rows."""
    return (shares / shares.sum(axis=-1, keepdims=True)).astype(np.float32) @ weights
