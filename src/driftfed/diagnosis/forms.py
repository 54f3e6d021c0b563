"""What kind of change it is, by small models that are fitted on either side of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.sites import Sample, Sites, Span
from driftfed.diagnosis.transitions import Flanks

_RIDGE = 10.0
_LEAST_CONFLICT = 0.03  # the error, summed over both sides, that one model must add to that of two
_STRETCH = 0.15  # and more for sides with unlike inputs, across which a small model fails though nothing conflicts
_STARK = 0.25  # a conflict that is real even if the inputs, too, tell the sides apart
_LEAST_REMIX = 0.03
_COLUMNS = 3


class Kind(NamedTuple):
    """A change's form and severity, whether the cells within it are a mixture, and the features that moved most."""

    form: str
    severity: float
    mixed: bool
    columns: list[int]


def _solve(products: Floats, targets: Floats, samples: int) -> Floats:
    return np.linalg.solve(products + _RIDGE / max(samples, 1) * np.eye(len(products)), targets)


def _half(sample: Sample, half: int) -> Ints:
    return sample.rows[sample.half == half]


def _gate(sites: Sites, sides: Sequence[Sample], half: int) -> Floats:
    """The direction in which the second side's inputs lie from the first's."""
    (old, old_sums), (new, new_sums) = (sites.moments(_half(side, half), False) for side in sides)
    return _solve(old + new, (new_sums - old_sums).sum(axis=1), min(len(side.rows) for side in sides) // 4)


class _Contest(NamedTuple):
    """A model for each side against one for both, on rows that none has seen."""

    conflict: float  # the error, summed over both sides, that the best single model adds
    is_clear: bool
    disagreement: float  # the share of inputs on which the two sides' models differ
    error: float  # their mean


def _contest(sites: Sites, sides: Sequence[Sample], balanced: bool, least: float) -> _Contest:
    added, variance, disagreement, error = np.zeros(4), np.zeros(4), 0.0, 0.0
    for half in (0, 1):
        moments = [(*sites.moments(_half(side, half), balanced), len(_half(side, half))) for side in sides]
        joint = _solve(
            (moments[0][0] + moments[1][0]) / 2, (moments[0][1] + moments[1][1]) / 2, moments[0][2] + moments[1][2]
        )
        models = [*(_solve(*own) for own in moments), joint]
        gate = _gate(sites, sides, half)  # where the inputs tell the sides apart, one model can be both
        for own, side in enumerate(sides):
            errors, variances, differing = sites.duel(
                _half(side, 1 - half), np.array([models[own], *models]), balanced, gate
            )
            added, variance = added + (errors[1:] - errors[0]) / 2, variance + variances[1:] / 4
            disagreement, error = disagreement + differing[2 - own] / 4, error + errors[0] / 4
    doubts = 3 * np.sqrt(variance)
    is_clear = (added > np.maximum(least, doubts)).all() or (added > np.maximum(_STARK, doubts))[:3].all()
    return _Contest(float(added[:3].min()), bool(is_clear), float(disagreement), float(error))


def _error(sites: Sites, sample: Sample) -> float:
    models = [_solve(*sites.moments(_half(sample, half), False), len(_half(sample, half))) for half in (0, 1)]
    return float(np.mean([sites.duel(_half(sample, 1 - half), models[half][None], False)[0] for half in (0, 1)]))


def _separation(sites: Sites, sides: Sequence[Sample]) -> float:
    """How well a model tells one side's inputs from the other's: a lower bound on their total variation distance."""
    shares = []
    for half in (0, 1):
        direction = _gate(sites, sides, half)
        if all(len(_half(side, 1 - half)) for side in sides):
            shares.append(
                sites.above(_half(sides[1], 1 - half), direction) - sites.above(_half(sides[0], 1 - half), direction)
            )
    return max(float(np.mean(shares or 0)), 0.0)


def _moved_most(sites: Sites, sides: Sequence[Sample], real: bool) -> list[int]:
    """For real drift, the features whose relation to the class changed most; otherwise, whose mean or spread did."""
    profiles = []
    for counts, sums, squares in (sites.columns(side.rows) for side in sides):
        mean, shares = sums.sum(axis=0) / counts.sum(), counts[:, None] / counts.sum()
        profiles.append(
            sums / counts.sum() - shares * mean if real else np.array([mean, np.sqrt((squares - mean**2).clip(0))])
        )
    moved = np.linalg.norm(profiles[1] - profiles[0], axis=0)
    return [int(column) for column in np.argsort(-moved)[:_COLUMNS] if moved[column] >= 0.3 * moved.max() > 0]


def kind_of(sites: Sites, parts: Sequence[tuple[int, Flanks]], remixed: bool, explained: bool) -> Kind:
    """Judge a change that these clients made alike. The flags say whether their class mix surely changed, and whether
    that or a move of their inputs could be all that was seen.

    The boundary has moved only if no one model fits both sides, whether the classes are weighed as they come,
    under which a change in P(x) keeps the boundary, or alike, under which a change in P(y) does.
    """
    before, after = [], []
    for client, (start, stop, resume, end) in parts:
        margin = (resume - stop) // 5  # the ends of a slow change are not placed exactly
        before.append(Span(client, start, max(stop - margin, (start + stop + 1) // 2)))
        after.append(Span(client, min(resume + margin, (resume + end) // 2), end))
    sides = [sites.sample(before, from_end=True), sites.sample(after)]
    separation = _separation(sites, sides)
    least = _LEAST_CONFLICT + _STRETCH * separation
    conflict, is_clear, disagreement, error = _contest(sites, sides, False, least)
    if (is_clear and _contest(sites, sides, True, least).is_clear) or not explained:
        middles = [Span(client, *around.middle) for client, around in parts if around.resume > around.stop]
        mixed = bool(middles) and _error(sites, sites.sample(middles)) - error > 0.2 * conflict
        return Kind("real", disagreement, mixed, _moved_most(sites, sides, real=True))
    old, new = (counts / counts.sum() for counts in (sites.columns(side.rows)[0] for side in sides))
    columns = _moved_most(sites, sides, real=False)
    if remixed and (moved := float(np.abs(new - old).sum() / 2)) >= _LEAST_REMIX:
        return Kind("prior", moved, True, columns)
    return Kind("virtual", separation, True, columns)
