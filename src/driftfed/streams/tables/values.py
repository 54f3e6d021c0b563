"""Reading a column as numbers or as names, however they are spelled."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats, Ints
from driftfed._support.names import name_of, natural_order, normalised
from driftfed.errors import InputError, counted, listing
from driftfed.streams.readers.table import Table
from driftfed.streams.scaling import LARGEST

MISSING = ("na", "n/a", "nan", "null", "?", "#n/a", "<na>", "\\n", "nat")
# These are missing among numbers, but may be real names among text.
MISSING_NUMBER: tuple[str, ...] = (
    *MISSING,
    "none",
    "nil",
    "missing",
    "unknown",
    "n.a.",
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
)
MISSING_NUMBER += ("#div/0!", "#value!", "#num!", "#null!", "#ref!")

_GAP = r"[ '\u2019\u00a0\u202f\u2009]"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # a thousands separator or a decimal mark
_NUMERIC_SHARE = 0.8  # a column with so many numbers is numeric, and the rest are mistakes
_SAMPLE_ROWS = 5000


class Names(NamedTuple):
    """A column of names: the distinct ones in order, and each row's position among them (-1 if missing)."""

    names: tuple[str, ...]
    codes: Ints


def _parse(text: pl.Series, decimal: str) -> pl.Series:
    """Numbers written with this decimal mark, and perhaps groups of thousands; null for anything else."""
    group = "." if decimal == "," else ","
    mark = rf"(?:[{group}]|{_GAP})"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}|\d*)"
    fits = text.str.contains(rf"^[+-]?{whole}(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?$")
    plain = text.str.replace_all(mark, "").str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~fits.fill_null(False), None)


def _without_units(text: pl.Series) -> pl.Series:
    """Drop currency and per cent signs, and write every kind of minus alike."""
    bare = text.str.replace_all(r"\s*[$€£¥]\s*|\s*%$", "").str.replace("\u2212", "-")
    return bare.str.replace(r"^\((\d.*)\)$", "-$1").str.replace(r"^(\d[\d.,]*)-$", "-$1")


def _mark_shown(text: pl.Series) -> str | None:
    """The decimal mark under which more of these values are numbers, if it makes most of them numbers."""
    point, comma = _parse(text, ".").count(), _parse(text, ",").count()
    if point == comma or max(point, comma) < _NUMERIC_SHARE * text.count():
        return None
    return "." if point > comma else ","


