"""Times that are written as numbers, or spread over columns such as year, week and hour, put together as text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from driftfed._support.names import normalised
from driftfed.errors import InputError, listing
from driftfed.streams.parsing.zones import SECOND

NUMBER = r"^[+-]?\d*[.,]?\d+([eE][+-]?\d+)?$"
YEAR_AND_WEEK = "%Y%V"  # as the order of a table's dates: numbers such as 202405 are weeks
YEAR_AND_DAY = "%Y%j"  # and this: the column beside the year is the day of the year

# What each part may be called, from the longest part to the shortest.
_ROLES = {
    "year": "year|yr|yyyy|yy|epiyear|isoyear|jahr|ann[e\xe9]e|a[n\xf1]o|anno",
    "quarter": "quarter|qtr|q|quartal|trimestre",
    "month": "month|mon|mo|mth|monat|mois|mes",
    "week": "week|wk|ww|woy|w|epiweek|isoweek|weeknum|weekofyear|kw|woche|semaine|semana",
    "day of year": "doy|dayofyear|yday|jday|julian|ordinal",
    "weekday": "weekday|dow|dayofweek|wday",
    "day": "day|dd|dom|dy|dayofmonth|tag|jour|d[i\xed]a",
    "hour": "hour|hr|hh|h|he|hhmm|hhmmss|time|stunde|heure|hora|uhrzeit",
    "minute": "minute|min|mn|mi",
    "second": "second|sec|ss",
}
_IN_ORDER = ("year", "month", "day", "hour", "minute", "second")  # what columns are if their names do not say
_CLOCK_ROLES = ("hour", "minute", "second")
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: str(number) for number, name in enumerate(_MONTH_NAMES, start=1)}
_YEAR = r"(?:1[89]|2[01])\d\d"
_MONTH = r"(?:0[1-9]|1[0-2])"
_COMPACT = rf"^(?:[12]\d{{7}}|{_YEAR}{_MONTH}[0-3]\d[0-2]\d(?:[0-5]\d){{0,2}})$"  # 20240131, perhaps with a time
_SAMPLE_ROWS = 500
_PLAUSIBLE_SECONDS = 3e8, 4.2e9  # from 1979 to 2103
_UNITS_IN_SECOND = 1, 10**3, 10**6, 10**9


class TimeText(NamedTuple):
    """The text of each row's time, and what had to be decided to write it."""

    text: pl.Series
    order: str | None = None
    bare_weeks: bool = False  # whether it has weeks that nothing shows to be ISO weeks
    note: str | None = None


def role_of(column: str) -> str | None:
    """Return the part of a time that a column's name speaks of.

    >>> [role_of(name) for name in ("ISO year", "WeekOfYear", "day_of_year", "year_week", "site")]
    ['year', 'week', 'day of year', 'week', None]
    """
    words = re.findall(r"[^\W\d_]+", normalised(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)))
    joined = "".join(words)
    if "of" in words:
        words = words[: words.index("of")]
    for candidates in ([joined], [word.removesuffix("s") for word in words], [joined.removeprefix("year")]):
        roles = [role for role, names in _ROLES.items() if any(re.fullmatch(names, word) for word in candidates)]
        if "day of year" in roles:
            return "day of year"
        if roles:
            return next((role for role in reversed(roles) if role != "hour"), "hour")
    return None


def in_order_of_length(columns: Sequence[str]) -> list[str]:
    """Put the year before the month, and so on, if every column's name says which part it is."""
    roles = {column: role_of(column) for column in columns}
    if None in roles.values():
        return list(columns)
    return sorted(columns, key=lambda column: list(_ROLES).index(roles[column] or ""))


def mostly(text: pl.Series, pattern: str) -> bool:
    """Return whether at least half of the values that are present match a pattern."""
    return text.str.contains(pattern).sum() >= text.count() / 2


def _whole(text: pl.Series) -> pl.Series:
    """Write whole numbers without a fraction, as 5 for 5.0."""
    return text.str.replace(r"^(\d+)[.,]0*$", "${1}") if text.str.contains("[.,]").any() else text


def epoch_microseconds(text: pl.Series) -> pl.Series | None:
    """Read seconds, milliseconds, microseconds or nanoseconds since 1970, of which only one gives a plausible year.

    Return None unless every value is such a number, and they are not dates like 2024013110.
    """
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    if not numbers.count() or numbers.null_count() > text.null_count() or mostly(_whole(text), _COMPACT):
        return None
    earliest, latest = _PLAUSIBLE_SECONDS
    number = pl.col("number")
    readings = [
        pl.when(number.is_between(earliest * units, latest * units)).then((number * (SECOND / units)).round())
        for units in _UNITS_IN_SECOND
    ]
    moments = numbers.to_frame("number").select(pl.coalesce(readings).cast(pl.Int64)).to_series()
    return moments if moments.null_count() == text.null_count() else None


