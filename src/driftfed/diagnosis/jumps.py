"""Sharp jumps in a long series, which the main search may lose within a slow change or take for a part of the season.

Each term's largest move between neighbouring windows is set against all its other such moves, so no model of the noise
or of the other changes is needed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import ndtri, stdtr

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.clients.terms import BAND
from driftfed.diagnosis.common import common_noise
from driftfed.diagnosis.criteria import Criteria
from driftfed.diagnosis.numerics import TINY, cumulative
from driftfed.diagnosis.pooling import pool_summaries
from driftfed.diagnosis.series import LONG_SEGMENT, LONG_SERIES
from driftfed.diagnosis.shapes import level_basis, residuals_of
from driftfed.diagnosis.summaries import CellSummaries
from driftfed.diagnosis.timelines import ClientTimeline
from driftfed.diagnosis.timing import Transition

_WIDTHS = (4, 8, 16, 32)
_LEAST_WINDOWS = 4  # that must fit into the series
_DEGREES_PER_WINDOW = 1.5  # of freedom, since the windows overlap
_PRIOR_DEGREES = 20  # as which the other clients' moves count, at most
_LEAST_LEAD = 1.5  # over the term's next largest move
_LEAST_SHARPNESS = 0.6  # the share of the move that the nearest cells make
_LEAST_SHARE = 0.5  # of a move, that a client must make and that must last
_LEAST_UNSEASONAL_SHARE = 0.3
_LASTING_CELLS = 32
_LEAST_LOCAL_Z = 6.0
_LEAST_ABRUPTNESS = 3.5
_ABRUPTNESS_WITHIN_SLOW = 8.0
_LEAST_MAKERS = 0.7  # the share of the clients that make a jump of all together
_MOST_SMOOTHNESS = 2.5  # the variance of some cells, over what their neighbours' differences show
_KINDS = ("label", "prediction", "mean", "spread", "stuck", "loss", "boundary")  # The others have long bursts.
_OUTLIER_DISTANCE = 2.5  # from the running median, in usual distances between neighbouring cells
_MEDIAN_CELLS = 5
_NEARBY_CELLS = 15

ByClient = Mapping[int, CellSummaries]


class _Jump(NamedTuple):
    strength: float
    step: int
    term: int
    width: int
    move: float
    abruptness: float  # the t of a step beside a line


class _Scan(NamedTuple):
    """Each term's largest move for one width, and the mean square and the largest of its moves elsewhere."""

    places: Ints
    moves: Floats
    variances: Floats
    runners_up: Floats
    degrees: float


