"""Seasons in which a number rises far above its usual peak, such as a severe winter of influenza.

Waves come at another time each year, so the terms vary too much in season for one wave to stand out. Its height does.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.ndimage import median_filter

from driftfed.diagnosis.series import CLEAR_MOVE
from driftfed.diagnosis.summaries import CellSummaries
from driftfed.diagnosis.timelines import ClientTimeline
from driftfed.diagnosis.timing import Transition

LABEL = 0  # the position of a number's level among the terms

_LEAST_CYCLES = 3
_LEAST_COVERED = 0.6  # of a cycle's steps, for its peak to be known
_LEAST_RATIO = 1.5  # of a peak's height above the usual trough, to the median of the other peaks'
_LEAST_DEVIATIONS = 6.0  # of one cell, by which it exceeds that median
_LEAST_CELLS = 3
_MEDIAN_CELLS = 3
_MARGIN = 4  # steps on either side of a wave


def add_unusual_peaks(
    timelines: Mapping[int, ClientTimeline], summaries: Mapping[int, CellSummaries], period: float
) -> set[tuple[int, Transition]]:
    """Add a transition where a client rises above its usual peak, and one where it falls back. Return the former."""
    starts = set()
    for client, timeline in timelines.items():
        series = timeline.series
        whole = range(series.steps[-1] + 1)
        if any(abs(series.move(*windows).z[LABEL]) > 2 * CLEAR_MOVE for windows in timeline.windows()):
            continue  # Its level has changed, so its peaks cannot be compared.
        for first, stop in _unusual_waves(summaries[client], period):
            start, end = (Transition(step, step) for step in (first, stop))
            # Whatever else has been found within the wave is a part of it.
            timeline.transitions[:] = [
                each for each in timeline.transitions if each.last < first - _MARGIN or stop + _MARGIN < each.step
            ]
            if timeline.windows_for(start, whole):
                starts.add((client, start))
                timeline.add(start)
                if timeline.windows_for(end, whole):
                    timeline.add(end)
    return starts


def _unusual_waves(cells: CellSummaries, period: float) -> Iterator[tuple[int, int]]:
    """Yield the first step of each unusual wave above the usual peak, and the step after its last."""
    steps = cells.steps
    values = median_filter(cells.actual, _MEDIAN_CELLS, mode="nearest")
    wave = (values - values.mean()) @ np.exp(2j * np.pi * steps / period)
    cycles = np.floor(steps / period - np.angle(wave) / (2 * np.pi) + 0.5)  # Each begins at a trough.
    numbers, sizes = np.unique(cycles, return_counts=True)
    whole = [np.flatnonzero(cycles == number) for number in numbers[sizes >= _LEAST_COVERED * period]]
    if len(whole) < _LEAST_CYCLES:
        return
    peaks = np.array([values[cycle].max() for cycle in whole])
    trough = np.median([values[cycle].min() for cycle in whole])
    deviation = np.median(np.abs(np.diff(cells.actual)))
    for number, cycle in enumerate(whole):
        usual = np.median(np.delete(peaks, number))
        if peaks[number] - usual > max((_LEAST_RATIO - 1) * (usual - trough), _LEAST_DEVIATIONS * deviation):
            above = cycle[values[cycle] > usual]
            is_wave = values[cycle[0]] < usual and values[cycle[-1]] < usual
            if is_wave and len(above) >= _LEAST_CELLS:
                yield int(steps[above[0]]), int(steps[above[-1] + 1])
