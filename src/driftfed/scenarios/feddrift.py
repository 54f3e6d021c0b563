"""The scenarios of Jothimurugesan et al., "Federated Learning under Distributed Concept Drift" (2023)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftfed.scenarios.boundaries import SEA, Circle, Sine
from driftfed.scenarios.concept import Concept
from driftfed.scenarios.dataset import Dataset
from driftfed.scenarios.scenario import Scenario
from driftfed.scenarios.schedule import Schedule
from driftfed.streams.arranged import ArrangedStream, Chosen
from driftfed.streams.images.binary import idx_images
from driftfed.streams.public import Folder, public_file
from driftfed.streams.stream import as_stream

# By number of concepts. A word is a step, and each digit one client's concept.
_SCHEDULES = {
    2: "0000000000 0000000000 0000000000 0100000100 0111010100 0111010110 "
    "1111011110 1111011110 1111111111 1111111111 1111111111",
    4: "0000000000 0000000000 1112220000 1112220030 2211222130 2221232130 "
    "2321133133 3323133213 3033313213 0033312223 0033312223",
}
TRAINING = {"optimizer": "adam", "amsgrad": True, "lr": 0.01, "weight_decay": 0.001}
TRAINING |= {"rounds": 100, "local_steps": 50, "batch": 50, "memory": None}
SEA_THRESHOLDS = (9.0, 8.0, 7.0, 9.5)


def _scenario(name: str, concepts: Sequence[Concept], delta: float, **training: Any) -> Scenario:
    schedule = Schedule.from_matrix([list(map(int, word)) for word in _SCHEDULES[len(concepts)].split()])
    strategies = {
        "feddrift": {"delta": delta, "max_models": None},
        "driftsurf": {"delta": 0.2 if name == "sine-2" else delta / 2},
        "adaptive-fedavg": {"lr": 0.1 if name == "sine-2" else 0.01},
        "ifca": {"models": len(concepts)},
    }
    defaults = {
        "model": f"mlp:{2 * len(concepts[0].features)}",
        "training": TRAINING | training,
        "strategies": strategies,
    }
    return Scenario(concepts, schedule, samples=500, test_steps=1, name=name, defaults=defaults)


def sine_2() -> Scenario:
    """The classes on either side of a sine curve swap, client by client"""
    return _scenario("sine-2", [Sine(), Sine(swap=((0, 1),))], delta=0.2)


def circle_2() -> Scenario:
    """A circle moves and grows, client by client"""
    return _scenario("circle-2", [Circle((0.2, 0.5), 0.15), Circle((0.6, 0.5), 0.25)], delta=0.1)


def sea_2(thresholds: tuple[float, float] = SEA_THRESHOLDS[:2]) -> Scenario:
    """A noisy threshold moves a little, client by client"""
    return _scenario("sea-2", [SEA(threshold) for threshold in thresholds], delta=0.04)


def sea_4(thresholds: tuple[float, float, float, float] = SEA_THRESHOLDS) -> Scenario:
    """Four noisy thresholds come, go and return"""
    return _scenario("sea-4", [SEA(threshold) for threshold in thresholds], delta=0.04)


def _mnist(concepts: int, data: Folder) -> Scenario:
    images = idx_images("mnist", [public_file(data, "mnist/train-images-idx3-ubyte")])
    stream = as_stream(ArrangedStream(images.source, [[Chosen("all", np.arange(images.train))]]))
    swaps = [(), ((1, 2),), ((3, 4),), ((5, 6),)][:concepts]
    return _scenario(f"mnist-{concepts}", [Dataset(stream, swap=swap) for swap in swaps], delta=0.1, lr=0.001)


def mnist_2(data: Folder) -> Scenario:
    """The labels of the digits 1 and 2 swap, client by client; needs MNIST"""
    return _mnist(2, data)


def mnist_4(data: Folder) -> Scenario:
    """Three swaps of two digits' labels come, go and return; needs MNIST"""
    return _mnist(4, data)
