"""Strategies by name, and names for strategies."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from driftfed import strategies
from driftfed._support.specs import parse_spec, write_spec
from driftfed._support.user_code import import_named
from driftfed._support.validated import build
from driftfed.errors import InputError, unknown
from driftfed.strategies import Oracle, Strategy
from driftfed.streams.base import BaseStream


class StrategyEntry(NamedTuple):
    """A named strategy: a class, a line about it, and the settings that the name stands for."""

    kind: type[Strategy]
    summary: str
    preset: Mapping[str, Any] = {}


# A run folder names each built-in class by its id. An id never changes, wherever the class moves.
CLASSES_BY_ID: dict[str, type[Strategy]] = {
    "adaptive-fedavg": strategies.AdaptiveFedAvg,
    "aue": strategies.AUE,
    "auto": strategies.Auto,
    "cda-fedavg": strategies.CDAFedAvg,
    "cfl": strategies.CFL,
    "decay": strategies.Decay,
    "ditto": strategies.Ditto,
    "driftsurf": strategies.DriftSurf,
    "fedadam": strategies.FedAdam,
    "fedavg": strategies.FedAvg,
    "fedccfa": strategies.FedCCFA,
    "fedcond": strategies.FedConD,
    "feddc": strategies.FedDC,
    "feddrift": strategies.FedDrift,
    "fednova": strategies.FedNova,
    "fedprox": strategies.FedProx,
    "fedrc": strategies.FedRC,
    "feroma": strategies.FEROMA,
    "fl-hc": strategies.FLHC,
    "flash": strategies.Flash,
    "gmcfl": strategies.GMCFL,
    "ifca": strategies.IFCA,
    "isolate": strategies.Isolate,
    "k-means": strategies.KMeans,
    "kue": strategies.KUE,
    "lg-fedavg": strategies.LGFedAvg,
    "local": strategies.Local,
    "oracle": strategies.Oracle,
    "reset": strategies.Reset,
    "stream-weights": strategies.StreamWeights,
    "window": strategies.Window,
}

_NEWEST = {"window": 1}
_EAGER = {"spawn": "shared", "merge": False}
# A class's first name is the one under which a scenario keeps its settings.
CATALOGUE = {
    "auto": StrategyEntry(
        strategies.Auto, "Tests decide which clients share a model, and each mixes a few; nothing to tune"
    ),
    "fedavg": StrategyEntry(strategies.FedAvg, "One model, trained on all of memory"),
    "window": StrategyEntry(strategies.Window, "One model, trained on the newest steps"),
    "decay-linear": StrategyEntry(
        strategies.Decay, "One model; a step counts in proportion to its number", {"shape": "linear"}
    ),
    "decay-exponential": StrategyEntry(
        strategies.Decay, "One model; a step counts half as much as the next", {"shape": "exponential"}
    ),
    "fedprox": StrategyEntry(strategies.FedProx, "FedAvg, with clients held near the shared weights"),
    "fedadam": StrategyEntry(strategies.FedAdam, "FedAvg, with Adam at the server"),
    "flash": StrategyEntry(strategies.Flash, "FedAdam on the newest step, faster after a drift"),
    "adaptive-fedavg": StrategyEntry(
        strategies.AdaptiveFedAvg, "SGD on the newest step, at a rate that follows the weights' variance"
    ),
    "reset": StrategyEntry(strategies.Reset, "One model, started afresh at a detector's alarm"),
    "driftsurf": StrategyEntry(strategies.DriftSurf, "One model, replaced when a new one beats it"),
    "aue": StrategyEntry(strategies.AUE, "A vote among models of different ages"),
    "aue-pc": StrategyEntry(strategies.AUE, "AUE, weighed by each client for itself", {"per_client": True}),
    "kue": StrategyEntry(strategies.KUE, "A mixture of models on random features and resamples"),
    "local": StrategyEntry(strategies.Local, "A model for each client, with no sharing"),
    "feddrift": StrategyEntry(strategies.FedDrift, "Isolates clients that drift, and merges models that are alike"),
    "feddrift-w": StrategyEntry(strategies.FedDrift, "FedDrift on the newest step", _NEWEST),
    "feddrift-c": StrategyEntry(strategies.FedDrift, "FedDrift with at most one new model a step", {"spawn": "one"}),
    "feddrift-eager": StrategyEntry(strategies.FedDrift, "All clients that drift in a step share a new model", _EAGER),
    "feddrift-eager-w": StrategyEntry(strategies.FedDrift, "FedDrift-Eager on the newest step", _EAGER | _NEWEST),
    "ifca": StrategyEntry(strategies.IFCA, "A fixed number of models, among which clients pick each round"),
    "ifca-t": StrategyEntry(strategies.IFCA, "IFCA, picking once a step", {"every_round": False}),
    "ifca-w": StrategyEntry(strategies.IFCA, "IFCA on the newest step", _NEWEST),
    "cfl": StrategyEntry(strategies.CFL, "Splits a cluster whose updates point apart"),
    "cfl-w": StrategyEntry(strategies.CFL, "CFL on the newest step", _NEWEST),
    "stream-weights": StrategyEntry(
        strategies.StreamWeights, "One model, with old and fresh samples weighed by a bound"
    ),
    "fednova": StrategyEntry(strategies.FedNova, "FedAvg, corrected for unequal numbers of updates"),
    "gmcfl": StrategyEntry(strategies.GMCFL, "One model, in which each soft cluster of clients has one vote"),
    "gmcfl-personalised": StrategyEntry(
        strategies.GMCFL, "Each client goes on from its soft clusters' mean", {"personalised": True}
    ),
    "k-means": StrategyEntry(strategies.KMeans, "K-means on the clients' models"),
    "fl-hc": StrategyEntry(strategies.FLHC, "Clusters the clients once, by their updates"),
    "lg-fedavg": StrategyEntry(strategies.LGFedAvg, "Shares only the last layers"),
    "cda-fedavg": StrategyEntry(
        strategies.CDAFedAvg, "Clients train only when the model's confidence falls, on all their concepts"
    ),
    "fedcond": StrategyEntry(strategies.FedConD, "A client whose accuracy falls is held nearer to the shared weights"),
    "isolate": StrategyEntry(strategies.Isolate, "One model, which leaves out the clients whose updates have drifted"),
    "feddc": StrategyEntry(strategies.FedDC, "FedAvg, corrected for how each client pulls away"),
    "fedccfa": StrategyEntry(
        strategies.FedCCFA, "A shared body; clients that agree on a class share its row of the head"
    ),
    "ditto": StrategyEntry(strategies.Ditto, "A model for each client, held near the shared one"),
    "fedrc": StrategyEntry(strategies.FedRC, "A mixture of models, among which each sample is shared out"),
    "feroma": StrategyEntry(strategies.FEROMA, "Each client goes on from the models of clients with alike data"),
    "oracle": StrategyEntry(Oracle, "A model for each true concept; needs a scenario"),
    "oracle-w": StrategyEntry(Oracle, "The oracle on the newest step", _NEWEST),
}

# Each class's first name is in one group, and its variants go with it. The first group is what a user should try.
GROUPS = {
    "Start with these": ("auto", "fedavg", "window", "local", "feddrift"),
    "One model that forgets or starts afresh": ("decay-linear", "stream-weights", "reset", "driftsurf"),
    "One model that reacts to drift": ("flash", "adaptive-fedavg", "cda-fedavg", "fedcond", "isolate"),
    "One model for clients that differ": ("fedprox", "fedadam", "fednova", "feddc", "gmcfl"),
    "Ensembles": ("aue", "kue"),
    "A model for each group of clients": ("ifca", "cfl", "fedrc", "k-means", "fl-hc", "oracle"),
    "A model for each client": ("ditto", "lg-fedavg", "fedccfa", "feroma"),
}


def group_of(name: str) -> str:
    """Return the title of the group that a strategy or a variant of it is in."""
    first_name = _first_name(CATALOGUE[name].kind)
    return next(title for title, names in GROUPS.items() if first_name in names)


def default_strategies(stream: BaseStream) -> list[str]:
    """Return what is compared when the user names nothing."""
    names = list(next(iter(GROUPS.values())))
    return [*names, "oracle"] if stream.schema.has_truth else names


def from_spec(spec: str, stream: BaseStream) -> Strategy:
    """Build ``NAME[:key=value,...]`` or ``module:Class[:key=value,...]``, with the stream's own defaults."""
    name, settings = parse_spec(spec)
    if ":" in name:
        module, _, class_name = name.rpartition(":")
        if module in CATALOGUE and class_name.islower():
            raise InputError(f"In {spec!r}, write each setting as key=value.")
        return checked(build(import_named(name), settings, name))
    if name.endswith(".py"):
        raise InputError(f"Name the strategy's class as well, as in {name}:MyStrategy.")
    entry = CATALOGUE.get(name.lower())
    if entry is None:
        raise unknown("strategy", name, CATALOGUE)
    if entry.kind is Oracle:
        if not stream.schema.has_truth:
            raise InputError("The oracle needs to know each cell's true concept, so it runs only on scenarios.")
        settings["truth"] = stream.truth()
    return build(entry.kind, {**_stream_defaults(entry.kind, stream), **entry.preset, **settings}, name)


