"""A run's detectors: one at each client, and one at the server."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, bounds_of
from driftfed._support.randomness import generator
from driftfed.detectors import Detector, Watch, server_order
from driftfed.streams.steps import Step


class Watches:
    """They only watch: no strategy hears of their alarms. The server goes by the name None."""

    def __init__(self, detector: Detector, seed: int, plain: dict[str | None, Any]) -> None:
        self._detector, self._seed = detector, seed
        self._watches = {
            name: Watch(detector, np.unpackbits(packed, count=count).astype(np.bool_))
            for name, (packed, count) in plain.items()
        }

    def feed(self, step: Step, errors: Flags) -> Iterator[str | None]:
        """Pass on the errors of a step's samples, and name the watcher of each alarm."""
        order = server_order(step.sizes, self._detector.server_share, generator(self._seed, "server", step.index))
        seen = [*np.split(errors, bounds_of(step.sizes)[1:-1]), errors[order]]
        for name, own in zip([*step.clients, None], seen, strict=True):
            if name not in self._watches:
                self._watches[name] = Watch(self._detector)
            yield from [name] * len(self._watches[name].feed(own))

    def plain(self) -> dict[str | None, Any]:
        """What the constructor needs to go on from here."""
        histories = {name: watch.history for name, watch in self._watches.items()}
        return {name: (np.packbits(errors), len(errors)) for name, errors in histories.items()}
