"""A run's drift detectors: one at each client, and one at the server."""

from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, bounds_of
from driftfed._support.randomness import generator
from driftfed.detectors import Detector, Monitor, server_order
from driftfed.streams.steps import Step

SERVER = None  # stands in place of a client's name


class Monitors:
    """The detectors of one run. They only watch: no strategy hears of their alarms."""

    def __init__(self, detector: Detector, seed: int) -> None:
        self._detector = detector
        self._seed = seed
        self._monitors: dict[str | None, Monitor] = {}

    def feed(self, step: Step, errors: Flags) -> list[str | None]:
        """Pass on the errors of a step's samples, and return the client of each alarm."""
        errors_by_name: dict[str | None, Flags] = {}
        errors_by_name.update(zip(step.clients, np.split(errors, bounds_of(step.sizes)[1:-1]), strict=True))
        rng = generator(self._seed, "server", step.index)
        errors_by_name[SERVER] = errors[server_order(step.sizes, self._detector.server_share, rng)]
        alarms: list[str | None] = []
        for name, seen in errors_by_name.items():
            if name not in self._monitors:
                self._monitors[name] = Monitor(self._detector)
            alarms += [name for _ in self._monitors[name].feed(seen)]
        return alarms

    def state_dict(self) -> dict[str | None, Any]:
        """Return each detector's errors since it last fired, as bits and their number."""
        histories = {name: monitor.history for name, monitor in self._monitors.items()}
        return {name: (np.packbits(errors), len(errors)) for name, errors in histories.items()}

    def load_state_dict(self, state: dict[str | None, Any]) -> None:
        """Undo `state_dict`."""
        self._monitors = {
            name: Monitor(self._detector, np.unpackbits(bits, count=count).astype(np.bool_))
            for name, (bits, count) in state.items()
        }