def _first_name(kind: type) -> str | None:
    return next((name for name, entry in CATALOGUE.items() if entry.kind is kind), None)


def _stream_defaults(kind: type, stream: BaseStream) -> dict[str, Any]:
    """Return the settings that a stream brings for this class."""
    return stream.defaults.get("strategies", {}).get(_first_name(kind), {})


def check_defaults(stream: BaseStream) -> None:
    """Refuse settings that come with a stream, if nothing would ever read them."""
    groups = ("model", "training", "strategies")
    for key in stream.defaults:
        if key not in groups:
            raise unknown("kind of defaults", key, groups)
    first_names = sorted(str(_first_name(kind)) for kind in CLASSES_BY_ID.values())
    for name in stream.defaults.get("strategies", {}):
        if name not in first_names:
            raise unknown("strategy in the defaults", name, first_names)


def checked(strategy: Any) -> Strategy:
    """Refuse anything that is not a strategy, saying what would be."""
    if inspect.isclass(strategy) and issubclass(strategy, Strategy):
        raise InputError(f"Pass an instance, {strategy.__name__}(), and not the class.")
    if not isinstance(strategy, Strategy):
        raise InputError(f"{strategy!r} is not a strategy. Derive its class from driftfed.strategies.Strategy.")
    return strategy


