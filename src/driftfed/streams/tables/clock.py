"""Which step each row of a table belongs to."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags, Ints, rows_of
from driftfed._support.limits import MAX_STEPS
from driftfed._support.names import normalised
from driftfed.errors import InputError, listing
from driftfed.streams.schema import Clock
from driftfed.streams.tables.dates import read_dates
from driftfed.streams.tables.values import MISSING_NUMBER, Values

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_MONTHS = {"mo": 1, "month": 1, "q": 3, "quarter": 3, "y": 12, "year": 12}
_MICROSECONDS = {"s": _SECOND, "second": _SECOND, "min": 60 * _SECOND, "minute": 60 * _SECOND}
_MICROSECONDS |= {"h": _DAY // 24, "hour": _DAY // 24, "d": _DAY, "day": _DAY, "w": 7 * _DAY, "week": 7 * _DAY}
_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_IN_UTC = "The times have zones, so steps are cut in UTC. For local days and months, leave the zones out."


class Timeline(NamedTuple):
    """The rows that have a time, in order of time, with the step of each."""

    clock: Clock
    rows: Ints
    steps: Ints
    names: tuple[str, ...]
    times: Ints  # in microseconds; 0 unless steps are lengths of time


def _parse_step(step: str | int | None) -> tuple[str, int]:
    if step is None:
        return "values", 1
    if match := re.fullmatch(r"0*([1-9][0-9]{0,11})\s*([a-z]*)", str(step).strip().lower()):
        count, unit = int(match[1]), re.sub(r"(?<=\w{3})s$", "", match[2])
        if not unit:
            return "rows", count
        if unit in _MONTHS and count < 100_000:
            return "months", count * _MONTHS[unit]
        if unit in _MICROSECONDS and count * _MICROSECONDS[unit] < 2**60:
            return "microseconds", count * _MICROSECONDS[unit]
    raise InputError(
        f"--step {step} is neither a number of rows nor a length such as 1y, 1mo, 1w, 1d, 6h, 15min or 30s."
    )


def _numeric_columns(values: Values, columns: Sequence[str]) -> list[pl.Series] | None:
    """The time columns as numbers, if that is what they all hold."""
    for column in columns:
        text = values.text(column, MISSING_NUMBER)
        if text.str.contains(r"^[+-]?\d*[.,]?\d+([eE][+-]?\d+)?$").sum() < 0.5 * text.count():
            return None
    numbers = [values.parsed(column) for column in columns]
    return [pl.Series(name, n, nan_to_null=True) for name, n in zip(columns, numbers, strict=True)]


def _from_fields(values: Values, fields: list[pl.Series]) -> pl.Series:
    """Dates from numeric columns that hold the year, then the month, and so on."""
    if len(fields) > len(_FIELDS) or not fields[0].drop_nulls().is_between(1000, 9999).all():
        raise InputError(
            f"--time {listing(field.name for field in fields)} holds numbers that are not years, so a --step in "
            "time does not apply. Give --step ROWS, or no --step if the number is the step itself, or a "
            "--time-format: %s for seconds since 1970, or excel for a spreadsheet's day numbers."
        )
    frame = pl.DataFrame(fields)
    rest = [pl.lit(text) for text in ("", "01", "01", "00", "00", "00")[len(fields) :]]
    parts = [pl.nth(i).cast(pl.String).str.strip_suffix(".0").str.zfill(2) for i in range(len(fields))] + rest
    return read_dates(
        frame.select(pl.format("{}-{}-{} {}:{}:{}", *parts)).to_series(), None, values.table.where
    ).moments


def _read_times(values: Values, columns: Sequence[str], pattern: str | None, dates_needed: bool) -> list[pl.Series]:
    """Keys that order the rows: one of Int64 microseconds since 1970, or else the columns' own numbers."""
    first = values.table.columns[columns[0]]
    if len(columns) == 1 and first.dtype in (pl.Date, pl.Datetime):
        zoned = isinstance(first.dtype, pl.Datetime) and first.dtype.time_zone not in (None, "UTC")
        values.table.notes += [_IN_UTC] * (zoned and dates_needed)
        return [first.dt.epoch("us")]
    if not pattern and (numbers := _numeric_columns(values, columns)) is not None:
        if {normalised(column) for column in columns} <= set(_FIELDS):
            numbers.sort(key=lambda field: _FIELDS.index(normalised(field.name)))
            named = [normalised(field.name) for field in numbers]
            if dates_needed and len(named) > 1 and named != list(_FIELDS[: len(named)]):
                raise InputError(f"--time {listing(columns)} makes no date: it needs {listing(_FIELDS[: len(named)])}.")
        if not dates_needed:
            return numbers
        if len(numbers) > 1 or not numbers[0].drop_nulls().is_between(1e7, 3e7).all():  # not like 20240131
            return [_from_fields(values, numbers)]
    texts = pl.DataFrame([values.text(column, MISSING_NUMBER) for column in columns])
    text = texts.select(pl.concat_str(pl.all(), separator=" ")).to_series()
    moments, values.date_order, zoned = read_dates(text, pattern, values.table.where, values.date_order)
    values.table.notes += [_IN_UTC] * (zoned and dates_needed)
    return [moments]


