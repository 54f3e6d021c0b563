"""Which step each row of a table belongs to."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags, Ints, rows_of
from driftfed._support.limits import MAX_STEPS
from driftfed._support.zones import find_zone
from driftfed.errors import InputError
from driftfed.streams.parsing import zones
from driftfed.streams.parsing.time_formats import check_format, lacks_date
from driftfed.streams.parsing.time_parts import NUMBER, in_order_of_length, mostly
from driftfed.streams.parsing.times import read_times
from driftfed.streams.parsing.values import MISSING_NUMBER, Values
from driftfed.streams.parsing.zones import DAY, HOUR, MINUTE, SECOND, Times
from driftfed.streams.schema import Clock

_WEEK = 7 * DAY
_MONTHS = {"mo": 1, "month": 1, "q": 3, "quarter": 3, "y": 12, "year": 12}
_MICROSECONDS = {"s": SECOND, "second": SECOND, "min": MINUTE, "minute": MINUTE, "h": HOUR, "hour": HOUR}
_MICROSECONDS |= {"d": DAY, "day": DAY, "w": _WEEK, "week": _WEEK}
_CALENDAR_UNITS = ("months", "microseconds")
_MOST_MONTHS = 100_000
_MOST_MICROSECONDS = 2**60
_EXACT_IN_FLOAT = 2**53

TIME_KEYS = pl.selectors.starts_with("time key")  # among the columns of `unsorted_times`


class Timeline(NamedTuple):
    """The rows that have a time, in order of step and time, with the step of each."""

    clock: Clock
    rows: Ints
    steps: Ints
    names: tuple[str, ...]
    times: Ints  # in microseconds of UTC, where the zone is known; 0 unless steps are lengths of time


class _Ordered(NamedTuple):
    """The rows that have a time, in order of time."""

    rows: Ints
    times: Ints  # as in `Timeline`
    ticks: Ints  # each row's time in the clock's unit


def parse_length(text: str | int) -> tuple[Literal["rows", "months", "microseconds"], int] | None:
    """Read a length such as ``2w`` as a unit and a number of those, or return None. A bare number counts rows."""
    if match := re.fullmatch(r"0*([1-9][0-9]{0,11})\s*([a-z]*)", str(text).strip().lower()):
        count = int(match[1])
        unit = re.sub(r"(?<=\w{3})s$", "", match[2])
        if not unit:
            return "rows", count
        if unit in _MONTHS and count < _MOST_MONTHS:
            return "months", count * _MONTHS[unit]
        if unit in _MICROSECONDS and count * _MICROSECONDS[unit] < _MOST_MICROSECONDS:
            return "microseconds", count * _MICROSECONDS[unit]
    return None


def _parse_step(step: str | int | None) -> tuple[Literal["rows", "values", "months", "microseconds"], int]:
    """Read ``--step`` as a unit and a number of those."""
    if step is None:
        return "values", 1
    if length := parse_length(step):
        return length
    raise InputError(
        f"--step {step} is neither a number of rows nor a length such as 1y, 1mo, 1w, 1d, 6h, 15min or 30s."
    )


def _numeric_keys(values: Values, columns: Sequence[str]) -> list[pl.Series] | None:
    """Return the time columns as numbers, the weightiest first, or None unless that is what they all hold."""
    for column in columns:
        if values.series(column).dtype.is_temporal() or not mostly(values.text(column, MISSING_NUMBER), NUMBER):
            return None
    numbers = {column: values.parsed(column) for column in in_order_of_length(columns)}
    if any(parsed is None for parsed in numbers.values()):
        return None
    return [pl.Series(column, parsed, nan_to_null=True) for column, parsed in numbers.items()]


def _own_zone(values: Values, columns: Sequence[str]) -> str | None:
    """Return the zone that the type of the time column names, unless that is UTC."""
    kind = values.series(columns[0]).dtype
    zone = kind.time_zone if isinstance(kind, pl.Datetime) else None
    return zone if zone and zone != "UTC" and find_zone(zone) else None


def _local_times(values: Values, columns: Sequence[str], clock: Clock, pattern: str | None) -> Times:
    """Read the times, and convert those with an offset to the zone in which the steps are cut."""
    run_zone = find_zone(clock.zone) if clock.zone else None
    given_zone = find_zone(values.time_zone) if values.time_zone else None
    times, values.date_order, bare_weeks = read_times(values, columns, pattern, clock.order, given_zone or run_zone)
    if bare_weeks and clock.unit in _CALENDAR_UNITS and (clock.unit == "months" or clock.length % _WEEK):
        values.table.notes.append(
            "The weeks are taken for ISO weeks, and each counts on its Monday. For other weeks, pass --time-format "
            "epiweek, or one with %U or %W."
        )
    if run_zone:
        return zones.placed(zones.converted(times, run_zone), run_zone)
    return zones.converted(times, given_zone) if given_zone and clock.local else times


def wall_times(values: Values, columns: Sequence[str], clock: Clock) -> pl.Series:
    """Return what the local clock showed at each row of a table, in microseconds since 1970."""
    return _local_times(values, columns, clock, values.time_format or clock.format).wall


def _note_zones(values: Values, clock: Clock, times: Times) -> None:
    """Say by which time the steps are cut, where the user has not chosen it and it makes a difference."""
    if values.time_zone and values.time_zone != clock.zone and (clock.zone or not clock.local):
        note = f"The run's steps are cut in {clock.zone or 'UTC'}, so {values.time_zone} only settles abbreviations."
    elif clock.zone or values.time_zone or not (times.offset != 0).any():
        return
    elif clock.local:
        note = "The times have zones, and steps are cut by the local time as it is written. "
        note += "To cut them all in one zone, pass --time-zone, such as --time-zone UTC."
    else:
        note = "The times have zones, so steps are cut in UTC."
        note += "" if values.is_later else " For local time, pass --time-zone, such as --time-zone Europe/London."
    values.table.notes.append(note)


def _sorted_rows(values: Values, keys: Sequence[pl.Series], placed: Flags, in_turn: bool) -> Ints:
    """Return the ``placed`` rows that have all the keys, in their order.

    Ties keep the table's order or, ``in_turn``, take a row from each file before the next of any.
    """
    sizes = values.table.sizes
    rows = np.flatnonzero(np.logical_and.reduce([placed, *(key.is_not_null().to_numpy() for key in keys)]))
    if not len(rows):
        raise InputError("No row has both a client and a time.")
    ties = rows_of(np.zeros_like(sizes), sizes)[rows] if in_turn else rows
    return rows[np.lexsort([ties, *(key.fill_null(0).to_numpy()[rows] for key in reversed(keys))])]


def _step_numbers(values: Values, keys: list[pl.Series] | None, rows: Ints) -> Ints:
    """Return the times of these rows, which must be the numbers of their steps."""
    if keys is None or len(keys) > 1:
        if values.is_later:
            raise InputError("The run's time is the number of a step, but here it is not a number.")
        raise InputError("Say how long a step is, as in --step 1mo, 1w, 1d or 6h, or how many rows it has.")
    numbers = keys[0].to_numpy()[rows]
    broken = rows[(numbers != np.round(numbers)) | (np.abs(numbers) > _EXACT_IN_FLOAT)]
    if len(broken):
        row = int(broken[0])
        advice = "" if values.is_later else " Give --step ROWS to cut the rows into steps in this order."
        raise InputError(f"{values.table.where(row)}: the time {keys[0][row]} is not the number of a step.{advice}")
    whole = numbers.astype(np.int64)
    are_dates = all(re.fullmatch(r"(19|20)\d\d[0-5]\d([0-3]\d)?", str(number)) for number in whole[[0, -1]])
    if are_dates and not values.is_later and (np.diff(whole) > 1).any():
        values.table.notes.append(
            f"Each number from {whole[0]} to {whole[-1]} is a step. If they are dates, give a --step such as 1mo."
        )
    return whole


def _in_counted_order(
    values: Values, columns: Sequence[str], clock: Clock, pattern: str | None, placed: Flags, in_turn: bool
) -> _Ordered:
    """Order the rows for steps that are numbers of rows, or the time column's own values."""
    numbers = None if pattern else _numeric_keys(values, columns)
    keys = [_local_times(values, columns, clock, pattern).moments] if numbers is None else numbers
    rows = _sorted_rows(values, keys, placed, in_turn)
    ticks = np.arange(len(rows)) if clock.unit == "rows" else _step_numbers(values, numbers, rows)
    return _Ordered(rows, np.zeros_like(rows), ticks)


