"""From sources and options, given on the command line or in a TOML file, to the arguments of `compare`."""

import itertools
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from driftfed._support.specs import parse_spec, write_spec
from driftfed._support.user_code import search_in
from driftfed.errors import InputError, listing, unknown
from driftfed.options.images import ImageOptions
from driftfed.options.table import TableOptions
from driftfed.options.training import Training
from driftfed.scenarios import Scenario
from driftfed.scenarios.catalogue import CATALOGUE
from driftfed.scenarios.description import from_description
from driftfed.streams import Stream
from driftfed.streams.readers.files import decode

MAX_FILE_BYTES = 10_000_000
MAX_STRATEGIES = 1_000
_TABLE_KEYS = tuple(TableOptions.model_fields | ImageOptions.model_fields)
_KEYS: tuple[str, ...] = (
    "source",
    "scenario",
    "data",
    "strategies",
    "model",
    "seeds",
    "metric",
    "detector",
    "device",
    "out",
    "workers",
    "ray",
)
_KEYS += (*_TABLE_KEYS, *Training.model_fields)
_TEXT_KEYS = ("metric", "detector", "device", "out", "data")
# An option on the command line displaces the file's others of its group.
_RIVALS = (("client", "clients", "client_per_file"), ("local_steps", "epochs"))


def _expanded(entry: Any) -> list[str]:
    """A strategy's spec or, from a table with lists in it, one for each combination of settings.

    >>> _expanded({"name": "feddrift", "delta": [0.1, 0.2], "window": 1})
    ['feddrift:delta=0.1,window=1', 'feddrift:delta=0.2,window=1']
    """
    if isinstance(entry, str):
        return [entry]
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise InputError(
            f'Each of the strategies is a name, or a table such as {{name = "window", steps = [1, 2]}}, not {entry!r}.'
        )
    name, fixed = parse_spec(entry["name"])
    grid = {key: value if isinstance(value, list) else [value] for key, value in entry.items() if key != "name"}
    combinations = list(itertools.islice(itertools.product(*grid.values()), MAX_STRATEGIES + 1))
    if not 1 <= len(combinations) <= MAX_STRATEGIES:
        raise InputError(f"The grid for {name} must give 1 to {MAX_STRATEGIES:,} strategies.")
    return [write_spec(name, fixed | dict(zip(grid, values, strict=True))) for values in combinations]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the {MAX_FILE_BYTES // 10**6} MB that an experiment file may be.")
        return tomllib.loads(decode(str(path), path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def read_experiment(path: Path) -> dict[str, Any]:
    """The options in a TOML file. Its paths are relative to its own folder."""
    options: dict[str, Any] = {}
    for written, value in _read_toml(path).items():
        key = {"strategy": "strategies"}.get(written, written.replace("-", "_"))
        if key not in _KEYS:
            raise InputError(f"{path}: {unknown('setting', written, _KEYS)}")
        if key in options:
            raise InputError(f"{path} sets {key} twice.")
        if key in (*_TEXT_KEYS, "source") and not all(
            isinstance(v, str) for v in (_as_list(value) if key == "source" else [value])
        ):
            raise InputError(f"{path}: {key} must be text in quotes, not {value!r}.")
        if key in Training.model_fields and isinstance(value, list):
            raise InputError(f"{path}: {key} takes one value. Only a strategy's own settings can form a grid.")
        options[key] = value
    if not options.setdefault("source", []) and "scenario" not in options:
        raise InputError(f'{path} needs a source, as in source = "rain.csv" or source = "sea-2", or a [scenario].')

    search_in(path.parent)

    def beside(name: str) -> str:
        return str(path.parent / os.path.expanduser(name))

    options["source"] = [s if s.lower() in CATALOGUE else beside(s) for s in _as_list(options["source"])]
    options |= {key: beside(options[key]) for key in ("out", "data") if key in options}
    if "strategies" in options:
        specs = [spec for entry in _as_list(options["strategies"]) for spec in _expanded(entry)]
        options["strategies"] = specs
    return options


def _flags(keys: Iterable[str]) -> str:
    return listing(f"--{key.replace('_', '-')}" for key in keys)


def _refuse_table_options(name: str, table: Mapping[str, Any]) -> None:
    if table:
        raise InputError(f"{name} is a scenario, and these options are for tables: {_flags(table)}.")


def _for_images(options: Mapping[str, Any]) -> Mapping[str, Any]:
    if others := options.keys() - ImageOptions.model_fields.keys():
        raise InputError(f"These options are for tables, and not for a folder of images: {_flags(sorted(others))}.")
    return options


def _open_stream(sources: Sequence[str], table: Mapping[str, Any], data: str | None) -> Stream:
    name = sources[0]
    if len(sources) == 1 and not Path(name).is_file():
        if name.lower() in CATALOGUE:
            _refuse_table_options(name, table)
            return Scenario.named(name, data)
        if not table and not Path(name).exists():
            raise InputError(f"There is no file {name}. {unknown('scenario', name, CATALOGUE)}")
    if "label" not in table:
        from driftfed.streams.images.build import holds_images

        if len(sources) == 1 and holds_images(Path(name).expanduser()):
            return Stream.from_images(name, **_for_images(table))
        raise InputError("Say which column holds the classes, with --label COL.")
    if others := table.keys() - TableOptions.model_fields.keys():
        raise InputError(f"These options are for folders of images, and not for tables: {_flags(sorted(others))}.")
    return Stream.from_table(sources, **table)


def resolve(sources: Sequence[str], given: Mapping[str, Any]) -> tuple[Stream, dict[str, Any]]:
    """Open the stream, and return it with the remaining options. Those given override a file's."""
    options: dict[str, Any] = {"source": list(sources)} | dict(given)
    if any(source.lower().endswith(".toml") for source in sources):
        if len(sources) > 1:
            raise InputError("An experiment file stands alone. Name the data inside it, as source = [...].")
        displaced = {key for group in _RIVALS if given.keys() & set(group) for key in group}
        stored = read_experiment(Path(sources[0]).expanduser())
        options = {key: value for key, value in stored.items() if key not in displaced} | dict(given)
    table = {key: options.pop(key) for key in _TABLE_KEYS if key in options}
    names, data = options.pop("source"), options.pop("data", None)
    if "scenario" not in options:
        return _open_stream(names, table, data), options
    if not names:
        _refuse_table_options(sources[0], table)
    stream = _open_stream(names, table, data) if names else None
    try:
        return from_description(options.pop("scenario"), stream, Path(sources[0]).stem), options
    except InputError as error:
        raise InputError(f"{sources[0]}: {error}") from None


def open_scenario(source: str, data: str | None) -> Stream:
    """A scenario by its name, or the stream of an experiment file."""
    if source.lower().endswith(".toml"):
        return resolve([source], {"data": data} if data else {})[0]
    return Scenario.named(source, data)
