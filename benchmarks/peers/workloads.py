"""The four workloads, their data, and the clock that every peer runs against. This needs only NumPy."""

import json
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LEAST_STEPS, SECONDS = 3, 3.0  # a slow peer stops once it has had both


class Workload(NamedTuple):
    """FedAvg on each step's new cells, after testing on them. Optimisers restart in every round."""

    clients: int
    widths: tuple[int, int, int]
    samples: int  # in a cell
    batch: int
    local_steps: int
    optimizer: str
    lr: float
    rounds: int  # in a step
    steps: int

    @property
    def updates(self) -> int:
        """Optimiser steps in one step of the stream."""
        return self.clients * self.local_steps * self.rounds

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Gaussian classes with 5% label noise, shaped (steps, clients, samples, ...)."""
        rng, (features, _, classes) = np.random.default_rng(0), self.widths
        centres = rng.normal(size=(classes, features))
        centres -= centres.mean(axis=0)
        centres *= 2.5 / np.linalg.norm(centres, axis=1, keepdims=True)
        y = rng.integers(classes, size=(self.steps, self.clients, self.samples))
        x = centres.astype(np.float32)[y] + rng.standard_normal((*y.shape, features), np.float32)
        return x, np.where(rng.random(y.shape) < 0.05, rng.integers(classes, size=y.shape), y)

    def weights(self) -> list[np.ndarray]:
        """Two matrices, shaped (outputs, inputs), each followed by its biases; drawn as PyTorch does."""
        rng, (features, hidden, classes) = np.random.default_rng(1), self.widths
        shapes = [(hidden, features), (hidden,), (classes, hidden), (classes,)]
        scales = [features**-0.5] * 2 + [hidden**-0.5] * 2
        return [rng.uniform(-s, s, shape).astype(np.float32) for shape, s in zip(shapes, scales, strict=True)]


WORKLOADS = {
    "tiny": Workload(10, (3, 6, 2), 500, 50, 50, "adam", 0.01, rounds=20, steps=200),
    "wide": Workload(10, (2, 1000, 2), 100, 100, 1, "sgd", 0.02, rounds=10, steps=200),
    "dense": Workload(10, (54, 1000, 7), 100, 100, 1, "sgd", 0.1, rounds=10, steps=50),
    "fleet": Workload(1000, (20, 32, 2), 160, 32, 5, "sgd", 0.2, rounds=3, steps=30),
}
Step = Callable[[int], float]  # tests on that step's cells, trains on them, and returns the accuracy


def timed(work: Workload, step: Step) -> dict[str, object]:
    """Microseconds for an optimiser step, the first step left out as a warm-up; and the accuracy at each step."""
    accuracy, start = [step(0)], time.perf_counter()
    while len(accuracy) < work.steps and (len(accuracy) < LEAST_STEPS or time.perf_counter() - start < SECONDS):
        accuracy.append(step(len(accuracy)))
    seconds = time.perf_counter() - start
    return {"microseconds": 1e6 * seconds / (len(accuracy) - 1) / work.updates, "accuracy": accuracy}


def report(measure: Callable[[Workload], dict[str, object]]) -> None:
    """Measure the workloads that are named on the command line."""
    for name in sys.argv[1:]:
        print("RESULT", json.dumps({"workload": name, **measure(WORKLOADS[name])}), flush=True)
