"""Finding where a table starts in a text file, and whether its first row holds names."""

import re
from typing import NamedTuple

from driftfed._support.names import normalised

TITLE_ROWS = 50  # how far down a header is looked for
RULE = re.compile(r"[-=+|: \t]*[-=]{3}[-=+|: \t]*")  # a line that is drawn under a header

_VALUE = re.compile(r"[-+\u2212$€£(]?\.?\d[\d\s.,:/'+\-eETZ%)]*")  # a number or a date
_ABSENT = frozenset(["", "na", "n/a", "nan", "null", "none", "?", "-"])
_VALUE_SHARE = 0.9  # a column with so many numbers or dates has no text in it, other than its name


class TextRow(NamedTuple):
    """The fields of a row, and the line on which it starts."""

    line: int
    fields: list[str]


def label_names(label: str) -> set[str]:
    """Return the names under which the label's column may appear, since the label may be a comparison."""
    return {normalised(label), normalised(re.split("[<>]", label)[0])}


def row_with_label(rows: list[TextRow], label: str) -> int | None:
    """Return the position of the header, if the label's name shows which row it is."""
    if _VALUE.fullmatch(label):
        return None
    names = label_names(label)
    filled = [[normalised(field) for field in row.fields if field.strip()] for row in rows[:TITLE_ROWS]]
    widest = max(map(len, filled), default=0)
    for position, fields in enumerate(filled):
        if names & set(fields) and len(fields) > max(1, widest // 2):
            return position
    return None


def first_full_row(rows: list[TextRow], width: int) -> int:
    """Return the position of the first row below any title or comment, in a table of this width."""
    for position, row in enumerate(rows[:TITLE_ROWS]):
        filled = [field.strip() for field in row.fields if field.strip()]
        other_width = len(row.fields) != width
        is_comment = other_width and (len(filled) <= width // 2 or filled[0].startswith("#"))
        if not is_comment and (len(filled) > 1 or (width == 2 and not other_width)):
            return position
    return 0


def is_header(first: list[str], body: list[list[str]]) -> bool:
    """Return whether the first row is unlike the rows below it."""
    columns = [[field.strip() for field in column] for column in zip(first, *body, strict=False)]
    above_values = []
    for head, *rest in columns:
        present = [field for field in rest if field.lower() not in _ABSENT]
        values = sum(bool(_VALUE.fullmatch(field)) for field in present)
        if present and values >= _VALUE_SHARE * len(present) and head.lower() not in _ABSENT:
            above_values.append(head)
    if any(not _VALUE.fullmatch(head) for head in above_values):
        return True
    if above_values:  # a frame with unnamed columns is saved under the names 0, 1, 2 and so on
        return len(above_values) > 2 and above_values == [str(position) for position in range(len(above_values))]
    return not any(head in rest for head, *rest in columns)
