import tracemalloc

import numpy as np
import polars as pl
import pytest
from support import cells_of

from driftfed import compare
from driftfed.scenarios import Absence, Change, Hyperplane, Scenario, Schedule


def pooled(name, step):
    found = next(Scenario.named(name).iter_steps(0, step))
    return found.x, found.y


@pytest.mark.parametrize(("number", "share"), [(4, 1), (7, 0.683), (10, 0.317), (13, 0.5), (14, 0.1)])
def test_the_turns_relabel_the_share_that_geometry_gives(number, share):
    for step, expected in ((199, 0), (200, share)):
        x, y = pooled(f"impact-{number}", step)
        assert np.mean(y != (x[:, 1] > x[:, 0])) == pytest.approx(expected, abs=0.035)


def test_gradual_drift_rises_by_tenths():
    for step, expected in ((209, 0), (210, 0.1), (259, 0.5), (299, 0.9), (300, 1)):
        x, y = pooled("impact-5", step)
        assert np.mean(y != (x[:, 1] > x[:, 0])) == pytest.approx(expected, abs=0.04)


def test_the_sine_scenarios_change_only_the_margin_or_only_the_mix():
    (far, old), (near, new) = pooled("impact-1", 199), pooled("impact-1", 200)
    assert np.abs(far[:, 1] - np.sin(far[:, 0])).min() >= 0.2 > 0.1 >= np.abs(near[:, 1] - np.sin(near[:, 0])).max()
    means = [old.mean(), new.mean(), pooled("impact-2", 199)[1].mean(), pooled("impact-2", 200)[1].mean()]
    assert means == pytest.approx([0.5, 0.5, 0.1, 0.5], abs=0.04)


def test_the_true_changes_are_those_that_a_client_meets():
    assert Scenario.named("impact-15").true_changes() == [(str(k), 100 * k - 100, 100 * k - 100) for k in range(2, 11)]
    assert Scenario.named("impact-5").true_changes()[0] == ("1", 210, 300)
    assert Scenario.named("impact-6").true_changes()[0] == ("1", 201, 300)
    away = Schedule(2, 9, [Change(3, 1)], [Absence([0], 2, 5), Absence([1], 0, 4)])
    assert Scenario([Hyperplane(0), Hyperplane(90)], away).true_changes() == [("0", 5, 5)]


def test_noise_is_added_as_set():
    concept = Hyperplane(0, dimensions=4, noise_features=3, label_noise=0.2)
    x, y = cells_of(Scenario([concept], Schedule(1, 2), samples=20_000))["0"][0]
    assert x.shape[1] == 7
    assert np.mean(y != (x[:, 0] + x[:, 2] > 1)) == pytest.approx(0.2, abs=0.01)


def test_memory_does_not_grow_with_the_streams_length():
    def peak(steps):
        stream = Scenario([Hyperplane()], Schedule(100, steps), samples=20)
        tracemalloc.start()
        assert sum(1 for _ in stream.iter_steps(0)) == steps
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < 1.2 * peak(500)


# From a separate implementation in PyTorch, on the authors' data files: all steps, and the last 100.
@pytest.mark.parametrize(("number", "overall", "late"), [(6, 91.5, 99.6), (10, 94.2, 98.3), (15, 73.3, 89.2)])
def test_accuracy_matches_an_independent_implementation(number, overall, late):
    scores = compare(f"impact-{number}", "fedavg", seeds=2, workers=1).scores
    measured = [
        100 * part["correct"].sum() / part["samples"].sum() for part in (scores, scores.filter(pl.col("step") >= 900))
    ]
    assert measured == pytest.approx([overall, late], abs=2)
