"""Writing a table as Parquet, or as CSV that is safe to open in a spreadsheet."""

import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from driftfed._support.files import replacing
from driftfed._support.spill import Spill
from driftfed._support.spreadsheets import as_csv, guarded_columns
from driftfed.errors import listing, warn


def write_table(path: Path, parts: Iterable[pl.DataFrame]) -> None:
    """Write the rows of some frames in the format that the path's ending names.

    Several frames wait in a temporary file until all have come, so a failure on the way leaves nothing behind.
    """
    parts = iter(parts)
    frames: list[pl.DataFrame] | Spill = list(itertools.islice(parts, 2))
    if len(frames) > 1:
        first_frames, frames = frames, Spill()
        for frame in itertools.chain(first_frames, parts):
            frames.append(frame)
    with replacing(path) as file:
        if path.suffix.lower() == ".parquet":
            _write_parquet(file, frames)
        else:
            _write_csv(file, frames)


def _write_parquet(file: IO[bytes], frames: list[pl.DataFrame] | Spill) -> None:
    if len(frames) == 1:
        buffer = io.BytesIO()
        frames[0].write_parquet(buffer)
        file.write(buffer.getbuffer())
        return
    # Files of different formats may give one column different types.
    schema = pl.concat([frame.clear() for frame in frames], how="vertical_relaxed").schema

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        return (frame.cast(schema) for frame in frames)

    try:
        register_io_source(source, schema=schema).sink_parquet(file)
    except pl.exceptions.ComputeError as error:  # Polars wraps the system's error.
        raise OSError(str(error)) from None


def _write_csv(file: IO[bytes], frames: Iterable[pl.DataFrame]) -> None:
    guarded: dict[str, None] = {}
    for position, frame in enumerate(frames):
        guarded |= dict.fromkeys(guarded_columns(frame))
        file.write(as_csv(frame, header=not position))
    if guarded:
        note = (
            f"In {listing(map(repr, guarded))}, text that starts like a formula has been given an apostrophe, so "
            "it no longer equals the input's. Write a .parquet file to keep it as it is."
        )
        warn(note)
