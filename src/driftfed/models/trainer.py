"""What the federation asks of a model's trainer."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.options.training import LocalTraining

Arrays = dict[str, NDArray[Any]]
LocalUpdate = Callable[[Any], None]


class Layer(NamedTuple):
    """Where one tensor lies in a flat vector of weights: ``weights[start:stop].reshape(shape)``."""

    name: str
    shape: tuple[int, ...]
    start: int
    stop: int


@dataclass(frozen=True)
class Work:
    """Some rounds of several jobs. A task is one client's part in one job; tasks are sorted by job."""

    # For each job
    weights: Sequence[Floats]
    settings: Sequence[LocalTraining]
    messages: Sequence[Arrays]
    first_round: Ints
    task_bounds: Ints
    # For each task
    owners: Sequence[tuple[Hashable, int]]  # the job's key and the client, which share an optimiser until `forget`
    seeds: NDArray[np.uint64]
    shares: Floats  # weights in the average
    weighted: Flags  # whether `chances` applies
    row_bounds: Ints
    active: Flags  # (rounds, tasks)
    # For each row of each task
    rows: Ints
    chances: Floats  # may be empty if no task is weighted
    # For each class
    class_weights: Floats
    wants_local: bool


class Trained(NamedTuple):
    """The outcome of some rounds."""

    averaged: Floats  # (jobs, size)
    local: Floats  # (tasks, size); if wanted, and defined for the tasks that were active in the last round
    updates: Ints  # (tasks,) optimiser steps over all the rounds
    replies: list[Arrays]  # for each task, if a strategy's own update ran


class Trainer(Protocol):
    """Trains and runs one architecture, on flat float32 weights."""

    size: int
    layers: tuple[Layer, ...]
    trainable: Flags
    kept: dict[int, Arrays]  # what such an update leaves with each client

    def initial_weights(self, rng: np.random.Generator) -> Floats:
        """Draw untrained weights."""

    def train(self, x: Floats, y: Ints, work: Work) -> Trained:
        """Run the rounds, averaging each job's tasks after every one."""

    def forget(self) -> None:
        """Drop the state of every optimiser."""

    def predict(self, pool: Floats, x: Floats, rows: Ints, bounds: Ints, models: Ints) -> Floats:
        """Class probabilities of ``x[rows]``. Run ``i`` of the rows uses ``pool[models[i]]``; -1 gives 0."""

    def optimizers(self) -> Any:
        """The state of every optimiser, as plain data."""

    def resume(self, optimizers: Any) -> None:
        """Undo `optimizers`."""

    def state_dict(self, weights: Floats) -> dict[str, Any]:
        """These weights as PyTorch's ``load_state_dict`` takes them."""
