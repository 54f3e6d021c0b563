"""Any PyTorch module as a model."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from driftfed._support.arrays import Floats, Ints
from driftfed.errors import InputError
from driftfed.models.model import Weights, head_of
from driftfed.models.pytorch.flat import FlatModule, built, find_device, flattened
from driftfed.models.pytorch.samples import DeviceSamples
from driftfed.models.sums import Problem
from driftfed.streams.matrices import Matrix, as_dense
from driftfed.tasks.base import Predictions, Task

_MOST_INPUTS = {"cpu": 400_000, "cuda": 20_000_000}  # numbers in one forward pass
_MOST_SAMPLES = 2048  # in one forward pass


class TorchModel:
    """One module, into which any weights are loaded in turn.

    ``make`` returns a new module that takes inputs of this ``shape``. Untrained weights are the module's own, unless
    ``initialiser`` draws them.
    """

    def __init__(
        self,
        make: Callable[[], nn.Module],
        shape: tuple[int, ...],
        task: Task,
        device: str | None,
        initialiser: Callable[[np.random.Generator], Weights] | None = None,
    ) -> None:
        self.task = task
        self.problem: Problem | None = None
        self.shape = shape
        self.features = int(np.prod(shape))
        self.device = find_device(device)
        self.flat = FlatModule(built(make, 0), shape, task.outputs, self.device)  # frozen entries are those of seed 0
        self.layers = self.flat.layers
        self.size = len(self.flat.weights)
        self.size_in_bytes = 4 * self.size
        self.trainable = np.arange(self.size) < self.flat.trained
        self._initialiser = initialiser
        self._weights_of_seed = lru_cache(maxsize=4)(lambda seed: flattened(built(make, seed)))
        self._samples: DeviceSamples | None = None

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        if self._initialiser:
            return self._initialiser(rng)
        return self._weights_of_seed(int(rng.integers(2**63))).copy()

    @torch.no_grad()
    def predict(self, pool: Weights, x: Matrix, rows: Ints, bounds: Ints, models: Ints) -> Predictions:
        predictions = np.zeros((len(rows), self.task.outputs), np.float32)
        model_of_row = np.repeat(models, np.diff(bounds))
        samples = self._samples if self._samples and self._samples.source is x else None
        if samples:
            samples.send(rows)
        length = min(max(1, _MOST_INPUTS[self.device.type] // x.shape[1]), _MOST_SAMPLES)
        for model in np.unique(models[models >= 0]).tolist():
            self.flat.load(self.tensor(pool[model]), training=False)
            positions = np.flatnonzero(model_of_row == model)
            for start in range(0, len(positions), length):
                chunk = positions[start : start + length]
                inputs = samples.inputs(rows[chunk]) if samples else self.tensor(as_dense(x[rows[chunk]]))
                outputs = self.flat.module(self.flat.shaped(inputs))
                predictions[chunk] = self.task.torch_link(outputs).cpu().numpy()
        return predictions

    def hidden_features(self, weights: Weights, x: Matrix, rows: Ints) -> Floats:
        name = head_of(self.layers)[0].name
        head = self.flat.module.get_submodule(name.rpartition(".")[0])
        inputs: list[Tensor] = []
        with head.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0].cpu())):
            self.predict(weights[None], x, rows, np.array([0, len(rows)]), np.zeros(1, np.int64))
        if not isinstance(head, nn.Linear) or sum(each.numel() for each in inputs) != len(rows) * head.in_features:
            raise InputError(f"The model's last matrix, {name}, is no linear layer that each sample passes once.")
        return torch.cat(inputs).reshape(len(rows), -1).numpy()

    def state_dict(self, weights: Weights) -> dict[str, Any]:
        self.flat.load(self.tensor(weights), training=False)
        return {name: value.cpu().clone() for name, value in self.flat.module.state_dict().items()}

    def tensor(self, array: Any) -> Tensor:
        """Return a float32 copy of an array on the device."""
        return torch.from_numpy(np.array(array, np.float32)).to(self.device)

    def on_device(self, x: Matrix, y: Ints) -> DeviceSamples:
        """Return the clients' memory on the device. It stays there, so that predictions need not send it again."""
        if self._samples is None or self._samples.source is not x:
            self._samples = None  # free the old copy first
            self._samples = DeviceSamples(x, y, self.device)
        return self._samples
