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

import polars as pl

from driftfed.errors import InputError
from driftfed.streams.names import natural_order
from driftfed.streams.readers.arff import read_arff
from driftfed.streams.readers.delimited import read_delimited
from driftfed.streams.readers.table import Part, Table

_ENDINGS = re.compile(r"(\.(csv|tsv|tab|txt|dat|data|arff|parquet|pq|gz|bz2|xz|zip))+$", re.IGNORECASE)
_COMPRESSED = ((rb"\x1f\x8b", gzip.decompress), (rb"BZh[1-9]1AY&SY", bz2.decompress), (rb"\xfd7zXZ", lzma.decompress))
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_MAX_NESTING = 3


def bare_name(path: str) -> str:
    """A file's name without its folder, or the endings of its format."""
    return _ENDINGS.sub("", Path(path).name) or Path(path).name


def _is_table(path: str) -> bool:
    """Whether a file found in a folder or an archive looks like data, and not like a note beside it."""
    name = Path(path).name.lower()
    return bool(_ENDINGS.search(name)) and not name.startswith((".", "readme", "license", "licence"))


def _expand(given: str) -> list[str]:
    path = Path(given).expanduser()
    if path.is_dir():
        found = [str(child) for child in path.iterdir() if child.is_file() and _is_table(str(child))]
        if not found:
            raise InputError(f"The folder {given} holds no CSV, TSV, Parquet or ARFF file.")
    elif path.exists():
        found = [str(path)]
    elif not (found := glob.glob(str(path))):
        raise InputError(f"There is no file {given}.")
    return natural_order(found)


def _unpack(source: str, content: bytes, depth: int = 0) -> Iterator[tuple[str, bytes]]:
    """The files inside, told by content and not by ending."""
    if depth > _MAX_NESTING:
        raise InputError(f"{source} is packed inside too many archives. Unpack it first.")
    for magic, decompress in _COMPRESSED:
        if re.match(magic, content):
            yield from _unpack(source, decompress(content), depth + 1)
            return
    if not content.startswith(b"PK\x03\x04"):
        yield source, content
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        if {"[Content_Types].xml", "content.xml"} & set(names):
            raise InputError(f"{source} is a workbook. Save the sheet as CSV.")
        tables = names if len(names) == 1 else [name for name in names if _is_table(name)]
        if not tables:
            raise InputError(f"{source} holds no CSV, TSV, Parquet or ARFF file.")
        for name in natural_order(tables):
            yield from _unpack(f"{source}/{name}", archive.read(name), depth + 1)


def unpacked(source: str) -> list[tuple[str, bytes]]:
    """The name and content of a file or, if it is packed, of those inside it."""
    try:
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


def _read(source: str, content: bytes, header: bool | None, label: str) -> Part:
    if content.startswith(b"PAR1"):
        try:
            return Part(source, pl.read_parquet(io.BytesIO(content)))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{source} is a damaged Parquet file: {error}") from None
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source} is a workbook. Save the sheet as CSV.")
    text = decode(source, content)
    if ".arff" in Path(source).name.lower() or re.match(r"(?:\s*+%.*+)*+\s*+@relation", text, re.IGNORECASE):
        return read_arff(source, text)
    return read_delimited(source, text, header, label)


def read_files(paths: Sequence[str | os.PathLike[str]], header: bool | None, label: str) -> Table:
    """Read files, folders and patterns into one table. The label's name helps to find a header."""
    sources = [source for path in paths for source in _expand(os.fspath(path))]
    if not sources:
        raise InputError("No file was given.")
    parts: list[Part] = []
    seen: set[Path] = set()
    for source in sources:
        if (real := Path(source).resolve()) in seen:
            raise InputError(f"{source} is given twice, which would count its rows twice.")
        seen.add(real)
        parts += [_read(name, content, header, label) for name, content in unpacked(source)]
    shared = os.path.commonprefix([bare_name(source) for source in sources])  # noqa: RUF071
    if len(sources) > 1:  # keep whole words only
        shared = re.sub(r"[\W_]*[^\W_]*$", "", shared)
    return Table(parts, shared or Path(sources[0]).resolve().parent.name or "table")
