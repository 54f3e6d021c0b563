"""The Python side of the compiled trainer: its buffers and the optimisers' state."""

from collections.abc import Hashable, Sequence
from typing import Any

import numba
import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.models.dense import rounds
from driftfed.models.dense.inputs import inputs_of
from driftfed.models.dense.model import DenseModel, aligned_zeros
from driftfed.models.dense.network import BLOCK
from driftfed.models.dense.optimizers import MOMENTS, SETTINGS, as_record, moments_of
from driftfed.models.trainer import Arrays, Trained, Work
from driftfed.streams.matrices import Matrix
from driftfed.tasks.base import Targets


class DenseTrainer:
    """Trains a `DenseModel` by SGD or Adam."""

    def __init__(self, model: DenseModel) -> None:
        self.client_state: dict[int, Arrays] = {}
        self._model = model
        self._gradients = aligned_zeros(len(model.activations), model.packed_size + max(model.widths[1:]) * BLOCK)
        self._no_rows = aligned_zeros(0, model.packed_size)
        self._scratch_rows = self._no_rows
        # Each optimiser has a row of moments, and a count of its updates.
        self._optimizer_rows: dict[Hashable, int] = {}
        self._moments = aligned_zeros(0, MOMENTS * model.packed_size)
        self._optimizer_updates = np.zeros(0, np.int64)

    def train(self, x: Matrix, y: Targets, work: Work) -> Trained:
        model = self._model
        jobs = work.jobs()
        # A job that changes to another kind of optimiser gets a new one.
        kinds = np.array([moments_of(settings) for settings in work.settings])
        optimizer_rows = self._find_optimizers(list(zip(work.owners, kinds[jobs].tolist(), strict=True)))
        inputs = inputs_of(x, model.sparse)
        workspace = rounds.Workspace(
            *model.network,
            size=model.size,
            values=inputs.values,
            columns=inputs.columns,
            value_bounds=inputs.row_bounds,
            y=np.ascontiguousarray(y, model.task.target_type),
            loss_weights=work.loss_weights.astype(np.float32),
            settings=np.array([as_record(settings) for settings in work.settings], SETTINGS),
            anchors=self._packed(work.anchors),
            has_anchor=np.array([anchor is not None for anchor in work.anchors]),
            mobility=self._packed([None if flags is None else np.where(flags, -1.0, 1.0) for flags in work.frozen]),
            has_frozen=np.array([flags is not None for flags in work.frozen]),
            first_round=work.first_round,
            job_bounds=work.job_bounds,
            jobs=jobs,
            seeds=work.seeds,
            shares=work.shares,
            is_weighted=work.is_weighted,
            row_bounds=work.row_bounds,
            active=np.ascontiguousarray(work.active),
            rows=work.rows,
            sampling_weights=work.sampling_weights,
            optimizer_rows=optimizer_rows,
            moments=self._moments,
            optimizer_updates=self._optimizer_updates,
            weights=model.pack(work.weights),
            local=self._local_rows(len(jobs), work.wants_local_weights),
            updates=np.zeros(len(jobs), np.int64),
            gradients=self._gradients,
            activations=model.activations,
        )
        with model.blas_limit():
            rounds.run_rounds(workspace, numba.get_num_threads())
        local = workspace.local if work.wants_local_weights else workspace.local[:0]
        return Trained(model.unpack(workspace.weights), model.unpack(local), workspace.updates, [])

    def reset_optimizers(self) -> None:
        self._optimizer_rows.clear()
        self._optimizer_updates[:] = 0

    def optimizer_state(self) -> Any:
        return self._optimizer_rows, self._moments, self._optimizer_updates

    def load_optimizer_state(self, state: Any) -> None:
        self._optimizer_rows, self._moments, self._optimizer_updates = state

    def _local_rows(self, count: int, are_returned: bool) -> Floats:
        """Return room for so many clients' weights. Fresh memory is slow to touch, so it is used again if it can be."""
        if are_returned:
            return aligned_zeros(count, self._model.packed_size)
        if len(self._scratch_rows) < count:
            self._scratch_rows = aligned_zeros(count, self._model.packed_size)
        return self._scratch_rows[:count]

    def _packed(self, vectors: Sequence[Floats | None]) -> Floats:
        """Return a packed row for each job, or no rows if no job has a vector."""
        if all(vector is None for vector in vectors):
            return self._no_rows
        return self._model.pack([np.zeros(self._model.size) if vector is None else vector for vector in vectors])

    def _find_optimizers(self, owners: list[Hashable]) -> Ints:
        """Return the row of each owner's optimiser, and make room for new ones."""
        known = self._optimizer_rows
        used = len(known)
        rows = np.array([known.setdefault(owner, len(known)) for owner in owners], np.int64)
        if len(known) > len(self._optimizer_updates):
            capacity = len(known) * 3 // 2
            moments = aligned_zeros(capacity, self._moments.shape[1])
            moments[:used] = self._moments[:used]
            self._moments = moments
            self._optimizer_updates = np.pad(self._optimizer_updates[:used], (0, capacity - used))
        return rows
