"""CSV, TSV and their kin: finding the separator, and reading every field as text."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints
from driftfed._support.names import normalised
from driftfed.errors import InputError, counted
from driftfed.streams.readers.header import (
    RULE,
    TITLE_ROWS,
    TextRow,
    first_full_row,
    is_header,
    label_names,
    row_with_label,
)
from driftfed.streams.readers.spaced import with_tabs, words_of
from driftfed.streams.readers.table import FileRows, rows_named

_SEPARATORS = "\t;|,"  # a tie goes to the earlier: commas also occur inside numbers
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 4_000_000
_CHUNK_ROWS = 20_000
_CHUNK_CHARACTERS = 32_000_000


class _Sample(NamedTuple):
    """The first rows of a file, as one separator splits them."""

    separator: str
    rows: list[TextRow]
    share: float  # of the rows that it splits at all
    width: int  # the commonest number of fields in those


class _Body(NamedTuple):
    """The rows below a header. The columns are named by their positions."""

    frame: pl.DataFrame
    lines: Ints
    notes: list[str]


def _rows(source: str, text: str, separator: str, first_line: int = 1, strict: bool = True) -> Iterator[TextRow]:
    """Yield the rows that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for fields in reader:
            if any(field.strip() for field in fields):
                yield TextRow(line, fields)
            line = first_line + reader.line_num
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{source}, line {line}: a quotation mark is misplaced or never closed ({error})."
            ) from None


def _sample(source: str, text: str, separators: str) -> _Sample:
    """Split the first rows with the separator that splits the greatest share of them."""
    samples = []
    for separator in separators:
        rows = list(itertools.islice(_rows(source, text[:_SAMPLE_CHARACTERS], separator, strict=False), _SAMPLE_ROWS))
        widths = Counter(len(row.fields) for row in rows if len(row.fields) > 1)
        if widths:
            samples.append(_Sample(separator, rows, widths.total() / len(rows), widths.most_common(1)[0][0]))
        elif rows:
            samples.append(_Sample(separator, rows, 0, 1))
    if not samples:
        raise InputError(f"{source} is empty.")
    return max(samples, key=lambda sample: sample.share)


def _is_spaced(sample: _Sample, text: str, label: str) -> bool:
    """Return whether spaces part the columns, and any separator that the sample found lies inside values."""
    if not sample.share:
        return True
    if row_with_label(sample.rows, label) is not None:
        return False
    lines = text[:_SAMPLE_CHARACTERS].split("\n", TITLE_ROWS)[:TITLE_ROWS]
    rows = [TextRow(number, words_of(line)) for number, line in enumerate(lines) if line.strip()]
    position = row_with_label(rows, label)
    if position is None:
        return False
    head, *body = rows[position:]
    widths = {len(row.fields) for row in body}
    return sample.separator not in lines[head.line] and min(widths, default=0) >= len(head.fields)


def _text_columns(width: int) -> dict[str, type[pl.String]]:
    return {str(position): pl.String for position in range(width)}


def _read_regular(body: str, separator: str, width: int) -> pl.DataFrame | None:
    """Read with Polars if every line is one full row, or return None. It would pad a short row in silence."""
    lines = body.count("\n") + 1
    if body.count(separator) != lines * (width - 1) or ' "' in body:
        return None
    try:
        frame = pl.read_csv(body.encode(), has_header=False, separator=separator, schema=_text_columns(width))
    except pl.exceptions.PolarsError:
        return None
    blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    return frame if frame.height == lines and not frame.select(blank.any()).item() else None


def _compact(text: pl.Series) -> pl.Series:
    """Put whole numbers in place of their text, where that loses no spelling. Text takes 16 bytes a field."""
    numbers = text.cast(pl.Int32, strict=False)
    if numbers.null_count() == text.null_count() and numbers.cast(pl.String).equals(text):
        return numbers.shrink_dtype()
    return text


def _read_in_chunks(text: str, start: int, separator: str, width: int) -> pl.DataFrame | None:
    """Do as `_read_regular` from this character on, without a copy of all of a long text."""
    end = len(text)
    while end > start and text[end - 1] == "\n":
        end -= 1
    is_long = end - start > _CHUNK_CHARACTERS
    frames = []
    while start < end:
        line_end = text.find("\n", start + _CHUNK_CHARACTERS, end)
        stop = line_end if line_end > 0 else end
        frame = _read_regular(text[start:stop], separator, width)
        if frame is None:
            return None
        frames.append(pl.DataFrame([_compact(column) for column in frame]) if is_long else frame)
        start = stop + 1
    return pl.concat(frames, how="vertical_relaxed") if frames else None


