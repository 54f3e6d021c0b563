"""Tables whose columns are parted by spaces, or aligned with them. They are rewritten with tabs."""

import csv
import io
import re

import numpy as np

from driftfed.errors import InputError, counted
from driftfed.streams.readers.header import RULE, TITLE_ROWS, TextRow, first_full_row, row_with_label

_WORD = re.compile(r'"((?:[^"\\]|\\.|"")*+)"(?!\S)|(\S+)')
_DATE_AND_TIME = re.compile(r"(?<!\S)(\d{1,4}[-/.]\d\d?[-/.]\d{1,4} \d\d?:\d\d\S*)")
_WIDE_GAP = re.compile(r"\s{2,}")


def words_of(line: str) -> list[str]:
    """Split a line at spaces, but not inside quotation marks."""
    if '"' not in line:
        return line.split()
    return [bare or re.sub(r'\\"|""', '"', quoted) for quoted, bare in _WORD.findall(line)]


def _by_position(lines: list[str], least_gap: int) -> list[list[str]]:
    """Cut aligned lines wherever this many characters in a row are blank in all of them."""
    used = np.zeros(max(map(len, lines)), np.bool_)
    for line in lines:
        used[: len(line)] |= np.frombuffer(line.encode("utf-32-le"), np.uint32) != ord(" ")
    outline = "".join("x" if is_used else " " for is_used in used)
    spans = [match.span() for match in re.finditer(rf"x+(?: {{0,{least_gap - 1}}}x+)*", outline)]
    return [[line[start:stop].strip() for start, stop in spans] for line in lines]


def _is_even(rows: list[list[str]], row_names: bool = False) -> bool:
    """Return whether all rows are as wide as the first or, with ``row_names``, one field wider."""
    return len(rows[0]) > 1 and all(len(row) == len(rows[0]) + row_names for row in rows[1:])


def _fields(lines: list[str]) -> list[list[str]] | None:
    """Split a table's lines in the first way that gives every row the same columns, or return None."""
    words = [words_of(line) for line in lines]
    if _is_even(words):
        return words
    with_times = [words_of(_DATE_AND_TIME.sub(r'"\1"', line)) if '"' not in line else words_of(line) for line in lines]
    for rows in (with_times, [_WIDE_GAP.split(line.strip()) for line in lines]):
        if _is_even(rows):
            return rows
    for least_gap in (1, 2):
        head, *body = _by_position(lines, least_gap)
        names = head if head[0] else head[1:]  # row names have nothing above them
        expected = words[0] if least_gap == 1 else _WIDE_GAP.split(lines[0].strip())
        if len(names) > 1 and names == expected:
            return [names, *body]
    return next((rows for rows in (words, with_times) if _is_even(rows, row_names=True)), None)


def with_tabs(source: str, text: str, label: str) -> str:
    """Rewrite a table with tabs between its columns. Each row stays on its line."""
    lines = text.split("\n")
    filled = [number for number, line in enumerate(lines) if line.strip() and not RULE.fullmatch(line)]
    top = [TextRow(number, words_of(lines[number].lstrip("# "))) for number in filled[:TITLE_ROWS]]
    start = row_with_label(top, label)
    if start is None:
        top = [TextRow(number, words_of(lines[number])) for number in filled[:TITLE_ROWS]]
        start = first_full_row(top, len(top[-1].fields)) if top else 0
    elif lines[filled[start]].startswith("# "):  # as NumPy's savetxt writes a header
        lines[filled[start]] = " " + lines[filled[start]][1:]
    numbers = filled[start:]
    rows = _fields([lines[number] for number in numbers]) if numbers else None
    if rows is None:
        raise _uneven(source, [TextRow(number + 1, words_of(lines[number])) for number in numbers])
    fields_at = {number: [lines[number]] for number in filled[:start]} | dict(zip(numbers, rows, strict=True))
    rewritten = io.StringIO()
    writer = csv.writer(rewritten, delimiter="\t", lineterminator="\n")
    writer.writerows(fields_at.get(number, []) for number in range(len(lines)))
    return rewritten.getvalue()


def _uneven(source: str, rows: list[TextRow]) -> InputError:
    """Build the error for text that spaces do not part into columns."""
    problem = f"{source} has no commas, semicolons, tabs or bars between its columns"
    for line, fields in rows:
        if len(fields) != len(rows[0].fields) > 1:
            return InputError(
                f"{problem}, and spaces part line {line} into {counted(len(fields), 'field')} but line {rows[0].line} "
                f"into {len(rows[0].fields)}. Write NA for a missing value, and quote a value that holds a space."
            )
    return InputError(f"{problem}.")
