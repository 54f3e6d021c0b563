"""From change points to changes: where each begins and ends, and which clients share it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.series import Series

_SLOWER = 12.0  # the gain in chi-squared that makes a change slow, and the loss that a shared timing may cost
_STRAIGHT = 0.75  # the straightness above which two moves are one


class Transition(NamedTuple):
    """The step of the first cell that differs, and of the first that is wholly new. They are one if it is abrupt."""

    step: int
    last: int


class Flanks(NamedTuple):
    """Positions in a series: the settled cells before a transition, and those after it."""

    start: int
    stop: int
    resume: int
    end: int

    @property
    def middle(self) -> tuple[int, int]:
        """The middle fifth of the cells in between."""
        margin = (self.resume - self.stop) * 2 // 5
        return self.stop + margin, self.resume - margin


def flanks(series: Series, transitions: Sequence[Transition]) -> list[Flanks]:
    """Those of each of a client's transitions."""
    edges = [0, *np.searchsorted(series.steps, np.ravel(transitions)).tolist(), len(series)]
    return [Flanks(*edges[i : i + 4]) for i in range(0, 2 * len(transitions), 2)]


def _progress(series: Series, around: Flanks) -> tuple[Floats, Floats]:
    """How far along the line from the old mean to the new each cell lies, and the precision of that."""
    if (contrast := series.contrast(*around) - series.widths)[-1] > contrast[:-1].max() / 2:
        return series.refitted(*around)
    (old, variance), (new, other) = series.mean(*around[:2]), series.mean(*around[2:])
    cells, move = slice(around.start, around.end), new - old
    noise = (variance * series.sizes[slice(*around[:2])].sum() + other * series.sizes[slice(*around[2:])].sum()) / 2
    reach = max(move @ (move / noise), 1e-12)
    return (series.sums[cells] / series.sizes[cells, None] - old) @ (move / noise) / reach, series.sizes[cells] * reach


def _misfit(series: Series, around: Flanks, timings: Ints) -> Floats:
    """The chi-squared of a ramp between two free levels, for each pair of first and last step."""
    (progress, weights), steps = _progress(series, around), series.steps[around.start : around.end]
    first, last = timings.T[:, :, None]
    ramps = ((steps - first + 1) / (last - first + 1)).clip(0, 1)
    ramps, progress = (
        ramps - (ramps @ weights)[:, None] / weights.sum(),
        progress - np.average(progress, weights=weights),
    )
    return progress**2 @ weights - (ramps @ (weights * progress)) ** 2 / (ramps**2 @ weights).clip(1e-12)


