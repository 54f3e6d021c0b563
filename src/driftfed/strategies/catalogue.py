"""Strategies by name, and names for strategies."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from driftfed import strategies as s
from driftfed._support.specs import import_named, parse_spec, write_spec
from driftfed._support.validated import build
from driftfed.errors import InputError, unknown
from driftfed.strategies import Oracle, Strategy
from driftfed.streams.base import BaseStream


class StrategyEntry(NamedTuple):
    """A named strategy: a class, a line about it, and the settings that the name stands for."""

    kind: type[Strategy]
    summary: str
    preset: Mapping[str, Any] = {}


_NEWEST, _EAGER = {"window": 1}, {"spawn": "shared", "merge": False}
# A class's first name is the one under which a scenario keeps its settings.
CATALOGUE = {
    "auto": StrategyEntry(s.Auto, "Tests decide which clients share a model, and each mixes a few; nothing to tune"),
    "fedavg": StrategyEntry(s.FedAvg, "One model, trained on all of memory"),
    "window": StrategyEntry(s.Window, "One model, trained on the newest steps"),
    "decay-linear": StrategyEntry(s.Decay, "One model; a step counts in proportion to its number", {"shape": "linear"}),
    "decay-exponential": StrategyEntry(
        s.Decay, "One model; a step counts half as much as the next", {"shape": "exponential"}
    ),
    "fedprox": StrategyEntry(s.FedProx, "FedAvg, with clients held near the shared weights"),
    "fedadam": StrategyEntry(s.FedAdam, "FedAvg, with Adam at the server"),
    "flash": StrategyEntry(s.Flash, "FedAdam on the newest step, faster after a drift"),
    "adaptive-fedavg": StrategyEntry(
        s.AdaptiveFedAvg, "SGD on the newest step, at a rate that follows the weights' variance"
    ),
    "reset": StrategyEntry(s.Reset, "One model, started afresh at a detector's alarm"),
    "driftsurf": StrategyEntry(s.DriftSurf, "One model, replaced when a new one beats it"),
    "aue": StrategyEntry(s.AUE, "A vote among models of different ages"),
    "aue-pc": StrategyEntry(s.AUE, "AUE, weighed by each client for itself", {"per_client": True}),
    "kue": StrategyEntry(s.KUE, "A mixture of models on random features and resamples"),
    "local": StrategyEntry(s.Local, "A model for each client, with no sharing"),
    "feddrift": StrategyEntry(s.FedDrift, "Isolates clients that drift, and merges models that are alike"),
    "feddrift-w": StrategyEntry(s.FedDrift, "FedDrift on the newest step", _NEWEST),
    "feddrift-c": StrategyEntry(s.FedDrift, "FedDrift with at most one new model a step", {"spawn": "one"}),
    "feddrift-eager": StrategyEntry(s.FedDrift, "All clients that drift in a step share a new model", _EAGER),
    "feddrift-eager-w": StrategyEntry(s.FedDrift, "FedDrift-Eager on the newest step", _EAGER | _NEWEST),
    "ifca": StrategyEntry(s.IFCA, "A fixed number of models, among which clients pick each round"),
    "ifca-t": StrategyEntry(s.IFCA, "IFCA, picking once a step", {"every_round": False}),
    "ifca-w": StrategyEntry(s.IFCA, "IFCA on the newest step", _NEWEST),
    "cfl": StrategyEntry(s.CFL, "Splits a cluster whose updates point apart"),
    "cfl-w": StrategyEntry(s.CFL, "CFL on the newest step", _NEWEST),
    "stream-weights": StrategyEntry(s.StreamWeights, "One model, with old and fresh samples weighed by a bound"),
    "fednova": StrategyEntry(s.FedNova, "FedAvg, corrected for unequal numbers of updates"),
    "gmcfl": StrategyEntry(s.GMCFL, "One model, in which each soft cluster of clients has one vote"),
    "gmcfl-personalised": StrategyEntry(
        s.GMCFL, "Each client goes on from its soft clusters' mean", {"personalised": True}
    ),
    "k-means": StrategyEntry(s.KMeans, "K-means on the clients' models"),
    "fl-hc": StrategyEntry(s.FLHC, "Clusters the clients once, by their updates"),
    "lg-fedavg": StrategyEntry(s.LGFedAvg, "Shares only the last layers"),
    "oracle": StrategyEntry(Oracle, "A model for each true concept; needs a scenario"),
    "oracle-w": StrategyEntry(Oracle, "The oracle on the newest step", _NEWEST),
}


def default_strategies(stream: BaseStream) -> list[str]:
    """What is compared when the user names nothing."""
    return ["auto", "fedavg", "window", "local", "feddrift"] + ["oracle"] * stream.schema.has_truth


def from_spec(spec: str, stream: BaseStream) -> Strategy:
    """Build ``NAME[:key=value,...]`` or ``module:Class[:key=value,...]``, with the stream's own defaults."""
    name, settings = parse_spec(spec)
    if ":" in name and name.split(":")[0] in CATALOGUE and name.split(":")[1].islower():
        raise InputError(f"In {spec!r}, write each setting as key=value.")
    if ":" in name:
        return checked(build(import_named(name), settings, name))
    if name.endswith(".py"):
        raise InputError(f"Name the strategy's class as well, as in {name}:MyStrategy.")
    if (entry := CATALOGUE.get(name.lower())) is None:
        raise unknown("strategy", name, CATALOGUE)
    if entry.kind is Oracle:
        if not stream.schema.has_truth:
            raise InputError("The oracle needs to know each cell's true concept, so it runs only on scenarios.")
        settings["truth"] = stream.truth()
    return build(entry.kind, {**_brought(entry.kind, stream), **entry.preset, **settings}, name)


