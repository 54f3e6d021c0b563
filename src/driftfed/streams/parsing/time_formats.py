"""Reading times by ``--time-format``. `strptime` ignores some directives in silence; here each one counts."""

import contextlib
import re
from datetime import UTC, datetime, timedelta, tzinfo

import polars as pl

from driftfed.errors import InputError
from driftfed.streams.parsing.dates import Dates, Where, by_distinct, zone_error
from driftfed.streams.parsing.days import week_start
from driftfed.streams.parsing.zones import Times, as_microseconds, offset_of, offsets_named

ISO_WEEKS = "%V"  # as the order of a table's dates: its weeks have been read as ISO weeks
COUNTED_WEEKS = "%W"  # and this: they have been read as the format counts them

_COUNTS = {"%s": (datetime(1970, 1, 1, tzinfo=UTC), 1), "excel": (datetime(1899, 12, 30), 86_400)}  # origin, seconds
_SHORTHANDS = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%R": "%H:%M", "%e": "%d", "%h": "%b"}
_DIGITS = {"%Y": 4, "%y": 2, "%m": 2, "%d": 2, "%j": 3, "%H": 2, "%M": 2, "%S": 2}
_ZONE_NAME = re.compile(r"[A-Za-z]+(?:/[A-Za-z][\w+-]*)+|(?<![A-Za-z])(?![AP]M\b)(?:[A-Z]{2,5}|Z)(?![A-Za-z])")
_YEAR_AND_WEEK = re.compile(r"(\d{4})\D*(\d\d?)|(\d\d?)\D+(\d{4})")
_UNREADABLE = (ValueError, OverflowError, re.error)


def _expanded(pattern: str) -> str:
    """Write out the shorthands that other tools accept, such as ``%F`` and ``%-d``."""
    return re.sub(r"%-?(.)", lambda match: _SHORTHANDS.get(f"%{match[1]}", f"%{match[1]}"), pattern)


def _directives(pattern: str) -> set[str]:
    return set(re.findall("%(.)", pattern))


def check_format(pattern: str) -> None:
    """Refuse a format that leaves a part of the time open, which `strptime` would fill in without a word."""
    letters = _directives(_expanded(pattern))

    def has(options: str) -> bool:
        return bool(letters & set(options))

    if pattern in (*_COUNTS, "epiweek") or has("cx"):
        return
    problems = {
        "has no year (%Y or %y)": has("mbBdjUWV") and not has("YyG"),
        "has a day (%d) but no month (%m; %M is the minute)": has("d") and not has("mbB"),
        "has a minute (%M) but no hour (%H); the month is %m": has("M") and has("Yyd") and not has("HI"),
        "has an hour of 12 (%I) but no AM or PM (%p); the hour of 24 is %H": has("I") and not has("p"),
        "has AM or PM (%p) but no hour (%I)": has("p") and not has("HI"),
        "has an ISO year (%G) but no ISO week (%V); the year is %Y": has("G") and not has("V"),
        "has a weekday but no day (%d) or week (%V)": has("aAuw") and not has("djUWV"),
        "has a time of day but no day (%d)": has("HI") and has("YymbB") and not has("djUWV"),
    }
    for problem, applies in problems.items():
        if applies:
            raise InputError(f"--time-format {pattern!r} {problem}.")


def lacks_date(pattern: str) -> bool:
    """Return whether a format gives only a time of day."""
    letters = _directives(_expanded(pattern))
    return bool(letters) and letters <= set("HIMSfpzZX")


def _padded(text: str, pattern: str) -> str:
    """Restore the leading zeros that a run of digits loses as a number, as in 930 for ``%H%M``."""
    words = text.split()
    parts = pattern.split()
    if len(words) != len(parts):
        return text
    for position, (word, part) in enumerate(zip(words, parts, strict=True)):
        if re.fullmatch(r"%[ymdH](%[YymdjHMS])+", part) and word.isdigit():
            words[position] = word.zfill(sum(_DIGITS[directive] for directive in re.findall("%.", part)))
    return " ".join(words)


def _strptime(text: str, pattern: str) -> datetime:
    """Do as `strptime`, but also read 24:00, and AM or PM after ``%H``."""
    letters = _directives(pattern)
    if {"H", "p"} <= letters:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, pattern.replace("%H", "%I"))
    try:
        return datetime.strptime(text, pattern)
    except ValueError:
        if "H" not in letters:
            raise
        return datetime.strptime(text, pattern.replace("%H", "24")) + timedelta(days=1)


