"""Each of the ten features, measured back from samples with tools that know nothing of the concepts."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from support import cells_of

from driftfed import InputError
from driftfed.scenarios import SEA, Circle, Drift, Hyperplane, Scenario, Sine


def composed(concept=None, clients=1, steps=4, samples=4000, seed=0, **features):
    drift = Drift(**{"start": 2} | features)
    concept = concept or Hyperplane(dimensions=6)
    return cells_of(Scenario.compose(concept, drift, clients=clients, steps=steps, samples=samples, seed=seed))


def normal(cell):
    """The unit normal of a plane through the cube's centre, from the classes' means."""
    x, y = cell
    difference = x[y == 1].mean(axis=0) - x[y == 0].mean(axis=0)
    return difference / np.linalg.norm(difference)


def disagreement(old, new):
    return 1 - KNeighborsClassifier(1).fit(*old).score(*new)


def change_steps(cells):
    return [step + 1 for step, pair in enumerate(itertools.pairwise(map(normal, cells))) if np.dot(*pair) < 0.85]


@pytest.mark.parametrize(
    "concept", [Hyperplane(), Sine(), Circle(radius=0.35), SEA(label_noise=0)], ids=lambda c: type(c).__name__
)
@pytest.mark.parametrize("severity", [0.15, 0.45, 0.8, 1])
def test_real_drift_relabels_its_severity_and_leaves_the_inputs(concept, severity):
    _, old, new, _ = composed(concept, severity=severity, samples=8000)["0"]
    assert disagreement(old, new) == pytest.approx(severity, abs=0.03)
    assert np.abs(old[0].mean(axis=0) - new[0].mean(axis=0)).max() < 0.06 * old[0].std()


@pytest.mark.parametrize("severity", [0.1, 0.4])
def test_prior_drift_moves_only_the_class_mix(severity):
    _, old, new, _ = composed(Sine(), form="prior", severity=severity, samples=8000)["0"]
    assert abs(old[1].mean() - new[1].mean()) == pytest.approx(severity, abs=0.02)
    assert disagreement(old, new) < 0.02
    assert np.allclose(*(x[y == 1].mean(axis=0) for x, y in (old, new)), atol=0.02)


@pytest.mark.parametrize("severity", [0.3, 0.7])
def test_virtual_drift_moves_only_the_inputs(severity):
    _, old, new, _ = composed(Sine(), form="virtual", severity=severity, samples=300_000)["0"]
    before, after = (np.histogram2d(*x.T, bins=50, range=[[0, 1]] * 2)[0] / len(x) for x, _ in (old, new))
    assert np.abs(before - after).sum() / 2 == pytest.approx(severity, abs=0.04)
    assert old[1].mean() == pytest.approx(new[1].mean(), abs=0.015)
    assert disagreement(old, new) < 0.01


@pytest.mark.parametrize(("speed", "one_boundary_fits"), [("gradual", False), ("incremental", True)])
def test_a_slow_change_takes_its_duration_and_mixes_or_moves_the_boundary(speed, one_boundary_fits):
    cells = composed(Hyperplane(), steps=14, speed=speed, duration=8, severity=0.5)["0"]
    lost = [disagreement(cells[0], cell) for cell in cells[1:]]
    assert lost == pytest.approx(np.clip(np.arange(-1, 12) / 8, 0, 1) * 0.5, abs=0.045)
    assert (LogisticRegression(C=100).fit(*cells[6]).score(*cells[6]) > 0.97) == one_boundary_fits


@pytest.mark.parametrize("frequency", [0.1, 0.25])
@pytest.mark.parametrize("predictability", [1, 0.6, 0.3])
def test_frequency_and_predictability_are_the_mean_and_variation_of_the_intervals(frequency, predictability):
    features = {"frequency": frequency, "predictability": predictability, "recurrence": 1, "severity": 0.4}
    intervals = np.diff(change_steps(composed(steps=150, samples=1500, **features)["0"]))
    assert 1 / intervals.mean() == pytest.approx(frequency, rel=0.02)
    assert 1 - intervals.std() / intervals.mean() == pytest.approx(predictability, abs=0.05)


@pytest.mark.parametrize("recurrence", [0, 0.3, 1])
def test_recurrence_is_the_share_of_returns_and_every_change_keeps_its_severity(recurrence):
    cells = composed(steps=13, frequency=1, recurrence=recurrence, samples=30_000)["0"][1:]
    normals = np.array([normal(cell) for cell in cells])
    returns = [(normals[:step] @ normals[step]).max() > 0.998 for step in range(2, len(cells))]
    assert np.mean(returns) == pytest.approx(recurrence)
    for old, new in itertools.pairwise(cells[:5]):
        assert 1 - LogisticRegression(C=100).fit(*old).score(*new) == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(("synchronism", "onsets"), [(1, [2, 2, 2, 2]), (0.5, [2, 4, 6, 8]), (0, [2, 6, 10, 14])])
def test_coverage_and_synchronism_say_who_drifts_and_when(synchronism, onsets):
    cells = composed(clients=10, steps=18, samples=1000, coverage=0.4, synchronism=synchronism, severity=0.5)
    assert [change_steps(own) for own in cells.values()] == [[]] * 6 + [[step] for step in onsets]


@pytest.mark.parametrize(("direction", "correlation"), [(1, 1), (0.5, 1), (0, 1), (1, 0.5), (1, 0), (0, 0.7)])
def test_direction_and_correlation_compare_the_clients_moves(direction, correlation):
    features = {"direction": direction, "correlation": correlation, "severity": 0.4}
    cells = composed(Hyperplane(dimensions=10), clients=8, samples=20_000, **features)
    start = np.mean([normal(own[0]) for own in cells.values()], axis=0)
    moves = np.array([normal(own[3]) - start * (start @ normal(own[3])) for own in cells.values()])
    moves /= np.linalg.norm(moves, axis=1, keepdims=True)
    cosines = (moves @ moves.T)[np.triu_indices(8, 1)]
    assert np.abs(cosines).mean() == pytest.approx(correlation, abs=0.06)
    if correlation:
        assert abs(np.sign(moves @ moves[0]).mean()) == direction


@pytest.mark.parametrize(
    ("concept", "features", "cause"),
    [
        (Hyperplane(), {"recurrence": 0.5}, "Set a frequency"),
        (Hyperplane(), {"speed": "gradual"}, "needs a duration"),
        (Hyperplane(), {"duration": 5}, "abrupt change has no duration"),
        (Hyperplane(), {"speed": "gradual", "duration": 8, "frequency": 0.5}, "cannot come every 2"),
        (Hyperplane(), {"speed": "gradual", "duration": 90}, "does not end within"),
        (Hyperplane(), {"frequency": 0.001}, "hold only 1 change"),
        (Hyperplane(), {"frequency": 1, "predictability": 0.5}, "cannot be less predictable than 1.00"),
        (Hyperplane(), {"frequency": 0.2, "severity": 1}, "runs out of new concepts after 2"),
        (Hyperplane(), {"coverage": 0.01}, "reaches none"),
        (Hyperplane(), {"coverage": 0.25, "synchronism": 0}, "two or more"),
        (Hyperplane(), {"correlation": 0.5}, "more dimensions"),
        (Hyperplane(), {"direction": 0, "severity": 1}, "all directions lead to the same"),
        (Hyperplane(dimensions=5), {"direction": 0, "correlation": 0}, "share no line"),
        (Hyperplane(), {"form": "prior", "severity": 0.8}, "out of reach: .* 0.50"),
        (Sine(), {"speed": "incremental", "duration": 5, "severity": 1}, "cannot be incremental"),
        (Sine(), {"form": "reel"}, "'form' cannot be 'reel'"),
    ],
)
def test_an_impossible_combination_is_explained(concept, features, cause):
    with pytest.raises(InputError, match=cause):
        composed(concept, clients=4, steps=40, samples=1, **features)


shares = st.sampled_from([0, 0.3, 0.5, 1, 1])


@given(
    st.fixed_dictionaries(
        {
            "form": st.sampled_from(["real", "virtual", "prior"]),
            "severity": st.sampled_from([0.1, 0.3]),
            "frequency": st.sampled_from([0.05, 0.1]),
            "coverage": st.sampled_from([0.5, 1]),
            **dict.fromkeys(["recurrence", "predictability", "synchronism", "direction", "correlation"], shares),
        }
    ),
    st.sampled_from([{}, {"speed": "gradual", "duration": 3}, {"speed": "incremental", "duration": 4}]),
)
def test_any_combination_is_refused_in_words_or_gives_each_covered_client_the_same_number_of_changes(features, speed):
    try:
        scenario = Scenario.compose(
            Hyperplane(dimensions=3), Drift(**features, **speed), clients=4, steps=60, samples=2
        )
    except InputError:
        return
    counts = np.bincount([int(client) for client, _, _ in scenario.true_changes()], minlength=4)
    assert np.count_nonzero(counts) == 4 * features["coverage"]
    assert len(set(counts[counts > 0])) == 1
    assert sum(len(step.y) for step in scenario.iter_steps(0)) == scenario.schema.rows
