"""Each cell's inputs against its client's earlier ones. It needs no label, and no other client."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.codec import required
from driftfed.monitoring.columns import CellMoments, WatchedFeatures
from driftfed.monitoring.deviance import ratio_z, share_z, student_z
from driftfed.monitoring.dispersion import Dispersion
from driftfed.monitoring.thresholds import best_of
from driftfed.store.monitoring_tables import INPUT_COLUMNS
from driftfed.streams.matrices import Matrix
from driftfed.streams.schema import Schema

_KEPT = 0.5 ** (1 / 12)  # of each earlier cell's weight, with each new one
_FEWEST_CELLS = 2.5  # whose dispersion is known, before a z counts
_DEGREES_PER_CELL = 2
_FEWEST_ROWS = 5  # for a share
_FEWEST_FOR_SPREAD = 10
_LEAST_SHIFT = 0.25  # standard deviations
_LEAST_SHARE = 0.05
_LEAST_SPREAD = 1.5  # times as wide, or as narrow
_NARROWEST = 1e-3  # times the usual variance
_LARGEST_SHIFT = 1000.0
_LISTED = 3  # features of one cell, for each statistic
_WORTH_LISTING = 3.0  # the z that any but the first needs
_LEVELS = 8
_STATISTICS = ("mean", "spread", "missing", "share")
_MEAN, _SPREAD, _MISSING, _JUMP = _TESTS = range(4)


class _Levels(NamedTuple):
    """Sums over each client's earlier cells, the recent ones weighing most. Each is shaped (clients, features)."""

    rows: Floats
    present: Floats
    values: Floats
    squares: Floats
    degrees: Floats  # of freedom within the cells
    squares_within: Floats
    last_present: Floats  # These two are of the latest cell that had a value.
    last_mean: Floats


class _Test(NamedTuple):
    """One statistic of each cell and feature."""

    z: Floats  # if rows were independent
    rows: Floats
    is_tested: Flags
    is_large: Flags  # whether it has moved by enough to matter
    value: Floats  # as `INPUT_COLUMNS` describes these two
    usual: Floats
    variance: Floats  # of a difference of means if rows were independent, for the tests of those


