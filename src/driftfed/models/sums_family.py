"""The `Model` of a run whose pool holds only trees or only linear models."""

from typing import Any

import numpy as np

from driftfed._support.arrays import Ints
from driftfed.errors import InputError
from driftfed.models.architectures import SumsArchitecture
from driftfed.models.glm.model import LinearFit
from driftfed.models.glm.settings import GLM
from driftfed.models.model import Layer, Weights
from driftfed.models.sums import Problem, SumsModel
from driftfed.models.trainer import Arrays, Trained, Work
from driftfed.models.trees import oblivious  # noqa: F401  (so that a stored pool of them can be read)
from driftfed.models.trees.forest import Forest
from driftfed.streams.matrices import Matrix
from driftfed.tasks.base import Predictions, Targets


def untrained(settings: SumsArchitecture, problem: Problem) -> SumsModel:
    """Return the model with these settings, before any fit."""
    if isinstance(settings, GLM):
        return LinearFit.untrained(settings, problem)
    return Forest.untrained(settings, problem)


class SumsFamily:
    """A model that has no flat vector of weights. Each member of its pool is a `SumsModel`, and predicts by itself."""

    size = 0
    size_in_bytes = 0
    layers: tuple[Layer, ...] = ()
    trainable = np.zeros(0, np.bool_)

    def __init__(self, settings: SumsArchitecture, problem: Problem) -> None:
        self.task = problem.task
        self.features = problem.variables.features
        self.problem: Problem | None = problem
        self._untrained = untrained(settings, problem)
        self._settings = settings

    def initial_weights(self, rng: np.random.Generator) -> Any:
        return self._untrained

    def predict(self, pool: Weights, x: Matrix, rows: Ints, bounds: Ints, models: Ints) -> Predictions:
        raise InputError(f"The pool holds a vector of weights, which the model {self._settings} does not have.")

    def hidden_features(self, weights: Weights, x: Matrix, rows: Ints) -> Any:
        raise InputError(f"The model {self._settings} has no hidden features.")

    def state_dict(self, weights: Weights) -> dict[str, Any]:
        raise InputError(f"The pool holds a vector of weights, which the model {self._settings} does not have.")


class NoTrainer:
    """The `Trainer` of a `SumsFamily`, whose clients make no local updates and so keep nothing."""

    def __init__(self) -> None:
        self.client_state: dict[int, Arrays] = {}

    def train(self, x: Matrix, y: Targets, work: Work) -> Trained:
        raise InputError("Trees and linear models are fitted from sums, so there are no local weights to average.")

    def reset_optimizers(self) -> None:
        """Do nothing, since there is no optimiser."""

    def optimizer_state(self) -> None:
        """Return nothing, since there is no optimiser."""

    def load_optimizer_state(self, state: Any) -> None:
        """Do nothing, since there is no optimiser."""
