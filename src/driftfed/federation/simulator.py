"""All clients' work, done in this process."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints, bounds_of, rows_of
from driftfed._support.randomness import digest, mixed
from driftfed.federation.assignment import Mixtures
from driftfed.federation.cells import Cells
from driftfed.federation.memory import Memory
from driftfed.federation.messages import Evaluation, Job, Summary
from driftfed.federation.tally import count_by_cell, products_by_cell, tally
from driftfed.federation.tasks import Tasks
from driftfed.models.trainer import Trained, Trainer, Work
from driftfed.options.training import LocalTraining, Training
from driftfed.streams.schema import Schema

_POISSON = np.cumsum(np.cumprod([1 / np.e, *(1 / np.arange(1, 12))]))


class Rounds(NamedTuple):
    """Some rounds of training to be done."""

    tasks: Tasks
    active: Flags  # (rounds, tasks)
    # For each job
    jobs: Sequence[Job]
    settings: Sequence[LocalTraining]
    first_round: Ints
    wants_local: bool


class Wanted(NamedTuple):
    """Which of the optional parts of an `Evaluation` are asked for."""

    confusion: bool
    wins: bool
    errors: bool
    products: bool


def mixture_probabilities(
    trainer: Trainer, pool: Floats, mixtures: Mixtures, x: Floats, rows: Ints, bounds: Ints
) -> Floats:
    """Class probabilities of ``x[rows]``, each run of rows under its own mixture."""
    total: Floats | None = None
    for members, weights in zip(mixtures.members.T, mixtures.weights.T, strict=True):
        part = trainer.predict(pool, x, rows, bounds, np.ascontiguousarray(members))
        if mixtures.vote:
            part = np.eye(part.shape[1], dtype=np.float32)[part.argmax(axis=1)]
        if mixtures.members.shape[1] > 1:
            part *= np.repeat(weights, np.diff(bounds))[:, None]
        total = part if total is None else total + part
    assert total is not None
    return total


def _resampled(seeds: Any, bounds: Ints, wanted: Flags) -> Ints:
    """How often each row of each task is used: a Poisson(1) number of times where wanted, and otherwise once."""
    sizes = np.diff(bounds)
    bits = mixed(np.repeat(seeds, sizes) + rows_of(np.zeros_like(sizes), sizes).astype(np.uint64), digest("bootstrap"))
    counts = np.searchsorted(_POISSON, bits / 2.0**64)
    return np.where(np.repeat(wanted & (np.diff(bounds_of(counts)[bounds]) > 0), sizes), counts, 1)


class Clients(Protocol):
    """What answers the federation's requests: the simulator, or real sites."""

    trainer: Trainer
    memory: Memory

    def summarise(self, cells: Cells) -> Summary: ...

    def evaluate(self, pool: Floats, predictors: Sequence[Mixtures], cells: Cells, wanted: Wanted) -> Evaluation: ...

    def train(self, rounds: Rounds) -> Trained: ...