def best_timing(parts: Sequence[tuple[Series, Flanks]], guess: Transition) -> Transition:
    """The one timing that fits these clients' transitions best. It is abrupt unless a ramp is clearly better."""
    low = max(int(s.steps[(f.start + f.stop - 1) // 2]) for s, f in parts) + 1
    high = min(int(s.steps[(f.resume + f.end - 1) // 2]) for s, f in parts)
    if low > high:
        return guess

    def best(timings: Ints) -> tuple[Transition, float]:
        timings = timings[(timings[:, 0] <= timings[:, 1]) & (timings[:, 0] >= low) & (timings[:, 1] <= high)]
        misfit = np.sum([_misfit(*part, timings) for part in parts], axis=0)
        return Transition(*timings[misfit.argmin()].tolist()), float(misfit.min())

    reach = np.unique(np.round(np.geomspace(1, high - low + 2, 24))).astype(np.int64) - 1
    near = np.concatenate([-reach, reach])
    found = Transition(*np.clip(guess, low, high).tolist())
    sudden, misfit = best(np.repeat((sum(found) // 2 + near)[:, None], 2, axis=1))
    for _ in range(2):
        found, _ = best(np.column_stack([found.step - near, found.last + near]))
        found, _ = best(np.column_stack([found.step + near, np.full_like(near, found.last)]))
        found, gentler = best(np.column_stack([np.full_like(near, found.step), found.last + near]))
    return found if gentler < misfit - _SLOWER and found.last - found.step >= 2 else sudden


def straightness(series: Series, *runs: tuple[int, int]) -> float:
    """The cosine, with noise taken out, between the moves from one run of cells to a second and on to a third."""
    (old, a), (middle, b), (new, c) = (series.mean(*run) for run in runs)
    first, second, both = (
        float(np.sum(square / (a + b + c)))
        for square in ((middle - old) ** 2 - a - b, (new - middle) ** 2 - b - c, (middle - old) * (new - middle) + b)
    )
    return both / max(first * second, 1e-12) ** 0.5


def _is_passed_through(series: Series, around: Flanks) -> bool:
    """Whether a segment is a stage of one change: it is itself on the move, or short and between its neighbours."""
    inner, length = slice(around.stop - around.start, around.resume - around.start), around.resume - around.stop
    progress, weights = (own[inner] for own in _progress(series, around))
    share, times = (
        np.average(progress, weights=weights),
        np.arange(length) - np.average(np.arange(length), weights=weights),
    )
    if not 0 < share < 1:
        return False
    rise, precision = (weights * times) @ progress, max(float(weights @ times**2), 1e-12)
    is_between = straightness(series, around[:2], around[1:3], around[2:]) > _STRAIGHT
    return bool(
        (rise > 2.5 * np.sqrt(precision) and rise / precision * length > 0.15)
        or (is_between and length <= 0.15 * len(series))
    )


def transitions_of(series: Series, rate: float) -> list[Transition]:
    """One client's changes."""
    edges, runs = [0, *series.change_points(rate), len(series)], list[Transition]()
    for i, point in enumerate(edges[1:-1], start=1):
        joins = i > 1 and _is_passed_through(series, Flanks(*edges[i - 2 : i + 2]))
        runs.append(Transition(runs.pop().step if joins else int(series.steps[point]), int(series.steps[point])))
    for _ in range(3):
        for i in range(len(runs)):
            runs[i] = best_timing([(series, flanks(series, runs)[i])], runs[i])
        for i in reversed(range(1, len(runs))):  # a slow change may have been cut in pieces
            first, second = runs[i - 1 : i + 1]
            before, after = flanks(series, runs)[i - 1 : i + 1]
            old, middle, new = (series.mean(*run)[0] for run in (before[:2], after[:2], after[2:]))
            near = second.step - first.last <= max(first.last - first.step, second.last - second.step) / 4
            if near and (middle - old) @ (new - old) > 0 < (new - middle) @ (new - old):
                runs[i - 1 : i + 1] = [Transition(first.step, second.last)]
    return runs


def _overlap(first: Transition, second: Transition) -> bool:
    return first.step <= second.last + 2 and second.step <= first.last + 2


def add_shared(
    clients: Sequence[Series], found: list[list[Transition]], shared: Transition, window: tuple[int, int]
) -> None:
    """Give a change that shows in the pooled cells to the clients that have it, though alone they could not tell."""
    moves, told = {}, []
    for client, (series, own) in enumerate(zip(clients, found, strict=True)):
        near = [each for each in own if _overlap(each, shared)]
        others = [each for each in own if each not in near]
        start = max([window[0], *(each.last for each in others if each.last < shared.step)])
        end = min([window[1], *(each.step for each in others if each.step > shared.last)])
        edges = np.searchsorted(series.steps, [start, *shared, end]).tolist()
        if edges[0] < edges[1] and edges[2] < edges[3]:
            (old, a), (new, b) = series.mean(*edges[:2]), series.mean(*edges[2:])
            moves[client] = new - old, 1 / (a + b)
            told += [client] * bool(near)
    if len(moves) < 2 or len(told) == len(moves):
        return
    move, precision = map(np.array, zip(*moves.values(), strict=True))
    silent = ~np.isin(list(moves), told)
    rest = (move * precision).sum(
        axis=0
    ) - move * precision  # the others' move, so that a client's noise is no evidence
    gains, scales = (move * rest * precision).sum(axis=1), (rest**2 * precision).sum(axis=1).clip(1e-12)
    size = gains[silent].sum() / scales[silent].sum()
    if gains[silent].sum() < 4 * np.sqrt(scales[silent].sum() * (2 - bool(told))):
        return
    z, expected = gains / np.sqrt(scales), size * np.sqrt(scales)
    for client in np.array(list(moves))[silent & (z > np.minimum(expected / 2, expected - 2))].tolist():
        found[client] = sorted([*found[client], shared])


def align(clients: Sequence[Series], found: list[list[Transition]]) -> None:
    """Give changes that overlap in time one timing, at the clients whose cells bear that."""
    listed = sorted((each, client, i) for client, own in enumerate(found) for i, each in enumerate(own))
    while listed:
        group = {client: i for each, client, i in reversed(listed) if _overlap(each, listed[0][0])}
        listed = [entry for entry in listed if group.get(entry[1]) != entry[2]]
        parts = {client: (clients[client], flanks(clients[client], found[client])[i]) for client, i in group.items()}
        if len({found[client][i] for client, i in group.items()}) < 2:
            continue
        guess = Transition(*np.median([found[client][i] for client, i in group.items()], axis=0).astype(int).tolist())
        shared = best_timing(list(parts.values())[:: len(parts) // 50 + 1], guess)
        for client, (series, around) in parts.items():
            own, common = _misfit(series, around, np.array([found[client][group[client]], shared]))
            if (
                common < own + _SLOWER
                and series.steps[around.start] < shared.step <= shared.last <= series.steps[around.end - 1]
            ):
                found[client][group[client]] = shared