class InputMonitor:
    """Follows the mean, the spread and the missing share of each watched feature at each client."""

    def __init__(self, schema: Schema, state: dict[str, Any] | None = None) -> None:
        self._features = WatchedFeatures.of(schema)
        self._clients = {name: position for position, name in enumerate(schema.clients)}
        self._sums = np.zeros((_LEVELS + 3 * len(_TESTS), len(self._clients), len(self._features.names)))
        self._found: list[dict[str, Any]] = []
        if state is not None:
            clients = _positions(required(state, "clients"), list(self._clients))
            features = _positions(required(state, "features"), self._features.names)
            kept = required(state, "sums")[:, clients >= 0][:, :, features >= 0]
            self._sums[:, clients[clients >= 0, None], features[features >= 0]] = kept

    def state_dict(self) -> dict[str, Any]:
        """Return the sums so far. Run folders store them, so the keys never change."""
        return {"clients": list(self._clients), "features": self._features.names, "sums": self._sums.copy()}

    def add(self, step: int, clients: tuple[str, ...], x: Matrix, sizes: Ints) -> None:
        """Test a step's cells, and take them in."""
        if not clients or not self._features.names:
            return
        positions = np.array([self._clients[name] for name in clients])
        sums = self._sums[:, positions]
        levels = _Levels(*sums[:_LEVELS])
        is_watched = self._features.since <= step
        cell = CellMoments(*(array * is_watched for array in self._features.moments(x, sizes)))
        is_share = self._features.is_share
        by_test = (
            _test_mean(cell, levels, is_share),
            _test_spread(cell, levels, is_share),
            _test_missing(cell, levels, ~np.isnan(self._features.imputed)),
            _test_jump(cell, levels, is_share),
        )
        tests = _Test._make(np.array(field) for field in zip(*by_test, strict=True))
        dispersion = Dispersion(*sums[_LEVELS:].reshape(3, len(_TESTS), *cell.rows.shape))
        factor = dispersion.factor(tests.rows)
        is_counted = tests.is_tested & (dispersion.cells >= _FEWEST_CELLS)
        # The dispersion is itself an estimate, and a rough one for a client that is new.
        z = student_z(np.abs(tests.z) / np.sqrt(factor), _DEGREES_PER_CELL * (1 + dispersion.cells))
        z = np.where(is_counted & tests.is_large, z, 0)
        noise = tests.variance * factor
        # A mean that wanders with the seasons is better foretold by the last cell. The steadier test is used.
        prefers_jump = is_counted[_JUMP] & (noise[_JUMP] < noise[_MEAN])
        z[_MEAN] = np.where(prefers_jump, z[_JUMP], z[_MEAN])
        counted = is_counted[:_JUMP].sum(axis=(0, 2), keepdims=True)
        self._note(step, positions, sizes, tests, best_of(z[:_JUMP], 2 * counted.clip(1)))

        dispersion.add(tests.z**2, tests.rows, factor, tests.is_tested)
        degrees = np.maximum(cell.present - 1, 0)
        within = degrees * cell.variance
        totals = cell.present * cell.mean
        new = (cell.rows, cell.present, totals, within + totals * cell.mean, degrees, within)
        last = np.where(cell.present > 0, [cell.present, cell.mean], levels[len(new) :])
        self._sums[:, positions] = [*(_KEPT * np.array(levels[: len(new)]) + new), *last, *np.concatenate(dispersion)]

    def table(self) -> pl.DataFrame:
        """Return the movements of all the cells that were added. Each cell has at least one row."""
        if not self._found:
            return pl.DataFrame(schema=INPUT_COLUMNS)
        table = pl.DataFrame({name: np.concatenate([part[name] for part in self._found]) for name in self._found[0]})
        table = table.with_columns(pl.Series("client", list(self._clients), pl.String).gather(table["client"]))
        statistics = pl.Series("statistic", _STATISTICS).gather(table["statistic"])
        table = table.with_columns(statistics, pl.Series("column", self._features.names).gather(table["column"]))
        is_moved = pl.col("z") > 0
        details = pl.when(is_moved).then(pl.col("column", "statistic", "value", "usual"))
        table = table.with_columns(details, is_labelled=True).with_columns(pl.col("value", "usual", "z").round(2))
        return table.select(list(INPUT_COLUMNS))

    def _note(self, step: int, clients: Ints, sizes: Ints, tests: _Test, z: Floats) -> None:
        """Keep each cell's largest movements in each statistic. The mean of a feature of 0 and 1 is a share."""
        is_share = self._features.is_share
        by_statistic = np.array([z[_MEAN] * ~is_share, z[_SPREAD], z[_MISSING], z[_MEAN] * is_share]).transpose(1, 0, 2)
        largest = np.argsort(-by_statistic, axis=2, kind="stable")[:, :, :_LISTED]
        strengths = np.take_along_axis(by_statistic, largest, axis=2)
        is_listed = strengths > _WORTH_LISTING
        is_listed[:, :, 0] = strengths[:, :, 0] > 0
        is_listed[:, 0, 0] |= ~is_listed.any(axis=(1, 2))
        cells, statistics, _ = np.nonzero(is_listed)
        features = largest[is_listed]
        of_test = np.array([_MEAN, _SPREAD, _MISSING, _MEAN])[statistics]
        self._found.append(
            {
                "step": np.full(len(cells), step),
                "client": clients[cells],
                "samples": sizes[cells].astype(np.int64),
                "column": features,
                "statistic": statistics,
                "value": tests.value[of_test, cells, features],
                "usual": tests.usual[of_test, cells, features],
                "z": strengths[is_listed],
            }
        )


def _positions(stored: list[str], present: list[str]) -> Ints:
    position_of = {name: position for position, name in enumerate(present)}
    return np.array([position_of.get(name, -1) for name in stored], np.int64)


def _usual_moments(levels: _Levels) -> tuple[Floats, Floats]:
    """Return the mean and the variance of the earlier values."""
    mean = levels.values / np.maximum(levels.present, 1e-9)
    variance = (levels.squares - levels.values * mean) / np.maximum(levels.present - 1, 1)
    return mean, np.maximum(variance, 1e-10 * mean**2 + 1e-30)


