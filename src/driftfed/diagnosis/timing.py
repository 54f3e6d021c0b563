"""When a transition begins and ends, by fitting a ramp to each cell's progress from the old concept to the new."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.numerics import TINY
from driftfed.diagnosis.series import LONG_SEGMENT, LONG_SERIES, CellProgress, TermSeries, Windows

CLEARLY_BETTER_FIT = 12.0  # the drop in chi-squared that justifies a freer timing; about 3.5 standard deviations
SHORTEST_SLOW = 2  # a slow transition has at least so many steps between its concepts

_SEARCH_OFFSETS = 24  # on a geometric scale: dense near the current timing, and sparse far from it
_SEARCH_ROUNDS = 2


class Transition(NamedTuple):
    """The step of the first cell that differs, and of the first that is wholly new. They are equal if it is abrupt."""

    step: int
    last: int

    @property
    def duration(self) -> int:
        return self.last - self.step


class SeriesWindows(NamedTuple):
    """One client's series, and its windows around a transition."""

    series: TermSeries
    windows: Windows

    def progress(self) -> tuple[Ints, CellProgress]:
        """Return the steps of the windows' cells, and their progress."""
        return self.series.steps[self.windows.start : self.windows.end], self.series.progress(self.windows)


def windows_around(series: TermSeries, transitions: Sequence[Transition]) -> list[Windows]:
    """Return the windows around each of a client's transitions. They reach to the neighbouring transitions."""
    edges = [0, *np.searchsorted(series.steps, np.ravel(transitions)).tolist(), len(series)]
    return [Windows(*edges[2 * i : 2 * i + 4]) for i in range(len(transitions))]


def ramps(steps: Ints, timings: Ints) -> Floats:
    """Return how far each transition has gone at each step, given a row with its first and last step for each."""
    first, last = timings.T[:, :, None]
    return ((steps - first + 1) / (last - first + 1)).clip(0, 1)


def ramp_misfits(steps: Ints, progress: CellProgress, timings: Ints) -> Floats:
    """Return the chi-squared of a ramp for each row of ``timings``, which holds its first and last step.

    It is the residual of a weighted regression of the cells' progress on the ramp, so both levels are free.
    """
    shares, precisions = progress
    shapes = ramps(steps, timings)
    centred_ramps = shapes - (shapes @ precisions)[:, None] / precisions.sum()
    centred_shares = shares - np.average(shares, weights=precisions)
    total = centred_shares**2 @ precisions
    explained = (centred_ramps @ (precisions * centred_shares)) ** 2 / (centred_ramps**2 @ precisions).clip(TINY)
    return total - explained


class _FittedTiming(NamedTuple):
    transition: Transition
    misfit: float


def best_timing(clients: Sequence[SeriesWindows], guess: Transition) -> Transition:
    """Return the one timing that fits a transition best at all these clients.

    It is abrupt unless a ramp is clearly better. The search is a coordinate descent from ``guess``, and leaves the
    outer half of every window settled.
    """
    earliest = max(int(series.steps[(windows.start + windows.stop - 1) // 2]) for series, windows in clients) + 1
    latest = min(int(series.steps[(windows.resume + windows.end - 1) // 2]) for series, windows in clients)
    if len(clients[0].series) >= LONG_SERIES:  # A concept then needs some cells of its own.
        steps = clients[0].series.steps
        earliest = max(earliest, int(steps[LONG_SEGMENT]))
        latest = min(latest, int(steps[-LONG_SEGMENT]))
    if earliest > latest:
        return guess
    progress = [client.progress() for client in clients]

    def best_of(first_steps: Ints | int, last_steps: Ints | int) -> _FittedTiming:
        firsts, lasts = np.broadcast_arrays(first_steps, last_steps)
        timings = np.column_stack([firsts, lasts])[(earliest <= firsts) & (firsts <= lasts) & (lasts <= latest)]
        misfits = np.sum([ramp_misfits(*each, timings) for each in progress], axis=0)
        return _FittedTiming(Transition(*timings[misfits.argmin()].tolist()), float(misfits.min()))

    offsets = _search_offsets(latest - earliest + 1)
    ramp = Transition(*np.clip(guess, earliest, latest).tolist())
    centre = (ramp.step + ramp.last) // 2
    abrupt = best_of(centre + offsets, centre + offsets)
    for _ in range(_SEARCH_ROUNDS):
        ramp = best_of(ramp.step - offsets, ramp.last + offsets).transition
        ramp = best_of(ramp.step + offsets, ramp.last).transition
        ramp, ramp_misfit = best_of(ramp.step, ramp.last + offsets)
    # Cells that wander fit a ramp better by chance, and then neither fits well.
    dispersion = max(ramp_misfit / sum(len(steps) for steps, _ in progress), 1)
    if ramp_misfit < abrupt.misfit - CLEARLY_BETTER_FIT * dispersion and ramp.duration >= SHORTEST_SLOW:
        return ramp
    return abrupt.transition


def _search_offsets(farthest: int) -> Ints:
    """Return offsets of either sign from 0 to ``farthest``."""
    distances = np.unique(np.round(np.geomspace(1, farthest + 1, _SEARCH_OFFSETS))).astype(np.int64) - 1
    return np.concatenate([-distances, distances])
