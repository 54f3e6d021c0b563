"""Rows as they were read, before any column is given a meaning."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints, bounds_of
from driftfed._support.names import normalised
from driftfed.errors import InputError, listing, unknown


@dataclass(frozen=True)
class Part:
    """The rows of one file or frame. Delimited text gives text columns; other sources keep their types."""

    source: str
    frame: pl.DataFrame
    lines: Ints | None = None  # each row's line in the file, where it has lines
    notes: tuple[str, ...] = ()
    commas: bool = False  # whether they part its fields, so that a number is unlikely to hold one


def check_names(source: str, names: Sequence[str]) -> None:
    """Refuse columns that cannot be told apart."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{source} has more than one column named {repeated[0]!r}. Rename one.")


def _aligned(part: Part, first: Part) -> pl.DataFrame:
    """The part with the first one's columns, in their order and spelling."""
    wanted, frame = first.frame.columns, part.frame
    spelling = {normalised(name): name for name in wanted if name not in frame.columns}
    frame = frame.rename(
        {c: spelling.pop(normalised(c)) for c in frame.columns if c not in wanted and normalised(c) in spelling}
    )
    if set(frame.columns) != set(wanted):
        lacks, adds = ([c for c in wanted if c not in frame.columns], [c for c in frame.columns if c not in wanted])
        changes = [f"{verb} {listing(map(repr, c))}" for verb, c in (("lacks", lacks), ("adds", adds)) if c]
        raise InputError(
            f"The columns of {part.source} differ from those of {first.source}: it {' and '.join(changes)}."
        )
    return frame.select(frame[name] for name in wanted)


def _joined(pieces: list[pl.Series]) -> pl.Series:
    kinds = {piece.dtype for piece in pieces}
    if len(kinds) > 1:
        common = pl.Float64 if all(kind.is_numeric() for kind in kinds) else pl.String
        pieces = [piece.cast(common) for piece in pieces]
        if all(isinstance(kind, pl.Enum | pl.Categorical) for kind in kinds):
            return pl.concat(pieces).cast(pl.Categorical)
    return pl.concat(pieces)


class Table:
    """One or more parts with the same columns, one after the other."""

    def __init__(self, parts: Sequence[Part], name: str) -> None:
        self.name = name
        self.sources = [part.source for part in parts]
        self.sizes = np.array([part.frame.height for part in parts], np.int64)
        self.notes = [note for part in parts for note in part.notes]
        self.commas = all(part.commas for part in parts)
        self._lines = [part.lines for part in parts]
        if not self.sizes.sum():
            raise InputError(f"{listing(self.sources)} holds no rows.")
        frames = [_aligned(part, parts[0]) for part in parts]
        self.columns = {name: _joined([frame[name] for frame in frames]) for name in frames[0].columns}
        self.height = int(self.sizes.sum())

    def where(self, row: int) -> str:
        """Name a row's file and line, for a message."""
        bounds = bounds_of(self.sizes)
        part = int(np.searchsorted(bounds, row, side="right")) - 1
        within, lines = row - bounds[part], self._lines[part]
        return f"{self.sources[part]}, " + (f"row {within} (from 0)" if lines is None else f"line {lines[within]}")

    def lookup(self, column: str | int) -> str | None:
        """The column of this name, in any letter case, or else at this position."""
        names = list(self.columns)
        if isinstance(column, str):
            if column in self.columns:
                return column
            alike = [name for name in names if normalised(name) == normalised(column)]
            if len(alike) == 1:
                return alike[0]
            if not re.fullmatch(r"-?[0-9]+", column.strip()):
                return None
        return names[int(column)] if -len(names) <= int(column) < len(names) else None

    def find(self, column: str | int, option: str) -> str:
        """As `lookup`, with an error that names the option if there is no such column."""
        if (name := self.lookup(column)) is not None:
            return name
        if re.fullmatch(r"-?[0-9]+", str(column)):
            last = len(self.columns) - 1
            raise InputError(f"{option} {column}: positions run from 0 to {last}, or back from -1.")
        error = unknown("column", str(column), self.columns)
        headless = next(iter(self.columns)) == "column_0"
        hint = " No header was found: give a position, such as -1, or pass --header." if headless else ""
        raise InputError(f"{option}: {error}{hint}")
