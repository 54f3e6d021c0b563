"""The backend that does all clients' work in this process. A real site runs one too, for its own cells."""

from collections.abc import Iterable, Sequence

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints, bounds_of, rows_of
from driftfed._support.limits import check_fits
from driftfed._support.randomness import digest, mixed
from driftfed.federation.assignment import Key
from driftfed.federation.backend import Rounds, Scored, ScoredRows
from driftfed.federation.cells import Cells
from driftfed.federation.details import CellRows, evaluation_shapes, hidden_by_class, hidden_features, losses_by_sample
from driftfed.federation.even_errors import evened
from driftfed.federation.fitting import SumsJob, SumsQuery
from driftfed.federation.label_free import (
    PredictionExtras,
    PredictionSummary,
    features_of,
    summarise_predictions,
    summary_shapes,
)
from driftfed.federation.memory import Memory
from driftfed.federation.messages import Evaluation, Summary
from driftfed.federation.mixtures import Mixtures, Stack, answer_with, predict_mixtures
from driftfed.federation.sampling import bootstrap_counts, sampling_weights
from driftfed.models.building import build_trainer
from driftfed.models.model import Model, flags_of
from driftfed.models.sums import Responder, Samples, Sums
from driftfed.models.trainer import Arrays, LocalUpdate, Trained, Work
from driftfed.options.training import Training
from driftfed.streams.matrices import column_sums, masked_rows, with_width
from driftfed.streams.steps import Step
from driftfed.tasks.base import Answers, Extras, Predictions, Statistics, Task
from driftfed.tasks.regression.interval_scores import WIS_LEVELS, interval_statistics, points_of
from driftfed.tasks.regression.quantiles import Uncertainty
from driftfed.tasks.regression.task import Regression

_IDLE_STEPS = 10


