"""The streams on which strategies are ranked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tables import TABLES, read

from driftfed import Stream
from driftfed.scenarios import Change, Concept, Hyperplane, Scenario, Schedule
from driftfed.studies.impact import beyond

_CENTRES = 1.2 * np.random.default_rng(0).normal(size=(8, 10))


@dataclass(frozen=True)
class Blobs(Concept):
    """This concept has eight Gaussian classes in ten dimensions."""

    classes = tuple("abcdefgh")

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        y = rng.integers(len(_CENTRES), size=count)
        return (_CENTRES[y] + rng.normal(size=(count, 10))).astype(np.float32), y


def bursts() -> Scenario:
    """Return a scenario in which, every four steps, two other classes make up all of the samples."""
    rng = np.random.default_rng(1)
    concepts = [Blobs(class_mix=tuple((rng.permutation(8) < 2) / 2)) for _ in range(30)]
    changes = [Change(step=4 * number, concept=number) for number in range(1, len(concepts))]
    return Scenario(concepts, Schedule(clients=10, steps=120, changes=changes), name="bursts")


def stationary(clients: int = 10, steps: int = 120, samples: int = 100) -> Scenario:
    """Return a noisy plane that never drifts."""
    concept = Hyperplane(dimensions=5, label_noise=0.05)
    return Scenario([concept], Schedule(clients, steps), samples=samples, name="stationary")


def impact(number: int) -> Scenario:
    """Return an impact scenario without the paper's training, whose one SGD update a step hides the strategy."""
    scenario = Scenario.named(f"impact-{number}")
    scenario.defaults = {}
    return scenario


def seasons(data: Path) -> Stream:
    """Return the task of telling whether a day of the rain data is warm, from features that hide the season."""
    features = "Humidity3pm,Pressure9am,WindDir3pm,WindSpeed3pm,Rainfall,Sunshine"
    options = {"label": "MaxTemp>24", "time": "Date", "clients": 10, "step": "1mo", "features": features}
    return read(data / TABLES["rain"].path, **options)


def all_streams(data: Path) -> dict[str, Callable[[], Stream]]:
    """Return a function that builds each stream, so that only those that are used are read."""
    tables = ("rain", "electricity", "beijing", "covertype", "flu", "crashes", "bikes")
    levels = {"recurrence": 1, "frequency": 0.1, "predictability": 0.2, "direction": 0, "correlation": 0.5}
    return {
        **{name: partial(TABLES[name].stream, data) for name in tables},
        "stationary": stationary,
        "bursts": bursts,
        **{feature: partial(beyond.scenario, feature, level) for feature, level in levels.items()},
        **{name: partial(Scenario.named, name, data) for name in ("sine-2", "circle-2", "sea-2", "sea-4")},
        **{f"impact-{number}": partial(impact, number) for number in range(1, 16)},
        **{
            name: partial(Scenario.named, name, data)
            for name in ("mnist-2", "mnist-4", "swap-sudden", "swap-recurring")
        },
    }
