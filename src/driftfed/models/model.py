"""The interface of a model: how its weights are laid out, and how it predicts. `Trainer` is how it is fitted."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.models.sums import Problem
from driftfed.streams.matrices import Matrix
from driftfed.tasks.base import Predictions, Task

Weights = Floats  # one flat float32 vector, or a matrix with one in each row


class Layer(NamedTuple):
    """Where one tensor lies in a flat vector of weights: ``weights[start:stop].reshape(shape)``."""

    name: str
    shape: tuple[int, ...]
    start: int
    stop: int


def head_of(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    """Return the last matrix and its bias, if it has one. There are none if no tensor is a matrix."""
    for matrix in reversed(layers):
        if len(matrix.shape) == 2:
            bias = matrix.name.removesuffix("weight") + "bias"
            return matrix, *(layer for layer in layers if layer.name == bias)
    return ()


def flags_of(layers: Sequence[Layer], names: Collection[str]) -> Flags:
    """Flag the weights of the tensors that have these names."""
    return np.repeat([layer.name in names for layer in layers], [layer.stop - layer.start for layer in layers])


class Model(Protocol):
    """An architecture, built for one number of features and one task. It holds no weights of its own."""

    task: Task
    features: int
    size: int  # the number of weights
    size_in_bytes: int  # of one set of weights, as it is sent
    layers: tuple[Layer, ...]
    trainable: Flags  # for each weight, whether gradients move it
    problem: Problem | None  # if the pool may hold models that are fitted from sums

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        """Draw untrained weights."""

    def predict(self, pool: Weights, x: Matrix, rows: Ints, bounds: Ints, models: Ints) -> Predictions:
        """Predict ``x[rows]``. Those from ``bounds[i]`` up to ``bounds[i + 1]`` use ``pool[models[i]]``; -1 gives 0."""

    def hidden_features(self, weights: Weights, x: Matrix, rows: Ints) -> Floats:
        """Return the inputs of the layer that `head_of` names, for ``x[rows]``."""

    def state_dict(self, weights: Weights) -> dict[str, Any]:
        """Return these weights as PyTorch's ``load_state_dict`` takes them."""
