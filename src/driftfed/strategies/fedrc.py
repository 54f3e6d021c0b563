"""FedRC: a mixture of models that separate concepts, and not mixes of classes or inputs."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import softmax

from driftfed._support.arrays import Floats, Ints, bounds_of, sums_by_cell
from driftfed._support.validated import Count
from driftfed.federation import Assignment, Federation, Job
from driftfed.federation.assignment import Mixture
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.stored_fields import StoredAs, read_notes, to_notes

_LEAST_SHARE = 1e-3  # of a model in a cell, and of a class in a model, so that neither is lost for good


@dataclass(frozen=True)
class _Shares:
    """The mixture weights of each held cell, and each model's share of its responsibility by class."""

    cells: Annotated[Ints, StoredAs("cells")]  # their ids
    of_cells: Annotated[Floats, StoredAs("of cells")]  # shaped (models, cells)
    of_classes: Annotated[Floats, StoredAs("of classes")]  # shaped (models, classes)


@dataclass(frozen=True)
class FedRC(Strategy):
    """Expectation-maximisation over a few models, in which a sample's likelihood is divided by that of its class.

    In each round, model k's responsibility for a sample is proportional to ``o_k * p_k(y | x) / P_k(y)``. The weights o
    become the mean responsibilities, P_k becomes model k's share of them by class, and each model trains on all samples
    by its responsibility for them.

    The paper has fixed data. In our reading each cell has its own o, and a client predicts with that of its last one.

    Parameters
    ----------
    models
        How many there are.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [FedRC(models=2)], seeds=1, rounds=1).summary()["models"][0]
    2.0

    References
    ----------
    Guo, Tang and Lin, "FedRC: Tackling Diverse Distribution Shifts Challenge in Federated Learning by Robust
    Clustering", ICML 2024.
    """

    needs_classes = True
    needs_by_client = frozenset({"evaluations", "summaries"})

    models: Count = 3
    window: Count | None = None

    def init(self, federation: Federation) -> State:
        return State({model: federation.initial_weights(model) for model in range(self.models)})

    def step(self, state: State, federation: Federation) -> State:
        held = federation.held_cells
        of_held = np.full((self.models, len(held)), 1 / self.models)
        of_classes = np.full((self.models, federation.classes), 1 / federation.classes)
        if earlier := read_notes(_Shares, state):
            _, now, before = np.intersect1d(held.id, earlier.cells, return_indices=True)
            of_held[:, now] = earlier.of_cells[:, before]
            of_classes[:, : earlier.of_classes.shape[1]] = earlier.of_classes
        cells = federation.recent(self.window)
        places = np.searchsorted(held.id, cells.id)
        pool = state.pool
        for _ in range(federation.training.rounds):
            scores = federation.evaluate(pool, cells, losses=True)
            assert scores.losses is not None
            assert scores.labels is not None
            odds = of_held[:, places].repeat(scores.samples, axis=1) / of_classes[:, scores.labels]
            responsibilities = softmax(np.log(odds) - scores.losses, axis=0)
            of_held[:, places] = _as_shares(sums_by_cell(responsibilities, bounds_of(scores.samples)), axis=0)
            by_class = [np.bincount(scores.labels, each, federation.classes) for each in responsibilities]
            of_classes = _as_shares(np.array(by_class), axis=1)
            jobs = [Job(model, pool[model], cells, sample_weights=each) for model, each in enumerate(responsibilities)]
            pool = federation.train(jobs, rounds=1)

        # Only the cells that were just scored count, and of those a client's last. One out of reach has told nothing.
        mixtures = dict(zip(cells.client.tolist(), map(_as_mixture, of_held[:, places].T), strict=True))
        default = _as_mixture(of_held[:, places[cells.step == federation.step]].mean(axis=1))
        assignment = Assignment(state.assignment.clients | mixtures, default)
        return State(pool, assignment, to_notes(_Shares(held.id, of_held, of_classes)))


def _as_shares(sums: Floats, axis: int) -> Floats:
    return np.maximum(sums / np.maximum(sums.sum(axis=axis, keepdims=True), 1e-300), _LEAST_SHARE)


def _as_mixture(shares: Floats) -> Mixture:
    return dict(enumerate(shares.tolist()))
