"""What clients gain from each other: transitions too small for one of them to see, and a common timing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats
from driftfed.diagnosis.numerics import TINY, evenly_spaced
from driftfed.diagnosis.series import ScoreSeries, Windows
from driftfed.diagnosis.timing import (
    CLEARLY_BETTER_FIT,
    SHORTEST_SLOW,
    SeriesWindows,
    Transition,
    best_timing,
    ramp_misfits,
    windows_around,
)

_TIMING_TOLERANCE = 2  # transitions that are at most so many steps apart may be the same one
_GROUP_DEVIATIONS = 4  # the z-score that the clients who missed a transition must reach together
_CLIENT_DEVIATIONS = 2  # a client is given the transition if its z-score falls short of the expected by less
_MOST_CLIENTS_FOR_TIMING = 50  # bounds the cost of fitting one common timing


class ClientTimeline(NamedTuple):
    """One client's series and its transitions in order of time. This module edits that list in place."""

    series: ScoreSeries
    transitions: list[Transition]

    def windows(self) -> list[Windows]:
        """Return the windows around each transition."""
        return windows_around(self.series, self.transitions)


def share_transitions(clients: Sequence[ClientTimeline], pooled: ClientTimeline) -> None:
    """Revise each client's transitions in the light of those in the pooled cells."""
    abrupt_steps = [transition.step for transition in pooled.transitions if transition.duration == 0]
    for client in clients:
        client.transitions[:] = [each for each in client.transitions if not _blurs_several(each, abrupt_steps)]
    steps = pooled.series.steps
    for transition, windows in zip(pooled.transitions, pooled.windows(), strict=True):
        _add_where_missed(clients, transition, range(steps[windows.start], steps[windows.end - 1] + 1))
    _align_timings(clients)


def _overlap(first: Transition, second: Transition) -> bool:
    return first.step <= second.last + _TIMING_TOLERANCE and second.step <= first.last + _TIMING_TOLERANCE


def _blurs_several(transition: Transition, abrupt_steps: Sequence[int]) -> bool:
    """Say whether what looks like one slow transition to a client is several abrupt ones in the pooled cells."""
    covered = sum(_overlap(transition, Transition(step, step)) for step in abrupt_steps)
    return transition.duration >= SHORTEST_SLOW and covered > 1


def _add_where_missed(clients: Sequence[ClientTimeline], shared: Transition, period: range) -> None:
    """Give a pooled transition to the clients that make it too, though alone they could not tell.

    ``period`` holds the steps from the pooled transition before it to the one after.
    """
    candidates = []
    moves = []
    precisions = []
    for client in clients:
        windows = _windows_for(client, shared, period)
        if windows.before.length > 0 and windows.after.length > 0:
            old = client.series.mean(*windows.before)
            new = client.series.mean(*windows.after)
            candidates.append(client)
            moves.append(new.value - old.value)
            precisions.append(1 / (old.variance + new.variance))
    missed = np.array([not any(_overlap(each, shared) for each in client.transitions) for client in candidates])
    if len(candidates) < 2 or not missed.any():
        return
    for i in np.flatnonzero(_move_with_the_rest(np.array(moves), np.array(precisions), missed)):
        candidates[i].transitions.append(shared)
        candidates[i].transitions.sort()


def _windows_for(client: ClientTimeline, shared: Transition, period: range) -> Windows:
    """Return a client's windows around a pooled transition, within the period and short of its other transitions."""
    others = [each for each in client.transitions if not _overlap(each, shared)]
    start = max([period.start, *(each.last for each in others if each.last < shared.step)])
    end = min([period.stop, *(each.step for each in others if each.step > shared.last)])
    return Windows(*np.searchsorted(client.series.steps, [start, shared.step, shared.last, end]).tolist())


def _move_with_the_rest(moves: Floats, precisions: Floats, missed: Flags) -> Flags:
    """Flag those of the clients that missed a transition whose mean scores move as the other clients' do.

    Each client's move is projected on the precision-weighted sum of all the others' (a leave-one-out matched filter),
    so that its own noise is no evidence. The projections must be significant together. A client is then flagged if its
    z-score is nearer to the expected one than to zero, or not clearly below the expected one.
    """
    weighted_moves = moves * precisions
    others_moves = weighted_moves.sum(axis=0) - weighted_moves
    projections = (moves * others_moves * precisions).sum(axis=1)
    variances = (others_moves**2 * precisions).sum(axis=1).clip(TINY)

    total = projections[missed].sum()
    total_variance = variances[missed].sum()
    double_counting = 2 if missed.all() else 1  # the total then holds the product of each pair of clients twice
    if total < _GROUP_DEVIATIONS * np.sqrt(total_variance * double_counting):
        return np.zeros_like(missed)
    z_scores = projections / np.sqrt(variances)
    expected = total / total_variance * np.sqrt(variances)
    return missed & (z_scores > np.minimum(expected / 2, expected - _CLIENT_DEVIATIONS))


class _ListedTransition(NamedTuple):
    transition: Transition
    client: int
    position: int  # in that client's list


def _align_timings(clients: Sequence[ClientTimeline]) -> None:
    """Group the transitions that overlap in time, at most one from each client, and give each group one timing."""
    waiting = sorted(
        _ListedTransition(transition, number, position)
        for number, client in enumerate(clients)
        for position, transition in enumerate(client.transitions)
    )
    while waiting:
        earliest = waiting[0].transition
        # In reverse, so that each client's earliest overlapping transition is the one that stays.
        group = {entry.client: entry for entry in reversed(waiting) if _overlap(entry.transition, earliest)}
        waiting = [entry for entry in waiting if group.get(entry.client) != entry]
        if len({entry.transition for entry in group.values()}) > 1:
            _adopt_common_timing(clients, list(group.values()))


def _adopt_common_timing(clients: Sequence[ClientTimeline], group: Sequence[_ListedTransition]) -> None:
    """Fit one timing to a group of transitions, and use it at each client whose own does not fit clearly better."""
    members = [
        SeriesWindows(clients[entry.client].series, clients[entry.client].windows()[entry.position]) for entry in group
    ]
    median = Transition(*np.median([entry.transition for entry in group], axis=0).astype(int).tolist())
    common = best_timing(members[evenly_spaced(len(members), _MOST_CLIENTS_FOR_TIMING)], guess=median)
    for entry, (series, windows) in zip(group, members, strict=True):
        separate_misfit, common_misfit = ramp_misfits(series, windows, np.array([entry.transition, common]))
        leaves_both_windows = series.steps[windows.start] < common.step <= common.last <= series.steps[windows.end - 1]
        if common_misfit < separate_misfit + CLEARLY_BETTER_FIT and leaves_both_windows:
            clients[entry.client].transitions[entry.position] = common
