"""From paths to a table: finding, unpacking and decoding files, and choosing their reader."""

import bz2
import codecs
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import polars as pl

from driftfed._support.limits import check_fits
from driftfed._support.names import natural_order
from driftfed.errors import InputError
from driftfed.streams.readers.arff import read_arff
from driftfed.streams.readers.delimited import read_delimited
from driftfed.streams.readers.table import Part, Table
from driftfed.streams.readers.workbook import is_workbook, read_sheets

_ENDINGS = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|data|arff|parquet|pq|xlsx|xlsm|xlsb|xls|ods|gz|bz2|xz|zip))+$", re.IGNORECASE
)
_COMPRESSED = ((rb"\x1f\x8b", gzip.open), (rb"BZh[1-9]1AY&SY", bz2.open), (rb"\xfd7zXZ", lzma.open))
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_MAX_NESTING = 3
_COPIES = 3  # of a file, at the least, while it is read: its bytes, its text and its columns


def bare_name(path: str) -> str:
    """A file's name without its folder, or the endings of its format."""
    return _ENDINGS.sub("", Path(path).name) or Path(path).name


def _is_table(path: str) -> bool:
    """Whether a file found in a folder or an archive looks like data, and not like a note beside it."""
    name = Path(path).name.lower()
    return bool(_ENDINGS.search(name)) and not name.startswith((".", "~$", "readme", "license", "licence"))


def _with_sheet(given: str) -> tuple[str, str | None]:
    """Split ``book.xlsx#Sheet``."""
    match = re.fullmatch(r"(.+\.(?:xls[xmb]?|ods))#(.+)", given, re.IGNORECASE)
    return (match[1], match[2]) if match and not os.path.exists(given) else (given, None)


def _expand(given: str) -> list[str]:
    path = Path(given).expanduser()
    if path.is_dir():
        found = [str(child) for child in path.iterdir() if child.is_file() and _is_table(str(child))]
        if not found:
            raise InputError(f"The folder {given} holds no CSV, TSV, Excel, Parquet or ARFF file.")
    elif path.exists():
        found = [str(path)]
    elif not (found := glob.glob(str(path))):
        raise InputError(f"There is no file {given}.")
    return natural_order(found)


def _inflated(source: str, packed: IO[bytes] | Any) -> bytes:
    content = io.BytesIO()
    with packed:
        while content.write(packed.read(2**24)):
            _check_size(source, content.tell())
    return content.getvalue()


def _check_size(source: str, size: int) -> None:
    check_fits(_COPIES * size, f"Reading {source}", "Split it, and add the later parts with driftfed update.")


def _unpack(source: str, content: bytes, depth: int = 0) -> Iterator[tuple[str, bytes]]:
    """The files inside, told by content and not by ending."""
    if depth > _MAX_NESTING:
        raise InputError(f"{source} is packed inside too many archives. Unpack it first.")
    for magic, opener in _COMPRESSED:
        if re.match(magic, content):
            yield from _unpack(source, _inflated(source, opener(io.BytesIO(content))), depth + 1)
            return
    if not content.startswith(b"PK\x03\x04") or is_workbook(content):
        yield source, content
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        tables = names if len(names) == 1 else [name for name in names if _is_table(name)]
        if not tables:
            raise InputError(f"{source} holds no CSV, TSV, Excel, Parquet or ARFF file.")
        for name in natural_order(tables):
            yield from _unpack(f"{source}/{name}", _inflated(source, archive.open(name)), depth + 1)


def unpacked(source: str) -> list[tuple[str, bytes]]:
    """The name and content of a file or, if it is packed, of those inside it."""
    try:
        _check_size(source, Path(source).stat().st_size)
        return list(_unpack(source, Path(source).read_bytes()))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{source} cannot be read: {error}") from None


def decode(source: str, content: bytes) -> str:
    """Text with plain line ends, from UTF-8, UTF-16, UTF-32 or, failing those, Windows-1252."""
    head = content[:400]
    marked = [encoding for mark, encoding in _MARKS if head.startswith(mark)][:1]
    if not marked and head.count(0) > len(head) // 4:
        marked = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    for encoding in marked or ["utf-8", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeError:
            continue
        if "\x00" not in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
            return text.lstrip("\ufeff").removesuffix("\x1a")
    raise InputError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8.")


def _read(source: str, content: bytes, sheet: str | None, header: bool | None, label: str) -> list[Part]:
    if is_workbook(content):
        return [
            read_delimited(name, text, header, label, ",") for name, text in read_sheets(source, content, sheet, label)
        ]
    if sheet is not None:
        raise InputError(f"{source} is no workbook, so it has no sheet {sheet!r}.")
    if content.startswith(b"PAR1"):
        try:
            return [Part(source, pl.read_parquet(io.BytesIO(content)))]
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{source} is a damaged Parquet file: {error}") from None
    text = decode(source, content)
    if ".arff" in Path(source).name.lower() or re.match(r"(?:\s*+%.*+)*+\s*+@relation", text, re.IGNORECASE):
        return [read_arff(source, text)]
    return [read_delimited(source, text, header, label)]


def read_files(paths: Sequence[str | os.PathLike[str]], header: bool | None, label: str) -> Table:
    """Read files, folders and patterns into one table. The label's name helps to find a header."""
    found = [(source, sheet) for path, sheet in (_with_sheet(os.fspath(p)) for p in paths) for source in _expand(path)]
    sources = [source for source, _ in found]
    if not sources:
        raise InputError("No file was given.")
    parts: list[Part] = []
    seen: set[tuple[Path, str | None]] = set()
    for source, sheet in found:
        if (real := (Path(source).resolve(), sheet)) in seen:
            raise InputError(f"{source} is given twice, which would count its rows twice.")
        seen.add(real)
        parts += [part for file in unpacked(source) for part in _read(*file, sheet, header, label)]
    shared = os.path.commonprefix([bare_name(source) for source in sources])  # noqa: RUF071
    if len(sources) > 1:  # keep whole words only
        shared = re.sub(r"[\W_]*[^\W_]*$", "", shared)
    return Table(parts, shared or Path(sources[0]).resolve().parent.name or "table")