def _read_irregular(source: str, rows: Iterator[TextRow], width: int, named: int) -> _Body:
    """Read row by row. A row may run over only with empty fields, and one that lacks a named column is noted."""
    frames = [pl.DataFrame(schema=_text_columns(width))]
    lines = []
    short_lines = []
    while chunk := list(itertools.islice(rows, _CHUNK_ROWS)):
        for line, fields in chunk:
            if any(field.strip() for field in fields[width:]):
                raise InputError(
                    f"{source}, line {line} has {counted(len(fields), 'field')}, but the table has {named} columns."
                )
            if len(fields) < named:
                short_lines.append(line)
            lines.append(line)
        padded = [fields[:width] + [""] * (width - len(fields)) for _, fields in chunk]
        frames.append(pl.DataFrame(padded, schema=_text_columns(width), orient="row"))
    notes = []
    if short_lines:
        notes.append(
            f"{source} has {counted(len(short_lines), 'row')} with fewer than {named} fields, the first at line "
            f"{short_lines[0]}. The last fields are taken as missing; check that no earlier one was left out."
        )
    return _Body(pl.concat(frames), np.array(lines, np.int64), notes)


def _read_body(source: str, text: str, separator: str, first_line: int, width: int, named: int) -> _Body:
    """Read the rows from this line on. They have ``width`` fields, of which only the first ``named`` need be there."""
    start = 0
    for _ in range(first_line - 1):
        start = text.index("\n", start) + 1
    frame = _read_in_chunks(text, start, separator, width)
    if frame is None:
        return _read_irregular(source, _rows(source, text[start:], separator, first_line), width, named)
    return _Body(frame, np.arange(first_line, first_line + frame.height), [])


def _has_row_names(header: list[str], below: list[TextRow]) -> bool:
    """Return whether each row starts with a name of its own, which R's ``write.table`` leaves out of the header."""
    return (
        all(len(row.fields) == len(header) + 1 for row in below)
        and any(row.fields[-1].strip() for row in below)
        and len({row.fields[0] for row in below}) == len(below)
    )


def _is_empty(column: pl.Series) -> bool:
    return (column.cast(pl.String).str.strip_chars().fill_null("") == "").all()


def _read_table(source: str, text: str, sample: _Sample, header: bool | None, label: str) -> FileRows:
    """Read the table that starts among the sample's rows."""
    labelled = row_with_label(sample.rows, label)
    start = first_full_row(sample.rows, sample.width) if labelled is None else labelled
    first, *below = sample.rows[start:]
    notes = [f"{source}: the table starts at line {first.line}; the text above it is skipped."] if start else []
    if header is None:
        full_rows = [row.fields for row in below if len(row.fields) >= len(first.fields)]
        header = labelled is not None or is_header(first.fields, full_rows)
    heads = [field.strip() if header else "" for field in first.fields]
    names = [head or f"column_{position}" for position, head in enumerate(heads)]
    if header and below and RULE.fullmatch("".join(below[0].fields)) and sample.separator == "|":
        below = below[1:]
    if header and not below:
        return rows_named(source, names, [pl.Series(dtype=pl.String) for _ in names])

    filled = max(position for position, field in enumerate(first.fields) if field.strip()) + 1
    row_names = int(header and _has_row_names(first.fields, below))
    if row_names:
        notes.append(f"{source}: the header is one field short, so each row's first field is skipped as its name.")
    first_line = below[0].line if header else first.line
    named = filled if header else len(names)
    body = _read_body(source, text, sample.separator, first_line, len(names) + row_names, named + row_names)
    columns = body.frame.get_columns()[row_names:]
    while len(columns) > filled and _is_empty(columns[-1]):
        columns.pop()  # what a separator at the end of each line leaves
    return rows_named(source, names[: len(columns)], columns, body.lines, notes + body.notes, sample.separator == ",")


def read_delimited(source: str, text: str, header: bool | None, label: str, separators: str = _SEPARATORS) -> FileRows:
    """Read delimited text. Columns with no name are called ``column_0``, ``column_1`` and so on."""
    sample = _sample(source, text, separators)
    is_one_column = not sample.share and normalised(sample.rows[0].fields[0]) in label_names(label)
    if is_one_column:
        return _read_table(source, text, sample, True, label)
    if _is_spaced(sample, text, label):
        text = with_tabs(source, text, label)
        sample = _sample(source, text, "\t")
    return _read_table(source, text, sample, header, label)
