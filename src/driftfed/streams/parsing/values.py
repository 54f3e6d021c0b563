"""Reading a column as numbers or as names, however they are spelled."""

import copy
import re
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats, Ints
from driftfed._support.limits import MAX_NUMBER
from driftfed._support.names import are_truth_values, name_key, name_of, natural_order, plain_number
from driftfed.errors import InputError, counted, listing
from driftfed.streams.parsing.numbers import (
    NUMERIC_SHARE,
    are_marks,
    decimal_mark_shown,
    has_doubtful_comma,
    parse_numbers,
    without_units,
)
from driftfed.streams.parsing.spellings import group_spellings, match_spellings
from driftfed.streams.readers.table import Table

MISSING = ("na", "n/a", "nan", "null", "?", "#n/a", "<na>", "\\n", "nat")
# These are missing among numbers, but may be real names among text.
MISSING_NUMBER: tuple[str, ...] = (
    *MISSING,
    *("none", "nil", "missing", "unknown", "n.a.", "-", "--", "\u2013", "\u2014", "."),
    *("#div/0!", "#value!", "#num!", "#null!", "#ref!"),
)

_DIGITS = r"^[-+.,]*\d[\d.,]*$"
FEW_ROWS = 200  # so few are handled faster in Python than by Polars
_SAMPLE_ROWS = 5000
_MANY_NUMBERS = 20  # so many different ones are measurements, however many rows hold something else
_SEVERAL_NUMBERS = 8  # and so many are, if all else is marks
_FEW_WORDS = 5  # so few can be listed in a message


class Names(NamedTuple):
    """A column of names: the distinct ones in order, and each row's position among them (-1 if missing)."""

    names: tuple[str, ...]
    codes: Ints


@lru_cache
def _trimmed(*missing: str) -> pl.Expr:
    """Return the expression for a frame's one column as trimmed text, null where it is empty or one of these words."""
    text = pl.first().str.strip_chars()
    return pl.when(~text.str.to_lowercase().is_in(["", *missing])).then(text)


