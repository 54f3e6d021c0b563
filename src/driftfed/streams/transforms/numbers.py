"""The transform of all numeric columns."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed.errors import counted, listing
from driftfed.streams.parsing.values import Values
from driftfed.streams.transforms.base import Encoder, Feature, Fit, Period, Transform, field_of, rows_in
from driftfed.streams.transforms.scaling import Moments, Scaler, Scaling, fit_scaling, summarise_numbers

_SEVERAL_ROWS = 20
# A column may have changed its unit if its values are so many standard deviations away, or so many times as close
# together as they were, and are so many times as large or as small.
_FAR = 10
_NARROW = 30
_FACTOR = 2


class Numbers(Transform):
    """Each column is one feature: its value, standardised, or its mean where it is missing."""

    columns: tuple[str, ...]
    scaling: Scaling

    @staticmethod
    def unfitted(columns: Sequence[str], scale: bool) -> "Numbers":
        """Return the transform of these columns, before any value has been seen."""
        return Numbers(columns=tuple(columns), scaling=Scaling.unfitted(len(columns), scale))

    def summarise(self, rows: pl.DataFrame, request: Any) -> Any:
        spans = request["spans"]
        rows = rows_in(rows, spans[0][0], spans[-1][1])
        values = as_matrix(rows, [self.columns[position] for position in request["columns"]])
        cuts = np.searchsorted(rows["step"].to_numpy(), [start for start, _ in spans[1:]])
        return summarise_numbers(np.split(values, cuts), request)

    def fit(self, period: Period) -> Fit[Self]:
        scaling = yield from fit_scaling(self.scaling, period)
        return self.replace(scaling=scaling)

    def features(self) -> list[Feature]:
        return [Feature(column) for column in self.columns]

    def encoder(self, rows: pl.DataFrame) -> Encoder:
        values = as_matrix(rows, self.columns)
        scaler = Scaler(self.scaling)
        return lambda chosen, step: scaler(step, values[chosen])

    def moments(self, column: str) -> Moments:
        """Return what has been gathered of one column."""
        return self.scaling.columns[self.columns.index(column)]

    def is_used(self, column: str) -> bool:
        """Return whether a column has any effect on the features yet."""
        moments = self.moments(column)
        return moments.since is not None if self.scaling.scale else moments.count > 0

    def read(self, values: Values, column: str, name: str) -> pl.Series:
        """Parse the column ``name`` in a later table, in which it is called ``column``."""
        moments = self.moments(name)
        numbers = values.truth_values(column) if moments.binary and moments.count else None
        return as_series(read_numbers(values, column, name) if numbers is None else numbers)

    def notes_on_fit(self, skipped: Sequence[str]) -> Iterator[str]:
        """Name the columns that are of no use, and those that have outliers."""
        columns = [column for column in self.columns if column not in skipped]
        idle = [column for column in columns if not self.is_used(column)]
        if idle and self.scaling.scale:
            yield f"No use is made of columns that are constant or nearly empty: {listing(map(repr, idle), 6)}."
        for column in columns:
            if outliers := self.moments(column).outliers:
                yield (
                    f"{column!r} has {counted(outliers, 'value')} far from all the others, which its scaling leaves "
                    "out. If such a number marks a missing value, name it with --missing."
                )

    def notes_on_later(self, rows: pl.DataFrame) -> Iterator[str]:
        """Name the columns that are empty in some later rows, or look as if they had changed their unit."""
        for column, values in zip(self.columns, as_matrix(rows, self.columns).T, strict=True):
            moments = self.moments(column)
            if moments.since is None or not moments.spread:
                continue
            present = values[~np.isnan(values)].astype(np.float64)
            if not len(present) and len(values) >= _SEVERAL_ROWS:
                yield f"{column!r} is missing in every row."
            elif len(present) and _has_other_unit(present, moments):
                yield (
                    f"{column!r} is about {np.median(present):.4g} here, but was {moments.mean:.4g} ± "
                    f"{moments.spread:.2g} when the run began. Has its unit changed?"
                )


def read_numbers(values: Values, column: str, name: str) -> Floats:
    """Parse a column of a later table in which the run has had numbers. The run calls it ``name``."""
    return values.required_numbers(column, name, "the run has numbers there")


def _has_other_unit(values: Floats, moments: Moments) -> bool:
    """Return whether these values look like multiples of the earlier ones, and not like another part of a cycle."""
    size = math.sqrt(np.square(values).sum() / len(values))
    usual_size = math.hypot(moments.mean, moments.spread)
    if usual_size / _FACTOR < size < usual_size * _FACTOR:
        return False
    if usual_size <= 1 and np.abs(values).max() <= 1:  # a sine, a share or a correlation
        return False
    farthest = _FAR * moments.spread * (1 + _FAR if moments.binary else 1)  # a rare 1 is many deviations from the mean
    if abs(np.median(values) - moments.mean) > farthest:
        return True
    if len(values) < _SEVERAL_ROWS or size >= usual_size:
        return False
    return bool(0 < _NARROW * values.std() < moments.spread < abs(moments.mean - values.mean()))


def as_series(numbers: Floats) -> pl.Series:
    """Return numbers in the smallest type that holds them exactly."""
    with np.errstate(over="ignore", invalid="ignore"):
        whole = numbers.astype(np.int8)
        if (whole == numbers).all():
            return pl.Series(whole)
        single = numbers.astype(np.float32)
    return pl.Series(single if ((single == numbers) | np.isnan(numbers)).all() else numbers)


def as_matrix(rows: pl.DataFrame, columns: Sequence[str]) -> Floats:
    """Return the values of some numeric columns. One that the rows lack, or hold as anything else, is all NaN."""
    fields = [rows.get_column(field_of(column), default=None) for column in columns]
    numeric = {i: field for i, field in enumerate(fields) if field is not None and field.dtype.is_numeric()}
    is_wide = any(field.dtype == pl.Float64 for field in numeric.values())
    values = np.full((rows.height, len(columns)), np.nan, np.float64 if is_wide else np.float32, order="F")
    for position, field in numeric.items():
        values[:, position] = field.to_numpy()
    return values
