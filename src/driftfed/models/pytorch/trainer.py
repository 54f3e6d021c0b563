"""Rounds of training with any PyTorch module."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from driftfed._support.arrays import Ints
from driftfed._support.randomness import digest
from driftfed.errors import InputError
from driftfed.models.batches import draw_round
from driftfed.models.pytorch import together
from driftfed.models.pytorch.flat import isolated_randomness
from driftfed.models.pytorch.local import Constraints, LocalRound, optimizer_for, usual_update
from driftfed.models.pytorch.model import TorchModel
from driftfed.models.pytorch.samples import DeviceSamples
from driftfed.models.trainer import Arrays, LocalUpdate, Trained, Work
from driftfed.options.training import LocalTraining
from driftfed.streams.matrices import Matrix
from driftfed.tasks.base import Targets


@dataclass
class _Optimizer:
    """What one client's optimiser for one job keeps between rounds."""

    state: dict[str, Any] = field(default_factory=dict)
    updates: int = 0


class _LocalJob(NamedTuple):
    """One client's part in one round of a job."""

    position: int  # among the local jobs of the `Work`
    job: int
    round_number: int
    settings: LocalTraining
    optimizer: _Optimizer
    order: Ints  # the rows of each pass


class _Result(NamedTuple):
    """The outcome of a `_LocalJob`. Its weights may be overwritten as soon as the next is asked for."""

    weights: Tensor
    updates: int
    reply: Arrays


