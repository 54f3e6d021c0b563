"""Tests by small classifiers that are fitted before and after a change.

Each classifier is a ridge regression of the one-hot classes, which needs only sums from the clients. Every figure is
cross-validated over two folds.
"""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.clients.probes import FOLDS, NormalEquations, Prober, Subsample

_RIDGE = 10.0  # the penalty on the squared weights, against the sum of the squared errors
_DISCRIMINANT_RIDGE_FACTOR = 4  # a discriminant's penalty is this many times that for all rows of the smaller side
_CONFLICT_DEVIATIONS = 3  # the standard errors by which a single model must be worse than two
_STARK_CONFLICT = 0.25  # so much added error is real drift even if the inputs, too, tell the sides apart
_SINGLE_MODELS = 4  # those fitted before, after and to both sides, and last a mixture of experts of the first two
_UNGATED = slice(-1)  # all but the mixture of experts


class BeforeAndAfter(NamedTuple):
    """Rows from the two sides of a change."""

    before: Subsample
    after: Subsample


class ConflictTest(NamedTuple):
    """How a model for each side of a change fares against a single model for both."""

    is_significant: bool
    added_error: float  # by the best single model without a gate, summed over both sides
    disagreement: float  # the share of inputs to which the two sides' models give different classes
    separate_error: float  # the mean error of each side's model on its own side


def measure_conflict(prober: Prober, sides: BeforeAndAfter, least_added_error: float, balanced: bool) -> ConflictTest:
    """Test whether every single model is clearly worse than a model for each side.

    One of the single models is a mixture of experts, since one model can be both where the inputs tell the sides apart.
    """
    added_errors = np.zeros(_SINGLE_MODELS)
    variances = np.zeros(_SINGLE_MODELS)
    disagreement = 0.0
    separate_error = 0.0
    evaluations = len(FOLDS) * len(sides)
    for fold in FOLDS:
        equations = [prober.normal_equations(side.training_rows(fold), balanced) for side in sides]
        separate_models = [_solve_ridge(*each) for each in equations]
        rivals = [*separate_models, _solve_ridge(*_weigh_alike(*equations))]
        gate = _fit_discriminant(prober, sides, fold)
        for this_side, side in enumerate(sides):
            paired = prober.paired_errors(side.test_rows(fold), separate_models[this_side], rivals, gate, balanced)
            other_side = 1 - this_side
            added_errors += paired.added_errors / len(FOLDS)
            variances += paired.variances / len(FOLDS) ** 2
            disagreement += paired.disagreements[other_side] / evaluations
            separate_error += paired.reference_error / evaluations

    margins = _CONFLICT_DEVIATIONS * np.sqrt(variances)
    is_clear = (added_errors > np.maximum(least_added_error, margins)).all()
    is_stark = (added_errors > np.maximum(_STARK_CONFLICT, margins))[_UNGATED].all()
    return ConflictTest(
        is_significant=bool(is_clear or is_stark),
        added_error=float(added_errors[_UNGATED].min()),
        disagreement=float(disagreement),
        separate_error=float(separate_error),
    )


def cross_validated_error(prober: Prober, subsample: Subsample) -> float:
    """Return the error rate of a classifier that is fitted to these rows."""
    errors = []
    for fold in FOLDS:
        classifier = _solve_ridge(*prober.normal_equations(subsample.training_rows(fold)))
        errors.append(prober.error_rate(subsample.test_rows(fold), classifier))
    return float(np.mean(errors))


def input_separation(prober: Prober, sides: BeforeAndAfter) -> float:
    """Return how well the inputs alone tell the sides apart: the true positive rate less the false positive rate.

    That estimates a lower bound on the total variation distance between the two distributions of inputs. It is a
    classifier two-sample test (Lopez-Paz and Oquab, 2017, "Revisiting classifier two-sample tests").
    """
    separations = []
    for fold in FOLDS:
        before = sides.before.test_rows(fold)
        after = sides.after.test_rows(fold)
        if len(before) and len(after):
            discriminant = _fit_discriminant(prober, sides, fold)
            separations.append(prober.positive_share(after, discriminant) - prober.positive_share(before, discriminant))
    return max(float(np.mean(separations)), 0.0) if separations else 0.0


def _solve_ridge(gram: Floats, cross: Floats, row_count: int) -> Floats:
    """Return the weights of a ridge regression, given its mean products."""
    return np.linalg.solve(gram + _RIDGE / max(row_count, 1) * np.eye(len(gram)), cross)


def _weigh_alike(before: NormalEquations, after: NormalEquations) -> NormalEquations:
    """Return the normal equations of both sides together, with half of the weight on each."""
    return NormalEquations(
        gram=(before.gram + after.gram) / 2,
        cross=(before.cross + after.cross) / 2,
        row_count=before.row_count + after.row_count,
    )


def _fit_discriminant(prober: Prober, sides: BeforeAndAfter, fold: int) -> Floats:
    """Return the weights of a ridge regression with the target -1 before the change and +1 after it."""
    before, after = (prober.normal_equations(side.training_rows(fold)) for side in sides)
    difference_of_means = (after.cross - before.cross).sum(axis=1)  # since each row's one-hot classes sum to one
    row_count = min(len(side.rows) for side in sides) // _DISCRIMINANT_RIDGE_FACTOR
    return _solve_ridge(before.gram + after.gram, difference_of_means, row_count)
