"""A whole diagnosis: find the changes, judge each, and group the segments between them into concepts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from driftfed._support.arrays import Floats
from driftfed.diagnosis import patterns
from driftfed.diagnosis.features import Found, ten_features
from driftfed.diagnosis.forms import Kind, kind_of
from driftfed.diagnosis.series import Series, measure_noise, pooled
from driftfed.diagnosis.sites import Cells, Sites
from driftfed.diagnosis.transitions import (
    Flanks,
    Transition,
    add_shared,
    align,
    flanks,
    straightness,
    transitions_of,
)
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema

_RATE = 0.005  # the nominal chance of any false change; the tails of real scores are heavier than the nominal ones
_LEAST_CELLS, _LEAST_SAMPLES = 3, 60  # with fewer, a client is too thin to judge
_ALIKE = 0.3  # one minus the cosine above which two clients' changes are judged together
_MOST_JUDGED = 1000


@dataclass(frozen=True)
class Examination:
    """All that a diagnosis found. Clients and features are positions in the schema."""

    schema: Schema
    changes: list[Found]
    segments: list[tuple[int, int, int, int]]  # client, first and last step, and concept
    features: dict[str, str | float | None]
    lasting: list[str]  # the forms in which clients differ for good
    cycle: float | None
    thin: list[int]


def _transitions(cells: Sequence[Cells], groups: list[slice]) -> tuple[list[Series], list[list[Transition]]]:
    noise = measure_noise(cells, groups)
    clients = [Series(own, noise, groups) for own in cells]
    found = [transitions_of(series, _RATE / 2 / len(clients)) for series in clients]
    if len(clients) > 1:
        fleet = Series(everyone := pooled(cells), measure_noise([everyone], groups), groups)
        shared = transitions_of(fleet, _RATE / 2)
        sudden = np.array([each.step for each in shared if each.step == each.last])
        for own in found:  # what is several sudden changes to the fleet may look like a slow one to a client
            own[:] = [
                each
                for each in own
                if np.sum((sudden >= each.step - 2) & (sudden <= each.last + 2)) < 2 or each.last - each.step < 2
            ]
        for transition, (start, _, _, end) in zip(shared, flanks(fleet, shared), strict=True):
            add_shared(clients, found, transition, (fleet.steps[start], fleet.steps[end - 1] + 1))
        align(clients, found)
    return clients, found


def _mean(cells: Cells, start: int, stop: int) -> tuple[Floats, int]:
    size = int(cells.sizes[start:stop].sum())
    return cells.sums[start:stop].sum(axis=0) / size, size


def _move(sites: Sites, cells: Cells, around: Flanks, form: str, noise: Floats) -> tuple[Floats, float]:
    """A change's direction along the principal axes, and what noise adds to its square."""
    (old, before), (new, after) = _mean(cells, *around[:2]), _mean(cells, *around[2:])
    prior, virtual, real = sites.groups.values()
    if form != "real":
        group = prior if form == "prior" else slice(virtual.start, virtual.start + sites.axes)
        return (new - old)[group], float(noise[group].sum()) * (1 / before + 1 / after)
    old, new = (
        (mean[real].reshape(sites.codes, -1) - np.outer(mean[prior], mean[virtual]))[:, : sites.axes].ravel()
        for mean in (old, new)
    )
    # Every turn of a boundary shortens the old direction, so only the sideways part tells two turns apart.
    sideways, chance = (
        new - old * (old @ new) / max(old @ old, 1e-12),
        float(noise[real].mean()) * len(old) * (1 / before + 1 / after),
    )
    return sideways if sideways @ sideways > 4 * chance else new - old, chance


def _alike(moves: Floats, noise: Floats) -> Iterator[list[int]]:
    """Groups of these moves that lie close together for their length, given what noise adds to each one's square."""
    products, both = moves @ moves.T, noise[:, None] + noise
    squares = np.diag(products)[:, None] + np.diag(products)
    close = squares - 2 * products < both * (1 + 3 * np.sqrt(4 / moves.shape[1])) + _ALIKE * (squares - both).clip(0)
    left = np.ones(len(moves), np.bool_)
    while left.any():
        group = np.flatnonzero(close[np.where(left, close @ left.astype(float), -1).argmax()] & left)
        left[group] = False
        yield group.tolist()


