"""Importing the user's own code, which is named as ``module:Name`` or ``path/file.py:Name``."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from driftfed.errors import InputError, unknown

_is_forbidden = ContextVar("is_forbidden", default=False)
_added_folders = ContextVar[list[str] | None]("added_folders", default=None)


class ForbiddenCodeError(InputError):
    """Something names the user's code where none may run."""


class MissingModuleError(InputError):
    """There is no module of the given name."""


@contextmanager
def user_code_forbidden() -> Iterator[None]:
    """Make `import_named` refuse. What a run folder names is built inside this, so that it can run no code."""
    token = _is_forbidden.set(True)
    try:
        yield
    finally:
        _is_forbidden.reset(token)


@contextmanager
def temporary_search_path() -> Iterator[None]:
    """Take the folders that are added to ``sys.path`` inside this out of it again.

    They stay for a whole call of the API, since the user's module may import its neighbours late, and worker processes
    inherit the path.
    """
    added: list[str] = []
    token = _added_folders.set(added)
    try:
        yield
    finally:
        _added_folders.reset(token)
        for folder in added:
            with suppress(ValueError):
                sys.path.remove(folder)


def search_in(folder: Path) -> None:
    """Seek modules and ``file.py`` in this folder too, until the enclosing `temporary_search_path` ends."""
    name = str(folder.resolve())
    if name in sys.path:
        return
    sys.path.append(name)
    if (added := _added_folders.get()) is not None:
        added.append(name)


def _find_file(source: str, reference: str) -> Path:
    for folder in (os.curdir, *sys.path):
        if Path(folder, source).is_file():
            return Path(folder, source).resolve()
    raise InputError(f"{reference} cannot be imported: there is no file {Path(source).resolve()}.")


def import_named(reference: str) -> Any:
    """Import ``module:Name`` or ``path/file.py:Name``. Modules are also sought in the working folder."""
    if _is_forbidden.get():
        raise ForbiddenCodeError(f"{reference} is your own code, which a run folder may not start.")
    source, _, name = reference.rpartition(":")
    file = _find_file(source, reference) if source.endswith(".py") else None
    module_name = file.stem if file else source
    search_in(file.parent if file else Path.cwd())
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError, TypeError) as error:
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == module_name
        raise (MissingModuleError if is_missing else InputError)(f"{reference} cannot be imported: {error}.") from None
    if file and Path(module.__file__ or "").resolve() != file:
        raise InputError(f"{source} is hidden by another module named {module_name!r}. Rename it.")
    if not hasattr(module, name):
        raise unknown(f"name in {source}", name, (public for public in vars(module) if not public.startswith("_")))
    return getattr(module, name)
