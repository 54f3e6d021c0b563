"""What all studies read from their outcomes, and how they write it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from driftfed._support.arrays import Floats
from driftfed.metrics.intervals import estimate
from driftfed.report.curves import plot_line, score_curve
from driftfed.report.drawing import Drawing, new_figure
from driftfed.report.numbers import with_interval
from driftfed.store.outcome import Outcome
from driftfed.store.state_files import read_last_state
from driftfed.studies.study import Measurement, Outcomes
from driftfed.tasks.classification.metrics import METRICS, share_correct

Curve = tuple[Floats, Floats]
Curves = Mapping[str, Curve]


def curve(scores: pl.DataFrame) -> Curve:
    """Return the steps in a table of scores, and the accuracy at each."""
    return score_curve(scores, share_correct())


def values(outcome: Outcome, strategy: str, metric: str = "accuracy") -> Floats:
    """Return a strategy's metric for each seed."""
    return outcome.by_seed.filter(strategy=strategy)[metric].to_numpy()


def mean_over_scenarios(outcomes: Outcomes, strategy: str, metric: str) -> float:
    """Return the mean of a strategy's metric over all seeds of all these outcomes."""
    return float(np.mean([values(outcome, strategy, metric) for outcome in outcomes.values()]))


def accuracy(outcome: Outcome, *conditions: pl.Expr, **columns: Any) -> Floats:
    """Return each seed's accuracy over the scores that meet these conditions and have these values in columns."""
    scores = outcome.tables["scores"].filter(True, *conditions, **columns)
    return scores.group_by("seed").agg(accuracy=share_correct()).sort("seed")["accuracy"].to_numpy()


def labels_of(outcome: Outcome) -> list[str]:
    """Return the labels of an outcome's strategies."""
    return [spec.label for spec in outcome.manifest.strategies]


def first_of(outcomes: Outcomes) -> Outcome:
    """Return the first outcome, which stands for all where they share their settings."""
    return next(iter(outcomes.values()))


def last_notes(outcome: Outcome, strategy: str) -> list[dict[str, Any]]:
    """Return the notes of a strategy's last state for each seed."""
    position = labels_of(outcome).index(strategy)
    return [read_last_state(outcome.state_files, position, seed).state.notes for seed in outcome.manifest.seeds]


def percent(shares: Floats | float, digits: int = 1) -> str:
    """Write the mean in per cent, as in ``84.1``."""
    return f"{100 * np.mean(shares):.{digits}f}"


def beside(share: Measurement) -> str:
    """Write a share in per cent, as ``measured (published)``."""
    if share.published is None:
        return percent(share.measured)
    return f"{percent(share.measured)} ({percent(share.published)})"


def interval(shares: Floats, signed: bool = False) -> str:
    """Write the mean over seeds with half its 95% interval, in points."""
    return with_interval(estimate(shares), METRICS["accuracy"], signed).replace("%", "")


def exceeds(first: Floats, second: Floats | float) -> bool:
    """Tell whether the first is the greater by a one-sided t test at 5%, paired by seed. One seed needs no test."""
    gap = estimate(first - second, confidence=0.9)
    return (gap.mean if gap.low is None else gap.low) > 0


def draw_curves(axes: Axes, curves: Curves, legend: bool = True) -> None:
    """Draw accuracies under their names."""
    lines = [plot_line(axes, *curve, position) for position, curve in enumerate(curves.values())]
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="y", color="#eeeeee")
    if legend and len(curves) > 1:
        axes.legend(lines, curves, fontsize=8)


def curve_panels(
    name: str, title: str, caption: str, panels: Mapping[str, Curves], axis: str = "step", share_y: bool = True
) -> Drawing:
    """Draw a panel of accuracies for each entry. If all panels have the same lines, they share one legend."""
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    line_names = [tuple(curves) for curves in panels.values()]
    shares_legend = len(set(line_names)) == 1
    figure = new_figure(0.6 + 2.6 * rows)
    grid = figure.subplots(rows, columns, sharey=share_y, squeeze=False)
    for axes, (heading, curves) in zip(grid.flat, panels.items(), strict=False):
        draw_curves(axes, curves, legend=not shares_legend)
        axes.set(title=heading, xlabel=axis)
        axes.locator_params(axis="x", integer=axis == "step")
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel("accuracy")
    legend = line_names[0]
    if shares_legend and len(legend) > 1:
        figure.legend(grid[0, 0].lines, legend, loc="outside upper left", ncols=min(len(legend), 6))
    return Drawing(name, title, caption, figure)
