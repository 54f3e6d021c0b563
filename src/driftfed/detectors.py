"""River's drift detectors, behind one convention: 1 is an error, and only a rise in errors is an alarm.

The error of a number is its absolute residual e. Let m be the median of the first 30 since the detector started. One
that takes real values is given the bounded loss e² / (e² + m²) of Geman and McClure, and any other a 1 where e > m. So
neither depends on the noise's size, and no outlier counts for more than one wrong answer.
"""

import inspect
import pkgutil
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Ints, rows_of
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
_TAKE_REAL_VALUES = ("ADWIN", "KSWIN", "PageHinkley")
_REFERENCE_ERRORS = 30
_RESIDUAL_TYPE = np.float16  # A history is stored, and needs no more digits.
_LEAST_REFERENCE = 1e-3  # in units of the target's spread

Errors = NDArray[Any]  # for each sample, whether its class is got wrong, or the size of its residual


@dataclass(frozen=True)
class Detector:
    """A class of detector with its settings, and the share and order of the errors that the server is sent."""

    spec: str
    kind: type
    settings: dict[str, Any]
    server_share: float = 1.0
    server_by_client: bool = False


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
    by_client = settings.pop("server_by_client", False)
    if not isinstance(by_client, bool):
        raise InputError(f"A detector's server_by_client must be true or false, not {by_client!r}.")
    if not inspect.isclass(kind) or not hasattr(kind, "update"):
        raise InputError(f"{name} is not a detector: a class with update(error) and drift_detected.")
    usual = inspect.signature(kind).parameters
    for key, value in settings.items():
        if key not in usual:
            raise unknown(f"{name} setting", key, [*usual, "server_share", "server_by_client"])
        if isinstance(usual[key].default, int | float) and not (isinstance(value, int | float) and 0 <= value < np.inf):
            raise InputError(f"The {name} setting {key!r} must be a number of 0 or more, not {value!r}.")
    detector = Detector(spec, kind, ({"seed": 0} if "seed" in usual else {}) | settings, share, by_client)
    Monitor(detector).feed(np.arange(40) % 3 == 0)  # refuse bad settings now
    return detector


def _has_risen(errors: Errors) -> bool:
    """Return whether errors are commoner or larger after the likeliest change point than before it."""
    if len(errors) < 2:
        return False
    before = np.arange(1, len(errors))
    after = before[::-1]
    surplus = np.cumsum(errors[:-1]) - before * errors.mean()
    return bool(surplus[np.argmax(surplus**2 / (before * after))] < 0)


def _as_stored(errors: Errors) -> Errors:
    """Return the errors in the type that a history holds."""
    if errors.dtype == np.bool_:
        return errors
    return np.minimum(errors, np.finfo(_RESIDUAL_TYPE).max).astype(_RESIDUAL_TYPE)


class Monitor:
    """One detector at work. It starts afresh whenever it fires, so the errors since then are its whole state."""

    def __init__(self, detector: Detector, history: Errors | None = None) -> None:
        self._detector = detector
        self._live = None  # River's object, once there is one
        self._errors = bytearray()
        self._error_type = np.dtype(np.bool_)
        self.feed(np.zeros(0, np.bool_) if history is None else history)

    @property
    def history(self) -> Errors:
        """The errors that a new `Monitor` must be given to go on from here."""
        return np.frombuffer(self._errors, self._error_type).copy()

    def feed(self, errors: Errors) -> list[int]:
        """Pass on the next errors, in order, and return the positions of those that raise an alarm."""
        errors = _as_stored(errors)
        self._error_type = errors.dtype
        alarms = []
        done = 0
        while done < len(errors) or self._live is None:
            fired_at = self._feed_until_fired(errors[done:])
            if fired_at is None:
                break
            if self._detector.kind.__name__ in _ONLY_RISES or _has_risen(self._losses(self.history)):
                alarms.append(done + fired_at)
            self._live = None
            self._errors = bytearray()
            done += fired_at + 1
        return alarms

    def _feed_until_fired(self, errors: Errors) -> int | None:
        """Pass on errors and add them to the history, until the detector fires. Return the position at which it did."""
        kind = self._detector.kind
        earlier = len(self._errors) // errors.itemsize
        self._errors += errors.tobytes()
        # The errors that set the reference are kept from the detector.
        skipped = 0 if errors.dtype == np.bool_ else max(_REFERENCE_ERRORS - earlier, 0)
        losses = self._losses(errors[skipped:])
        if kind.__name__ in _WANT_HITS:
            losses = 1 - losses
        try:
            live: Any = self._live or kind(**self._detector.settings)
            for position, loss in enumerate(losses.data, start=skipped):
                live.update(loss)
                if live.drift_detected:
                    del self._errors[(earlier + position + 1) * errors.itemsize :]
                    return position
        except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"The detector {self._detector.spec} cannot work with its settings: {error}") from None
        self._live = live
        return None

    def _losses(self, errors: Errors) -> Errors:
        """Return what the detector is given for these errors, each from 0 to 1."""
        if errors.dtype == np.bool_ or not len(errors):
            return errors.astype(np.uint8)
        first = np.frombuffer(self._errors[: _REFERENCE_ERRORS * errors.itemsize], errors.dtype)
        reference = max(np.median(first.astype(np.float64)), _LEAST_REFERENCE)
        sizes = errors.astype(np.float64)
        if self._detector.kind.__name__ in _TAKE_REAL_VALUES:
            return sizes**2 / (sizes**2 + reference**2)
        return (sizes > reference).astype(np.uint8)


_LAST_MONITOR: dict[tuple[str, bytes], Monitor] = {}  # by its history, to spare the next call its replay


def feed_from(detector: Detector, history: Errors, errors: Errors) -> tuple[list[int], Errors]:
    """Return the alarms and the new history, for a caller that can keep only the history and no `Monitor`."""
    monitor = _LAST_MONITOR.pop((detector.spec, history.tobytes()), None) or Monitor(detector, history)
    alarms = monitor.feed(errors)
    history = monitor.history
    _LAST_MONITOR.clear()
    _LAST_MONITOR[detector.spec, history.tobytes()] = monitor
    return alarms, history


def server_order(sizes: Ints, share: float, rng: np.random.Generator, by_client: bool = False) -> Ints:
    """Return the samples that reach the server, in order. Each cell's are spread evenly over the step.

    With ``by_client``, a random sample of one cell follows that of another, and each has at least one member.

    >>> server_order(np.array([2, 4]), 1.0, np.random.default_rng(0))
    array([2, 0, 3, 4, 1, 5])
    """
    if by_client:
        cells = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
        return np.concatenate([rng.permutation(cell)[: max(round(share * len(cell)), 1)] for cell in cells])
    times = (rows_of(np.zeros_like(sizes), sizes) + 0.5) / np.repeat(sizes, sizes)
    order = np.argsort(times, kind="stable")
    return order if share == 1 else order[rng.random(len(order)) < share]
