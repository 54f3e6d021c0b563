"""Where and when the detectors fired."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from driftfed.report.drawing import COLOURS, INK, Drawing
from driftfed.report.maps import MOST_PANELS, Grid
from driftfed.report.numbers import NOTHING
from driftfed.report.tables import TextTable
from driftfed.store.outcome import Outcome

_PALE_BLUE = "#cfe0f0"
_RED = COLOURS[1]
_BACKGROUND = "#f7f7f7"
# These are the values of a pixel. The larger one hides the other.
_CHANGE = 0.0
_ALARM = 1.0
_HEADINGS = {
    "alarms": "alarms",
    "changes": "true changes",
    "misses": "missed",
    "delay": "delay in steps",
    "false_alarms": "false alarms",
}


def alarm_table(outcome: Outcome) -> TextTable:
    """Return a table of the alarms in an average run and, where the truth is known, of how good they were."""
    columns = list(_HEADINGS) if outcome.manifest.stream.has_truth else ["alarms"]
    means = outcome.detection.group_by("strategy", "where", maintain_order=True).agg(pl.col(columns).mean())
    rows = [[label, where, *map(_mean_count, counts)] for label, where, *counts in means.iter_rows()]
    return TextTable(["strategy", "detector at", *(_HEADINGS[name] for name in columns)], rows, names=2)


def _mean_count(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.1f}".removesuffix(".0")


def alarm_map(outcome: Outcome, labels: Sequence[str]) -> Drawing:
    """Draw the first seed's alarms by client and step, over the true changes, with the server's above."""
    schema = outcome.manifest.stream
    seed = outcome.manifest.seeds[0]
    grid = Grid(schema, schema.clients, first_step=0)
    spans = outcome.tables["changes"].select("client", step=pl.int_ranges("step", pl.col("last") + 1))
    changes = grid.image(spans.explode("step", empty_as_null=False), pl.lit(_CHANGE))

    runs = {label: outcome.tables["alarms"].filter(strategy=label, seed=seed) for label in labels[:MOST_PANELS]}
    images = {
        label: np.fmax(changes, grid.image(alarms.drop_nulls("client"), pl.lit(_ALARM)))
        for label, alarms in runs.items()
    }
    figure = grid.draw(images, labels, cmap=ListedColormap([_PALE_BLUE, _RED]), vmin=_CHANGE, vmax=_ALARM).figure
    for axes, alarms in zip(figure.axes, runs.values(), strict=True):
        _mark_server_alarms(axes, alarms)
        axes.set_facecolor(_BACKGROUND)

    caption = f"Alarms of {outcome.manifest.detector} with seed {seed}: red at a client, and a triangle at the server."
    if schema.has_truth:
        caption += " Pale blue is a true change."
    return Drawing("alarm-map", "Alarms", caption + grid.note, figure)


def _mark_server_alarms(axes: Axes, alarms: pl.DataFrame) -> None:
    """Put a triangle on the panel's top edge at each step with an alarm that belongs to no client."""
    steps = alarms.filter(pl.col("client").is_null())["step"].unique()
    axes.scatter(
        steps,
        np.ones(len(steps)),
        transform=axes.get_xaxis_transform(),
        s=14,
        marker="v",
        color=INK,
        linewidths=0,
        clip_on=False,
        zorder=3,
    )
