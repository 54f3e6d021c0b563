"""A client's transitions, and the one timing that clients who change together are given."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.numerics import evenly_spaced
from driftfed.diagnosis.series import CLEAR_MOVE, LONG_SEGMENT, STILL_SIGNIFICANT, TermSeries, Windows
from driftfed.diagnosis.timing import (
    CLEARLY_BETTER_FIT,
    SeriesWindows,
    Transition,
    best_timing,
    ramp_misfits,
    ramps,
    windows_around,
)

_TIMING_TOLERANCE = 2  # Transitions that are at most so many steps apart may be the same one.
_SLOW_TOLERANCE = 3  # So may those that are less far apart than a slow one's duration over this.
_MOST_CLIENTS_FOR_TIMING = 50  # bounds the cost of fitting one common timing
_BRIEF_CELLS = 5
_BRIEF_DOUBT = 1.4


class ClientTimeline(NamedTuple):
    """One client's series and its transitions in order of time. That list is edited in place."""

    series: TermSeries
    transitions: list[Transition]

    def windows(self) -> list[Windows]:
        """Return the windows around each transition."""
        return windows_around(self.series, self.transitions)

    def has_near(self, transition: Transition) -> bool:
        """Say whether the client has a transition that may be this one."""
        return any(overlap(each, transition) for each in self.transitions)

    def windows_for(self, transition: Transition, period: range) -> Windows | None:
        """Return the windows around a further transition, within a period and short of the client's others."""
        start = max([period.start, *(each.last for each in self.transitions if each.last < transition.step)])
        end = min([period.stop, *(each.step for each in self.transitions if each.step > transition.last)])
        windows = Windows(*np.searchsorted(self.series.steps, [start, *transition, end]).tolist())
        is_inside = any(each.step <= transition.last and transition.step <= each.last for each in self.transitions)
        return windows if windows.before.length > 0 and windows.after.length > 0 and not is_inside else None

    def add(self, transition: Transition) -> None:
        """Add a transition for which the client has windows."""
        self.transitions.append(transition)
        self.transitions.sort()

    def prune(self) -> None:
        """Remove the weakest transition until all that are left are significant."""
        while self.transitions:
            focused = [self.series.focus(windows) for windows in self.windows()]
            strengths = [strength / _doubt(windows, len(self.series)) for windows, strength in focused]
            if min(strengths) > STILL_SIGNIFICANT:
                return
            del self.transitions[strengths.index(min(strengths))]

    def levels(self, least_z: float = CLEAR_MOVE) -> Floats:
        """Return what the transitions add to each cell, in the terms that they clearly move."""
        levels = np.zeros_like(self.series.means)
        for transition, windows in zip(self.transitions, self.windows(), strict=True):
            move = self.series.move(*self.series.focus(windows)[0])
            ramp = ramps(self.series.steps, np.array([transition]))[0]
            levels += np.outer(ramp, move.value * (np.abs(move.z) > least_z))
        return levels


def _doubt(windows: Windows, cells: int) -> float:
    """Return how much more evidence a transition needs. Dependent rows have bursts that look like a brief concept."""
    shorter = min(windows.before.length, windows.after.length)
    is_at_end = min(windows.stop, cells - windows.resume) <= _BRIEF_CELLS  # No return can bear it out.
    return float(_BRIEF_DOUBT ** ((shorter <= _BRIEF_CELLS) + (is_at_end or shorter <= LONG_SEGMENT)))


def overlap(first: Transition, second: Transition) -> bool:
    """Say whether two transitions are near enough in time to be the same one."""
    tolerance = max(_TIMING_TOLERANCE, first.duration // _SLOW_TOLERANCE, second.duration // _SLOW_TOLERANCE)
    return first.step <= second.last + tolerance and second.step <= first.last + tolerance


class GroupMember(NamedTuple):
    """One client's transition in a group."""

    transition: Transition
    client: int  # a position among the timelines
    position: int  # in that client's list


def overlapping_groups(clients: Sequence[ClientTimeline]) -> Iterator[list[GroupMember]]:
    """Yield the transitions that overlap in time, at most one from each client. Every transition is in one group."""
    waiting = sorted(
        GroupMember(transition, number, position)
        for number, client in enumerate(clients)
        for position, transition in enumerate(client.transitions)
    )
    while waiting:
        timings, counts = np.unique([member.transition for member in waiting], axis=0, return_counts=True)
        commonest = Transition(*timings[counts.argmax()].tolist())
        near = [member for member in waiting if overlap(member.transition, commonest)]
        # From the farthest, so that each client's nearest transition is the one that stays.
        near.sort(key=lambda member: -np.abs(np.subtract(member.transition, commonest)).sum())
        group = {member.client: member for member in near}
        waiting = [member for member in waiting if group.get(member.client) != member]
        yield sorted(group.values())


def common_timing(members: Sequence[SeriesWindows], guess: Transition) -> Transition:
    """Return the timing that fits a transition best at these clients together."""
    return best_timing(members[evenly_spaced(len(members), _MOST_CLIENTS_FOR_TIMING)], guess)


def align_timings(clients: Sequence[ClientTimeline]) -> None:
    """Fit one timing to each group of transitions, and use it at each client whose own does not fit clearly better."""
    for group in list(overlapping_groups(clients)):
        if len({member.transition for member in group}) == 1:
            continue
        series = [clients[member.client].series for member in group]
        windows = [clients[member.client].windows()[member.position] for member in group]
        members = [SeriesWindows(own, own.focus(around)[0]) for own, around in zip(series, windows, strict=True)]
        median = Transition(*np.median([member.transition for member in group], axis=0).astype(int).tolist())
        common = common_timing(members, median)
        # Abrupt changes that follow each other look like one ramp.
        is_doubtful = common.duration and 2 * sum(not member.transition.duration for member in group) > len(group)
        allowance = 0 if is_doubtful else CLEARLY_BETTER_FIT
        for member, focused in zip(group, members, strict=True):
            steps, progress = focused.progress()
            own_misfit, common_misfit = ramp_misfits(steps, progress, np.array([member.transition, common]))
            leaves_both_windows = steps[0] < common.step <= common.last <= steps[-1]
            if common_misfit < own_misfit + allowance and leaves_both_windows:
                clients[member.client].transitions[member.position] = common
