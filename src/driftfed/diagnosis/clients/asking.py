"""How a diagnosis asks its clients, whether they are in this process or at real sites."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from driftfed._support.arrays import Ints
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.responder import ClientResponder, Sums
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema

Shapes = Mapping[str, tuple[int, ...]]


class Clients(Protocol):
    """The clients of one diagnosis. Each is a position in the schema."""

    schema: Schema
    can_halve_cells: bool  # whether an answer may rest on half of a cell

    def can_fit_models(self, cells: Ints) -> bool:
        """Say whether the clients give the sums for fitting and testing models on these cells."""

    def sums(
        self, question: str, shapes: Shapes, basis: Basis | None = None, cells: Ints | None = None, **arguments: Any
    ) -> Sums:
        """Return `ClientResponder.sums` added up over all clients, or over those that the ``cells`` name."""

    def cells(self, basis: Basis) -> Iterator[tuple[int, Ints, Sums]]:
        """Yield `ClientResponder.cells` for every client that has samples."""


class StreamClients:
    """The clients of a stream in this process."""

    def __init__(self, stream: BaseStream) -> None:
        self.schema = stream.schema
        self.can_halve_cells = stream.schema.min_rows == 1
        self._responder = ClientResponder(stream)

    def can_fit_models(self, cells: Ints) -> bool:
        return True

    def sums(
        self, question: str, shapes: Shapes, basis: Basis | None = None, cells: Ints | None = None, **arguments: Any
    ) -> Sums:
        return self._responder.sums(question, basis, cells, **arguments)

    def cells(self, basis: Basis) -> Iterator[tuple[int, Ints, Sums]]:
        return self._responder.cells(basis)
