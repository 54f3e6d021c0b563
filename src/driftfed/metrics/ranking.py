"""Means, intervals and paired differences over seeds."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtrit

from driftfed._support.arrays import Floats
from driftfed.errors import InputError

CONFIDENCE = 0.95
_INTERVAL_COLUMNS = ("low", "high", "difference", "difference_low", "difference_high")


class Estimate(NamedTuple):
    """A mean over seeds, and its interval. One seed gives none."""

    mean: float
    low: float | None
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


def estimate(values: Floats, confidence: float = CONFIDENCE) -> Estimate:
    """Return the mean with Student's t interval.

    >>> [round(bound, 3) for bound in estimate(np.array([1.0, 2.0, 3.0]))]
    [2.0, -0.484, 4.484]
    """
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, None, None)
    quantile = stdtrit(len(values) - 1, (1 + confidence) / 2)
    half_width = float(quantile * np.std(values, ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, mean - half_width, mean + half_width)


def values_by_strategy(by_seed: pl.DataFrame, metric: str) -> dict[str, Floats]:
    """Return each strategy's values of a metric, in the order of the seeds."""
    if by_seed[metric].null_count():
        raise InputError(
            f"The metric {metric} is undefined for these runs, so it cannot rank them. Choose another --metric."
        )
    return {label: runs[metric].to_numpy() for (label,), runs in by_seed.partition_by("strategy", as_dict=True).items()}


def _verdict(difference: Estimate) -> str:
    """Judge a strategy by its paired difference from the best."""
    if difference.excludes_zero:
        return "behind"
    return "untested" if difference.low is None and difference.mean else "tie"


def ranked(by_seed: pl.DataFrame, metric: str, higher_is_better: bool, oracles: Collection[str]) -> pl.DataFrame:
    """Return a row for each strategy, best first, set against the best one that is not among the ``oracles``."""
    values = values_by_strategy(by_seed, metric)
    sign = -1 if higher_is_better else 1
    badness = {label: sign * values[label].mean() for label in values}
    order = sorted(values, key=badness.__getitem__)
    best = next((label for label in order if label not in oracles), order[0])
    rows = []
    for label in order:
        score = estimate(values[label])
        difference = estimate(values[label] - values[best])
        rank = 1 + sum(int(other < badness[label]) for other in badness.values())
        verdict = "oracle" if label in oracles else _verdict(difference)
        rows.append((label, rank, "best" if label == best else verdict, score.low, score.high, *difference))
    columns = {"strategy": pl.String, "rank": pl.Int64, "verdict": pl.String}
    ranking = pl.DataFrame(rows, {**columns, **dict.fromkeys(_INTERVAL_COLUMNS, pl.Float64)}, orient="row")
    means = by_seed.drop("seed").group_by("strategy").mean()
    leading = [*columns, metric]
    return ranking.join(means, "strategy", maintain_order="left").select(*leading, pl.exclude(leading))
