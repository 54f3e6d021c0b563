"""The segments between transitions, clustered into concepts by their mean terms."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.summaries import CellRange, CellSummaries
from driftfed.diagnosis.timelines import ClientTimeline

_TOLERANCE_SHARE = 0.1  # segments are one concept if their squared distance is below this share of a median change's
_TOLERANCE_WITHOUT_CHANGES = 0.02  # the squared distance that is used if there is no change to compare with
_NOISE_DEVIATIONS = 4  # by which a squared distance may exceed what noise gives on average
_UNASSIGNED = -1


class ConceptSegment(NamedTuple):
    """The steps from ``first`` to ``last``, both included, during which a client follows one concept."""

    client: int
    first: int
    last: int
    concept: int


def find_concepts(
    timelines: Mapping[int, ClientTimeline], summaries: Mapping[int, CellSummaries], term_variances: Floats
) -> dict[int, list[ConceptSegment]]:
    """Return each client's segments in order of time. It has one more of them than it has transitions."""
    ranges = [(client, cells) for client, timeline in timelines.items() for cells in _settled_ranges(timeline)]
    means = np.array([summaries[client].concept_means(cells) for client, cells in ranges])
    sizes = np.array([summaries[client].sample_count(cells) for client, cells in ranges])
    after_changes = np.flatnonzero([cells.start > 0 for _, cells in ranges])
    concepts = _leader_clusters(means, sizes, term_variances, _tolerance(means, after_changes))
    _separate_neighbours(concepts, after_changes)

    segments: dict[int, list[ConceptSegment]] = {client: [] for client in timelines}
    for (client, cells), concept in zip(ranges, concepts.tolist(), strict=True):
        steps = summaries[client].steps
        segments[client].append(ConceptSegment(client, int(steps[cells.start]), int(steps[cells.stop - 1]), concept))
    return segments


def _settled_ranges(timeline: ClientTimeline) -> list[CellRange]:
    """Return the ranges of a client's cells that are not in transition."""
    windows = timeline.windows()
    if not windows:
        return [CellRange(0, len(timeline.series))]
    return [windows[0].before, *(each.after for each in windows)]


def _tolerance(means: Floats, after_changes: Ints) -> float:
    """Return the squared distance, apart from noise, within which two segments are one concept."""
    if not len(after_changes):
        return _TOLERANCE_WITHOUT_CHANGES
    squared_moves = np.square(means[after_changes] - means[after_changes - 1]).sum(axis=1)
    return _TOLERANCE_SHARE * float(np.median(squared_moves))


def _leader_clusters(means: Floats, sizes: Ints, term_variances: Floats, tolerance: float) -> Ints:
    """Return a concept for each segment, by the leader algorithm (Hartigan, 1975, "Clustering algorithms").

    The largest segment that is left starts a concept, and takes all that are as near as noise and tolerance allow.
    With term variances v, noise adds to a squared distance a multiple of a variable with mean sum(v) and variance
    2 sum(v^2).
    """
    noise_bound = term_variances.sum() + _NOISE_DEVIATIONS * np.sqrt(2 * term_variances @ term_variances)
    concepts = np.full(len(means), _UNASSIGNED)
    for leader in np.argsort(-sizes, kind="stable").tolist():
        if concepts[leader] == _UNASSIGNED:
            squared_distances = np.square(means - means[leader]).sum(axis=1)
            is_near = squared_distances < tolerance + noise_bound * (1 / sizes + 1 / sizes[leader])
            concepts[is_near & (concepts == _UNASSIGNED)] = concepts.max() + 1
    return concepts


def _separate_neighbours(concepts: Ints, after_changes: Ints) -> None:
    """Give a new concept to each segment that shares one with the segment before, since a change lies between them."""
    for segment in after_changes.tolist():
        if concepts[segment] == concepts[segment - 1]:
            concepts[segment] = concepts.max() + 1
