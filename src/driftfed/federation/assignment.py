"""Which weights each client predicts with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.codec import plain
from driftfed.errors import InputError, listing

Key = int | str
Mixture = Key | dict[Key, float]
Pool = Mapping[Key, Floats]


@plain
@dataclass(frozen=True)
class Assignment:
    """For each client, the key of a model in the pool, or a mixture: a weight for each of several keys.

    Parameters
    ----------
    clients
        By position in `Federation.clients`.
    default
        For all other clients, those that have yet to join included. None is the pool's first model.
    vote
        Mix each member's predicted class, in place of its probabilities.
    groups
        For reports, the cluster that each client is in. By default, that is its heaviest model.
    """

    clients: dict[int, Mixture] = field(default_factory=dict)
    default: Mixture | None = None
    vote: bool = False
    groups: dict[int, Key] = field(default_factory=dict)


class Mixtures(NamedTuple):
    """An assignment as arrays, with a row for each of some cells. The heaviest member comes first."""

    members: Ints  # positions in the pool, padded with -1
    weights: Floats  # each row sums to 1
    vote: bool


def _members(mixture: Mixture, positions: Mapping[Key, int]) -> list[tuple[int, float]]:
    weights = mixture if isinstance(mixture, Mapping) else {mixture: 1.0}
    for key in weights:
        if key not in positions:
            raise InputError(
                f"The assignment names the model {key!r}, but the pool holds {listing(map(repr, positions))}."
            )
    total = sum(weights.values())
    if not 0 < total < np.inf or min(weights.values()) < 0:
        raise InputError(f"A mixture's weights must be finite, not negative and not all 0: {mixture}.")
    members = [(positions[key], weight / total) for key, weight in weights.items() if weight > 0]
    return sorted(members, key=lambda member: -member[1])


def mixtures_for(assignment: Assignment, pool: Pool, clients: Ints) -> Mixtures:
    """Look up these clients' mixtures. A client of -1 is unknown to the strategy."""
    if not pool:
        raise InputError("The pool is empty, so no client can predict. Keep at least one model in it.")
    positions = {key: position for position, key in enumerate(pool)}
    rows = [_members(next(iter(pool)) if assignment.default is None else assignment.default, positions)]
    row_of = np.zeros(len(clients), np.int64)
    if assignment.clients:
        if not isinstance(named := next(iter(assignment.clients)), int | np.integer):
            raise InputError(f"An assignment gives clients by position in federation.clients, not as {named!r}.")
        if -1 in assignment.clients:
            raise InputError("No client has the position -1. For those that are not named, set the default.")
        found: dict[object, int] = {}  # clients with the same model, or the very same mixture, share a row
        for cell, client in enumerate(clients.tolist()):
            if (mixture := assignment.clients.get(client)) is not None:
                token = (id(mixture),) if isinstance(mixture, Mapping) else mixture
                if token not in found:
                    found[token] = len(rows)
                    rows.append(_members(mixture, positions))
                row_of[cell] = found[token]
    width = max(map(len, rows))
    table = np.array([row + [(-1, 0.0)] * (width - len(row)) for row in rows])[row_of]
    return Mixtures(table[..., 0].astype(np.int64), table[..., 1].astype(np.float32), assignment.vote)
