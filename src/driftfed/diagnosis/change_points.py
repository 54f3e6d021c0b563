"""The points at which the mean of a series changes.

The search is a binary segmentation that splits by the narrowest window to show a change, since that is the least
likely to hold two. The idea is from Baranowski, Chen and Fryzlewicz (2019), "Narrowest-over-threshold detection of
multiple change points and change-point-like features". The points are then moved to their best places and pruned.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from driftfed._support.arrays import Ints
from driftfed.diagnosis.series import LONG_SEGMENT, LONG_SERIES, STILL_SIGNIFICANT, TermSeries, Windows

_REFINEMENTS = 2  # Removing a point changes the best places of its neighbours.


def find_change_points(series: TermSeries) -> list[int]:
    """Return the positions of the cells that start a new segment."""
    edges = [0, len(series)]
    unsearched = [(0, len(series))]
    while unsearched:
        start, end = unsearched.pop()
        split = _narrowest_significant_split(series, start, end)
        if split is not None:
            edges.append(split)
            unsearched += [(start, split), (split, end)]
    edges.sort()
    for _ in range(_REFINEMENTS):
        for i in range(1, len(edges) - 1):
            edges[i] = _best_split(series, series.focus(Windows(edges[i - 1], edges[i], edges[i], edges[i + 1]))[0])
        _prune(series, edges)
    return edges[1:-1]


def _scans(series: TermSeries, start: int, end: int) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Yield the starts, splits and ends of pairs of windows within some cells, for doubling widths."""
    shortest = _shortest_segment(series)
    splits = np.arange(start + shortest, end - shortest + 1)
    if len(splits):
        for doublings in range(((end - start) // shortest).bit_length()):
            width = shortest * 2**doublings
            yield np.maximum(splits - width, start), splits, np.minimum(splits + width, end)


def _shortest_segment(series: TermSeries) -> int:
    return LONG_SEGMENT if len(series) >= LONG_SERIES else 1


def _narrowest_significant_split(series: TermSeries, start: int, end: int) -> int | None:
    """Return the best split by the first width to show a change."""
    for starts, splits, ends in _scans(series, start, end):
        strengths = series.strength(starts, splits, splits, ends)
        best = strengths.argmax()
        if strengths[best] > 1:
            return _best_split(series, Windows(*map(int, (starts[best], splits[best], splits[best], ends[best]))))
    return None


def _best_split(series: TermSeries, windows: Windows) -> int:
    """Return the split of the windows' cells that fits their progress best, by least squares."""
    shares, precisions = series.progress(windows)
    before = precisions.cumsum()[:-1]
    centred_sums = (precisions * (shares - np.average(shares, weights=precisions))).cumsum()[:-1]
    explained = -centred_sums * np.abs(centred_sums) / (before * precisions[::-1].cumsum()[-2::-1])
    margin = min(_shortest_segment(series), windows.before.length, windows.after.length) - 1
    return windows.start + 1 + margin + int(explained[margin : len(explained) - margin].argmax())


def _prune(series: TermSeries, edges: list[int]) -> None:
    """Remove the weakest change point until all that are left are significant (backward elimination)."""

    @cache
    def strength(start: int, split: int, end: int) -> float:
        return series.focus(Windows(start, split, split, end))[1]

    while len(edges) > 2:
        strengths = [strength(*edges[i - 1 : i + 2]) for i in range(1, len(edges) - 1)]
        if min(strengths) > STILL_SIGNIFICANT:
            return
        del edges[1 + strengths.index(min(strengths))]
