"""What clients can tell of their samples without a label: sums of the models' outputs, and of the features."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of, sums_by_cell
from driftfed._support.codec import serialisable
from driftfed._support.limits import check_fits
from driftfed.federation.cells import NO_CELLS, Cells
from driftfed.federation.details import hidden_width
from driftfed.federation.even_errors import evened
from driftfed.federation.memory import Memory
from driftfed.models.model import Model
from driftfed.streams.matrices import Matrix, column_sums, is_sparse
from driftfed.tasks.base import Axis, Predictions, Shapes, Statistics
from driftfed.tasks.classification.confidence import CONFIDENCE_BINS, confidence_counts
from driftfed.tasks.classification.statistics import LEAST_PROBABILITY, count_by_cell
from driftfed.tasks.regression.task import Regression, only_for_classes

_CONFIDENCE_SUMS = ("confidence", "squared_confidence", "log_confidence", "log_complement")
_OF_CLASSES = ("predicted", *_CONFIDENCE_SUMS)
_ON_REQUEST = ("histogram", "confidences", "feature_sums", "feature_squares", "hidden_sums", "hidden_squares")


@serialisable("PredictionExtras", "histogram", "confidences", "features", "hidden")
@dataclass(frozen=True)
class PredictionExtras:
    """Which of the optional statistics of a `PredictionSummary` are asked for."""

    histogram: bool = False
    confidences: bool = False
    features: bool = False
    hidden: bool = False


@serialisable("PredictionSummary", "samples", "sums", "squares", *_OF_CLASSES, *_ON_REQUEST)
@dataclass(frozen=True, eq=False)
class PredictionSummary:
    """Sums over the samples of some cells, for which no label is needed. A sample's confidence is its top probability.

    If the label is a number, only ``samples``, ``sums``, ``squares`` and the features' sums are filled.

    Attributes
    ----------
    samples
        How many were predicted, shaped (cells,).
    sums, squares
        The sum of each output and that of its square, shaped (predictors, cells, outputs). An output is the probability
        of a class, or the encoded number.
    predicted
        How many samples were given each class, shaped (predictors, cells, classes).
    confidence, squared_confidence, log_confidence, log_complement
        The sums of c, c², log c and log(1 - c) over the confidences c, shaped (predictors, cells). They are enough to
        fit a beta distribution, and to give its likelihood.
    histogram
        If asked for, counts by (predictor, cell, predicted class, bin of the confidence). The 64 bins are a quarter of
        a unit of the logit wide, from -8 to 8, and the two at the ends take all that lies beyond.
    confidences
        If asked for, each sample's confidence, shaped (predictors, samples of one cell after another). Under
        ``min_rows``, each is the mean of its cell.
    feature_sums, feature_squares
        If asked for, the sum of each feature and that of its square, shaped (cells, features).
    hidden_sums, hidden_squares
        If asked for, the same for the hidden features, shaped (predictors, cells, hidden features). They are the inputs
        of the last linear layer of each cell's heaviest model.
    """

    samples: Ints
    sums: Floats
    squares: Floats
    predicted: Ints | None = None
    confidence: Floats | None = None
    squared_confidence: Floats | None = None
    log_confidence: Floats | None = None
    log_complement: Floats | None = None
    histogram: Ints | None = None
    confidences: Floats | None = None
    feature_sums: Floats | None = None
    feature_squares: Floats | None = None
    hidden_sums: Floats | None = None
    hidden_squares: Floats | None = None


def pending_cells(memory: Memory) -> Cells:
    """Return the cells whose labels are not yet due, by step and then by client. Clients with no position have none."""
    parts = [NO_CELLS]
    for step in memory.waiting:
        clients = np.array([memory.positions.get(name, -1) for name in step.clients], np.int64)
        order = np.argsort(clients)
        parts.append(Cells(np.full(len(clients), step.index), clients, step.sizes)[order[clients[order] >= 0]])
    return Cells.joined(parts)


def features_of(memory: Memory, cells: Cells, seed: int) -> tuple[Matrix, Ints]:
    """Return the features of held and pending cells, and how many rows each gives. A pending cell gives all its own."""
    is_pending = np.isin(cells.id, pending_cells(memory).id)
    rows, held_sizes = memory.rows(cells[~is_pending], seed)
    if not is_pending.any():
        return memory.x[rows], held_sizes

    names = list(memory.positions)
    pending = {}
    for step in memory.waiting:
        bounds = bounds_of(step.sizes)
        for name, start, stop in zip(step.clients, bounds[:-1], bounds[1:], strict=True):
            pending[step.index, name] = step.x[start:stop]
    held = iter(np.split(rows, bounds_of(held_sizes)[1:-1]))
    parts = [
        pending[index, names[client]] if waits else memory.x[next(held)]
        for index, client, waits in zip(cells.step.tolist(), cells.client.tolist(), is_pending, strict=True)
    ]
    return _stacked(parts), np.array([part.shape[0] for part in parts])


def _stacked(parts: list[Matrix]) -> Matrix:
    if not any(map(is_sparse, parts)):
        return np.vstack(parts)
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(part) for part in parts], format="csr")


def summary_shapes(model: Model, predictors: int, extras: PredictionExtras) -> Shapes:
    """Return the shape of each statistic that `summarise_predictions` gives."""
    by_output = (predictors, Axis.CELLS, model.task.outputs)
    shapes: Shapes = {"samples": (Axis.CELLS,), "sums": by_output, "squares": by_output}
    if extras.features:
        shapes |= dict.fromkeys(("feature_sums", "feature_squares"), (Axis.CELLS, model.features))
    if extras.hidden:
        shapes |= dict.fromkeys(("hidden_sums", "hidden_squares"), (predictors, Axis.CELLS, hidden_width(model)))
    if isinstance(model.task, Regression):
        if extras.histogram or extras.confidences:
            raise only_for_classes("A confidence")
        return shapes
    shapes["predicted"] = by_output
    shapes |= dict.fromkeys(_CONFIDENCE_SUMS, (predictors, Axis.CELLS))
    if extras.histogram:
        shapes["histogram"] = (*by_output, CONFIDENCE_BINS)
    if extras.confidences:
        shapes["confidences"] = (predictors, Axis.SAMPLES)
    return shapes


def summarise_predictions(
    shapes: Shapes, predictions: Iterable[Predictions], hidden: Iterable[Floats], x: Matrix, sizes: Ints, min_rows: int
) -> PredictionSummary:
    """Return the statistics that have these `summary_shapes`, given each predictor's answers for ``x`` in turn."""
    lengths = {Axis.CELLS: len(sizes), Axis.SAMPLES: x.shape[0]}
    sized = {
        name: [lengths[axis] if isinstance(axis, Axis) else axis for axis in shape] for name, shape in shapes.items()
    }
    check_fits(8 * sum(map(np.prod, sized.values())), "The sums of the predictions", "Ask for fewer cells.")
    statistics: Statistics = {
        name: np.zeros(shape, np.int64 if name in ("predicted", "histogram") else np.float64)
        for name, shape in sized.items()
    }
    statistics["samples"] = sizes
    bounds = bounds_of(sizes)
    for predictor, outputs in enumerate(predictions):
        for name, values in _of_one_predictor(outputs.astype(np.float64), bounds, shapes).items():
            statistics[name][predictor] = values
    if "confidences" in shapes and min_rows > 1:
        statistics["confidences"] = evened(statistics["confidences"], bounds)
    for predictor, features in enumerate(hidden if "hidden_sums" in shapes else ()):
        statistics["hidden_sums"][predictor] = column_sums(features, sizes)
        statistics["hidden_squares"][predictor] = column_sums(np.square(features), sizes)
    if "feature_sums" in shapes:
        x = x.astype(np.float64)
        statistics.update(feature_sums=column_sums(x, sizes), feature_squares=column_sums(x * x, sizes))
    return PredictionSummary(**statistics)


def _of_one_predictor(outputs: Floats, bounds: Ints, shapes: Shapes) -> Statistics:
    statistics: Statistics = {
        "sums": sums_by_cell(outputs.T, bounds).T,
        "squares": sums_by_cell(np.square(outputs.T), bounds).T,
    }
    if "predicted" not in shapes:
        return statistics
    chosen = outputs.argmax(axis=1)
    confidences = outputs.max(axis=1)
    logs = np.log(np.maximum([confidences, 1 - confidences], LEAST_PROBABILITY))
    sums = sums_by_cell(np.array([confidences, np.square(confidences), *logs]), bounds)
    statistics.update(zip(_CONFIDENCE_SUMS, sums, strict=True))
    statistics["predicted"] = count_by_cell(chosen, bounds, outputs.shape[1])
    if "histogram" in shapes:
        statistics["histogram"] = confidence_counts(outputs, chosen, bounds)
    if "confidences" in shapes:
        statistics["confidences"] = confidences
    return statistics
