"""A dense network's layout in memory, and its predictions."""

import itertools
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numba
import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.limits import check_fits
from driftfed._support.simd import LANES
from driftfed.errors import InputError
from driftfed.models.dense import panels, passes
from driftfed.models.dense.inputs import inputs_of
from driftfed.models.dense.machine import single_threaded_blas
from driftfed.models.dense.network import BLAS_WEIGHTS
from driftfed.models.model import Layer, Weights
from driftfed.models.sums import Problem
from driftfed.streams.matrices import Matrix, as_dense
from driftfed.tasks.base import Predictions, Task

MAX_WEIGHTS = 100_000_000
_CACHE_LINE = 64  # bytes


def aligned_zeros(rows: int, columns: int) -> Floats:
    """Return a float32 matrix that starts on a cache line, so that threads share none and vectors straddle none."""
    check_fits(4 * rows * columns, "The clients' weights and optimisers", "Shrink --model, or use fewer clients.")
    buffer = np.zeros(rows * columns + LANES, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE // buffer.itemsize
    return buffer[start : start + rows * columns].reshape(rows, columns)


def _layers_of(widths: tuple[int, ...]) -> tuple[Layer, ...]:
    layers = []
    start = 0
    for index, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        middle = start + inputs * outputs
        stop = middle + outputs
        layers.append(Layer(f"{2 * index}.weight", (outputs, inputs), start, middle))
        layers.append(Layer(f"{2 * index}.bias", (outputs,), middle, stop))
        start = stop
    return tuple(layers)


class DenseModel:
    """A linear model or an MLP, in compiled code. Its layers are ordered and named as in PyTorch's ``Sequential``.

    Compiled code works on packed weights: padded with zeros to whole vectors, and for some shapes put into panels.
    With ``sparse``, its first layer reads compressed sparse rows.
    """

    def __init__(self, features: int, hidden: tuple[int, ...], task: Task, sparse: bool = False) -> None:
        self.sparse = sparse
        self.task = task
        self.problem: Problem | None = None
        self.features = features
        self.widths = (features, *hidden, task.outputs)
        self.layers = _layers_of(self.widths)
        self.size = self.layers[-1].stop
        if self.size > MAX_WEIGHTS:
            raise InputError(
                f"The model would have {self.size:,} weights; the limit is {MAX_WEIGHTS:,}. Shrink --model."
            )
        self.size_in_bytes = 4 * self.size
        self.trainable = np.ones(self.size, np.bool_)

        layout = passes.layout_for(self.widths, sparse)
        self._places = panels.places(self.widths) if layout == passes.IN_PANELS else None
        last_place = self.size - 1 if self._places is None else int(self._places[-1])
        self.packed_size = last_place // LANES * LANES + LANES
        self.network = passes.DenseNetwork(np.array(self.widths, np.int64), layout, task.compiled_loss)
        # Each thread has a row for the activations of one block of samples.
        self.activations = aligned_zeros(numba.config.NUMBA_NUM_THREADS, passes.activation_size(self.widths, layout))

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        """Draw from PyTorch's default: uniform within one over the root of the layer's inputs."""
        parts = [
            rng.uniform(-1, 1, (inputs + 1) * outputs) / np.sqrt(inputs)
            for inputs, outputs in itertools.pairwise(self.widths)
        ]
        return np.concatenate(parts).astype(np.float32)

    def predict(self, pool: Weights, x: Matrix, rows: Ints, bounds: Ints, models: Ints) -> Predictions:
        predictions = np.zeros((len(rows), self.task.outputs), np.float32)
        activations = self.activations[: numba.get_num_threads()]
        inputs = inputs_of(x, self.sparse)
        with self.blas_limit():
            passes.predict(self.network, self.pack(pool), inputs, rows, bounds, models, predictions, activations)
        return predictions

    def hidden_features(self, weights: Weights, x: Matrix, rows: Ints) -> Floats:
        tensors = [weights[layer.start : layer.stop].reshape(layer.shape) for layer in self.layers[:-2]]
        values = x[rows]
        for matrix, bias in zip(tensors[::2], tensors[1::2], strict=True):
            values = np.maximum(values @ matrix.T + bias, 0)
        return as_dense(values)

    def state_dict(self, weights: Weights) -> dict[str, Any]:
        from driftfed.models.pytorch.flat import tensors_of

        return tensors_of(weights, self.layers)

    def pack(self, weights: Sequence[Weights] | Weights) -> Floats:
        """Return flat vectors as compiled code wants them."""
        packed = aligned_zeros(len(weights), self.packed_size)
        places = slice(self.size) if self._places is None else self._places
        for row, flat in zip(packed, weights, strict=True):
            row[places] = flat
        return packed

    def unpack(self, packed: Floats) -> Weights:
        """Undo `pack`."""
        return packed[:, : self.size] if self._places is None else packed.take(self._places, axis=1)

    def blas_limit(self) -> AbstractContextManager[Any]:
        """Return a context that holds BLAS to one thread, if this network calls it from threads of its own."""
        has_large_layer = any(layer.stop - layer.start >= BLAS_WEIGHTS for layer in self.layers)
        return single_threaded_blas() if has_large_layer and self._places is None else nullcontext()
