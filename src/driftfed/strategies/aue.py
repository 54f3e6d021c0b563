"""The accuracy-updated ensemble."""

from dataclasses import dataclass

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.validated import Count
from driftfed.federation import Assignment, Federation, Job
from driftfed.federation.assignment import Mixture
from driftfed.strategies.base import State, Strategy


@dataclass(frozen=True)
class AUE(Strategy):
    """A vote among models of different ages. Each step adds an untrained one and drops the oldest.

    A model trains on every step since its own first. Its weight is one over the sum of two mean squared errors on
    the new cells: its own (0 for the newest model), and that of guessing.

    Parameters
    ----------
    models
        The size of the ensemble.
    per_client
        Let each client weigh the models by its own cell: AUE-PC.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [AUE(models=3)], seeds=1, rounds=1).summary()["models"][0]
    3.0

    References
    ----------
    Brzezinski and Stefanowski, "Reacting to Different Types of Concept Drift: The Accuracy Updated Ensemble
    Algorithm", IEEE TNNLS 2014, as federated by Jothimurugesan et al., AISTATS 2023.
    """

    models: Count = 5
    per_client: bool = False

    def step(self, state: State, federation: Federation) -> State:
        cells, new = federation.cells, federation.new_cells
        births = [*state.notes.get("births", []), federation.step][-self.models :]
        starts = state.pool | {federation.step: federation.initial_weights()}
        pool = federation.train([Job(birth, starts[birth], cells[cells.step >= birth]) for birth in births])
        scores = federation.evaluate(pool, new)

        def mixture(miss: Floats) -> Mixture:
            weights = 1 / ((1 - 1 / federation.classes) ** 2 + np.append(miss[:-1], 0))
            return dict(zip(pool, weights.tolist(), strict=True))

        own = zip(new.client.tolist(), map(mixture, (scores.miss / scores.samples).T), strict=True)
        shared = mixture(scores.miss.sum(axis=1) / scores.samples.sum())
        return State(pool, Assignment(dict(own) if self.per_client else {}, shared, vote=True), {"births": births})