def _in_calendar_order(values: Values, times: Times, clock: Clock, placed: Flags, in_turn: bool) -> _Ordered:
    """Order the rows for steps that are lengths of time."""
    _note_zones(values, clock, times)
    moments = times.moments
    rows = _sorted_rows(values, [moments], placed, in_turn)
    return _Ordered(rows, moments.fill_null(0).to_numpy()[rows], _calendar_ticks(times, clock)[rows])


def _calendar_ticks(times: Times, clock: Clock) -> Ints:
    """Return each row's time in the clock's unit."""
    ticks = (times.wall if clock.local else times.moments).fill_null(0).to_numpy()
    return ticks.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64) if clock.unit == "months" else ticks


def unsorted_times(values: Values, clock: Clock, placed: Flags) -> list[pl.Series]:
    """Return each row's ``time``, its ``tick`` in the clock's unit, and the `TIME_KEYS` by which it is sorted.

    A row with a null key has no time. Where steps are numbers of rows, the ticks are 0.
    """
    moments: Ints = np.zeros(len(placed), np.int64)
    ticks = moments.copy()
    numbers = None if clock.format or clock.unit in _CALENDAR_UNITS else _numeric_keys(values, clock.columns)
    if numbers is None:
        times = _local_times(values, clock.columns, clock, clock.format)
        keys = [times.moments]
    else:
        keys = numbers
    if clock.unit in _CALENDAR_UNITS:
        moments = keys[0].fill_null(0).to_numpy()
        ticks = _calendar_ticks(times, clock)
    elif clock.unit == "values":
        rows = np.flatnonzero(placed & keys[0].is_not_null().to_numpy())
        ticks[rows] = _step_numbers(values, numbers, rows) if len(rows) else 0
    named = [key.alias(f"time key {position}") for position, key in enumerate(keys)]
    return [pl.Series("time", moments), pl.Series("tick", ticks), *named]