def _no_years(columns: Sequence[str], is_later: bool) -> InputError:
    """Build the error for numbers that make no date."""
    steps = "" if is_later else "--step ROWS, or no --step if the number is the step itself, or "
    return InputError(
        f"--time {listing(columns)} holds numbers that are not years, so a step in time does not apply. Give {steps}"
        "a --time-format: one such as '%d%m%Y', %s for seconds since 1970, or excel for a spreadsheet's day numbers."
    )


def _one_date_column(text: pl.Series, usual: str | None, is_later: bool) -> TimeText:
    """Write a column of dates so that no reader can take a week or a quarter for a month."""
    role = role_of(text.name)
    text = _whole(text)
    if not text.count():
        return TimeText(text)
    year_and_number = rf"^({_YEAR})[-/ _]?(\d\d?)$"
    if mostly(text, year_and_number):
        numbers = text.str.extract(year_and_number, 2).cast(pl.Int64)
        is_numeric = mostly(text, r"^\d{6}$")
        are_weeks = role == "week" or usual == YEAR_AND_WEEK
        if are_weeks or (is_numeric and usual is None and role != "month" and (numbers.unique() > 12).sum() > 1):
            return TimeText(text.str.replace(year_and_number, "${1}-W${2}"), YEAR_AND_WEEK, bare_weeks=True)
        if role == "quarter" and mostly(text, rf"^{_YEAR}\D?[1-4]$"):
            return TimeText(text.str.replace(year_and_number, "${1}-Q${2}"))
        if is_numeric:
            return TimeText(text.str.replace(year_and_number, "${1}-${2}"))
    if not mostly(text, NUMBER) or mostly(text, _COMPACT):
        return TimeText(text)
    if mostly(text, rf"^{_YEAR}[0-3]\d\d$"):
        return TimeText(text.str.replace(r"^(\d{4})(\d{3})$", "${1}-${2}"))
    if role == "quarter" and mostly(text, rf"^{_YEAR}\.[1-4]$"):
        return TimeText(text.str.replace(".", "-Q", literal=True))
    if text.str.contains(r"^[1-9]\d{3}$").all():
        return TimeText(text + "-01-01")
    raise _no_years([text.name], is_later)


def _roles(texts: Sequence[pl.Series]) -> dict[str, pl.Series] | None:
    """Say which part of the time each column holds, or return None if they are not such parts.

    The role "date" is for a column that holds a whole date, and "clock" for one such as 10:30.
    """
    parts: dict[str, pl.Series] = {}
    for text in texts:
        role = role_of(text.name)
        sample = text.drop_nulls().head(_SAMPLE_ROWS)
        if len(sample) and mostly(sample, r"(?i)^\d\d?(:\d\d|h\d\d| ?[ap]\.?m)"):
            role = "clock"
        elif len(sample) and mostly(sample, r"\d[-/. ]+\w+[-/., ]+\d|^[A-Za-z]+\.? \d+\w*,? \d|^[12]\d{7}(\.0)?$"):
            role = "date"
        elif role is None and len(sample) and mostly(sample, r"(?i)^(w|wk|week) ?\d+$"):
            role = "week"
        elif role is None and len(sample) and mostly(sample, r"(?i)^q[1-4]$"):
            role = "quarter"
        elif role is None and ("date" in parts or mostly(sample, NUMBER)):
            free = _CLOCK_ROLES if "date" in parts else _IN_ORDER
            role = next((part for part in free if part not in parts), None)
        if role is None or role in parts:
            return None
        parts[role] = text
    return parts


def _number_in(text: pl.Series) -> pl.Series:
    """Return the number in a part such as 5.0, W05 or Q1."""
    return _whole(text).str.replace(r"(?i)^(?:week|wk|w|q) ?", "")


