"""The optional statistics that need more than a model's outputs summed: its hidden features, and each sample's loss."""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints, sums_by_cell
from driftfed._support.limits import check_fits
from driftfed.errors import InputError
from driftfed.federation.even_errors import evened
from driftfed.federation.mixtures import Mixtures, Stack
from driftfed.models.model import Model, head_of
from driftfed.streams.matrices import Matrix
from driftfed.tasks.base import Axis, Extras, Predictions, Shapes, Statistics, Targets
from driftfed.tasks.classification.statistics import LEAST_PROBABILITY, count_by_cell
from driftfed.tasks.regression.task import Regression, only_for_classes


class CellRows(NamedTuple):
    """The rows of some cells, back to back."""

    x: Matrix
    rows: Ints
    bounds: Ints


def hidden_width(model: Model) -> int:
    """Return the number of a network's hidden features, which are the inputs of its last linear layer."""
    if not (head := head_of(model.layers)):
        raise InputError("Hidden features are the inputs of a network's last linear layer, and this model has none.")
    return head[0].shape[1]


def evaluation_shapes(model: Model, predictors: int, extras: Extras) -> Shapes:
    """Return the shape of each statistic of an `Evaluation` that is asked for."""
    shapes = model.task.evaluation_shapes(predictors, extras)
    if (extras.hidden or extras.losses) and isinstance(model.task, Regression):
        raise only_for_classes("A sum by class" if extras.hidden else "A log loss")
    if extras.hidden:
        by_class = (Axis.CELLS, model.task.outputs)
        shapes |= dict.fromkeys(("hidden_sums", "hidden_squares"), (predictors, *by_class, hidden_width(model)))
        shapes["hidden_counts"] = by_class
    if extras.losses:
        shapes |= {"losses": (predictors, Axis.SAMPLES), "labels": (Axis.SAMPLES,)}
    return shapes


def hidden_features(model: Model, stack: Stack, mixtures: Mixtures, cells: CellRows) -> Floats:
    """Return each row's hidden features under the heaviest model of its cell's mixture."""
    width = hidden_width(model)
    check_fits(3 * 8 * width * len(cells.rows), "The hidden features", "Ask for fewer cells.")
    features = np.zeros((len(cells.rows), width))
    member_of_row = np.repeat(mixtures.members[:, 0], np.diff(cells.bounds))
    for member in np.unique(member_of_row).tolist():
        if member in stack.from_sums:
            raise InputError("Trees and linear models that are fitted from sums have no hidden features.")
        is_own = member_of_row == member
        features[is_own] = model.hidden_features(stack.weights[member], cells.x, cells.rows[is_own])
    return features


def hidden_by_class(features: list[Floats], y: Targets, bounds: Ints, classes: int, min_rows: int) -> Statistics:
    """Return the counts, and each predictor's sums and squares, by cell and class."""
    counts = _without_small_classes(count_by_cell(y.astype(np.int64), bounds, classes), min_rows)
    totals = np.zeros((2, len(features), *counts.shape, features[0].shape[1] if features else 0))
    for predictor, values in enumerate(features):
        for label in range(classes):
            own = values.T * (y == label)
            totals[:, predictor, :, label] = [sums_by_cell(own, bounds).T, sums_by_cell(np.square(own), bounds).T]
    sums, squares = totals * (counts > 0)[:, :, None]
    return {"hidden_counts": counts, "hidden_sums": sums, "hidden_squares": squares}


def _without_small_classes(counts: Ints, min_rows: int) -> Ints:
    """Leave out each cell's smallest classes, until neither those that are told nor the rest have too few rows.

    >>> _without_small_classes(np.array([[9, 1, 6], [9, 0, 6]]), min_rows=5).tolist()
    [[9, 0, 0], [9, 0, 6]]
    """
    order = np.argsort(counts, axis=1, kind="stable")
    rising = np.take_along_axis(counts, order, axis=1)
    smaller = rising.cumsum(axis=1) - rising
    is_told = (rising >= min_rows) & ((smaller == 0) | (smaller >= min_rows))
    told = np.zeros_like(counts)
    np.put_along_axis(told, order, rising * is_told, axis=1)
    return told


def losses_by_sample(predictions: list[Predictions], y: Targets, bounds: Ints, min_rows: int) -> Statistics:
    """Return each sample's log loss and class. Under ``min_rows``, they tell no more than the cells' sums do."""
    labels = y.astype(np.int64)
    chances = np.array([each[np.arange(len(y)), labels] for each in predictions]).reshape(-1, len(y))
    losses = -np.log(np.maximum(chances, LEAST_PROBABILITY), dtype=np.float64)
    if min_rows == 1:
        return {"losses": losses, "labels": labels}
    cell_of_row = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    return {"losses": evened(losses, bounds), "labels": labels[np.lexsort([labels, cell_of_row])]}
