"""Estimating a score before the labels come.

For classes this is confidence-based performance estimation, as NannyML has it: a row is expected to be right with its
calibrated confidence. For numbers, the expected error is read from the quantiles behind the intervals. Neither can see
a change in how the label depends on the inputs.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit, stdtrit

from driftfed._support.arrays import Floats, Ints
from driftfed._support.table_names import CONFIDENCE, by_span
from driftfed.monitoring.performance import ScoreTests
from driftfed.store.outcome import Outcome
from driftfed.tasks.classification.calibration import LOGIT_EDGES
from driftfed.tasks.classification.metrics import as_array
from driftfed.tasks.classification.statistics import BINS

LEVEL = 0.9  # of an estimate's interval
QUANTILE_LEVELS = (np.arange(40) + 0.5) / 40  # The mean of these quantiles' errors stands for the expected error.
_CALIBRATION_ROWS = 2000  # at least, or a quarter of all that were scored
_PRIOR_ROWS = 0.25  # in each bin, which take the model's probability at its word
_HALF_LIFE = 8  # steps
_RECENT_STEPS = 32


class ScoreEstimate(NamedTuple):
    """The score that some unlabelled rows are expected to get, with its interval."""

    rows: int
    score: float
    low: float
    high: float


class Calibration:
    """The chance that a prediction is right, learnt from one strategy's recent scores."""

    def __init__(self, outcome: Outcome, strategy: str) -> None:
        run = {"strategy": strategy, "seed": outcome.manifest.seeds[0]}
        classes = outcome.manifest.stream.classes
        counts, first_step = _recent_counts(outcome, run)
        histograms = as_array(counts, (len(classes), 2, BINS), classes)
        nominal = expit((LOGIT_EDGES[:-1] + LOGIT_EDGES[1:]) / 2)
        rows = histograms.sum(axis=1) + _PRIOR_ROWS
        shares = (histograms[:, 1] + _PRIOR_ROWS * nominal) / rows
        self._chances = np.array([isotonic_regression(y, weights=w).x for y, w in zip(shares, rows, strict=True)])
        self._common_offset, self._offsets = _offsets(_gaps(outcome, strategy), first_step)

    def chances(self, probabilities: Floats, chosen: Ints, clients: list[str | None]) -> Floats:
        """Return the chance that each row's chosen class is the true one."""
        confidences = probabilities[np.arange(len(chosen)), chosen].astype(np.float64).clip(0, 1)
        bins = np.searchsorted(LOGIT_EDGES[1:-1], logit(confidences), side="right")
        chances = self._chances[chosen, bins]
        offsets = np.array([self._offsets.get(client or "", self._common_offset) for client in clients])
        # An offset is spread over the rows by the room that they have, which keeps each chance between 0 and 1.
        room = np.where(offsets > 0, 1 - chances, chances)
        _, groups = np.unique(offsets, return_inverse=True)
        mean_room = (np.bincount(groups, room) / np.bincount(groups))[groups]
        return chances + room * np.clip(offsets / np.maximum(mean_room, 1e-9), -1, 1)


def _recent_counts(outcome: Outcome, run: dict[str, object]) -> tuple[pl.DataFrame, int]:
    """Return the run's recent rows by class and bin, and the first step that they are from."""
    if by_span("bins") not in outcome.tables:
        return outcome.tables["bins"].filter(**run), 0
    counts = outcome.tables[by_span("bins")].filter(**run)
    classes = len(outcome.manifest.stream.classes)
    spans = counts.group_by("step").agg(pl.col("samples").sum() / classes).sort("step", descending=True)
    wanted = max(_CALIBRATION_ROWS, float(spans["samples"].sum()) / 4)
    first_step = spans["step"][min(int(np.searchsorted(spans["samples"].cum_sum(), wanted)), spans.height - 1)]
    recent = counts.filter(pl.col("step") >= first_step)
    return recent.group_by("class", "is_class", "bin").agg(pl.col("samples").sum()), first_step


def _gaps(outcome: Outcome, strategy: str) -> pl.DataFrame:
    """Return each cell's ``excess`` of right answers over its confidences, and the binomial ``variance`` of that."""
    run = {"strategy": strategy, "seed": outcome.manifest.seeds[0]}
    scores = outcome.tables["scores"].filter(**run)
    if CONFIDENCE not in outcome.tables:
        return scores.clear().with_columns(excess=0.0, variance=0.0)
    cells = scores.join(outcome.tables[CONFIDENCE].filter(**run), ["step", "client"], maintain_order="left")
    accuracy = (pl.col("correct").sum().over("client") + 1) / (pl.col("samples").sum().over("client") + 2)
    return cells.with_columns(
        excess=pl.col("correct") - pl.col("confidence"), variance=pl.col("samples") * accuracy * (1 - accuracy)
    )


