"""Accuracy over time."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from driftfed._support.arrays import Floats
from driftfed.errors import counted
from driftfed.report.drawing import COLOURS, GREY, Drawing, bin_width, new_figure, short, time_axis
from driftfed.store.outcome import Outcome
from driftfed.tasks.classification.metrics import share_correct

MOST_POINTS = 250
_DASHES = ("-", "--", ":", "-.")


def curve(scores: pl.DataFrame, width: int = 1) -> tuple[Floats, Floats]:
    """The middle of each span of steps, and the accuracy over all its rows."""
    spans = scores.group_by(span=pl.col("step") // width).agg(
        at=(pl.col("step").min() + pl.col("step").max()) / 2, accuracy=share_correct()
    )
    at, accuracy = spans.sort("span").select("at", "accuracy").to_numpy().T
    return at, accuracy


def plot_line(axes: Axes, at: Floats, values: Floats, position: int) -> Line2D:
    """Draw the line of this position in a list. Earlier ones lie on top."""
    colour, dashes = COLOURS[position % len(COLOURS)], _DASHES[position // len(COLOURS) % len(_DASHES)]
    marker = "o" if len(at) <= 25 else ""
    return axes.plot(at, values, color=colour, ls=dashes, lw=1.3, marker=marker, ms=3, zorder=3 - position / 1000)[0]


def accuracy_over_time(outcome: Outcome, labels: Sequence[str], best: str) -> Drawing:
    """Each strategy's accuracy, and beneath it the gap to the best."""
    schema, scores = outcome.manifest.stream, outcome.tables["scores"]
    width = bin_width(schema.steps - schema.warm_up, MOST_POINTS)
    curves = {label: curve(scores.filter(strategy=label), width) for label in labels}
    figure = new_figure(5.2 if len(labels) > 1 else 3.4)
    panels = figure.subplots(1 + (len(labels) > 1), sharex=True, squeeze=False, height_ratios=[3, 2][: len(labels)])[
        :, 0
    ]
    lines = [plot_line(panels[0], *curves[label], position) for position, label in enumerate(labels)]
    lines += panels[0].plot(*curve(outcome.task.baseline(outcome.tables).scores, width), color=GREY, lw=1.2, ls="--")
    panels[0].set_ylabel("accuracy")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    for panel in panels[1:]:
        for position, (at, accuracy) in enumerate(curves.values()):
            plot_line(panel, at, 100 * np.subtract(accuracy, curves[best][1]), position)
        panel.set_ylabel(f"points against {short(best, 16)}")
    for panel in panels:
        panel.grid(axis="y", color="#eeeeee")
    time_axis(panels[-1], schema)
    panels[-1].set_xlabel("step")
    figure.legend(
        lines,
        [*map(short, labels), outcome.task.baseline(outcome.tables).legend],
        loc="outside upper left",
        ncols=min(4 + (len(lines) <= 6) * 2, len(lines)),
    )
    span = "Each point is one step" if width == 1 else f"Each point covers {counted(width, 'step')}"
    caption = f"{span}, over all clients and seeds. Every sample is scored before anything trains on it."
    return Drawing("accuracy-over-time", "Accuracy over time", caption, figure)
