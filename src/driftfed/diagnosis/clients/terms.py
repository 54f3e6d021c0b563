"""The terms of a sample whose means are followed from step to step.

A *residual* is the label less the prediction of the reference model, which has an intercept for each client. Its
product with an input is the gradient of that model's squared error, whose mean moves when the model stops fitting.
This is the idea of score-based tests for parameter instability (Zeileis and Hornik, 2007, "Generalized M-fluctuation
tests for parameter instability").
"""

from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Flags
from driftfed.diagnosis.clients.basis import Basis

CONTRASTS_BY_COLUMN = 2  # More would give a table with many classes too many terms.
_RARE_SHARE = 0.15
MARGINS = np.linspace(-0.6, 0.6, 9, dtype=np.float32)  # the centres of the bands along the boundary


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
        *[BAND] * (len(MARGINS) if basis.has_classes else 0),
        *[Term("boundary")] * contrasts,
        *[Term("product")] * (contrasts * inputs),
        *(
            Term("slope", column)
            for column in basis.watched[has_slope(basis)].tolist() * min(contrasts, CONTRASTS_BY_COLUMN)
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


def has_slope(basis: Basis) -> Flags:
    """Flag the watched columns other than rare names, whose few rows would make a slope erratic."""
    return (~basis.is_binary | (np.abs(basis.centres - 0.5) < 0.5 - _RARE_SHARE))[basis.watched]
