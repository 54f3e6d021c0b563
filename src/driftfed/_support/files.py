"""Writing files so that a crash at any moment leaves either the old ones or the new."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from driftfed._support.codec import LazyFile
from driftfed.errors import InputError, warn

Place = str | os.PathLike[str]
Contents = Mapping[str, bytes | LazyFile]  # by each file's path in its folder

LOCK = ".lock"
STAGED = ".staged"  # This subfolder holds files that are still being written.
COMMITTED = ".committed"  # It takes this name once they are complete, until they are moved into place.
_PROBE = ".probe"  # This empty file tests whether others could be moved into a subfolder.


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure of the file system into a plain message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror or error}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Give a file to write, which then replaces this one atomically."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with explained(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """Replace one file atomically."""
    with replacing(path) as file:
        file.write(content)


def write_together(folder: Path, files: Contents) -> None:
    """Replace several files of a locked folder, all or none.

    They are written aside, and one rename commits them, so an error means that nothing has changed. If moving them
    into place is cut short, `current` still finds them, and the next `locked` finishes the move.
    """
    with explained(folder):
        try:
            for name, content in files.items():
                _stage(folder / STAGED / name, content)
            _check_targets(folder, files)
            (folder / STAGED).rename(folder / COMMITTED)
        finally:
            shutil.rmtree(folder / STAGED, ignore_errors=True)
    try:
        _settle(folder)
    except OSError as error:
        note = (
            f"Everything is saved, but some files are still in {folder / COMMITTED}: {error.strerror or error}. "
            "The next command that writes to the folder moves them into place."
        )
        warn(note)


def _stage(path: Path, content: bytes | LazyFile) -> None:
    """Write a file, and wait until it has reached the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, LazyFile):
        content.write(path)
    else:
        path.write_bytes(content)
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _check_targets(folder: Path, names: Iterable[str]) -> None:
    """Refuse staged files that could not be moved into place."""
    targets = [folder / name for name in names]
    subfolders = {target.parent for target in targets} - {folder}
    for subfolder in sorted(filter(os.path.lexists, subfolders)):
        with explained(subfolder):
            probe = folder / STAGED / _PROBE
            probe.touch()
            probe.replace(subfolder / _PROBE).unlink()
    for target in targets:
        if target.is_dir():
            raise InputError(f"Cannot write to {target}: it is a folder.")


def contents(folder: Path) -> list[str]:
    """Return the names in a folder that could be lost if it were written to."""
    if not folder.is_dir():
        return []
    return sorted(path.name for path in folder.iterdir() if path.name not in (LOCK, STAGED, ".DS_Store"))


def current(folder: Path, name: str) -> Path:
    """Return the path of the newest committed version of a file."""
    committed = folder / COMMITTED / name
    return committed if committed.exists() else folder / name


def _settle(folder: Path) -> None:
    """Move the committed files into place, and discard any that were only staged."""
    committed = folder / COMMITTED
    for path in sorted(path for path in committed.rglob("*") if path.is_file()):
        target = folder / path.relative_to(committed)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
    for leftover in (committed, folder / STAGED):
        shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from writing to this folder, which is made if need be."""
    lock = FileLock(folder / LOCK, timeout=0)
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another process is writing to {folder}. Wait for it, or choose another --out.") from None
    try:
        with explained(folder):
            _settle(folder)
        yield
    finally:
        lock.release()
