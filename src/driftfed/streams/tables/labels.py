"""A table's labels: a column's numbers or classes, or its comparison with a number."""

import operator
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed._support.limits import MAX_CLASSES
from driftfed._support.names import name_of, plain_number
from driftfed.errors import InputError, listing
from driftfed.options.table import TaskName
from driftfed.streams.parsing.values import MISSING, MISSING_NUMBER, Names, Values
from driftfed.streams.readers.table import Table
from driftfed.streams.schema import Label

_COMPARISON = re.compile(r"(.+?)\s*(>=|<=|>|<)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*")
_OPERATORS = {">": (operator.gt, "<="), ">=": (operator.ge, "<"), "<": (operator.lt, ">="), "<=": (operator.le, ">")}
_MANY_CODES = 30  # more distinct whole numbers than this are taken for a measurement
_FEW = 10  # and so are more than this, if they have fractions or hardly repeat
_EXACT_IN_FLOAT = 2**53


def find_label(table: Table, given: str | int) -> Label:
    """Read ``--label``: a column, or else a comparison such as ``PM2.5>75``."""
    if table.lookup(given) is None and (match := _COMPARISON.fullmatch(str(given))):
        fields = {"column": table.find(match[1], "--label"), "comparison": match[2], "threshold": match[3]}
        return Label.model_validate(fields)
    return Label(column=table.find(given, "--label"))


def are_measurements(numbers: Floats) -> bool:
    """Return whether a label's numbers are measurements, and not the codes of classes."""
    present = numbers[~np.isnan(numbers)]
    distinct = np.unique(present)
    fractional = bool((distinct != np.round(distinct)).any())
    return len(distinct) > _MANY_CODES or (len(distinct) > _FEW and (fractional or 2 * len(distinct) > len(present)))


def read_measurements(values: Values, label: Label, task: TaskName | None, must_vary: bool = True) -> Floats | None:
    """Return the label as numbers, with NaN where it is missing, or None if it is to be read as classes."""
    column = label.column
    if task == "regression":
        numbers = demanded_numbers(values, label)
        present = numbers[~np.isnan(numbers)]
        if not len(present) or (must_vary and present.min() == present.max()):
            state = f"is {present[0]:g} in every labelled row" if len(present) else "is missing in every row"
            raise InputError(f"The label {column!r} {state}, so there is nothing to predict.")
        return numbers
    if task == "classification" or label.comparison:
        return None
    if_numbers = values.numbers(column)
    return if_numbers if if_numbers is not None and are_measurements(if_numbers) else None


def demanded_numbers(values: Values, label: Label) -> Floats:
    """Return the label as numbers, or say why it is none."""
    column = label.column
    if label.comparison:
        raise InputError(f"A comparison makes two classes. For --task regression, pass --label {column!r} alone.")
    if column in values.categorical:
        raise InputError(f"The label {column!r} is given to --categorical, so it cannot have --task regression.")
    return values.required_numbers(column, column, "--task regression needs numbers")


def as_labels(numbers: Floats) -> pl.Series:
    """Return numbers as the column ``label`` of parsed rows, which is null where they are missing."""
    return pl.Series("label", numbers, pl.Float64, nan_to_null=True)


def classes_of_comparison(label: Label) -> tuple[str, ...]:
    """Return the two classes of a comparison. The one that meets it is the second."""
    assert label.comparison is not None
    _, opposite = _OPERATORS[label.comparison]
    return tuple(f"{label.column}{sign}{name_of(label.threshold)}" for sign in (opposite, label.comparison))


def compared(numbers: Floats, label: Label) -> Names:
    """Return the class of each number under a comparison."""
    assert label.comparison is not None
    assert label.threshold is not None
    compare, _ = _OPERATORS[label.comparison]
    return Names(classes_of_comparison(label), np.where(np.isnan(numbers), -1, compare(numbers, label.threshold)))


def _numbered_classes(values: Values, column: str, numbers: Floats) -> Names:
    """Return a class for each number, unless numbers would merge codes: those too long for them, or 01 and 1."""
    present = numbers[~np.isnan(numbers)]
    distinct = np.unique(present)
    written = values.series(column).unique().cast(pl.String).str.strip_chars()
    digits = written.filter(written.str.contains(r"^\d+$"))
    if (np.abs(distinct) >= _EXACT_IN_FLOAT).any():
        return values.names(column, MISSING_NUMBER)
    if digits.str.strip_chars_start("0").n_unique() < len(digits):
        classes = values.names(column, MISSING_NUMBER)
        values.table.notes.append(f"In {column!r}, leading zeros tell classes apart: {listing(classes.names)}.")
        return classes
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(distinct, numbers))
    return Names(tuple(map(name_of, distinct)), codes)


def _classes(values: Values, label: Label) -> Names:
    """Return the classes of a comparison, of numbers or of names."""
    column = label.column
    if label.comparison:
        numbers = values.parsed(column)
        if numbers is None:
            raise InputError(f"--label compares {column!r} with a number, but the column holds text.")
        return compared(numbers, label)
    numbers = None if values.series(column).dtype == pl.Boolean else values.numbers(column)
    return values.names(column) if numbers is None else _numbered_classes(values, column, numbers)


def read_classes(values: Values, label: Label, least: int = 2) -> Names:
    """Return the classes and each row's class, and refuse fewer than ``least`` or too many."""
    classes = _classes(values, label)
    check_class_count([classes.names[code] for code in np.unique(classes.codes) if code >= 0], label, least)
    return classes


def check_class_count(seen: Sequence[str], label: Label, least: int) -> None:
    """Refuse a label of which fewer than ``least`` classes occur, or too many."""
    if len(seen) < least:
        state = f"is {seen[0]!r} in every labelled row" if seen else "is missing in every row"
        raise InputError(f"The label {label.column!r} {state}, so there is nothing to tell apart.")
    if len(seen) > MAX_CLASSES:
        raise InputError(
            f"The label {label.column!r} has {len(seen):,} classes ({listing(seen, 3)}); the limit is "
            f"{MAX_CLASSES:,}. Is it the right column?"
        )


def later_classes(values: Values, column: str, known: Sequence[str]) -> Names:
    """Return a later table's classes, with the known ones in the spelling that they had in the first."""
    if not known:  # a site reads its file before the classes are agreed
        return _classes(values, Label(column=column))
    are_numbers = column not in values.categorical and all(map(plain_number, known))
    classes = values.names(column, MISSING_NUMBER if are_numbers else MISSING, known)
    if not are_numbers:
        return classes
    return Names(tuple(name if name in known else _as_number(name) for name in classes.names), classes.codes)


def _as_number(name: str) -> str:
    """Write a class as the first table's numbers were written, in which 01 and +1 are 1."""
    try:
        return name_of(float(name.replace(",", ".")))
    except ValueError:
        return name


def task_of_array(y: pl.Series) -> TaskName:
    """Return the task of labels that come as an array. They are classes unless they have fractions or are too many."""
    if not y.dtype.is_numeric():
        return "classification"
    numbers = y.cast(pl.Float64).fill_nan(None).drop_nulls()
    return "regression" if (numbers != numbers.round()).any() or numbers.n_unique() > MAX_CLASSES else "classification"
