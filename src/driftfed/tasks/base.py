"""The interface of a task, and the types in which it describes its statistics and metrics."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, ClassVar, Literal, NamedTuple

import polars as pl
from numpy.typing import NDArray

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.codec import serialisable
from driftfed.options.training import Training
from driftfed.streams.target import Measurements

Targets = NDArray[Any]  # one for each sample
Predictions = Floats  # shaped (samples, outputs)
Statistics = dict[str, NDArray[Any]]
Tables = Mapping[str, pl.DataFrame]
MetricValues = dict[str, Any]  # None where a metric is undefined


class Axis(Enum):
    """An axis of a statistic along which the clients' answers lie side by side. One with no such axis is their sum."""

    CELLS = "cells"
    SAMPLES = "samples"


Shapes = dict[str, tuple[int | Axis, ...]]


class Metric(NamedTuple):
    """How a metric is named, ranked and written."""

    title: str
    unit: Literal["share", "number", "label", "count", "bytes"] = "share"  # "label" is the unit of a numeric one
    higher_is_better: bool = True
    needs_truth: bool = False


@serialisable(
    "Extras",
    "confusion",
    "wins",
    "errors",
    "products",
    "loss_weights",
    "exceedances",
    "hidden",
    "losses",
    optional=("loss_weights", "exceedances", "hidden", "losses"),
)
@dataclass(frozen=True)
class Extras:
    """Which of the optional statistics of an `Evaluation` are asked for."""

    confusion: bool = False
    wins: bool = False
    errors: bool = False
    products: bool = False
    loss_weights: Floats | None = None  # by which the products count each sample, if not all alike
    exceedances: bool | None = None
    hidden: bool | None = None
    losses: bool | None = None


@serialisable("DecisionRule", "class_weights", "positive", "threshold")
@dataclass(frozen=True)
class DecisionRule:
    """How a mixture's outputs become probabilities and a predicted class. Classes go by name, whatever their order."""

    class_weights: dict[str, float] = field(
        default_factory=dict
    )  # of the last training; empty if none are to be undone
    positive: str | None = None  # the class that is predicted just where its probability reaches the threshold
    threshold: float = 0.0


class Answers(NamedTuple):
    """What users are told of some samples."""

    predictions: Predictions
    chosen: Targets | None = None  # the predicted targets, unless they follow from the predictions alone


class KnownTargets(NamedTuple):
    """What the client of each cell knows of its earlier labels. Numbers are in the label's own unit."""

    is_known: Flags  # whether it has had any
    last: Targets
    means: Floats


class Expansion(NamedTuple):
    """Each sample's loss, with its first and second derivatives by the fitted outputs."""

    losses: Floats
    # Each of these is shaped (fitted outputs, samples).
    gradient: Floats
    curvature: Floats  # the Hessian's diagonal
    coupling: Floats  # off its diagonal, entry (k, l) of the Hessian is -coupling[k] * coupling[l]


class Baseline(NamedTuple):
    """A predictor that learns nothing, against which the strategies are set."""

    name: str  # for a table, as in "always yes"
    legend: str  # for a figure
    description: str  # the subject of a sentence
    scores: pl.DataFrame  # as the table of scores, by seed, step and client
    counts: Tables  # those of the task's tables of counts that it can fill, by seed and step


class TargetWords(NamedTuple):
    """How a report speaks of the target."""

    summary: str  # as in "2 classes"
    detailed_metric: str  # what the detailed metrics measure, as in "recall"
    parts: str  # what there is one detailed metric for each of, as in "classes"


