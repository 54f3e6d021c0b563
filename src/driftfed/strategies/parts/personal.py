"""Helpers for strategies that keep a personal model for each client."""

from collections.abc import Callable, Iterable

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.federation import Assignment, Cells, Federation, Job, LocalModels
from driftfed.federation.assignment import Key, Pool


def own_keys(federation: Federation) -> list[str]:
    """Return the key of each client's personal model. Run folders store these keys, and they seed the batches."""
    return [f"own {name}" for name in federation.clients]


def own_assignment(pool: Pool, federation: Federation, default: Key) -> Assignment:
    """Assign each client its personal model if the pool holds one, and otherwise the default."""
    return Assignment({client: key for client, key in enumerate(own_keys(federation)) if key in pool}, default)


def own_round(start: Callable[[str], Floats], cells: Cells, federation: Federation) -> LocalModels | None:
    """Run one round in which each client trains from ``start(key)``, where the key is that of its personal model.

    Return None if no client takes part.
    """
    keys = own_keys(federation)
    cells_of = cells.grouped(cells.client)
    jobs = [Job(keys[client], start(keys[client]), cells_of[client]) for client in cells_of]
    return joined(federation.train_locally(jobs).values())


def joined(results: Iterable[LocalModels]) -> LocalModels | None:
    """Join several jobs' clients as if they were one job's. Return None if no client took part."""
    parts = list(results)
    if not any(len(part.clients) for part in parts):
        return None
    weights = np.concatenate([part.weights for part in parts])
    shares = np.concatenate([part.shares for part in parts])
    return LocalModels(
        clients=np.concatenate([part.clients for part in parts]),
        weights=weights,
        shares=shares,
        updates=np.concatenate([part.updates for part in parts]),
        average=mean_of(weights, shares),
    )


def mean_of(weights: Floats, shares: Floats) -> Floats:
    """Return the weighted mean of the rows of ``weights``. A matrix of shares gives a mean for each of its rows."""
    return (shares / shares.sum(axis=-1, keepdims=True)).astype(np.float32) @ weights