def id_of(kind: type) -> str:
    """Return how a run folder names a class: by its id if it is built in, and otherwise as ``module:Name``."""
    ids = (class_id for class_id, built_in in CLASSES_BY_ID.items() if built_in is kind)
    return next(ids, f"{kind.__module__}:{kind.__qualname__}")


def settings_of(strategy: Strategy) -> dict[str, Any]:
    """Return the strategy's settings as JSON's scalars. Any other value, such as a tuple, is given by its ``repr``."""
    settings = {}
    for field in dataclasses.fields(strategy):
        if field.repr:
            value = getattr(strategy, field.name)
            settings[field.name] = value if isinstance(value, bool | int | float | str | None) else repr(value)
    return settings


def label_of(strategy: Strategy, stream: BaseStream) -> str:
    """Return the catalogue's name or the class's, with the settings that differ from what that means on this stream."""
    kind = type(strategy)
    settings = settings_of(strategy)
    fitting = [
        (name, entry.preset)
        for name, entry in CATALOGUE.items()
        if entry.kind is kind and entry.preset.items() <= settings.items()
    ]
    name, preset = max(fitting, key=lambda named: len(named[1]), default=(kind.__name__, {}))
    usual = {field.name: field.default for field in dataclasses.fields(strategy)}
    usual |= {**_stream_defaults(kind, stream), **preset}
    changed = {key: value for key, value in settings.items() if value not in (usual[key], repr(usual[key]))}
    return write_spec(name, changed)