class TorchTrainer:
    """Trains a `TorchModel` at all clients in turn or, where that is faster, at many at once."""

    def __init__(self, model: TorchModel, update: LocalUpdate | None = None) -> None:
        self.client_state: dict[int, Arrays] = {}
        self.is_batched = update is None and together.pays(model.flat, model.shape)
        self._model = model
        self._update = update
        self._parameters = model.flat.weights[: model.flat.trained]  # the one tensor on which optimisers step
        self._parameters.grad = model.flat.gradient[: model.flat.trained]
        self._optimizers: dict[Hashable, _Optimizer] = defaultdict(_Optimizer)

    def reset_optimizers(self) -> None:
        self._optimizers.clear()

    def optimizer_state(self) -> Any:
        return {
            owner: ({name: value.cpu().numpy() for name, value in optimizer.state.items()}, optimizer.updates)
            for owner, optimizer in self._optimizers.items()
        }

    def load_optimizer_state(self, state: Any) -> None:
        for owner, (arrays, updates) in state.items():
            tensors = {name: self._model.tensor(array) for name, array in arrays.items()}
            self._optimizers[owner] = _Optimizer(tensors, updates)

    def train(self, x: Matrix, y: Targets, work: Work) -> Trained:
        model = self._model
        samples = model.on_device(x, y)
        samples.send(work.rows)
        jobs = work.jobs()
        weights = model.tensor(np.array(work.weights))
        local = np.zeros((len(jobs) if work.wants_local_weights else 0, model.size), np.float32)
        updates = np.zeros(len(jobs), np.int64)
        replies: list[Arrays] = [{} for _ in jobs]
        with isolated_randomness(model.device) as reseed:
            for round_index, active in enumerate(work.active):
                # The average is summed on the device as the clients finish, so that their weights need not all be held.
                total_shares = np.bincount(jobs, work.shares * active, len(weights))
                averaged = weights * model.tensor(total_shares == 0)[:, None]
                for local_job, result in self._run_round(samples, work, round_index, weights, reseed):
                    index = local_job.position
                    local_job.optimizer.updates += result.updates
                    updates[index] += result.updates
                    replies[index] = result.reply
                    if work.shares[index]:
                        share = work.shares[index] / total_shares[local_job.job]
                        averaged[local_job.job].add_(result.weights, alpha=share)
                    if work.wants_local_weights:
                        local[index] = result.weights.cpu().numpy()
                weights = averaged
        return Trained(weights.cpu().numpy(), local, updates, replies)

    def _run_round(
        self, samples: DeviceSamples, work: Work, round_index: int, weights: Tensor, reseed: Callable[[int], None]
    ) -> Iterator[tuple[_LocalJob, _Result]]:
        """Yield each active local job with its result."""
        loss_weights = None if (work.loss_weights == 1).all() else self._model.tensor(work.loss_weights)
        loss = partial(self._model.task.torch_loss, loss_weights=loss_weights)
        for group in self._groups(work, round_index, samples.source.shape[1]):
            starts = weights[[local_job.job for local_job in group]]
            if len(group) > 1:
                yield from zip(group, self._train_together(samples, work, group, starts, loss), strict=True)
            else:
                reseed(digest(work.seeds[group[0].position], group[0].round_number))
                yield group[0], self._train_alone(samples, work, group[0], starts[0], loss)

    def _local_jobs(self, work: Work, round_index: int) -> Iterator[_LocalJob]:
        jobs = work.jobs()
        for index in np.flatnonzero(work.active[round_index]).tolist():
            job = int(jobs[index])
            settings = work.settings[job]
            # A job that changes to another kind of optimiser gets a new one.
            owner = work.owners[index], settings.optimizer, settings.amsgrad, settings.momentum > 0
            if settings.restart_optimizer:
                self._optimizers[owner] = _Optimizer()
            rows = slice(work.row_bounds[index], work.row_bounds[index + 1])
            round_number = work.first_round[job] + round_index
            order = draw_round(
                work.seeds[index],
                round_number,
                work.rows[rows],
                work.sampling_weights[rows] if work.is_weighted[index] else np.zeros(0),
                settings.batch,
                settings.local_steps,
                settings.epochs or 0,
            )
            yield _LocalJob(index, job, round_number, settings, self._optimizers[owner], order)

    def _groups(self, work: Work, round_index: int, features: int) -> Iterator[list[_LocalJob]]:
        """Yield the local jobs in groups that can be batched: alike in settings, batches and their optimisers' age."""
        alike: dict[Hashable, list[_LocalJob]] = defaultdict(list)
        for local_job in self._local_jobs(work, round_index):
            likeness = local_job.settings, local_job.order.shape, local_job.optimizer.updates
            alike[likeness if self.is_batched else local_job.position].append(local_job)
        for group in alike.values():
            largest = max(1, together.MOST_VALUES // (self._model.size + group[0].settings.batch * features))
            for start in range(0, len(group), largest):
                yield group[start : start + largest]

    def _train_together(
        self, samples: DeviceSamples, work: Work, group: list[_LocalJob], starts: Tensor, loss: together.Loss
    ) -> list[_Result]:
        settings = group[0].settings
        orders = np.stack([local_job.order for local_job in group], axis=1)
        batches = ((x.unflatten(2, self._model.shape), y) for x, y in samples.batches(orders, settings.batch))
        states = [local_job.optimizer.state for local_job in group]
        constraints = self._constraints(work, [local_job.job for local_job in group], starts)
        ends = together.train_together(self._model.flat, starts, settings, states, batches, loss, constraints)
        passes, length = group[0].order.shape
        return [_Result(weights, passes * math.ceil(length / settings.batch), {}) for weights in ends]

    def _train_alone(
        self, samples: DeviceSamples, work: Work, local_job: _LocalJob, start: Tensor, loss: together.Loss
    ) -> _Result:
        settings = local_job.settings
        optimizer = optimizer_for(self._parameters, settings)
        optimizer.state[self._parameters] = local_job.optimizer.state
        self._model.flat.load(start, training=True)
        batches = partial(samples.batches, local_job.order, settings.batch)
        local = LocalRound(
            self._model.flat, start, settings, optimizer, batches, loss, self._constraints(work, [local_job.job], start)
        )
        if self._update is None:
            usual_update(local)
            return _Result(local.weights, local.updates, {})

        _, client = work.owners[local_job.position]
        local.message = self._as_tensors(work.messages[local_job.job])
        local.kept = self._as_tensors(self.client_state.get(client, {}))
        self._update(local)
        local.gradient.zero_()
        if not local.updates and not torch.equal(local.weights, local.start):
            raise InputError("local_update moved the weights without local.step(). Count in local.updates.")
        self.client_state[client] = _as_arrays(local.kept)
        return _Result(self._model.flat.weights, local.updates, _as_arrays(local.reply))

    def _constraints(self, work: Work, jobs: list[int], starts: Tensor) -> Constraints:
        """Return these jobs' anchors and frozen weights, in the shape of their ``starts``."""
        size = self._model.size
        anchors = starts
        if any(work.anchors[job] is not None for job in jobs):
            anchors = starts.clone()
            for row, job in zip(anchors.view(-1, size), jobs, strict=True):
                if work.anchors[job] is not None:
                    row.copy_(self._model.tensor(work.anchors[job]))
        if all(work.frozen[job] is None for job in jobs):
            return Constraints(anchors, None)
        flags = [np.zeros(size) if work.frozen[job] is None else work.frozen[job] for job in jobs]
        return Constraints(anchors, self._model.tensor(flags).bool().view_as(starts))

    def _as_tensors(self, arrays: Arrays) -> dict[str, Tensor]:
        return {name: torch.tensor(array, device=self._model.device) for name, array in arrays.items()}


def _as_arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: torch.as_tensor(value).detach().cpu().numpy().copy() for name, value in tensors.items()}
