"""From probabilities to the sums that clients report."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.compiling import entry

LEAST_PROBABILITY = 1e-7  # the floor under the log loss: float32 cannot tell 1 from anything nearer
BINS = 1024
LOGIT_RANGE = 16.0


class Tally(NamedTuple):
    """The class predicted for each row, and the sums for each cell that `Evaluation` describes."""

    predicted: Ints
    correct: Ints
    log_loss: Floats
    brier: Floats
    miss: Floats


@entry()
def _tally(probabilities: Floats, y: Ints, bounds: Ints, predicted: Ints, correct: Ints, sums: Floats) -> None:
    for cell in range(len(bounds) - 1):
        product, log_loss, brier, miss = 1.0, 0.0, 0.0, 0.0
        for row in range(bounds[cell], bounds[cell + 1]):
            best, squares = 0, 0.0
            for c in range(probabilities.shape[1]):
                squares += float(probabilities[row, c]) ** 2
                if probabilities[row, c] > probabilities[row, best]:
                    best = c
            true = float(probabilities[row, y[row]])
            predicted[row] = best
            correct[cell] += best == y[row]
            brier, miss = brier + (squares - 2 * true + 1), miss + (1 - true) ** 2
            product *= LEAST_PROBABILITY if true < LEAST_PROBABILITY else true
            if product < 1e-280:  # one logarithm serves many rows
                product, log_loss = 1.0, log_loss - math.log(product)
        sums[0, cell], sums[1, cell], sums[2, cell] = log_loss - math.log(product), brier, miss


def tally(probabilities: Floats, y: Ints, bounds: Ints) -> Tally:
    """Score each run of rows. A tie goes to the first class."""
    cells = len(bounds) - 1
    predicted, correct, sums = np.empty(len(y), np.int32), np.zeros(cells, np.int64), np.zeros((3, cells))
    _tally(probabilities, y, bounds, predicted, correct, sums)
    return Tally(predicted, correct, *sums)


@entry()
def add_counts(probabilities: Floats, y: Ints, predicted: Ints, confusion: Ints, bins: Ints) -> None:
    """Count each row in ``confusion[true, predicted]``, and in ``bins[class, is true, its logit's bin]``."""
    for row in range(len(y)):
        confusion[y[row], predicted[row]] += 1
        for c in range(probabilities.shape[1]):
            p = float(probabilities[row, c])
            rest = float(probabilities[row, 1 - c]) if probabilities.shape[1] == 2 else 1 - p
            place = (math.log(p / rest) / LOGIT_RANGE + 1) * BINS / 2 if rest > 0 else BINS
            own = BINS - 1 if place >= BINS else int(place) if place > 0 else 0
            bins[c, int(c == y[row]), own] += 1
            if probabilities.shape[1] == 2:  # the other logit is the opposite
                bins[1, int(y[row] == 1), BINS - 1 - own] += 1
                break


def count_by_cell(codes: Ints, sizes: Ints, kinds: int) -> Ints:
    """How often each code occurs in each run of rows, shaped (runs, kinds)."""
    flat = np.repeat(np.arange(len(sizes)) * kinds, sizes) + codes
    return np.bincount(flat, minlength=len(sizes) * kinds).reshape(len(sizes), kinds)


def products_by_cell(vectors: Floats, bounds: Ints) -> Floats:
    """The inner product of each two vectors over each run of their entries, shaped (vectors, vectors, runs)."""
    products = np.empty((len(vectors), len(vectors), len(bounds) - 1))
    for run, (start, stop) in enumerate(itertools.pairwise(bounds.tolist())):
        part = vectors[:, start:stop].astype(np.float64)
        products[..., run] = part @ part.T
    return products