def _test_mean(cell: CellMoments, levels: _Levels, is_share: Flags) -> _Test:
    """Test the mean by Student's t or, for a feature of 0 and 1, as a share."""
    usual, variance = _usual_moments(levels)
    of_gap = _variance_of_gap(cell, variance, levels.present)
    gap = cell.mean - usual
    z = student_z(gap / np.sqrt(of_gap), levels.present + cell.present - 2)
    shares = (cell.mean.clip(0, 1), usual.clip(0, 1))
    shift = np.clip(gap / np.sqrt(variance), -_LARGEST_SHIFT, _LARGEST_SHIFT)
    return _Test(
        z=np.where(is_share, share_z(shares[0], cell.present, shares[1], levels.present), z),
        rows=cell.present,
        is_tested=(levels.present >= _FEWEST_ROWS) & (cell.present >= np.where(is_share, _FEWEST_ROWS, 1)),
        is_large=np.where(is_share, np.abs(gap) > _LEAST_SHARE, np.abs(shift) > _LEAST_SHIFT),
        value=np.where(is_share, shares[0], shift),
        usual=np.where(is_share, shares[1], 0),
        variance=of_gap,
    )


def _test_jump(cell: CellMoments, levels: _Levels, is_share: Flags) -> _Test:
    """Test the mean against the last cell's. A return toward the usual mean does not matter."""
    usual, variance = _usual_moments(levels)
    of_gap = _variance_of_gap(cell, variance, levels.last_present)
    jump = cell.mean - levels.last_mean
    departure = (cell.mean - usual) * np.sign(jump)
    return _Test(
        z=student_z(jump / np.sqrt(of_gap), levels.present + cell.present - 2),
        rows=cell.present,
        is_tested=~is_share & (levels.present >= _FEWEST_ROWS) & (cell.present >= 1),
        is_large=departure > np.maximum(_LEAST_SHIFT * np.sqrt(variance), np.abs(jump) / 3),
        value=jump,
        usual=usual,
        variance=of_gap,
    )


def _variance_of_gap(cell: CellMoments, variance: Floats, other_rows: Floats) -> Floats:
    """Return that between a cell's mean and another. A few wild values widen their own cell, and so are no movement."""
    return np.maximum(variance, cell.variance) / cell.present.clip(1) + variance / other_rows.clip(1)


def _test_spread(cell: CellMoments, levels: _Levels, is_share: Flags) -> _Test:
    """Test the variance within the cell, which falls to 0 if a sensor sticks."""
    usual = levels.squares_within / np.maximum(levels.degrees, 1)
    varies = usual * levels.present > 1e-9 * levels.squares
    ratio = np.clip(cell.variance / np.where(varies, usual, 1), _NARROWEST, 1 / _NARROWEST)
    return _Test(
        z=ratio_z(ratio, np.maximum(cell.present - 1, 0) / 2, levels.degrees / 2),
        rows=cell.present,
        is_tested=~is_share & varies & (np.minimum(cell.present, levels.degrees) >= _FEWEST_FOR_SPREAD),
        is_large=np.abs(np.log(ratio)) > 2 * np.log(_LEAST_SPREAD),
        value=np.sqrt(ratio),
        usual=np.ones_like(ratio),
        variance=np.ones_like(ratio),
    )


def _test_missing(cell: CellMoments, levels: _Levels, can_be_missing: Flags) -> _Test:
    """Test the share of the rows that lack a value. Only a rise matters."""
    share = 1 - cell.present / np.maximum(cell.rows, 1)
    usual = np.clip(1 - levels.present / np.maximum(levels.rows, 1e-9), 0, 1)
    return _Test(
        z=share_z(share, cell.rows, usual, levels.rows),
        rows=cell.rows,
        is_tested=can_be_missing & (np.minimum(cell.rows, levels.rows) >= _FEWEST_ROWS),
        is_large=share > usual + _LEAST_SHARE,
        value=share,
        usual=usual,
        variance=np.ones_like(share),
    )
