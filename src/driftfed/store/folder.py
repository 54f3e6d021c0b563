"""The run folder. ``docs/run-folder.md`` describes its format."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import polars as pl

from driftfed._support import files
from driftfed.engine.record import TABLES
from driftfed.errors import InputError, listing
from driftfed.store.manifest import Manifest
from driftfed.store.outcome import MEMORY, TAIL, Outcome, closed_file, state_file

MANIFEST, PROGRESS = "run.json", "progress"
_RUN = "strategy-*-seed-*.safetensors"


def _json(manifest: Manifest) -> bytes:
    return manifest.model_dump_json(indent=1).encode() + b"\n"


def _is_finished(folder: Path) -> bool:
    return files.current(folder, MANIFEST).is_file()


def _is_begun(folder: Path) -> bool:
    return (folder / PROGRESS / MANIFEST).is_file()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _manifest(path: Path) -> Manifest:
    return Manifest.parse(_read(path), str(path))


def check_free(folder: Path, overwrite: bool = False, resume: bool = False) -> None:
    """Refuse a folder whose contents would be lost. Not even ``overwrite`` replaces what is not a run."""
    if overwrite and resume:
        raise InputError("Give --resume or --overwrite, not both.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. --out names a folder.")
    if _is_finished(folder) or _is_begun(folder):
        if _is_finished(folder):
            _manifest(files.current(folder, MANIFEST))
        if not (overwrite or resume):
            kind = "an unfinished run. Pass --resume to go on with it," if _is_begun(folder) else "a run."
            verb = "" if _is_begun(folder) else " Pass"
            raise InputError(f"{folder} already holds {kind}{verb} --overwrite to replace it, or choose another --out.")
    elif (found := files.contents(folder)) and not (found == [PROGRESS] and not any(folder.glob(f"{PROGRESS}/[!.]*"))):
        raise InputError(f"{folder} is not a run folder, and holds {listing(found, 4)}. Choose an empty or new --out.")


@contextmanager
def claimed(folder: Path, manifest: Manifest, overwrite: bool, resume: bool) -> Iterator[Path | None]:
    """Hold the folder for these runs. Give the place for their checkpoints, or None if they are all done.

    A finished run that is to be overwritten stays whole until `save` replaces it.
    """
    check_free(folder, overwrite, resume)
    progress, is_new = folder / PROGRESS, not folder.exists()
    with files.locked(folder):
        check_free(folder, overwrite, resume)
        resuming = resume and (_is_begun(folder) or _is_finished(folder))
        if resuming:
            before = _manifest((progress if _is_begun(folder) else folder) / MANIFEST)
            if changed := list(manifest.differences(before)):
                raise InputError(f"The run in {folder} cannot be resumed, because these changed: {'; '.join(changed)}.")
        else:
            _clear(progress)
            files.write_file(progress / MANIFEST, _json(manifest))
        try:
            yield progress if _is_begun(folder) else None
        except Exception:
            if not resuming and not any(progress.glob("*.safetensors")):  # there is nothing to resume
                _clear(progress)
                if is_new and not files.contents(folder):
                    shutil.rmtree(folder, ignore_errors=True)
            raise


def _clear(progress: Path) -> None:
    """Checkpoints go before their manifest, so that none is ever found without it."""
    for path in [*progress.glob("*.safetensors"), *progress.glob(".*.partial"), progress / MANIFEST]:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        progress.rmdir()


def save(folder: Path, outcome: Outcome, private: bool = True) -> None:
    """Write the outcome to a folder that is `claimed`, with or without the clients' memories."""
    made = {name: make() for name, make in outcome.blobs.items() if private or not name.startswith("private/")}
    for name, table in outcome.tables.items():
        table.write_parquet(buffer := io.BytesIO())
        made[f"{name}.parquet"] = buffer.getvalue()
    files.write_together(folder, made | {MANIFEST: _json(outcome.manifest)})
    for path in [*folder.glob(f"states/{_RUN}"), *folder.glob(f"private/{_RUN}"), folder / MEMORY, folder / TAIL]:
        if path.relative_to(folder).as_posix() not in made:  # left by a run that was overwritten
            path.unlink(missing_ok=True)
    _clear(folder / PROGRESS)


def _table(path: Path, name: str) -> pl.DataFrame:
    try:
        table = pl.read_parquet(io.BytesIO(_read(path)))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if lacking := [column for column, kind in TABLES[name].items() if table.schema.get(column) != kind]:
        raise InputError(f"{path} is damaged: it lacks {listing(lacking)}.")
    return table


def load(folder: Path) -> Outcome:
    """Open a run folder. This runs no code that the folder names."""
    if not _is_finished(folder):
        hint = (
            "an unfinished run. Repeat its command with --resume"
            if _is_begun(folder)
            else f"no {MANIFEST}, so it is not a run folder"
        )
        raise InputError(f"{folder} holds {hint}." if folder.is_dir() else f"There is no folder {folder}.")
    manifest = _manifest(files.current(folder, MANIFEST))
    tables = {name: _table(files.current(folder, f"{name}.parquet"), name) for name in TABLES}
    runs = [(position, seed) for position in range(len(manifest.strategies)) for seed in manifest.seeds]
    names = [state_file(*run) for run in runs]
    if all(files.current(folder, name).exists() for name in (MEMORY, TAIL)):
        names += [MEMORY, TAIL, *(closed_file(*run) for run in runs)]
    return Outcome(manifest, tables, {name: partial(_read_current, folder, name) for name in names})


def _read_current(folder: Path, name: str) -> bytes:
    return _read(files.current(folder, name))
