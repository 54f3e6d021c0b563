"""What a run is, and the checkpoint that holds it between two steps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from driftfed._support.codec import serialisable
from driftfed.detectors import Detector
from driftfed.federation.simulator import Simulator
from driftfed.models.architectures import Architecture
from driftfed.models.building import build_model
from driftfed.models.model import Model
from driftfed.models.trainer import Arrays
from driftfed.options.training import Training
from driftfed.strategies import State, Strategy
from driftfed.strategies.base import own_update
from driftfed.streams.base import BaseStream


@serialisable("Checkpoint", "steps", "clients", "state", "record", "watches", "kept", "closed")
@dataclass(frozen=True)
class Checkpoint:
    """A run between two steps. The clients' memories are not in it, since the stream gives them again."""

    steps: int  # how many are done
    clients: list[str]  # in the order in which the state numbers them
    state: State
    record: dict[str, Any]
    monitors: dict[str | None, Any]
    client_state: dict[int, Arrays]
    # The last step of a table stays open, since more rows may join it. This is the run as it stood before that step.
    before_open_step: "Checkpoint | None" = None


class Origin(NamedTuple):
    """Where a run goes on from, if the stream no longer has its earlier steps."""

    checkpoint: Checkpoint
    memory: dict[str, Any]  # the snapshot of the clients' memories at that step


@dataclass(frozen=True)
class Run:
    """One strategy on one stream, with one seed."""

    stream: BaseStream
    strategy: Strategy
    label: str
    architecture: Architecture
    training: Training
    seed: int
    detector: Detector | None = None
    device: str | None = None
    origin: Origin | None = None

    def model(self) -> Model:
        """Return a new model of this run's architecture."""
        needs_pytorch = own_update(self.strategy) is not None
        return build_model(self.architecture, self.stream.schema, self.device, needs_pytorch)

    def simulator(self) -> Simulator:
        """Return a new backend that simulates this run's clients."""
        return Simulator(self.model(), self.training, self.seed, own_update(self.strategy))
