"""Each cell's score against what its client's earlier cells, and the other clients' new ones, lead one to expect."""

from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.monitoring.deviance import ratio_z, share_z
from driftfed.monitoring.dispersion import Dispersion
from driftfed.monitoring.thresholds import best_of
from driftfed.streams.schema import Schema

_WIDTHS = np.array([1, 3, 8])  # A client with few rows needs several cells to show a change.
_INDEPENDENT_TESTS = 3  # that the windows of both comparisons are worth, since they overlap
_KEPT = 0.5 ** (1 / 12)  # of each earlier cell's weight, with each new one
_FEWEST_ROWS = 5  # behind an expectation
_FEWEST_PEERS = 4  # clients at one step, for their common move to be known
_PEER_REACH = 2.0  # standard errors from the median move, beyond which a client pulls the common move no further
_SHAPE = 1.75  # of the gamma distribution that has the mean and the variance of a normal error's size
_POOLED_CELLS = 8.0  # All clients' dispersion counts as so many of a client's own cells.
_CLEAR = 4.0  # A cell with such a z is a change. It is not tested again, and it counts less in what is expected.
_WEIGHT_OF_CHANGE = 0.25
_LEAST_POINTS = 0.02
_LEAST_RATIO = 1.1


class ScoreTests(NamedTuple):
    """Arrays shaped (steps, clients + 1), in which the last column is for all clients together.

    A *loss* is the number of wrong answers, or the sum of the absolute errors.
    """

    steps: Ints
    rows: Floats
    loss: Floats
    expected: Floats  # the loss, by the client's earlier cells; NaN while it has too few earlier rows
    expected_by_peers: Floats  # the same, moved as the other clients' losses have moved at that step
    z: Floats  # how much worse than expected the client has become; NaN where nothing was tested
    width: Ints  # how many of the client's latest cells that rests on
    is_by_peers: Flags  # whether it rests on the second expectation


def score_tests(scores: pl.DataFrame, schema: Schema) -> ScoreTests:
    """Test each cell of one run's scores, using no later step."""
    steps, places = np.unique(scores["step"].to_numpy(), return_inverse=True)
    clients = scores["client"].cast(pl.Enum(schema.clients)).to_physical().to_numpy()
    rows, loss = np.zeros((2, len(steps), len(schema.clients) + 1))
    rows[places, clients] = scores["samples"].to_numpy()
    of_cells = scores["absolute_error"] if schema.target else scores["samples"] - scores["correct"]
    loss[places, clients] = of_cells.to_numpy()
    for array in (rows, loss):
        array[:, -1] = array.sum(axis=1)

    tracker = _Tracker(rows.shape[1], is_share=schema.target is None)
    found = np.zeros((5, *rows.shape))
    for place in range(len(steps)):
        found[:, place] = tracker.advance(rows[place], loss[place])
    expected, by_peers, z, width, is_by_peers = found
    return ScoreTests(steps, rows, loss, expected, by_peers, z, width.astype(np.int64), is_by_peers > 0)


class _Windows:
    """Each client's latest cells, set against one kind of expectation."""

    def __init__(self, series: int, is_share: bool) -> None:
        self._is_share = is_share
        self._latest = np.zeros((3, _WIDTHS[-1], series))  # their rows, their loss and its expectation; newest first
        self._dispersion = Dispersion(*np.zeros((3, len(_WIDTHS), series)))

    def test(self, cells: Floats, earlier_rows: Floats, is_tested: Flags) -> tuple[Floats, Ints]:
        """Take in a step's rows, loss and expected loss. Return each client's largest z, and that window's width."""
        cells = np.where(is_tested, self._comparable(*cells), 0)
        cells[:, -1] = cells[:, :-1].sum(axis=1)
        self._latest[:, :, is_tested] = np.concatenate([cells[:, None], self._latest[:, :-1]], axis=1)[:, :, is_tested]
        rows, loss, expected = self._latest.cumsum(axis=1)[:, _WIDTHS - 1]
        raw, is_large = self._z_if_independent(rows, loss, expected, earlier_rows)
        factor = self._factor(rows)
        # Only a rise counts, since a model that is still learning falls a long way without being any less steady.
        self._dispersion.add(2 * np.maximum(raw, 0) ** 2, rows, factor, is_tested)
        by_width = np.where(is_tested & is_large & (raw[0] > 0), raw / np.sqrt(factor), 0)
        width = np.minimum(_WIDTHS[by_width.argmax(axis=0)], np.count_nonzero(self._latest[0], axis=0))
        return by_width.max(axis=0), width

    def forget(self, clients: Flags) -> None:
        """Empty these clients' windows."""
        self._latest[:, :, clients] = 0

    def _comparable(self, rows: Floats, loss: Floats, expected: Floats) -> Floats:
        """Return the rows, the loss and its expectation. Errors are divided by the usual one, so that all add up."""
        if self._is_share:
            return np.array([rows, loss, expected])
        return np.array([rows, rows * loss / np.where(expected > 0, expected, 1), rows])

    def _z_if_independent(
        self, rows: Floats, loss: Floats, expected: Floats, earlier_rows: Floats
    ) -> tuple[Floats, Flags]:
        """Return each window's z if rows were independent, and whether its loss has risen by enough to matter."""
        mean = loss / np.maximum(rows, 1)
        usual = expected / np.maximum(rows, 1)
        if self._is_share:
            return share_z(mean, rows, usual, earlier_rows), mean > usual + _LEAST_POINTS
        return ratio_z(mean, _SHAPE * rows, _SHAPE * earlier_rows), mean > _LEAST_RATIO

    def _factor(self, rows: Floats) -> Floats:
        """Return each window's dispersion, drawn toward that of all clients."""
        cells, _, squares = (sums[:, :-1].sum(axis=1, keepdims=True) for sums in self._dispersion)
        return self._dispersion.factor(rows, (squares + 1) / (cells + 1), _POOLED_CELLS)


