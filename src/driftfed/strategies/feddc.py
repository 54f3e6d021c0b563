"""FedDC: each client's drift from the shared weights is tracked and corrected."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from driftfed._support.arrays import Floats
from driftfed._support.validated import Count, Positive
from driftfed.errors import DivergenceError
from driftfed.federation import Federation, Job, LocalModels
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.personal import joined, own_keys
from driftfed.strategies.parts.stored_fields import StoredAs, restore, to_notes


@dataclass(frozen=True)
class _Corrections:
    """Each array has a row for each client."""

    drifts: Annotated[Floats, StoredAs("drifts", grows=True)]  # h_i
    gradients: Annotated[Floats, StoredAs("gradients", grows=True)]  # g_i, whose mean is g


@dataclass(frozen=True)
class FedDC(Strategy):
    """Clients with unlike data pull the shared weights w apart. This is that drift, and no change over time.

    A client minimises ``f_i(t) + alpha / 2 * |t + h_i - w|² + <t, g - g_i>``. With e = t - w after K updates, it adds e
    to h_i, and g_i becomes ``g_i - g - e / (K * lr)``. The server's w is the mean of the t plus the mean of the h_i.

    In our reading h_i and g_i carry over from step to step, and the means weigh clients by their samples.

    Parameters
    ----------
    alpha
        The strength of the penalty.
    lr
        The clients' rate. They use plain SGD, since g_i is a gradient only under that.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [FedDC()], seeds=1, rounds=10).summary()["accuracy"][0] > 0.8
    True

    References
    ----------
    Gao et al., "FedDC: Federated Learning with Non-IID Data via Local Drift Decoupling and Correction", CVPR 2022.
    """

    needs_by_client = frozenset({"weights"})

    alpha: Positive = 0.1
    lr: Positive = 0.05
    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        weights = state.pool[0]
        corrections = _Corrections(*np.zeros((2, len(federation.clients), len(weights)), np.float32))
        if state.notes:
            corrections = restore(corrections, state.notes)
        drifts = corrections.drifts
        gradients = corrections.gradients
        cells = federation.recent(self.window)
        cells_of = cells.grouped(cells.client)
        shares = np.bincount(cells.client, cells.samples, len(drifts)).astype(np.float32) / cells.samples.sum()
        keys = own_keys(federation)
        settings = {"optimizer": "sgd", "momentum": 0.0, "amsgrad": False, "lr": self.lr, "proximal": self.alpha}
        for _ in range(federation.training.rounds):
            mean_gradient = shares @ gradients
            # Both added terms together are a pull toward one point.
            anchors = weights - drifts - (mean_gradient - gradients) / self.alpha
            jobs = [Job(keys[i], weights, cells_of[i], settings=settings, anchor=anchors[i]) for i in cells_of]
            local = self._round(jobs, federation)
            if local is not None:
                moves = (local.weights - weights) * federation.trainable
                drifts[local.clients] += moves
                gradients[local.clients] -= mean_gradient + moves / (local.updates[:, None] * self.lr)
                weights = (local.average + shares @ drifts).astype(np.float32)
        return State({0: weights}, notes=to_notes(corrections))

    def _round(self, jobs: list[Job], federation: Federation) -> LocalModels | None:
        """Run one round. If it diverges, the usual advice to lower ``--lr`` would not help."""
        try:
            return joined(federation.train_locally(jobs).values())
        except DivergenceError:
            raise DivergenceError(
                f"Training diverged: the weights grew out of range. Lower FedDC's own rate from {self.lr:g}, say with "
                f"feddc:lr={self.lr / 10:g}, or lower its alpha. If the features are not scaled, scale them."
            ) from None
