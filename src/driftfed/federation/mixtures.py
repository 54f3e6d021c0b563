"""An assignment as arrays, which is how backends take it, and the predictions of such mixtures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.codec import serialisable
from driftfed.errors import DivergenceError, InputError, listing
from driftfed.federation.assignment import Assignment, Key, Mixture, Pool, checked_weights
from driftfed.models.model import Model, Weights
from driftfed.streams.matrices import Matrix
from driftfed.tasks.base import Predictions

NO_MEMBER = -1
UNSEEN_CLIENT = -1  # stands for the position of a client that the strategy has not met


@serialisable("Mixtures", "members", "weights", "vote")
@dataclass(frozen=True)
class Mixtures:
    """One mixture for each of some cells, as a row of members and a row of weights. The heaviest member comes first."""

    members: Ints  # positions in the pool, padded with NO_MEMBER
    weights: Floats  # each row sums to 1
    vote: bool = False

    @staticmethod
    def of_one_model(position: int, cells: int) -> "Mixtures":
        """Return the mixtures in which every cell uses the model at this position alone."""
        return Mixtures(np.full((cells, 1), position), np.ones((cells, 1), np.float32))

    def of_cells(self, chosen: Any) -> "Mixtures":
        """Return the mixtures of some of the cells."""
        return Mixtures(self.members[chosen], self.weights[chosen], self.vote)


def _members(mixture: Mixture, positions: Mapping[Key, int]) -> list[tuple[int, float]]:
    """Return the position and the normalised weight of each member, heaviest first."""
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


def _check_clients(assignment: Assignment) -> None:
    first = next(iter(assignment.clients))
    if not isinstance(first, int | np.integer):
        raise InputError(f"An assignment gives clients by position in federation.clients, not as {first!r}.")
    if UNSEEN_CLIENT in assignment.clients:
        raise InputError("No client has the position -1. For those that are not named, set the default.")


def mixtures_for(assignment: Assignment, pool: Pool, clients: Ints) -> Mixtures:
    """Look up the mixture of each of these clients."""
    if not pool:
        raise InputError("The pool is empty, so no client can predict. Keep at least one model in it.")
    positions = {key: position for position, key in enumerate(pool)}
    default = next(iter(pool)) if assignment.default is None else assignment.default
    distinct = [_members(default, positions)]
    index_of_cell = np.zeros(len(clients), np.int64)
    if assignment.clients:
        _check_clients(assignment)
        indices: dict[object, int] = {}  # clients with the same model, or the very same dict, share one entry
        for cell, client in enumerate(clients.tolist()):
            mixture = assignment.clients.get(client)
            if mixture is None:
                continue
            identity = (id(mixture),) if isinstance(mixture, Mapping) else mixture
            if identity not in indices:
                indices[identity] = len(distinct)
                distinct.append(_members(mixture, positions))
            index_of_cell[cell] = indices[identity]
    width = max(map(len, distinct))
    padded = np.array([members + [(NO_MEMBER, 0.0)] * (width - len(members)) for members in distinct])[index_of_cell]
    return Mixtures(padded[..., 0].astype(np.int64), padded[..., 1].astype(np.float32), assignment.vote)


def renumbered(predictors: Sequence[Mixtures], pool_size: int) -> tuple[Ints, list[Mixtures]]:
    """Return the positions in the pool that these predictors use, and the predictors for a pool of just those."""
    is_used = np.zeros(pool_size + 1, np.bool_)  # NO_MEMBER indexes the extra entry
    for mixtures in predictors:
        is_used[mixtures.members] = True
    new_positions = np.cumsum(is_used) - 1
    new_positions[NO_MEMBER] = NO_MEMBER
    return np.flatnonzero(is_used[:-1]), [replace(each, members=new_positions[each.members]) for each in predictors]


def stack_used(pool: Pool, predictors: Sequence[Mixtures], size: int) -> tuple[Weights, list[Mixtures]]:
    """Return the weights that these predictors use as one matrix, and the predictors renumbered to match."""
    used, predictors = renumbered(predictors, len(pool))
    keys = list(pool)
    used_keys = [keys[position] for position in used.tolist()]
    weights = np.array([checked_weights(key, pool[key], size) for key in used_keys], np.float32)
    if not np.isfinite(weights).all():
        raise DivergenceError("The pool holds weights that are not finite. Lower the strategy's own learning rate.")
    return weights.reshape(-1, size), predictors


def predict_mixtures(
    model: Model, pool: Weights, mixtures: Mixtures, x: Matrix, rows: Ints, bounds: Ints
) -> Predictions:
    """Predict ``x[rows]``. Those from ``bounds[i]`` up to ``bounds[i + 1]`` use the mixture of cell i."""
    total: Predictions | None = None
    for members, weights in zip(mixtures.members.T, mixtures.weights.T, strict=True):
        predictions = model.predict(pool, x, rows, bounds, np.ascontiguousarray(members))
        if mixtures.vote:
            predictions = model.task.as_votes(predictions)
        if mixtures.members.shape[1] > 1:
            predictions *= np.repeat(weights, np.diff(bounds))[:, None]
        total = predictions if total is None else total + predictions
    assert total is not None
    return total
