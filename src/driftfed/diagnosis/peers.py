"""Groups of clients that go from alike concepts to alike concepts at one time, and so can be judged together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats
from driftfed.diagnosis.series import TermSeries, Windows
from driftfed.diagnosis.summaries import CellSummaries
from driftfed.diagnosis.timelines import ClientTimeline
from driftfed.diagnosis.timing import Transition

_MOST_COMPARED = 1000  # clients are compared in pairs, so they are taken in batches of this size
_MOST_COSINE_DISTANCE = 0.3  # one minus the cosine, up to which two vectors of one length are alike
_NOISE_DEVIATIONS = 3  # by which a squared distance may exceed what noise gives on average


class ClientTransition(NamedTuple):
    """One client's part in a transition."""

    client: int
    timeline: ClientTimeline
    transition: Transition
    windows: Windows

    @property
    def series(self) -> TermSeries:
        return self.timeline.series


def peer_groups(
    timelines: Mapping[int, ClientTimeline], summaries: Mapping[int, CellSummaries], term_variances: Floats
) -> Iterator[list[ClientTransition]]:
    """Yield each group of clients that make one transition alike. Every client's transition is in exactly one."""
    by_timing = defaultdict(list)
    for client, timeline in timelines.items():
        for transition, windows in zip(timeline.transitions, timeline.windows(), strict=True):
            by_timing[transition].append(ClientTransition(client, timeline, transition, windows))
    for members in by_timing.values():
        for start in range(0, len(members), _MOST_COMPARED):
            batch = members[start : start + _MOST_COMPARED]
            for group in _greedy_clusters(_alike_pairs(batch, summaries, term_variances)):
                yield [batch[i] for i in group]


def _alike_pairs(
    members: Sequence[ClientTransition], summaries: Mapping[int, CellSummaries], term_variances: Floats
) -> Flags:
    """Flag each pair of clients that start from about the same mean terms and make about the same move."""
    old = np.array([summaries[each.client].concept_means(each.windows.before) for each in members])
    new = np.array([summaries[each.client].concept_means(each.windows.after) for each in members])
    old_counts = np.array([summaries[each.client].sample_count(each.windows.before) for each in members])
    new_counts = np.array([summaries[each.client].sample_count(each.windows.after) for each in members])
    vectors = np.hstack([new - old, old - old.mean(axis=0)])
    noise = term_variances.sum() * (2 / old_counts + 1 / new_counts)  # in each squared length; ``old`` enters twice

    products = vectors @ vectors.T
    pair_squares = np.diag(products)[:, None] + np.diag(products)
    pair_noise = noise[:, None] + noise
    squared_distances = pair_squares - 2 * products
    terms = old.shape[1]
    noise_allowance = pair_noise * (1 + _NOISE_DEVIATIONS * np.sqrt(2 / terms))  # as for a chi-squared variable
    return squared_distances < noise_allowance + _MOST_COSINE_DISTANCE * (pair_squares - pair_noise).clip(0)


def _greedy_clusters(are_alike: Flags) -> Iterator[list[int]]:
    """Yield the item with the most neighbours along with them, and repeat that with the items that are left."""
    is_left = np.ones(len(are_alike), np.bool_)
    while is_left.any():
        neighbour_counts = np.where(is_left, are_alike @ is_left.astype(float), -1)
        cluster = np.flatnonzero(are_alike[neighbour_counts.argmax()] & is_left)
        is_left[cluster] = False
        yield cluster.tolist()
