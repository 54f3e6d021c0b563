"""Reading a table's times, file by file, since each file may write them in its own way."""

import re
from collections.abc import Sequence
from datetime import tzinfo
from typing import NamedTuple

import polars as pl

from driftfed._support.arrays import bounds_of
from driftfed._support.zones import find_zone
from driftfed.errors import InputError, listing
from driftfed.streams.parsing.dates import Dates, NoDateError, OpenOrderError, read_dates, split_times, week_error
from driftfed.streams.parsing.days import readings_of
from driftfed.streams.parsing.time_formats import ISO_WEEKS, read_formatted
from driftfed.streams.parsing.time_parts import NUMBER, epoch_microseconds, joined, time_text
from driftfed.streams.parsing.values import MISSING_NUMBER, Values
from driftfed.streams.parsing.zones import Times, converted, of_column

_SAMPLE_VALUES = 25
_DATE_SHARE = 0.8  # a feature column with so many dates among its first values is a column of dates
_LIKE_DATE = r"(?:\D|^)(?:1[6-9]|2[01])\d\d(?:\D|$)|\d[-/. ]\w+[-/. ]\d\d|^\d{8}T"


class TableTimes(NamedTuple):
    """Each row's time, and what the files showed of how they write it."""

    times: Times
    order: str | None  # of day, month and year, if the files agree on one
    bare_weeks: bool  # whether weeks were taken for ISO weeks, with nothing to show that they are


class LocalTimes(NamedTuple):
    """A column of dates or times, as the local wall clock showed them."""

    microseconds: pl.Series  # since the start of 1970; null where the value is missing
    order: str | None  # of day, month and year, to be stored and passed in with later tables


class _FileReader:
    """Reads the time columns of one file at a time."""

    def __init__(self, values: Values, columns: Sequence[str], pattern: str | None, zone: tzinfo | None) -> None:
        self.bare_weeks = False
        self._values = values
        self._pattern = pattern
        self._zone = zone
        self._bounds = bounds_of(values.table.sizes).tolist()
        self._typed = [
            piece if len(columns) == 1 and piece.dtype in (pl.Date, pl.Datetime) else None
            for piece in values.table.pieces(values.series(columns[0]).name)
        ]
        needs_text = any(piece is None for piece in self._typed)
        self._texts = [values.text(column, MISSING_NUMBER) for column in columns] if needs_text else []

    def read(self, file: int, usual: str | None) -> Dates:
        """Read the times of the file at this position. ``usual`` is the order of day and month to take if it fits."""
        typed = self._typed[file]
        if typed is not None:
            return Dates(of_column(typed), None)
        start, stop = self._bounds[file : file + 2]
        texts = [text[start:stop] for text in self._texts]

        def where(row: int) -> str:
            return self._values.table.where(start + row)

        if self._pattern:
            return read_formatted(joined(texts), self._pattern, where, usual, self._zone)
        moments = epoch_microseconds(texts[0]) if len(texts) == 1 else None
        if moments is not None:
            return Dates(Times(moments, moments * 0), None)
        written = time_text(texts, usual, self._values.is_later)
        self.bare_weeks |= written.bare_weeks
        if written.note:
            self._values.table.notes.append(written.note)
        try:
            dates = read_dates(written.text, where, usual, self._zone)
        except NoDateError as error:
            if not written.bare_weeks:
                raise
            row = (written.text == written.text.drop_nulls().unique(maintain_order=True)[error.position]).arg_true()[0]
            raise week_error(where(row), joined(texts)[row]) from None
        return Dates(dates.times, written.order or dates.order)


def _day_or_month_first(order: str | None) -> bool:
    """Return whether an order is one that a date such as 01/02/24 leaves open."""
    return bool(order and re.fullmatch(r"%[dmy]-%[dm]-%[dYy]|%d-%b-%y|%b-%d-%y", order))


