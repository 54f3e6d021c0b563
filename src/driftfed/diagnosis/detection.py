"""Finding every client's transitions. What is expected and what has changed are fitted in turn."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.common import common_noise
from driftfed.diagnosis.criteria import Criteria
from driftfed.diagnosis.cycles import calendar_periods, find_period
from driftfed.diagnosis.jumps import add_jumps
from driftfed.diagnosis.noise import estimate_noise
from driftfed.diagnosis.peaks import LABEL, add_unusual_peaks
from driftfed.diagnosis.pooling import add_pooled, add_small_groups, centred, complete_groups, pool_summaries
from driftfed.diagnosis.seasons import Cycle, Seasons, fit_seasons
from driftfed.diagnosis.series import LONG_SERIES, TermSeries
from driftfed.diagnosis.shapes import level_basis, likely_levels, residuals_of
from driftfed.diagnosis.summaries import CellSummaries
from driftfed.diagnosis.timelines import ClientTimeline, align_timings
from driftfed.diagnosis.timing import Transition
from driftfed.diagnosis.transitions import find_transitions, join_pieces
from driftfed.streams.schema import Schema

# The nominal chance of any false change, for each of the searches. It is low, since real terms have heavier
# tails than normal ones.
_FALSE_ALARM_RATE = 0.002
_LONGEST_TRANSITION = 0.75  # as a share of the series
_PASSES = 3
_FIRST_HARMONICS = 4  # More would take up a part of the changes, which are not known yet.
_HARMONICS = 26
_SHORT_PERIOD = 8  # steps. So quick a cycle is a season, even if it goes by jumps.
_MOST_PEAKS = 15  # Among more cycles, such as days, some peaks are always far higher than the others.
_FEWEST_FOR_GROUPS = 3  # clients

ByClient = Mapping[int, CellSummaries]


class Detection(NamedTuple):
    """Each client's transitions, and the seasons and trends from which they depart."""

    timelines: dict[int, ClientTimeline]
    cycles: list[Cycle]
    seasons: Seasons
    adjusted: ByClient  # the cells less their seasons and trends
    peaks: set[tuple[int, Transition]]  # the clients' transitions that begin an unusual peak


def detect(summaries: ByClient, criteria: Criteria, schema: Schema) -> Detection:
    """Find the transitions. Each pass measures the seasons and the noise without the changes of the pass before."""
    periods = calendar_periods(schema)
    own_period = None if periods else find_period(list(summaries.values()), schema.steps)
    periods += [own_period] if own_period and own_period <= _SHORT_PERIOD else []
    cycles = [Cycle(period, _FIRST_HARMONICS) for period in periods]
    seasons = fit_seasons(summaries, cycles, {})
    timelines = _search(_adjusted(summaries, seasons), None, criteria, schema.steps)

    cycles = [Cycle(period, _HARMONICS) for period in periods]
    for number in range(1, _PASSES):
        transitions = {client: timeline.transitions for client, timeline in timelines.items()}
        seasons = fit_seasons(summaries, cycles, transitions)
        if number == 1 and (cycle := _further_cycle(_adjusted(summaries, seasons), transitions, cycles, schema.steps)):
            cycles.append(cycle)
            seasons = fit_seasons(summaries, cycles, transitions)
        levels = {client: timeline.levels() for client, timeline in timelines.items()}
        timelines = _search(_adjusted(summaries, seasons), levels, criteria, schema.steps)
        if all(timeline.transitions == transitions[client] for client, timeline in timelines.items()):
            break
    adjusted = _adjusted(summaries, seasons)
    for timeline in timelines.values():
        _drop_trend(timeline, criteria)
    add_jumps(timelines, summaries, adjusted, criteria, schema.steps, _FALSE_ALARM_RATE)
    seasonal = [cycle.period for cycle, shares in zip(cycles, seasons.strong_shares(), strict=True) if shares[LABEL]]
    has_peaks = not schema.classes and max(seasonal, default=0) > max(_SHORT_PERIOD, schema.steps / _MOST_PEAKS)
    peaks = add_unusual_peaks(timelines, summaries, max(seasonal)) if has_peaks else set()
    return Detection(timelines, cycles, seasons, adjusted, peaks)


def _drop_trend(timeline: ClientTimeline, criteria: Criteria) -> None:
    """Remove a transition that takes nearly the whole series, unless it shows most in the residuals."""
    series = timeline.series
    for transition, windows in zip(list(timeline.transitions), timeline.windows(), strict=True):
        is_real = criteria.of_form("real")[series.term_strengths(series.move(*windows)).argmax()]
        if windows.between.length > _LONGEST_TRANSITION * len(series) and not is_real:
            timeline.transitions.remove(transition)


