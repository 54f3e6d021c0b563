"""The seasons and the trend of each term, which are expected and so are no change.

A season is a sum of harmonics. Each is fitted at every client together with that client's lasting changes, and shrunk
by how far it stands out from the frequencies around it at all clients (a Wiener filter).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.diagnosis.numerics import TINY
from driftfed.diagnosis.shapes import best_steps, level_basis, residuals_of, trends
from driftfed.diagnosis.summaries import CellSummaries
from driftfed.diagnosis.timing import Transition

_LEAST_CYCLES = 1.5  # of a client's own. One with fewer has the others' mean season.
_BACKGROUND_FACTOR = 2.0  # A harmonic is kept from so many times the power around it.
_MEAN_OF_GEOMETRIC = np.pi / 4  # for two independent ordinates of a periodogram, each with the mean 1
_RIDGE = 0.02  # times what a harmonic's own cells weigh
_REFILLS = 3  # of the cells that lack a term, with their fitted values
_LEVEL_PARAMETERS = 4  # a constant, a line, and a step with its place
_LEVEL = 0.01  # of significance, for a term's cycle to be taken out
_LEVEL_TO_TELL = 1e-4  # over all terms
_LEAST_SHARE = 0.3
_LEAST_PROMINENCE = 12.0
_LASTING = 0.2  # of the longest period. A shorter concept may be a part of the season.


class Cycle(NamedTuple):
    """A period in steps, and the number of its harmonics that are fitted."""

    period: float
    harmonics: int


class Expected(NamedTuple):
    """What the seasons and the trends add to one client's cell means."""

    season: Floats
    trend: Floats


class Seasons(NamedTuple):
    """The fit at all clients. The two arrays have a row for each cycle and a column for each term."""

    expected: dict[int, Expected]
    shares: Floats  # of the variance of the cells' means, that the cycle explains
    prominence: Floats  # of its strongest harmonic over the frequencies around it

    def strong_shares(self) -> Floats:
        """Return the shares, or 0 where a cycle is too weak or too doubtful to tell of."""
        return self.shares * ((self.shares >= _LEAST_SHARE) & (self.prominence >= _LEAST_PROMINENCE))


def fit_seasons(
    clients: Mapping[int, CellSummaries], cycles: Sequence[Cycle], transitions: Mapping[int, Sequence[Transition]]
) -> Seasons:
    """Return each client's seasons and trends, given its changes."""
    frequencies, owners = _frequencies(cycles)
    periods = np.array([cycle.period for cycle in cycles])[owners]
    terms = len(next(iter(clients.values())).centres)
    weights = np.zeros((len(clients), 2, len(frequencies), terms))
    is_fitted = np.array([np.ptp(cells.steps) + 1 >= _LEAST_CYCLES * periods for cells in clients.values()])
    power, background, white, white_squares, degrees = np.zeros((5, len(frequencies), terms))
    variance = np.full(terms, TINY)
    if len(frequencies):
        for place, (client, cells) in enumerate(clients.items()):
            own = is_fitted[place]
            lasting = _lasting(transitions.get(client, ()), periods.max())
            weights[place][:, own], rest, values = _harmonics(cells, frequencies[own], lasting)
            power[own] += np.square(weights[place][:, own]).sum(axis=0) / 2
            background[own] += _background(cells, rest, frequencies[own], periods[own])
            free = max(len(rest) - 2 * own.sum() - _LEVEL_PARAMETERS - len(lasting), 1)
            own_white = 2 * np.square(rest).sum(axis=0) / free / len(rest)
            white[own] += own_white
            white_squares[own] += own_white**2
            degrees[own] += free
            variance += values.var(axis=0) * own.any()
        mean_weights = weights.sum(axis=0) / is_fitted.sum(axis=0).clip(1)[:, None]
        weights += ~is_fitted[:, None, :, None] * mean_weights
    prominence = power / background.clip(TINY)
    of_cycle = owners == np.arange(len(cycles))[:, None]
    # In a short series the background is too uncertain, so a cycle must also beat white noise by an F-test.
    fitted_clients = is_fitted.sum(axis=0).clip(1)[:, None]
    chances = _chances(power / white.clip(TINY), fitted_clients, degrees, of_cycle)
    gains = (1 - _BACKGROUND_FACTOR / prominence.clip(TINY)).clip(0) * (chances < _LEVEL)[owners]

    expected = {}
    for (client, cells), own_weights in zip(clients.items(), weights, strict=True):
        season = (_waves(cells.steps, frequencies) @ (own_weights * gains).reshape(-1, terms)).astype(np.float32)
        rest = (cells.means - season) * (cells.weights > 0)
        expected[client] = Expected(season, trends(cells.steps, rest, transitions.get(client, ())))
    # A term that varies at one client alone, as a rare category does, has only that client's degrees of freedom
    # (Satterthwaite's approximation).
    varying_clients = np.divide(white**2, white_squares, out=np.ones_like(white), where=white_squares > 0)
    chances = _chances(power / white.clip(TINY), varying_clients, degrees * varying_clients / fitted_clients, of_cycle)
    shares = of_cycle @ (power * gains) / variance * (chances < _LEVEL_TO_TELL / terms)
    return Seasons(expected, shares, prominence=of_cycle @ (prominence * power) / (of_cycle @ power).clip(TINY))


