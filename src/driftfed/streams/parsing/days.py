"""Reading the date in a time, without ever guessing between day and month."""

import contextlib
import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from driftfed.streams.parsing.zones import as_microseconds

# Every separator has been made a hyphen.
_ORDERS = ["%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%Y-%m", "%m-%Y"]
_ORDERS += ["%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y", "%b-%Y", "%Y-%b"]
_MONTH = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*")
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_WEEK = r"(?:w|wk|week|kw|cw)-?(?P<week>\d\d?)"
_WEEKS = re.compile(rf"{_YEAR}-?{_WEEK}(?:-?(?P<weekday>[1-7]))?"), re.compile(rf"{_WEEK}-{_YEAR}")
_QUARTERS = (
    re.compile(rf"{_YEAR}-?(?:q|qtr|quarter)-?(?P<quarter>[1-4])"),
    re.compile(rf"(?:q|qtr|quarter)-?(?P<quarter>[1-4])-?{_YEAR}"),
    re.compile(rf"(?P<quarter>[1-4])q-?{_YEAR}"),
)
_DAY_OF_YEAR = re.compile(rf"{_YEAR}-(?P<day>\d\d\d)")


def week_start(year: int, week: int, convention: str) -> datetime:
    """Return the Monday in a week of a year, or 1 January for week 0. Raise a ValueError if there is no such week.

    The convention is ``%V`` for ISO 8601, ``%W`` or ``%U`` for weeks counted from the first Monday or Sunday, or
    ``epiweek`` for the CDC's weeks, which start on Sunday and of which the first holds 4 January.
    """
    if convention == "%V":
        return datetime.fromisocalendar(year, week, 1)
    if convention == "epiweek":
        fourth = datetime(year, 1, 4)
        monday = fourth + timedelta(weeks=week - 1, days=1 - fourth.isoweekday() % 7)
        if (monday + timedelta(days=2)).year != year:
            raise ValueError(week)
        return monday
    monday = datetime.strptime(f"{year} {week} 1", f"%Y {convention} %w")
    day = max(monday, datetime(year, 1, 1))
    first = day - timedelta(days=1) if convention == "%U" and week else day
    if first.year != year or int(first.strftime(convention)) != week:
        raise ValueError(week)
    return day


def _hyphenated(date: str) -> str:
    """Write a date in lower case, with short names of months and with hyphens between its parts."""
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", date.lower())
    date = re.sub(r"^(\d{4})-?m(\d\d?)$", r"\1-\2", date)
    date = re.sub(r"(?<=\d)(st|nd|rd|th)\b( of\b)?", "", date)
    date = _MONTH.sub(r"-\1-", date)
    return re.sub(r"[-/., _\u5e74\u6708\u65e5]+", "-", date).strip("-")


def _period_start(date: str) -> datetime | None:
    """Return the first day of an ISO week or a quarter, or a day of the year. Return None for any other date."""
    for pattern in _WEEKS:
        if match := pattern.fullmatch(date):
            weekday = match.groupdict().get("weekday") or 1
            return datetime.fromisocalendar(int(match["year"]), int(match["week"]), int(weekday))
    for pattern in _QUARTERS:
        if match := pattern.fullmatch(date):
            return datetime(int(match["year"]), 3 * int(match["quarter"]) - 2, 1)
    if match := _DAY_OF_YEAR.fullmatch(date):
        day = datetime(int(match["year"]), 1, 1) + timedelta(days=int(match["day"]) - 1)
        if day.year != int(match["year"]):
            raise ValueError(date)
        return day
    return None


def is_week(date: str) -> bool:
    """Return whether a date is written as a week, whether or not its year has that week."""
    return any(pattern.fullmatch(_hyphenated(date)) for pattern in _WEEKS)


def readings_of(dates: Sequence[str]) -> dict[str, list[int]]:
    """Read the dates in each order of day, month and year, as far as they fit it. The days are in microseconds."""
    plain = [_hyphenated(date) for date in dates]
    readings: dict[str, list[int]] = {order: [] for order in _ORDERS}
    for order, days in readings.items():
        with contextlib.suppress(ValueError, OverflowError):
            for date in plain:
                days.append(as_microseconds(_period_start(date) or datetime.strptime(date, order)))
    return readings
