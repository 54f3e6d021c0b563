"""Things that are named in text: ``NAME:key=value,...`` and ``module:Name``."""

import contextlib
import importlib
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftfed.errors import InputError, unknown

_WORDS = {"true": True, "false": False, "none": None, "all": None}
_REFERENCE = re.compile(r"((?:.+\.py|[\w.]+):[A-Za-z_]\w*)(?::(.*))?")


def _value(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split a spec into its name, which may be ``module:Name``, and its settings.

    >>> parse_spec("feddrift:delta=0.2,max-models=8"), parse_spec("mine:Strategy")
    (('feddrift', {'delta': 0.2, 'max_models': 8}), ('mine:Strategy', {}))
    """
    match = _REFERENCE.fullmatch(spec.strip())
    name, rest = (match[1], match[2] or "") if match else spec.strip().partition(":")[::2]
    settings: dict[str, Any] = {}
    for entry in filter(str.strip, rest.split(",")):
        key, equals, text = (part.strip() for part in entry.partition("="))
        key = key.replace("-", "_")
        if not (key and equals and text):
            raise InputError(f"In {spec!r}, write each setting as key=value, with commas between: {entry!r} is not.")
        if key in settings:
            raise InputError(f"In {spec!r}, {key!r} is set twice.")
        settings[key] = _value(text)
    return name, settings


def write_spec(name: str, settings: Mapping[str, Any]) -> str:
    """Undo `parse_spec`."""
    texts = (str(value).lower() if isinstance(value, bool | None) else value for value in settings.values())
    entries = ",".join(f"{key}={text}" for key, text in zip(settings, texts, strict=True))
    return f"{name}:{entries}" if entries else name


def seek_code_in(folder: Path) -> None:
    """From now on, seek modules and ``file.py`` in this folder too, as an experiment file's own."""
    if (name := str(folder.resolve())) not in sys.path:
        sys.path.append(name)


def import_named(reference: str) -> Any:
    """Import ``module:Name`` or ``path/file.py:Name``. Modules are also sought in the working folder."""
    source, _, name = reference.rpartition(":")
    if source.endswith(".py") and not Path(source).is_file():
        source = next((str(found) for place in sys.path if (found := Path(place, source)).is_file()), source)
    folder, module_name = (
        (str(Path(source).resolve().parent), Path(source).stem) if source.endswith(".py") else (os.getcwd(), source)
    )
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"{reference} cannot be imported: there is no file {Path(source).resolve()}.")
    if folder not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError, TypeError) as error:
        raise InputError(f"{reference} cannot be imported: {error}.") from None
    if source.endswith(".py") and Path(module.__file__ or "").resolve() != Path(source).resolve():
        raise InputError(f"{source} is hidden by another module named {module_name!r}. Rename it.")
    if not hasattr(module, name):
        raise unknown(f"name in {source}", name, (public for public in vars(module) if not public.startswith("_")))
    return getattr(module, name)