def _brought(kind: type, stream: BaseStream) -> dict[str, Any]:
    """The settings that a stream brings for this class, under the first of its names."""
    first = next((name for name, entry in CATALOGUE.items() if entry.kind is kind), None)
    return stream.defaults.get("strategies", {}).get(first, {})


def check_defaults(stream: BaseStream) -> None:
    """Refuse settings that come with a stream, if nothing would ever read them."""
    for key in stream.defaults.keys() - set(groups := ("model", "training", "strategies")):
        raise unknown("kind of defaults", key, groups)
    firsts = {entry.kind: name for name, entry in reversed(CATALOGUE.items())}.values()
    for name in stream.defaults.get("strategies", {}).keys() - set(firsts):
        raise unknown("strategy in the defaults", name, sorted(firsts))


def checked(strategy: Any) -> Strategy:
    """Refuse anything that is not a strategy, saying what would be."""
    if inspect.isclass(strategy) and issubclass(strategy, Strategy):
        raise InputError(f"Pass an instance, {strategy.__name__}(), and not the class.")
    if not isinstance(strategy, Strategy):
        raise InputError(f"{strategy!r} is not a strategy. Derive its class from driftfed.strategies.Strategy.")
    return strategy


def kind_of(kind: type) -> str:
    """How a run folder names a class."""
    return f"{kind.__module__}:{kind.__qualname__}"


def settings_of(strategy: Strategy) -> dict[str, Any]:
    """The strategy's settings, as values that JSON can hold."""
    values = {field.name: getattr(strategy, field.name) for field in dataclasses.fields(strategy) if field.repr}
    return {name: v if isinstance(v, bool | int | float | str | None) else repr(v) for name, v in values.items()}


def label_of(strategy: Strategy, stream: BaseStream) -> str:
    """The catalogue's name or the class's, and the settings that differ from what that name means on this stream."""
    settings = settings_of(strategy)
    defaults = {field.name: field.default for field in dataclasses.fields(strategy)}
    defaults |= _brought(type(strategy), stream)
    fitting = [
        (name, entry.preset)
        for name, entry in CATALOGUE.items()
        if entry.kind is type(strategy) and entry.preset.items() <= settings.items()
    ]
    name, preset = max(fitting, key=lambda named: len(named[1]), default=(type(strategy).__name__, {}))
    changed = [key for key in settings if settings[key] not in (usual := preset.get(key, defaults[key]), repr(usual))]
    return write_spec(name, {key: settings[key] for key in changed})