def _in_week(text: str, pattern: str, convention: str) -> datetime:
    """Read a time whose date is a year and a week, with or without a weekday."""
    # As a day of the year, strptime accepts the week's number and gives it back.
    plain = re.sub("%[UWV]", "%j", pattern).replace("%G", "%Y")
    if _directives(pattern) & set("aAuw"):
        if convention == ISO_WEEKS:
            pattern = re.sub("%[UW]", "%V", pattern).replace("%Y", "%G")
        time = _strptime(text, pattern)
        if convention == ISO_WEEKS and _strptime(text, plain).timetuple().tm_yday != time.isocalendar().week:
            raise ValueError(text)
        return time
    try:
        time = _strptime(text, plain)
        week = time.timetuple().tm_yday
    except ValueError:
        time = _strptime(text, plain.replace("%j", "00" if "00" in text[-2:] + text[:2] else "0"))
        week = 0
    return datetime.combine(week_start(time.year, week, convention), time.timetz())


def _read_one(text: str, pattern: str, convention: str | None) -> datetime:
    """Read one time. ``convention`` says how the weeks are counted, if the date is a week."""
    if pattern in _COUNTS:
        origin, seconds = _COUNTS[pattern]
        return origin + timedelta(seconds=round(float(text.replace(",", ".")) * seconds, 3))
    if pattern == "epiweek":
        match = _YEAR_AND_WEEK.fullmatch(text)
        if not match:
            raise ValueError(text)
        return week_start(int(match[1] or match[4]), int(match[2] or match[3]), pattern)
    if "%f" in pattern:  # which takes six digits at most
        text = re.sub(r"(?<=:\d\d[.,]\d{6})\d+", "", text)
    text = _padded(text, pattern)
    if convention:
        return _in_week(text, pattern, convention)
    time = _strptime(text, pattern)
    if "%j" in pattern and time.timetuple().tm_yday == 1 and re.search(r"366(?!\d)", text) and "001" not in text:
        raise ValueError(text)  # strptime carries day 366 of a common year into the next
    return time


def _zone_name(text: str) -> str | None:
    names = _ZONE_NAME.findall(text)
    return names[-1] if names else None


def _read_until_failure(texts: list[str], pattern: str, convention: str | None) -> list[datetime]:
    """Read the times up to the first that does not fit. A zone's name (``%Z``) is passed over."""
    times = []
    with contextlib.suppress(*_UNREADABLE):
        for text in texts:
            literal = pattern.replace("%Z", _zone_name(text) or "%Z") if "%Z" in pattern else pattern
            times.append(_read_one(text, literal, convention))
    return times


def _week_conventions(pattern: str, usual: str | None) -> list[str | None]:
    """Return the ways to count the format's weeks, in the order to try them. None is for a date that is no week.

    ``%W`` is often written for ISO weeks, which it resembles. A week 53 that only they have shows the mistake.
    """
    letters = _directives(pattern)
    week = next((f"%{letter}" for letter in "VWU" if letter in letters), None)
    if week is None or letters & set("dj"):
        return [None]
    if week != COUNTED_WEEKS or usual == COUNTED_WEEKS:
        return [week]
    return [ISO_WEEKS] if usual == ISO_WEEKS else [COUNTED_WEEKS, ISO_WEEKS]


def read_formatted(
    text: pl.Series, pattern: str, where: Where, usual: str | None = None, zone: tzinfo | None = None
) -> Dates:
    """Read times by a `strptime` format, or by ``%s``, ``excel`` or ``epiweek``."""
    expanded = _expanded(pattern)

    def read(distinct: pl.Series, where: Where) -> Dates:
        texts = distinct.to_list()
        readings = {way: _read_until_failure(texts, expanded, way) for way in _week_conventions(expanded, usual)}
        convention, times = max(readings.items(), key=lambda reading: len(reading[1]))
        if len(times) < len(texts):
            raise InputError(
                f"{where(len(times))}: the time {texts[len(times)]!r} does not fit --time-format {pattern!r}, "
                "or there is no such time."
            )
        wall = pl.Series([as_microseconds(time) for time in times], dtype=pl.Int64)
        offsets = pl.Series([offset_of(time) for time in times], dtype=pl.Int64)
        if re.search(r"(?<!%)(Z|UTC|GMT|\+00:?00)$", expanded):  # a zone that the format spells out
            offsets = offsets.fill_null(0)
        elif "%Z" in expanded and "%z" not in expanded:
            offsets = offsets_named(wall, pl.Series([_zone_name(text) for text in texts], dtype=pl.String), zone)
            if offsets.null_count():
                position = offsets.is_null().arg_true()[0]
                raise zone_error(where(position), texts[position])
        return Dates(Times(wall, offsets), convention)

    return by_distinct(text, where, read)
