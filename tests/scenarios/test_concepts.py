"""What users' own concepts and stored run folders rely on."""

import gc
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
from support import cells_of

from driftfed.scenarios import Change, Concept, Scenario, Schedule, Sine


@dataclass(frozen=True)
class Blobs(Concept):
    """Three classes, with fields that are named like parts of the sampler."""

    reference: float = 0.0
    relabel: float = 10.0
    classes = ("a", "b", "c")

    def draw(self, count, rng):
        y = rng.integers(3, size=count)
        return self.reference + self.relabel * y[:, None] + rng.normal(size=(count, 2)), y


def test_a_users_concept_gets_every_setting_whatever_its_fields_are_called():
    concept = Blobs(swap=[("a", "c")], class_mix=(0.7, 0.3, 0), focus=(0.5, 0))
    x, y = concept.sample(5000, np.random.default_rng(0))
    assert np.bincount(y) / len(y) == pytest.approx([0.7, 0.3], abs=0.02)
    # The upper half of a standard normal has a mean of 0.8.
    assert x[y == 0].mean(axis=0) == pytest.approx([20.8, 20], abs=0.06)


def test_a_users_settings_move_evenly_in_an_incremental_change():
    schedule = Schedule(1, 6, [Change(1, concept=1, speed="incremental", duration=4)])
    cells = cells_of(Scenario([Blobs(), Blobs(reference=8.0)], schedule, samples=3000))["0"]
    assert [x[y == 0].mean() for x, y in cells] == pytest.approx([0, 0, 2, 4, 6, 8], abs=0.1)


def test_a_concept_measures_its_reference_once():
    counts = []

    @dataclass(frozen=True)
    class Counted(Blobs):
        def draw(self, count, rng):
            counts.append(count)
            return super().draw(count, rng)

    concept = Counted(class_mix=(0.5, 0.5, 0))
    for seed in range(3):
        concept.sample(10, np.random.default_rng(seed))
    assert sum(count > 1000 for count in counts) == 1


def test_a_concept_is_freed_without_the_cycle_collector():
    concept = Sine(class_mix=(0.5, 0.5))
    concept.sample(10, np.random.default_rng(0))
    watched = weakref.ref(concept)
    gc.disable()
    try:
        del concept
        assert watched() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("name", "released"),
    [("sine-2", "e2cff291db43c3c71c8e2df6b174319b"), ("impact-6", "703fde539a644392ec77e5ad188340d8")],
)
def test_a_fingerprint_is_that_in_released_run_folders(name, released):
    assert Scenario.named(name).schema.fingerprint == released
