"""Excel and OpenDocument workbooks. A sheet is written out as CSV, so it is read by the same rules."""

import csv
import io
import zipfile
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from driftfed._support.names import normalised
from driftfed.errors import InputError, listing, unknown
from driftfed.streams.readers.header import TITLE_ROWS, label_names

EVERY_SHEET = "*"


def is_workbook(content: bytes) -> bool:
    """Return whether a file is a workbook. Its list of contents tells one from any other zip archive."""
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return is_workbook_archive(archive)
    return content.startswith(b"\xd0\xcf\x11\xe0")


def is_workbook_archive(archive: zipfile.ZipFile) -> bool:
    """Return whether a zip archive is a workbook."""
    return bool({"[Content_Types].xml", "content.xml"} & set(archive.namelist()))


def _written(value: Any) -> str:
    """Write a cell as one line of text."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value.isoformat(" ") if isinstance(value, datetime) else " ".join(str(value).splitlines())


def _as_csv(rows: list[list[Any]]) -> str:
    """Write a sheet as CSV, without the empty columns at its left. A message's line is then the sheet's row."""
    margin = min(next((i for i, value in enumerate(row) if value != ""), len(row)) for row in rows)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_written, row[margin:]) for row in rows)
    return text.getvalue()


def _sheets(source: str, content: bytes) -> dict[str, list[list[Any]]]:
    """Return the rows of each sheet that holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except (CalamineError, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is a damaged or locked workbook: {error}.") from None
    filled = {name: rows for name, rows in sheets.items() if any(map(any, rows))}
    if not filled:
        raise InputError(f"{source} is empty.")
    return filled


def _has_column(rows: list[list[Any]], label: str) -> bool:
    """Return whether the label's name stands near the top of a sheet."""
    names = label_names(label)
    return any(normalised(value) in names for row in rows[:TITLE_ROWS] for value in row if isinstance(value, str))


def read_sheets(source: str, content: bytes, wanted: str | None, label: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the CSV text of the wanted sheet, or of every sheet.

    If none is named, the sheet is the only one that holds anything, or else the only one that has the label.
    """
    sheets = _sheets(source, content)
    labelled = {name: rows for name, rows in sheets.items() if _has_column(rows, label)}
    if wanted is None and len(labelled) == 1 < len(sheets):
        sheets = labelled
    if wanted is None and len(sheets) > 1:
        raise InputError(
            f"{source} has the sheets {listing(map(repr, sheets))}. Name one, as in '{source}#{next(iter(sheets))}', "
            f"or take them all with '{source}#{EVERY_SHEET}'."
        )
    names = [name for name in sheets if wanted in (None, EVERY_SHEET) or normalised(name) == normalised(wanted or "")]
    if not names:
        raise InputError(f"{source}: {unknown('sheet', wanted or '', sheets)}")
    for name in names:
        yield f"{source}/{name}" if wanted else source, _as_csv(sheets[name])