class Simulator:
    """Holds the clients' memories, and answers the federation's requests from them."""

    def __init__(self, schema: Schema, trainer: Trainer, training: Training, seed: int) -> None:
        self.trainer, self.memory = trainer, Memory(len(schema.features), training)
        self._seed, self._classes = seed, len(schema.classes)
        self._balanced = training.class_weight == "balanced"
        self._class_weights = np.array(training.fixed_class_weights(schema.classes))

    def summarise(self, cells: Cells) -> Summary:
        rows, sizes = self.memory.rows(cells, self._seed)
        sums = np.zeros((2, len(cells), self.memory.x.shape[1]))
        x, starts = self.memory.x[rows].astype(np.float64), bounds_of(sizes)[:-1][sizes > 0]
        sums[:, sizes > 0] = np.add.reduceat(x, starts), np.add.reduceat(x * x, starts)
        return Summary(count_by_cell(self.memory.y[rows], sizes, self._classes), *sums)

    def evaluate(self, pool: Floats, predictors: Sequence[Mixtures], cells: Cells, wanted: Wanted) -> Evaluation:
        rows, sizes = self.memory.rows(cells, self._seed)
        y, bounds, classes = self.memory.y[rows], bounds_of(sizes), self._classes
        shape = len(predictors), len(cells)
        correct, sums = np.zeros(shape, np.int64), np.zeros((3, *shape))
        counts = np.zeros((*shape, classes, classes), np.int64) if wanted.confusion else None
        wrong = np.zeros((len(predictors), len(rows)), np.bool_)
        residuals = np.zeros((len(predictors), len(rows) * wanted.products, classes), np.float32)
        for i, mixtures in enumerate(predictors):
            probabilities = mixture_probabilities(self.trainer, pool, mixtures, self.memory.x, rows, bounds)
            scored = tally(probabilities, y, bounds)
            correct[i], sums[:, i], wrong[i] = scored.correct, scored[2:], scored.predicted != y
            if counts is not None:
                counts[i] = count_by_cell(y * classes + scored.predicted, sizes, classes**2).reshape(counts.shape[1:])
            if wanted.products:
                residuals[i] = probabilities
        wins = products = None
        if wanted.wins:
            both = products_by_cell(wrong.astype(np.float32), bounds).astype(np.int64)
            wins = (sizes - correct)[None] - both
        if wanted.products:
            residuals[:, np.arange(len(y)), y] -= 1
            products = products_by_cell(residuals.reshape(len(predictors), len(y) * classes), bounds * classes)
        return Evaluation(
            sizes, correct, sums[0], sums[1], sums[2], counts, wins, wrong if wanted.errors else None, products
        )

    def train(self, rounds: Rounds) -> Trained:
        tasks, memory = rounds.tasks, self.memory
        jobs, (rows, sizes) = rounds.jobs, memory.rows(tasks.cells, self._seed)
        job_seeds = np.array([digest(self._seed, "batches", memory.step, job.key) for job in jobs], np.uint64)
        seeds, bounds = job_seeds[tasks.jobs] ^ memory.tokens[tasks.clients], bounds_of(sizes)[tasks.cell_bounds]
        chances = np.repeat(tasks.cell_weights, sizes) if tasks.weighted.any() else np.zeros(0)
        if any(job.bootstrap for job in jobs):
            counts = _resampled(seeds, bounds, np.array([job.bootstrap for job in jobs])[tasks.jobs])
            rows, bounds = np.repeat(rows, counts), bounds_of(counts)[bounds]
            chances = np.repeat(chances, counts[: len(chances)])
        x, y = memory.x, memory.y
        if any(job.features is not None for job in jobs):
            x, y, rows = x[rows], y[rows], np.arange(len(rows))
            for job, own in zip(jobs, np.split(x, bounds[tasks.task_bounds[1:-1]]), strict=True):
                own *= True if job.features is None else job.features
        work = Work(
            weights=[job.weights for job in jobs],
            settings=rounds.settings,
            messages=[job.message for job in jobs],
            first_round=rounds.first_round,
            task_bounds=tasks.task_bounds,
            owners=[(jobs[j].key, c) for j, c in zip(tasks.jobs.tolist(), tasks.clients.tolist(), strict=True)],
            seeds=seeds,
            shares=tasks.shares,
            weighted=tasks.weighted,
            row_bounds=bounds,
            active=rounds.active,
            rows=rows,
            chances=chances,
            class_weights=self._balancing() if self._balanced else self._class_weights,
            wants_local=rounds.wants_local,
        )
        return self.trainer.train(x, y, work)

    def _balancing(self) -> Floats:
        """Weights that give each class in memory the same total, and leave the mean weight at 1."""
        rows, _ = self.memory.rows(self.memory.cells, self._seed)
        counts = np.bincount(self.memory.y[rows], minlength=self._classes)
        return len(rows) / (np.count_nonzero(counts) * np.maximum(counts, 1))
