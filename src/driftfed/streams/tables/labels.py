"""A table's classes: a column's values, or their comparison with a number."""

import operator
import re

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats
from driftfed._support.limits import MAX_CLASSES
from driftfed._support.names import name_of
from driftfed.errors import InputError, listing
from driftfed.streams.readers.table import Table
from driftfed.streams.schema import Label
from driftfed.streams.tables.values import Names, Values

_COMPARISON = re.compile(r"(.+?)\s*(>=|<=|>|<)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*")
_OPERATORS = {">": (operator.gt, "<="), ">=": (operator.ge, "<"), "<": (operator.lt, ">="), "<=": (operator.le, ">")}
_MANY_CODES = 30  # more distinct whole numbers than this are taken for a measurement
_FEW = 10


def find_label(table: Table, given: str | int) -> Label:
    """Read ``--label``: a column, or else a comparison such as ``PM2.5>75``."""
    if table.lookup(given) is None and (match := _COMPARISON.fullmatch(str(given))):
        fields = {"column": table.find(match[1], "--label"), "comparison": match[2], "threshold": match[3]}
        return Label.model_validate(fields)
    return Label(column=table.find(given, "--label"))


def _refuse_continuous(column: str, present: Floats, distinct: Floats) -> None:
    fractional = (distinct != np.round(distinct)).any()
    if len(distinct) > _MANY_CODES or (len(distinct) > _FEW and (fractional or 2 * len(distinct) > len(present))):
        raise InputError(
            f"The label {column!r} is continuous ({len(distinct):,} values from {distinct[0]:g} to {distinct[-1]:g}), "
            f"and driftfed predicts classes. Make two with a threshold, in the form 'COL>75': "
            f"--label '{column}>{np.median(present):g}' splits at the median. If the numbers are codes of classes, "
            f"add --categorical {column!r}."
        )


def compared(numbers: Floats, label: Label) -> Names:
    """The two classes of a comparison. The one that meets it is the second."""
    assert label.comparison is not None
    assert label.threshold is not None
    compare, opposite = _OPERATORS[label.comparison]
    names = tuple(f"{label.column}{sign}{name_of(label.threshold)}" for sign in (opposite, label.comparison))
    return Names(names, np.where(np.isnan(numbers), -1, compare(numbers, label.threshold)))


def read_classes(values: Values, label: Label, least: int = 2) -> Names:
    """The classes, and each row's."""
    column = label.column
    if label.comparison and label.threshold is not None:
        if (numbers := values.parsed(column)) is None:
            raise InputError(f"--label compares {column!r} with a number, but the column holds text.")
        classes = compared(numbers, label)
    elif values.table.columns[column].dtype == pl.Boolean or (numbers := values.numbers(column)) is None:
        classes = values.names(column)
    else:
        present = numbers[~np.isnan(numbers)]
        distinct = np.unique(present)
        _refuse_continuous(column, present, distinct)
        codes = np.where(np.isnan(numbers), -1, np.searchsorted(distinct, numbers))
        classes = Names(tuple(map(name_of, distinct)), codes)
    seen = [classes.names[code] for code in np.unique(classes.codes) if code >= 0]
    if len(seen) < least:
        found = f"is {seen[0]!r} in every labelled row" if seen else "is missing in every row"
        raise InputError(f"The label {column!r} {found}, so there is nothing to tell apart.")
    if len(seen) > MAX_CLASSES:
        raise InputError(
            f"The label {column!r} has {len(seen):,} classes ({listing(seen, 3)}); the limit is {MAX_CLASSES:,}. "
            "Is it the right column?"
        )
    return classes