class Values:
    """Reads a table's columns. What it had to decide is added to the table's notes.

    Attributes
    ----------
    is_later
        Whether the table goes to `predict` or `update`, whose messages must not offer the options of a first run.
    is_part
        Whether these are only some of the table's rows, so that messages must give no counts.
    usual_mark, date_order
        The decimal mark and the order of dates in an earlier table. They settle what this one leaves open.
    time_zone, time_format
        The zone and the format of times that the user gave with this table.
    """

    def __init__(
        self,
        table: Table,
        categorical: Collection[str],
        missing: Sequence[str],
        decimal: str | None,
        time_zone: str | None = None,
    ) -> None:
        self.table = table
        self.categorical = categorical
        self.time_zone = time_zone
        self.time_format: str | None = None
        self.is_later = False
        self.is_part = False
        self.usual_mark: str | None = None
        self.date_order: str | None = None
        self._missing = missing
        self._decimal = decimal

    def of_part(self, table: Table) -> "Values":
        """Return a reader of other rows of the same table, which keeps the decimal mark that this one's rows show."""
        values = copy.copy(self)
        values.table = table
        values.is_part = True
        values._table_mark = self._table_mark
        return values

    @property
    def decimal_comma(self) -> bool:
        """Whether the table's numbers have a decimal comma."""
        return (self._decimal or self._table_mark) == ","

    def series(self, column: str) -> pl.Series:
        """Return the column as it was read, unless it cannot be used."""
        series = self.table.columns[column]
        drop = "" if self.is_later else f" If it is not needed, pass --drop {column!r}."
        if column in self.table.repeated:
            source = self.table.repeated[column]
            raise InputError(f"{source} has more than one column named {column!r}. Rename one.{drop}")
        if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
            raise InputError(f"The column {column!r} holds {series.dtype}, not numbers or text.{drop}")
        return series

    def text(self, column: str, missing: Sequence[str] = ()) -> pl.Series:
        """Return the column as trimmed text, null where it is empty or one of these words or the user's."""
        series = self.series(column)
        if series.dtype.is_float():
            distinct = series.fill_nan(None).drop_nulls().unique()
            names = [name_of(number) for number in distinct]
            series = series.replace_strict(distinct, names, default=None, return_dtype=pl.String)
        elif series.dtype == pl.Duration:
            series = series.dt.to_string()
        elif isinstance(series.dtype, pl.Enum):  # a declared name is never a spelling of "missing"
            missing = ()
        return series.cast(pl.String).to_frame().select(_trimmed(*missing, *self._users_missing(column))).to_series()

    def numbers(self, column: str) -> Floats | None:
        """Return the column as numbers, NaN where missing, or None if it holds names."""
        series = self.series(column)
        if column in self.categorical:
            return None
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            return self._finite(column, series.cast(pl.Float64))
        return self.parsed(column, may_be_names=True) if series.dtype in (pl.String, pl.Null) else None

    def parsed(self, column: str, may_be_names: bool = False) -> Floats | None:
        """Do as `numbers`, going by the column's text whatever its type."""
        series = self.series(column).cast(pl.String)
        if self._decimal != "," and self._table_mark != ",":
            quick = series.cast(pl.Float64, strict=False)
            if quick.null_count() == series.null_count():
                return self._finite(column, quick)
        text = self.text(column, MISSING_NUMBER)
        written = text.drop_nulls().unique(maintain_order=True)
        bare = without_units(written)
        distinct = parse_numbers(bare, self._decimal_mark(column, text, bare))
        if not len(written) and self.text(column, MISSING).count():
            return None  # "none" and "-" alone make a column of names, not one of missing numbers
        if not distinct.null_count():
            return self._finite(column, text.replace_strict(written, distinct, default=None, return_dtype=pl.Float64))
        if distinct.count() and not are_truth_values(written):
            self._check_words(column, text, written.filter(distinct.is_null()), distinct.drop_nulls(), may_be_names)
        return None

    def required_numbers(self, column: str, name: str, reason: str) -> Floats:
        """Return the column as numbers. If it holds anything else, the error calls it ``name`` and gives the reason."""
        numbers = self.numbers(column)
        if numbers is None:
            numbers = self.parsed(column)
        if numbers is not None:
            return numbers
        text = self.text(column, MISSING_NUMBER)
        if not text.count():
            return np.full(len(text), np.nan)
        row = (text.cast(pl.Float64, strict=False).is_null() & text.is_not_null()).arg_true()[0]
        raise InputError(
            f"{self.table.where(row)}: {name!r} is {text[row]!r}, but {reason}. Correct it, or "
            f"pass {self.missing_advice(column, [text[row]])} if it marks a missing value."
        )

    def truth_values(self, column: str) -> Floats | None:
        """Return the column as 1 for true, 0 for false and NaN for missing, or None if it holds anything else."""
        text = self.text(column, MISSING_NUMBER)
        written = text.drop_nulls().unique()
        if not are_truth_values(written):
            return None
        truth = [float(name_key(spelling)) for spelling in written]
        return text.replace_strict(written, truth, default=np.nan, return_dtype=pl.Float64).fill_null(np.nan).to_numpy()

    def names(self, column: str, missing: Sequence[str] = MISSING, known: Sequence[str] | None = None) -> Names:
        """Return the column as names. Those that are ``known`` from an earlier table keep the spelling they had there.

        The ``missing`` words are names too if they are known, or in a categorical column that holds more than numbers.
        """
        text = self.text(column)
        counts = text.alias("name").value_counts().rows()
        commonest_first = sorted((-count, spelling) for spelling, count in counts if spelling is not None)
        spellings = self._present(column, [spelling for _, spelling in commonest_first], missing, known)
        as_written = column in self.categorical or isinstance(self.series(column).dtype, pl.Enum)
        name_of_spelling = match_spellings(spellings, known, as_written) if known else {}
        unmatched = [spelling for spelling in spellings if spelling not in name_of_spelling]
        groups = group_spellings(unmatched, as_written)
        self._note_merged(column, groups, as_written)
        name_of_spelling |= {spelling: group[0] for group in groups for spelling in group}
        names = natural_order(set(name_of_spelling.values()))
        position = {name: code for code, name in enumerate(names)}
        codes = {spelling: position[name] for spelling, name in name_of_spelling.items()}
        if not codes:
            return Names((), np.full(len(text), -1, np.int32))
        return Names(tuple(names), text.replace_strict(codes, default=-1, return_dtype=pl.Int32).to_numpy())

    def are_known(self, column: str, known: Sequence[str]) -> bool:
        """Return whether a column is a few known names, spelled exactly, so that `names` would change nothing.

        Each call of Polars has a fixed cost, so this check saves most of the time of predicting one row.
        """
        series = self.series(column)
        if len(series) > FEW_ROWS or series.dtype != pl.String or self._users_missing(column):
            return False
        return set(series.to_list()) <= {*known, None}

    def missing_advice(self, column: str, words: Sequence[str]) -> str:
        """Write the options that make these words missing. One that is a name elsewhere is tied to this column."""
        others = [series for name, series in self.table.columns.items() if name != column and series.dtype == pl.String]
        options = []
        for word in words:
            pattern = rf"(?i)^\s*{pl.escape_regex(word)}\s*$"
            holders = [other for other in others if other.str.contains(pattern).any()]
            is_name = any(not holder.str.contains(_DIGITS).any() for holder in holders)
            options.append(f"--missing {f'{column}={word}' if is_name else word!r}")
        return " ".join(options)

    def _users_missing(self, column: str) -> list[str]:
        """Return the user's spellings of a missing value in this column. ``COL=TEXT`` is for one column only."""
        words = []
        for entry in self._missing:
            name, equals, word = entry.partition("=")
            if not equals or (named := self.table.lookup(name)) is None:
                words.append(entry)
            elif named == column:
                words.append(word)
        return [word.strip().lower() for word in words]

    def _present(
        self, column: str, spellings: list[str], missing: Sequence[str], known: Sequence[str] | None
    ) -> list[str]:
        """Return the spellings that are names, and note a word for "missing" that may be meant the other way."""
        if sentinels := set(filter(None, map(plain_number, self._users_missing(column)))):
            spellings = [spelling for spelling in spellings if plain_number(spelling) not in sentinels]
        words = [spelling for spelling in spellings if spelling.lower() in missing and spelling not in (known or ())]
        if not words or isinstance(self.series(column).dtype, pl.Enum):
            return spellings
        others = [spelling for spelling in spellings if spelling not in words]
        if known is not None:
            return others
        if column in self.categorical and not all(re.fullmatch(_DIGITS, spelling) for spelling in others):
            self.table.notes.append(
                f"{column!r} is categorical, so these are names in it: {listing(map(repr, words))}. "
                f"If they mark missing values, pass {self.missing_advice(column, words)}."
            )
            return spellings
        if "NA" in words and others and all(re.fullmatch("[A-Z]{2}", spelling) for spelling in others):
            self.table.notes.append(
                f"In {column!r}, 'NA' is taken as missing. If it is a name like {others[0]!r}, "
                f"pass --categorical {column!r}."
            )
        return others

    def _note_merged(self, column: str, groups: list[list[str]], as_written: bool) -> None:
        """Note the groups of spellings that are read as one name."""
        merged = [" = ".join(map(repr, dict.fromkeys(group))) for group in groups if len(group) > 1]
        if merged:
            are_numbers = all(plain_number(spelling) for group in groups if len(group) > 1 for spelling in group)
            can_part = not (as_written or self.is_later or are_numbers)
            advice = f" To keep them apart, pass --categorical {column!r}." if can_part else ""
            self.table.notes.append(f"In {column!r}, spellings are read as one name: {listing(merged, 3)}.{advice}")

    def _check_words(
        self, column: str, text: pl.Series, words: pl.Series, numbers: pl.Series, may_be_names: bool
    ) -> None:
        """Refuse a column of measurements that has words among them, and note one that may be such a column.

        ``words`` and ``numbers`` are the column's distinct values of each kind.
        """
        rows = text.is_in(words.implode()).arg_true()
        all_marks = are_marks(words).all()
        is_mostly_numbers = text.count() - len(rows) >= NUMERIC_SHARE * text.count() or len(numbers) >= max(
            _MANY_NUMBERS, NUMERIC_SHARE * (len(numbers) + len(words))
        )
        is_measured = len(numbers) >= _SEVERAL_NUMBERS or (numbers != numbers.round()).any()
        is_doubtful = all_marks or (is_measured and len(words) <= _FEW_WORDS) or len(numbers) > 2 * len(words)
        if not is_mostly_numbers and not is_doubtful:
            return
        if len(words) <= _FEW_WORDS:
            advice = f"Correct it, or pass {self.missing_advice(column, words.to_list())} if it marks a missing value"
        else:
            advice = f"Correct those values ({listing(map(repr, words), 3)})"
        if may_be_names and not self.is_later:
            advice += f", or {'' if len(words) <= _FEW_WORDS else 'pass '}--categorical {column!r} if it holds names"
        start = f"{self.table.where(rows[0])}: {column!r} is {text[rows[0]]!r}"
        if is_mostly_numbers:
            count = "" if self.is_part else f" (all but {counted(len(rows), 'value')})"
            raise InputError(f"{start}, but the column is mostly numbers{count}. {advice}.")
        if (all_marks and is_measured) or not may_be_names:
            count = "some rows" if self.is_part else counted(len(rows), "row")
            raise InputError(f"{start}, but the column is numbers with a mark in {count}. {advice}.")
        if not self.is_later:
            self.table.notes.append(
                f"{start}, so the column is read as names, though it may be numbers with a mark among them. {advice}."
            )

    @cached_property
    def _table_mark(self) -> str | None:
        """The decimal mark that the table's first rows show, if they show only one."""
        heads = (column.head(_SAMPLE_ROWS) for column in self.table.columns.values() if column.dtype == pl.String)
        samples = [head.str.strip_chars().filter(head.str.contains(r"\d[.,]\d")).unique() for head in heads]
        marks = {decimal_mark_shown(without_units(sample)) for sample in samples if len(sample)} - {None}
        if not marks:
            return self.usual_mark
        return marks.pop() if len(marks) == 1 else None

    def _decimal_mark(self, column: str, text: pl.Series, bare: pl.Series) -> str:
        """Return a column's decimal mark. ``bare`` holds its distinct values, without their units."""
        mark = self._decimal or decimal_mark_shown(bare) or self._table_mark
        if mark:
            return mark
        doubtful = has_doubtful_comma(text).arg_true()
        if len(doubtful) and parse_numbers(bare, ".").count() >= NUMERIC_SHARE * len(bare):
            raise InputError(
                f"{self.table.where(doubtful[0])}: {column!r} is {text[doubtful[0]]!r}, and nothing shows whether "
                "the comma separates thousands or decimals. Pass --decimal . or --decimal ,"
            )
        return "."

    def _finite(self, column: str, series: pl.Series) -> Floats:
        """Return the numbers with NaN for the user's missing values, and refuse any that no model can use."""
        numbers = series.to_numpy(writable=True)  # A null becomes NaN.
        if words := self._users_missing(column):
            sentinels = pl.Series(words, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
            numbers[np.isin(numbers, sentinels.to_numpy())] = np.nan
        huge = np.flatnonzero(np.abs(numbers) > MAX_NUMBER)
        if len(huge):
            options = " ".join(f"--missing={number}" for number in np.unique(numbers[huge])[:_FEW_WORDS])
            raise InputError(
                f"{self.table.where(int(huge[0]))}: {column!r} is {numbers[huge[0]]}, which no model can use. "
                f"Correct it, or pass {options} to treat it as missing."
            )
        return numbers
