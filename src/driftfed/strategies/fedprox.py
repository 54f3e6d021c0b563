"""FedProx: local training that is held near the shared weights."""

from dataclasses import dataclass

from driftfed.federation import Federation, Job
from driftfed.strategies.base import State, Strategy
from driftfed.validated import Amount, Count


@dataclass(frozen=True)
class FedProx(Strategy):
    """FedAvg in which each client adds ``mu / 2`` times its squared distance from the round's weights to its loss.

    Parameters
    ----------
    mu
        The strength of the pull.
    window
        How many of the newest steps it trains on. By default, all that the clients remember.

    Examples
    --------
    >>> from driftfed import compare
    >>> compare("sea-2", [FedProx(mu=0), "fedavg"], seeds=1, rounds=2).summary()["accuracy"].n_unique()
    1

    References
    ----------
    Li et al., "Federated Optimization in Heterogeneous Networks", MLSys 2020.
    """

    mu: Amount = 0.1
    window: Count | None = None

    def step(self, state: State, federation: Federation) -> State:
        job = Job(0, state.pool[0], federation.recent(self.window), settings={"proximal": self.mu})
        return State(federation.train([job]))