def _kinds(
    sites: Sites,
    names: Sequence[int],
    cells: Sequence[Cells],
    clients: Sequence[Series],
    found: list[list[Transition]],
    noise: Floats,
) -> dict[tuple[int, Transition], Kind]:
    """Judge together the clients that go from alike to alike at one time."""
    together, kinds = defaultdict(list), dict[tuple[int, Transition], Kind]()
    for client, own in enumerate(found):
        for transition, around in zip(own, flanks(clients[client], own), strict=True):
            together[transition].append((client, around))
    for transition, everyone in together.items():
        for parts in (everyone[start : start + _MOST_JUDGED] for start in range(0, len(everyone), _MOST_JUDGED)):
            (old, before), (new, after) = (
                map(np.array, zip(*(_mean(cells[c], *around[at : at + 2]) for c, around in parts), strict=True))
                for at in (0, 2)
            )
            for members in _alike(
                np.hstack([new - old, old - old.mean(axis=0)]), noise.sum() * (2 / before + 1 / after)
            ):
                kind = _judged(sites, names, clients, [parts[i] for i in members])
                kinds |= {(parts[i][0], transition): kind for i in members}
    return kinds


def _judged(sites: Sites, names: Sequence[int], clients: Sequence[Series], group: list[tuple[int, Flanks]]) -> Kind:
    contrasts = np.sum([clients[client].contrast(*around) for client, around in group], axis=0)
    sure, likely = (contrasts > chdtri(len(group) * clients[0].widths, p) for p in (1e-4, 0.01))
    explained = bool(likely[:2].any() or not likely[2])  # by something other than the boundary
    kind = kind_of(sites, [(names[client], around) for client, around in group], sure[0], explained)
    if kind.form == "virtual" and (
        slow := [(clients[c], around) for c, around in group if around.resume > around.stop]
    ):
        bend = np.median([straightness(series, around[:2], around.middle, around[2:]) for series, around in slow])
        return kind._replace(mixed=bool(bend > 0.9))  # the mean of a mixture lies on the line between its parts'
    return kind


def examine(stream: BaseStream) -> Examination:
    """Diagnose a stream."""
    schema, sites = stream.schema, Sites(stream)
    names = [client for client in range(len(schema.clients)) if sites.holds(client, _LEAST_CELLS, _LEAST_SAMPLES)]
    thin = sorted(set(range(len(schema.clients))) - set(names))
    if not names:
        return Examination(schema, [], [], dict.fromkeys(ten_features([], 1, 1, None)), [], None, thin)
    cells = [sites.cells(client) for client in names]
    clients, found = _transitions(cells, list(sites.groups.values()))
    kinds = _kinds(sites, names, cells, clients, found, noise := patterns.cell_noise(cells))

    around = [flanks(series, own) for series, own in zip(clients, found, strict=True)]
    runs = [
        (client, *run)
        for client, own in enumerate(around)
        for run in ([own[0][:2], *(each[2:] for each in own)] if own else [(0, len(clients[client]))])
    ]
    means, sizes = map(np.array, zip(*(_mean(cells[client], start, stop) for client, start, stop in runs), strict=True))
    follows = np.array([i - 1 if start else -1 for i, (_, start, _) in enumerate(runs)])
    concepts, changes, first = patterns.group_segments(means, sizes, noise, follows).tolist(), [], 0
    for client, own in enumerate(found):
        for i, transition in enumerate(own):
            form, severity, mixed, columns = kinds[client, transition]
            concept, move = concepts[first + i + 1], _move(sites, cells[client], around[client][i], form, noise)
            returns = concept in concepts[first : first + i]
            step, last = cells[client].steps[list(around[client][i][1:3])].tolist()  # those at which it has cells
            speed = "abrupt" if step == last else "gradual" if mixed else "incremental"
            changes.append(Found(names[client], step, last, form, speed, severity, columns, concept, returns, *move))
        first += len(own) + 1
    segments = [
        (names[client], int(cells[client].steps[start]), int(cells[client].steps[stop - 1]), concept)
        for (client, start, stop), concept in zip(runs, concepts, strict=True)
    ]
    cycle, lasting = (
        patterns.cycle_of(cells, schema.steps),
        patterns.lasting_differences(cells, sites.groups, noise, schema.steps),
    )
    return Examination(
        schema, changes, segments, ten_features(changes, len(names), schema.steps, cycle), lasting, cycle, thin
    )
