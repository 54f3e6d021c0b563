"""A table that is too large to hold: a sample of its rows, and all of them a chunk at a time."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from driftfed._support.activity import report_activity
from driftfed._support.arrays import Ints
from driftfed._support.randomness import mixed
from driftfed._support.spill import Spill, detached
from driftfed.errors import InputError, listing
from driftfed.streams.readers import chunks
from driftfed.streams.readers.files import FileSource, file_versions, table_name
from driftfed.streams.readers.table import FileRows, Table, aligned

SAMPLE_CHUNKS = 2  # The sample has at most about as many rows as so many chunks,
_FIRST_ROWS = 5000  # and also the table's first rows,
_FIRST_ROWS_OF_FILE = 200  # and each file's.
_CONTEXT_ROWS = 500


class Chunk(NamedTuple):
    """Some rows of one file, as a table of their own.

    Before them come rows from all over the file. So whatever the file as a whole settles, such as the order of day and
    month, is settled alike in every chunk.
    """

    table: Table
    context: int  # how many rows come before its own
    file: int  # the position of its file among the table's
    first_row: int  # the position of its first own row in the whole table


class _Sampled(NamedTuple):
    """The rows of one chunk that are in the sample."""

    file: int
    rows: FileRows
    priorities: Ints  # A row stays in the sample for as long as this is below the limit.

    def below(self, limit: int) -> "_Sampled":
        kept = np.flatnonzero(self.priorities < limit)
        return _Sampled(self.file, _taken(self.rows, kept), self.priorities[kept])


def _taken(rows: FileRows, positions: Ints) -> FileRows:
    assert rows.lines is not None
    return replace(rows, frame=detached(rows.frame[positions]), lines=rows.lines[positions])


def _joined(parts: Sequence[FileRows]) -> FileRows:
    """Put rows of one file one below the other."""
    frame = pl.concat([part.frame for part in parts], how="vertical_relaxed", rechunk=True)
    lines = np.concatenate([np.asarray(part.lines) for part in parts])
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    return replace(parts[0], frame=frame, lines=lines, notes=notes)


class LargeTable:
    """The rows of one or more files with the same columns. Building it reads them once, and draws the sample."""

    def __init__(self, sources: Sequence[FileSource], header: bool | None, label: str, encoding: str | None) -> None:
        self.name = table_name([source.path for source in sources])
        self.height = 0
        self.file_starts: list[int] = []  # the position of each file's first row
        self._sources = sources
        self._reading = (header, label, encoding)
        self._versions = self._present_versions()
        self._chunk_starts: list[int] = []
        self._lines = Spill()  # of each chunk's rows
        self._sampled: list[_Sampled] = []
        self._draw_sample()

    def sample(self) -> Table:
        """Return the sample, with the notes on reading all the files."""
        return Table(self._sampled_files(), self.name)

    def add_to_sample(self, chunk: Chunk, rows: Ints) -> None:
        """Add some of a chunk's own rows to the sample, given their positions in its table."""
        added = _Sampled(chunk.file, _taken(chunk.table.parts[0], rows), np.zeros_like(rows))
        self._sampled = sorted([*self._sampled, added], key=lambda sampled: sampled.file)

    def chunks(self, activity: str) -> Iterator[Chunk]:
        """Read the files again, and yield all rows. Progress is reported as this activity."""
        files = self._sampled_files()
        first_row = 0
        for file, rows in self._read():
            if rows.frame.is_empty():
                continue
            report_activity(f"{activity} {self.name}: {first_row / self.height:.0%}")
            height = files[file].frame.height
            context = _taken(files[file], np.unique(np.linspace(0, height - 1, _CONTEXT_ROWS).astype(np.int64)))
            both = _joined([context, rows])
            table = Table([replace(both, frame=aligned(both, files[0]), notes=())], self.name)
            yield Chunk(table, context.frame.height, file, first_row)
            first_row += rows.frame.height
        if self._present_versions() != self._versions:
            raise InputError(
                f"{listing((source.path for source in self._sources), 3)} changed while it was being read."
            )

    def where(self, row: int) -> str:
        """Name a row's file and line, for a message."""
        chunk = bisect.bisect_right(self._chunk_starts, row) - 1
        line = self._lines[chunk].item(row - self._chunk_starts[chunk], 0)
        file = bisect.bisect_right(self.file_starts, row) - 1
        return next(sampled.rows for sampled in self._sampled if sampled.file == file).place_of(line)

    def _present_versions(self) -> list[object]:
        return [file_versions(source.path) for source in self._sources]

    def _read(self) -> Iterator[tuple[int, FileRows]]:
        """Yield every chunk with the position of its file. An archive or a workbook counts as the files inside it."""
        read = (chunks.read_chunks(path, sheet, *self._reading) for path, sheet in self._sources)
        by_file = itertools.groupby(itertools.chain.from_iterable(read), key=lambda rows: rows.source)
        for file, (_, of_file) in enumerate(by_file):
            for rows in of_file:
                yield file, rows

    def _draw_sample(self) -> None:
        """Keep the rows of the lowest random priorities, and halve the limit whenever they get too many."""
        limit = 2**62
        for file, rows in self._read():
            report_activity(f"Reading {rows.source}: {self.height:,} rows so far")
            if file == len(self.file_starts):
                self.file_starts.append(self.height)
            positions = self.height + np.arange(rows.frame.height)
            priorities = (mixed(positions.astype(np.uint64), 0) >> np.uint64(2)).astype(np.int64)
            priorities[(positions < _FIRST_ROWS) | (positions < self.file_starts[-1] + _FIRST_ROWS_OF_FILE)] = 0
            self._sampled.append(_Sampled(file, rows, priorities).below(limit))
            self._chunk_starts.append(self.height)
            self._lines.append(pl.DataFrame({"line": rows.lines}))
            self.height += rows.frame.height

            most_rows = SAMPLE_CHUNKS * chunks.chunk_rows(rows.frame.width)
            while sum(np.count_nonzero(sampled.priorities) for sampled in self._sampled) > most_rows:
                limit //= 2
                self._sampled = [sampled.below(limit) for sampled in self._sampled]

    def _sampled_files(self) -> list[FileRows]:
        by_file = itertools.groupby(self._sampled, key=lambda sampled: sampled.file)
        return [_joined([sampled.rows for sampled in of_file]) for _, of_file in by_file]
