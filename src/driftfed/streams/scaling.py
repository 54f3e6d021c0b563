"""Scaling and imputation that never look ahead, fitted from sums that clients could send."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.errors import InputError
from driftfed.streams.schema import Moments, Scaling

WARM_UP_ROWS = 2000
LATE_VALUES = 100  # values that a column needs if the warm-up could not fit it
LINEAR_RANGE = 4.0  # standard deviations beyond which a feature grows only logarithmically
LARGEST = 1e30  # numbers beyond this have no safe place in float32 arithmetic


def warm_up_steps(rows_by_step: Ints, wanted: int | None) -> int:
    """How many steps are trained on but not scored: until enough rows have come, and never the last."""
    filled = np.flatnonzero(rows_by_step)
    if len(filled) < 2:
        raise InputError(
            "All labelled rows fall in one step, so there is nothing to score after training on it. "
            "Choose a shorter --step."
        )
    if wanted is None:
        return int(min(np.searchsorted(np.cumsum(rows_by_step), WARM_UP_ROWS) + 1, filled[-1]))
    if not isinstance(wanted, int | np.integer) or not filled[0] < wanted <= filled[-1]:
        raise InputError(
            f"--warm-up must be from {filled[0] + 1} to {filled[-1]} steps here, so that there are rows "
            f"both to fit the scaling and to score. It is {wanted!r}."
        )
    return int(wanted)


def moments_of(values: Floats) -> tuple[Ints, Floats, Floats, Flags]:
    """Each column's count, mean and sum of squared deviations, and whether it is all 0 and 1."""
    values = np.asarray(values, np.float64, order="F")
    present = ~np.isnan(values)
    mean = np.nansum(values, axis=0) / np.maximum(present.sum(axis=0), 1)
    binary = (~present | (values == 0) | (values == 1)).all(axis=0)
    return present.sum(axis=0), mean, np.nansum((values - mean) ** 2, axis=0), binary


class ScalingFit:
    """Gathers each column's moments, step by step, until they are frozen.

    A column that varies during the warm-up is frozen at its end. Any other waits, and is frozen once it
    has varied and given `LATE_VALUES` values; its moments apply from the step after that.
    """

    def __init__(self, columns: int, warm_up: int, scale: bool) -> None:
        self._warm_up, self._scale = warm_up, scale
        self._count = np.zeros(columns, np.int64)
        self._mean, self._squares = np.zeros(columns), np.zeros(columns)
        self._binary = np.ones(columns, np.bool_)
        self._since = np.full(columns, -1)

    @property
    def done(self) -> bool:
        """Whether later steps can no longer change anything."""
        return bool((self._since >= 0).all())

    @staticmethod
    def resumed(scaling: Scaling, warm_up: int) -> "ScalingFit":
        """Go on from a `result`."""
        fit = ScalingFit(len(scaling.columns), warm_up, scaling.scale)
        for i, own in enumerate(scaling.columns):
            fit._count[i], fit._mean[i], fit._squares[i], fit._binary[i] = own.count, own.mean, own.squares, own.binary
            fit._since[i] = -1 if own.since is None else own.since
        return fit

    @property
    def waiting(self) -> Ints:
        """The columns that are not frozen."""
        return np.flatnonzero(self._since < 0)

    def observe(self, step: int, values: Floats) -> None:
        """Take in the next step's rows. Every step is to be given, empty or not."""
        self.add(self.waiting, *moments_of(values[:, self.waiting]))
        self.close(step)

    def add(self, columns: Ints, *moments: Any) -> None:
        """Take in the `moments_of` some more values of these columns."""
        waiting, (count, mean, squares, binary) = (
            columns[self._since[columns] < 0],
            (own[self._since[columns] < 0] for own in moments),
        )
        gap, before = mean - self._mean[waiting], self._count[waiting]
        share = count / np.maximum(before + count, 1)
        self._squares[waiting] += squares + gap**2 * before * share
        self._mean[waiting] += gap * share
        self._count[waiting] += count
        self._binary[waiting] &= binary

    def close(self, step: int) -> None:
        """End a step."""
        if step + 1 >= self._warm_up:
            self._freeze(step)

    def _freeze(self, step: int) -> None:
        waiting = self._since < 0
        varied = np.sqrt(self._squares / np.maximum(self._count, 1)) > 1e-12 * np.abs(self._mean)
        usable = varied if self._scale else self._count > 0
        if step + 1 == self._warm_up:
            self._since[waiting & usable] = 0
        else:
            self._since[waiting & usable & (self._count >= LATE_VALUES)] = step + 1
        # A constant stretch counts as one value, or it would swamp the spread of those that follow.
        flat = waiting & ~usable
        self._count[flat], self._squares[flat] = np.minimum(self._count[flat], 1), 0.0

    def result(self) -> Scaling:
        """The moments as they stand."""
        fields = (self._count, self._mean, self._squares, self._binary, self._since)
        columns = [
            Moments(count=count, mean=mean, squares=squares, binary=binary, since=since if since >= 0 else None)
            for count, mean, squares, binary, since in zip(*(field.tolist() for field in fields), strict=True)
        ]
        return Scaling(scale=self._scale, columns=tuple(columns))


class Scaler:
    """Turns numeric columns into features."""

    def __init__(self, scaling: Scaling) -> None:
        columns: Sequence[Moments] = scaling.columns
        self._scale = scaling.scale
        self._since = np.array([np.inf if c.since is None else c.since for c in columns])
        self._mean = np.array([c.mean for c in columns])
        self._centre = np.array([0.0 if c.binary else c.mean for c in columns])
        self._spread = np.array([1.0 if c.binary or not c.squares else (c.squares / c.count) ** 0.5 for c in columns])

    def __call__(self, step: int, values: Floats) -> Floats:
        """Encode rows of this step, using only the moments that were frozen before it."""
        fitted = self._since <= step
        filled = np.where(np.isnan(values), np.where(fitted, self._mean, 0.0), values)
        if not self._scale:
            return filled.astype(np.float32)
        z = (filled - self._centre) * (fitted / self._spread)
        far = np.abs(z) > LINEAR_RANGE
        z[far] = np.sign(z[far]) * (LINEAR_RANGE + np.log1p(np.abs(z[far]) - LINEAR_RANGE))
        return z.astype(np.float32)