class Simulator:
    """Holds the clients' memories, and answers every request from them. Every client can always be reached."""

    def __init__(
        self, model: Model, training: Training, seed: int, update: LocalUpdate | None = None, min_rows: int = 1
    ) -> None:
        self.model = model
        self.memory = Memory(model.features, training, model.task.target_type, min_rows)
        self._min_rows = min_rows
        self._seed = seed
        self._update = update
        self.trainer = build_trainer(model, update)
        self._responders: dict[Key, Responder] = {}  # of each job's last fit
        self._last_fitted: dict[Key, int] = {}

    @property
    def client_state(self) -> dict[int, Arrays]:
        return self.trainer.client_state

    @client_state.setter
    def client_state(self, state: dict[int, Arrays]) -> None:
        self.trainer.client_state = state

    def begin_step(self) -> None:
        """Drop what is kept for jobs that have not been fitted for a while. No client is ever away."""
        for key in [key for key, step in self._last_fitted.items() if step < self.memory.step - _IDLE_STEPS]:
            del self._responders[key], self._last_fitted[key]

    def reachable(self) -> Flags:
        return np.ones(len(self.memory.positions), np.bool_)

    def score(
        self,
        step: Step,
        pool: Stack,
        predictors: Sequence[Mixtures],
        errors: bool,
        task: Task | None = None,
        uncertainty: Uncertainty | None = None,
    ) -> Scored:
        task = task or self.model.task
        task.check_targets(step.y)
        bounds = bounds_of(step.sizes)
        x = with_width(step.x, self.model.features)
        answers = [answer_with(self.model, pool, mixtures, x, bounds) for mixtures in predictors]
        bands = None
        of_intervals = {}
        if uncertainty is not None:
            assert isinstance(task, Regression)
            points = [points_of(step, each.predictions, task.label_link) for each in answers]
            bands = uncertainty.bands(points[0], WIS_LEVELS)
            of_intervals = interval_statistics(step, points[0], bands, uncertainty.coverage)
            answers = [Answers(uncertainty.floored(each)[:, None]) for each in points]
        statistics = [
            task.score(predictions, step.y, bounds, errors and position == 0, chosen, step.measurements)
            for position, (predictions, chosen) in enumerate(answers)
        ]
        statistics[0] = self._without_single_rows(statistics[0], bounds) | of_intervals
        positions = [self.memory.positions.get(name) for name in step.clients]
        last = self.memory.last_targets.score(task, positions, step)
        return Scored(np.ones(len(step.sizes), np.bool_), statistics, last, ScoredRows(answers[0], bands))

    def use_model(self, model: Model) -> None:
        client_state = self.client_state
        self.model = model
        self.trainer = build_trainer(model, self._update)
        self.client_state = client_state
        self.memory.widen(model.features)

    def receive(self, step: Step) -> bool:
        if step.forecasts is not None:  # the class of a target that is yet to come may be new to the model
            step = step.only(step.trained)
        self.model.task.check_targets(step.y)
        if step.corrections is not None:
            self.model.task.check_targets(step.corrections.y)
        return self.memory.receive(step)

    def count_targets(self, cells: Cells) -> Ints:
        rows, _ = self.memory.rows(cells, self._seed)
        return self.model.task.count_targets(self.memory.y[rows])

    def summarise(self, cells: Cells) -> Summary:
        rows, sizes = self.memory.rows(cells, self._seed)
        check_fits(2 * 8 * len(cells) * self.model.features, "The sums of the features", "Summarise fewer cells.")
        x = self.memory.x[rows].astype(np.float64)
        of_targets = self.model.task.summarise(self.memory.y[rows], bounds_of(sizes))
        return Summary(sums=column_sums(x, sizes), squares=column_sums(x * x, sizes), **of_targets)

    def evaluate(self, pool: Stack, predictors: Sequence[Mixtures], cells: Cells, extras: Extras) -> Evaluation:
        rows, sizes = self.memory.rows(cells, self._seed)
        bounds = bounds_of(sizes)
        predictions: Iterable[Predictions] = (
            predict_mixtures(self.model, pool, each, self.memory.x, rows, bounds) for each in predictors
        )
        y = self.memory.y[rows]
        details: Statistics = {}
        evaluation_shapes(self.model, len(predictors), extras)  # It refuses what the task or the model lacks.
        if extras.losses:
            predictions = list(predictions)
            details |= losses_by_sample(predictions, y, bounds, self._min_rows)
        if extras.hidden:
            hidden = [
                hidden_features(self.model, pool, each, CellRows(self.memory.x, rows, bounds)) for each in predictors
            ]
            details |= hidden_by_class(hidden, y, bounds, self.model.task.outputs, self._min_rows)
        statistics = self.model.task.evaluate(predictions, len(predictors), y, bounds, extras) | details
        return Evaluation(**self._without_single_rows(statistics, bounds))

    def predict(
        self, pool: Stack, predictors: Sequence[Mixtures], cells: Cells, extras: PredictionExtras
    ) -> PredictionSummary:
        shapes = summary_shapes(self.model, len(predictors), extras)
        x, sizes = features_of(self.memory, cells, self._seed)
        rows = np.arange(x.shape[0])
        predictions = (predict_mixtures(self.model, pool, each, x, rows, bounds_of(sizes)) for each in predictors)
        hidden = (hidden_features(self.model, pool, each, CellRows(x, rows, bounds_of(sizes))) for each in predictors)
        return summarise_predictions(shapes, predictions, hidden, x, sizes, self._min_rows)

    def train(self, rounds: Rounds) -> Trained:
        memory = self.memory
        jobs = rounds.jobs
        local_jobs = rounds.local_jobs
        rows, sizes = memory.rows(local_jobs.cells, self._seed)
        row_bounds = bounds_of(sizes)[local_jobs.cell_bounds]
        chances: Floats = np.zeros(0)
        if local_jobs.is_weighted.any():
            chances = sampling_weights(jobs, local_jobs, memory.y[rows], sizes, self._min_rows)
        # A job's key seeds its batches, so the keys that strategies use are part of their results.
        job_seeds = np.array([digest(self._seed, "batches", memory.step, job.key) for job in jobs], np.uint64)
        seeds = job_seeds[local_jobs.jobs] ^ memory.tokens[local_jobs.clients]

        if any(job.bootstrap for job in jobs):
            is_resampled = np.array([job.bootstrap for job in jobs])[local_jobs.jobs]
            counts = bootstrap_counts(seeds, row_bounds, is_resampled)
            rows = np.repeat(rows, counts)
            row_bounds = bounds_of(counts)[row_bounds]
            if len(chances):
                chances = np.repeat(chances, counts)

        x = memory.x
        y = memory.y
        if any(job.features is not None for job in jobs):
            x = masked_rows(x, rows, row_bounds[local_jobs.job_bounds], [job.features for job in jobs])
            y = y[rows]
            rows = np.arange(len(rows))

        keys = [jobs[job].key for job in local_jobs.jobs.tolist()]
        work = Work(
            weights=[job.weights for job in jobs],
            settings=rounds.settings,
            anchors=[job.anchor for job in jobs],
            frozen=[flags_of(self.model.layers, job.frozen) if job.frozen else None for job in jobs],
            messages=[job.message for job in jobs],
            first_round=rounds.first_round,
            job_bounds=local_jobs.job_bounds,
            owners=list(zip(keys, local_jobs.clients.tolist(), strict=True)),
            seeds=seeds,
            shares=local_jobs.shares,
            is_weighted=local_jobs.is_weighted,
            row_bounds=row_bounds,
            active=rounds.active,
            rows=rows,
            sampling_weights=chances,
            loss_weights=rounds.loss_weights,
            wants_local_weights=rounds.wants_local_weights,
        )
        return self.trainer.train(x, y, work)

    def sums(self, queries: Sequence[SumsQuery]) -> list[Sums]:
        assert self.model.problem is not None
        for key, job, _, is_first in queries:
            if is_first:
                earlier = self._responders.get(key)
                self._responders[key] = job.model.responder(self.model.problem, self._samples(job), earlier)
                self._last_fitted[key] = self.memory.step
        return [self._responders[query.key].answer(query.request.content) for query in queries]

    def reset_optimizers(self) -> None:
        self.trainer.reset_optimizers()

    def _without_single_rows(self, statistics: Statistics, bounds: Ints) -> Statistics:
        if self._min_rows > 1 and "errors" in statistics:
            return statistics | {"errors": evened(statistics["errors"], bounds)}
        return statistics

    def _samples(self, job: SumsJob) -> Samples:
        memory = self.memory
        rows, sizes = memory.rows(job.cells, self._seed)
        y = memory.y[rows]
        of_cells = mixed(memory.tokens[job.cells.client] + job.cells.step.astype(np.uint64), digest("samples"))
        places = rows_of(np.zeros_like(sizes), sizes).astype(np.uint64)
        return Samples(
            x=memory.x,
            rows=rows,
            y=y,
            weights=np.repeat(job.cell_weights, sizes) * self.model.task.sample_weights(y, job.loss_weights),
            clients=np.repeat(job.positions, sizes),
            steps=np.repeat(job.cells.step, sizes),
            serials=memory.serials[rows],
            tokens=mixed(np.repeat(of_cells, sizes) + places, self._seed),
        )