def _chances(ratios: Floats, clients: Floats, degrees: Floats, of_cycle: Flags) -> Floats:
    """Return the p-value of each cycle in each term, from F-tests of its harmonics with a Bonferroni correction."""
    by_harmonic = fdtrc(2 * clients, degrees.clip(1), ratios)
    by_cycle = [by_harmonic[own].min(axis=0, initial=1) * max(own.sum(), 1) for own in of_cycle]
    return np.array(by_cycle).reshape(-1, ratios.shape[1])


def _frequencies(cycles: Sequence[Cycle]) -> tuple[Floats, Ints]:
    """Return the distinct frequencies of all harmonics, and the shortest cycle that has each."""
    owners = {}
    for position, cycle in sorted(enumerate(cycles), key=lambda each: -each[1].period):
        for harmonic in range(1, min(cycle.harmonics, int(cycle.period / 2 + 1e-6)) + 1):
            owners[round(harmonic / cycle.period, 9)] = position
    return np.array(list(owners)), np.array(list(owners.values()), np.int64)


def _waves(steps: Ints, frequencies: Floats) -> Floats:
    angles = 2 * np.pi * np.outer(steps, frequencies)
    return np.hstack([np.cos(angles), np.sin(angles)])


def _lasting(transitions: Sequence[Transition], period: float) -> list[Transition]:
    """Return the transitions less each pair of neighbours that enclose only a short concept."""
    lasting: list[Transition] = []
    for transition in transitions:
        if lasting and transition.last - lasting[-1].step < _LASTING * period:
            lasting.pop()
        else:
            lasting.append(transition)
    return lasting


def _harmonics(
    cells: CellSummaries, frequencies: Floats, transitions: Sequence[Transition]
) -> tuple[Floats, Floats, Floats]:
    """Return the weights of the cosines and of the sines, the residuals, and the values less their levels.

    Those levels are a line, the transitions, and each term's best step, which may be a change that is not known yet.
    """
    steps = cells.steps
    waves = _waves(steps, frequencies)
    means = cells.means - best_steps(steps, cells.means, level_basis(steps, transitions, steps, waves))
    levels = level_basis(steps, transitions, steps)
    waves = residuals_of(waves, levels)
    solver = np.linalg.solve(waves.T @ waves + _RIDGE * len(waves) / 2 * np.eye(waves.shape[1]), waves.T)
    is_present = cells.weights > 0
    filled = means
    for _ in range(1 if is_present.all() else _REFILLS):
        values = residuals_of(filled, levels)
        weights = solver @ values * (1 + _RIDGE)
        residuals = values - waves @ weights
        filled = np.where(is_present, means, filled - residuals)
    return weights.reshape(2, len(frequencies), filled.shape[1]), residuals, values


def _background(cells: CellSummaries, residuals: Floats, frequencies: Floats, periods: Floats) -> Floats:
    """Return the geometric mean of the residuals' power halfway to the next harmonic on either side."""
    sides = []
    for offset in (-0.5, 0.5):
        sums = _waves(cells.steps, frequencies + offset / periods).T @ residuals
        sides.append(2 * np.square(sums / len(residuals)).reshape(2, len(frequencies), residuals.shape[1]).sum(axis=0))
    return np.sqrt(sides[0] * sides[1]) / _MEAN_OF_GEOMETRIC
