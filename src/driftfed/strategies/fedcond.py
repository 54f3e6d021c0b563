"""FedConD: a client that detects drift is held nearer to the shared weights."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import ndtr

from driftfed._support.arrays import Floats, Ints
from driftfed._support.validated import Count, Positive
from driftfed.federation import Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.personal import joined, own_keys
from driftfed.strategies.parts.stored_fields import StoredAs, restore, to_notes

_LARGEST_PROXIMAL = 1.0


@dataclass(frozen=True)
class _Clients:
    """Each array has a row for each client."""

    scores: Annotated[Ints, StoredAs("scores", grows=True)]  # the right answers and samples of its last cells
    proximal: Annotated[Floats, StoredAs("proximal", grows=True)]
    rounds: Annotated[Ints, StoredAs("rounds", grows=True)]  # in which it has taken part


@dataclass(frozen=True)
class FedConD(Strategy):
    """Each client tests its new accuracy against its queue of earlier ones, and on a fall its proximal term grows.

    In each round, the clients that have taken part least train. That takes the place of the run's ``participation``.

    The paper's text was not at hand. Our reading is that rounds are synchronous, that the term doubles up to 1, that
    the queue is then emptied, and that the defaults are as given here.

    Parameters
    ----------
    proximal
        The strength of the pull before any drift.
    queue
        How many earlier cells a client remembers the scores of.
    level
        The significance level of the one-sided test of two proportions.
    share
        The share of the clients that train in a round.
    window
        How many of the newest steps it trains on.

    Examples
    --------
    >>> from driftfed import compare
    >>> "drift" in compare("sine-2", [FedConD()], seeds=1, rounds=10).events["kind"]
    True

    References
    ----------
    Chen, Chai, Cheng and Rangwala, "Asynchronous Federated Learning for Sensor Data with Concept Drift", IEEE Big Data
    2021.
    """

    needs_classes = True
    needs_by_client = frozenset({"evaluations", "weights"})

    proximal: Positive = 0.01
    queue: Count = 20
    level: Annotated[float, Field(gt=0, lt=1)] = 0.05
    share: Annotated[float, Field(gt=0, le=1)] = 0.2
    window: Count | None = 1

    def step(self, state: State, federation: Federation) -> State:
        count = len(federation.clients)
        clients = _Clients(
            np.zeros((count, self.queue, 2), np.int64), np.full(count, self.proximal), np.zeros(count, np.int64)
        )
        if state.notes:
            clients = restore(clients, state.notes)
            earlier = len(state.notes["rounds"])
            clients.rounds[earlier:] = clients.rounds[:earlier].max()  # A newcomer has no rounds to catch up on.
            self._detect(clients, state, federation)
        cells = federation.recent(self.window)
        cells_of = cells.grouped(cells.client)
        holders = np.array(list(cells_of))
        keys = own_keys(federation)
        weights = state.pool[0]
        for number in range(federation.training.rounds):
            order = np.lexsort([federation.rng("ties", number).random(len(holders)), clients.rounds[holders]])
            chosen = np.sort(holders[order[: max(round(self.share * len(holders)), 1)]]).tolist()
            jobs = [
                Job(keys[i], weights, cells_of[i], settings={"proximal": float(clients.proximal[i])}, everyone=True)
                for i in chosen
            ]
            if local := joined(federation.train_locally(jobs).values()):
                weights = local.average
                clients.rounds[local.clients] += 1
        return State({0: weights}, notes=to_notes(clients))

    def _detect(self, clients: _Clients, state: State, federation: Federation) -> None:
        """Test each new cell's accuracy, with a continuity correction, and add it to its client's queue."""
        cells = federation.new_cells
        scores = federation.evaluate(state.pool, cells)
        right = scores.correct[0]
        samples = scores.samples
        earlier_right, earlier_samples = clients.scores[cells.client].sum(axis=1).T
        common = (right + earlier_right) / (samples + earlier_samples)
        inverses = 1 / samples + 1 / earlier_samples.clip(1)
        fall = earlier_right / earlier_samples.clip(1) - right / samples - inverses / 2
        has_drifted = ndtr(-fall / np.sqrt(common * (1 - common) * inverses + 1e-12)) < self.level
        has_drifted &= earlier_samples > 0
        if len(drifted := cells.client[has_drifted]):
            federation.record("drift", drifted)
            clients.proximal[drifted] = np.minimum(2 * clients.proximal[drifted], max(_LARGEST_PROXIMAL, self.proximal))
            clients.scores[drifted] = 0
        clients.scores[cells.client] = np.roll(clients.scores[cells.client], 1, axis=1)
        clients.scores[cells.client, 0] = np.column_stack([right, samples])