def _adjusted(summaries: ByClient, seasons: Seasons) -> dict[int, CellSummaries]:
    return _less(summaries, {client: np.add(*expected) for client, expected in seasons.expected.items()})


def _less(summaries: ByClient, parts: Mapping[int, Floats]) -> dict[int, CellSummaries]:
    return {client: centred(cells, cells.means - parts[client]) for client, cells in summaries.items()}


def _further_cycle(
    adjusted: ByClient, transitions: Mapping[int, Sequence[Transition]], known: Sequence[Cycle], steps: int
) -> Cycle | None:
    """Return a cycle that neither the known ones nor the changes explain, if there is one."""
    rest = [
        centred(cells, residuals_of(cells.means, level_basis(cells.steps, transitions[client])))
        for client, cells in adjusted.items()
    ]
    period = find_period(rest, steps)
    # A season whose strength varies leaves power beside its own frequency.
    if period is None or any(abs(steps / period - steps / cycle.period) < 1.5 for cycle in known):
        return None
    return Cycle(period, _FIRST_HARMONICS)


def _search(
    adjusted: ByClient, levels: Mapping[int, Floats] | None, criteria: Criteria, steps: int
) -> dict[int, ClientTimeline]:
    """Search each client alone, then small groups, and then all together. ``levels`` are the changes known so far."""
    if levels is None:
        return dict(zip(adjusted, _proposed(adjusted, adjusted, criteria), strict=True))
    residuals = _less(adjusted, levels)
    shared_noise = common_noise(residuals, steps)
    timelines = _confirmed(_less(adjusted, shared_noise), _less(residuals, shared_noise), criteria)
    if len(timelines) == 1:
        return dict(zip(adjusted, timelines, strict=True))

    align_timings(timelines)
    if len(timelines) >= _FEWEST_FOR_GROUPS:
        add_small_groups(timelines, criteria.of_kind("loss", "boundary"), _FALSE_ALARM_RATE)
    complete_groups(timelines)
    align_timings(timelines)

    # What is left of the known changes would add up over the clients, so they are taken out of every term.
    residuals = _less(
        adjusted, {client: each.levels(least_z=0) for client, each in zip(adjusted, timelines, strict=True)}
    )
    pooled = {0: pool_summaries(list(residuals.values()))}
    (of_all,) = _confirmed(pooled, pooled, criteria)
    if of_all.transitions:
        # What all clients do at once shows only in series from which the shared part has not been taken.
        whole = _series(adjusted, residuals, criteria, may_change=True)
        timelines = [ClientTimeline(series, each.transitions) for series, each in zip(whole, timelines, strict=True)]
        add_pooled(timelines, of_all)
    for timeline in timelines:
        join_pieces(*timeline)
    align_timings(timelines)
    return dict(zip(adjusted, timelines, strict=True))


def _series(clients: ByClient, quiet: ByClient, criteria: Criteria, may_change: bool) -> list[TermSeries]:
    """Return the clients' series, with the noise of the same cells less their known changes."""
    noises = estimate_noise(list(quiet.values()), may_change)
    rate = _FALSE_ALARM_RATE / len(clients)
    return [TermSeries(cells, noise, criteria, rate) for cells, noise in zip(clients.values(), noises, strict=True)]


def _proposed(clients: ByClient, quiet: ByClient, criteria: Criteria) -> list[ClientTimeline]:
    """Return each client's transitions, given noise from which all that may be a change is trimmed."""
    quiet = _less(quiet, {client: likely_levels(cells.steps, cells.means) for client, cells in quiet.items()})
    return [
        ClientTimeline(series, find_transitions(series))
        for series in _series(clients, quiet, criteria, may_change=True)
    ]


def _confirmed(clients: ByClient, quiet: ByClient, criteria: Criteria) -> list[ClientTimeline]:
    """Return those of the proposed transitions that also stand out from all that they leave unexplained."""
    proposed = _proposed(clients, quiet, criteria)
    if max(len(each.series) for each in proposed) < LONG_SERIES:
        return proposed
    rest = {
        client: centred(cells, each.series.means - each.levels())
        for (client, cells), each in zip(clients.items(), proposed, strict=True)
    }
    all_series = _series(clients, rest, criteria, may_change=False)
    timelines = [ClientTimeline(series, each.transitions) for series, each in zip(all_series, proposed, strict=True)]
    for timeline in timelines:
        timeline.prune()
    return timelines