def _origin(first: int, unit: str, length: int) -> int:
    """Start steps where a calendar would: quarters in January, weeks on Monday, hours at midnight."""
    if unit == "months":
        return first - first % (12 if length % 12 == 0 else length if 12 % length == 0 else 1)
    midnight = first - first % _DAY
    if length % (7 * _DAY) == 0:
        return midnight - (midnight // _DAY + 3) % 7 * _DAY  # 1970 began on a Thursday
    return midnight + (first - midnight) // length * length


def step_names(clock: Clock, steps: int) -> tuple[str, ...]:
    """Where each step starts, unless steps are known only by number."""
    unit, length, origin = clock.unit, clock.length, clock.origin
    if unit == "rows" or (unit == "values" and origin == 0):
        return ()
    starts = origin + length * np.arange(steps)
    if unit == "values":
        return tuple(map(str, starts.tolist()))
    if unit == "months":
        return tuple(
            starts.astype("datetime64[M]").astype("datetime64[M]" if length % 12 else "datetime64[Y]").astype(str)
        )
    precision = "D" if length % _DAY == 0 else "m" if length % (60 * _SECOND) == 0 else "s"
    return tuple(
        name.replace("T", " ")
        for name in starts.astype("datetime64[us]").astype(f"datetime64[{precision}]").astype(str)
    )


def _whole_numbers(values: Values, keys: list[pl.Series], rows: Ints) -> Ints:
    if len(keys) > 1 or keys[0].dtype == pl.Int64:
        raise InputError("Say how long a step is, as in --step 1mo, 1w, 1d or 6h, or how many rows it has.")
    numbers = keys[0].to_numpy()[rows]
    if len(broken := rows[(numbers != np.round(numbers)) | (np.abs(numbers) > 2**53)]):
        raise InputError(
            f"{values.table.where(int(broken[0]))}: the time {keys[0][int(broken[0])]} is not the number of a step. "
            "Give --step ROWS to cut the rows into steps in this order."
        )
    return numbers.astype(np.int64)


def _ordered(
    values: Values, columns: Sequence[str], unit: str, pattern: str | None, placed: Flags, in_turn: bool
) -> tuple[Ints, Ints, Ints]:
    """The ``placed`` rows that have a time, in order, with their times and their ticks in this unit.

    Ties keep the table's order or, ``in_turn``, take a row from each file before the next of any.
    """
    table, calendar = values.table, unit in ("months", "microseconds")
    keys = _read_times(values, columns, pattern, calendar) if columns else []
    rows = np.flatnonzero(np.logical_and.reduce([placed, *(key.is_not_null().to_numpy() for key in keys)]))
    if not len(rows):
        raise InputError("No row has both a client and a time.")
    ties = rows_of(np.zeros_like(table.sizes), table.sizes)[rows] if in_turn else rows
    rows = rows[np.lexsort([ties, *(key.fill_null(0).to_numpy()[rows] for key in reversed(keys))])]
    if not calendar:
        return rows, np.zeros_like(rows), np.arange(len(rows)) if unit == "rows" else _whole_numbers(values, keys, rows)
    times = keys[0].fill_null(0).to_numpy()[rows]
    return (
        rows,
        times,
        times.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64) if unit == "months" else times,
    )


def _cut(values: Values, clock: Clock, rows: Ints, ticks: Ints) -> Ints:
    steps = (ticks - clock.origin) // clock.length
    if (count := int(steps[-1]) + 1) > MAX_STEPS:
        first, last = (values.table.where(int(row)) for row in rows[[0, -1]])
        raise InputError(
            f"From {first} to {last} there are {count:,} steps; the limit is {MAX_STEPS:,}. "
            "Choose a longer --step, or check the times of those two rows."
        )
    return steps


def read_timeline(
    values: Values, columns: Sequence[str], step: str | int | None, pattern: str | None, placed: Flags, in_turn: bool
) -> Timeline:
    """Put the ``placed`` rows in order and cut them into steps."""
    unit, length = _parse_step(step)
    calendar = unit in ("months", "microseconds")
    if calendar and not columns:
        raise InputError(f"--step {step} is a length of time, so it needs --time COL.")
    rows, times, ticks = _ordered(values, columns, unit, pattern, placed, in_turn)
    origin = _origin(int(ticks[0]), unit, length) if calendar else int(ticks[0])
    clock = Clock.model_validate(
        {
            "columns": columns,
            "format": pattern,
            "unit": unit,
            "length": length,
            "origin": origin,
            "order": values.date_order,
        }
    )
    steps = _cut(values, clock, rows, ticks)
    return Timeline(clock, rows, steps, step_names(clock, int(steps[-1]) + 1), times)


def continue_timeline(
    values: Values, columns: Sequence[str], clock: Clock, pattern: str | None, placed: Flags, in_turn: bool, before: int
) -> tuple[Ints, Ints, Ints]:
    """The rows in order, with their steps and times, on a clock that has counted so many rows ``before``."""
    rows, times, ticks = _ordered(values, columns, clock.unit, pattern or clock.format, placed, in_turn)
    return rows, _cut(values, clock, rows, ticks + before * (clock.unit == "rows")), times
