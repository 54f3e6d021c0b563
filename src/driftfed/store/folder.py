"""Saving and loading a run folder. ``docs/run-folder.md`` describes its format."""

import io
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import polars as pl

from driftfed._support import files
from driftfed._support.codec import LazyFile
from driftfed._support.table_names import CONFIDENCE, HORIZONS, LAST, by_span, of_pooled
from driftfed.engine.record import Columns
from driftfed.errors import InputError, listing
from driftfed.store.claims import MANIFEST, PROGRESS, clear_progress, is_begun, is_finished, read_file
from driftfed.store.manifest import Manifest
from driftfed.store.monitoring_tables import ESTIMATES, INPUTS
from driftfed.store.outcome import Outcome, optionally_stored_columns, stored_columns
from driftfed.store.state_files import (
    APPEND_STATE,
    INPUT_HISTORY,
    MEMORY,
    PRIVATE,
    PRIVATE_PAGE,
    UNDO,
    excerpt_file,
    last_state_file,
    origin_file,
)
from driftfed.tasks import task_of

_OPTIONAL_TABLES = (LAST, HORIZONS, CONFIDENCE, INPUTS, ESTIMATES, by_span("*"), of_pooled("*"))
# One run may have these files and the next may not, so those that an overwritten run leaves are deleted.
_OPTIONAL_FILES = (
    "states/strategy-*-seed-*.safetensors",
    f"{PRIVATE}/strategy-*-seed-*.safetensors",
    MEMORY,
    APPEND_STATE,
    UNDO,
    PRIVATE_PAGE,
    INPUT_HISTORY,
    *(f"{table}.parquet" for table in _OPTIONAL_TABLES),
)
_OWN_FOLDERS = ("tables", PROGRESS)
_TABLES = ("scores", "labels", "confusion", "bins", "costs", "events", "alarms", "changes", *_OPTIONAL_TABLES)
_LOAD_ATTEMPTS = 5


def save(folder: Path, outcome: Outcome, private: bool = True, others: files.Contents | None = None) -> None:
    """Write an outcome, with other files such as its report, to a locked folder: all of them, or none.

    Without ``private``, the clients' memories are left out.
    """
    contents = dict(others or {})
    for name, make in outcome.state_files.items():
        if private or not name.startswith(f"{PRIVATE}/"):
            contents[name] = make if isinstance(make, LazyFile) else make()
    for name, table in outcome.tables.items():
        buffer = io.BytesIO()
        table.write_parquet(buffer)
        contents[f"{name}.parquet"] = buffer.getvalue()
    contents[MANIFEST] = outcome.manifest.as_json()
    replace_run(folder, contents)


def replace_run(folder: Path, contents: files.Contents) -> None:
    """Commit the files of a run to a locked folder, and delete those that only the run before it had."""
    files.write_together(folder, contents)
    for pattern in _OPTIONAL_FILES:
        for path in folder.glob(pattern):
            if path.relative_to(folder).as_posix() not in contents:
                path.unlink(missing_ok=True)
    clear_progress(folder)


def is_own_path(folder: Path, path: Path) -> bool:
    """Return whether a run in this folder may need this path, for itself or for one of its tables."""
    folder = folder.resolve()
    path = path.resolve()
    if not path.is_relative_to(folder) or path == folder:
        return folder.is_relative_to(path)
    first, *_ = path.relative_to(folder).parts
    return first in _OWN_FOLDERS or any(fnmatch(first, f"{table}.parquet") for table in _TABLES)


def check_finished(folder: Path) -> None:
    """Refuse anything but a folder that holds a finished run."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    if is_finished(folder):
        return
    if is_begun(folder):
        raise InputError(f"{folder} holds an unfinished run. Repeat its command with --resume.")
    if any((folder / settings).exists() for settings in ("server.toml", "site.toml")):
        raise InputError(f"{folder} holds no {MANIFEST} yet. The first driftfed server update writes it.")
    raise InputError(f"{folder} holds no {MANIFEST}, so it is not a run folder.")


def load(folder: Path) -> Outcome:
    """Open a run folder. This runs no code that the folder names, and never mixes two versions of the run."""
    check_finished(folder)
    for _ in range(_LOAD_ATTEMPTS):
        version = _read(folder, MANIFEST)
        outcome = _load_version(folder, version)
        if _read(folder, MANIFEST) == version:
            return outcome
    raise InputError(f"{folder} keeps changing while it is read. Try again when its updates have ended.")


def _load_version(folder: Path, version: bytes) -> Outcome:
    """Read the run whose ``run.json`` has this content. Only the private files are left until they are needed."""
    manifest = Manifest.parse(version, str(folder / MANIFEST))
    columns = stored_columns(task_of(manifest.stream))
    for name, of_table in optionally_stored_columns(task_of(manifest.stream)).items():
        if files.current(folder, f"{name}.parquet").exists():
            columns[name] = of_table
    tables = {name: _read_table(folder, f"{name}.parquet", columns[name]) for name in columns}
    runs = [(position, seed) for position in range(len(manifest.strategies)) for seed in manifest.seeds]
    state_files = {last_state_file(*run): _read_now(folder, last_state_file(*run)) for run in runs}
    if all(files.current(folder, name).exists() for name in (MEMORY, APPEND_STATE)):
        for name in (MEMORY, APPEND_STATE, *(origin_file(*run) for run in runs)):
            state_files[name] = partial(_read_if_unchanged, folder, name, version)
    elif manifest.stream.table and manifest.stream.table.site and manifest.stream.forecasting:
        state_files[APPEND_STATE] = partial(_read_if_unchanged, folder, APPEND_STATE, version)
    if files.current(folder, INPUT_HISTORY).exists():
        state_files[INPUT_HISTORY] = partial(_read_if_unchanged, folder, INPUT_HISTORY, version)
    for name in (excerpt_file(*run) for run in runs):
        if files.current(folder, name).exists():
            state_files[name] = _read_now(folder, name)
    return Outcome(manifest, tables, state_files)


def _read(folder: Path, name: str) -> bytes:
    path = files.current(folder, name)
    try:
        return read_file(path)
    except InputError:  # a writer may have just moved it into place
        return read_file(files.current(folder, name))


def _read_now(folder: Path, name: str) -> Callable[[], bytes]:
    """Read a state file, and return the function that gives it. The lack of one is an error only if it is needed."""
    if not files.current(folder, name).exists():
        return partial(_read, folder, name)
    content = _read(folder, name)
    return partial(bytes, content)


def _read_if_unchanged(folder: Path, name: str, version: bytes) -> bytes:
    content = _read(folder, name)
    if _read(folder, MANIFEST) != version:
        raise InputError(f"{folder} has been updated since it was loaded. Load it again.")
    return content


def _read_table(folder: Path, name: str, columns: Columns) -> pl.DataFrame:
    try:
        table = pl.read_parquet(io.BytesIO(_read(folder, name)))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{folder / name} is damaged: {error}") from None
    if lacking := [column for column, kind in columns.items() if table.schema.get(column) != kind]:
        raise InputError(f"{folder / name} is damaged: it lacks {listing(lacking)}.")
    return table