class _Tracker:
    """Moving averages of each client's loss, and its windows against them."""

    def __init__(self, series: int, is_share: bool) -> None:
        self._is_share = is_share
        self._rows = np.zeros(series)
        self._loss = np.zeros(series)
        self._own = _Windows(series, is_share)
        self._by_peers = _Windows(series, is_share)

    def advance(self, rows: Floats, loss: Floats) -> tuple[Floats, Floats, Floats, Ints, Flags]:
        """Return a step's row of each array of `ScoreTests` from ``expected`` on, and take the step in."""
        is_known = (self._rows >= _FEWEST_ROWS) & (self._is_share | (self._loss > 0))
        expected = np.where(is_known, rows * self._loss / np.maximum(self._rows, 1), np.nan)
        is_tested = is_known & (rows > 0)
        is_tested[-1] = is_tested[:-1].any() and np.count_nonzero(self._rows[:-1]) > 1
        own_z, own_width = self._own.test(np.array([rows, loss, expected]), self._rows, is_tested)

        is_peer = is_tested & (is_tested[:-1].sum() >= _FEWEST_PEERS)
        is_peer[-1] = False
        by_peers = expected.copy()
        if is_peer.any():
            by_peers[is_peer] = self._moved_as_all(rows[is_peer], loss[is_peer], expected[is_peer])
        peer_z, peer_width = self._by_peers.test(np.array([rows, loss, by_peers]), self._rows, is_peer)

        z = np.where(is_tested, best_of(np.maximum(own_z, peer_z), _INDEPENDENT_TESTS), np.nan)
        # A drop that the client's own history shows clearly is told in those simpler terms.
        is_by_peers = (peer_z > own_z) & (own_z < _CLEAR)
        self._take_in(rows, loss, has_changed=z > _CLEAR)
        return expected, by_peers, z, np.where(is_by_peers, peer_width, own_width), is_by_peers

    def _take_in(self, rows: Floats, loss: Floats, has_changed: Flags) -> None:
        self._own.forget(has_changed)
        self._by_peers.forget(has_changed)
        weight = np.where(has_changed, _WEIGHT_OF_CHANGE, rows > 0)
        self._rows = _KEPT**weight * self._rows + weight * rows
        self._loss = _KEPT**weight * self._loss + weight * loss

    def _moved_as_all(self, rows: Floats, loss: Floats, expected: Floats) -> Floats:
        """Return each expected loss times the clients' common ratio, or with the odds of an error so multiplied."""
        if not self._is_share:
            return expected * _robust_mean(loss / expected, 1 / np.sqrt(_SHAPE * rows), rows)
        usual = (expected / rows).clip(1e-3, 1 - 1e-3)
        variance = usual * (1 - usual)
        move = _robust_mean(loss / rows - usual, np.sqrt(variance / rows), rows)
        mean = np.average(usual, weights=rows)
        moved = np.clip(mean + move, 1 / (rows.sum() + 2), 1 - 1 / (rows.sum() + 2))
        odds = usual / (1 - usual) * moved / (1 - moved) * (1 - mean) / mean
        return rows * odds / (1 + odds)


def _robust_mean(values: Floats, errors: Floats, weights: Floats) -> float:
    """Return the mean of values that are winsorised about their median, each by its standard error or their spread."""
    median = np.median(values)
    reach = _PEER_REACH * np.maximum(errors, 1.5 * np.median(np.abs(values - median)))
    return float(np.average(values.clip(median - reach, median + reach), weights=weights))
