"""Drift by its ten features, and the concepts and changes that make it happen."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Floats, Ints
from driftfed._support.randomness import generator
from driftfed._support.validated import Count, Share, Validated
from driftfed.errors import InputError, counted
from driftfed.scenarios import moves
from driftfed.scenarios.concept import Concept
from driftfed.scenarios.moves import TOLERANCE, Form
from driftfed.scenarios.schedule import Change, Speed

MAX_CONCEPTS = 1_000
MAX_CHANGES = 200_000
_TURNS = 8  # random directions that are tried when a concept can go no further straight on

Part = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class Drift(Validated):
    """How concepts change over time and across clients. `Scenario.compose` turns it into a stream.

    Parameters
    ----------
    form
        ``"real"`` moves the boundary, ``"virtual"`` the inputs and ``"prior"`` the class mix.
    speed, duration
        ``"abrupt"``; or ``"gradual"`` or ``"incremental"``, over so many steps.
    severity
        Of each change: the share of inputs whose class changes or, for the other two forms, the total
        variation distance.
    recurrence
        The share of a client's changes, its first aside, that return to the concept before. The others lead
        to concepts that it has not met.
    frequency
        A client's changes per step, from ``start`` on. By default it changes once.
    predictability
        One minus the coefficient of variation of the intervals between changes: 1 is clockwork.
    coverage
        The share of clients that drift. They are the last ones.
    synchronism
        At 1 they change together. At 0 their changes are spread evenly over the time until the next one.
    direction
        At 1 they all move the same way, and at 0 half of them move the opposite way.
    correlation
        The mean cosine between two clients' moves, their direction aside: at 1 they lie on one line, and at
        0 they have nothing in common.
    start
        The step of the first change. By default, a fifth of the way through.

    References
    ----------
    Yang, Chen, Zhang, Wang and Yang, "An Impact Study of Concept Drift in Federated Learning", ICDM 2023.
    """

    form: Form = "real"
    speed: Speed = "abrupt"
    duration: Count | None = None
    severity: Annotated[float, Field(ge=2 * TOLERANCE, le=1)] = 0.3
    recurrence: Share = 0.0
    frequency: Part | None = None
    predictability: Share = 1.0
    coverage: Part = 1.0
    synchronism: Share = 1.0
    direction: Share = 1.0
    correlation: Share = 1.0
    start: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        Change(1, 1, speed=self.speed, duration=self.duration or 0)
        if self.frequency is None and (self.recurrence or self.predictability < 1):
            raise InputError("A single change has no recurrence or predictability. Set a frequency.")
        if self.frequency and 1 / self.frequency < (self.duration or 1):
            raise InputError(
                f"Changes that last {self.duration} steps cannot come every {1 / self.frequency:g}. "
                "Lower the frequency or the duration."
            )
        if self.direction < 1 and not self.correlation:
            raise InputError("With a correlation of 0 the clients share no line, so none can move the opposite way.")


def realise(
    drift: Drift, concept: Concept, clients: Sequence[str], steps: int, seed: int
) -> tuple[list[Concept], list[Change]]:
    """The concepts, this one first, and the changes."""
    if not isinstance(drift, Drift) or not isinstance(concept, Concept):
        raise InputError("Composing takes a concept, such as Hyperplane(), and a Drift.")
    covered = clients[len(clients) - round(drift.coverage * len(clients)) :]
    if not covered:
        raise InputError(f"A coverage of {drift.coverage:g} reaches none of the {len(clients)} clients.")
    if len(covered) < 2 and min(drift.synchronism, drift.direction, drift.correlation) < 1:
        raise InputError("Synchronism, direction and correlation compare clients, so the drift must cover two or more.")
    onsets, lags = _timing(drift, steps, len(covered), generator(seed, "timing"))
    route = _route(drift, len(onsets), generator(seed, "route"))
    directions, headings = _directions(drift, concept, len(covered), generator(seed, "directions"))
    if len(directions) * max(route) > MAX_CONCEPTS or len(onsets) * len(covered) > MAX_CHANGES:
        raise InputError(
            f"This drift needs more than {MAX_CONCEPTS:,} concepts or {MAX_CHANGES:,} changes. "
            "Lower the frequency, or raise the recurrence."
        )
    chains = [_chain(drift, concept, way, route, generator(seed, "turns")) for way in directions]
    if any(moves.distance(chains[0][0], other[0], drift.form) < TOLERANCE for other in chains[1:]):
        raise InputError(
            f"At a severity of {drift.severity:g} all directions lead to the same concept. "
            "Lower it, or leave direction and correlation at 1."
        )
    changes = [
        Change(onset + lag, place and heading * max(route) + place, (client,), drift.speed, drift.duration or 0)
        for client, lag, heading in zip(covered, lags.tolist(), headings.tolist(), strict=True)
        for onset, place in zip(onsets.tolist(), route, strict=True)
    ]
    return [concept, *(link for chain in chains for link in chain)], changes


def _timing(drift: Drift, steps: int, clients: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """When the first client's changes begin, and how far each client lags behind it."""
    start = drift.start or max(1, steps // 5)
    room = steps - start - (drift.duration or 0)
    if room < 1:
        raise InputError(f"A change that starts at step {start} does not end within the {steps} steps.")
    period = min(1 / drift.frequency, room) if drift.frequency else room
    lags = ((1 - drift.synchronism) * period * np.arange(clients) / clients).astype(np.int64)
    if drift.synchronism < 1 and not lags.any():
        raise InputError(f"There are too few steps between changes for a synchronism of {drift.synchronism:g}.")
    if drift.frequency is None:
        return np.array([start]), lags
    count = int((room - 1 - lags[-1]) / period + 1e-9)  # of intervals
    if count < 1 + (drift.predictability < 1):
        raise InputError(
            f"At a frequency of {drift.frequency:g}, the {steps} steps hold only {counted(count + 1, 'change')}. "
            "Raise it, or add steps."
        )
    elapsed = np.cumsum([0, *_intervals(drift, count, period, rng)])
    return start + np.floor(elapsed + 1e-6).astype(np.int64), lags


def _intervals(drift: Drift, count: int, period: float, rng: np.random.Generator) -> Floats:
    """Random intervals with exactly this mean and the wanted variation, none shorter than a change."""
    from scipy.optimize import brentq
    from scipy.special import softmax

    least, draws = drift.duration or 1, np.log(rng.exponential(size=count))

    def intervals(sharpness: float) -> Floats:
        return least + count * (period - least) * softmax(sharpness * draws)

    def excess(sharpness: float) -> float:
        return float(intervals(sharpness).std() / period - (1 - drift.predictability))

    if drift.predictability == 1:
        return intervals(0)
    if excess(1e4) < 0:
        raise InputError(
            f"These {count + 1} changes cannot be less predictable than {drift.predictability - excess(1e4):.2f}. "
            "Raise the predictability, add steps, or shorten the duration."
        )
    return intervals(brentq(excess, 0, 1e4))


def _route(drift: Drift, changes: int, rng: np.random.Generator) -> list[int]:
    """Where each change leads. Concepts are numbered as a client meets them, from 0 before any change."""
    returns = rng.permutation(changes - 1) < round(drift.recurrence * (changes - 1))
    route, newest = [0, 1], 1
    for back in returns.tolist():
        newest += not back
        route.append(route[-2] if back else newest)
    return route[1:]


def _directions(drift: Drift, concept: Concept, clients: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """The distinct unit vectors along which clients move, and which is each client's."""
    count = moves.freedom(concept, drift.form)
    if count < (needed := 2 if drift.correlation < 1 else int(drift.direction < 1)):
        raise InputError(
            f"A {'correlation' if needed == 2 else 'direction'} below 1 needs a concept that can drift in "
            f"{counted(needed, 'dimension')}, and {drift.form} drift of this {type(concept).__name__} has {count}. "
            "Use, say, a Hyperplane with more dimensions."
        )
    if not count:
        return np.zeros((1, 0)), np.zeros(clients, np.int64)
    common = moves.easiest_direction(concept, drift.form, rng)
    axes = np.linalg.qr(np.column_stack([common, rng.normal(size=(count, min(count - 1, clients)))]))[0].T
    vectors = np.tile(common / np.linalg.norm(common), (clients, 1))
    if drift.correlation < 1:
        # Each client gets an axis of its own while they last, and then their opposites, so that they cancel.
        lap, axis = np.divmod(np.arange(clients), len(axes) - 1)
        own = axes[1 + axis] * (-1.0) ** lap[:, None]
        chance = (np.sum(own.sum(axis=0) ** 2) - clients) / (clients * (clients - 1))  # their own mean cosine
        shared = (drift.correlation - chance) / (1 - chance)
        vectors = np.sqrt(max(shared, 0)) * vectors + np.sqrt(min(1 - shared, 1)) * own
    contrary = int((1 - drift.direction) * clients / 2 + 0.5 - 1e-9)
    if drift.direction < 1 and not contrary:
        raise InputError(f"A direction of {drift.direction:g} turns none of the {clients} clients the opposite way.")
    vectors[rng.permutation(clients)[:contrary]] *= -1
    return np.unique(vectors, axis=0, return_inverse=True)


def _chain(
    drift: Drift, concept: Concept, direction: Floats, route: list[int], rng: np.random.Generator
) -> list[Concept]:
    """The new concepts of a route, each one severity from the concept that is left for it."""
    met, reached = [concept], 0.0
    for source, target in itertools.pairwise([0, *route]):
        if target < len(met):
            continue
        # The first move must keep its direction if the clients' directions are to be compared.
        free = len(met) > 1 or drift.direction == drift.correlation == 1
        turns = rng.normal(size=(_TURNS * (len(direction) > 1), len(direction)))
        ways = (direction, -direction, *turns) if free else (direction,)
        # A new concept keeps well clear of the old ones if it can, so that it does not look like a return.
        for clearance, way in itertools.product((drift.severity / 2, TOLERANCE), ways):
            found, distance = moves.nearest(met[source], drift.form, way / (np.linalg.norm(way) or 1), drift.severity)
            reached = max(reached, distance)
            if abs(distance - drift.severity) <= TOLERANCE and all(
                moves.distance(old, found, drift.form) >= clearance for old in met
            ):
                met.append(found)
                break
        else:
            what = f"{drift.form} drift of this {type(concept).__name__}"
            if drift.form == "real" and not concept._freedom:
                raise InputError(f"Only swapping its classes is known as {what}. Give its versions with a Schedule.")
            raise InputError(
                f"A severity of {drift.severity:g} is out of reach: the nearest that {what} comes is {reached:.2f}."
                if len(met) == 1
                else f"At a severity of {drift.severity:g}, {what} runs out of new concepts after {len(met)}, and "
                f"{max(route) + 1} are needed. Raise the recurrence, or lower the frequency or the severity."
            )
    return met[1:]