def read_times(
    values: Values, columns: Sequence[str], pattern: str | None, usual: str | None, zone: tzinfo | None
) -> TableTimes:
    """Read each row's time from these columns, by the format if there is one.

    The order of day and month is each file's own. Where a file leaves it open it is ``usual``, which is an earlier
    table's, or else, with a warning, that on which the other files agree. ``zone`` settles abbreviations such as CST.
    """
    table = values.table
    reader = _FileReader(values, columns, pattern, zone)
    dates: dict[int, Dates] = {}
    unsettled: dict[int, OpenOrderError] = {}
    for file in range(len(table.sources)):
        try:
            dates[file] = reader.read(file, usual)
        except OpenOrderError as error:
            unsettled[file] = error
    orders = {read.order for read in dates.values()} - {None}
    if pattern and usual is None and ISO_WEEKS in orders and "%W" in pattern:
        dates = {file: reader.read(file, ISO_WEEKS) for file in dates}
        orders = {ISO_WEEKS}
        table.notes.append("The weeks are read as ISO weeks, since they have a week 53 that %W does not count.")
    orders = set(filter(_day_or_month_first, orders)) or orders
    order = orders.pop() if len(orders) == 1 else None
    if unsettled:
        if order is None:
            raise next(iter(unsettled.values()))
        dates |= {file: reader.read(file, order) for file in unsettled}
        words = ", ".join({"d": "day", "m": "month"}.get(part[1], "year") for part in order.split("-"))
        table.notes.append(
            f"The dates in {listing((table.sources[file] for file in unsettled), 3)} can be read in more than one "
            f"order, and are read as {words} only because those of other files are. If that is wrong, write them as "
            "in 2024-01-31."
        )
    in_order = [dates[file].times for file in sorted(dates)]
    times = Times(pl.concat([each.wall for each in in_order]), pl.concat([each.offset for each in in_order]))
    return TableTimes(times, order, reader.bare_weeks)


def _holds_dates(values: Values, column: str) -> bool:
    """Return whether a column's first values are dates. Plain numbers never are."""
    series = values.series(column)
    if series.dtype in (pl.Date, pl.Datetime):
        return True
    if series.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    for rows in (series.head(100 * _SAMPLE_VALUES), series):  # the whole column only if it starts empty
        text = rows.cast(pl.String).str.strip_chars().drop_nulls().unique(maintain_order=True)
        sample = text.filter(~text.str.to_lowercase().is_in(["", *MISSING_NUMBER])).head(_SAMPLE_VALUES)
        if len(sample):
            break
    likely = sample.filter(sample.str.contains(_LIKE_DATE) & ~sample.str.contains(NUMBER))
    if not len(likely) or len(likely) < min(_DATE_SHARE * len(sample), len(sample) - 1):
        return False
    dates = sum(any(readings_of([date]).values()) for date in split_times(likely)["date"])
    return dates >= max(1, min(_DATE_SHARE * len(sample), len(sample) - 1 if dates > 1 else len(sample)))


def read_date_column(
    values: Values, column: str, order: str | None = None, zone: str | None = None
) -> LocalTimes | None:
    """Read a feature column as dates, or return None if it holds none.

    Parameters
    ----------
    order
        The order of day and month that an earlier table showed, for files that leave it open.
    zone
        The zone to which times with an offset are converted. Without one, they stay as they are written.
    """
    if not _holds_dates(values, column):
        return None
    local_zone = find_zone(zone) if zone else None
    settling_zone = find_zone(values.time_zone) if values.time_zone else local_zone
    drop = "" if values.is_later else f", or pass --drop {column!r}"
    try:
        times, shown_order, _ = read_times(values, [column], None, order, settling_zone)
    except OpenOrderError as error:
        raise InputError(f"{error.problem} Write the dates in {column!r} as in 2024-01-31{drop}.") from None
    except NoDateError as error:
        problem = re.split(r" Correct it, or ", str(error))[0]
        raise InputError(f"{problem} Correct {column!r}, or name the value with --missing{drop}.") from None
    return LocalTimes((converted(times, local_zone) if local_zone else times).wall.alias(column), order or shown_order)