def _offsets(gaps: pl.DataFrame, first_step: int) -> tuple[float, dict[str, float]]:
    """Return by how much all clients, and each one, have lately done better than the calibration says.

    A client's own offset is drawn toward the common one, the more so the less the clients differ (empirical Bayes).
    """
    calibrated_on = gaps.filter(pl.col("step") >= first_step)
    if calibrated_on.is_empty():
        return 0.0, {}
    calibrated_gap = float(calibrated_on["excess"].sum()) / float(calibrated_on["samples"].sum())
    weight = 0.5 ** ((pl.col("step").max() - pl.col("step")) / _HALF_LIFE)
    recent = gaps.with_columns(weight=weight).filter(pl.col("weight") > 1e-3)
    rows = (pl.col("weight") * pl.col("samples")).sum()
    gap = (pl.col("weight") * pl.col("excess")).sum() / rows
    variance = pl.col("variance") + _extra_variance(_residuals(recent, "client")) * pl.col("samples") ** 2
    clients = recent.group_by("client").agg(gap=gap, noise=(pl.col("weight") ** 2 * variance).sum() / rows**2)
    common = recent.select(gap).item()
    deviations = clients["gap"].to_numpy() - common
    noise = clients["noise"].to_numpy()
    between = max(float(np.average(deviations**2 - noise, weights=1 / noise)), 0.0)
    own = common - calibrated_gap + deviations * between / (between + noise)
    return common - calibrated_gap, dict(zip(clients["client"], own.tolist(), strict=True))


def _residuals(gaps: pl.DataFrame, *keys: str) -> Floats:
    """Return how far each step's gap is from that of the steps before, and its binomial variance, as two rows."""
    cells = gaps.group_by("step", *keys).agg(pl.col("excess", "variance", "samples").sum()).sort("step")
    earlier = pl.col("excess", "samples").ewm_mean(half_life=_HALF_LIFE).shift().name.prefix("earlier_")
    cells = cells.with_columns(earlier.over(keys) if keys else earlier).drop_nulls()
    cells = cells.filter(pl.col("step") > pl.col("step").max() - _RECENT_STEPS)
    residual = pl.col("excess") / pl.col("samples") - pl.col("earlier_excess") / pl.col("earlier_samples")
    return cells.select(residual=residual, variance=pl.col("variance") / pl.col("samples") ** 2).to_numpy().T


def _extra_variance(residuals: Floats) -> float:
    """Return the variance of some residuals beyond that of sampling. Cells count by their precision."""
    values, variances = residuals
    if not len(values):
        return 0.0
    return max(float(np.average(values**2 - variances, weights=1 / (variances + np.median(variances)))), 0.0)


class Intervals:
    """Turns sums over unlabelled rows into estimates. They allow for how far off earlier ones would have been."""

    def __init__(self, outcome: Outcome, strategy: str, tests: ScoreTests) -> None:
        self._is_share = outcome.manifest.stream.target is None
        if self._is_share:
            gaps = _gaps(outcome, strategy)
            of_clients = _residuals(gaps, "client")
            of_all = _residuals(gaps)
        else:
            of_clients = _relative_residuals(tests, slice(None, -1))
            of_all = _relative_residuals(tests, slice(-1, None))
        self._of_one_client = _extra_variance(of_clients)
        self._of_all = _extra_variance(of_all)
        self._deviations = float(stdtrit(2 + of_all.shape[1], (1 + LEVEL) / 2))

    def estimate(self, cells: pl.DataFrame) -> ScoreEstimate | None:
        """Return the estimate for some rows of the table of estimates, or None if there are none."""
        if cells.is_empty():
            return None
        rows, expected, variance = cells.select(pl.col("samples", "expected", "variance").sum()).row(0)
        score = expected / rows
        extra = max(self._of_all, self._of_one_client / cells["client"].n_unique())
        if self._is_share:
            reach = self._deviations * np.sqrt(variance / rows**2 + extra)
            return ScoreEstimate(rows, score, max(score - reach, 0.0), min(score + reach, 1.0))
        factor = np.exp(self._deviations * np.sqrt(np.log1p(variance / max(expected**2, 1e-300) + extra)))
        return ScoreEstimate(rows, score, score / factor, score * factor)


def _relative_residuals(tests: ScoreTests, columns: slice) -> Floats:
    """Return the log of each recent cell's error over its expectation, and the variance that sampling gives that."""
    rows, loss, expected = (array[-_RECENT_STEPS:, columns] for array in (tests.rows, tests.loss, tests.expected))
    is_known = (expected > 0) & (loss > 0)
    return np.array([np.log(loss[is_known] / expected[is_known]), 1 / rows[is_known]])