class Task(ABC):
    """Everything that depends on the kind of target: the model's outputs, the loss, the statistics and the metrics.

    Statistics are sums over samples, so that clients can send them. Where a method takes ``bounds``, cell ``i`` has
    the samples from ``bounds[i]`` up to ``bounds[i + 1]``.
    """

    target_type: ClassVar[type]
    # This selects the link function and the loss in `driftfed.tasks.compiled`.
    compiled_loss: ClassVar[int]
    # These are the sums that the table of scores holds for each cell, with their types.
    score_columns: ClassVar[dict[str, Any]]
    # These are the run folder's tables of counts, each with the columns that index its statistic of that name.
    count_tables: ClassVar[dict[str, dict[str, Any]]]
    # These columns index, for each cell, the statistic that `score_last` gives. With none, that is among the scores.
    last_columns: ClassVar[dict[str, Any]]
    # This metric is drawn over time and by client. It is the mean over samples of the column `headline_column`.
    headline: ClassVar[str]
    headline_column: ClassVar[str]
    # A split that fits only noise gains about so much under `derivatives`. It is the unit of the trees' `min_gain`.
    gain_unit: ClassVar[float] = 1.0
    # This names the `baseline` in results.
    baseline_name: ClassVar[str]

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number of a model's outputs."""

    @abstractmethod
    def check_targets(self, y: Targets) -> None:
        """Refuse targets that the task does not have. Compiled code would read out of bounds on them."""

    # Training

    @abstractmethod
    def check_training(self, training: Training) -> None:
        """Refuse settings that do not suit the task."""

    @abstractmethod
    def needs_target_counts(self, training: Training) -> bool:
        """Return whether `loss_weights` needs the `count_targets` of all that the clients remember."""

    @abstractmethod
    def count_targets(self, y: Targets) -> Ints:
        """Return a count for each output, which can be summed over clients."""

    @abstractmethod
    def loss_weights(self, training: Training, target_counts: Ints | None) -> Floats:
        """Return the weight of each output in the loss."""

    @abstractmethod
    def torch_loss(self, outputs: Any, y: Any, loss_weights: Any) -> Any:
        """Return the sum of a batch's losses as a tensor. ``loss_weights`` is None if all are 1."""

    @property
    @abstractmethod
    def fitted_outputs(self) -> Ints:
        """The outputs that a model from sums fits. Any other stays 0, as the first of two classes' logits can."""

    @abstractmethod
    def derivatives(self, margins: Floats, y: Targets) -> tuple[Floats, Floats]:
        """Return the loss's gradient and the diagonal of its Hessian, each shaped (samples, fitted outputs)."""

    @abstractmethod
    def sample_weights(self, y: Targets, loss_weights: Floats) -> Floats:
        """Return each sample's weight in the loss, given the `loss_weights`."""

    @abstractmethod
    def sum_targets(self, y: Targets, weights: Floats) -> Floats:
        """Return a weighted sum for each output, from whose total over all clients `best_constant` follows."""

    @abstractmethod
    def best_constant(self, target_sums: Floats) -> Floats:
        """Return the raw outputs that have the least loss, if all samples get the same."""

    @abstractmethod
    def expansion(self, margins: Floats, y: Targets) -> Expansion:
        """Return the loss and its derivatives at ``margins``, which are shaped (fitted outputs, samples)."""

    @property
    @abstractmethod
    def largest_curvature(self) -> float:
        """A bound on the eigenvalues of one sample's Hessian, at any margins."""

    @property
    @abstractmethod
    def is_shift_invariant(self) -> bool:
        """Whether adding one number to all fitted outputs leaves the predictions as they are."""

    @abstractmethod
    def link(self, margins: Floats) -> Predictions:
        """Return the predictions for an array of a model's raw outputs."""

    # Predicting

    @abstractmethod
    def torch_link(self, outputs: Any) -> Any:
        """Return the predictions for a tensor of a model's raw outputs."""

    @abstractmethod
    def as_votes(self, predictions: Predictions) -> Predictions:
        """Return what a member of a voting mixture contributes."""

    @abstractmethod
    def decide(self, outputs: Predictions, means: Predictions, rule: DecisionRule) -> Answers:
        """Apply a rule to a mixture's outputs. If those are votes, ``means`` may be the members' mean predictions."""

    @abstractmethod
    def prediction_columns(self, predictions: Predictions, chosen: Targets | None = None) -> pl.DataFrame:
        """Return predictions as users see them. The first column is ``prediction``."""

    # Statistics

    @abstractmethod
    def score(
        self,
        predictions: Predictions,
        y: Targets,
        bounds: Ints,
        errors: bool,
        chosen: Targets | None = None,
        measurements: Measurements | None = None,
    ) -> Statistics:
        """Return the `score_columns` and the `count_tables`, and if asked, each sample's ``errors`` for detectors.

        The predictions may be those of a model that has yet to grow by the task's last outputs. ``chosen`` is
        as in `Answers`, and ``measurements`` as in `Step`.
        """

    @abstractmethod
    def score_shapes(self, errors: bool) -> Shapes:
        """Return the shape of each statistic that `score` gives."""

    @abstractmethod
    def score_last(
        self, known: KnownTargets, y: Targets, bounds: Ints, measurements: Measurements | None = None
    ) -> Statistics:
        """Return the statistics of the baselines that answer, throughout each cell, from what its client knows."""

    @abstractmethod
    def last_shapes(self) -> Shapes:
        """Return the shape of the statistic that `score_last` gives."""

    @abstractmethod
    def evaluate(
        self, predictions: Iterable[Predictions], predictors: int, y: Targets, bounds: Ints, extras: Extras
    ) -> Statistics:
        """Return the fields of an `Evaluation`, given each predictor's predictions in turn."""

    @abstractmethod
    def evaluation_shapes(self, predictors: int, extras: Extras) -> Shapes:
        """Return the shape of each statistic that `evaluate` gives."""

    @abstractmethod
    def summarise(self, y: Targets, bounds: Ints) -> Statistics:
        """Return the fields of a `Summary` that describe the targets."""

    @abstractmethod
    def summary_shapes(self) -> Shapes:
        """Return the shape of each statistic that `summarise` gives."""

    @abstractmethod
    def coded_columns(self) -> dict[str, tuple[str | None, ...]]:
        """Return the names behind the positions, for each column of the `count_tables` that holds names."""

    # Metrics

    @abstractmethod
    def metrics(self) -> dict[str, Metric]:
        """Return the task's main metrics."""

    @abstractmethod
    def detailed_metrics(self) -> dict[str, Metric]:
        """Return the metrics that depend on the stream, of which there may be many."""

    @abstractmethod
    def companion_metrics(self, metric: str, has_truth: bool) -> list[str]:
        """Return the metrics that are printed beside the one that ranks, the most telling first."""

    @abstractmethod
    def measure(self, tables: Tables) -> MetricValues:
        """Return the value of each of those metrics that these tables give. They hold one run's rows."""

    @abstractmethod
    def baseline(self, tables: Tables) -> Baseline:
        """Return the baseline of a comparison, given its tables."""

    @abstractmethod
    def last_baseline(self, tables: Tables) -> Baseline:
        """Return the baseline that repeats each client's last known target, given a comparison's tables."""

    @abstractmethod
    def measure_baseline(self, tables: Tables, seed: int) -> MetricValues:
        """Return the baseline's value of each metric, on the samples of one seed."""

    @abstractmethod
    def is_confidently_wrong(self, values: MetricValues, baseline: MetricValues) -> bool:
        """Return whether a strategy's metrics suggest that its training diverges."""

    @abstractmethod
    def metric_warning(self, metric: str, tables: Tables, values: MetricValues) -> str | None:
        """Return a warning if this metric misleads on a comparison's data. ``values`` are the best strategy's."""

    @abstractmethod
    def target_words(self) -> TargetWords:
        """Return the words in which a report speaks of the target."""

    def summed_column(self, metric: str) -> str | None:
        """Return the column of the table of scores whose mean over samples is this metric, if there is one."""
        if metric == self.headline:
            return self.headline_column
        return metric if metric in self.score_columns else None

    def mean_headline(self) -> pl.Expr:
        """Return the expression for the `headline` metric over some rows of a table of scores."""
        return (pl.col(self.headline_column).sum() / pl.col("samples").sum()).fill_nan(None)
