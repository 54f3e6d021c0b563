"""River's drift detectors, behind one convention: 1 is an error, and only a rise in errors is an alarm."""

import inspect
import pkgutil
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Ints, rows_of
from driftfed._support.specs import parse_spec, write_spec
from driftfed._support.user_code import import_named
from driftfed.errors import InputError, unknown

DETECTORS = {
    "adwin": "river.drift:ADWIN",
    "ddm": "river.drift.binary:DDM",
    "eddm": "river.drift.binary:EDDM",
    "fhddm": "river.drift.binary:FHDDM",
    "hddm-a": "river.drift.binary:HDDMA",
    "hddm-w": "river.drift.binary:HDDMW",
    "kswin": "river.drift:KSWIN",
    "page-hinkley": "river.drift:PageHinkley",
}
_WANT_HITS = ("FHDDM",)  # it fires when the share of ones falls
_ONLY_RISES = ("DDM", "EDDM", "FHDDM")


@dataclass(frozen=True)
class Detector:
    """A class of detector with its settings, and the share of each cell's errors that the server is sent."""

    spec: str
    kind: type
    settings: dict[str, Any]
    server_share: float = 1.0


def _spec_of(instance: Any) -> str:
    """Return the spec of a River detector, which keeps each setting in the attribute of its name."""
    kind = type(instance)
    if not (hasattr(instance, "drift_detected") and hasattr(instance, "clone")):
        raise InputError(f"The detector must be a name such as 'adwin', or a River detector, not {instance!r}.")
    known = (name for name, home in DETECTORS.items() if pkgutil.resolve_name(home) is kind)
    usual = inspect.signature(kind).parameters
    settings = {key: getattr(instance, key, None) for key in usual}
    changed = {
        key: value
        for key, value in settings.items()
        if isinstance(value, int | float | str) and value != usual[key].default
    }
    return write_spec(next(known, f"{kind.__module__}:{kind.__name__}"), changed)


def find_detector(given: Any) -> Detector:
    """Look up ``NAME[:key=value,...]`` or ``module:Class[:...]``, or take the settings of a River detector.

    >>> find_detector("ddm:drift_threshold=1.88").settings
    {'drift_threshold': 1.88}
    """
    spec = given if isinstance(given, str) else _spec_of(given)
    name, _ = parse_spec(spec)
    return _checked(spec, import_named(name) if ":" in name else _built_in(name))


@lru_cache(maxsize=32)
def _built_in(name: str) -> Any:
    homes = {key.replace("-", ""): home for key, home in DETECTORS.items()}
    home = homes.get(name.lower().replace("-", "").replace("_", ""))
    if home is None:
        raise unknown("detector", name, DETECTORS)
    return pkgutil.resolve_name(home)


@lru_cache(maxsize=32)
def _checked(spec: str, kind: Any) -> Detector:
    """Return the detector of this class with the spec's settings, if it works with them."""
    name, settings = parse_spec(spec)
    share = settings.pop("server_share", 1.0)
    if not isinstance(share, int | float) or not 0 < share <= 1:
        raise InputError(f"A detector's server_share must be above 0 and at most 1, not {share!r}.")
    if not inspect.isclass(kind) or not hasattr(kind, "update"):
        raise InputError(f"{name} is not a detector: a class with update(error) and drift_detected.")
    usual = inspect.signature(kind).parameters
    for key, value in settings.items():
        if key not in usual:
            raise unknown(f"{name} setting", key, [*usual, "server_share"])
        if isinstance(usual[key].default, int | float) and not (isinstance(value, int | float) and 0 <= value < np.inf):
            raise InputError(f"The {name} setting {key!r} must be a number of 0 or more, not {value!r}.")
    detector = Detector(spec, kind, ({"seed": 0} if "seed" in usual else {}) | settings, share)
    Monitor(detector).feed(np.arange(40) % 3 == 0)  # refuse bad settings now
    return detector


def _has_risen(errors: Flags) -> bool:
    """Return whether errors are commoner after the likeliest change point than before it."""
    if len(errors) < 2:
        return False
    before = np.arange(1, len(errors))
    after = before[::-1]
    surplus = np.cumsum(errors[:-1]) - before * errors.mean()
    return bool(surplus[np.argmax(surplus**2 / (before * after))] < 0)


class Monitor:
    """One detector at work. It starts afresh whenever it fires, so the errors since then are its whole state."""

    def __init__(self, detector: Detector, history: Flags | None = None) -> None:
        self._detector = detector
        self._live = None  # River's object, once there is one
        self._errors = bytearray()
        self.feed(np.zeros(0, np.bool_) if history is None else history)

    @property
    def history(self) -> Flags:
        """The errors that a new `Monitor` must be given to go on from here."""
        return np.array(self._errors, np.uint8).astype(np.bool_)

    def feed(self, errors: Flags) -> list[int]:
        """Pass on the next errors, in order, and return the positions of those that raise an alarm."""
        kind = self._detector.kind
        bits = ~errors if kind.__name__ in _WANT_HITS else errors
        alarms = []
        start = 0
        try:
            live: Any = self._live or kind(**self._detector.settings)
            for position, bit in enumerate(bits.view(np.uint8).tolist()):
                live.update(bit)
                if live.drift_detected:
                    self._errors += errors[start : position + 1].tobytes()
                    if kind.__name__ in _ONLY_RISES or _has_risen(self.history):
                        alarms.append(position)
                    live = kind(**self._detector.settings)
                    self._errors = bytearray()
                    start = position + 1
        except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"The detector {self._detector.spec} cannot work with its settings: {error}") from None
        self._live = live
        self._errors += errors[start:].tobytes()
        return alarms


_LAST_MONITOR: dict[tuple[str, bytes], Monitor] = {}  # by its history, to spare the next call its replay


def feed_from(detector: Detector, history: Flags, errors: Flags) -> tuple[list[int], Flags]:
    """Return the alarms and the new history, for a caller that can keep only the history and no `Monitor`."""
    monitor = _LAST_MONITOR.pop((detector.spec, history.tobytes()), None) or Monitor(detector, history)
    alarms = monitor.feed(errors)
    history = monitor.history
    _LAST_MONITOR.clear()
    _LAST_MONITOR[detector.spec, history.tobytes()] = monitor
    return alarms, history


def server_order(sizes: Ints, share: float, rng: np.random.Generator) -> Ints:
    """Return the samples that reach the server, in order. Each cell's are spread evenly over the step.

    >>> server_order(np.array([2, 4]), 1.0, np.random.default_rng(0))
    array([2, 0, 3, 4, 1, 5])
    """
    times = (rows_of(np.zeros_like(sizes), sizes) + 0.5) / np.repeat(sizes, sizes)
    order = np.argsort(times, kind="stable")
    return order if share == 1 else order[rng.random(len(order)) < share]
