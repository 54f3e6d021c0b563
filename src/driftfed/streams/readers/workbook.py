"""Excel and OpenDocument workbooks. A sheet is written out as CSV, so it is read by the same rules."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from driftfed._support.names import normalised
from driftfed.errors import InputError, listing, unknown
from driftfed.streams.readers.delimited import TITLE_ROWS

EVERY_SHEET = "*"


def is_workbook(content: bytes) -> bool:
    """Going by the content, since a workbook is also a zip archive."""
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return bool({"[Content_Types].xml", "content.xml"} & set(archive.namelist()))
    return content.startswith(b"\xd0\xcf\x11\xe0")


def _written(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value.isoformat(" ") if isinstance(value, datetime) else " ".join(str(value).splitlines())


def _as_csv(rows: list[list[Any]]) -> str:
    """Each row is one line, so that a message's line is the sheet's row. Empty columns at the left are dropped."""
    margin = min(next((i for i, value in enumerate(row) if value != ""), len(row)) for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(_written, row[margin:]) for row in rows)
    return text.getvalue()


def _sheets(source: str, content: bytes) -> dict[str, list[list[Any]]]:
    """Those that hold anything."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except (CalamineError, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is a damaged or locked workbook: {error}.") from None
    if not (filled := {name: rows for name, rows in sheets.items() if any(map(any, rows))}):
        raise InputError(f"{source} is empty.")
    return filled


def _has_column(rows: list[list[Any]], label: str) -> bool:
    names = {normalised(label), normalised(re.split("[<>]", label)[0])}
    return any(normalised(value) in names for row in rows[:TITLE_ROWS] for value in row if isinstance(value, str))


def read_sheets(source: str, content: bytes, wanted: str | None, label: str) -> Iterator[tuple[str, str]]:
    """The wanted sheet, or every sheet. If none is named, the only one with anything in it, or with the label."""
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
