"""Reading dates and times, without ever guessing between day and month."""

import contextlib
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import polars as pl

from driftfed.errors import InputError

Where = Callable[[int], str]

_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?(?P<date>.+?)"
    r"(?:(?:T|,? +)(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))? *(?P<half>[ap]m)?"
    r" *(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
# Every separator has been made a hyphen.
_FORMATS = ["%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%Y-%m", "%m-%Y"]
_FORMATS += ["%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y", "%b-%Y", "%Y-%b"]
_MONTH = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*")
_EPOCH = datetime(1970, 1, 1)
_COUNTS = {"%s": (_EPOCH, 1), "excel": (datetime(1899, 12, 30), 86_400)}  # the origin, and the unit in seconds


class Dates(NamedTuple):
    """A column of times, and how they were written."""

    moments: pl.Series  # microseconds since 1970, null where the text is
    order: str | None  # of day, month and year, if only one fits
    zoned: bool


def _hyphenated(date: str) -> str:
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", date)
    date = _MONTH.sub(r"\1", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", date.lower()))
    return re.sub(r"[-/., ]+", "-", date).strip("-")


def _microseconds(text: str, pattern: str) -> int:
    if pattern in _COUNTS:
        origin, seconds = _COUNTS[pattern]
        moment = origin + timedelta(seconds=round(float(text.replace(",", ".")) * seconds, 3))
    else:
        moment = datetime.strptime(text, pattern)
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _read_until_failure(texts: list[str], pattern: str) -> list[int]:
    moments = []
    with contextlib.suppress(ValueError, OverflowError, re.error):
        for text in texts:
            moments.append(_microseconds(text, pattern))
    return moments


def _read_days(dates: pl.Series, text: pl.Series, where: Where, usual: str | None) -> tuple[pl.Series, str | None]:
    """Read the dates in the one order of day, month and year that fits them all, or else in the usual one."""
    distinct = dates.drop_nulls().unique(maintain_order=True)
    plain = [_hyphenated(date) for date in distinct]
    readings = {pattern: _read_until_failure(plain, pattern) for pattern in _FORMATS}
    whole = {pattern: days for pattern, days in readings.items() if len(days) == len(plain)}
    if not whole:
        row = (dates == distinct[max(map(len, readings.values()))]).arg_true()[0]
        raise InputError(
            f"{where(row)}: the time {text[row]!r} is not a date, or not written like those before it. "
            "Correct it, or describe the dates with --time-format, as in --time-format '%d/%m/%Y %H:%M'."
        )
    (pattern, days), *others = [(usual, whole[usual])] if usual in whole else whole.items()
    for other, other_days in others:
        if other_days != days:
            at = next(i for i, (a, b) in enumerate(zip(days, other_days, strict=True)) if a != b)
            row = (dates == distinct[at]).arg_true()[0]
            separator = re.findall(r"[-/. ]", distinct[at])[0]
            first, second = (option.replace("-", separator) for option in (pattern, other))
            clock = " (followed by the time of day, such as %H:%M)" if text[row] != distinct[at] else ""
            raise InputError(
                f"{where(row)}: the date {text[row]!r} can be read in more than one order, and no other date "
                f"settles it. Pass --time-format '{first}' or --time-format '{second}'{clock}."
            )
    return dates.replace_strict(distinct, days, default=None, return_dtype=pl.Int64), None if others else pattern


def read_dates(text: pl.Series, pattern: str | None, where: Where, usual: str | None = None) -> Dates:
    """A time with a zone is moved to UTC. ``usual`` is the order of an earlier table's dates."""
    if pattern:
        distinct = text.drop_nulls().unique(maintain_order=True)
        moments = _read_until_failure(distinct.to_list(), pattern)
        if len(moments) < len(distinct):
            row = (text == distinct[len(moments)]).arg_true()[0]
            raise InputError(f"{where(row)}: the time {text[row]!r} does not fit --time-format {pattern!r}.")
        return Dates(text.replace_strict(distinct, moments, default=None, return_dtype=pl.Int64), None, "%z" in pattern)

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    parts = text.str.replace_all(r"\s", " ").str.extract_groups(_PARTS).struct.unnest()
    half = pl.col("half").str.to_lowercase()
    wrong = parts.select((number("hour") > 24) | (half.is_not_null() & (number("hour") > 12))).to_series().arg_true()
    if len(wrong):
        raise InputError(f"{where(wrong[0])}: the time {text[wrong[0]]!r} has no such hour.")
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    zone = (number("zone_hour") * 60 + number("zone_minute")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    days, order = _read_days(parts["date"], text, where, usual)
    within = parts.select((seconds * 1e6).round().cast(pl.Int64)).to_series()
    return Dates(days + within, order, parts.select((zone != 0).any()).item())
