"""Tests by small models that are fitted before and after a change.

Each model is a ridge regression, of a number or of the one-hot classes, which needs only sums from the clients. Every
figure is cross-validated over two folds. An error is a share of wrong classes, or a mean absolute error.
"""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.chosen_cells import AFTER, BEFORE, MIDWAY
from driftfed.diagnosis.clients.asking import Clients
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.probes import TESTED_MODELS
from driftfed.diagnosis.clients.responder import PARTS
from driftfed.diagnosis.numerics import TINY

_RIDGE = 10.0  # the penalty on the squared weights, against the sum of the squared errors
_GATE_RIDGE = 20.0  # likewise
_CLASS_PSEUDOCOUNT = 5.0  # keeps the few rows of a rare class from getting huge balancing weights
_CONFLICT_DEVIATIONS = 3  # the standard errors by which a single model must be worse than two
_LEAST_ADDED_ERROR = 0.03  # that a single model must add to the error of two, summed over both sides
_EXTRAPOLATION_ALLOWANCE = 0.15  # more for each unit of separation: a small model fails across unlike inputs anyway
_STARK_CONFLICT = 0.25  # So much added error is real drift even if the inputs, too, tell the sides apart.
_ERROR_OF_UNIT = 3.0  # For a number, those three are shares of so many times the usual error.
_OWN, _EARLIER, _LATER, _JOINT, _GATED = range(TESTED_MODELS)
_SIDES = [BEFORE, AFTER]


class ModelTest(NamedTuple):
    """How a model for each side of a change fares against a single model for both."""

    is_conflict: bool  # whether every single model is clearly worse
    separation: float  # how well the inputs alone tell the sides apart: the true less the false positive rate
    disagreement: float  # between the two sides' models: a share of inputs, or a distance in the label's deviations
    added_error: float  # by the best single model without a gate, summed over both sides
    midway_error: float  # of a model for the cells midway, beyond the errors of the sides' own models
    error_before: float  # of the earlier model
    error_after: float  # of the same model
    refitted_error: float  # of the later model


def compare_models(clients: Clients, basis: Basis, cells: Ints) -> ModelTest:
    """Fit and test models on the chosen cells, in three requests.

    A conflict must hold with the classes weighted as they come, under which a change in P(x) keeps the boundary, and
    with them weighted alike, under which a change in P(y) does. One of the single models is a mixture of experts, since
    one model can be both where the inputs tell the sides apart. The separation is a classifier two-sample test
    (Lopez-Paz and Oquab, 2017, "Revisiting classifier two-sample tests").
    """
    outputs = len(basis.contrasts)
    width = basis.design_width
    counts = clients.sums("class_counts", {"counts": (PARTS, outputs)}, basis, cells)["counts"].round()
    rows = counts.sum(axis=1).clip(1)
    weightings = _weightings(counts)
    each = weightings.shape[:2]
    shapes = {"grams": (*each, width, width), "crosses": (*each, width, outputs)}
    equations = clients.sums("normal_equations", shapes, basis, cells, weightings=weightings)
    models = _models(equations["grams"], equations["crosses"], rows)
    gates = _gates(equations["grams"][0], rows)
    shapes = dict.fromkeys(("losses", "variances", "disagreements"), (*each, TESTED_MODELS)) | {"positives": (PARTS,)}
    tested = clients.sums("tests", shapes, basis, cells, weightings=weightings, models=models, gates=gates)

    def by_side(values: Floats) -> Floats:
        return values.reshape(len(values), PARTS // 2, 2, -1).mean(axis=2)

    errors = by_side(tested["losses"])
    added = (errors - errors[..., :1])[:, _SIDES].sum(axis=1)[:, _EARLIER:]
    margins = (
        _CONFLICT_DEVIATIONS * np.sqrt(by_side(tested["variances"].clip(0))[:, _SIDES].sum(axis=1) / 2)[:, _EARLIER:]
    )
    positive_shares = (tested["positives"] / rows).reshape(-1, 2).mean(axis=1)
    separation = max(float(positive_shares[AFTER] - positive_shares[BEFORE]), 0.0)
    own_error = float(errors[0, _SIDES, _OWN].mean())
    unit = 1 if basis.has_classes else _ERROR_OF_UNIT * own_error
    is_clear = (added > np.maximum(unit * (_LEAST_ADDED_ERROR + _EXTRAPOLATION_ALLOWANCE * separation), margins)).all(
        axis=1
    )
    is_stark = (added > np.maximum(unit * _STARK_CONFLICT, margins))[:, :-1].all(axis=1)
    disagreements = by_side(tested["disagreements"] / rows[:, None])[0]
    return ModelTest(
        is_conflict=bool((is_clear | is_stark).all()),
        separation=separation,
        disagreement=float(disagreements[BEFORE, _LATER] + disagreements[AFTER, _EARLIER]) / 2,
        added_error=float(added[0, :-1].min()),
        midway_error=float(errors[0, MIDWAY, _OWN]) - own_error,
        error_before=float(errors[0, BEFORE, _OWN]),
        error_after=float(errors[0, AFTER, _EARLIER]),
        refitted_error=float(errors[0, AFTER, _OWN]),
    )


def _weightings(counts: Floats) -> Floats:
    """Return weights that add up to 1 in each part: equal ones and, for classes, ones that balance those."""
    weightings = [np.ones_like(counts)]
    if counts.shape[1] > 1:
        weightings.append(1 / (counts + _CLASS_PSEUDOCOUNT))
    return np.array([each / (each * counts).sum(axis=1, keepdims=True).clip(TINY) for each in weightings])


def _ridge(gram: Floats, cross: Floats, penalty: float) -> Floats:
    return np.linalg.solve(gram + penalty * np.eye(gram.shape[-1]), cross)


def _models(grams: Floats, crosses: Floats, rows: Floats) -> Floats:
    """Return the models to test on each part, all of which are fitted to the other fold."""
    own = [_ridge(grams[:, part], crosses[:, part], _RIDGE / rows[part]) for part in range(PARTS)]
    rivals = []
    for fold in (0, 1):
        both = [2 * side + fold for side in _SIDES]
        joint = _ridge(grams[:, both].mean(axis=1), crosses[:, both].mean(axis=1), _RIDGE / rows[both].sum())
        rivals.append([*(own[part] for part in both), joint])
    return np.array([[own[part ^ 1], *rivals[1 - part % 2]] for part in range(PARTS)]).transpose(2, 0, 1, 3, 4)


def _gates(grams: Floats, rows: Floats) -> Floats:
    """Return for each part a regression with the target -1 before the change and +1 after it, from the other fold."""
    means = grams[:, -1] / np.sqrt(grams[:, -1, -1:]).clip(TINY)  # since the design's last term is a constant
    gates = []
    for fold in (1, 0):
        before, after = (2 * side + fold for side in _SIDES)
        penalty = _GATE_RIDGE / rows[[before, after]].min()
        gates.append(_ridge(grams[before] + grams[after], means[after] - means[before], penalty))
    return np.array(gates * (PARTS // 2))
