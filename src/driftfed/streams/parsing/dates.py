"""Reading one file's dates and times from their text, where no format is given."""

import re
from collections.abc import Callable
from datetime import tzinfo
from typing import NamedTuple

import polars as pl

from driftfed.errors import InputError
from driftfed.streams.parsing.days import is_week, readings_of
from driftfed.streams.parsing.zones import MINUTE, SECOND, Times, offsets_named

Where = Callable[[int], str]  # names the file and the line of a row

_IANA = r"[a-z]+(?:/[a-z][\w+-]*)+"
_TIME_OF_DAY = (
    r"(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)(?::(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?(?: *(?P<half>[ap])\.?m\b\.?)?"
)
_ZONE = (
    rf" *(?P<name>{_IANA}|[a-z]{{1,5}})? *(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
    rf" *(?:[\[(]?(?P<second_name>{_IANA}|[a-z]{{2,5}})[\])]?|\([a-z ]+\))?"
)
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?(?P<date>.+?)"
    rf"(?:(?:T|_|,? +(?:at +)?){_TIME_OF_DAY}{_ZONE})?$"
)
_FULL_DATE = r"(\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})"
# Other ways to write a time, each with its usual form.
_REWRITES = (
    (r"\s", " "),
    (r"(?i)(:\d\d) ?(?:h|hrs|uhr)$", "$1"),
    (r"(?i)^(\d{8}|\d{4}-\d\d-\d\d)[T _-]?(\d\d)(\d\d)(\d\d(?:[.,]\d+)?)(z|[+-][\d:]+)?$", "$1 $2:$3:$4$5"),
    (r"(?i)^(\d{8}|\d{4}-\d\d-\d\d)[T _]?(\d\d)(\d\d)(z|[+-][\d:]+)?$", "$1 $2:$3$4"),
    (r"(?i)^(\d{8})[T _]?(\d\d)(z)?$", "$1 $2:00$3"),
    (rf"(?i)^{_FULL_DATE}[T ](\d\d?)h?(z)?$", "$1 $2:00$3"),
    (rf"(?i)^{_FULL_DATE}[T _](\d\d?)[.-](\d\d)[.-](\d\d)", "$1 $2:$3:$4"),
    (rf"(?i)^{_FULL_DATE} (\d\d?)h(\d\d)$", "$1 $2:$3"),
    (r"(?i) (\d\d?) ?([ap]\.?m\b)", " $1:00 $2"),
    (r"(?i)^(\d{4}-\d\d-\d\d) ?(z|utc|[+-]\d\d:\d\d)$", "$1 00:00$2"),
    (r"(?i)^(\d\d?/?[a-z]{3}/?\d{4}):", "$1 "),  # web servers and SAS
    (r"(?i)^((?:[a-z]+ +)+\d\d?) (\d\d:\d\d:\d\d(?: [a-z]+| [+-]\d{4})?) (\d{4})$", "$1 $3 $2"),  # Unix's date
    (r"^(\d\d?:\d\d(?::\d\d)?(?: ?[apAP][mM])?),? (.+\d\d)$", "$2 $1"),  # the time before the date
)
_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?$"


class Dates(NamedTuple):
    """A column of times, and how they were written."""

    times: Times
    order: str | None  # of day, month and year, if only one fits

    @property
    def moments(self) -> pl.Series:
        """The times in UTC, in microseconds since 1970."""
        return self.times.moments


class NoDateError(InputError):
    """A time that cannot be read. ``position`` is its place among the distinct times."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


class OpenOrderError(InputError):
    """Dates that can be read in more than one order. ``problem`` is the message without its advice."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}")
        self.problem = problem


def week_error(where: str, text: str, position: int = 0) -> InputError:
    """Build the error for a week that ISO 8601 does not have."""
    pattern = re.sub(r"\d\d?", "%U", re.sub(r"\d{4}", "%Y", text, count=1), count=1)
    return NoDateError(
        f"{where}: {text!r} is no ISO week. Correct it, or pass --time-format epiweek for the CDC's weeks, or "
        f"--time-format '{pattern}' or --time-format '{pattern.replace('%U', '%W')}' for weeks that are counted "
        "from the first Sunday or the first Monday.",
        position,
    )


def zone_error(where: str, text: str) -> InputError:
    """Build the error for a zone's name that has several meanings, or none."""
    return InputError(
        f"{where}: the zone in {text!r} is unknown, or has several meanings. Pass --time-zone with the zone that "
        "uses this abbreviation, such as America/Chicago or Asia/Shanghai for CST, or Asia/Kolkata for IST."
    )


def split_times(text: pl.Series) -> pl.DataFrame:
    """Split each time into the text of its date, of its hour, and so on."""
    if not text.str.contains(_ISO).all():
        for pattern, usual in _REWRITES:
            text = text.str.replace_all(pattern, re.sub(r"\$(\d)", r"${\1}", usual))
    return text.str.extract_groups(_PARTS).struct.unnest()


