"""Opening whatever a user gives as a table."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from driftfed._support.arrays import Ints
from driftfed.errors import InputError
from driftfed.streams.parsing.values import Values
from driftfed.streams.readers.chunks import are_large
from driftfed.streams.readers.files import find_sources, read_files
from driftfed.streams.readers.frames import table_from_frame
from driftfed.streams.readers.large_table import LargeTable
from driftfed.streams.readers.table import Table


def open_table(source: Any, header: bool | None, known_column: str, encoding: str | None) -> Table:
    """Read files, or wrap a frame. The name of a ``known_column`` helps to find a file's header."""
    if isinstance(source, Table):
        return source
    if (table := table_from_frame(source)) is not None:
        return table
    return read_files(_paths(source), header, known_column, encoding)


def open_if_large(source: Any, header: bool | None, known_column: str, encoding: str | None) -> LargeTable | None:
    """Open files that are too large to hold. Return None for smaller ones, and for anything else."""
    if not isinstance(source, Sequence | os.PathLike):
        return None
    sources = find_sources(_paths(source))
    return LargeTable(sources, header, known_column, encoding) if are_large([each.path for each in sources]) else None


def _paths(source: Any) -> list[Any]:
    is_several = isinstance(source, Sequence | Iterator) and not isinstance(source, str)
    paths = list(source) if is_several else [source]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            f"A table is a path, a list of paths, or a Polars or pandas frame, not {type(source).__name__}."
        )
    return paths


def image_paths(values: Values, column: str, rows: Ints) -> list[str]:
    """Return the files that these rows name. A relative path starts at the folder of the table's own file."""
    table = values.table
    names = values.text(column).gather(rows)
    if names.null_count():
        raise InputError(f"{table.where(int(rows[names.is_null().arg_true()[0]]))}: {column!r} names no image.")
    folders = [os.path.dirname(os.path.abspath(source)) for source in table.sources]
    files = np.repeat(np.arange(len(folders)), table.sizes)[rows].tolist()
    return [os.path.join(folders[file], name.replace("\\", "/")) for file, name in zip(files, names, strict=True)]
