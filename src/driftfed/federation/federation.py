"""The clients as a strategy sees them during one step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.randomness import digest, generator, mixed
from driftfed.errors import DivergenceError, InputError
from driftfed.federation.arguments import check_length, check_predictors, checked_cells, checked_clients, checked_jobs
from driftfed.federation.assignment import Assignment, Key, Pool
from driftfed.federation.backend import Backend, Rounds
from driftfed.federation.cells import Cells
from driftfed.federation.fitting import Fit, run_fits, sums_job
from driftfed.federation.label_free import PredictionExtras, PredictionSummary, pending_cells
from driftfed.federation.local_jobs import split_by_client
from driftfed.federation.messages import Evaluation, Job, LocalModels, Summary
from driftfed.federation.mixtures import Mixtures, Stack, count_deliveries, mixtures_for, stack_used
from driftfed.federation.step_log import Event, StepLog
from driftfed.models.architectures import SumsArchitecture, parse_model
from driftfed.models.model import Layer, flags_of, head_of
from driftfed.models.sums import FitSettings, SumsModel
from driftfed.models.sums_family import untrained
from driftfed.models.trainer import Trained
from driftfed.options.training import LocalTraining, Training
from driftfed.tasks.base import Extras
from driftfed.tasks.regression.task import Regression

LARGEST_WEIGHT = 1e8  # no sane training gets here, and float32 products soon overflow beyond


class Federation:
    """A strategy's only way to the data: four batched verbs, whose arguments and results are plain arrays.

    The verbs are `summarise`, `evaluate`, `predict` and `train` (or `train_locally`). One call covers all clients.
    A strategy is handed a federation; it never builds one.

    Attributes
    ----------
    step
        The newest step whose labels have arrived, or -1 in `Strategy.init`.
    clients
        The names of all clients seen so far. Everywhere else a client is its position here.
    cells
        The cells that the verbs can use now, ordered by step and then by client: all that are in the memories of
        the reachable clients.
    held_cells
        The cells in all clients' memories, reachable or not, in the same order. Keep your notes on these, so that a
        site that misses a step does not lose its history.
    long_cells
        As ``cells``, with the older ones that clients keep under ``long_memory``.
    reachable
        For each client, whether it answers at this step. In the simulator every client does.
    mixes_models
        Whether the run's model is ``mixed``, so that the pool may also hold what `untrained` returns.
    features, classes
        How many there are. If the label is a number, there are 0 classes.
    forecast_lag
        How many steps the target of a forecast at the longest horizon usually comes after its origin, or else 0.
    training
        The shared settings, such as ``training.rounds`` and ``training.lr``.
    layers
        The ``name``, ``shape``, ``start`` and ``stop`` of each tensor in a flat vector of weights, in the
        model's order: ``weights[layer.start : layer.stop].reshape(layer.shape)``. Names and shapes are PyTorch's.
    trainable
        For each weight, whether gradients move it. Those that they do not are batch-norm statistics.
    """

    def __init__(self, backend: Backend, training: Training, seed: int, log: StepLog, forecast_lag: int = 0) -> None:
        self._backend = backend
        self._model = backend.model
        self._seed = seed
        self._log = log
        self._rounds_done: dict[Key, int] = {}
        self.step: int = backend.memory.step
        self.clients: tuple[str, ...] = tuple(backend.memory.positions)
        self.reachable: Flags = backend.reachable()
        self.long_cells: Cells = backend.memory.cells
        self.held_cells: Cells = _newest(self.long_cells, self.step, training.memory if training.long_memory else None)
        self.cells: Cells = self.held_cells
        if not self.reachable.all():
            self.long_cells = self.long_cells[self.reachable[self.long_cells.client]]
            self.cells = self.held_cells[self.reachable[self.held_cells.client]]
        self.mixes_models: bool = self._model.problem is not None and self._model.size > 0
        self.features: int = self._model.features
        self.classes: int = 0 if isinstance(self._model.task, Regression) else self._model.task.outputs
        self.forecast_lag: int = forecast_lag
        self.training: Training = training
        self.layers: tuple[Layer, ...] = self._model.layers
        self.trainable: Flags = self._model.trainable

    def recent(self, steps: int | None) -> Cells:
        """Return the cells of the last so many steps, or all of them for None."""
        return _newest(self.cells, self.step, steps)

    @property
    def exchanges(self) -> int:
        """How many exchanges with the clients this step has taken so far, the one that scored its cells included."""
        return self._log.exchanges

    @property
    def head(self) -> tuple[str, ...]:
        """The names of the last linear layer's weight and bias among `layers`. Each has a row for each output."""
        return tuple(layer.name for layer in head_of(self.layers))

    @property
    def body(self) -> tuple[str, ...]:
        """The names of all the other `layers`."""
        head = self.head
        return tuple(layer.name for layer in self.layers if layer.name not in head)

    @property
    def new_cells(self) -> Cells:
        """The cells that arrived at this step. There is at least one in every call of `Strategy.step`."""
        return self.recent(1)

    @property
    def pending_cells(self) -> Cells:
        """The reachable cells whose labels are still to come, under ``label_delay``. Only `predict` takes them."""
        cells = pending_cells(self._backend.memory)
        return cells[self.reachable[cells.client]]

    def initial_weights(self, index: int = 0) -> Floats:
        """Return untrained weights. The same index gives the same ones throughout a run, whatever the strategy."""
        return self._model.initial_weights(generator(self._seed, "weights", index))

    def untrained(self, model: str) -> SumsModel:
        """Return untrained trees or an untrained linear model, named as ``--model`` takes it, such as ``"glm:l2=3"``.

        It stands in a pool and in a `Job` where a network's weights would. The run's model must not be a network.
        """
        settings = parse_model(model)
        if self._model.problem is None or not isinstance(settings, SumsArchitecture):
            raise InputError(f"The model {model} cannot be added: only trees and glm can, and not beside a network.")
        return untrained(settings, self._model.problem)

    def rng(self, *purpose: int | str) -> np.random.Generator:
        """Return random numbers that depend only on the run's seed, the step and the purpose."""
        return generator(self._seed, "strategy", self.step, *purpose)

    def record(self, kind: str, clients: Iterable[int] = (), **evidence: Any) -> None:
        """Note a decision, such as a ``"split"``, with the clients it concerns and the numbers behind it."""
        names = [self.clients[client] for client in checked_clients(clients, len(self.clients))]
        self._log.events.append(Event(str(kind), names, evidence))

    def summarise(self, cells: Cells) -> Summary:
        """Count the classes and sum the features of each cell, as a `Summary`."""
        self._log.exchanges += 1
        return self._backend.summarise(self._checked(cells))

    def evaluate(
        self,
        pool: Pool,
        cells: Cells,
        assignments: Sequence[Assignment] | None = None,
        *,
        confusion: bool = False,
        wins: bool = False,
        errors: bool = False,
        products: bool = False,
        exceedances: bool = False,
        hidden: bool = False,
        losses: bool = False,
    ) -> Evaluation:
        """Score each model of the pool on each cell or, if they are given, each assignment over the pool.

        Each flag fills the attributes of the `Evaluation` that have its name.
        """
        cells = self._checked(cells)
        weights, predictors = self._delivered(pool, cells, assignments)
        is_weighted = products and self.training.undoes_class_weights
        loss_weights = self._weights_at_this_step if is_weighted else None
        extras = Extras(
            bool(confusion),
            bool(wins),
            bool(errors),
            bool(products),
            loss_weights,
            bool(exceedances) or None,
            bool(hidden) or None,
            bool(losses) or None,
        )
        return self._backend.evaluate(weights, predictors, cells, extras)

    def predict(
        self,
        pool: Pool,
        cells: Cells,
        assignments: Sequence[Assignment] | None = None,
        *,
        histogram: bool = False,
        confidences: bool = False,
        features: bool = False,
        hidden: bool = False,
    ) -> PredictionSummary:
        """Sum what each model of the pool, or else each assignment, predicts on each cell. No label is read.

        The cells may be among `pending_cells` too. Each flag fills the attributes of the `PredictionSummary` that
        have its name. With an empty pool and ``features``, it only sums the features.
        """
        cells = self._checked(cells)
        weights, predictors = self._delivered(pool, cells, assignments)
        extras = PredictionExtras(bool(histogram), bool(confidences), bool(features), bool(hidden))
        return self._backend.predict(weights, predictors, cells, extras)

    def train(self, jobs: Iterable[Job], rounds: int | None = None) -> dict[Key, Floats]:
        """Run rounds of local training and averaging, and return each job's weights by its key.

        ``rounds`` is ``training.rounds`` by default. R calls of one round equal one call of R rounds.

        Trees and linear models are fitted from sums instead. For them ``rounds`` is the most exchanges that this may
        take, and by default there is no limit.
        """
        if rounds is not None and (not isinstance(rounds, int | np.integer) or rounds < 0):
            raise InputError(f"rounds must be a whole number of 0 or more, not {rounds!r}.")
        jobs = checked_jobs(jobs, self._model)
        from_sums = [job for job in jobs if isinstance(job.weights, SumsModel)]
        fitted = self._fit_from_sums(from_sums, rounds) if from_sums else {}
        jobs = [job for job in jobs if job.key not in fitted]
        if not jobs:
            return fitted
        count = self.training.rounds if rounds is None else rounds
        trained = self._run(self._plan_rounds(jobs, count, wants_local_weights=False))
        return {job.key: weights.copy() for job, weights in zip(jobs, trained.averaged, strict=True)} | fitted

    def train_locally(self, jobs: Iterable[Job]) -> dict[Key, LocalModels]:
        """Run one round, and return each job's `LocalModels` by its key: the clients' weights and their average."""
        jobs = checked_jobs(jobs, self._model)
        if not jobs:
            return {}
        if any(isinstance(job.weights, SumsModel) for job in jobs):
            raise InputError("Trees and linear models are fitted from sums, so they have no local round. Use train.")
        rounds = self._plan_rounds(jobs, 1, wants_local_weights=True)
        trained = self._run(rounds)
        local_jobs = rounds.local_jobs
        models = {}
        for index, job in enumerate(jobs):
            start, stop = local_jobs.job_bounds[index : index + 2]
            took_part = start + np.flatnonzero(rounds.active[0, start:stop])
            models[job.key] = LocalModels(
                clients=local_jobs.clients[took_part],
                weights=trained.local[took_part],
                shares=local_jobs.shares[took_part],
                updates=trained.updates[took_part],
                average=trained.averaged[index].copy(),
                replies=[trained.replies[position] for position in took_part] if trained.replies else [],
            )
        return models

    def loss_weights(self) -> Floats:
        """Return the weight of each output in this step's training. Balanced weights rest on all clients' counts."""
        return self._loss_weights

    def use_loss_weights(self, weights: Floats) -> None:
        """Train with the server's `loss_weights`, so that a site on its own does not balance only its own classes."""
        self._weights_at_this_step = weights

    @contextmanager
    def at_clients(self) -> Iterator[None]:
        """Count all that is asked meanwhile as one exchange with no traffic, since each client does it by itself."""
        log = self._log
        before = (log.exchanges + 1, log.models_sent, log.other_bytes)
        yield
        log.exchanges, log.models_sent, log.other_bytes = before

    def _checked(self, cells: Cells) -> Cells:
        """Return the cells, if they are all within reach."""
        cells = checked_cells(cells)
        if self.cells is not self.held_cells and not self.reachable[cells.client].all():
            raise InputError("Some of these cells are at a client that cannot be reached. Use federation.cells.")
        return cells

    def _delivered(
        self, pool: Pool, cells: Cells, assignments: Sequence[Assignment] | None
    ) -> tuple[Stack, list[Mixtures]]:
        """Return the models and the mixtures that these cells' clients are sent, and count the cost of that."""
        check_predictors(pool, assignments)
        if assignments is None:
            predictors = [Mixtures.of_one_model(position, cells.client) for position in range(len(pool))]
        else:
            predictors = [mixtures_for(assignment, pool, cells.client) for assignment in assignments]
        weights, predictors = stack_used(pool, predictors, self._model.size)
        count_deliveries(weights, predictors, self._log)
        self._log.exchanges += 1
        return weights, predictors

    def _fit_from_sums(self, jobs: list[Job], exchanges: int | None) -> dict[Key, Any]:
        """Fit each job's trees or linear model. One that no client takes part in stays as it is."""
        problem = self._model.problem
        if problem is None:
            raise InputError("A job has trees or a linear model, but the run's model is a network.")
        fits = {}
        for job in jobs:
            cells = self._checked(job.cells)
            is_sampled = self._is_sampled(np.zeros(len(cells), np.int64), cells.client)
            told = sums_job(job, is_sampled | job.everyone, self._loss_weights)
            if len(told.cells):
                rng = self.rng("fit", job.key)
                settings = FitSettings(np.unique(told.positions), int(told.cells.samples.sum()), exchanges, rng)
                fits[job.key] = Fit(told, told.model.fit(problem, settings))
        return {job.key: job.weights for job in jobs} | run_fits(fits, self._backend.sums, self._log)

    @cached_property
    def _local_settings(self) -> LocalTraining:
        return self.training.local()

    @cached_property
    def _weights_at_this_step(self) -> Floats:
        task = self._model.task
        if not task.needs_target_counts(self.training):
            return task.loss_weights(self.training, None)
        self._log.exchanges += 1
        return task.loss_weights(self.training, self._backend.count_targets(self.cells))

    @property
    def _loss_weights(self) -> Floats:
        """The weights to train with. They are logged, so that scoring can take them out of the predictions again."""
        self._log.loss_weights = self._weights_at_this_step
        return self._log.loss_weights

    def _plan_rounds(self, jobs: list[Job], count: int, wants_local_weights: bool) -> Rounds:
        """Work out who does what in each round. A job's rounds are numbered on from those it has had in this step."""
        settings = [_overridden(self._local_settings, job.settings) for job in jobs]
        first_round = np.array([self._rounds_done.get(job.key, 0) for job in jobs], np.int64)
        self._rounds_done.update(zip((job.key for job in jobs), (first_round + count).tolist(), strict=True))
        local_jobs = split_by_client(jobs, len(self.clients))
        check_length(local_jobs, count, settings)
        round_numbers = np.arange(count)[:, None] + first_round[local_jobs.jobs]
        active = self._is_sampled(round_numbers, local_jobs.clients)
        active |= np.array([job.everyone for job in jobs])[local_jobs.jobs]
        return Rounds(jobs, settings, first_round, local_jobs, active, self._loss_weights, wants_local_weights)

    def _is_sampled(self, round_numbers: Ints, clients: Ints) -> Flags:
        """Return whether each client is drawn for the round of this number, from among all that hold samples."""
        if self.training.participation == 1 or not round_numbers.size:
            return np.ones(round_numbers.shape, np.bool_)
        candidates = np.unique(self.cells.client)
        tokens = self._backend.memory.tokens[candidates]
        count = max(1, round(self.training.participation * len(candidates)))
        first = int(round_numbers.min())
        is_drawn = np.zeros((int(round_numbers.max()) + 1 - first, len(self.clients)), np.bool_)
        for number, row in enumerate(is_drawn, start=first):
            priorities = mixed(tokens, digest(self._seed, "participation", self.step, number))
            row[candidates[np.argsort(priorities)[:count]]] = True
        return is_drawn[round_numbers - first, clients]

    def _run(self, rounds: Rounds) -> Trained:
        """Have the backend train, refuse weights that have diverged, and count the cost."""
        trained = self._backend.train(rounds)
        if not np.abs(trained.averaged).max() < LARGEST_WEIGHT:
            is_sound = (np.abs(trained.averaged) < LARGEST_WEIGHT).all(axis=1)
            lr = rounds.settings[int(np.argmin(is_sound))].lr
            raise DivergenceError(
                f"Training diverged: the weights grew out of range. Lower --lr from {lr:g}, "
                f"say to {lr / 10:g}. If the features are not scaled, scale them."
            )
        for job, averaged in zip(rounds.jobs, trained.averaged, strict=True):
            if job.frozen:  # An average of equal weights may differ from them by rounding.
                np.copyto(averaged, job.weights, where=flags_of(self.layers, job.frozen))
        self._log.exchanges += len(rounds.active)
        self._log.updates += int(trained.updates.sum())
        self._log.models_sent += 2 * int(np.count_nonzero(rounds.active))
        if trained.replies:
            rounds_taken = rounds.active.sum(axis=0).tolist()
            for job, count, reply in zip(rounds.local_jobs.jobs, rounds_taken, trained.replies, strict=True):
                arrays = [*rounds.jobs[job].message.values(), *reply.values()]
                self._log.other_bytes += count * sum(array.nbytes for array in arrays)
        return trained


def _newest(cells: Cells, step: int, steps: int | None) -> Cells:
    """Return the cells of so many steps up to this one, or all of them for None."""
    return cells if steps is None else cells[np.searchsorted(cells.step, step - steps, side="right") :]


def _overridden(settings: LocalTraining, overrides: Mapping[str, Any]) -> LocalTraining:
    """Return the clients' settings with a job's overrides."""
    if not overrides:
        return settings
    try:
        return _overridden_once(settings, tuple(overrides.items()))
    except TypeError:  # a value cannot be hashed, as a list cannot; the check names it
        return settings.changed(**overrides)


@lru_cache(maxsize=256)
def _overridden_once(settings: LocalTraining, overrides: tuple[tuple[str, Any], ...]) -> LocalTraining:
    """Cache the result, since checking settings is slow and strategies pass the same ones at every step."""
    return settings.changed(**dict(overrides))