def _date_of(parts: dict[str, pl.Series], usual: str | None, is_later: bool) -> TimeText:
    """Put a date together from the year and the columns beside it."""
    given = [text.name for text in parts.values()]
    year = _whole(parts["year"]) if "year" in parts else None
    if year is None:
        raise InputError(f"--time {listing(given)} makes no date: it needs a year.")
    if not year.str.contains(r"^[1-9]\d{3}$").all():
        raise _no_years(given, is_later)
    number = {role: _number_in(text) for role, text in parts.items()}
    has_clock = bool(parts.keys() & {"clock", *_CLOCK_ROLES})
    if "month" in parts and ("day" in parts or not (has_clock or parts.keys() & {"week", "day of year"})):
        month = number["month"].str.to_lowercase().str.replace(r"^([a-z]{3})[a-z]*\.?$", "${1}").replace(_MONTHS)
        day = number["day"].str.zfill(2) if "day" in parts else "01"
        return TimeText(year + "-" + month.str.zfill(2) + "-" + day)
    days = number.get("day of year", number.get("day"))
    if days is not None and "week" not in parts:
        beyond_month = (days.cast(pl.Int64, strict=False) > 31).any()
        if "day of year" in parts or beyond_month or usual == YEAR_AND_DAY:
            return TimeText(year + "-" + days.str.zfill(3), YEAR_AND_DAY)
    elif "week" in parts and days is None and "weekday" not in parts and not has_clock:
        return TimeText(year + "-W" + number["week"].str.zfill(2), bare_weeks=True)
    elif "week" in parts and parts.keys() & {"weekday", "day"}:
        weekday = number.get("weekday", days)
        note = f"{listing(given)} are read as ISO weeks, with Monday as day 1."
        return TimeText(year + "-W" + number["week"].str.zfill(2) + "-" + weekday, note=note)
    elif parts.keys() == {"year", "quarter"}:
        return TimeText(year + "-Q" + number["quarter"])
    raise InputError(f"--time {listing(given)} makes no date: it needs year, month, day, or year, week.")


def _clock_of(parts: dict[str, pl.Series]) -> pl.Series | None:
    """Write the time of day from its columns, or return None if there are none."""
    if "clock" in parts:
        return parts["clock"].str.replace(r"^(\d\d?)h(\d\d)$", "${1}:${2}")
    if "hour" not in parts:
        return None
    hour = _whole(parts["hour"])
    largest = hour.cast(pl.Int64, strict=False).fill_null(0).to_numpy().max(initial=0)
    if "minute" not in parts and (largest >= 100 or mostly(hour, r"^\d{4}$")):  # as in 930 for 09:30
        digits = hour.str.zfill(4 if largest <= 2400 else 6)
        return digits.str.replace(r"^(\d\d)(\d\d)$", "${1}:${2}").str.replace(r"^(\d\d)(\d\d)(\d\d)$", "${1}:${2}:${3}")
    minute = _whole(parts["minute"]).str.zfill(2) if "minute" in parts else "00"
    second = parts["second"].str.replace(r"^(\d)\b", "0${1}") if "second" in parts else "00"
    return hour + ":" + minute + ":" + second


def time_text(texts: Sequence[pl.Series], usual: str | None, is_later: bool) -> TimeText:
    """Write each row's time as one text. ``usual`` is the order of an earlier table's dates."""
    if len(texts) == 1:
        return _one_date_column(texts[0], usual, is_later)
    parts = _roles(texts)
    if parts is None or ("date" in parts and parts.keys() - {"date", "clock", *_CLOCK_ROLES}):
        return TimeText(joined(texts))
    if parts.keys() & {"minute", "second"} and ("clock" in parts or "hour" not in parts):
        raise InputError(f"--time {listing(text.name for text in texts)} has minutes or seconds, but no hour alone.")
    if "date" in parts:
        date = TimeText(_whole(parts["date"]).str.replace(r"[T ]00:00(:00(\.0+)?)?$", ""))
    else:
        try:
            date = _date_of(parts, usual, is_later)
        except InputError:
            if all(mostly(text, NUMBER) for text in texts):
                raise
            return TimeText(joined(texts))  # the names mislead, as for a "month" that holds 2024-01
    clock = _clock_of(parts)
    guessed = [
        f"{text.name!r} as the {role}"
        for role, text in parts.items()
        if role in _IN_ORDER[1:] and role_of(text.name) is None and (len(parts) == 2 or "date" in parts)
    ]
    if guessed:
        date = date._replace(note=f"The time is read with {listing(guessed)}. If that is wrong, pass --time-format.")
    return date if clock is None else date._replace(text=date.text + " " + clock)


def joined(texts: Sequence[pl.Series]) -> pl.Series:
    """Join the columns' texts with spaces."""
    return pl.DataFrame(texts).select(pl.concat_str(pl.all(), separator=" ")).to_series()
