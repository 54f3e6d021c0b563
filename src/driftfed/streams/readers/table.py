"""Rows as they were read, before any column is given a meaning."""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints, bounds_of
from driftfed._support.names import normalised
from driftfed.errors import InputError, listing, unknown

_EXACT_IN_FLOAT = 2**53
_POSITION = re.compile(r"-?[0-9]+")


class NoRowsError(InputError):
    """A table has no rows."""


@dataclass(frozen=True)
class FileRows:
    """The rows of one file or frame. Delimited text gives text columns; other sources keep their types."""

    source: str
    frame: pl.DataFrame
    lines: Ints | None = None  # each row's line in the file, where it has lines
    notes: tuple[str, ...] = ()
    commas: bool = False  # whether they part its fields, so that a number is unlikely to hold one
    header: tuple[str, ...] = ()  # the names as written; the frame has only the first column of a repeated name
    has_lines: bool = True  # if not, any ``lines`` are the rows' positions in their file

    def place_of(self, line: int) -> str:
        """Name the file and one of its ``lines``, for a message."""
        is_line = self.has_lines and self.lines is not None
        return f"{self.source}, line {line}" if is_line else f"{self.source}, row {line} (from 0)"


def rows_named(
    source: str,
    names: Sequence[str],
    columns: Iterable[pl.Series],
    lines: Ints | None = None,
    notes: Sequence[str] = (),
    commas: bool = False,
) -> FileRows:
    """Give columns their names, of which some may repeat."""
    first_of_name: dict[str, pl.Series] = {}
    for name, column in zip(names, columns, strict=True):
        first_of_name.setdefault(name, column)
    return FileRows(source, pl.DataFrame(first_of_name), lines, tuple(notes), commas, tuple(names))


def aligned(part: FileRows, first: FileRows) -> pl.DataFrame:
    """Return a file's rows with the first file's columns, in their order and spelling."""
    wanted = first.frame.columns
    if part.frame.columns == wanted:
        return part.frame
    unmatched = {normalised(name): name for name in wanted if name not in part.frame.columns}
    respelled = {
        name: unmatched.pop(normalised(name))
        for name in part.frame.columns
        if name not in wanted and normalised(name) in unmatched
    }
    frame = part.frame.rename(respelled)
    lacking = [name for name in wanted if name not in frame.columns]
    added = [name for name in frame.columns if name not in wanted]
    if lacking or added:
        changes = [
            f"{verb} {listing(map(repr, names))}" for verb, names in (("lacks", lacking), ("adds", added)) if names
        ]
        raise InputError(
            f"The columns of {part.source} differ from those of {first.source}: it {' and '.join(changes)}."
        )
    return frame.select(frame[name] for name in wanted)


def _fits_float(piece: pl.Series) -> bool:
    """Return whether a column holds numbers that lose no digit as floating-point numbers."""
    if piece.dtype.is_float():
        return True
    return piece.dtype.is_numeric() and bool((piece.cast(pl.Float64).abs() < _EXACT_IN_FLOAT).all())


def _joined(pieces: list[pl.Series]) -> pl.Series:
    """Join the files' pieces of one column. Pieces of different types become numbers if they can, or else text."""
    if len(pieces) == 1:
        return pieces[0]
    kinds = {piece.dtype for piece in pieces}
    if len(kinds) == 1:
        return pl.concat(pieces)
    common = pl.Float64 if all(map(_fits_float, pieces)) else pl.String
    joined = pl.concat([piece.cast(common) for piece in pieces])
    return joined.cast(pl.Categorical) if all(isinstance(kind, pl.Enum | pl.Categorical) for kind in kinds) else joined


class Table:
    """The rows of one or more files with the same columns, one file after the other."""

    def __init__(self, parts: Sequence[FileRows], name: str) -> None:
        self.name = name
        self.sources = [part.source for part in parts]
        self.sizes = np.array([part.frame.height for part in parts], np.int64)
        self.height = int(self.sizes.sum())
        if not self.height:
            raise NoRowsError(f"{listing(self.sources)} holds no rows.")
        self.notes = [note for part in parts for note in part.notes]
        self.commas = all(part.commas for part in parts)
        self.parts = parts
        self._stand_in: Callable[[int], str] | None = None
        self._frames = [aligned(part, parts[0]) for part in parts]
        self._header = parts[0].header or tuple(parts[0].frame.columns)
        self.columns = {column: _joined(self.pieces(column)) for column in self._frames[0].columns}
        # For each name that several columns share, a file in which they do. Such a column cannot be used.
        self.repeated = {
            self.lookup(column) or column: part.source
            for part in parts
            if len(part.header) > part.frame.width
            for column in part.frame.columns
            if part.header.count(column) > 1
        }

    def pieces(self, column: str) -> list[pl.Series]:
        """Return each file's piece of a column, in the type that it had there."""
        return [frame[column] for frame in self._frames]

    def where(self, row: int) -> str:
        """Name a row's file and line, for a message."""
        if self._stand_in:
            return self._stand_in(row)
        bounds = bounds_of(self.sizes)
        part = int(np.searchsorted(bounds, row, side="right")) - 1
        within = row - bounds[part]
        lines = self.parts[part].lines
        return self.parts[part].place_of(within if lines is None else lines[within])

    def with_stand_in(self, column: pl.Series, where: Callable[[int], str]) -> "Table":
        """Return the table with other values in one column, whose rows ``where`` names. The notes stay shared."""
        table = copy.copy(self)
        table.columns = self.columns | {column.name: column}
        table._stand_in = where
        return table

    def lookup(self, column: str | int) -> str | None:
        """Return the column of this name, in any letter case, or else the one at this position, or else None."""
        if isinstance(column, str):
            if column in self.columns:
                return column
            alike = [name for name in self.columns if normalised(name) == normalised(column)]
            if len(alike) == 1:
                return alike[0]
            if not _POSITION.fullmatch(column.strip()):
                return None
        position = int(column)
        return self._header[position] if -len(self._header) <= position < len(self._header) else None

    def find(self, column: str | int, option: str) -> str:
        """Return what `lookup` does, but raise an error that names the option if there is no such column."""
        name = self.lookup(column)
        if name is not None:
            return name
        if _POSITION.fullmatch(str(column)):
            raise InputError(f"{option} {column}: positions run from 0 to {len(self._header) - 1}, or back from -1.")
        error = unknown("column", str(column), self.columns)
        headless = self._header[0] == "column_0"
        hint = " No header was found: give a position, such as -1, or pass --header." if headless else ""
        raise InputError(f"{option}: {error}{hint}")
