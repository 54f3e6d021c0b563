"""ARFF, dense or sparse, as Weka and MOA write it.

SciPy's reader knows neither sparse rows nor strings, and names no line when it fails.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from driftfed.errors import InputError, listing
from driftfed.streams.readers.table import FileRows, rows_named

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_FIELD = re.compile(rf"""\s*+({_QUOTED}|[^,'"%][^,%]*+|)\s*+(,|%.*|$)""")
_SPARSE_FIELD = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,'"][^,]*+)\s*+(?:,|$)""")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_BRACED = re.compile(rf"""\{{((?:{_QUOTED}|[^}}])*+)\}}\s*(?:%.*)?""")
_COMMENT = re.compile(rf"{_QUOTED}|%.*")
_WORD = re.compile(rf"{_QUOTED}|\S+")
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
    """A column, as its declaration describes it."""

    name: str
    kind: str  # numeric, nominal, string or date
    values: tuple[str, ...] = ()
    date_format: str = ""


def _value(field: str) -> str | None:
    """Return a field without its quotes and escapes, or None for a bare question mark or nothing."""
    field = field.strip()
    if field[:1] in ("'", '"'):
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])
    return None if field in ("?", "") else field


def _split(line: str) -> list[str]:
    """Return the fields between commas, still quoted. A comma at the end, as MOA writes, adds none."""
    if not re.search("['\"%]", line):
        fields = line.split(",")
    else:
        fields = []
        position = 0
        while True:
            match = _FIELD.match(line, position)
            if not match:
                raise _MalformedError("a quotation mark is misplaced or never closed")
            fields.append(match[1])
            position = match.end()
            if match[2] != ",":
                break
    return fields if fields[-1].strip() else fields[:-1]


def _words(line: str) -> list[str]:
    """Return the fields between spaces or tabs, still quoted, up to any comment."""
    return list(itertools.takewhile(lambda word: not word.startswith("%"), _WORD.findall(line)))


def _date_format(java: str) -> str:
    """Translate a pattern of Java's SimpleDateFormat into one for `strptime`."""

    def translate(match: re.Match[str]) -> str:
        if match[0].startswith("'"):
            return match[0][1:-1]
        if match[0] not in _JAVA_DATES:
            raise _MalformedError(f"the date pattern {match[0]!r} is not supported")
        return _JAVA_DATES[match[0]]

    return re.sub(r"'[^']*'|([A-Za-z])\1*", translate, java)


def _attribute(line: str) -> _Attribute:
    """Read an ``@attribute`` declaration."""
    match = _ATTRIBUTE.fullmatch(line)
    name = _value(match[1]) if match else None
    if not match or not name or not match[2]:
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
    """Read a row such as ``{0 1.5, 3 yes}``. ``blank`` holds the values that it may leave out."""
    braced = _BRACED.fullmatch(line)
    if not braced:
        raise _MalformedError("a sparse row must end at its closing brace; row weights are not supported")
    inside = braced[1].strip()
    row = list(blank)
    given = set()
    position = 0
    while position < len(inside):
        match = _SPARSE_FIELD.match(inside, position)
        if not match:
            raise _MalformedError("a sparse row holds pairs of an index and a value")
        index = int(match[1])
        position = match.end()
        if index >= len(row) or index in given:
            raise _MalformedError(f"the index {index} is repeated, or beyond the {len(row)} attributes")
        row[index] = _value(match[2])
        given.add(index)
    if None in blank:
        for index, attribute in enumerate(attributes):
            if blank[index] is None and index not in given:
                raise _MalformedError(
                    f"{attribute.name!r} is left out, and a string or a date has no zero; write ? if it is missing"
                )
    return row


def _dense_row(line: str, width: int) -> list[str | None]:
    """Read the values of a full row. Weka also lets spaces or tabs part them."""
    fields = _split(line) if "," in line or width == 1 else _words(line)
    if len(fields) != width:
        weighted = "; row weights are not supported" if line.endswith("}") else ""
        raise _MalformedError(f"{len(fields)} values, but {width} attributes{weighted}")
    return [_value(field) for field in fields]


def _date(text: str | None, pattern: str) -> datetime | None:
    """Read a date, or return None if it does not fit the pattern."""
    try:
        return datetime.strptime(text or "", pattern)
    except (ValueError, re.error):
        return None


def _typed(attribute: _Attribute, text: pl.Series) -> tuple[pl.Series, str]:
    """Return the column in its declared type, null where a value does not fit, and a description of what fits."""
    if attribute.kind == "numeric":
        return text.cast(pl.Float64, strict=False), "a number"
    if attribute.kind == "nominal":
        return text.cast(pl.Enum(attribute.values), strict=False), f"one of {listing(attribute.values)}"
    if attribute.kind == "string":
        return text.cast(pl.Categorical), "text"
    dates = [_date(value, attribute.date_format) for value in text]
    expected = f"a date like {attribute.date_format}"
    if "%z" in attribute.date_format:  # only text can keep each row's own offset
        return pl.Series([date and date.isoformat() for date in dates], dtype=pl.String), expected
    return pl.Series(dates, dtype=pl.Datetime("us")), expected


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Yield each declaration and each row, with its line. A declaration may run over several lines."""
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), start=1))
    filled = ((number, line) for number, line in lines if line and not line.startswith("%"))
    declarations: list[tuple[int, str]] = []
    for number, line in filled:
        if line.startswith("@") or not declarations:
            declarations.append((number, line))
        else:
            start, before = declarations.pop()
            declarations.append((start, f"{_COMMENT.sub(_unless_comment, before)} {line}"))
        if line.lower().startswith("@data"):
            break
    yield from declarations
    yield from filled


def _unless_comment(match: re.Match[str]) -> str:
    return "" if match[0].startswith("%") else match[0]


def _zero(attribute: _Attribute) -> str | None:
    """Return the value that a sparse row leaves out: 0, or a nominal attribute's first. Other types have none."""
    if attribute.kind == "nominal":
        return attribute.values[0]
    return "0" if attribute.kind == "numeric" else None


def read_arff(source: str, text: str) -> FileRows:
    """Read an ARFF file."""
    attributes: list[_Attribute] = []
    blank: list[str | None] | None = None  # a sparse row with nothing in it; None until the data starts
    rows: list[list[str | None]] = []
    lines: list[int] = []
    for number, line in _statements(text):
        try:
            if blank is not None:
                rows.append(_sparse_row(line, attributes, blank) if line[0] == "{" else _dense_row(line, len(blank)))
                lines.append(number)
            elif line.lower().startswith("@data"):
                blank = [_zero(attribute) for attribute in attributes]
            elif not line.lower().startswith("@relation"):
                attributes.append(_attribute(line))
        except _MalformedError as error:
            raise InputError(f"{source}, line {number}: {error}.") from None
    if blank is None or not attributes:
        raise InputError(f"{source} is not a whole ARFF file: it needs @attribute lines and then @data.")
    frame = pl.DataFrame(rows, schema={str(position): pl.String for position in range(len(blank))}, orient="row")
    columns = []
    for attribute, written in zip(attributes, frame.iter_columns(), strict=True):
        column, expected = _typed(attribute, written)
        wrong = (column.is_null() & written.is_not_null()).arg_true()
        if len(wrong):
            row = wrong[0]
            raise InputError(
                f"{source}, line {lines[row]}: {attribute.name!r} is {written[row]!r}, which is not {expected}."
            )
        columns.append(column)
    return rows_named(source, [attribute.name for attribute in attributes], columns, np.array(lines, np.int64))
