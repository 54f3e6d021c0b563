"""Where and when the detectors fired."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.colors import ListedColormap

from driftfed.report.drawing import COLOURS, INK, Drawing
from driftfed.report.maps import MOST_PANELS, Grid
from driftfed.report.numbers import NOTHING
from driftfed.report.tables import TextTable
from driftfed.store.outcome import Outcome

_PALE = "#cfe0f0"
_COLUMNS = {"alarms": "alarms", "changes": "true changes", "misses": "missed"}
_COLUMNS |= {"delay": "delay in steps", "false_alarms": "false alarms"}


def alarm_table(outcome: Outcome) -> TextTable:
    """Alarms in an average run and, where the truth is known, how good they were."""
    columns = list(_COLUMNS)[: None if outcome.manifest.stream.has_truth else 1]
    means = outcome.detection.group_by("strategy", "where", maintain_order=True).agg(pl.col(columns).mean())
    rows = [
        [label, where, *(NOTHING if value is None else f"{value:,.1f}".removesuffix(".0") for value in values)]
        for label, where, *values in means.iter_rows()
    ]
    return TextTable(["strategy", "detector at", *(_COLUMNS[name] for name in columns)], rows, names=2)


def alarm_map(outcome: Outcome, labels: Sequence[str]) -> Drawing:
    """The first seed's alarms by client and step, over the true changes, with the server's above."""
    schema, seed, shown = outcome.manifest.stream, outcome.manifest.seeds[0], labels[:MOST_PANELS]
    grid = Grid(schema, schema.clients, 0)
    spans = outcome.tables["changes"].select("client", step=pl.int_ranges("step", pl.col("last") + 1))
    truth = grid.image(spans.explode("step", empty_as_null=False), pl.lit(0.0))
    alarms = {label: outcome.tables["alarms"].filter(strategy=label, seed=seed) for label in shown}
    images = {label: np.fmax(truth, grid.image(own.drop_nulls("client"), pl.lit(1.0))) for label, own in alarms.items()}
    figure, _ = grid.draw(images, cmap=ListedColormap([_PALE, COLOURS[1]]), vmin=0, vmax=1)
    for axes, own in zip(figure.axes, alarms.values(), strict=True):
        steps = own.filter(pl.col("client").is_null())["step"].unique()
        look: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False, "zorder": 3}
        axes.scatter(steps, np.ones(len(steps)), s=14, marker="v", color=INK, linewidths=0, **look)
        axes.set_facecolor("#f7f7f7")
    caption = f"Alarms of {outcome.manifest.detector} with seed {seed}: red at a client, and a triangle at the server."
    caption += " Pale blue is a true change." * schema.has_truth + grid.note
    return Drawing("alarm-map", "Alarms", caption, figure)