def add_jumps(
    timelines: Mapping[int, ClientTimeline],
    summaries: ByClient,
    adjusted: ByClient,
    criteria: Criteria,
    steps: int,
    rate: float,
) -> None:
    """Add the jumps of single clients and of all together, with and without their seasons, which may be wrong."""
    placed: dict[int, list[int]] = {client: [] for client in timelines}
    found: list[tuple[_Jump, ByClient, Sequence[int]]] = []
    for version in (summaries, adjusted):
        long = {client: cells for client, cells in version.items() if len(cells.steps) >= LONG_SERIES}
        if not long:
            return
        # A jump of the inputs that shows only beside the other clients' is too small to matter.
        shared = common_noise(long, steps)
        own = {
            client: cells._replace(means=cells.means - shared[client] * ~criteria.of_form("virtual"))
            for client, cells in long.items()
        }
        found += [(jump, long, [client]) for client, jump in _jumps(own, criteria, rate / len(own))]
        if len(long) > 1:
            found += [
                (jump, long, list(long)) for _, jump in _jumps({0: pool_summaries(list(long.values()))}, criteria, rate)
            ]

    for jump, version, clients in sorted(found, key=lambda each: -each[0].strength):
        makers = [
            client
            for client in clients
            if _share(version[client], jump) > _LEAST_SHARE and _share(adjusted[client], jump) > _LEAST_UNSEASONAL_SHARE
        ]
        if jump.abruptness < _LEAST_ABRUPTNESS or len(makers) < _LEAST_MAKERS * len(clients):
            continue
        for client in makers:
            if all(abs(jump.step - step) > max(jump.width // 4, LONG_SEGMENT) for step in placed[client]):
                placed[client].append(jump.step)
                _place(timelines[client], jump)


def _jumps(clients: ByClient, criteria: Criteria, rate: float) -> Iterator[tuple[int, _Jump]]:
    """Yield the clients' significant jumps."""
    values = {client: _without_outliers(cells.means) for client, cells in clients.items()}
    # A boundary that glides past a band would look like a jump.
    is_searched = criteria.of_kind(*_KINDS) & np.array([term != BAND for term in criteria.terms])
    for width in _WIDTHS:
        scans = {client: _scan(each, width) for client, each in values.items() if len(each) >= _LEAST_WINDOWS * width}
        if not scans:
            return
        usual = np.median([scan.variances for scan in scans.values()], axis=0)
        for client, scan in scans.items():
            cells = clients[client]
            prior = min((len(scans) - 1) * scan.degrees, _PRIOR_DEGREES)
            # A client that is noisier than usual is taken to be so.
            variances = np.maximum(
                (scan.degrees * scan.variances + prior * usual) / (scan.degrees + prior), scan.variances
            )
            z = -ndtri(stdtr(scan.degrees + prior, -np.abs(scan.moves) / np.sqrt(variances + TINY)).clip(1e-300))
            strengths = z / criteria.critical_values(rate, len(cells.steps))
            is_large = np.abs(scan.moves) > np.maximum(
                criteria.least_moves * cells.deviations, _LEAST_LEAD * scan.runners_up
            )
            for term in np.flatnonzero(is_large & (strengths > 1) & is_searched).tolist():
                series = values[client][:, term]
                move = float(scan.moves[term])
                place = _sharp_place(series, int(scan.places[term]), width, move)
                is_measured = place and cells.weights[max(place - width, 0) : place + width, term].all()
                if (
                    place
                    and is_measured
                    and _lasts(series, place, width, move)
                    and _beats_sampling(cells, term, place, width, move)
                ):
                    abruptness = _abruptness(series, place, width) * np.sign(move)
                    yield client, _Jump(float(strengths[term]), int(cells.steps[place]), term, width, move, abruptness)


def _without_outliers(values: Floats) -> Floats:
    medians = median_filter(values, (_MEDIAN_CELLS, 1), mode="mirror")
    # The distances nearby count too, since a term may be noisy for only a part of the series.
    distances = np.abs(np.diff(values, axis=0, prepend=values[1:2]))
    nearby = median_filter(distances, (_NEARBY_CELLS, 1), mode="mirror")
    reach = _OUTLIER_DISTANCE * np.maximum(nearby, distances.mean(axis=0))
    return values.clip(medians - reach, medians + reach)


def _scan(values: Floats, width: int) -> _Scan:
    sums = cumulative(values)
    places = np.arange(width, len(values) - width + 1)
    moves = (sums[places + width] - 2 * sums[places] + sums[places - width]) / width
    best = np.abs(moves - np.median(moves, axis=0)).argmax(axis=0)
    is_elsewhere = np.abs(np.arange(len(moves))[:, None] - best) >= width
    counts = is_elsewhere.sum(axis=0).clip(1)
    moves -= (moves * is_elsewhere).sum(axis=0) / counts  # That is what a trend adds.
    others = np.abs(moves) * is_elsewhere
    degrees = _DEGREES_PER_WINDOW * max(len(values) / width - 3, 1)
    largest = moves[best, np.arange(len(best))]
    return _Scan(places[best], largest, np.square(others).sum(axis=0) / counts, others.max(axis=0), degrees)


def _sharp_place(values: Floats, place: int, width: int, move: float) -> int | None:
    """Return the least-squares place of a step near this one, unless the cells beside it make little of the move."""
    start = max(place - 2 * width, 0)
    near = values[start : place + 2 * width] * np.sign(move)
    before = np.arange(1, len(near))
    scores = -(near - near.mean()).cumsum()[:-1] / np.sqrt(before * (len(near) - before))
    place = start + int(before[np.where(np.abs(start + before - place) <= width // 2, scores, -np.inf).argmax()])
    reach = max(width // 4, 2)
    nearest = values[place : place + reach].mean() - values[place - reach : place].mean()
    return place if nearest / move > _LEAST_SHARPNESS else None


def _abruptness(values: Floats, place: int, width: int) -> float:
    """Return the t of a step in a regression of the cells near it on a step and a line."""
    near = np.arange(max(place - 2 * width, 0), min(place + 2 * width, len(values)))
    line = level_basis(near, (), near)
    step = residuals_of((near >= place).astype(np.float64), line)
    rest = residuals_of(values[near], line)
    explained = step @ rest / np.linalg.norm(step)
    return float(explained / np.sqrt(max(rest @ rest - explained**2, TINY) / (len(near) - 3)))


def _beats_sampling(cells: CellSummaries, term: int, place: int, width: int, move: float) -> bool:
    """Say whether a move is more than the rows within the cells would give, which a few cells may hide by chance."""
    near = slice(max(place - width, 0), place + width)
    variance = (cells.scatter[near, term] / cells.weights[near, term]).mean()
    return bool(move**2 > _LEAST_LOCAL_Z**2 * 2 * variance / width)


def _lasts(values: Floats, place: int, width: int, move: float) -> bool:
    """Say whether a move holds over long windows too, and stands out from the cells around it."""
    before = values[max(place - _LASTING_CELLS, 0) : place]
    after = values[place : place + _LASTING_CELLS]
    sides = (before[-width:], after[:width])
    variance = np.mean([side.var() for side in sides])
    roughness = np.mean([np.square(np.diff(side)).mean() / 2 for side in sides])
    # Cells that glide count as one observation.
    observations = width if variance < _MOST_SMOOTHNESS * roughness else 2
    stands_out = move**2 > _LEAST_LOCAL_Z**2 * 2 * variance / observations
    return bool(stands_out and (np.median(after) - np.median(before)) / move > _LEAST_SHARE)


def _share(cells: CellSummaries, jump: _Jump) -> float:
    """Return how much of a jump a client's own means make. It may have come from the other clients'."""
    place = int(np.searchsorted(cells.steps, jump.step))
    if not LONG_SEGMENT <= place <= len(cells.steps) - LONG_SEGMENT:
        return 0
    values = cells.means[:, jump.term]
    move = values[place : place + jump.width].mean() - values[max(place - jump.width, 0) : place].mean()
    return float(move / jump.move)


def _place(timeline: ClientTimeline, jump: _Jump) -> None:
    """Give a client an abrupt transition, in the place of any that it has at that time."""
    step = jump.step
    steps = timeline.series.steps
    place = int(np.searchsorted(steps, step))
    first, last = steps[[place - LONG_SEGMENT + 1, place + LONG_SEGMENT - 1]]
    clashing = [each for each in timeline.transitions if each.step <= last and first <= each.last]
    if len(clashing) == 1 and not clashing[0].duration:
        return
    if any(each.duration for each in clashing) and jump.abruptness < _ABRUPTNESS_WITHIN_SLOW:
        return
    timeline.transitions[:] = [each for each in timeline.transitions if each not in clashing]
    timeline.add(Transition(step, step))
