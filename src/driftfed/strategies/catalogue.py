"""Strategies by name, and names for strategies."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from driftfed.errors import InputError, unknown
from driftfed.specs import import_named, parse_spec, write_spec
from driftfed.strategies import IFCA, FedAvg, FedDrift, Local, Oracle, Strategy, Window
from driftfed.streams import Stream
from driftfed.validated import build


class Entry(NamedTuple):
    """A named strategy: a class, a line about it, and the settings that the name stands for."""

    kind: type[Strategy]
    summary: str
    preset: Mapping[str, Any] = {}


CATALOGUE = {
    "fedavg": Entry(FedAvg, "One model, trained on all of memory"),
    "window": Entry(Window, "One model, trained on the newest steps"),
    "local": Entry(Local, "A model for each client, with no sharing"),
    "feddrift": Entry(FedDrift, "Isolates clients that drift, and merges models that are alike"),
    "ifca": Entry(IFCA, "A fixed number of models, among which clients pick each round"),
    "oracle": Entry(Oracle, "A model for each true concept; needs a scenario"),
}


def default_strategies(stream: Stream) -> list[str]:
    """What is compared when the user names nothing."""
    return ["fedavg", "window", "local", "feddrift"] + ["oracle"] * stream.schema.has_truth


def from_spec(spec: str, stream: Stream) -> Strategy:
    """Build ``NAME[:key=value,...]`` or ``module:Class[:key=value,...]``, with the stream's own defaults."""
    name, settings = parse_spec(spec)
    if ":" in name and name.split(":")[0] in CATALOGUE and name.split(":")[1].islower():
        raise InputError(f"In {spec!r}, write each setting as key=value.")
    if ":" in name:
        return checked(build(import_named(name), settings, name))
    if (entry := CATALOGUE.get(name.lower())) is None:
        raise unknown("strategy", name, CATALOGUE)
    if entry.kind is Oracle:
        if not stream.schema.has_truth:
            raise InputError("The oracle needs to know each cell's true concept, so it runs only on scenarios.")
        settings["truth"] = stream.truth()
    defaults = stream.defaults.get("strategies", {}).get(name.lower(), {})
    return build(entry.kind, {**entry.preset, **defaults, **settings}, name)


def checked(strategy: Any) -> Strategy:
    """Refuse anything that is not a strategy, saying what would be."""
    if inspect.isclass(strategy) and issubclass(strategy, Strategy):
        raise InputError(f"Pass an instance, {strategy.__name__}(), and not the class.")
    if not isinstance(strategy, Strategy):
        raise InputError(f"{strategy!r} is not a strategy. Derive its class from driftfed.strategies.Strategy.")
    return strategy


def settings_of(strategy: Strategy) -> dict[str, Any]:
    """The strategy's settings, as values that JSON can hold."""
    values = {field.name: getattr(strategy, field.name) for field in dataclasses.fields(strategy) if field.repr}
    return {name: v if isinstance(v, bool | int | float | str | None) else repr(v) for name, v in values.items()}


def label_of(strategy: Strategy) -> str:
    """A short name: that of the catalogue or the class, and the settings that are not its defaults."""
    settings = settings_of(strategy)
    defaults = {field.name: field.default for field in dataclasses.fields(strategy)}
    fitting = [
        (name, entry.preset)
        for name, entry in CATALOGUE.items()
        if entry.kind is type(strategy) and entry.preset.items() <= settings.items()
    ]
    name, preset = max(fitting, key=lambda named: len(named[1]), default=(type(strategy).__name__, {}))
    changed = [key for key in settings if settings[key] not in (usual := preset.get(key, defaults[key]), repr(usual))]
    return write_spec(name, {key: settings[key] for key in changed})
