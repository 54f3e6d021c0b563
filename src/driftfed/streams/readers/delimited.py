"""CSV, TSV and their kin: finding the separator and the header, and reading every field as text."""

import csv
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from driftfed._support.names import normalised
from driftfed.errors import InputError, counted
from driftfed.streams.readers.table import Part, check_names

_SEPARATORS = "\t;|,"  # a tie goes to the earlier: commas also occur inside numbers
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 4_000_000
TITLE_ROWS = 50
_CHUNK_ROWS = 20_000
_CHUNK_CHARACTERS = 32_000_000
_VALUE = re.compile(r"[-+\u2212$€£(]?\.?\d[\d\s.,:/'+\-eETZ%)]*")  # a number or a date
_ABSENT = frozenset(["", "na", "n/a", "nan", "null", "none", "?", "-"])

Row = tuple[int, list[str]]  # the line on which it starts, and its fields


def _rows(source: str, text: str, separator: str, first_line: int = 1, strict: bool = True) -> Iterator[Row]:
    """The rows that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for fields in reader:
            if any(field.strip() for field in fields):
                yield line, fields
            line = first_line + reader.line_num
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{source}, line {line}: a quotation mark is misplaced or never closed ({error})."
            ) from None


def _sample(source: str, text: str, separators: str) -> tuple[str, int, list[Row]]:
    """The separator that splits the greatest share of the rows, their commonest width, and the first rows."""
    best: tuple[float, str, int, list[Row]] | None = None
    for separator in separators:
        rows = list(itertools.islice(_rows(source, text[:_SAMPLE_CHARACTERS], separator, strict=False), _SAMPLE_ROWS))
        widths = Counter(len(fields) for _, fields in rows if len(fields) > 1)
        if widths and (best is None or widths.total() / len(rows) > best[0]):
            best = widths.total() / len(rows), separator, widths.most_common(1)[0][0], rows
    if best is None:
        problem = "has no commas, semicolons, tabs or bars between its columns" if text.strip() else "is empty"
        raise InputError(f"{source} {problem}.")
    return best[1:]


def _first_row(rows: list[Row], width: int, label: str) -> tuple[int, bool]:
    """Where the table starts below any title, and whether the label's name shows that row to be a header."""
    filled = [[normalised(field) for field in fields if field.strip()] for _, fields in rows[:TITLE_ROWS]]
    if not _VALUE.fullmatch(label):
        names = {normalised(label), normalised(re.split("[<>]", label)[0])}
        most = max(map(len, filled))
        for index, fields in enumerate(filled):
            if names & set(fields) and len(fields) > max(1, most // 2):
                return index, True
    for index, fields in enumerate(filled):
        other_width = len(rows[index][1]) != width
        comment = other_width and (fields[0].startswith("#") or len(fields) <= width // 2)
        if not comment and (len(fields) > 1 or (width == 2 and not other_width)):
            return index, False
    return 0, False


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """Whether the first row is unlike the rows below it."""
    columns = [[field.strip() for field in column] for column in zip(first, *body, strict=False)]
    heads = []
    for head, *rest in columns:
        present = [field for field in rest if field.lower() not in _ABSENT]
        if present and sum(bool(_VALUE.fullmatch(field)) for field in present) >= 0.9 * len(present):
            heads.append(head)
    heads = [head for head in heads if head.lower() not in _ABSENT]
    if any(not _VALUE.fullmatch(head) for head in heads):
        return True
    if heads:  # a frame with unnamed columns is saved under the names 0, 1, 2 and so on
        return len(heads) > 2 and heads == [str(position) for position in range(len(heads))]
    return not any(head in rest for head, *rest in columns)


def _read_regular(body: str, separator: str, names: list[str]) -> pl.DataFrame | None:
    """Read with Polars if every line is one full row. It would pad a short row in silence."""
    lines = body.count("\n") + 1
    if body.count(separator) != lines * (len(names) - 1) or ' "' in body:
        return None
    try:
        schema = dict.fromkeys(names, pl.String)
        frame = pl.read_csv(body.encode(), has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    return frame if frame.height == lines and not frame.select(blank.any()).item() else None


def _compact(text: pl.Series) -> pl.Series:
    """Whole numbers in place of their text, where that loses no spelling. Text takes 16 bytes a field."""
    numbers = text.cast(pl.Int32, strict=False)
    if numbers.null_count() == text.null_count() and numbers.cast(pl.String).equals(text):
        return numbers.shrink_dtype()
    return text


def _read_in_chunks(text: str, start: int, separator: str, names: list[str]) -> pl.DataFrame | None:
    """As `_read_regular`, from this character on, without a copy of all of a long text."""
    frames, end = [], len(text)
    while end > start and text[end - 1] == "\n":
        end -= 1
    is_long = end - start > _CHUNK_CHARACTERS
    while start < end:
        stop = found if (found := text.find("\n", start + _CHUNK_CHARACTERS, end)) > 0 else end
        if (frame := _read_regular(text[start:stop], separator, names)) is None:
            return None
        frames.append(pl.DataFrame([_compact(column) for column in frame]) if is_long else frame)
        start = stop + 1
    return pl.concat(frames, how="vertical_relaxed") if frames else None


def _read_irregular(source: str, rows: Iterator[Row], names: list[str], needed: int) -> tuple[pl.DataFrame, list[int]]:
    """Read row by row. A row may fall short only of unnamed columns, and run over only with empty fields."""
    schema = dict.fromkeys(names, pl.String)
    frames, lines, width = [pl.DataFrame(schema=schema)], [], len(names)
    while chunk := list(itertools.islice(rows, _CHUNK_ROWS)):
        for line, fields in chunk:
            if len(fields) < needed or any(field.strip() for field in fields[width:]):
                raise InputError(
                    f"{source}, line {line} has {counted(len(fields), 'field')}, but the table has {needed} columns."
                )
            lines.append(line)
        padded = [fields[:width] + [""] * (width - len(fields)) for _, fields in chunk]
        frames.append(pl.DataFrame(padded, schema=schema, orient="row"))
    return pl.concat(frames), lines


def read_delimited(source: str, text: str, header: bool | None, label: str, separators: str = _SEPARATORS) -> Part:
    """Read delimited text. Columns with no name are called ``column_0``, ``column_1`` and so on."""
    separator, width, rows = _sample(source, text, separators)
    start, named = _first_row(rows, width, label)
    (line, first), below = rows[start], rows[start + 1 :]
    notes = [f"{source}: the table starts at line {line}; the text above it is skipped."] if start else []
    if header is None:
        header = named or _is_header(first, [fields for _, fields in below if len(fields) >= len(first)])
    heads = [field.strip() for field in first] if header else [""] * len(first)
    names = [head or f"column_{position}" for position, head in enumerate(heads)]
    check_names(source, names)
    if header and not below:
        return Part(source, pl.DataFrame(schema=dict.fromkeys(names, pl.String)))

    line = below[0][0] if header else line
    start = functools.reduce(lambda at, _: text.index("\n", at) + 1, range(line - 1), 0)
    needed = max(position for position, field in enumerate(first) if field.strip()) + 1
    if (frame := _read_in_chunks(text, start, separator, names)) is not None:
        lines = np.arange(line, line + frame.height)
    else:
        least = needed if header else len(names)
        frame, numbers = _read_irregular(source, _rows(source, text[start:], separator, line), names, least)
        lines = np.array(numbers, np.int64)
    while frame.width > needed and (frame[:, -1].cast(pl.String).str.strip_chars().fill_null("") == "").all():
        frame = frame[:, :-1]  # what a separator at the end of each line leaves
    return Part(source, frame, lines, tuple(notes), separator == ",")
