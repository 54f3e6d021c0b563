"""Asking the sites, and going on without those that fail."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from driftfed._support.codec import decode, encode
from driftfed.errors import InputError, listing

log = logging.getLogger("driftfed")
Shapes = Mapping[str, tuple[int, ...]]


class Link(Protocol):
    """A way to pass bytes to nodes. A node that is restarted may come back under another number."""

    def nodes(self) -> list[int]: ...

    def exchange(self, requests: Mapping[int, bytes]) -> dict[int, bytes]:
        """The replies that came in time."""


def _fault(result: Any, shapes: Shapes) -> str | None:
    for name, shape in shapes.items():
        value = result.get(name) if isinstance(result, dict) else None
        if not isinstance(value, np.ndarray) or value.shape != shape:
            return f"its {name} has the wrong shape"
        if not np.isfinite(value).all():
            return f"its {name} is not finite"
    return None


class Network:
    """The sites by name. One that fails is ``down``, and is not asked again before `revive`."""

    def __init__(self, link: Link, quorum: int) -> None:
        self._link, self._quorum, self._nodes = link, quorum, dict[str, int]()
        self.run: dict[str, Any] = {}  # what every request carries
        self.down: set[str] = set()
        self.names: list[str] = []

    def gather(self, sites: int, patience: float, sleep: Callable[[float], None] = time.sleep) -> None:
        """Wait until so many sites have given their names."""
        deadline = time.monotonic() + patience
        self._meet()
        while len(self._nodes) < sites:
            if time.monotonic() > deadline:
                raise InputError(f"{len(self._nodes)} of the {sites} sites answered: {listing(self._nodes) or 'none'}.")
            sleep(1)
            self._meet()
        self.names = list(self._nodes)

    def revive(self) -> None:
        """Try every site again, under its new number if it was restarted."""
        if self.down:
            self._meet()
        self.down = set(self.names) - {name for name, node in self._nodes.items() if node in self._link.nodes()}

    def _meet(self) -> None:
        strangers = set(self._link.nodes()) - set(self._nodes.values())
        replies = self._link.exchange(dict.fromkeys(strangers, encode(("name", {}, {})))) if strangers else {}
        for node, reply in sorted(replies.items()):
            name = str(decode(reply).get("result"))
            if name in self._nodes and name not in self.down and not self.names:
                raise InputError(f"Two sites are named {name!r}. Give each its own name in --node-config.")
            if not self.names or name in self.down:
                self._nodes[name] = node

    def ask(
        self, verb: str, arguments: Mapping[str, Any], shapes: Mapping[str, Shapes] | None = None
    ) -> dict[str, Any]:
        """Each site's result, if it came in time with arrays of these shapes that are finite."""
        asked = {name: self._nodes[name] for name in arguments if name not in self.down}
        requests = {node: encode((verb, self.run, arguments[name])) for name, node in asked.items()}
        replies, results = self._link.exchange(requests) if requests else {}, {}
        for name, node in asked.items():
            try:
                reply = decode(replies[node]) if node in replies else {"error": "it did not answer"}
                fault = reply.get("error") or _fault(reply["result"], shapes[name] if shapes else {})
            except (InputError, AttributeError, KeyError):
                fault = "its answer is damaged"
            if fault:
                log.warning("The site %s is left out of %s: %s.", name, verb, fault)
                self.down.add(name)
            else:
                results[name] = reply["result"]
        if len(self.names) - len(self.down) < self._quorum:
            raise InputError(
                f"Fewer than the quorum of {self._quorum} sites are left, without {listing(sorted(self.down))}."
            )
        return results

    def ask_all(self, verb: str, **arguments: Any) -> dict[str, Any]:
        """As `ask`, where every site must answer."""
        results = self.ask(verb, dict.fromkeys(self.names, arguments))
        if self.down:
            raise InputError(f"The sites must all agree on the encoding, but {listing(sorted(self.down))} could not.")
        return results
