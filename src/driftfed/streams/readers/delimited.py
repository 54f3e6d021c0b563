"""CSV, TSV and their kin: finding the separator, and reading every field as text."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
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
_PART_CHARACTERS = 32_000_000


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
    short_lines: list[int]  # of the rows that lack a named column


class _Layout(NamedTuple):
    """What the first rows of a file show of its table."""

    separator: str
    names: list[str]
    first_line: int | None  # of the rows; None if there are none
    row_names: int  # 1 if each row starts with a name of its own, and otherwise 0
    named: int  # how many of the columns a row must have
    filled: int  # the columns after so many are dropped if they are empty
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


def _read_in_parts(text: str, start: int, separator: str, width: int) -> pl.DataFrame | None:
    """Do as `_read_regular` from this character on, without a copy of all of a long text."""
    end = len(text)
    while end > start and text[end - 1] == "\n":
        end -= 1
    is_long = end - start > _PART_CHARACTERS
    frames = []
    while start < end:
        line_end = text.find("\n", start + _PART_CHARACTERS, end)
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
    return _Body(pl.concat(frames), np.array(lines, np.int64), short_lines)


def _read_body(source: str, text: str, start: int, first_line: int, layout: _Layout) -> _Body:
    """Read the rows from the character ``start`` on, which begins this line of the file."""
    width = len(layout.names) + layout.row_names
    frame = _read_in_parts(text, start, layout.separator, width)
    if frame is None:
        rows = _rows(source, text[start:], layout.separator, first_line)
        return _read_irregular(source, rows, width, layout.named + layout.row_names)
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


def _layout(source: str, sample: _Sample, header: bool | None, label: str) -> _Layout:
    """Find the table that starts among the sample's rows."""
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
        return _Layout(sample.separator, names, None, 0, len(names), len(names), [])

    filled = max(position for position, field in enumerate(first.fields) if field.strip()) + 1
    row_names = int(header and _has_row_names(first.fields, below))
    if row_names:
        notes.append(f"{source}: the header is one field short, so each row's first field is skipped as its name.")
    first_line = below[0].line if header else first.line
    return _Layout(sample.separator, names, first_line, row_names, filled if header else len(names), filled, notes)


def _start_of_line(text: str, line: int) -> int:
    start = 0
    for _ in range(line - 1):
        start = text.index("\n", start) + 1
    return start


def _named(source: str, body: _Body, layout: _Layout, least_columns: int) -> FileRows:
    """Give the columns their names. Empty ones at the end are what a separator at the end of each line leaves."""
    columns = body.frame.get_columns()[layout.row_names :]
    while len(columns) > least_columns and _is_empty(columns[-1]):
        columns.pop()
    names = layout.names[: len(columns)]
    return rows_named(source, names, columns, body.lines, layout.notes, layout.separator == ",")


def _short_rows_note(source: str, count: int, first_line: int, layout: _Layout) -> str:
    return (
        f"{source} has {counted(count, 'row')} with fewer than {layout.named + layout.row_names} fields, the first at "
        f"line {first_line}. The last fields are taken as missing; check that no earlier one was left out."
    )


def _read_table(source: str, text: str, layout: _Layout) -> FileRows:
    if layout.first_line is None:
        return rows_named(source, layout.names, [pl.Series(dtype=pl.String) for _ in layout.names])
    body = _read_body(source, text, _start_of_line(text, layout.first_line), layout.first_line, layout)
    rows = _named(source, body, layout, layout.filled)
    if not body.short_lines:
        return rows
    note = _short_rows_note(source, len(body.short_lines), body.short_lines[0], layout)
    return replace(rows, notes=(*rows.notes, note))


def read_delimited(source: str, text: str, header: bool | None, label: str, separators: str = _SEPARATORS) -> FileRows:
    """Read delimited text. Columns with no name are called ``column_0``, ``column_1`` and so on."""
    sample = _sample(source, text, separators)
    is_one_column = not sample.share and normalised(sample.rows[0].fields[0]) in label_names(label)
    if is_one_column:
        header = True
    elif _is_spaced(sample, text, label):
        text = with_tabs(source, text, label)
        sample = _sample(source, text, "\t")
    return _read_table(source, text, _layout(source, sample, header, label))


def separator_of(source: str, text: str, label: str) -> str | None:
    """Return the character that parts the fields, or None if spaces do or there is only one column."""
    sample = _sample(source, text, _SEPARATORS)
    return None if _is_spaced(sample, text, label) else sample.separator


def _end_of_whole_rows(text: str, separator: str) -> int:
    """Return where the last row ends that leaves no quoted field open. A quotation mark inside a field opens none."""
    if '"' not in text:
        return len(text)
    inside_field = f"[^{re.escape(separator)}\\n ]"
    whole_rows = re.match(rf'(?:(?:[^"\n]++|(?<={inside_field})"|"(?:[^"]++|"")*+")*+\n)*+', text)
    assert whole_rows is not None
    return whole_rows.end() or len(text)


def read_delimited_in_chunks(source: str, blocks: Iterator[str], header: bool | None, label: str) -> Iterator[FileRows]:
    """Do as `read_delimited` for text that has a `separator_of`, and comes in blocks of whole lines."""
    text: str | None = next(blocks)
    assert text is not None
    layout = _layout(source, _sample(source, text, _SEPARATORS), header, label)
    if layout.first_line is None:
        yield _read_table(source, text, layout)
        return
    line = layout.first_line
    text = text[_start_of_line(text, line) :]
    columns = layout.filled
    short_rows = 0
    first_short_line = 0
    while text is not None:
        following = next(blocks, None)
        end = len(text) if following is None else _end_of_whole_rows(text, layout.separator)
        body = _read_body(source, text[:end], 0, line, layout)
        rows = _named(source, body, layout, columns)
        if line > layout.first_line and len(rows.header) > columns:
            raise InputError(f"{source} has values in a column with no name, but none before line {line}. Name it.")
        columns = len(rows.header)
        short_rows += len(body.short_lines)
        first_short_line = first_short_line or min(body.short_lines, default=0)
        if following is None and short_rows:
            rows = replace(rows, notes=(*rows.notes, _short_rows_note(source, short_rows, first_short_line, layout)))
        line += text.count("\n", 0, end)
        text = None if following is None else text[end:] + following
        yield rows
