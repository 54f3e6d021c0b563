"""The sums that clients give for fitting and testing small models on chosen cells.

A model is a matrix of weights from `Basis.design` to `Basis.targets`. For classes, the largest output wins. The rows
come in *parts*, and each *weighting* gives every part a weight for each class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.clients.basis import Basis

TESTED_MODELS = 5  # a part's own model, three rivals, and a mixture of the first two rivals


class Part(NamedTuple):
    """Some rows, of one client or of several."""

    inputs: Floats
    labels: Ints | Floats


def class_counts(basis: Basis, parts: Sequence[Part]) -> dict[str, Floats]:
    """Return how many rows of each part have each class. A number has one class."""
    if not basis.has_classes:
        return {"counts": np.array([[len(part.labels)] for part in parts], np.float64)}
    return {"counts": np.array([basis.targets(part.labels).sum(axis=0, dtype=np.float64) for part in parts])}


def normal_equations(basis: Basis, parts: Sequence[Part], weightings: Floats) -> dict[str, Floats]:
    """Return X'WX and X'WY for each weighting and part."""
    grams = np.zeros((*weightings.shape[:2], basis.design_width, basis.design_width))
    crosses = np.zeros((*weightings.shape[:2], basis.design_width, len(basis.contrasts)))
    for place, part in enumerate(parts):
        design = basis.design(part.inputs)
        for weighting, weights in enumerate(weightings[:, place]):
            weighted = design.T * _row_weights(basis, part, weights)
            grams[weighting, place] = weighted @ design
            crosses[weighting, place] = weighted @ basis.targets(part.labels)
    return {"grams": grams, "crosses": crosses}


def tests(basis: Basis, parts: Sequence[Part], weightings: Floats, models: Floats, gates: Floats) -> dict[str, Floats]:
    """Test each part's ``models`` under each weighting, and then one more: a mixture of experts.

    That follows the third model where the part's linear gate is positive, and the second elsewhere. The ``losses``
    are weighted. The ``variances`` of their differences from the first model's are as in McNemar's test.
    """
    losses, variances, disagreements = np.zeros((3, *weightings.shape[:2], TESTED_MODELS))
    positives = np.zeros(len(parts))
    for place, part in enumerate(parts):
        design = basis.design(part.inputs)
        is_positive = design @ gates[place] > 0
        positives[place] = is_positive.sum()
        for weighting, weights in enumerate(weightings[:, place]):
            outputs = design @ models[weighting, place].astype(np.float32)
            answers = outputs.argmax(axis=2) if basis.has_classes else outputs[:, :, 0]
            answers = np.vstack([answers, np.where(is_positive, answers[2], answers[1])])
            loss = _distance(basis, answers, part.labels)
            row_weights = _row_weights(basis, part, weights)
            losses[weighting, place] = loss @ row_weights
            variances[weighting, place] = np.square(loss - loss[0]) @ np.square(row_weights)
            disagreements[weighting, place] = _distance(basis, answers, answers[0]).sum(axis=1)
    return {"losses": losses, "variances": variances, "disagreements": disagreements, "positives": positives}


def _distance(basis: Basis, answers: Floats, others: Ints | Floats) -> Floats:
    return (answers != others).astype(np.float32) if basis.has_classes else np.abs(answers - others)


def _row_weights(basis: Basis, part: Part, by_class: Floats) -> Floats:
    classes = part.labels.astype(np.int64) if basis.has_classes else np.zeros(len(part.labels), np.int64)
    return by_class[classes].astype(np.float32)
