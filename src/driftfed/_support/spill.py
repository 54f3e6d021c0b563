"""Frames that are kept on disk, and sorting more rows than fit into memory."""

import io
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

import polars as pl

from driftfed.errors import InputError

_BLOCK_ROWS = 2048  # A merge holds about one such block of each sorted run.
_RUN_BATCHES = 2  # so many batches' worth of rows are sorted in memory at once


def _as_bytes(frame: pl.DataFrame) -> memoryview:
    """Return a frame in Arrow's file format. The oldest level writes only the text that the rows use."""
    buffer = io.BytesIO()
    frame.write_ipc(buffer, compat_level=pl.CompatLevel.oldest())
    return buffer.getbuffer()


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """Return a copy of some rows that does not keep the text of the frame that they were taken from alive."""
    return pl.read_ipc(bytes(_as_bytes(frame))).cast(frame.schema)


class ScratchFile:
    """Pieces of bytes in a temporary file. It has no name, so the system removes it however the process ends."""

    def __init__(self) -> None:
        self._bounds = [0]
        self._lock = threading.Lock()
        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def append(self, content: bytes | memoryview) -> None:
        """Add a piece."""
        rest = memoryview(content)
        with self._lock:
            try:
                self._file.seek(self._bounds[-1])
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                raise _no_room(error) from None
            self._bounds.append(self._file.tell())

    def read(self, position: int) -> bytes:
        """Return the piece at this position."""
        position = range(len(self))[position]
        start, stop = self._bounds[position : position + 2]
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)

    def __reduce__(self) -> NoReturn:
        raise TypeError("the table is large, and is kept in this process's temporary files")


def _no_room(error: OSError) -> InputError:
    return InputError(
        f"A large table needs temporary files, and they cannot be written in {tempfile.gettempdir()}: "
        f"{error.strerror or error}. Make room there, or set TMPDIR to a folder on another disk."
    )


class Spill(Sequence[pl.DataFrame]):
    """A list of frames on disk, which can only grow."""

    def __init__(self) -> None:
        self._file = ScratchFile()

    def __len__(self) -> int:
        return len(self._file)

    def __getitem__(self, position: Any) -> Any:
        return pl.read_ipc(self._file.read(position))

    def append(self, frame: pl.DataFrame) -> None:
        """Add a frame."""
        self._file.append(_as_bytes(frame))


def in_batches(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Join frames until each has at least so many rows, but for the last."""
    waiting = []
    height = 0
    for frame in frames:
        waiting.append(frame)
        height += frame.height
        if height >= rows:
            yield pl.concat(waiting, rechunk=True)
            waiting = []
            height = 0
    if height:
        yield pl.concat(waiting, rechunk=True)


def sorted_on_disk(frames: Iterable[pl.DataFrame], by: Sequence[str], batch_rows: int) -> Iterator[pl.DataFrame]:
    """Yield the rows in order, about so many at a time. The last column in ``by`` must tell all rows apart.

    This is an external merge sort. The blocks of the sorted runs are read in the order of their first rows, so all
    rows before the first of the block that was read last are final.

    >>> frames = [pl.DataFrame({"n": [4, 1]}), pl.DataFrame({"n": [3, 2]})]
    >>> pl.concat(sorted_on_disk(frames, ["n"], batch_rows=1))["n"].to_list()
    [1, 2, 3, 4]
    """
    blocks = Spill()
    first_rows = []
    block_rows = min(_BLOCK_ROWS, batch_rows)
    for run in in_batches(frames, _RUN_BATCHES * batch_rows):
        run = run.sort(by)
        first_rows.append(run.select(by).gather_every(block_rows))
        for block in run.iter_slices(block_rows):
            blocks.append(block)
        del run, block
    if not first_rows:
        return

    order = pl.concat(first_rows).with_row_index("block").sort(by)
    held: list[pl.DataFrame] = []
    for some in order.iter_slices(batch_rows // block_rows):
        rows = pl.concat([*held, *(blocks[block] for block in some["block"])], rechunk=True).sort(by)
        final = rows[by[-1]].index_of(some[by[-1]][-1])
        held = [detached(rows[final:])]
        yield rows[:final]
    yield held[0]
