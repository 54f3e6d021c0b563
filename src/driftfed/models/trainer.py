"""The interface of a trainer, which fits a `Model` by rounds of local updates and averaging."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.models.model import Weights
from driftfed.options.training import LocalTraining
from driftfed.streams.matrices import Matrix
from driftfed.tasks.base import Targets

Arrays = dict[str, NDArray[Any]]
LocalUpdate = Callable[[Any], None]


@dataclass(frozen=True)
class Work:
    """Some rounds of several jobs. A local job is one client's part in one job, and they are sorted by job."""

    # For each job
    weights: Sequence[Weights]
    settings: Sequence[LocalTraining]
    anchors: Sequence[Weights | None]  # toward which the proximal term pulls, if not the round's start
    frozen: Sequence[Flags | None]  # for each weight, whether it stays as it is
    messages: Sequence[Arrays]
    first_round: Ints
    job_bounds: Ints  # among the local jobs
    # For each local job
    owners: Sequence[tuple[Hashable, int]]  # the job's key and the client, which together own an optimiser
    seeds: NDArray[np.uint64]
    shares: Floats  # weights in the average
    is_weighted: Flags  # whether `sampling_weights` applies
    row_bounds: Ints
    active: Flags  # whether it takes part, shaped (rounds, local jobs)
    # For each row of each local job
    rows: Ints
    sampling_weights: Floats  # may be empty if no local job is weighted
    # For each of the model's outputs
    loss_weights: Floats
    wants_local_weights: bool

    def jobs(self) -> Ints:
        """Return the job of each local job."""
        return np.repeat(np.arange(len(self.weights)), np.diff(self.job_bounds))


class Trained(NamedTuple):
    """The outcome of some rounds."""

    averaged: Weights  # for each job
    local: Weights  # for each local job, if wanted; defined for those that were active in the last round
    updates: Ints  # for each local job, over all the rounds
    replies: list[Arrays]  # for each local job, if a strategy's own update ran


class Trainer(Protocol):
    """Trains one model's weights at many clients. Its only state is what a real client would keep."""

    # This is what a strategy's own local update keeps at each client, from step to step.
    client_state: dict[int, Arrays]

    def train(self, x: Matrix, y: Targets, work: Work) -> Trained:
        """Run the rounds, and average each job's local weights after every one."""

    def reset_optimizers(self) -> None:
        """Drop the state of every optimiser. Until then, it carries over from call to call."""

    def optimizer_state(self) -> Any:
        """Return the state of every optimiser, as plain data."""

    def load_optimizer_state(self, state: Any) -> None:
        """Undo `optimizer_state`."""
