"""A site's answers to the federation's verbs, from a `Simulator` whose one client is the site itself."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.deploy.replies import in_one_reply
from driftfed.engine.run import Run
from driftfed.federation import Cells, Job
from driftfed.federation.assignment import Key
from driftfed.federation.backend import Rounds, Scored
from driftfed.federation.details import evaluation_shapes
from driftfed.federation.fitting import SumsJob, SumsQuery
from driftfed.federation.label_free import PredictionExtras, summary_shapes
from driftfed.federation.local_jobs import split_by_client
from driftfed.federation.mixtures import Mixtures, Stack
from driftfed.federation.simulator import Simulator
from driftfed.models.sums import Request, Sums
from driftfed.models.trainer import Trained
from driftfed.options.training import LocalTraining
from driftfed.streams.steps import Step
from driftfed.tasks.base import Extras, Statistics, Task
from driftfed.tasks.regression.interval_scores import Batch, among_batches
from driftfed.tasks.regression.quantiles import Uncertainty

FEDERATION_VERBS = ("score", "count_targets", "summarise", "evaluate", "predict", "train", "sums")


class SiteVerbs(ABC):
    """It has a method for each of the `FEDERATION_VERBS`. A subclass says where the simulator comes from."""

    def score(
        self,
        step: int,
        pool: Stack,
        predictors: list[Mixtures],
        errors: bool,
        uncertainty: Uncertainty | None = None,
        batches: list[tuple[int, int]] | None = None,
        classes: int | None = None,
    ) -> Statistics:
        """Return the scores of the site's cell at this step, under each predictor and under its last known target."""
        simulator, cell = self.before_scoring(step)
        scored = simulator.score(cell, pool, predictors, errors, self._task_with(step, classes), uncertainty)
        self.note_scores(cell, scored)
        served, *others = scored.statistics
        if batches is not None:
            served = among_batches(served, cell, [Batch(*batch) for batch in batches])
        return in_one_reply([served, *others, scored.last])

    def count_targets(self, step: int, cells: Cells) -> Statistics:
        """Return the counts that balanced class weights need."""
        return {"counts": self.simulator_at(step).count_targets(cells)}

    def summarise(self, step: int, cells: Cells) -> Statistics:
        """Return the fields of these cells' `Summary`."""
        simulator = self.simulator_at(step)
        summary = simulator.summarise(cells)
        return {name: getattr(summary, name) for name in ("sums", "squares", *simulator.model.task.summary_shapes())}

    def evaluate(self, step: int, pool: Stack, predictors: list[Mixtures], cells: Cells, extras: Extras) -> Statistics:
        """Return the fields of an `Evaluation` that were asked for."""
        simulator = self.simulator_at(step)
        evaluation = simulator.evaluate(pool, predictors, cells, extras)
        shapes = evaluation_shapes(simulator.model, len(predictors), extras)
        return {name: getattr(evaluation, name) for name in shapes}

    def predict(
        self, step: int, pool: Stack, predictors: list[Mixtures], cells: Cells, extras: PredictionExtras
    ) -> Statistics:
        """Return the fields of a `PredictionSummary` that were asked for."""
        simulator = self.simulator_at(step)
        summary = simulator.predict(pool, predictors, cells, extras)
        return {name: getattr(summary, name) for name in summary_shapes(simulator.model, len(predictors), extras)}

    def train(
        self,
        step: int,
        jobs: list[Job],
        settings: list[dict[str, Any]],
        round_numbers: Ints,
        loss_weights: Floats,
        optimizer_token: str,
        shares: dict[str, float] | None = None,
    ) -> dict[str, Any]:
        """Do one round of each job. The optimisers carry over from the previous round if the token is the same.

        With ``shares``, each job's weights are multiplied by its share, and come under that share's name.
        """
        rounds = Rounds(
            jobs=jobs,
            settings=[LocalTraining(**each) for each in settings],
            first_round=round_numbers,
            local_jobs=split_by_client(jobs, clients=1),
            active=np.ones((1, len(jobs)), np.bool_),
            loss_weights=loss_weights,
            wants_local_weights=True,
        )
        trained = self.train_round(step, rounds, optimizer_token)
        if shares is not None:
            parts = zip(shares.items(), trained.local.astype(np.float64), strict=True)
            return {name: share * weights for (name, share), weights in parts} | {"updates": trained.updates}
        return {"weights": trained.local, "updates": trained.updates, "replies": trained.replies}

    def sums(self, step: int, queries: dict[int, tuple[Key, SumsJob | None, dict[str, Any]]]) -> Sums:
        """Return each query's sums, under ``index/name``. A job comes only with its first query, and is kept."""
        simulator = self.simulator_at(step)
        replies = {}
        for index, (key, job, content) in queries.items():
            (sums,) = simulator.sums([self.sums_query(step, key, job, Request(content, shapes={}))])
            replies.update({f"{index}/{name}": array for name, array in sums.items()})
        return replies

    @property
    @abstractmethod
    def run(self) -> Run:
        """The run as it looks from here."""

    @abstractmethod
    def before_scoring(self, step: int) -> tuple[Simulator, Step]:
        """Return the simulator as it stands before this step, and the cell that is to be scored."""

    @abstractmethod
    def simulator_at(self, step: int) -> Simulator:
        """Return the simulator as it stands once the labels of this step have come."""

    @abstractmethod
    def train_round(self, step: int, rounds: Rounds, optimizer_token: str) -> Trained:
        """Do a round, with the optimisers that go with this token."""

    @abstractmethod
    def sums_query(self, step: int, key: Key, job: SumsJob | None, request: Request) -> SumsQuery:
        """Return a query with its job, which the server sends only once."""

    def note_scores(self, cell: Step, scored: Scored) -> None:  # noqa: B027
        """Keep whatever the site wants of its own scores."""

    def _task_with(self, step: int, classes: int | None) -> Task:
        """Return the task with so many classes. A forecast's target may have one that arrives after its origin."""
        class_since = self.run.stream.schema.class_since
        return self.run.task(1 + (max(step, class_since[classes - 1]) if class_since and classes else step))

    def steps_done(self, step: int) -> int:
        """Return how many steps have been scored by the time that the labels of this one have come."""
        return step + self.run.training.label_delay + 1
