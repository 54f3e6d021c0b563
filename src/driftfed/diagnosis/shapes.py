"""Least-squares fits of steps, ramps and lines to every term of a client at once."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import chdtri

from driftfed._support.arrays import Floats, Ints
from driftfed.diagnosis.numerics import TINY, cumulative, evenly_spaced
from driftfed.diagnosis.timing import Transition, ramps

_MOST_PLACES = 300  # at which a step is tried
_FEWEST_CELLS_FOR_TREND = 16
_LEAST_TREND_SHARE = 0.3  # of the variance that is left
_LEAST_LINE_LEFT = 0.03  # of a line's variance, that the changes must leave for its slope to be known
_SURE_STEP = 5.5  # its t beside a line
_JUMP_WIDTH = 4  # the cells on either side of a jump
_LEAST_JUMP = 4.5  # its z
_MOST_LEFT_BY_JUMPS = 1.25  # times the variance that neighbouring cells show
_RAMP_MARKS = 25  # evenly spaced places, between which ramps are tried
_RAMP_WIDTHS = (3, 6, 12)  # in marks


def level_basis(steps: Ints, transitions: Sequence[Transition], *others: Floats | Ints) -> Floats:
    """Return orthonormal columns that span a constant, these transitions and any other columns."""
    columns = np.column_stack([np.ones(len(steps)), *ramps(steps, np.reshape(transitions, (-1, 2))), *others])
    vectors, lengths, _ = np.linalg.svd(columns / np.linalg.norm(columns, axis=0).clip(1), full_matrices=False)
    return vectors[:, lengths > 1e-3]


def residuals_of(values: Floats, basis: Floats) -> Floats:
    """Return what some orthonormal columns leave of each column of values."""
    return values - basis @ (basis.T @ values)


def best_steps(steps: Ints, values: Floats, basis: Floats) -> Floats:
    """Return, for each term, the one abrupt change that fits it best together with the basis."""
    return _best_shapes(_abrupt_shapes(steps), values, basis)


def likely_levels(steps: Ints, values: Floats) -> Floats:
    """Return each term's levels between its jumps if those leave only white noise, and otherwise its best step."""
    step = best_steps(steps, values, level_basis(steps, ()))
    if len(steps) < _JUMP_WIDTH**2:
        return step
    means = (
        np.diff(cumulative(values)[np.arange(len(steps) - _JUMP_WIDTH + 1) + np.array([[0], [_JUMP_WIDTH]])], axis=0)[0]
        / _JUMP_WIDTH
    )
    moves = np.pad(np.abs(means[_JUMP_WIDTH:] - means[:-_JUMP_WIDTH]), ((_JUMP_WIDTH, _JUMP_WIDTH - 1), (0, 0)))
    variance = np.median(np.diff(values, axis=0) ** 2, axis=0) / chdtri(1, 0.5) / 2
    is_jump = moves**2 > _LEAST_JUMP**2 * 2 / _JUMP_WIDTH * variance + TINY
    is_jump &= moves == maximum_filter1d(moves, 2 * _JUMP_WIDTH - 1, axis=0)
    segments = is_jump.cumsum(axis=0) + len(steps) * np.arange(values.shape[1])
    levels = (np.bincount(segments.ravel(), values.ravel()) / np.bincount(segments.ravel()).clip(1))[segments]
    left = np.square(values - levels).sum(axis=0) / (len(steps) - 1 - is_jump.sum(axis=0)).clip(1)
    neighbours = np.square(np.diff(values - levels, axis=0)).mean(axis=0) / 2
    return np.where((is_jump.sum(axis=0) > 1) & (left < _MOST_LEFT_BY_JUMPS * neighbours), levels, step).astype(
        np.float32
    )


def trends(steps: Ints, values: Floats, transitions: Sequence[Transition]) -> Floats:
    """Return a line for each term that has one: alone or with a step, it fits better than any one change does."""
    basis = level_basis(steps, transitions)
    line = residuals_of(steps.astype(np.float64), basis)
    if len(steps) < _FEWEST_CELLS_FOR_TREND or line.var() < _LEAST_LINE_LEFT * steps.var():
        return np.zeros_like(values)
    with_line = level_basis(steps, transitions, steps)
    marks = np.linspace(steps[0], steps[-1], _RAMP_MARKS)
    timings = [(marks[i], marks[i + width]) for width in _RAMP_WIDTHS for i in range(1, len(marks) - width - 1)]
    changes = np.hstack([_abrupt_shapes(steps), ramps(steps, np.array(timings)).T])
    step = best_steps(steps, values, with_line)

    def misfit(rest: Floats, fitted: Floats) -> Floats:
        return np.square(residuals_of(rest, fitted)).sum(axis=0)

    of_change = misfit(values - _best_shapes(changes, values, basis), basis)
    fits_alone = misfit(values, with_line) < np.minimum(of_change, (1 - _LEAST_TREND_SHARE) * misfit(values, basis))
    fits_with_step = misfit(values - step, with_line) < (1 - _LEAST_TREND_SHARE) * of_change
    slopes = line @ (values - step * fits_with_step) / max(float(line @ line), 1e-6)
    # A line and a step can stand in for each other, so a doubtful step must not tilt the line.
    only_line = misfit(values, level_basis(steps, (), steps))
    with_steps = misfit(values - step, with_line)
    is_plain = only_line - with_steps < _SURE_STEP**2 * with_steps / len(steps)
    times = steps - steps.mean()
    slopes = np.where(is_plain, times @ values / (times @ times), slopes)
    return np.outer(times, slopes * (fits_alone | fits_with_step)).astype(np.float32)


def _abrupt_shapes(steps: Ints) -> Floats:
    return (steps[:, None] >= steps[1:][evenly_spaced(len(steps) - 1, _MOST_PLACES)]).astype(np.float32)


def _best_shapes(shapes: Floats, values: Floats, basis: Floats) -> Floats:
    """Return the multiple of one of these columns that fits each term best together with the basis."""
    free = residuals_of(shapes.astype(np.float32), basis.astype(np.float32))
    squares = np.square(free).sum(axis=0).clip(0.25)[:, None]
    weights = free.T @ values.astype(np.float32) / squares
    best = (weights**2 * squares).argmax(axis=0)
    return shapes[:, best] * weights[best, np.arange(len(best))]
