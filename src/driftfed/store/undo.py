"""The version of a run that its last update replaced. It is one file, committed with that update."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from driftfed._support import files
from driftfed._support.codec import LazyFile, decode, required
from driftfed.store.claims import MANIFEST, read_file
from driftfed.store.outcome import Outcome
from driftfed.store.state_files import UNDO

Version = Mapping[str, bytes]  # by each file's path in the run folder


def present_version(folder: Path, stored: Outcome, report: Iterable[str]) -> Version:
    """Return the files of the run that is stored in a locked folder, with those of its report that are there."""
    names = [MANIFEST, *stored.state_files, *(f"{table}.parquet" for table in stored.tables), *report]
    return {name: read_file(folder / name) for name in names if (folder / name).is_file()}


def undo_file(previous: Callable[[], Version], successor: Outcome) -> files.Contents:
    """Return the file that keeps the previous version beside its successor. It is read only as that is written."""

    def content() -> dict[str, Any]:
        arrays = {name: np.frombuffer(file, np.uint8) for name, file in previous().items()}
        return {"successor": successor.manifest.stream.fingerprint, "files": arrays}

    return {UNDO: LazyFile(content)}


def previous_version(folder: Path, stored: Outcome) -> Version | None:
    """Return the files that the stored run's last update replaced, or None if they are not kept."""
    path = files.current(folder, UNDO)
    if not path.is_file():
        return None
    kept = decode(read_file(path), str(path))
    if required(kept, "successor") != stored.manifest.stream.fingerprint:  # a crash left it behind
        return None
    contents = {name: array.tobytes() for name, array in required(kept, "files").items()}
    # A folder may come from anyone, so its paths must stay inside it.
    is_inside = all(folder.resolve() in (folder / name).resolve().parents for name in contents)
    return contents if is_inside else None
