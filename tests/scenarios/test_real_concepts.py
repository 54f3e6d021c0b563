import numpy as np
import pytest
from support import cells_of, samples_of

from driftfed import InputError, Stream, compare
from driftfed.scenarios import Change, Dataset, Drift, Scenario, Schedule, inject

rng = np.random.default_rng(0)
X = rng.normal(size=(24_000, 3)).astype(np.float32)
NAMES = np.array(["1", "2", "3"])[np.digitize(X[:, 0], [-0.5, 0.5])]
STREAM = Stream.from_arrays(X, NAMES, clients=2, step=6000, warm_up=1, scale=False)


def true_classes(x):
    return np.digitize(x[:, 0], [-0.5, 0.5])


def test_no_sample_is_dealt_twice_until_all_have_been_and_a_seed_reshuffles():
    scenario = Scenario([Dataset(STREAM)], Schedule(4, 7), samples=1000)
    x = np.concatenate([step.x for step in scenario.iter_steps(0)])
    assert len(np.unique(x[:24_000], axis=0)) == len(np.unique(x, axis=0)) == 24_000
    assert not np.array_equal(x[:4000], next(scenario.iter_steps(1)).x)


def test_a_swap_goes_by_the_names_of_the_classes():
    x, y = Dataset(STREAM, swap=[(1, 2)]).sample(500, rng)
    assert np.array_equal(y, np.array([1, 0, 2])[true_classes(x)])
    with pytest.raises(InputError, match="Unknown class '0'"):
        Dataset(STREAM, swap=[(0, 1)])


def test_features_are_shifted_stretched_and_blurred_in_standard_deviations():
    x, _ = Dataset(STREAM, shift={"x1": 2}, scale=(1, 1, 3), noise=0.75).sample(20_000, rng)
    assert x.mean(axis=0) == pytest.approx([0, 2, 0], abs=0.08)
    assert x.std(axis=0) == pytest.approx([1.25, 1.25, np.hypot(3, 0.75)], rel=0.03)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("form", ["real", "prior", "virtual"])
def test_composed_drift_has_its_form_and_severity_on_real_samples(form, in_place):
    drift = Drift(form=form, severity=0.4, start=2, coverage=0.5)
    concept = Dataset(STREAM)
    scenario = (
        inject(concept, drift) if in_place else Scenario.compose(concept, drift, clients=2, steps=4, samples=3000)
    )
    for client, (_, (_, old), (x, y), _) in cells_of(scenario).items():
        expected = 0.4 * (client == "1")
        assert np.mean(y != true_classes(x)) == pytest.approx(expected * (form == "real"), abs=0.03)
        if form == "prior":
            assert np.abs(np.bincount(y) / len(y) - np.bincount(old) / len(old)).sum() / 2 == pytest.approx(
                expected, abs=0.04
            )
        if form == "virtual":  # the mean of a normal whose lowest 40% are cut off
            assert np.linalg.norm(x.mean(axis=0)) == pytest.approx(0.644 * (client == "1"), abs=0.06)
    assert scenario.schema.rows == sum(len(step.y) for step in scenario.iter_steps(0))


def test_injection_touches_only_the_chosen_cells_and_its_truth_serves_the_oracle():
    scenario = inject([Dataset(STREAM), Dataset(STREAM, swap=[(1, 3)])], [Change(2, 1, ["1"])])
    assert samples_of(scenario)[:2] == samples_of(STREAM)[:2]
    before, after = cells_of(STREAM), cells_of(scenario, seed=5)
    assert np.array_equal(before["0"][3][1], after["0"][3][1])
    assert np.array_equal(before["1"][3][0], after["1"][3][0])
    assert np.array_equal(2 - before["1"][3][1], after["1"][3][1])
    assert compare(scenario, "oracle", seeds=1, lr=0.05).summary()["accuracy_stable"][0] > 0.95
