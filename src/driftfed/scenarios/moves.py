"""Moving a concept by a given severity, in each of the three forms of drift.

A move has a direction, which is a unit vector, and a length from 0 to 1. A length of 1 goes as far as is of any use.
"""

import itertools
import math
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.scenarios.boundaries import SEA, Circle, Hyperplane, Sine, orientation_of, turned
from driftfed.scenarios.concept import MAX_FOCUS, Concept, sampler_of
from driftfed.scenarios.dataset import Dataset
from driftfed.scenarios.selection import Vector

Form = Literal["real", "virtual", "prior"]

TOLERANCE = 0.01  # A severity may be missed by this much, and two concepts that are this near count as one.

_BRACKET_LENGTHS = np.linspace(0, 1, 9)
_LENGTH_TOLERANCE = 1e-5
# These say how far a move of length 1 takes each setting.
_HALF_TURN = 180
_SINE_OFFSET_RANGE = 2
_SEA_THRESHOLD_RANGE = 20
_UNIT_BALL_DIAMETER = 2
_STEEPEST_TILT = 30.0


class Move(NamedTuple):
    """A move leads to a concept, at some distance from the one that it left."""

    concept: Concept
    distance: float


def degrees_of_freedom(concept: Concept, form: Form) -> int:
    """Return the number of independent directions in which the concept can drift."""
    if form == "virtual":
        return len(concept.features)
    if form == "prior":
        return len(concept.classes) - 1
    match concept:
        case Hyperplane():
            return concept.dimensions - 1
        case Sine() | SEA():
            return 1
        case Circle():
            return 2
        case Dataset():
            return len(concept.features)
    return 0


def _move_boundary(concept: Concept, direction: Floats, length: float) -> Concept:
    """Change P(y|x). The kinds of concept are those to which `degrees_of_freedom` gives any real drift."""
    match concept:
        case Hyperplane(dimensions=2):
            return replace(concept, angle=concept.angle + _HALF_TURN * length * direction[0])
        case Hyperplane():
            return turned(concept, _tangent_of(concept, direction), _HALF_TURN * length)
        case Sine():
            return replace(concept, offset=concept.offset + _SINE_OFFSET_RANGE * length * direction[0])
        case SEA():
            return replace(concept, threshold=concept.threshold + _SEA_THRESHOLD_RANGE * length * direction[0])
        case Circle():
            return replace(concept, center=tuple(concept.center + length * direction))
        case Dataset():
            return replace(concept, relabel=_move_vector(concept.relabel, direction, length, longest=1))
    raise TypeError(f"The boundary of a {type(concept).__name__} cannot be moved.")


def _tangent_of(plane: Hyperplane, direction: Floats) -> Floats:
    """Turn a direction, which has one entry fewer than the plane has inputs, into a vector within the plane.

    The Householder reflection that takes the last axis to the line of the normal takes the other axes into the plane.
    """
    normal = orientation_of(plane).normal
    last_axis = np.eye(1, plane.dimensions, plane.dimensions - 1)[0]
    mirror = normal + math.copysign(1, normal[-1]) * last_axis
    padded = np.append(direction, 0)
    return padded - 2 * mirror * (mirror @ padded) / (mirror @ mirror)


def _move_vector(vector: Vector | None, direction: Floats, length: float, longest: float) -> Vector:
    """Move a vector, and shorten it if it has become too long."""
    moved = np.add(vector or 0, _UNIT_BALL_DIAMETER * length * direction)
    norm = float(np.linalg.norm(moved))
    if norm > longest:
        moved = moved * (longest / norm)
    return tuple(moved.tolist())


def _class_axes(concept: Concept) -> Floats:
    """Return an orthonormal basis, as columns, of the changes to the class shares that keep their sum."""
    classes = len(concept.classes)
    return np.linalg.qr(np.eye(classes)[:, 1:] - 1 / classes).Q


def _move(concept: Concept, form: Form, direction: Floats, length: float) -> Concept:
    """Move the boundary, move the focus, or tilt the class shares exponentially."""
    if form == "real":
        return _move_boundary(concept, direction, length)
    if form == "virtual":
        return replace(concept, focus=_move_vector(concept.focus, direction, length, MAX_FOCUS))
    tilted = sampler_of(concept).class_shares * np.exp(_STEEPEST_TILT * length * _class_axes(concept) @ direction)
    return replace(concept, class_mix=tuple(tilted / tilted.sum()))


def easiest_direction(concept: Concept, form: Form, rng: np.random.Generator) -> Floats:
    """Return a direction in which the concept has room to drift. For prior drift, it favours the rarest class."""
    if form == "prior":
        shares = sampler_of(concept).class_shares
        rarest = np.argmin(np.where(shares > 0, shares, np.inf))
        return _class_axes(concept)[rarest]
    freedom = degrees_of_freedom(concept, form)
    return rng.normal(size=freedom) if freedom > 1 else np.ones(freedom)


def distance(first: Concept, second: Concept, form: Form) -> float:
    """Return the share of inputs whose class changes or, for the other two forms, the total variation distance."""
    before = sampler_of(first)
    after = sampler_of(second)
    if form == "prior":
        return float(np.abs(before.class_shares - after.class_shares).sum() / 2)
    x, y = before.reference
    weights = before.importance_weights(x, y)
    if form == "virtual":
        return float(np.abs(weights - after.importance_weights(x, y)).mean() / 2)
    return float(np.mean(weights * (before.classify(x, y) != after.classify(x, y))))


def _with_swap_toggled(concept: Concept) -> Concept:
    first, second = concept.classes
    return replace(concept, swap=() if concept.swap else ((first, second),))


def nearest_move(concept: Concept, form: Form, direction: Floats, severity: float) -> Move:
    """Return the move in this direction whose distance is nearest to the severity.

    A scan brackets the length, and Brent's method refines it. A boundary between two classes that cannot move far
    enough comes from the other end instead: the classes swap, and the boundary then moves.
    """
    from scipy.optimize import brentq

    tried: list[Move] = []

    def excess(length: float, start: Concept) -> float:
        moved = _move(start, form, direction, length) if length else start
        tried.append(Move(moved, distance(concept, moved, form)))
        return tried[-1].distance - severity

    def search_from(start: Concept) -> None:
        sign_at_start = np.sign(excess(0.0, start))
        if sign_at_start == 0 or len(direction) == 0:
            return
        for shorter, longer in itertools.pairwise(_BRACKET_LENGTHS):
            if np.sign(excess(longer, start)) != sign_at_start:
                brentq(excess, shorter, longer, args=(start,), xtol=_LENGTH_TOLERANCE)
                return

    def miss(move: Move) -> float:
        return abs(move.distance - severity)

    search_from(concept)
    if form == "real" and len(concept.classes) == 2 and min(map(miss, tried)) > TOLERANCE:
        search_from(_with_swap_toggled(concept))
    return min(tried, key=miss)
