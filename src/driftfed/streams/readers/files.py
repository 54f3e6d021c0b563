"""From paths to a table: finding, unpacking and decoding files, and choosing their reader."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import polars as pl

from driftfed._support.activity import report_activity
from driftfed._support.limits import check_fits
from driftfed._support.names import natural_order
from driftfed.errors import InputError, warn
from driftfed.streams.readers.arff import read_arff
from driftfed.streams.readers.delimited import read_delimited
from driftfed.streams.readers.table import FileRows, Table
from driftfed.streams.readers.text import decode_text
from driftfed.streams.readers.workbook import is_workbook, read_sheets

_ENDINGS = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|data|arff|parquet|pq|xlsx|xlsm|xlsb|xls|ods|gz|bz2|xz|zip))+$", re.IGNORECASE
)
COMPRESSED = ((rb"\x1f\x8b", gzip.open), (rb"BZh[1-9]1AY&SY", bz2.open), (rb"\xfd7zXZ", lzma.open))
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_ARFF_START = re.compile(r"(?:\s*+%.*+)*+\s*+@relation", re.IGNORECASE)
_MAX_NESTING = 3
_PIECE_BYTES = 2**24
_COPIES = 3  # of a file, at the least, while it is read: its bytes, its text and its columns


def bare_name(path: str) -> str:
    """Return a file's name without its folder, or the endings of its format."""
    return _ENDINGS.sub("", Path(path).name) or Path(path).name


def _is_table(path: str) -> bool:
    """Return whether a file found in a folder or an archive looks like data, and not like a note beside it."""
    name = Path(path).name.lower()
    return bool(_ENDINGS.search(name)) and not name.startswith((".", "~$", "readme", "license", "licence"))


def _with_sheet(given: str) -> tuple[str, str | None]:
    """Split ``book.xlsx#Sheet`` into the path and the sheet, which is None if there is none."""
    match = re.fullmatch(r"(.+\.(?:xls[xmb]?|ods))#(.+)", given, re.IGNORECASE)
    return (match[1], match[2]) if match and not os.path.exists(given) else (given, None)


def _expand(given: str) -> list[str]:
    """Return the files that a path, a folder or a pattern stands for."""
    path = Path(given).expanduser()
    if path.is_dir():
        files = [str(child) for child in path.iterdir() if child.is_file() and _is_table(str(child))]
        if not files:
            raise InputError(f"The folder {given} holds no CSV, TSV, Excel, Parquet or ARFF file.")
    else:
        files = [str(path)] if path.exists() else glob.glob(str(path))
        if not files:
            raise InputError(f"There is no file {given}.")
    return natural_order(files)


class FileVersion(NamedTuple):
    """What tells a file from another, and from an earlier state of itself, without reading it."""

    path: str
    inode: int
    size: int
    modified_ns: int
    changed_ns: int  # It moves even if a copy keeps the time of modification.


