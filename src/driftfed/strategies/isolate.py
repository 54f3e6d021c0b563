"""Isolation of drifting clients: one whose updates leave their usual range is left out of the average."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Floats
from driftfed._support.validated import Count, Positive
from driftfed.federation import Assignment, Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.stored_fields import StoredAs, read_notes, to_notes


@dataclass(frozen=True)
class _Calm:
    """Each client's updates from its calm phase, with a row for each."""

    updates: Annotated[dict[int, Floats], StoredAs("updates")]


@dataclass(frozen=True)
class Isolate(Strategy):
    """One model, which serves all clients but learns only from those that have not drifted.

    A client's updates from a calm phase are reduced by PCA and split by 2-means, which gives a distance between the two
    centres. Later its newest update takes the place of its oldest. It is isolated while the distance is unusually long.

    The paper's text was not at hand. In our reading an update is one round on the new cell, PCA keeps one component,
    and a short distance is no drift. If most clients would be isolated, a new calm phase begins instead, so a
    lone client is never isolated.

    Parameters
    ----------
    calm_steps
        The length of the calm phase. It follows the first step.
    deviations
        By how many standard deviations a distance must exceed the mean of all clients' calm ones.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [Isolate()], seeds=1, rounds=2).summary()["models"][0]
    1.0

    References
    ----------
    Manias, Shaer, Yang and Shami, "Concept Drift Detection in Federated Networked Systems", IEEE GLOBECOM 2021.
    """

    needs_by_client = frozenset({"weights"})

    calm_steps: Annotated[int, Field(ge=2)] = 4
    deviations: Positive = 3.0
    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        calm = read_notes(_Calm, state)
        updates = dict(calm.updates) if calm else {}
        was_isolated = set(state.assignment.groups)
        isolated = self._isolated(updates, was_isolated, state.pool[0], federation) if calm else set()
        if newly := sorted(isolated - was_isolated):
            federation.record("isolate", newly)
        cells = federation.recent(self.window)
        pool = federation.train([Job(0, state.pool[0], cells[~np.isin(cells.client, list(isolated))])])
        return State(
            pool, Assignment(default=0, groups=dict.fromkeys(sorted(isolated), "isolated")), to_notes(_Calm(updates))
        )

    def _isolated(
        self, updates: dict[int, Floats], before: set[int], weights: Floats, federation: Federation
    ) -> set[int]:
        """Return the clients that are isolated now, and add to the updates of those that are in their calm phase."""
        local = federation.train_locally([Job("probe", weights, federation.new_cells, everyone=True)])["probe"]
        usual = [centre_distance(own) for own in updates.values() if len(own) == self.calm_steps]
        limit = np.mean(usual) + self.deviations * np.std(usual) if len(usual) > 1 else np.inf
        isolated = before - set(local.clients.tolist())
        for client, update in zip(local.clients.tolist(), local.weights - weights, strict=True):
            own = np.vstack([*updates.get(client, ()), update])
            if len(own) <= self.calm_steps:
                updates[client] = own
            elif centre_distance(own[1:]) > limit:
                isolated.add(client)
        if 2 * len(isolated) > len(updates):
            updates.clear()
            return set()
        return isolated


def centre_distance(updates: Floats) -> float:
    """Return the distance between the centres that 2-means finds along the rows' first principal axis.

    >>> round(centre_distance(np.array([[0.0, 1], [0, 2], [0, 6], [0, 7]])), 6)
    5.0
    """
    centred = (updates - updates.mean(axis=0)).astype(np.float64)
    variances, vectors = np.linalg.eigh(centred @ centred.T)
    scores = np.sort(vectors[:, -1] * np.sqrt(max(variances[-1], 0)))
    lower = np.arange(1, len(scores))
    shares = lower * (len(scores) - lower) / len(scores)
    distances = -scores.cumsum()[:-1] / shares
    return float(distances[(shares * distances**2).argmax()])
