"""What all studies read from their outcomes, and how they write it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from driftfed._support.arrays import Floats
from driftfed.metrics.ranking import estimate
from driftfed.report.curves import plot_line
from driftfed.report.drawing import Drawing, new_figure
from driftfed.report.numbers import with_interval
from driftfed.store.outcome import Outcome
from driftfed.store.state_files import read_last_state
from driftfed.studies.study import Row
from driftfed.tasks.classification.metrics import METRICS, share_correct

Curve = tuple[Floats, Floats]
Curves = Mapping[str, Curve]


def values(outcome: Outcome, strategy: str, metric: str = "accuracy") -> Floats:
    """A strategy's metric, for each seed."""
    return outcome.by_seed.filter(strategy=strategy)[metric].to_numpy()


def accuracy(outcome: Outcome, *chosen: pl.Expr, **equal: Any) -> Floats:
    """For each seed, the accuracy over the scores that meet these conditions."""
    scores = outcome.tables["scores"].filter(True, *chosen, **equal)
    return scores.group_by("seed").agg(accuracy=share_correct()).sort("seed")["accuracy"].to_numpy()


def last_notes(outcome: Outcome, strategy: str) -> list[dict[str, Any]]:
    """The notes of a strategy's last state, for each seed."""
    position = [spec.label for spec in outcome.manifest.strategies].index(strategy)
    return [read_last_state(outcome.state_files, position, seed).state.notes for seed in outcome.manifest.seeds]


def percent(shares: Floats | float, digits: int = 1) -> str:
    """The mean, as in ``84.1``."""
    return f"{100 * np.mean(shares):.{digits}f}"


def beside(row: Row) -> str:
    """A share in per cent, as ``measured (published)``."""
    return percent(row.measured) + ("" if row.published is None else f" ({percent(row.published)})")


def interval(shares: Floats, signed: bool = False) -> str:
    """The mean over seeds with half its 95% interval, in points."""
    return with_interval(estimate(shares), METRICS["accuracy"], signed).replace("%", "")


def exceeds(first: Floats, second: Floats | float) -> bool:
    """Whether the first is the greater by a one-sided t test at 5%, paired by seed. One seed is taken at its word."""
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
    """A figure with a panel of accuracies for each entry. Panels with the same lines share one legend."""
    columns = len(panels) if len(panels) < 4 else 2 if len(panels) == 4 else 3
    rows = -(-len(panels) // columns)
    figure, names = new_figure(0.6 + 2.6 * rows), {tuple(curves) for curves in panels.values()}
    grid = figure.subplots(rows, columns, sharey=share_y, squeeze=False)
    for axes, (heading, curves) in zip(grid.flat, panels.items(), strict=False):
        draw_curves(axes, curves, legend=len(names) > 1)
        axes.set(title=heading, xlabel=axis)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel("accuracy")
    if len(names) == 1 and len(shared := names.pop()) > 1:
        figure.legend(grid[0, 0].lines, shared, loc="outside upper left", ncols=min(len(shared), 6))
    return Drawing(name, title, caption, figure)
