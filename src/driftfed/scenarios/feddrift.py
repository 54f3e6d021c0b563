"""The scenarios of Jothimurugesan et al., "Federated Learning under Distributed Concept Drift" (2023)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from driftfed.scenarios.boundaries import SEA, Circle, Sine
from driftfed.scenarios.concept import Concept
from driftfed.scenarios.dataset import Dataset
from driftfed.scenarios.recipe import ScenarioRecipe
from driftfed.scenarios.schedule import Schedule
from driftfed.streams.arranged import ArrangedStream, Chosen
from driftfed.streams.images.public_sets import mnist_training_images
from driftfed.streams.public import Folder
from driftfed.streams.stream import as_stream

TRAINING = {
    "optimizer": "adam",
    "amsgrad": True,
    "lr": 0.01,
    "weight_decay": 0.001,
    "rounds": 100,
    "local_steps": 50,
    "batch": 50,
    "memory": None,
}

# There is one schedule for each number of concepts. A word is a step, and each digit is one client's concept.
_SCHEDULES = {
    2: "0000000000 0000000000 0000000000 0100000100 0111010100 0111010110 "
    "1111011110 1111011110 1111111111 1111111111 1111111111",
    4: "0000000000 0000000000 1112220000 1112220030 2211222130 2221232130 "
    "2321133133 3323133213 3033313213 0033312223 0033312223",
}
_SEA_THRESHOLDS = (9.0, 8.0, 7.0, 9.5)
_MNIST_SWAPS = ((), ((1, 2),), ((3, 4),), ((5, 6),))


def _recipe(name: str, concepts: Sequence[Concept], delta: float, **training: Any) -> ScenarioRecipe:
    """Add the paper's schedule, model and settings to the concepts. ``delta`` is FedDrift's threshold."""
    matrix = [[int(digit) for digit in word] for word in _SCHEDULES[len(concepts)].split()]
    hidden_units = 2 * len(concepts[0].features)
    defaults = {
        "model": f"mlp:{hidden_units}",
        "training": TRAINING | training,
        "strategies": {
            "feddrift": {"delta": delta, "max_models": None},
            "driftsurf": {"delta": 0.2 if name == "sine-2" else delta / 2},
            "adaptive-fedavg": {"lr": 0.1 if name == "sine-2" else 0.01},
            "ifca": {"models": len(concepts)},
        },
    }
    schedule = Schedule.from_matrix(matrix)
    return ScenarioRecipe(concepts, schedule, samples=500, test_steps=1, name=name, defaults=defaults)


def sine_2() -> ScenarioRecipe:
    """Return SINE-2, whose second concept swaps the classes of the first."""
    return _recipe("sine-2", [Sine(), Sine(swap=((0, 1),))], delta=0.2)


def circle_2() -> ScenarioRecipe:
    """Return CIRCLE-2, whose circles differ in centre and radius."""
    circles = [Circle(center=(0.2, 0.5), radius=0.15), Circle(center=(0.6, 0.5), radius=0.25)]
    return _recipe("circle-2", circles, delta=0.1)


def sea_2() -> ScenarioRecipe:
    """Return SEA-2, which has the first two of SEA-4's thresholds."""
    return _recipe("sea-2", [SEA(threshold) for threshold in _SEA_THRESHOLDS[:2]], delta=0.04)


def sea_4(thresholds: tuple[float, float, float, float] = _SEA_THRESHOLDS) -> ScenarioRecipe:
    """Return SEA-4, by default with the thresholds that the paper states."""
    return _recipe("sea-4", [SEA(threshold) for threshold in thresholds], delta=0.04)


def mnist(concept_count: int, data: Folder) -> ScenarioRecipe:
    """Return MNIST-2 or MNIST-4, in which each concept after the first swaps the labels of two digits."""
    return _recipe(f"mnist-{concept_count}", swapped_digits(concept_count, data), delta=0.1, lr=0.001)


def swapped_digits(concept_count: int, data: Folder) -> list[Dataset]:
    """Return MNIST as it is, and then with the labels 1 and 2, 3 and 4, or 5 and 6 swapped."""
    images = mnist_training_images(data)
    one_cell = Chosen("all", np.arange(images.train))
    stream = as_stream(ArrangedStream(images.source, [[one_cell]]))
    return [Dataset(stream, swap=swap) for swap in _MNIST_SWAPS[:concept_count]]
