"""A run's drift detectors: one at each client, and one at the server."""

from typing import Any

import numpy as np

from driftfed._support.arrays import bounds_of
from driftfed._support.randomness import generator
from driftfed.detectors import Detector, Errors, Monitor, server_order
from driftfed.streams.steps import Step

SERVER = None  # stands in place of a client's name


class Monitors:
    """The detectors of one run. They only watch: no strategy hears of their alarms."""

    def __init__(self, detector: Detector, seed: int) -> None:
        self._detector = detector
        self._seed = seed
        self._monitors: dict[str | None, Monitor] = {}

    def feed(self, step: Step, errors: Errors) -> list[str | None]:
        """Pass on the errors of a step's samples, and return the client of each alarm."""
        errors_by_name: dict[str | None, Errors] = {}
        errors_by_name.update(zip(step.clients, np.split(errors, bounds_of(step.sizes)[1:-1]), strict=True))
        rng = generator(self._seed, "server", step.index)
        order = server_order(step.sizes, self._detector.server_share, rng, self._detector.server_by_client)
        errors_by_name[SERVER] = errors[order]
        alarms: list[str | None] = []
        for name, seen in errors_by_name.items():
            if name not in self._monitors:
                self._monitors[name] = Monitor(self._detector)
            alarms += [name for _ in self._monitors[name].feed(seen)]
        return alarms

    def state_dict(self) -> dict[str | None, Any]:
        """Return each detector's errors since it last fired, and their number."""
        return {name: _packed(monitor.history) for name, monitor in self._monitors.items()}

    def load_state_dict(self, state: dict[str | None, Any]) -> None:
        """Undo `state_dict`."""
        self._monitors = {name: Monitor(self._detector, _unpacked(*packed)) for name, packed in state.items()}


def _packed(errors: Errors) -> tuple[Errors, int]:
    """Return errors and their number. Those of classes take a bit each."""
    return np.packbits(errors) if errors.dtype == np.bool_ else errors, len(errors)


def _unpacked(packed: Errors, count: int) -> Errors:
    """Undo `_packed`."""
    return np.unpackbits(packed, count=count).astype(np.bool_) if packed.dtype == np.uint8 else packed
