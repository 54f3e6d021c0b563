"""ARFF, dense or sparse, as Weka and MOA write it.

SciPy's reader knows neither sparse rows nor strings, and names no line when it fails.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from driftfed.errors import InputError, listing
from driftfed.streams.readers.table import Part, check_names

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_FIELD = re.compile(rf"""\s*+({_QUOTED}|[^,'"%][^,%]*+|)\s*+(,|%.*|$)""")
_SPARSE_FIELD = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,'"][^,]*+)\s*+(?:,|$)""")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_BRACED = re.compile(rf"""\{{((?:{_QUOTED}|[^}}])*+)\}}\s*(?:%.*)?""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_DATES = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p"},
    **{"Z": "%z", "X": "%z", "XXX": "%z", "EEE": "%a"},
}


class _MalformedError(Exception):
    """What is wrong with one line."""


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str  # numeric, nominal, string or date
    values: tuple[str, ...] = ()
    date_format: str = ""


def _value(field: str) -> str | None:
    """A field without its quotes and escapes; None for a bare question mark or nothing."""
    field = field.strip()
    if field[:1] in ("'", '"'):
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])
    return None if field in ("?", "") else field


def _split(line: str) -> list[str]:
    """The fields between commas, still quoted. A comma at the end, as MOA writes, adds none."""
    if not re.search("['\"%]", line):
        fields = line.split(",")
    else:
        fields, position = [], 0
        while True:
            if not (match := _FIELD.match(line, position)):
                raise _MalformedError("a quotation mark is misplaced or never closed")
            fields.append(match[1])
            position = match.end()
            if match[2] != ",":
                break
    return fields if fields[-1].strip() else fields[:-1]


def _date_format(java: str) -> str:
    def translate(match: re.Match[str]) -> str:
        if match[0].startswith("'"):
            return match[0][1:-1]
        if match[0] not in _JAVA_DATES:
            raise _MalformedError(f"the date pattern {match[0]!r} is not supported")
        return _JAVA_DATES[match[0]]

    return re.sub(r"'[^']*'|([A-Za-z])\1*", translate, java)


def _attribute(line: str) -> _Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)) or not (name := _value(match[1])) or not match[2]:
        raise _MalformedError("expected @attribute with a name and a type, or @data")
    if braced := _BRACED.fullmatch(match[2]):
        values = dict.fromkeys(_value(field) or "" for field in _split(braced[1]))
        if not values:
            raise _MalformedError(f"the attribute {name!r} lists no values")
        return _Attribute(name, "nominal", tuple(values))
    word, *rest = re.sub(r"\s*%.*", "", match[2]).split(maxsplit=1) or [""]
    kind = word.lower()
    if kind in ("numeric", "real", "integer"):
        return _Attribute(name, "numeric")
    if kind == "string":
        return _Attribute(name, "string")
    if kind == "date":
        return _Attribute(name, "date", date_format=_date_format(_value("".join(rest)) or "yyyy-MM-dd'T'HH:mm:ss"))
    raise _MalformedError(f"the attribute {name!r} has the type {match[2]!r}, which is not supported")


def _sparse_row(line: str, attributes: list[_Attribute], blank: list[str | None]) -> list[str | None]:
    if not (braced := _BRACED.fullmatch(line)):
        raise _MalformedError("a sparse row must end at its closing brace; row weights are not supported")
    inside, row, given, position = braced[1].strip(), list(blank), set(), 0
    while position < len(inside):
        if not (match := _SPARSE_FIELD.match(inside, position)):
            raise _MalformedError("a sparse row holds pairs of an index and a value")
        index, position = int(match[1]), match.end()
        if index >= len(row) or index in given:
            raise _MalformedError(f"the index {index} is repeated, or beyond the {len(row)} attributes")
        row[index] = _value(match[2])
        given.add(index)
    if None in blank and (lacking := [a.name for i, a in enumerate(attributes) if blank[i] is None and i not in given]):
        raise _MalformedError(
            f"{lacking[0]!r} is left out, and a string or a date has no zero; write ? if it is missing"
        )
    return row


def _date(text: str | None, pattern: str) -> datetime | None:
    try:
        moment = datetime.strptime(text or "", pattern)
    except (ValueError, re.error):
        return None
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _typed(attribute: _Attribute, text: pl.Series) -> tuple[pl.Series, str]:
    """The column in its declared type, null where a value does not fit, and what fits."""
    if attribute.kind == "numeric":
        return text.cast(pl.Float64, strict=False), "a number"
    if attribute.kind == "nominal":
        return text.cast(pl.Enum(attribute.values), strict=False), f"one of {listing(attribute.values)}"
    if attribute.kind == "date":
        dates = [_date(value, attribute.date_format) for value in text]
        return pl.Series(text.name, dates, pl.Datetime("us")), f"a date like {attribute.date_format}"
    return text.cast(pl.Categorical), "text"


def read_arff(source: str, text: str) -> Part:
    """Read an ARFF file. A value that a sparse row leaves out is 0, or a nominal attribute's first."""
    attributes: list[_Attribute] = []
    blank: list[str | None] | None = None  # a sparse row with nothing in it; None until the data starts
    rows, lines = [], []
    for number, raw in enumerate(text.split("\n"), start=1):
        line = raw.strip()
        try:
            if not line or line.startswith("%") or (blank is None and line.lower().startswith("@relation")):
                continue
            if blank is None and line.lower().startswith("@data"):
                blank = [a.values[0] if a.values else "0" if a.kind == "numeric" else None for a in attributes]
            elif blank is None:
                attributes.append(_attribute(line))
            else:
                row = _sparse_row(line, attributes, blank) if line[0] == "{" else list(map(_value, _split(line)))
                if len(row) != len(attributes):
                    weighted = "; row weights are not supported" if line.endswith("}") else ""
                    raise _MalformedError(f"{len(row)} values, but {len(attributes)} attributes{weighted}")
                rows.append(row)
                lines.append(number)
        except _MalformedError as error:
            raise InputError(f"{source}, line {number}: {error}.") from None
    if blank is None or not attributes:
        raise InputError(f"{source} is not a whole ARFF file: it needs @attribute lines and then @data.")
    names = [attribute.name for attribute in attributes]
    check_names(source, names)
    frame = pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")
    columns = []
    for attribute, written in zip(attributes, frame.iter_columns(), strict=True):
        column, expected = _typed(attribute, written)
        if len(wrong := (column.is_null() & written.is_not_null()).arg_true()):
            value, line_number = written[wrong[0]], lines[wrong[0]]
            raise InputError(f"{source}, line {line_number}: {attribute.name!r} is {value!r}, which is not {expected}.")
        columns.append(column)
    return Part(source, pl.DataFrame(columns), np.array(lines, np.int64))
