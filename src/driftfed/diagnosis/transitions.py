"""From a client's change points to its transitions. A slow change shows as several points, which are joined here."""

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.change_points import find_change_points
from driftfed.diagnosis.numerics import TINY
from driftfed.diagnosis.series import TermSeries, Windows
from driftfed.diagnosis.summaries import CellRange
from driftfed.diagnosis.timing import SeriesWindows, Transition, best_timing, windows_around

# A segment is a stage of a slow change if it has a trend that is both significant and large...
_TREND_DEVIATIONS = 2.5
_LEAST_TREND = 0.15  # as a share of the way from the old concept to the new
# ...or if it is short, and lies on the way between its neighbours.
_LONGEST_STAGE = 0.15  # as a share of the series
_LEAST_STRAIGHTNESS = 0.75

_LONGEST_PAUSE = 0.25  # between two pieces of one slow change, as a share of the longer piece
_REFINEMENTS = 3  # a new timing changes the windows of the neighbouring transitions


def find_transitions(series: TermSeries) -> list[Transition]:
    """Return one client's transitions in order of time."""
    transitions = _join_stages(series, find_change_points(series))
    for _ in range(_REFINEMENTS):
        for i in range(len(transitions)):
            windows, _ = series.focus(windows_around(series, transitions)[i])
            transitions[i] = best_timing([SeriesWindows(series, windows)], guess=transitions[i])
        join_pieces(series, transitions)
    return transitions


def join_pieces(series: TermSeries, transitions: list[Transition]) -> None:
    """Join the neighbouring transitions that are pieces of one slow change."""
    for i in reversed(range(1, len(transitions))):
        if _continues_previous(series, transitions, i):
            transitions[i - 1 : i + 1] = [Transition(transitions[i - 1].step, transitions[i].last)]


def straightness(series: TermSeries, before: CellRange, between: CellRange, after: CellRange) -> float:
    """Return the cosine between the move from ``before`` to ``between`` and the move from there to ``after``.

    It is taken over the terms that clearly move. Each product is corrected for what noise adds to it on average, and
    each term is weighted by its precision.
    """
    old, middle, new = (series.mean(*cells) for cells in (before, between, after))
    terms = series.leading_terms(series.move(*before, *between)) | series.leading_terms(series.move(*between, *after))
    first_move = middle.value - old.value
    second_move = new.value - middle.value
    weights = terms / (old.variance + middle.variance + new.variance)
    first_square = float(weights @ (first_move**2 - old.variance - middle.variance))
    second_square = float(weights @ (second_move**2 - middle.variance - new.variance))
    product = float(weights @ (first_move * second_move + middle.variance))
    return product / max(first_square * second_square, TINY) ** 0.5


def _join_stages(series: TermSeries, change_points: list[int]) -> list[Transition]:
    """Make a transition of each change point, or extend the last one if the segment since then is a stage of it."""
    edges = [0, *change_points, len(series)]
    transitions: list[Transition] = []
    for i, point in enumerate(change_points, start=1):
        step = int(series.steps[point])
        if transitions and _is_stage(series, Windows(*edges[i - 2 : i + 2])):
            transitions[-1] = Transition(transitions[-1].step, step)
        else:
            transitions.append(Transition(step, step))
    return transitions


def _is_stage(series: TermSeries, windows: Windows) -> bool:
    """Say whether the segment between the windows is a stage of one slow change, and no concept of its own."""
    progress = series.progress(windows)
    segment = slice(windows.stop - windows.start, windows.resume - windows.start)
    shares = progress.shares[segment]
    precisions = progress.precisions[segment]
    if not 0 < np.average(shares, weights=precisions) < 1:
        return False
    if _is_rising(shares, precisions):
        return True
    is_short = windows.between.length <= _LONGEST_STAGE * len(series)
    return is_short and straightness(series, windows.before, windows.between, windows.after) > _LEAST_STRAIGHTNESS


def _is_rising(shares: Floats, precisions: Floats) -> bool:
    """Say whether the weighted least-squares slope of the shares over time is significant and large."""
    positions = np.arange(len(shares))
    times = positions - np.average(positions, weights=precisions)
    covariation = (precisions * times) @ shares
    slope_precision = max(float(precisions @ times**2), TINY)
    is_significant = covariation > _TREND_DEVIATIONS * np.sqrt(slope_precision)
    return bool(is_significant and covariation / slope_precision * len(shares) > _LEAST_TREND)


def _continues_previous(series: TermSeries, transitions: list[Transition], i: int) -> bool:
    """Say whether transition ``i`` follows closely on the one before, and carries its move further."""
    first, second = transitions[i - 1 : i + 1]
    if second.step - first.last > _LONGEST_PAUSE * max(first.duration, second.duration):
        return False
    around_first, around_second = windows_around(series, transitions)[i - 1 : i + 1]
    whole = series.move(*around_first.before, *around_second.after)
    terms = series.leading_terms(whole)
    direction = whole.value[terms] / whole.variance[terms]
    return all(series.move(*windows).value[terms] @ direction > 0 for windows in (around_first, around_second))
