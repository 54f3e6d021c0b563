"""Moving a concept by a given severity, in each of the three forms of drift."""

import itertools
from dataclasses import replace
from typing import Literal

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.scenarios.concept import MOST_FOCUS, Concept, within

Form = Literal["real", "virtual", "prior"]

TOLERANCE = 0.01  # how far a severity may be missed, and how near two concepts are if they count as one
_LENGTHS = np.linspace(0, 1, 9)
_STEEPEST_TILT = 30.0


def freedom(concept: Concept, form: Form) -> int:
    """In how many independent directions the concept can drift."""
    return {"real": concept._freedom, "virtual": len(concept.features), "prior": len(concept.classes) - 1}[form]


def _class_axes(concept: Concept) -> Floats:
    """Orthonormal changes of the class mix."""
    classes = len(concept.classes)
    return np.linalg.qr(np.eye(classes)[:, 1:] - 1 / classes)[0]


def easiest_direction(concept: Concept, form: Form, rng: np.random.Generator) -> Floats:
    """A direction in which the concept has room to drift."""
    if form == "prior":  # toward the rarest class
        return _class_axes(concept)[np.argmin(np.where(concept._mix > 0, concept._mix, np.inf))]
    return rng.normal(size=count) if (count := freedom(concept, form)) > 1 else np.ones(count)


def _moved(concept: Concept, form: Form, direction: Floats, length: float) -> Concept:
    if form == "real":
        return concept._moved(direction, length)
    if form == "virtual":
        return replace(concept, focus=within(np.add(concept.focus or 0, 2 * length * direction), MOST_FOCUS))
    tilted = concept._mix * np.exp(_STEEPEST_TILT * length * _class_axes(concept) @ direction)
    return replace(concept, class_mix=tuple(tilted / tilted.sum()))


def distance(first: Concept, second: Concept, form: Form) -> float:
    """The share of inputs whose class changes or, for the other two forms, the total variation distance."""
    if form == "prior":
        return float(np.abs(first._mix - second._mix).sum() / 2)
    x, y = first._reference
    if form == "virtual":
        return float(np.abs(first._density(x, y) - second._density(x, y)).mean() / 2)
    return float(np.mean(first._density(x, y) * (first._classify(x, y) != second._classify(x, y))))


def _swapped(concept: Concept) -> Concept:
    pair = concept.classes[0], concept.classes[1]
    return replace(concept, swap=() if concept.swap else (pair,))


def nearest(concept: Concept, form: Form, direction: Floats, severity: float) -> tuple[Concept, float]:
    """The concept in this direction whose distance is nearest to the severity, and that distance.

    A boundary between two classes that cannot move far enough comes from the other end: the classes swap.
    """
    from scipy.optimize import brentq

    starts = [concept, _swapped(concept)] if form == "real" and len(concept.classes) == 2 else [concept]
    tried: list[tuple[Concept, float]] = []

    def excess(length: float, start: Concept) -> float:
        moved = _moved(start, form, direction, length) if length else start
        tried.append((moved, distance(concept, moved, form)))
        return tried[-1][1] - severity

    for start in starts:
        sign = np.sign(excess(0.0, start))
        for before, length in itertools.pairwise(_LENGTHS if len(direction) and sign else ()):
            if np.sign(excess(length, start)) != sign:
                brentq(excess, before, length, args=(start,), xtol=1e-5)
                break
        best = min(tried, key=lambda pair: abs(pair[1] - severity))
        if abs(best[1] - severity) <= TOLERANCE:
            break
    return best
