"""The terms of a sample whose means are followed from step to step.

A *residual* is the label less the prediction of the reference model, which has an intercept for each client. Its
product with an input is the gradient of that model's squared error, whose mean moves when the model stops fitting.
This is the idea of score-based tests for parameter instability (Zeileis and Hornik, 2007, "Generalized M-fluctuation
tests for parameter instability").
"""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints, bounds_of
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.samples import ClientSamples
from driftfed.diagnosis.numerics import TINY

_CONTRASTS_BY_COLUMN = 2  # More would give a table with many classes too many terms.
_RARE_SHARE = 0.15
_LEAST_PROBABILITY = 0.03
_LEAST_ERROR = 0.2  # times the mean error; it keeps the logarithm finite
_MARGINS = np.linspace(-0.6, 0.6, 9, dtype=np.float32)  # the centres of the bands along the boundary
_BAND_WIDTH = 0.3
_ROWS_FOR_OWN_SPREAD = 5  # in a usual cell
_ROWS_TO_STAND_STILL = 20  # Fewer may be alike by chance, so a cell needs so many or half of a usual one's.
_NO_DISTANCE = 1e-5
_BLOCK_ROWS = 20_000  # are expanded at once, which bounds the memory


class Term(NamedTuple):
    """What a term is. `TERM_FORMS` lists the kinds."""

    kind: str
    position: int = 0  # of its column or class, if it has one


BAND = Term("boundary", 1)  # the residual within one band of the margin

# The form of drift that moves the mean of each kind of term
TERM_FORMS = {
    "label": "prior",  # a class's indicator, or a number's level
    "prediction": "virtual",  # the reference's, and how far that is from the client's mean
    "input": "virtual",  # a component or a Fourier feature
    "mean": "virtual",  # a column
    "spread": "virtual",  # its distance from its mean
    "stuck": "virtual",  # whether it is the same throughout the cell
    "missing": "virtual",
    "loss": "real",  # the reference's error, and its log loss beyond what it expected
    "boundary": "real",  # the residual, in all and within bands of the margin between the two likeliest classes
    "product": "real",  # the residual times an input term
    "slope": "real",  # the residual times a column
}


def term_list(basis: Basis) -> list[Term]:
    """Return the terms in the order of `cell_sums`."""
    contrasts = basis.contrasts.shape[1]
    inputs = basis.whitening.shape[1]
    watched = basis.watched.tolist()
    return [
        *(Term("label", position) for position in basis.shown_classes.tolist() or [0]),
        *[Term("prediction")] * (contrasts + 1),
        *[Term("input")] * inputs,
        *(Term("mean", column) for column in watched),
        *(Term("spread", column) for column in watched if not basis.is_binary[column]),
        *(Term("stuck", column) for column in watched if not basis.is_binary[column]),
        *(Term("missing", column) for column in watched if basis.has_gaps[column]),
        *(Term("loss", position) for position in range(2 if basis.has_classes else 3)),
        Term("boundary"),
        *[BAND] * (len(_MARGINS) if basis.has_classes else 0),
        *[Term("boundary")] * contrasts,
        *[Term("product")] * (contrasts * inputs),
        *(
            Term("slope", column)
            for column in basis.watched[_has_slope(basis)].tolist() * min(contrasts, _CONTRASTS_BY_COLUMN)
        ),
    ]


