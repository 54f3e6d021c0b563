"""Summing the terms of ``terms.py`` over each of a client's cells."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.samples import ClientData, ClientSamples
from driftfed.diagnosis.clients.terms import CONTRASTS_BY_COLUMN, MARGINS, has_slope
from driftfed.diagnosis.numerics import TINY

_LEAST_PROBABILITY = 0.03
_LEAST_ERROR = 0.2  # times the mean error; it keeps the logarithm finite
_BAND_WIDTH = 0.3
_ROWS_FOR_OWN_SPREAD = 5  # in a usual cell
_ROWS_TO_STAND_STILL = 20  # Fewer may be alike by chance, so a cell needs so many or half of a usual one's.
_NO_DISTANCE = 1e-5
_BLOCK_ROWS = 20_000  # are expanded at once, which bounds the memory


class _Projected(NamedTuple):
    """Some samples under the basis."""

    samples: ClientSamples
    outputs: Floats  # of the reference model
    inputs: Floats  # the input terms
    targets: Floats
    columns: Floats  # the watched ones, standardised

    @staticmethod
    def of(basis: Basis, samples: ClientSamples) -> "_Projected":
        outputs, inputs = _outputs_and_input_terms(basis, samples.inputs)
        columns = basis.standardised(samples.inputs)[:, basis.watched]
        return _Projected(samples, outputs, inputs, basis.targets(samples.labels), columns)


class _ClientMeans(NamedTuple):
    """The means over all of a client's samples. The last two are only for a number."""

    outputs: Floats
    inputs: Floats
    targets: Floats
    columns: Floats
    error: float = 0.0  # the absolute residual
    spread: float = 0.0  # the residual's `_Distances`


class _Distances:
    """How far each value lies from its cell's mean or, where cells are small, from the value before."""

    def __init__(self, usual_size: float) -> None:
        self._are_cells_small = usual_size < _ROWS_FOR_OWN_SPREAD
        self._before: Any = np.float32("nan")

    def __call__(self, values: Floats, sizes: Ints) -> Floats:
        """Return the distances of a client's next values."""
        if self._are_cells_small:
            distances = np.abs(np.diff(values, axis=0, prepend=self._before))
            self._before = values[-1:]
            return distances
        counts, sums, _ = _sums_of(values, sizes)
        bessel = np.sqrt(counts / np.where(counts > 1, counts - 1, np.float32("nan")))
        return np.abs(values - (sums / np.maximum(counts, 1)).repeat(sizes, axis=0)) * bessel.repeat(sizes, axis=0)


def cell_sums(basis: Basis, data: ClientData) -> dict[str, Floats]:
    """Return each cell's count, sum and sum of squares of each term. A term of a missing value is not counted.

    The ``concept_sums`` are of the contrasts, the input terms and their products, which mean the same at every client.
    """
    held = [_Projected.of(basis, samples) for samples in data.pieces()] if len(data) == 1 else None

    def pieces() -> Iterable[_Projected]:
        return held or (_Projected.of(basis, samples) for samples in data.pieces())

    usual_size = float(np.median(data.sizes))
    means = _client_means(pieces())
    if not basis.has_classes:
        means = _with_residual_means(means, pieces(), usual_size)
    terms = _Terms(basis, means, usual_size)
    by_piece = [terms.sums(piece) for piece in pieces()]
    return {name: np.concatenate([sums[name] for sums in by_piece]) for name in by_piece[0]}


def _client_means(pieces: Iterable[_Projected]) -> _ClientMeans:
    by_piece = [[_sums_of(terms, np.array([len(terms)])) for terms in piece[1:]] for piece in pieces]
    totals: Iterable[Floats] = (np.sum(of_terms, axis=0, dtype=np.float64) for of_terms in zip(*by_piece, strict=True))
    outputs, inputs, targets, columns = (
        (sums / np.maximum(counts, 1)).astype(np.float32) for counts, sums, _ in totals
    )
    return _ClientMeans(outputs, inputs, targets, columns)


def _with_residual_means(means: _ClientMeans, pieces: Iterable[_Projected], usual_size: float) -> _ClientMeans:
    distances = _Distances(usual_size)
    rows = errors = spreads = 0.0
    for piece in pieces:
        residuals = piece.targets - (piece.outputs - means.outputs + means.targets)
        rows += len(residuals)
        errors += float(np.abs(residuals).sum(dtype=np.float64))
        spreads += float(np.nansum(distances(residuals, piece.samples.sizes), dtype=np.float64))
    return means._replace(error=max(errors / rows, TINY), spread=max(spreads / rows, TINY))


class _Terms:
    """Sums the terms of one client's pieces, which come in order."""

    def __init__(self, basis: Basis, means: _ClientMeans, usual_size: float) -> None:
        self._basis = basis
        self._means = means
        self._usual_size = usual_size
        self._of_columns = _Distances(usual_size)
        self._of_residuals = _Distances(usual_size)

    def sums(self, piece: _Projected) -> dict[str, Floats]:
        basis = self._basis
        samples, outputs, inputs, targets, columns = piece
        outputs = outputs - self._means.outputs
        predictions = outputs + self._means.targets
        residuals = (targets - predictions) @ basis.contrasts
        centred = columns - self._means.columns
        distances = self._of_columns(centred[:, ~basis.is_binary[basis.watched]], samples.sizes)
        parts = [
            targets[:, basis.shown_classes] if basis.has_classes else samples.levels[:, None],
            outputs @ basis.contrasts,
            np.abs(outputs).sum(axis=1, keepdims=True),
            inputs,
            columns,
            distances,
            _stuck(distances, samples.sizes, self._usual_size),
            np.isnan(columns[:, basis.has_gaps[basis.watched]]),
            *(_class_terms(targets, predictions) if basis.has_classes else self._number_terms(piece, predictions)),
            residuals,
            *_products(residuals, inputs - self._means.inputs),
            *_products(residuals[:, :CONTRASTS_BY_COLUMN], centred[:, has_slope(basis)]),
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

    def _number_terms(self, piece: _Projected, predictions: Floats) -> list[Floats]:
        """Return the relative error, its logarithm, that of the residual's spread, and residual times prediction."""
        residuals = piece.targets - predictions
        errors = np.abs(residuals) / self._means.error
        spreads = self._of_residuals(residuals, piece.samples.sizes) / self._means.spread
        return [errors, np.log(errors + _LEAST_ERROR), np.log(spreads + _LEAST_ERROR), residuals * predictions]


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


def _products(left: Floats, right: Floats) -> list[Floats]:
    return [column[:, None] * right for column in left.T]


def _stuck(distances: Floats, sizes: Ints, usual_size: float) -> Floats:
    """Return, in each cell's first row, whether a column does not vary there. It counts once for the cell."""
    counts, sums, _ = _sums_of(distances, sizes)
    stuck = np.full_like(distances, np.nan)
    stuck[bounds_of(sizes)[:-1]] = np.where(
        counts >= min(usual_size / 2, _ROWS_TO_STAND_STILL), sums < _NO_DISTANCE * counts, np.nan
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
    bands = (1 - np.abs(margin - MARGINS) / _BAND_WIDTH).clip(0)
    return [1 - targets[rows, likeliest[:, :1]], surprise, residual * margin, residual * bands]