def file_versions(given: str) -> tuple[FileVersion, ...]:
    """Return the version of each file that `read_files` would read for a path, a folder or a pattern."""
    path, _ = _with_sheet(given)
    versions = []
    for source in _expand(path):
        try:
            status = os.stat(source)
        except OSError as error:
            raise InputError(f"{source} cannot be read: {error.strerror}.") from None
        versions.append(FileVersion(source, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return tuple(versions)


def inflated(source: str, packed: IO[bytes] | Any) -> bytes:
    """Unpack a file piece by piece, and stop if it grows too large for memory."""
    content = io.BytesIO()
    with packed:
        while content.write(packed.read(_PIECE_BYTES)):
            _check_size(source, content.tell())
    return content.getvalue()


def _check_size(source: str, size: int) -> None:
    check_fits(_COPIES * size, f"Reading {source}", "Split it, or save it as CSV in UTF-8 or as Parquet.")


def tables_in(source: str, archive: zipfile.ZipFile) -> list[str]:
    """Return the names of the files in an archive that are to be read."""
    names = [name for name in archive.namelist() if not name.endswith("/")]
    tables = names if len(names) == 1 else [name for name in names if _is_table(name)]
    if not tables:
        raise InputError(f"{source} holds no CSV, TSV, Excel, Parquet or ARFF file.")
    return natural_order(tables)


@contextmanager
def naming_damage(source: str) -> Iterator[None]:
    """Turn a failure to open, unpack or decode a file into a plain message."""
    try:
        yield
    except InputError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{source} is a damaged Parquet file: {error}") from None
    except _DAMAGE as error:
        raise InputError(f"{source} cannot be read: {error}") from None


def _unpack(source: str, content: bytes, depth: int = 0) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file inside. An archive is known by its content, not by its ending."""
    if depth > _MAX_NESTING:
        raise InputError(f"{source} is packed inside too many archives. Unpack it first.")
    for magic, opener in COMPRESSED:
        if re.match(magic, content):
            yield from _unpack(source, inflated(source, opener(io.BytesIO(content))), depth + 1)
            return
    if not content.startswith(b"PK\x03\x04") or is_workbook(content):
        yield source, content
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in tables_in(source, archive):
            yield from _unpack(f"{source}/{name}", inflated(source, archive.open(name)), depth + 1)


def unpacked(source: str) -> list[tuple[str, bytes]]:
    """Return the name and content of a file or, if it is packed, of those inside it."""
    with naming_damage(source):
        _check_size(source, Path(source).stat().st_size)
        return list(_unpack(source, Path(source).read_bytes()))


def decode(source: str, content: bytes) -> str:
    """Return the text of a file that is no table, and warn if its encoding had to be guessed."""
    decoded = decode_text(source, content)
    for note in decoded.notes:
        warn(note)
    return decoded.text


def is_arff(source: str, text: str) -> bool:
    """Return whether a file's name or the start of its text shows it to be ARFF."""
    return ".arff" in Path(source).name.lower() or bool(_ARFF_START.match(text))


def read_content(
    source: str, content: bytes, sheet: str | None, header: bool | None, label: str, encoding: str | None
) -> list[FileRows]:
    """Read the whole content of a file, which may be packed."""
    unpacked_files = _unpack(source, content)
    return [rows for name, inside in unpacked_files for rows in _read(name, inside, sheet, header, label, encoding)]


def _read(
    source: str, content: bytes, sheet: str | None, header: bool | None, label: str, encoding: str | None
) -> list[FileRows]:
    """Read one unpacked file with the reader that its content calls for."""
    if is_workbook(content):
        sheets = read_sheets(source, content, sheet, label)
        return [read_delimited(name, text, header, label, ",") for name, text in sheets]
    if sheet is not None:
        raise InputError(f"{source} is no workbook, so it has no sheet {sheet!r}.")
    if content.startswith(b"PAR1"):
        with naming_damage(source):
            return [FileRows(source, pl.read_parquet(io.BytesIO(content)))]
    text, notes, _ = decode_text(source, content, encoding, has_option=True)
    rows = read_arff(source, text) if is_arff(source, text) else read_delimited(source, text, header, label)
    return [replace(rows, notes=notes + rows.notes)]


def table_name(sources: Sequence[str]) -> str:
    """Name a table by the words with which all its files' names start, or else by their folder."""
    shared = os.path.commonprefix([bare_name(source) for source in sources])  # noqa: RUF071
    if len(sources) > 1:  # keep whole words only
        shared = re.sub(r"[\W_]*[^\W_]*$", "", shared)
    return shared or Path(sources[0]).resolve().parent.name or "table"


class FileSource(NamedTuple):
    """A file, and the sheet that is wanted if it is a workbook."""

    path: str
    sheet: str | None


def find_sources(paths: Sequence[str | os.PathLike[str]]) -> list[FileSource]:
    """Return the files that some paths, folders and patterns stand for."""
    given = [_with_sheet(os.fspath(path)) for path in paths]
    sources = [FileSource(source, sheet) for path, sheet in given for source in _expand(path)]
    if not sources:
        raise InputError("No file was given.")
    seen: set[tuple[Path, str | None]] = set()
    for source, sheet in sources:
        identity = Path(source).resolve(), sheet
        if identity in seen:
            raise InputError(f"{source} is given twice, which would count its rows twice.")
        seen.add(identity)
    return sources


def read_files(
    paths: Sequence[str | os.PathLike[str]], header: bool | None, label: str, encoding: str | None = None
) -> Table:
    """Read files, folders and patterns into one table. The label's name helps to find a header."""
    sources = find_sources(paths)
    parts: list[FileRows] = []
    for source, sheet in sources:
        report_activity(f"Reading {source}")
        for name, content in unpacked(source):
            parts += _read(name, content, sheet, header, label, encoding)
    return Table(parts, table_name([source.path for source in sources]))
