"""Means, intervals and paired differences over seeds."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtrit

from driftfed._support.arrays import Floats
from driftfed.errors import InputError
from driftfed.metrics.by_seed import metrics_of
from driftfed.store.outcome import Outcome

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A mean over seeds, and its interval. One seed gives none."""

    mean: float
    low: float | None
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


def estimate(values: Floats, confidence: float = CONFIDENCE) -> Estimate:
    """Student's t interval for the mean.

    >>> [round(bound, 3) for bound in estimate(np.array([1.0, 2.0, 3.0]))]
    [2.0, -0.484, 4.484]
    """
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, None, None)
    half = float(stdtrit(len(values) - 1, (1 + confidence) / 2) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, mean - half, mean + half)


def values_by_strategy(outcome: Outcome, metric: str) -> dict[str, Floats]:
    """Each strategy's values of a metric, in the order of the seeds."""
    if outcome.by_seed[metric].null_count():
        raise InputError(
            f"The metric {metric} is undefined for these runs, so it cannot rank them. Choose another --metric."
        )
    return {
        label: part[metric].to_numpy()
        for (label,), part in outcome.by_seed.partition_by("strategy", as_dict=True).items()
    }


def ranked(outcome: Outcome, metric: str) -> pl.DataFrame:
    """A row for each strategy, best first, set against the best one that is not told the truth."""
    values = values_by_strategy(outcome, metric)
    sign = -1 if metrics_of(outcome.manifest.stream)[metric].higher_is_better else 1
    order = sorted(values, key=lambda label: sign * values[label].mean())
    oracles = {spec.label for spec in outcome.manifest.strategies if spec.knows_truth}
    best = next((label for label in order if label not in oracles), order[0])
    rows: list[dict[str, Any]] = []
    for label in order:
        own, gap = estimate(values[label]), estimate(values[label] - values[best])
        verdict = "behind" if gap.excludes_zero else "untested" if gap.low is None and gap.mean else "tie"
        rows.append(
            {
                "strategy": label,
                "rank": 1 + sum(sign * other.mean() < sign * own.mean for other in values.values()),
                "verdict": "best" if label == best else "oracle" if label in oracles else verdict,
                **{"low": own.low, "high": own.high},
                **{"difference": gap.mean, "difference_low": gap.low, "difference_high": gap.high},
            }
        )
    head = pl.DataFrame(rows).with_columns(pl.nth(range(3, 8)).cast(pl.Float64))
    means = outcome.by_seed.drop("seed").group_by("strategy").mean()
    first = ["strategy", "rank", "verdict", metric]
    return head.join(means, "strategy", maintain_order="left").select(*first, pl.exclude(first))
