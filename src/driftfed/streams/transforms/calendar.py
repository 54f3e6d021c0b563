"""The transform of a column of dates or times."""

from typing import Any, Literal, Self

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed._support.zones import find_zone
from driftfed.errors import InputError
from driftfed.streams.parsing.times import read_date_column, read_times
from driftfed.streams.parsing.values import MISSING_NUMBER, Values
from driftfed.streams.parsing.zones import DAY, converted
from driftfed.streams.transforms.base import Chosen, ColumnTransform, Encoder, Feature, Fit, Period, field_of, rows_in
from driftfed.streams.transforms.scaling import Scaler, Scaling, fit_scaling, summarise_numbers

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_CYCLES = ("year", "half year", "month", "day", "half day")
_THURSDAY = 3  # the weekday of 1 January 1970


class Calendar(ColumnTransform):
    """A date becomes its weekday, one-hot, and the sine and cosine of its place in the year, the month and the day.

    Unless it is the row's own time, its distance from that time is a feature too, which turns a date of birth into
    an age. A missing date is all zeros.
    """

    kind: Literal["calendar"] = "calendar"
    is_clock: bool = False  # whether this is the table's time column
    time_format: str | None = None  # of that column
    order: str | None = None  # of day, month and year, as the first table showed it
    zone: str | None = None  # to which times with an offset are converted
    scaling: Scaling = Scaling.unfitted(1)  # of the distance

    @property
    def needs_time(self) -> bool:
        return not self.is_clock and self.since is not None

    def read(self, values: Values, column: str) -> pl.Series:
        if self.is_clock:
            zone = find_zone(self.zone) if self.zone else None
            times = read_times(values, [column], values.time_format or self.time_format, self.order, zone).times
            return as_series((converted(times, zone) if zone else times).wall)
        if dates := read_date_column(values, column, self.order, self.zone):
            return as_series(dates.microseconds)
        text = values.text(column, MISSING_NUMBER)
        if text.count():
            row = text.is_not_null().arg_true()[0]
            raise InputError(
                f"{values.table.where(row)}: {self.column!r} is {text[row]!r}, but the run has dates there. "
                f"Correct it, or pass {values.missing_advice(column, [text[row]])} if it marks a missing value."
            )
        return as_series(text.cast(pl.Int64))

    def summarise(self, rows: pl.DataFrame, request: Any) -> Any:
        return summarise_numbers([self._days_before(rows_in(rows, *span)) for span in request["spans"]], request)

    def fit(self, period: Period) -> Fit[Self]:
        if self.is_clock:
            return self
        scaling = yield from fit_scaling(self.scaling, period)
        return self.replace(scaling=scaling)

    def features(self) -> list[Feature]:
        names = [*_WEEKDAYS, *(f"{wave} of the {cycle}" for wave in ("sine", "cosine") for cycle in _CYCLES)]
        if not self.is_clock:
            names.append("days before the row")
        return [Feature(f"{self.column}: {name}", self.since or 0) for name in names]

    def encoder(self, rows: pl.DataFrame) -> Encoder:
        moments = rows[field_of(self.column)].cast(pl.Datetime("us")).to_numpy()
        if self.is_clock:
            return lambda chosen, step: _calendar_features(moments[chosen])
        days_before = self._days_before(rows)
        scaler = Scaler(self.scaling)

        def encode(chosen: Chosen, step: int) -> Floats:
            return np.hstack([_calendar_features(moments[chosen]), scaler(step, days_before[chosen])])

        return encode

    def _days_before(self, rows: pl.DataFrame) -> Floats:
        """Return how long before its row's time each date is. Where steps are not lengths of time, that is 1970."""
        distance = rows["time"] - rows[field_of(self.column)].cast(pl.Datetime("us")).to_physical()
        return (distance / DAY).to_numpy()[:, None]


def as_series(microseconds: pl.Series) -> pl.Series:
    """Return local times, given in microseconds since 1970, as the rows hold them."""
    return microseconds.cast(pl.Datetime("us"))


def _calendar_features(moments: Any) -> Floats:
    is_missing = np.isnat(moments)
    moments = np.where(is_missing, np.datetime64(0, "us"), moments)

    def elapsed_share(unit: str) -> Floats:
        """Return how much of its year, month or day has passed at each moment."""
        period = moments.astype(f"datetime64[{unit}]")
        start = period.astype(moments.dtype)
        return (moments - start) / ((period + 1).astype(moments.dtype) - start)

    year = elapsed_share("Y")
    day = elapsed_share("D")
    angles = 2 * np.pi * np.column_stack([year, 2 * year, elapsed_share("M"), day, 2 * day])
    weekdays = (moments.astype("datetime64[D]").astype(np.int64) + _THURSDAY) % len(_WEEKDAYS)
    features = np.hstack([np.eye(len(_WEEKDAYS))[weekdays], np.sin(angles), np.cos(angles)]).astype(np.float32)
    features[is_missing] = 0
    return features