def cell_shapes(basis: Basis, cells: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each array of `cell_sums`."""
    contrasts = basis.contrasts.shape[1]
    inputs = basis.whitening.shape[1]
    return {
        **dict.fromkeys(("sizes", "actual"), (cells,)),
        **dict.fromkeys(("counts", "sums", "squares"), (cells, len(term_list(basis)))),
        "concept_sums": (cells, contrasts + inputs + contrasts * inputs),
    }


def cell_sums(basis: Basis, samples: ClientSamples) -> dict[str, Floats]:
    """Return each cell's count, sum and sum of squares of each term. A term of a missing value is not counted.

    The ``concept_sums`` are of the contrasts, the input terms and their products, which mean the same at every client.
    """
    outputs, inputs = _outputs_and_input_terms(basis, samples.inputs)
    targets = basis.targets(samples.labels)
    outputs -= outputs.mean(axis=0)
    predictions = outputs + targets.mean(axis=0)
    residuals = (targets - predictions) @ basis.contrasts
    columns = basis.standardised(samples.inputs)[:, basis.watched]
    centred = columns - _means(columns, np.array([len(columns)]))
    distances = _distances(centred[:, ~basis.is_binary[basis.watched]], samples.sizes)
    parts = [
        targets[:, basis.shown_classes] if basis.has_classes else samples.levels[:, None],
        outputs @ basis.contrasts,
        np.abs(outputs).sum(axis=1, keepdims=True),
        inputs,
        columns,
        distances,
        _stuck(distances, samples.sizes),
        np.isnan(columns[:, basis.has_gaps[basis.watched]]),
        *(
            _class_terms(targets, predictions)
            if basis.has_classes
            else _number_terms(targets, predictions, samples.sizes)
        ),
        residuals,
        *_products(residuals, inputs - inputs.mean(axis=0)),
        *_products(residuals[:, :_CONTRASTS_BY_COLUMN], centred[:, _has_slope(basis)]),
    ]
    counts, sums, squares = np.concatenate([_sums_of(part, samples.sizes) for part in parts], axis=2)
    contrasts = targets @ basis.contrasts
    concept_parts = [contrasts, inputs, *_products(contrasts, inputs)]
    return {
        "sizes": samples.sizes.astype(np.float64),
        "actual": _by_cell(samples.actual, samples.sizes),
        "counts": counts,
        "sums": sums,
        "squares": squares,
        "concept_sums": np.hstack([_by_cell(part, samples.sizes) for part in concept_parts]),
    }


def _has_slope(basis: Basis) -> Flags:
    """Flag the watched columns other than rare names, whose few rows would make a slope erratic."""
    return (~basis.is_binary | (np.abs(basis.centres - 0.5) < 0.5 - _RARE_SHARE))[basis.watched]


def _outputs_and_input_terms(basis: Basis, inputs: Floats) -> tuple[Floats, Floats]:
    outputs = []
    terms = []
    for start in range(0, len(inputs), _BLOCK_ROWS):
        design = basis.design(inputs[start : start + _BLOCK_ROWS])
        outputs.append(design @ basis.reference)
        terms.append(basis.input_terms(design))
    return np.concatenate(outputs), np.concatenate(terms)


def _by_cell(values: Floats, sizes: Ints) -> Floats:
    return np.add.reduceat(values, bounds_of(sizes)[:-1], dtype=np.float64)


def _sums_of(terms: Floats, sizes: Ints) -> Floats:
    """Return each cell's counts, sums and squares of some terms."""
    is_present = ~np.isnan(terms)
    values = np.where(is_present, terms, np.float32(0))
    return np.array([_by_cell(each, sizes) for each in (is_present, values, np.square(values))], np.float32)


def _means(values: Floats, sizes: Ints) -> Floats:
    counts, sums, _ = _sums_of(values, sizes)
    return sums / np.maximum(counts, 1)


def _products(left: Floats, right: Floats) -> list[Floats]:
    return [column[:, None] * right for column in left.T]


def _distances(centred: Floats, sizes: Ints) -> Floats:
    """Return how far each value lies from its cell's mean or, where cells are small, from the value before."""
    if np.median(sizes) < _ROWS_FOR_OWN_SPREAD:
        return np.abs(np.diff(centred, axis=0, prepend=np.float32("nan")))
    counts, sums, _ = _sums_of(centred, sizes)
    bessel = np.sqrt(counts / np.where(counts > 1, counts - 1, np.float32("nan")))
    return np.abs(centred - (sums / np.maximum(counts, 1)).repeat(sizes, axis=0)) * bessel.repeat(sizes, axis=0)


def _stuck(distances: Floats, sizes: Ints) -> Floats:
    """Return, in each cell's first row, whether a column does not vary there. It counts once for the cell."""
    counts, sums, _ = _sums_of(distances, sizes)
    stuck = np.full_like(distances, np.nan)
    stuck[bounds_of(sizes)[:-1]] = np.where(
        counts >= min(np.median(sizes) / 2, _ROWS_TO_STAND_STILL), sums < _NO_DISTANCE * counts, np.nan
    )
    return stuck


def _class_terms(targets: Floats, predictions: Floats) -> list[Floats]:
    """Return the two losses, and the residual between the two likeliest classes by their margin."""
    rows = np.arange(len(targets))[:, None]
    likeliest = np.argsort(-predictions, axis=1)[:, :2]
    probabilities = predictions.clip(_LEAST_PROBABILITY, 1)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    surprise = ((probabilities - targets) * np.log(probabilities)).sum(axis=1, keepdims=True)
    pair = np.sort(likeliest, axis=1)
    margin = np.diff(predictions[rows, pair], axis=1)
    residual = np.diff(targets[rows, pair], axis=1) - margin
    bands = (1 - np.abs(margin - _MARGINS) / _BAND_WIDTH).clip(0)
    return [1 - targets[rows, likeliest[:, :1]], surprise, residual * margin, residual * bands]


def _number_terms(targets: Floats, predictions: Floats, sizes: Ints) -> list[Floats]:
    """Return the relative error, its logarithm, that of the residual's spread, and the residual by the prediction."""
    residuals = targets - predictions
    errors = np.abs(residuals) / max(float(np.abs(residuals).mean()), TINY)
    distances = _distances(residuals, sizes)
    spreads = distances / max(float(np.nan_to_num(distances).mean()), TINY)
    return [errors, np.log(errors + _LEAST_ERROR), np.log(spreads + _LEAST_ERROR), residuals * predictions]
