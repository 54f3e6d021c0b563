"""Reading files a chunk at a time, so that none has to fit into memory."""

import itertools
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np
import polars as pl

from driftfed.streams.readers import files
from driftfed.streams.readers.delimited import read_delimited_in_chunks, separator_of
from driftfed.streams.readers.table import FileRows
from driftfed.streams.readers.text import decode_text
from driftfed.streams.readers.workbook import is_workbook_archive

LARGE_BYTES = 64_000_000  # of text; tables with more are read in chunks
CHUNK_BYTES = 16_000_000
_BYTES_PER_VALUE = 8  # as a rule, in text
_USUAL_PACKING = 5  # times as small as the text
_HEAD_BYTES = 4096
_PARQUET = b"PAR1"
_ZIP = b"PK\x03\x04"


def _head(source: str) -> bytes:
    with open(source, "rb") as file:
        return file.read(_HEAD_BYTES)


def _opener(head: bytes) -> Any:
    """Return the function that opens a compressed file that starts so, or None if it is not compressed."""
    return next((opener for magic, opener in files.COMPRESSED if re.match(magic, head)), None)


def _shape_of_parquet(source: str) -> tuple[int, int]:
    scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    return scan.select(pl.len()).collect().item(), len(scan.collect_schema())


def _text_bytes(source: str) -> int:
    """Estimate the size of a file's table as text."""
    with files.naming_damage(source):
        head = _head(source)
        if head.startswith(_PARQUET):
            rows, columns = _shape_of_parquet(source)
            return _BYTES_PER_VALUE * rows * columns
        is_packed = head.startswith(_ZIP) or _opener(head)
        return os.path.getsize(source) * (_USUAL_PACKING if is_packed else 1)


def are_large(sources: Sequence[str]) -> bool:
    """Return whether some files are to be read in chunks. A pipe is not, since it can be read only once."""
    return all(map(os.path.isfile, sources)) and sum(map(_text_bytes, sources)) > LARGE_BYTES


def chunk_rows(columns: int) -> int:
    """Return how many rows of so many columns make a chunk."""
    return max(CHUNK_BYTES // _BYTES_PER_VALUE // columns, 1)


def read_chunks(
    source: str, sheet: str | None, header: bool | None, label: str, encoding: str | None
) -> Iterator[FileRows]:
    """Yield the rows of a file, or of each file inside it, in chunks. Only Parquet and delimited text stream."""
    with files.naming_damage(source):
        if sheet is None and _head(source).startswith(_PARQUET):
            yield from _parquet_chunks(source)
            return
        for name, stream in _streams(source):
            start = stream.read(CHUNK_BYTES)
            chunks = None if sheet else _text_chunks(name, start, stream, header, label, encoding)
            if chunks is None:
                parts = files.read_content(name, start + files.inflated(name, stream), sheet, header, label, encoding)
                chunks = itertools.chain.from_iterable(map(_sliced, parts))
            yield from chunks


def _streams(source: str) -> Iterator[tuple[str, Any]]:
    """Yield the name and the open stream of a file's content, or of each file's in an archive."""
    head = _head(source)
    if head.startswith(_ZIP):
        with zipfile.ZipFile(source) as archive:
            if not is_workbook_archive(archive):
                for name in files.tables_in(source, archive):
                    with archive.open(name) as stream:
                        yield f"{source}/{name}", stream
                return
    with (_opener(head) or open)(source, "rb") as stream:
        yield source, stream


def _parquet_chunks(source: str) -> Iterator[FileRows]:
    rows, columns = _shape_of_parquet(source)
    scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    for start in range(0, max(rows, 1), chunk_rows(columns)):
        frame = scan.slice(start, chunk_rows(columns)).collect()
        yield FileRows(source, frame, start + np.arange(frame.height), has_lines=False)


def _sliced(rows: FileRows) -> Iterator[FileRows]:
    """Cut the rows of a file that was read whole into chunks."""
    height, columns = rows.frame.shape
    lines = np.arange(height) if rows.lines is None else rows.lines
    for start in range(0, max(height, 1), chunk_rows(columns)):
        chosen = slice(start, start + chunk_rows(columns))
        yield replace(rows, frame=rows.frame[chosen], lines=lines[chosen], has_lines=rows.lines is not None)


def _text_chunks(
    source: str, start: bytes, stream: IO[bytes], header: bool | None, label: str, encoding: str | None
) -> Iterator[FileRows] | None:
    """Return the chunks of delimited text that begins with ``start``, or None if the content is anything else."""
    is_binary = start.startswith((_PARQUET, _ZIP)) or _opener(start) or b"\0" in start[:_HEAD_BYTES]
    if is_binary or len(start) < CHUNK_BYTES or b"\n" not in start:
        return None
    first_lines = decode_text(source, start[: start.rindex(b"\n") + 1], encoding, has_option=True).text
    if files.is_arff(source, first_lines) or separator_of(source, first_lines, label) is None:
        return None
    notes: list[str] = []
    chunks = read_delimited_in_chunks(source, _decoded_blocks(source, start, stream, encoding, notes), header, label)
    return (replace(chunk, notes=(*notes, *chunk.notes)) for chunk in chunks)


def _decoded_blocks(
    source: str, start: bytes, stream: IO[bytes], encoding: str | None, notes: list[str]
) -> Iterator[str]:
    """Yield the text in blocks of whole lines. A guess at the encoding is noted, and holds for the rest."""
    block = start
    while block:
        decoded = decode_text(source, block + stream.readline(), encoding, has_option=True)
        encoding = encoding or decoded.guess
        notes.extend(decoded.notes)
        yield decoded.text
        block = stream.read(CHUNK_BYTES)
