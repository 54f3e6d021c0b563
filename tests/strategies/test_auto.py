import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from support import flip, probe, random_steps, states, unscaled

from driftfed import compare
from driftfed.api.results import outcome_of
from driftfed.federation import Assignment
from driftfed.report.decision_log import decision_log
from driftfed.scenarios import Absence, Change, Hyperplane, Scenario, Schedule, Sine
from driftfed.strategies.auto.alarms import Alarms
from driftfed.strategies.auto.concepts import SLOTS
from driftfed.strategies.auto.stacking import best_mixtures


def noisy(angle):
    return Hyperplane(angle, label_noise=0.05)


def groups(state):
    return list(state.assignment.groups.values())


def partition(state):
    return np.unique(groups(state), return_inverse=True)[1].tolist()


@given(st.integers(0, 1000))
def test_the_mixture_is_that_of_a_general_optimiser(seed):
    residuals = np.random.default_rng(seed).normal(0.5, 1, (5, 8))
    products = residuals @ residuals.T
    simplex = {"bounds": [(0, 1)] * 5, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}}
    (own,), least = (
        best_mixtures(products[None], np.zeros(5, bool)),
        minimize(lambda w: w @ products @ w, [0.2] * 5, **simplex).fun,
    )
    assert own @ products @ own == pytest.approx(least, rel=1e-3)


def test_the_products_give_any_mixtures_brier_score():
    def look(federation):
        pool, cells = {k: federation.initial_weights(k) for k in range(2)}, federation.cells
        products, w = federation.evaluate(pool, cells, products=True).products, np.array([0.3, 0.7])
        return w @ products.T @ w, federation.evaluate(pool, cells, [Assignment(default={0: 0.3, 1: 0.7})]).brier[0]

    assert np.allclose(*probe(unscaled(random_steps([[5, 9]] * 2, classes=3)), look)[-1], rtol=1e-5)


@pytest.mark.parametrize(("samples", "steps"), [(5, 60), (100, 24), (5000, 16)])
def test_it_finds_who_drifts_whatever_the_size_of_the_cells(samples, steps):
    stream = Scenario([noisy(0), noisy(150)], Schedule(8, steps, [Change(steps // 2, 1, range(4))]), samples=samples)
    assert partition(states(stream, "auto")[-1]) == [1] * 4 + [0] * 4


@pytest.mark.parametrize(
    "settings", [{"label_delay": 2}, {"participation": 0.4}, {"rounds": 1}, {"epochs": 1}], ids=str
)
def test_it_does_so_under_other_settings_and_with_a_late_joiner(settings):
    schedule = Schedule(8, 30, [Change(10, 1, range(4))], [Absence([0, 7], stop=22)])
    last = compare(Scenario([noisy(0), noisy(150)], schedule), "auto", seeds=1, **settings).scores.filter(step=29)
    assert last.group_by("model").agg("concept")["concept"].list.n_unique().to_list() == [1, 1]
    assert last["correct"].mean() > 88


def test_two_new_concepts_at_once_are_told_apart_at_that_step():
    changes = [Change(6, 1, range(3)), Change(6, 2, range(3, 6))]
    after = states(Scenario([noisy(0), noisy(70), noisy(-70)], Schedule(8, 8, changes)), "auto")
    assert [len(set(groups(after[6])[rows])) for rows in (slice(3), slice(3, 6), slice(8))] == [1, 1, 3]


def test_clients_that_differ_from_the_start_are_separated():
    assert partition(states(flip(0, angle=90), "auto")[-1]) in ([0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0])


def test_a_concept_that_returns_gets_its_old_model():
    after = states(flip(5, range(6), steps=16, back=12), "auto")
    assert np.array_equal(after[4].pool[0], after[11].pool[0])
    assert (groups(after[11]), groups(after[12])) == ([1] * 6, [0] * 6)


def test_a_change_in_the_class_mix_is_no_new_concept():
    mixes = [Sine(class_mix=(0.95, 0.05)), Sine(class_mix=(0.1, 0.9))]
    events = compare(Scenario(mixes, Schedule(6, 30, [Change(15, 1)])), "auto", seeds=2).events
    assert "confirm" not in events["kind"]


@pytest.mark.parametrize("samples", [5, 100])
def test_without_drift_no_split_proves_out_and_the_work_stays_within_twice_fedavgs(samples):
    results = compare(Scenario([noisy(0)], Schedule(10, 80), samples=samples), ["auto", "fedavg"], seeds=4)
    summary = results.summary().sort("strategy")
    assert "confirm" not in results.events["kind"]
    assert summary["updates"][0] <= 2 * summary["updates"][1]
    assert summary["accuracy"][0] > summary["accuracy"][1] - 0.003


def test_the_recent_model_works_twice_as_long_only_while_the_stream_moves(monkeypatch):
    def updates(stream):
        return compare(stream, "auto", seeds=1).summary()["updates"][0]

    turns = [Change(step, step) for step in range(1, 30)]
    streams = Scenario([noisy(0)], Schedule(5, 30)), Scenario([noisy(8 * n) for n in range(30)], Schedule(5, 30, turns))
    hasty = [updates(stream) for stream in streams]
    monkeypatch.setattr("driftfed.strategies.auto.training.HASTE", 1)
    still, moving = np.divide(hasty, [updates(stream) for stream in streams])
    assert still < 1.05
    assert moving > 1.1


def test_the_pool_is_bounded_however_many_concepts_come():
    concepts = [Hyperplane(137.5 * n) for n in range(30)]
    after = states(Scenario(concepts, Schedule(2, 90, [Change(3 * n, n) for n in range(1, 30)])), "auto")
    assert max(after[-1].notes["concepts"]["opened"], len(after[-1].pool)) > SLOTS
    assert max(len(state.pool) for state in after) <= 3 * SLOTS + 1 + 2


def test_each_decision_is_stored_with_its_evidence_and_told_in_words():
    results = compare(flip(5, (0, 1), steps=14, back=10), "auto", seeds=1)
    assert results.events.select("step", "kind").rows() == [(5, "split"), (6, "confirm"), (10, "switch")]
    assert json.loads(results.events["evidence"][0])["errors"] > 0.9
    first, second = decision_log(outcome_of(results))
    assert first.startswith("From step 5, these 2 clients (0, 1) follow a different concept, number 1: errors rose")
    assert second.startswith("From step 10, these 2 clients (0, 1) follow concept 0")


@pytest.mark.parametrize(("answer", "raised"), [(1, True), (2, False)])
def test_wrong_answers_raise_an_alarm_only_if_their_class_still_occurs(answer, raised):
    alarms, one = Alarms({}, clients=1, slots=1, classes=3), np.zeros(1, np.int64)
    for step in range(5):
        alarms.test(step, one, one, np.diag([50, 50, 50])[None], 0.05)
    confusion = np.diag([10, 50, 0])
    confusion[0, answer] = 40
    assert alarms.test(5, one, one, confusion[None], 0.05).raised.tolist() == [raised]
