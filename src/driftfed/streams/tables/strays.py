"""Stray rows: a few that are dated well after all the others, as a mistyped date would be.

A row of a later step closes all steps before it. So a stray may not, or the nights after it would have nowhere to go.
"""

import math

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags
from driftfed.streams.parsing.zones import DAY
from driftfed.streams.schema import Clock

_FEW = 0.5  # strays are fewer than this share of a usual tick's rows
_LONG_PAUSE = 1.5  # times the longest pause before it
_WEEK = 7  # ticks; a pause that ends in the very next step is long only if it is longer than this, too
_RECENT = 50  # ticks that show what is usual
_DAYS_IN_MONTH = 31


def find_strays(rows: pl.DataFrame, clock: Clock, usual_step_rows: float = 0.0) -> Flags:
    """Return whether each row comes after a pause that is unusually long, with few others.

    Time is counted in ticks: days, or steps if those are shorter. ``usual_step_rows`` is known from earlier steps.
    If the rows have a ``count``, each stands for so many.
    """
    if clock.unit == "rows" or not rows.height:
        return np.zeros(rows.height, np.bool_)
    steps = rows["step"].to_numpy()
    step_days = clock.length * _DAYS_IN_MONTH if clock.unit == "months" else clock.length / DAY
    is_daily = clock.unit != "values" and step_days > 1
    ticks_per_step = math.ceil(step_days) if is_daily else 1
    ticks = rows["time"].to_numpy() // DAY if is_daily else steps
    distinct, first_rows, places = np.unique(ticks, return_index=True, return_inverse=True)
    counts = np.bincount(places, rows["count"] if "count" in rows.columns else None)

    cut = None
    for position in range(len(distinct) - 1, max(len(distinct) - _RECENT, 0), -1):
        before = slice(max(position - _RECENT, 0), position)
        usual_rows = max(float(np.median(counts[before])), usual_step_rows / ticks_per_step)
        if counts[position:].sum() >= _FEW * usual_rows:
            continue
        pauses = np.diff(distinct[before])
        usual_pause = pauses.max() if len(pauses) else ticks_per_step
        pause = distinct[position] - distinct[position - 1]
        steps_ahead = steps[first_rows[position]] - steps[first_rows[position - 1]]
        if pause > _LONG_PAUSE * usual_pause and (steps_ahead > 1 or (steps_ahead == 1 and pause > _WEEK)):
            cut = distinct[position]
    return np.zeros(rows.height, np.bool_) if cut is None else ticks >= cut
