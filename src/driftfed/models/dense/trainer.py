"""The Python side of the compiled trainer: layout, buffers and optimiser state."""

import itertools
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from typing import Any

import numba
import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.limits import check_fits
from driftfed._support.simd import LANES
from driftfed.errors import InputError
from driftfed.models.dense import panels, rounds
from driftfed.models.dense.machine import single_threaded_blas
from driftfed.models.dense.network import BLAS_WEIGHTS, BLOCK
from driftfed.models.dense.optimizers import MOMENTS, SETTINGS, as_record, moments_of
from driftfed.models.trainer import Arrays, Layer, Trained, Work

MAX_WEIGHTS = 100_000_000


def _zeros(rows: int, columns: int) -> Floats:
    """A float32 matrix that starts on a cache line, so that threads share none and vectors straddle none."""
    check_fits(4 * rows * columns, "The clients' weights and optimisers", "Shrink --model, or use fewer clients.")
    buffer = np.zeros(rows * columns + LANES, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + rows * columns].reshape(rows, columns)


class DenseTrainer:
    """Trains a network of these widths. Its layers are laid out and named as in PyTorch's ``Sequential``."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        layers: list[Layer] = []
        start = 0
        for index, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            middle, stop = start + inputs * outputs, start + (inputs + 1) * outputs
            layers.append(Layer(f"{2 * index}.weight", (outputs, inputs), start, middle))
            layers.append(Layer(f"{2 * index}.bias", (outputs,), middle, stop))
            start = stop
        if start > MAX_WEIGHTS:
            raise InputError(f"The model would have {start:,} weights; the limit is {MAX_WEIGHTS:,}. Shrink --model.")
        self.layers, self.size = tuple(layers), start
        self.trainable = np.ones(start, np.bool_)
        self.kept: dict[int, Arrays] = {}
        self._widths = np.array(widths, np.int64)
        self._places = panels.places(widths) if panels.suits(widths) else None
        self._padded = (self.size - 1 if self._places is None else int(self._places[-1])) // LANES * LANES + LANES
        large = self._places is None and any(layer.stop - layer.start >= BLAS_WEIGHTS for layer in layers)
        self._blas = single_threaded_blas if large else nullcontext
        self._scratch = _zeros(numba.config.NUMBA_NUM_THREADS, rounds.scratch_size(widths, self._padded))
        self._activations = self._padded + max(widths) * BLOCK  # where they start in a row of scratch
        self._slots: dict[Hashable, int] = {}
        self._moments = _zeros(0, MOMENTS * self._padded)
        self._counts = np.zeros(0, np.int64)

    def initial_weights(self, rng: np.random.Generator) -> Floats:
        """Draw from PyTorch's default: uniform within one over the root of the layer's inputs."""
        parts = [
            rng.uniform(-1, 1, (inputs + 1) * outputs) / np.sqrt(inputs)
            for inputs, outputs in itertools.pairwise(self._widths)
        ]
        return np.concatenate(parts).astype(np.float32)

    def train(self, x: Floats, y: Ints, work: Work) -> Trained:
        jobs = np.repeat(np.arange(len(work.weights)), np.diff(work.task_bounds))
        kinds = np.array([moments_of(settings) for settings in work.settings])
        slots = self._find_slots(list(zip(work.owners, kinds[jobs].tolist(), strict=True)))
        plan = rounds.Plan(
            widths=self._widths,
            panelled=self._places is not None,
            size=self.size,
            x=np.ascontiguousarray(x, np.float32),
            y=np.ascontiguousarray(y, np.int32),
            class_weights=work.class_weights.astype(np.float32),
            settings=np.array([as_record(settings) for settings in work.settings], SETTINGS),
            first_round=work.first_round,
            task_bounds=work.task_bounds,
            jobs=jobs,
            seeds=work.seeds,
            shares=work.shares,
            weighted=work.weighted,
            row_bounds=work.row_bounds,
            active=np.ascontiguousarray(work.active),
            rows=work.rows,
            chances=work.chances,
            slots=slots,
            moments=self._moments,
            counts=self._counts,
            weights=self._laid_out(work.weights),
            local=_zeros(len(jobs), self._padded),
            updates=np.zeros(len(jobs), np.int64),
            scratch=self._scratch,
        )
        with self._blas():
            rounds.run_rounds(plan, numba.get_num_threads())
        return Trained(
            self._flat(plan.weights), self._flat(plan.local[: None if work.wants_local else 0]), plan.updates, []
        )

    def forget(self) -> None:
        self._slots.clear()
        self._counts[:] = 0

    def optimizers(self) -> Any:
        return self._slots, self._moments, self._counts

    def resume(self, optimizers: Any) -> None:
        self._slots, self._moments, self._counts = optimizers

    def state_dict(self, weights: Floats) -> dict[str, Any]:
        from driftfed.models.pytorch.flat import tensors_of

        return tensors_of(weights, self.layers)

    def predict(self, pool: Floats, x: Floats, rows: Ints, bounds: Ints, models: Ints) -> Floats:
        out = np.zeros((len(rows), self._widths[-1]), np.float32)
        pool, x, panelled = self._laid_out(pool), np.ascontiguousarray(x, np.float32), self._places is not None
        scratch = self._scratch[: numba.get_num_threads()]
        with self._blas():
            rounds.predict(self._widths, panelled, pool, x, rows, bounds, models, out, scratch, self._activations)
        return out

    def _laid_out(self, weights: Sequence[Floats] | Floats) -> Floats:
        """Flat vectors as compiled code wants them: padded with zeros, and perhaps in panels."""
        padded = _zeros(len(weights), self._padded)
        for row, flat in zip(padded, weights, strict=True):
            row[slice(self.size) if self._places is None else self._places] = flat
        return padded

    def _flat(self, weights: Floats) -> Floats:
        return weights[:, : self.size] if self._places is None else weights.take(self._places, axis=1)

    def _find_slots(self, owners: list[Hashable]) -> Ints:
        """The row of optimiser state of each owner, making room for new ones."""
        used = len(self._slots)
        slots = np.array([self._slots.setdefault(owner, len(self._slots)) for owner in owners], np.int64)
        if len(self._slots) > len(self._counts):
            room = len(self._slots) * 3 // 2
            moments, counts = _zeros(room, MOMENTS * self._padded), np.zeros(room, np.int64)
            moments[:used], counts[:used] = self._moments[:used], self._counts[:used]
            self._moments, self._counts = moments, counts
        return slots
