"""An adaptive optimiser at the server: FedAdam, and its variant Flash, which speeds it up under drift."""

from dataclasses import dataclass

from driftfed._support.arrays import Floats
from driftfed._support.validated import Amount, Count, Positive
from driftfed.federation import Federation, Job
from driftfed.strategies.base import ONLY_SUMS, State, Strategy
from driftfed.strategies.parts.early_stopping import early_stopping_round
from driftfed.strategies.parts.server_optimizers import Beta, ServerAdam, ServerFlash, fedopt


@dataclass(frozen=True)
class FedAdam(Strategy):
    """The server takes the clients' mean update as a gradient, and steps by Adam without bias correction.

    Parameters
    ----------
    server_lr, beta1, beta2
        The server's rate, and the decay of its two moments.
    tau
        Added to the root of the second moment: the larger it is, the less the step adapts.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [FedAdam(server_lr=0.05)], seeds=1, rounds=20).summary()["accuracy"][0] > 0.8
    True

    References
    ----------
    Reddi et al., "Adaptive Federated Optimization", ICLR 2021.
    """

    needs_by_client = ONLY_SUMS

    server_lr: Positive = 0.01
    beta1: Beta = 0.9
    beta2: Beta = 0.99
    tau: Positive = 0.001
    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        cells = federation.recent(self.window)

        def run_round(weights: Floats) -> Floats:
            return federation.train([Job(0, weights, cells)], rounds=1)[0]

        optimizer = ServerAdam(self.server_lr, self.beta1, self.beta2, self.tau)
        return fedopt(state, federation, optimizer, run_round)


# Run folders name a strategy by its module and class, so Flash cannot move to a file of its own.
@dataclass(frozen=True)
class Flash(FedAdam):
    """FedAdam whose rate rises when updates outgrow their running second moment, as they do after a drift.

    With ``--epochs``, a client stops early once its e-th epoch lowers its loss by less than ``tolerance / e``.
    That loss is measured on the cells that it trains on, since clients here hold out no samples. Its other
    settings are those of `FedAdam`, with a higher rate, since it trains only on the newest step.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sine-2", [Flash(), FedAdam()], seeds=1, rounds=20).summary()["strategy"][0]
    'flash'

    References
    ----------
    Panchal et al., "Flash: Concept Drift Adaptation in Federated Learning", ICML 2023.
    """

    needs_by_client = frozenset({"evaluations", "weights"})

    server_lr: Positive = 0.03
    window: Count | None = 1
    tolerance: Amount = 0.004

    def step(self, state: State, federation: Federation) -> State:
        cells = federation.recent(self.window)

        def run_round(weights: Floats) -> Floats:
            return early_stopping_round(weights, cells, self.tolerance, federation)

        optimizer = ServerFlash(self.server_lr, self.beta1, self.beta2, self.tau)
        return fedopt(state, federation, optimizer, run_round)
