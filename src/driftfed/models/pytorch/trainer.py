"""Rounds of training and prediction with any PyTorch module."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from driftfed._support.arrays import Floats, Ints
from driftfed._support.randomness import digest
from driftfed.errors import InputError
from driftfed.models.batches import draw_round
from driftfed.models.pytorch import together
from driftfed.models.pytorch.flat import FlatModule, built, find_device, flattened, own_randomness
from driftfed.models.pytorch.local import LocalRound, optimizer_for, usual_update
from driftfed.models.trainer import Arrays, LocalUpdate, Trained, Work
from driftfed.options.training import LocalTraining

_PREDICTED_VALUES = {"cpu": 400_000, "cuda": 20_000_000}  # inputs in one forward pass


class _Resident:
    """The clients' memory on the device. A row never changes once it is written, so each is sent once."""

    def __init__(self, x: Floats, y: Ints, device: torch.device) -> None:
        self.source, self._labels, self._sent = x, y, np.zeros(len(y), np.bool_)
        self.x = torch.from_numpy(x) if device.type == "cpu" else torch.empty(x.shape, device=device)
        self.y = torch.empty(len(y), dtype=torch.int64, device=device)

    def fetch(self, rows: Ints) -> None:
        if len(new := np.unique(rows[~self._sent[rows]])):
            self._sent[new], at = True, torch.from_numpy(new).to(self.x.device)
            self.y[at] = torch.from_numpy(self._labels[new]).to(self.y)
            if self.x.is_cuda:
                self.x[at] = torch.from_numpy(self.source[new]).to(self.x)

    def batches(self, order: Ints, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Cut each pass into batches. ``order`` is (passes, rows), or (passes, clients, rows)."""
        for one_pass in torch.from_numpy(order).to(self.x.device):
            for rows in one_pass.split(size, dim=-1):
                yield self.x.index_select(0, rows.flatten()).unflatten(0, rows.shape), self.y[rows]


class TorchTrainer:
    """One module serves all clients in turn or, if that is faster, many at once."""

    def __init__(
        self,
        make: Callable[[], nn.Module],
        shape: tuple[int, ...],
        classes: int,
        device: str | None,
        update: LocalUpdate | None = None,
        initial: Callable[[np.random.Generator], Floats] | None = None,
    ) -> None:
        self._device, self._shape, self._classes, self._update = find_device(device), shape, classes, update
        self._flat = FlatModule(built(make, 0), shape, classes, self._device)  # frozen entries are those of seed 0
        self.layers, self.size = self._flat.layers, len(self._flat.weights)
        self.trainable = np.arange(self.size) < self._flat.trained
        self.kept: dict[int, Arrays] = {}
        self.batched = update is None and together.pays(self._flat, shape)
        by_seed = lru_cache(maxsize=4)(lambda seed: flattened(built(make, seed)))
        self._initial = initial or (lambda rng: by_seed(int(rng.integers(2**63))).copy())
        self._stepped = self._flat.weights[: self._flat.trained]
        self._stepped.grad = self._flat.gradient[: self._flat.trained]
        self._states: dict[Hashable, dict[str, Any]] = defaultdict(dict)
        self._ages: dict[Hashable, int] = defaultdict(int)
        self._resident: _Resident | None = None

    def initial_weights(self, rng: np.random.Generator) -> Floats:
        return self._initial(rng)

    def forget(self) -> None:
        self._states.clear()
        self._ages.clear()

    def optimizers(self) -> Any:
        return {
            owner: ({k: v.cpu().numpy() for k, v in state.items()}, self._ages[owner])
            for owner, state in self._states.items()
        }

    def resume(self, optimizers: Any) -> None:
        for owner, (state, age) in optimizers.items():
            self._states[owner], self._ages[owner] = {name: self._tensor(value) for name, value in state.items()}, age

    def state_dict(self, weights: Floats) -> dict[str, Any]:
        self._flat.load(self._tensor(weights), training=False)
        return {name: value.cpu().clone() for name, value in self._flat.module.state_dict().items()}

    def train(self, x: Floats, y: Ints, work: Work) -> Trained:
        if self._resident is None or self._resident.source is not x:
            self._resident = None  # free the old copy first
            self._resident = _Resident(x, y, self._device)
        self._resident.fetch(work.rows)
        jobs = np.repeat(np.arange(len(work.weights)), np.diff(work.task_bounds))
        weights = self._tensor(np.array(work.weights))
        local = np.zeros((len(jobs) * work.wants_local, self.size), np.float32)
        trained = Trained(weights.cpu().numpy(), local, np.zeros(len(jobs), np.int64), [{} for _ in jobs])
        with own_randomness(self._device) as seed:
            for number, active in enumerate(work.active):
                mass = np.bincount(jobs, work.shares * active, len(weights))
                averaged = weights * self._tensor(mass == 0)[:, None]
                for task, own in self._round(self._resident, work, jobs, number, weights, trained, seed):
                    if work.shares[task]:
                        averaged[jobs[task]].add_(own, alpha=work.shares[task] / mass[jobs[task]])
                    if work.wants_local:
                        local[task] = own.cpu().numpy()
                weights = averaged
        return trained._replace(averaged=weights.cpu().numpy())

    def _tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(np.array(array, np.float32)).to(self._device)

    def _owner(self, work: Work, task: int, s: LocalTraining) -> Hashable:
        """The key of a task's optimiser state, which is dropped here if the settings say so."""
        owner = work.owners[task], s.optimizer, s.amsgrad, s.momentum > 0
        if s.restart_optimizer:
            self._states[owner], self._ages[owner] = {}, 0
        return owner

    def _round(
        self,
        data: _Resident,
        work: Work,
        jobs: Ints,
        number: int,
        weights: Tensor,
        out: Trained,
        seed: Callable[[int], None],
    ) -> Iterator[tuple[int, Tensor]]:
        """Each active task with its new weights, which are to be used before the next is asked for."""
        emphasis = None if (work.class_weights == 1).all() else self._tensor(work.class_weights)
        groups: dict[Hashable, list[tuple[int, Hashable, Ints]]] = defaultdict(list)
        for task in np.flatnonzero(work.active[number]).tolist():
            s, rows = work.settings[jobs[task]], slice(*work.row_bounds[task : task + 2])
            chances = work.chances[rows] if work.weighted[task] else np.zeros(0)
            round_number, owner = work.first_round[jobs[task]] + number, self._owner(work, task, s)
            order = draw_round(
                work.seeds[task], round_number, work.rows[rows], chances, s.batch, s.local_steps, s.epochs or 0
            )
            groups[(s, order.shape, self._ages[owner]) if self.batched else task].append((task, owner, order))
        for group in groups.values():
            s = work.settings[jobs[group[0][0]]]
            most = max(1, together.MOST_VALUES // (self.size + s.batch * data.x.shape[1]))
            for tasks, owners, orders in (zip(*group[i : i + most], strict=True) for i in range(0, len(group), most)):
                starts, states = weights[jobs[list(tasks)]], [self._states[owner] for owner in owners]
                if len(tasks) > 1:
                    batches = ((x.unflatten(2, self._shape), y) for x, y in data.batches(np.stack(orders, 1), s.batch))
                    ends = together.train_together(self._flat, starts, s, states, batches, emphasis)
                    updates = len(orders[0]) * -(-orders[0].shape[1] // s.batch)
                else:
                    seed(digest(work.seeds[tasks[0]], work.first_round[jobs[tasks[0]]] + number))
                    optimizer = optimizer_for(self._stepped, s)
                    optimizer.state[self._stepped] = states[0]
                    self._flat.load(starts[0], training=True)
                    local = LocalRound(
                        self._flat, starts[0], s, optimizer, partial(data.batches, orders[0], s.batch), emphasis
                    )
                    out.replies[tasks[0]] = self._alone(local, work.messages[jobs[tasks[0]]], work.owners[tasks[0]][1])
                    ends, updates = self._flat.weights[None], local.updates
                    if not updates and not torch.equal(local.weights, local.start):
                        raise InputError("local_update moved the weights without local.step(). Count in local.updates.")
                out.updates[list(tasks)] += updates
                self._ages.update({owner: self._ages[owner] + updates for owner in owners})
                yield from zip(tasks, ends, strict=True)

    def _alone(self, local: LocalRound, message: Arrays, client: int) -> Arrays:
        """Run one client's update, and return its reply."""
        if self._update is None:
            usual_update(local)
            return {}
        local.message, local.kept = (
            {name: torch.tensor(array, device=self._device) for name, array in arrays.items()}
            for arrays in (message, self.kept.get(client, {}))
        )
        self._update(local)
        local.gradient.zero_()
        self.kept[client], reply = (
            {name: torch.as_tensor(value).detach().cpu().numpy().copy() for name, value in tensors.items()}
            for tensors in (local.kept, local.reply)
        )
        return reply

    @torch.no_grad()
    def predict(self, pool: Floats, x: Floats, rows: Ints, bounds: Ints, models: Ints) -> Floats:
        out, model_of = np.zeros((len(rows), self._classes), np.float32), np.repeat(models, np.diff(bounds))
        resident = self._resident if self._resident and self._resident.source is x else None
        if resident:
            resident.fetch(rows)
        length = min(max(1, _PREDICTED_VALUES[self._device.type] // x.shape[1]), 2048)
        for model in np.unique(models[models >= 0]).tolist():
            self._flat.load(self._tensor(pool[model]), training=False)
            own = np.flatnonzero(model_of == model)
            for chunk in (own[start : start + length] for start in range(0, len(own), length)):
                inputs = resident.x[rows[chunk]] if resident else self._tensor(x[rows[chunk]])
                out[chunk] = self._flat.module(self._flat.shaped(inputs)).softmax(dim=1).cpu().numpy()
        return out
