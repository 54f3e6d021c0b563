"""The form, speed, severity and cost of a change that a group of clients made alike."""

from typing import NamedTuple

import numpy as np

from driftfed.diagnosis.clients.terms import Term
from driftfed.diagnosis.evidence import Evidence
from driftfed.diagnosis.model_tests import ModelTest
from driftfed.diagnosis.numerics import TINY
from driftfed.diagnosis.transitions import straightness
from driftfed.streams.schema import Schema

_SURE = 1e-4  # the significance level at which some terms surely changed
_LIKELY = 0.01  # and that at which they may have
_LEAST_LABEL_MOVE = 0.03  # A smaller change of the class mix counts as a side effect of moving inputs.
_LEAST_LEVEL_MOVE = 0.2  # likewise for a number, in its standard deviations
_MIXTURE_ERROR_SHARE = 0.2  # of the conflict between the sides; an even mixture of them would show a half
_MIXTURE_STRAIGHTNESS = 0.9  # The mean of a mixture lies on the line between the means of its parts.
_LEAST_CELLS_FOR_INTERCEPT = 4
COLUMN_KINDS = ("mean", "spread", "stuck", "missing")


class Judgement(NamedTuple):
    """What kind of change a group of clients made."""

    form: str
    severity: float
    cost: float  # what it adds to the error of a model from before: a share of the rows or, for a number, of that error
    regret: float  # in the same unit, how much of the later error a refitted model saves
    is_mixture: bool  # whether the cells of a slow change mix old and new samples, which makes it gradual
    columns: list[int]  # those that moved most
    is_peak: bool = False  # whether it begins a season whose peak is far higher than usual


def judge(evidence: Evidence, test: ModelTest | None, schema: Schema, is_peak: bool) -> Judgement:
    """Judge a change as real if the relation moved, else as prior if the labels did, else as virtual.

    There is no ``test`` where the rows are too few to fit models. The terms then give the severity and the cost.
    """
    criteria = evidence.criteria
    costs = _costs_by_models(test, schema) if test else _costs_by_terms(evidence, schema)
    label_move = _label_move(evidence, schema)
    moved_columns = evidence.columns(*COLUMN_KINDS)
    if is_peak:
        return Judgement("prior", label_move, *costs, is_mixture=False, columns=moved_columns, is_peak=True)
    is_conflict = test is not None and test.is_conflict
    # A model's error on a few weeks of real rows is a matter of luck too, unless the terms bear it out.
    if not is_conflict and not evidence.has_moved(~criteria.of_form("virtual"), _LIKELY):
        costs = (0.0, 0.0)

    if is_conflict or _only_relation_moved(evidence, schema):
        severity = test.disagreement if test else _severity_by_terms(evidence, costs[0], label_move, schema)
        is_mixture = test is None or test.midway_error > _MIXTURE_ERROR_SHARE * test.added_error
        return Judgement("real", severity, *costs, is_mixture, moved_columns or evidence.columns("slope"))
    least_move = _LEAST_LABEL_MOVE if schema.classes else _LEAST_LEVEL_MOVE
    has_label_moved = evidence.has_moved(criteria.of_kind("label"), _SURE) and label_move >= least_move
    if has_label_moved or (schema.forecasting and not moved_columns):
        # A class mix between two others is always a mixture of them.
        return Judgement("prior", label_move, *costs, is_mixture=bool(schema.classes), columns=moved_columns)
    severity = test.separation if test else _separation_by_terms(evidence)
    return Judgement("virtual", severity, *costs, _mixes_inputs(evidence), moved_columns)


def _only_relation_moved(evidence: Evidence, schema: Schema) -> bool:
    """Say whether the inputs stayed as they were, and yet the labels or the residuals moved."""
    criteria = evidence.criteria
    is_input = criteria.of_form("virtual")
    # A forecast's inputs move with its level.
    if evidence.has_moved(is_input | (criteria.of_kind("label") & bool(schema.forecasting)), _LIKELY):
        return False
    return evidence.has_moved(~is_input, _LIKELY) or not is_input[evidence.clearness.argmax()]


def _label_move(evidence: Evidence, schema: Schema) -> float:
    """Return the total variation distance between the class mixes, or a number's move in its standard deviations."""
    moves = evidence.move.value[evidence.criteria.of_kind("label")]
    if not schema.classes:
        return float(np.abs(moves[0]))
    return float(np.abs(moves).sum() + np.abs(moves.sum())) / 2  # The second part is that of the rare classes.


def _costs_by_models(test: ModelTest, schema: Schema) -> tuple[float, float]:
    unit = 1 if schema.classes else max(test.error_before, TINY)
    return (test.error_after - test.error_before) / unit, (test.error_after - test.refitted_error) / unit


def _costs_by_terms(evidence: Evidence, schema: Schema) -> tuple[float, float]:
    """Return the rise in the reference's error. For a number, that has the intercept that fitted before."""
    if schema.classes:
        return float(evidence.move.value[evidence.criteria.terms.index(Term("loss"))]), 0.0
    if evidence.windows.before.length < _LEAST_CELLS_FOR_INTERCEPT:
        return 0.0, 0.0
    before, after = evidence.squares_about_earlier_mean(_residual_term(evidence))
    return float(np.sqrt(after / max(before, TINY))) - 1, 0.0


def _residual_term(evidence: Evidence) -> int:
    return int(np.flatnonzero(evidence.criteria.of_kind("boundary"))[-1])


def _severity_by_terms(evidence: Evidence, cost: float, label_move: float, schema: Schema) -> float:
    """Return a lower bound on how far the predictions had to move."""
    return max(abs(cost), label_move) if schema.classes else abs(float(evidence.move.value[_residual_term(evidence)]))


def _separation_by_terms(evidence: Evidence) -> float:
    """Return the lower bound on the total variation distance that the move of one term's mean gives."""
    moves = (evidence.move.value / evidence.cells.deviations)[evidence.criteria.of_form("virtual")]
    return min(float(np.square(moves).max()) / 4, 1.0)


def _mixes_inputs(evidence: Evidence) -> bool:
    """Say whether the terms move along a straight line during virtual drift, as those of a mixture do."""
    windows = evidence.windows
    if not windows.is_slow:
        return False
    return straightness(evidence.series, windows.before, windows.midway, windows.after) > _MIXTURE_STRAIGHTNESS