class Values:
    """Reads a table's columns. What it had to decide is added to the table's notes.

    ``usual_mark`` and ``date_order`` are an earlier table's, and settle what this one leaves open.
    """

    def __init__(self, table: Table, categorical: Collection[str], missing: Sequence[str], decimal: str | None) -> None:
        self.table, self.categorical = table, categorical
        self._missing = [word.strip().lower() for word in missing]
        self._sentinels = pl.Series(self._missing, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
        self._decimal = decimal
        self.usual_mark: str | None = None
        self.date_order: str | None = None

    @property
    def decimal_comma(self) -> bool:
        return (self._decimal or self._table_mark) == ","

    def text(self, column: str, missing: Sequence[str] = ()) -> pl.Series:
        """The column as trimmed text, null where it is empty or one of these words or the user's."""
        series = self.table.columns[column]
        if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
            raise InputError(
                f"The column {column!r} holds {series.dtype}, not numbers or text. Leave it out with --drop."
            )
        if series.dtype.is_float():
            distinct = series.fill_nan(None).drop_nulls().unique()
            series = series.replace_strict(
                distinct, [name_of(v) for v in distinct], default=None, return_dtype=pl.String
            )
        elif series.dtype == pl.Duration:
            series = series.dt.to_string()
        elif isinstance(series.dtype, pl.Enum):  # a declared name is never a spelling of "missing"
            missing = ()
        text = series.cast(pl.String).str.strip_chars()
        return text.set(text.str.to_lowercase().is_in(["", *missing, *self._missing]).fill_null(False), None)

    def numbers(self, column: str) -> Floats | None:
        """The column as numbers, NaN where missing; None if it holds names."""
        series = self.table.columns[column]
        if column in self.categorical:
            return None
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            return self._finite(column, series.cast(pl.Float64))
        return self.parsed(column) if series.dtype in (pl.String, pl.Null) else None

    def parsed(self, column: str) -> Floats | None:
        """As `numbers`, going by the column's text whatever its type."""
        series = self.table.columns[column].cast(pl.String)
        if self._decimal != "," and self._table_mark != ",":
            quick = series.cast(pl.Float64, strict=False)
            if quick.null_count() == series.null_count():
                return self._finite(column, quick)
        text = self.text(column, MISSING_NUMBER)
        written = text.drop_nulls().unique(maintain_order=True)
        bare = _without_units(written)
        distinct = _parse(bare, self._mark(column, text, bare))
        distinct = distinct.set(bare.str.contains(r"(?i)^[+-]?inf(inity)?$"), np.inf)
        numbers = text.replace_strict(written, distinct, default=None, return_dtype=pl.Float64)
        wrong = (numbers.is_null() & text.is_not_null()).arg_true()
        if not len(wrong):  # "none" and "-" alone make a column of names, not one of missing numbers
            return self._finite(column, numbers) if len(written) or not self.text(column, MISSING).count() else None
        if numbers.count() < _NUMERIC_SHARE * text.count() and distinct.count() < max(
            20, _NUMERIC_SHARE * len(distinct)
        ):
            return None
        value = text[wrong[0]]
        raise InputError(
            f"{self.table.where(wrong[0])}: {column!r} is {value!r}, but the column is mostly numbers "
            f"(all but {counted(len(wrong), 'value')}). Correct it, or pass --missing {value!r} if it marks a "
            f"missing value, or --categorical {column!r} if the column holds names."
        )

    def names(self, column: str, missing: Sequence[str] = MISSING) -> Names:
        """The column as names. Unless it is categorical, case, spacing and a last dot tell no two apart."""
        exact = column in self.categorical or isinstance(self.table.columns[column].dtype, pl.Enum)
        text = self.text(column, missing)
        spellings: dict[str, list[str]] = defaultdict(list)
        counts = text.drop_nulls().alias("name").value_counts().sort("count", "name", descending=[True, False])
        for spelling in counts["name"]:
            spellings[spelling if exact else normalised(spelling).rstrip(".")].append(spelling)
        groups = {group[0]: group for group in spellings.values()}
        if merged := [" = ".join(map(repr, group)) for group in groups.values() if len(group) > 1]:
            self.table.notes.append(
                f"In {column!r}, spellings are read as one name: {listing(merged, 3)}. "
                f"To keep them apart, pass --categorical {column!r}."
            )
        names = natural_order(groups)
        code = {spelling: position for position, name in enumerate(names) for spelling in groups[name]}
        codes = (
            text.replace_strict(code, default=-1, return_dtype=pl.Int32)
            if code
            else pl.repeat(-1, len(text), eager=True)
        )
        return Names(tuple(names), codes.fill_null(-1).to_numpy())

    @cached_property
    def _table_mark(self) -> str | None:
        """The decimal mark that the table's first rows show, if they show only one."""
        heads = (column.head(_SAMPLE_ROWS) for column in self.table.columns.values() if column.dtype == pl.String)
        samples = [head.str.strip_chars().filter(head.str.contains(r"\d[.,]\d")).unique() for head in heads]
        marks = {_mark_shown(_without_units(sample)) for sample in samples if len(sample)} - {None}
        return marks.pop() if len(marks) == 1 else None if marks else self.usual_mark

    def _mark(self, column: str, text: pl.Series, bare: pl.Series) -> str:
        if mark := self._decimal or _mark_shown(bare) or self._table_mark:
            return mark
        doubtful = (text.str.contains(",", literal=True) & _without_units(text).str.contains(_EITHER)).arg_true()
        if len(doubtful) and _parse(bare, ".").count() >= _NUMERIC_SHARE * len(bare):
            raise InputError(
                f"{self.table.where(doubtful[0])}: {column!r} is {text[doubtful[0]]!r}, and nothing shows whether "
                "the comma separates thousands or decimals. Pass --decimal . or --decimal ,"
            )
        return "."

    def _finite(self, column: str, series: pl.Series) -> Floats:
        numbers = series.fill_null(np.nan).to_numpy(writable=True)
        numbers[np.isin(numbers, self._sentinels.to_numpy())] = np.nan
        if len(huge := np.flatnonzero(np.abs(numbers) > LARGEST)):
            value = numbers[huge[0]]
            raise InputError(
                f"{self.table.where(int(huge[0]))}: {column!r} is {value}, which no model can use. "
                f"Correct it, or pass --missing={value} to treat it as missing."
            )
        return numbers
