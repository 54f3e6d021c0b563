"""The points at which the mean of a series changes.

The search is a binary segmentation that splits by the narrowest window to show a change, since that is the least
likely to hold two. The idea is from Baranowski, Chen and Fryzlewicz (2019), "Narrowest-over-threshold detection of
multiple change points and change-point-like features". The points are then moved to their best places and pruned.

The series has a group of statistics for each form of drift in `FORMS`. `REAL` is the group for real drift, which is a
change in P(y | x).
"""

import numpy as np
from scipy.special import chdtri

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.clients.basis import FORMS, REAL
from driftfed.diagnosis.series import Positions, ScoreSeries

_LONG_SERIES = 40  # from this many cells on, a segment needs two cells, so that one odd cell is no concept
_TESTS_PER_CELL = 2  # windows of different widths overlap, so the Bonferroni correction counts them as this many
_REFINEMENTS = 2  # removing a point changes the best places of its neighbours


def find_change_points(series: ScoreSeries, false_alarm_rate: float) -> list[int]:
    """Return the positions of the cells that start a new segment.

    ``false_alarm_rate`` is the nominal chance of any false point in this series.
    """
    search = _ChangePointSearch(series, false_alarm_rate)
    edges = search.segment()
    for _ in range(_REFINEMENTS):
        search.relocate(edges)
        search.prune(edges)
    return edges[1:-1]


class _ChangePointSearch:
    """The steps of the search. Its *edges* are the change points, with 0 before them and the series' length after."""

    def __init__(self, series: ScoreSeries, false_alarm_rate: float) -> None:
        tests = len(FORMS) * _TESTS_PER_CELL * len(series)
        self._series = series
        self._critical_values = chdtri(series.degrees_of_freedom, false_alarm_rate / tests)
        self._shortest_segment = 2 if len(series) >= _LONG_SERIES else 1
        self._confirmed: dict[tuple[int, int, int], float] = {}

    def segment(self) -> list[int]:
        """Split the series until no segment shows a change, and return the edges."""
        edges = [0, len(self._series)]
        unsearched = [(0, len(self._series))]
        while unsearched:
            start, end = unsearched.pop()
            split = self._narrowest_significant_split(start, end)
            if split is not None:
                edges.append(split)
                unsearched += [(start, split), (split, end)]
        return sorted(edges)

    def relocate(self, edges: list[int]) -> None:
        """Move each change point to the best split of all the cells between its neighbours."""
        for i in range(1, len(edges) - 1):
            splits = self._possible_splits(edges[i - 1], edges[i + 1])
            strengths = self._strength(np.full_like(splits, edges[i - 1]), splits, np.full_like(splits, edges[i + 1]))
            edges[i] = int(splits[strengths.argmax()])

    def prune(self, edges: list[int]) -> None:
        """Remove the weakest change point until all that are left are significant (backward elimination)."""
        while len(edges) > 2:
            strengths = [self._confirmed_strength(*edges[i - 1 : i + 2]) for i in range(1, len(edges) - 1)]
            weakest = min(strengths)
            if weakest > 1:
                return
            del edges[1 + strengths.index(weakest)]

    def _possible_splits(self, start: int, end: int) -> Ints:
        return np.arange(start + self._shortest_segment, end - self._shortest_segment + 1)

    def _narrowest_significant_split(self, start: int, end: int) -> int | None:
        """Scan the cells with windows of doubling width, and return the best split of the first to show a change."""
        splits = self._possible_splits(start, end)
        if not len(splits):
            return None
        for doublings in range((end - start).bit_length()):
            width = self._shortest_segment * 2**doublings
            strengths = self._strength(np.maximum(splits - width, start), splits, np.minimum(splits + width, end))
            if strengths.max() > 1:
                return int(splits[strengths.argmax()])
        return None

    def _strongest_form(self, statistics: Floats) -> Floats:
        """Return the strongest form's statistic, on a scale where 0 is its expectation and 1 its critical value."""
        expected = self._series.degrees_of_freedom
        return ((statistics - expected) / (self._critical_values - expected)).max(axis=-1)

    def _strength(self, start: Positions, split: Positions, end: Positions) -> Floats:
        """Return the evidence for a change at each split. Above 1 it is significant."""
        return self._strongest_form(self._series.chi_squared(start, split, split, end))

    def _confirmed_strength(self, start: int, split: int, end: int) -> float:
        """Return the evidence for a change, counting real drift only as far as Chow's test confirms it.

        Its statistics are gradients of the likelihood of one linear model for all time. Where that model is wrong, a
        move of the inputs alone also moves them.
        """
        if (start, split, end) not in self._confirmed:
            statistics = self._series.chi_squared(start, split, split, end)
            statistics[REAL] = min(statistics[REAL], self._series.chow_statistic(start, split, end))
            self._confirmed[start, split, end] = float(self._strongest_form(statistics))
        return self._confirmed[start, split, end]
