"""The kappa-updated ensemble."""

from dataclasses import dataclass

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.validated import Count
from driftfed.federation import Assignment, Federation, Job
from driftfed.federation.assignment import Key
from driftfed.strategies.base import State, Strategy


def kappa(confusion: Ints) -> Floats:
    """Cohen's kappa of each of several confusion matrices.

    >>> kappa(np.array([[[20, 5], [10, 15]]])).round(6)
    array([0.4])
    """
    shares = confusion / confusion.sum(axis=(1, 2), keepdims=True)
    chance = (shares.sum(axis=1) * shares.sum(axis=2)).sum(axis=1)
    return (np.trace(shares, axis1=1, axis2=2) - chance) / np.maximum(1 - chance, 1e-12)


@dataclass(frozen=True)
class KUE(Strategy):
    """A mixture of models, each on its own random features and its own resample of the newest step.

    A member's weight is its kappa on the new cells. The worst has no say, and starts afresh at the next step with
    other features. Features are hidden only if the model's first layer is a matrix over them, as in an MLP.

    Parameters
    ----------
    models
        The size of the ensemble.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [KUE()], seeds=1, rounds=3).summary()["accuracy"][0] > 0.8
    True

    References
    ----------
    Cano and Krawczyk, "Kappa Updated Ensemble for Drifting Data Stream Mining", Machine Learning 2020, as
    federated by Jothimurugesan et al., AISTATS 2023.
    """

    models: Count = 10

    def step(self, state: State, federation: Federation) -> State:
        pool, masks, new = dict(state.pool), dict(state.notes.get("masks", {})), federation.new_cells
        for member in state.notes.get("restart", range(self.models)):
            pool[member], masks[member] = _fresh(member, federation)
        pool = federation.train([Job(key, pool[key], new, features=masks[key], bootstrap=True) for key in masks])
        confusion = federation.evaluate(pool, new, confusion=True).confusion
        assert confusion is not None
        kappas = kappa(confusion.sum(axis=1))
        restart = [int(kappas.argmin())] if self.models > 1 else []
        heard: dict[Key, float] = {m: k for m, k in enumerate(kappas.tolist()) if k > 0 and m not in restart}
        mixture = heard or dict.fromkeys(pool, 1.0)  # cells of one class give every member a kappa of 0
        return State(pool, Assignment(default=mixture), {"masks": masks, "restart": restart})


def _fresh(member: int, federation: Federation) -> tuple[Floats, Flags | None]:
    """Untrained weights that are 0 on the hidden features. Those get no gradient, so predictions ignore them too."""
    weights, first, rng = federation.initial_weights(), federation.layers[0], federation.rng("mask", member)
    if first.shape[1:] != (federation.features,):
        return weights, None
    mask = rng.permutation(federation.features) <= rng.integers(federation.features)
    weights[first.start : first.stop].reshape(first.shape)[:, ~mask] = 0
    return weights, mask
