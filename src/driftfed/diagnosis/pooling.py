"""What clients gain from each other: transitions that are too small for one of them to see."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc, ndtr

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.diagnosis.numerics import cumulative
from driftfed.diagnosis.series import LONG_SEGMENT, LONG_SERIES, TermEstimate, Windows
from driftfed.diagnosis.summaries import CellSummaries, weighted_mean
from driftfed.diagnosis.timelines import ClientTimeline, common_timing, overlapping_groups
from driftfed.diagnosis.timing import SeriesWindows, Transition

_SHARES = np.linspace(0.1, 1, 10)  # of the clients, that may make a pooled transition
_PREFERENCE_FOR_ALL = 3.0  # in log likelihood
_LEAST_SHARE_OF_MOVE = 0.4
_FALSE_DISCOVERIES = 0.01
_LEAST_Z = 2.5  # of each client in a group that shows a change together
_LEAST_ROWS = 12  # in each window. With fewer, z is too far from normal to be counted over many clients.
_MOST_GROUPS = 10
_MOST_SPLITS = 400  # that are scanned for a group


def pool_summaries(clients: Sequence[CellSummaries]) -> CellSummaries:
    """Return the clients' cells at each step as if they were one client's. Only the terms are pooled."""
    steps = np.unique(np.concatenate([cells.steps for cells in clients]))
    sizes = np.zeros(len(steps), np.int64)
    weights, sums, squares = np.zeros((3, len(steps), len(clients[0].centres)), np.float32)
    for cells in clients:
        places = np.searchsorted(steps, cells.steps)
        sizes[places] += cells.sizes
        weights[places] += cells.weights
        sums[places] += cells.weights * cells.means
        squares[places] += cells.weights * (cells.scatter + cells.means**2)
    means = sums / weights.clip(1e-9)
    scatter = (squares / weights.clip(1e-9) - means**2).clip(0)
    deviations = np.sqrt(np.mean([cells.deviations**2 for cells in clients], axis=0))
    return clients[0]._replace(
        steps=steps, sizes=sizes, weights=weights, means=means, scatter=scatter, deviations=deviations
    )


def centred(cells: CellSummaries, means: Floats) -> CellSummaries:
    """Return the cells with other means, less their mean over all cells."""
    return cells._replace(
        means=((means - weighted_mean(means, cells.weights)) * (cells.weights > 0)).astype(np.float32)
    )


def add_pooled(clients: Sequence[ClientTimeline], pooled: ClientTimeline) -> None:
    """Give each transition of the pooled cells to the clients that make it. Those cells are free of known changes.

    The clients' series must still have the noise that they share.
    """
    steps = pooled.series.steps
    for transition, wide in zip(pooled.transitions, pooled.windows(), strict=True):
        windows, _ = pooled.series.focus(wide)
        move = pooled.series.move(*windows)
        term = int(np.abs(move.z * np.isfinite(pooled.series.least_moves)).argmax())
        period = range(steps[windows.start], steps[windows.end - 1] + 1)
        candidates, moves = _moves_of_others(clients, transition, period, term)
        if len(candidates) > 1:
            members = [candidates[place] for place in np.flatnonzero(_are_members(moves, float(move.value[term])))]
            if members:
                # The other clients' cells may have blurred its timing.
                _add_group(members, transition, period, refit=2 * len(members) < len(clients))


def complete_groups(clients: Sequence[ClientTimeline]) -> None:
    """Give each transition that several clients make to the others that show it too, now that its time is known.

    Those are chosen in the term that shows it best, by the procedure of Benjamini and Hochberg (1995).
    """
    groups = [
        [
            (member.transition, clients[member.client], clients[member.client].windows()[member.position])
            for member in group
        ]
        for group in overlapping_groups(clients)
        if len(group) > 1
    ]
    for group in groups:
        timings = [transition for transition, _, _ in group]
        transition = max(timings, key=timings.count)
        focused = [SeriesWindows(client.series, client.series.focus(windows)[0]) for _, client, windows in group]
        own_moves = [series.move(*windows) for series, windows in focused]
        evidence = np.mean([move.z for move in own_moves], axis=0) * np.isfinite(focused[0].series.least_moves)
        term = int(np.abs(evidence).argmax())
        usual_move = float(np.median([move.value[term] for move in own_moves]))
        first, last = np.median([series.steps[[windows.start, windows.end - 1]] for series, windows in focused], axis=0)
        candidates, moves = _moves_of_others(clients, transition, range(int(first), int(last) + 1), term)
        chances = np.where(moves.value * usual_move > _LEAST_SHARE_OF_MOVE * usual_move**2, ndtr(-np.abs(moves.z)), 1)
        order = np.argsort(chances)
        limits = _FALSE_DISCOVERIES * (len(group) + 1 + np.arange(len(order))) / len(clients)
        for position in order[: np.flatnonzero(chances[order] < limits).max(initial=-1) + 1]:
            candidates[position].add(transition)


def add_small_groups(clients: Sequence[ClientTimeline], terms: Flags, false_alarm_rate: float) -> None:
    """Add the transitions that too many clients show faintly at one step, in one of these terms and one direction.

    The statistic is that of Berk and Jones (1979). The clients' series must be free of the noise that they share.
    """
    last_step = max(int(client.series.steps[-1]) for client in clients)
    shortest = LONG_SEGMENT if last_step >= LONG_SERIES else 1
    splits = np.unique(np.linspace(1, last_step, _MOST_SPLITS).astype(np.int64))
    widths = shortest * 4 ** np.arange((last_step // shortest).bit_length() // 2 + 1)
    z = np.array([_scan(client, splits, widths, terms, shortest) for client in clients])
    tests = 2 * z[0].size * np.log2(len(clients) + 1)
    for _ in range(_MOST_GROUPS):
        signed = np.concatenate([z, -z], axis=-1).reshape(len(clients), -1)
        hopeful = np.flatnonzero((signed > _LEAST_Z).sum(axis=0) > 1)
        largest = -np.sort(-signed[:, hopeful], axis=0)
        chances = np.where(largest > _LEAST_Z, bdtrc(np.arange(len(clients))[:, None], len(clients), ndtr(-largest)), 1)
        if chances[1:].min(initial=1) > false_alarm_rate / tests:
            return
        size, best = np.unravel_index(chances[1:].argmin(), chances[1:].shape)
        members = np.flatnonzero(signed[:, hopeful[best]] >= largest[size + 1, best]).tolist()
        width, split, _ = np.unravel_index(hopeful[best], (*z.shape[1:3], 2 * z.shape[3]))
        step = int(splits[split])
        period = range(step - widths[width], step + widths[width])
        _add_group([clients[member] for member in members], Transition(step, step), period, refit=True)
        for member in members:
            z[member] = _scan(clients[member], splits, widths, terms, shortest)
        z[members, :, split] = 0


def _moves_of_others(
    clients: Sequence[ClientTimeline], transition: Transition, period: range, term: int
) -> tuple[list[ClientTimeline], TermEstimate]:
    """Return the clients that could be given a transition, and how one of their terms moves across it."""
    candidates = []
    moves = []
    for client in clients:
        if not client.has_near(transition) and (windows := client.windows_for(transition, period)):
            candidates.append(client)
            moves.append([array[term] for array in client.series.move(*windows)])
    return candidates, TermEstimate(*np.reshape(moves, (-1, 2)).T)


def _are_members(moves: TermEstimate, pooled_move: float) -> Flags:
    """Flag the clients that make a move which some share of them make alike. That share is the likeliest one."""
    means = pooled_move / _SHARES[:, None]
    log_ratios = (moves.value * means - means**2 / 2) / moves.variance + np.log(_SHARES[:, None])
    log_others = np.log((1 - _SHARES[:, None]).clip(1e-3))
    likelihoods = np.logaddexp(log_ratios, log_others).sum(axis=1)
    likelihoods[-1] += _PREFERENCE_FOR_ALL
    best = likelihoods.argmax()
    return log_ratios[best] > log_others[best]


def _scan(client: ClientTimeline, splits: Ints, widths: Ints, terms: Flags, shortest: int) -> Floats:
    """Return the z of some terms, shaped (widths, splits, terms). It is 0 at and beside the client's transitions."""
    series = client.series.of_terms(terms)
    edges = np.array([0, *np.searchsorted(series.steps, np.ravel(client.transitions)), len(series)], np.int64)
    places = np.searchsorted(series.steps, splits)
    segments = np.searchsorted(edges, places, side="right").clip(max=len(edges) - 1)
    starts = np.maximum(np.searchsorted(series.steps, splits - widths[:, None]), edges[segments - 1])
    ends = np.minimum(np.searchsorted(series.steps, splits + widths[:, None]), edges[segments])
    places = np.broadcast_to(places, starts.shape)
    is_open = (segments % 2 == 1) & (places - starts >= shortest) & (ends - places >= shortest)
    rows = cumulative(series.weights.max(axis=1))
    is_open &= np.minimum(rows[places] - rows[starts], rows[ends] - rows[places]) >= _LEAST_ROWS
    move = series.move(starts[is_open], places[is_open], places[is_open], ends[is_open])
    z = np.zeros((*starts.shape, terms.sum()), np.float32)
    z[is_open] = move.z * (np.abs(move.value) > series.least_moves)
    return z


def _add_group(clients: Sequence[ClientTimeline], guess: Transition, period: range, refit: bool) -> None:
    """Give some clients a transition, or the one near it that fits their cells within a period best."""
    around: list[Windows | None] = [client.windows_for(guess, period) for client in clients]
    members = [
        SeriesWindows(client.series, windows) for client, windows in zip(clients, around, strict=True) if windows
    ]
    transition = common_timing(members, guess) if refit else guess
    for client in clients:
        if client.windows_for(transition, period):
            client.add(transition)
