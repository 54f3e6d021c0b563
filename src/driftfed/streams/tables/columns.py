"""Deciding what each feature column holds, and so which transform it gets."""

import re
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from driftfed.errors import InputError
from driftfed.streams.parsing.times import read_date_column
from driftfed.streams.parsing.values import Values
from driftfed.streams.schema import Clock
from driftfed.streams.transforms import calendar, categories, numbers
from driftfed.streams.transforms.ngrams import looks_like_prose
from driftfed.streams.transforms.stage import AnyColumnTransform
from driftfed.streams.transforms.text import EmbeddedText, HashedText

_FEW_NAMES = 30  # so few are never taken for ids
DISTINCT_SHARE = 0.9  # a column in which more of the values are different describes no row
_SMALLEST_TIMESTAMP = 1e7  # a number below this in the time column is a year or the like


LeftOut = Literal["unreadable dates", "free text", "identifier"]


class ParsedColumn(NamedTuple):
    """A feature column's values, and its transform: None for numbers, which all share one."""

    values: pl.Series
    transform: AnyColumnTransform | None


def parse_text(values: Values, column: str, encoder: str | None) -> ParsedColumn:
    """Parse a column that the user has named as text."""
    transform = EmbeddedText.of(column, encoder) if encoder else HashedText(column=column)
    return ParsedColumn(transform.read(values, column), transform)


def parse_column(values: Values, column: str, clock: Clock) -> ParsedColumn | None:
    """Parse a column as numbers, dates or names. Return None, with a note, if it is to be left out."""
    found = judge_column(values, column, clock)
    if isinstance(found, ParsedColumn):
        return found
    return parse_names(values, column) if found == "names" else None


def judge_column(values: Values, column: str, clock: Clock) -> ParsedColumn | Literal["names"] | LeftOut:
    """Parse a column if it holds numbers or dates, and otherwise say what it holds. One that is left out is noted."""
    values.series(column)  # this refuses a column that cannot be used at all
    is_categorical = column in values.categorical
    is_clock = clock.columns == (column,) and clock.unit in ("months", "microseconds") and not is_categorical
    if is_clock and _is_date_or_timestamp(values, column, clock):
        of_clock = calendar.Calendar(
            column=column, is_clock=True, time_format=clock.format, order=clock.order, zone=clock.zone
        )
        return ParsedColumn(of_clock.read(values, column), of_clock)
    if not is_categorical:
        try:
            if dates := _parse_dates(values, column, clock):
                return dates
        except InputError as error:
            values.table.notes.append(f"{column!r} is left out, since its dates cannot be read. {error}")
            return "unreadable dates"
    if (parsed := values.numbers(column)) is not None:
        return ParsedColumn(numbers.as_series(parsed), None)
    return "names" if is_categorical else _judge_text(values, column)


def _is_date_or_timestamp(values: Values, column: str, clock: Clock) -> bool:
    if clock.format or values.series(column).dtype.is_temporal():
        return True
    as_numbers = values.text(column).cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    return not len(as_numbers) or bool(np.median(as_numbers) > _SMALLEST_TIMESTAMP)


def _parse_dates(values: Values, column: str, clock: Clock) -> ParsedColumn | None:
    """Parse a column of dates. Where it leaves the order of day and month open, the time column's stands."""
    try:
        dates = read_date_column(values, column, zone=clock.zone)
    except InputError:
        dates = read_date_column(values, column, clock.order, clock.zone)
    if dates is None:
        return None
    transform = calendar.Calendar(column=column, order=dates.order, zone=clock.zone)
    return ParsedColumn(calendar.as_series(dates.microseconds), transform)


def _judge_text(values: Values, column: str) -> Literal["names"] | LeftOut:
    """Say whether a column of text can be categories, and note why not."""
    text = values.text(column).drop_nulls()
    distinct = text.n_unique()
    if distinct > _FEW_NAMES and looks_like_prose(text):
        advice = "" if values.is_later else f" To use its words, pass --text {column!r}."
        values.table.notes.append(f"{column!r} is left out: it looks like free text.{advice}")
        return "free text"
    if distinct > max(_FEW_NAMES, DISTINCT_SHARE * len(text)):
        advice = "" if values.is_later else f" To use it as categories, pass --categorical {column!r}."
        reason = "nearly all its values differ, so it looks like an identifier"
        values.table.notes.append(f"{column!r} is left out: {reason}.{advice}")
        return "identifier"
    return "names"


def parse_names(values: Values, column: str) -> ParsedColumn:
    """Parse a column as categories."""
    names = values.names(column)
    is_categorical = column in values.categorical
    are_codes = all(re.fullmatch(r"[-+.,\d]+", name) for name in names.names)
    transform = categories.Categories(
        column=column,
        as_written=is_categorical or isinstance(values.series(column).dtype, pl.Enum),
        na_is_name=is_categorical and not are_codes,
    )
    return ParsedColumn(categories.as_series(names), transform)
