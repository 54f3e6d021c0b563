"""The tests behind an alert, against SciPy's and against their stated rates on streams that do not change."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from driftfed import Stream
from driftfed.monitoring.absence import absences
from driftfed.monitoring.deviance import ratio_z, share_z, student_z
from driftfed.monitoring.inputs import InputMonitor
from driftfed.monitoring.performance import score_tests
from driftfed.monitoring.thresholds import normal_threshold, threshold


def stream_of(x, rows, clients):
    step, client, _ = np.indices((len(x) // rows // clients, clients, rows)).reshape(3, -1)
    table = pl.DataFrame(x).fill_nan(None).with_columns(step=step, client=client, label=np.arange(len(x)) % 2)
    return Stream.from_table(table, label="label", client="client", time="step", warm_up=2)


def scores_of(correct, rows):
    step, client = np.indices(correct.shape).reshape(2, -1)
    table = {"step": step, "client": client.astype(str), "samples": rows, "correct": correct.ravel()}
    return pl.DataFrame(table), stream_of(np.arange(6.0 * correct.shape[1]), 2, correct.shape[1]).schema


@pytest.mark.parametrize("counts", [(14, 6, 100, 300), (3, 47, 30, 170), (0, 25, 40, 60)])
def test_the_z_of_two_shares_is_that_of_the_g_test(counts):
    wrong, right, wrong_before, right_before = np.array(counts, float)
    rows, rows_before = wrong + right, wrong_before + right_before
    expected = stats.chi2_contingency(np.reshape(counts, (2, 2)), lambda_="log-likelihood").statistic
    assert share_z(wrong / rows, rows, wrong_before / rows_before, rows_before) ** 2 == pytest.approx(expected)


@pytest.mark.parametrize("ratio", [0.4, 1.5, 3.0])
def test_the_z_of_a_ratio_is_about_as_rare_as_its_f(ratio):
    expected = stats.norm.isf(stats.f.sf(ratio, 40, 600))
    assert ratio_z(np.array(ratio), np.array(20), np.array(300)) == pytest.approx(expected, abs=0.1)


def test_student_s_t_becomes_a_z_that_is_as_rare():
    t = np.array([1.0, 3.0, 8.0])
    assert student_z(t, np.array(10)) == pytest.approx(stats.norm.isf(stats.t.sf(t, 10)), abs=0.05)


@pytest.mark.parametrize("noise", [stats.norm, stats.laplace(scale=0.8)], ids=["normal", "heavy"])
def test_a_threshold_keeps_its_rate_also_under_heavy_tails(noise):
    rng = np.random.default_rng(0)
    steps = np.repeat(np.arange(100), 20)
    limits = np.array([threshold(0.02, 20, noise.rvs(size=2000, random_state=rng), steps) for _ in range(100)])
    assert 0.008 < np.mean(1 - noise.cdf(limits) ** 20) < 0.035


@pytest.mark.parametrize(("rows", "wobble"), [(10, 0), (400, 0), (400, 0.04)], ids=["small", "large", "overdispersed"])
def test_steady_scores_seldom_pass_the_threshold_and_a_flip_does(rows, wobble):
    rng = np.random.default_rng(0)
    correct = rng.binomial(rows, rng.uniform(0.8, 0.9, 20) + rng.normal(0, wobble, (400, 20)).clip(max=0.09))
    correct[-1, 3] = rows - correct[-1, 3]
    z = score_tests(*scores_of(correct, rows)).z[10:]
    limit = normal_threshold(0.02 / 3, 21, 100)  # Scores get a third of the rate.
    assert (z[:-1] > limit).any(axis=1).mean() < 0.02
    assert np.flatnonzero(z[-1, :-1] > limit).tolist() == [3]


def test_a_client_stands_out_from_peers_whose_scores_swing_together():
    rng = np.random.default_rng(0)
    chances = np.repeat(rng.uniform(0.6, 0.95, (60, 1)), 12, axis=1)
    chances[-1] = 0.9
    chances[-1, 5] = 0.7  # That is within its own range.
    tests = score_tests(*scores_of(rng.binomial(500, chances), 500))
    assert np.flatnonzero(tests.z[-1] > 4).tolist() == [5]
    assert tests.is_by_peers[-1, 5]


def last_movements(x, state_after=None):
    stream = stream_of(x, rows=50, clients=3)
    monitor = InputMonitor(stream.schema)
    for step in stream.iter_steps(0):
        if step.index == state_after:
            monitor = InputMonitor(stream.schema, monitor.state_dict())
        monitor.add(step.index, step.clients, step.x, step.sizes)
    return monitor.table().filter(pl.col("step") == stream.schema.steps - 1, pl.col("z") > 4)


@pytest.mark.parametrize(
    ("change", "statistic", "value"),
    [(lambda x: x + 2, "mean", 2), (lambda x: 0 * x, "spread", 0), (lambda x: x * np.nan, "missing", 1)],
    ids=["shifted", "stuck", "missing"],
)
def test_a_moved_input_is_named_with_its_client_and_its_size(change, statistic, value):
    x = np.random.default_rng(0).normal(size=(20 * 3 * 50, 4))
    assert last_movements(x).is_empty()
    x[-50:, 1] = change(x[-50:, 1])
    found = last_movements(x)
    assert found.select("client", "column", "statistic").rows() == [("2", "column_1", statistic)]
    assert found["value"][0] == pytest.approx(value, abs=0.3)
    assert found.equals(last_movements(x, state_after=12))


def test_silence_is_unusual_only_for_a_client_that_is_regular():
    steps = {"daily": range(26), "weekdays": [step for step in range(26) if step % 7 < 5], "here": range(27)}
    cells = pl.DataFrame([{"client": name, "step": step} for name, own in steps.items() for step in own])
    found = {absence.client: absence.is_unusual for absence in absences(cells, 26, None)}
    assert found == {"daily": True, "weekdays": False}


def test_earlier_faults_do_not_raise_the_threshold():
    z = np.abs(np.random.default_rng(0).normal(size=(20, 5)))
    quiet = threshold(0.01, 5, z.ravel(), np.arange(20).repeat(5))
    z[12:17, 1] = 15
    assert threshold(0.01, 5, z.ravel(), np.arange(20).repeat(5)) == pytest.approx(quiet)