def _open_order(where: str, text: str, date: str, orders: tuple[str, str]) -> OpenOrderError:
    """Build the error for a date that two orders read differently, with the two formats that would settle it."""
    separator = next(iter(re.findall(r"[-/. ]", date)), "")
    clock = text.removeprefix(date)
    for pattern, directive in (
        (r"\d\d?:\d\d", "%I:%M" if re.search("(?i)[ap]m", clock) else "%H:%M"),
        (r"(?<=%M):\d\d", ":%S"),
        (r"(?<=%S[.,])\d+", "%f"),
        (r"(?i)[ap]m\b", "%p"),
        (r"[+-]\d\d:?\d\d$|Z$", "%z"),
        (r"\b[A-Z]{3,5}$", "%Z"),
    ):
        clock = re.sub(pattern, directive, clock, count=1)
    first, second = (order.replace("-", separator) + clock for order in orders)
    return OpenOrderError(
        f"{where}: the date {text!r} can be read in more than one order, and no other date in the file settles it.",
        f"Pass --time-format '{first}' or --time-format '{second}'.",
    )


def _read_days(dates: pl.Series, text: pl.Series, where: Where, usual: str | None) -> tuple[pl.Series, str | None]:
    """Read the dates in the one order of day, month and year that fits them all, or else in the usual one."""
    distinct = dates.drop_nulls().unique(maintain_order=True)
    readings = readings_of(distinct.to_list())
    fitting = {order: days for order, days in readings.items() if len(days) == len(distinct)}
    if not fitting:
        date = distinct[max(map(len, readings.values()))]
        row = (dates == date).arg_true()[0]
        if is_week(date):
            raise week_error(where(row), text[row], row)
        raise NoDateError(
            f"{where(row)}: the time {text[row]!r} is not a date, or not written like those before it. "
            "Correct it, or describe the dates with --time-format, as in --time-format '%d/%m/%Y %H:%M'.",
            row,
        )
    (order, days), *others = [(usual, fitting[usual])] if usual in fitting else fitting.items()
    for other_order, other_days in others:
        for date, day, other_day in zip(distinct, days, other_days, strict=True):
            if day != other_day:
                row = (dates == date).arg_true()[0]
                raise _open_order(where(row), text[row], date, (order, other_order))
    return dates.replace_strict(distinct, days, default=None, return_dtype=pl.Int64), None if others else order


def _number(part: str) -> pl.Expr:
    return pl.col(part).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)


def _time_of_day(parts: pl.DataFrame, text: pl.Series, where: Where) -> pl.Series:
    """Return how long after midnight each time is. 24:00 is the midnight that ends its day."""
    half = pl.col("half").str.to_lowercase()
    last_hour = half.replace_strict({"a": 12, "p": 23}, default=24, return_dtype=pl.Int64).fill_null(24)
    wrong = parts.select(_number("hour") > last_hour).to_series().arg_true()
    if len(wrong):
        raise NoDateError(f"{where(wrong[0])}: the time {text[wrong[0]]!r} has no such hour.", wrong[0])
    hour = pl.when(half.is_null()).then(_number("hour")).otherwise(_number("hour") % 12 + 12 * (half == "p"))
    within_minute = (_number("second") * SECOND).round().clip(0, MINUTE - 1)  # a leap second stays in its minute
    return parts.select(((hour * 60 + _number("minute")) * MINUTE + within_minute).cast(pl.Int64)).to_series()


def _offsets(parts: pl.DataFrame, wall: pl.Series, text: pl.Series, where: Where, zone: tzinfo | None) -> pl.Series:
    """Return each time's offset from UTC: the one that it gives, or else that of the zone that it names."""
    minutes = (_number("zone_hour") * 60 + _number("zone_minute")).cast(pl.Int64)
    sign = pl.col("sign").replace_strict({"+": 1, "-": -1}, default=None, return_dtype=pl.Int64)
    offsets = parts.select(sign * minutes * MINUTE).to_series()
    names = parts.select(pl.when(pl.col("sign").is_null()).then(pl.coalesce("name", "second_name"))).to_series()
    if not names.count():
        return offsets
    offsets = offsets.fill_null(offsets_named(wall, names, zone))
    unknown = (names.is_not_null() & offsets.is_null()).arg_true()
    if len(unknown):
        raise zone_error(where(unknown[0]), text[unknown[0]])
    return offsets


def by_distinct(text: pl.Series, where: Where, read: Callable[[pl.Series, Where], Dates]) -> Dates:
    """Read each distinct text once, and give its time to every row that has it."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    if not len(distinct):
        return Dates(Times.without_zone(pl.Series(dtype=pl.Int64).clear(len(text))), None)
    times, order = read(distinct, lambda position: where((text == distinct[position]).arg_true()[0]))
    if len(distinct) == len(text):
        return Dates(times, order)
    positions = text.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
    return Dates(Times(times.wall.gather(positions), times.offset.gather(positions)), order)


def read_dates(text: pl.Series, where: Where, usual: str | None = None, zone: tzinfo | None = None) -> Dates:
    """Read times in any of the usual forms.

    ``usual`` is the order of day and month to take if it fits, and ``zone`` settles abbreviations such as CST.
    """

    def read(distinct: pl.Series, where: Where) -> Dates:
        parts = split_times(distinct)
        time_of_day = _time_of_day(parts, distinct, where)
        days, order = _read_days(parts["date"], distinct, where, usual)
        wall = days + time_of_day
        return Dates(Times(wall, _offsets(parts, wall, distinct, where, zone)), order)

    return by_distinct(text, where, read)