def origin_of(first: int, clock: Clock) -> int:
    """Start steps where a calendar would: quarters in January, weeks on Monday, hours at midnight."""
    length = clock.length
    if clock.unit not in _CALENDAR_UNITS:
        return first
    if clock.unit == "months":
        return first - first % (12 if length % 12 == 0 else length if 12 % length == 0 else 1)
    zone = find_zone(clock.zone) if clock.zone and not clock.local else None
    offset = (zones.offset_of(zones.local_time(first, zone)) or 0) if zone else 0
    midnight = first - (first + offset) % DAY
    if length % _WEEK == 0:
        return midnight - (midnight // DAY + 3) % 7 * DAY  # 1970 began on a Thursday
    return midnight + (first - midnight) // length * length


def step_names(clock: Clock, steps: int) -> tuple[str, ...]:
    """Return where each step starts, unless steps are known only by number."""
    if clock.unit == "rows" or (clock.unit == "values" and clock.origin == 0):
        return ()
    starts = clock.origin + clock.length * np.arange(steps)
    if clock.unit == "values":
        return tuple(map(str, starts.tolist()))
    if clock.unit == "months":
        months = starts.astype("datetime64[M]")
        return tuple((months if clock.length % 12 else months.astype("datetime64[Y]")).astype(str))
    zone = find_zone(clock.zone) if clock.zone and not clock.local else None
    if zone:  # an hour that comes twice shows its abbreviation the second time
        pattern = "%Y-%m-%d %H:%M:%S" if clock.length % MINUTE else "%Y-%m-%d %H:%M"
        local = (zones.local_time(start, zone) for start in starts.tolist())
        return tuple(time.strftime(f"{pattern} %Z" if time.fold else pattern) for time in local)
    precision = "D" if clock.length % DAY == 0 else "m" if clock.length % MINUTE == 0 else "s"
    names = starts.astype("datetime64[us]").astype(f"datetime64[{precision}]").astype(str)
    return tuple(name.replace("T", " ") for name in names)


def _cut(values: Values, clock: Clock, ordered: _Ordered) -> tuple[Ints, Ints, Ints]:
    """Return the rows in order of step and time, with their steps and their times."""
    rows, times, ticks = ordered
    steps = (ticks - clock.origin) // clock.length
    if (np.diff(steps) < 0).any():  # local clocks differ between zones, and go back in autumn
        order = np.argsort(steps, kind="stable")
        rows, steps, times = rows[order], steps[order], times[order]
    check_step_count(int(steps[-1]) + 1, (values.table.where(int(row)) for row in rows[[0, -1]]), values.is_later)
    return rows, steps, times


def check_step_count(count: int, ends: Iterable[str], is_later: bool = False) -> None:
    """Refuse more steps than the limit. The ``ends`` say where the first row and the last are."""
    if count > MAX_STEPS:
        first, last = ends
        advice = "Check" if is_later else "Choose a longer --step, or check"
        raise InputError(
            f"From {first} to {last} there are {count:,} steps; the limit is {MAX_STEPS:,}. "
            f"{advice} the times of those two rows."
        )


def read_timeline(
    values: Values, columns: Sequence[str], step: str | int | None, pattern: str | None, placed: Flags, in_turn: bool
) -> Timeline:
    """Put the ``placed`` rows in order and cut them into steps.

    Steps follow the local wall clock, so a day may have 23 or 25 hours. Where the zone is known, steps of up to an
    hour follow UTC instead, so that the hour that comes twice in autumn makes steps of its own.
    """
    unit, length = _parse_step(step)
    if unit in _CALENDAR_UNITS and not columns:
        raise InputError(f"--step {step} is a length of time, so it needs --time COL.")
    if pattern:
        check_format(pattern)
        if lacks_date(pattern):
            values.table.notes.append(f"--time-format {pattern!r} has no date, so all rows fall on 1 January 1900.")
    zone = values.time_zone or (_own_zone(values, columns) if columns else None)
    clock = Clock(columns=tuple(columns), format=pattern, unit=unit, length=length, origin=0, zone=zone, local=True)
    if unit in _CALENDAR_UNITS:
        times = _local_times(values, columns, clock, pattern)
        if unit == "microseconds" and length <= HOUR and times.offset.count():
            clock = clock.model_copy(update={"local": False})
        ordered = _in_calendar_order(values, times, clock, placed, in_turn)
        origin = origin_of(int(ordered.ticks.min()), clock)
    else:
        ordered = _in_counted_order(values, columns, clock, pattern, placed, in_turn)
        origin = int(ordered.ticks[0])
    clock = clock.model_copy(update={"origin": origin, "order": values.date_order})
    rows, steps, moments = _cut(values, clock, ordered)
    return Timeline(clock, rows, steps, step_names(clock, int(steps[-1]) + 1), moments)


def continue_timeline(
    values: Values, columns: Sequence[str], clock: Clock, pattern: str | None, placed: Flags, in_turn: bool, before: int
) -> tuple[Ints, Ints, Ints]:
    """Return the rows in order, with their steps and times, on a clock that has counted so many rows ``before``."""
    if pattern and pattern != clock.format:
        check_format(pattern)
    pattern = pattern or clock.format
    if clock.unit in _CALENDAR_UNITS:
        ordered = _in_calendar_order(values, _local_times(values, columns, clock, pattern), clock, placed, in_turn)
    else:
        ordered = _in_counted_order(values, columns, clock, pattern, placed, in_turn)
    if clock.unit == "rows":
        ordered = ordered._replace(ticks=ordered.ticks + before)
    return _cut(values, clock, ordered)
