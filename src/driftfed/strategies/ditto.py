"""Ditto: a personal model at each client, held near the shared one."""

from dataclasses import dataclass

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.validated import Amount, Count
from driftfed.federation import Federation, Job
from driftfed.strategies.base import ONLY_SUMS, Personalising, State
from driftfed.strategies.parts.personal import own_assignment, own_keys

_STEP_KEY = "step"
_LOSS_WEIGHTS_KEY = "loss weights"


@dataclass(frozen=True)
class Ditto(Personalising):
    """FedAvg trains w, and each client predicts with its own v, trained on its loss plus ``proximal / 2 * |v - w|²``.

    The paper alternates the two in every round. In our reading a step's shared rounds come first, and a client's own
    model starts from the first shared one that it meets. So at real sites it never leaves its site.

    Parameters
    ----------
    proximal
        The strength of the pull. At 0 a client is on its own, and a large one gives FedAvg.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [Ditto()], seeds=1, rounds=1).summary()["models"][0]
    11.0

    References
    ----------
    Li, Hu, Beirami and Smith, "Ditto: Fair and Robust Federated Learning Through Personalization", ICML 2021.
    """

    needs_by_client = ONLY_SUMS

    proximal: Amount = 0.1
    window: Count | None = None

    def share(self, shared: State, federation: Federation) -> State:
        pool = federation.train([Job(0, shared.pool[0], federation.recent(self.window))])
        return State(pool, notes={_STEP_KEY: federation.step, _LOSS_WEIGHTS_KEY: federation.loss_weights()})

    def personalise(
        self, own: State | None, shared: State, federation: Federation, first_position: int
    ) -> tuple[State, Floats]:
        federation.use_loss_weights(shared.notes[_LOSS_WEIGHTS_KEY])
        pool = (own.pool if own else {}) | shared.pool
        keys = own_keys(federation)
        # A site with no new cell is still at its last step, so a cell's age is counted from the server's.
        ages = shared.notes[_STEP_KEY] - federation.cells.step
        cells = federation.cells[ages < min(self.window or np.inf, federation.training.memory or np.inf)]
        settings = {"proximal": self.proximal}
        jobs = [
            Job(
                keys[client],
                pool.get(keys[client], pool[0]),
                own_cells,
                settings=settings,
                everyone=True,
                anchor=pool[0],
            )
            for client, own_cells in cells.grouped(cells.client).items()
        ]
        pool |= federation.train(jobs)
        return State(pool, own_assignment(pool, federation, default=0)), np.zeros(0)
