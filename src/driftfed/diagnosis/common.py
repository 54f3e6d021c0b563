"""The ups and downs that most clients share, such as a city's weather. Without them, one client's change stands out."""

from collections.abc import Mapping

import numpy as np

from driftfed._support.arrays import Floats
from driftfed.diagnosis.numerics import TINY
from driftfed.diagnosis.summaries import CellSummaries

_FEWEST_CLIENTS = 4  # at one step
_LEAST_CORRELATION = 0.3  # between a client and the others, on average
_LARGEST_LOADING = 2.0


def common_noise(residuals: Mapping[int, CellSummaries], steps: int) -> dict[int, Floats]:
    """Return the part of each client's means that the other clients' explain.

    It is a multiple of the others' winsorised mean, which a change at a few of them hardly moves.
    """
    terms = len(next(iter(residuals.values())).centres)
    means = np.full((len(residuals), steps, terms), np.nan, np.float32)
    for row, cells in zip(means, residuals.values(), strict=True):
        row[cells.steps] = np.where(cells.weights > 0, cells.means, np.nan)
    counts = (~np.isnan(means)).sum(axis=0, keepdims=True)
    in_order = np.sort(means, axis=0)
    low = np.take_along_axis(in_order, counts // 3, axis=0)
    high = np.take_along_axis(in_order, (counts - 1 - counts // 3).clip(0), axis=0)
    winsorised = np.nan_to_num(means.clip(low, high), copy=False)
    total = winsorised.sum(axis=0)
    share = ((counts[0] >= _FEWEST_CLIENTS) / (counts[0] - 1).clip(1)).astype(np.float32)

    parts = {}
    correlations = []
    for row, (client, cells) in zip(winsorised, residuals.items(), strict=True):
        others = ((total - row) * share)[cells.steps] * (cells.weights > 0)
        # Differences between steps are hardly swayed by a change that is not known yet.
        own_moves = np.diff(cells.means, axis=0)
        other_moves = np.diff(others, axis=0)
        product = (other_moves * own_moves).sum(axis=0)
        square = np.square(other_moves).sum(axis=0).clip(TINY)
        correlations.append(product / np.sqrt(square * np.square(own_moves).sum(axis=0)).clip(TINY))
        parts[client] = others * (product / square).clip(0, _LARGEST_LOADING)
    # A client has a part in the order statistics, and so looks a little correlated with them even if it is not.
    is_shared = np.mean(correlations, axis=0) > _LEAST_CORRELATION + 1 / len(residuals)
    return {client: part * is_shared for client, part in parts.items()}
