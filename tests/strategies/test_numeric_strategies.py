"""Strategies on a label that is a number."""

import json

import numpy as np
import pytest

from driftfed import check_strategy, compare
from driftfed.errors import InputError
from driftfed.scenarios import Change, Plane, Scenario, Schedule
from driftfed.strategies.auto.alarms import Alarms, AlarmState
from driftfed.strategies.catalogue import CATALOGUE, CLASSES_BY_ID
from driftfed.tasks import task_of
from driftfed.tasks.base import Extras
from driftfed.tasks.regression import comparisons

ONE_NAME_FOR_EACH_CLASS = [
    next(name for name, entry in CATALOGUE.items() if entry.kind is kind)
    for kind in CLASSES_BY_ID.values()
    if not kind.needs_classes
]


def partial_drift(noise=0.3):
    changes = [Change(5, 1, ["0", "1"]), Change(9, 0, ["0"])]
    return Scenario([Plane(0, noise=noise), Plane(120, noise=noise)], Schedule(4, 13, changes), samples=300)


def test_every_strategy_that_needs_no_classes_learns_a_number():
    steady = Scenario([Plane()], Schedule(3, 5))
    names = [*ONE_NAME_FOR_EACH_CLASS, "aue-pc"]
    results = compare(steady, names, seeds=1, workers=1, rounds=20, lr=0.02)
    last = results.scores.filter(step=4).select("strategy", "absolute_error", "samples").group_by("strategy").sum()
    errors = dict(zip(last["strategy"], last["absolute_error"] / last["samples"], strict=True))
    assert len(errors) == 1 + sum(not kind.needs_classes for kind in CLASSES_BY_ID.values())
    assert {name: error for name, error in errors.items() if error > 0.6} == {}  # a constant has 0.83


def test_a_strategy_that_needs_classes_is_refused_by_name():
    with pytest.raises(InputError, match="strategy kue is for classes"):
        compare("plane-sudden", ["fedavg", "kue"])
    with pytest.raises(InputError, match="kue needs classes"):
        check_strategy("kue", task="regression")


@pytest.mark.parametrize("name", ["auto", "feddrift", "reset", "driftsurf"])
def test_strategies_with_state_pass_the_checks_on_numbers(name):
    checks = ["saving", "empty_cells", "late_joiner", "through_bytes"]
    assert check_strategy(name, checks, task="regression") == checks


@pytest.mark.parametrize("noise", [0.05, 1.0])
def test_auto_and_feddrift_match_the_oracle_whatever_the_noise(noise):
    results = compare(partial_drift(noise), ["auto", "feddrift", "oracle", "fedavg"], seeds=1, workers=1, lr=0.02)
    mae = dict(results.summary().select("strategy", "mae_stable").iter_rows())
    for name in ("auto", "feddrift"):
        assert mae[name] - mae["oracle"] < 0.2 * (mae["fedavg"] - mae["oracle"])
    decisions = results.events.filter(strategy="auto").select("step", "kind", "clients").rows()
    true_decisions = [(5, "split", ["0", "1"]), (6, "confirm", ["0", "1"]), (9, "switch", ["0"])]
    if noise == 1:
        assert decisions == true_decisions
    else:  # the optimiser's own scatter is then most of the error, and may raise an alarm too
        assert true_decisions[0] in decisions


def test_a_race_starts_although_the_error_is_above_the_targets_spread():
    concepts = [Plane(noise=3), Plane(noise=3, offset=5), Plane(noise=3, offset=12)]
    stream = Scenario(concepts, Schedule(2, 6, [Change(0, 1), Change(4, 2)]), samples=500)
    events = compare(stream, ["driftsurf"], seeds=1, workers=1, rounds=1, lr=1e-6).events
    assert events["step"][0] == 4
    assert json.loads(events["evidence"][0])["best"] < 0


def alarm_steps(noise_at):
    """Return the alarms of six clients whose noise differs a hundredfold, and has no variance or even a mean."""
    rng = np.random.default_rng(0)
    clients = np.arange(6)
    alarms = Alarms(AlarmState.initial(6, 1, len(comparisons.ERROR_THRESHOLDS)), false_alarms=0.05)
    raised = []
    for step in range(40):
        residuals = rng.standard_cauchy((6, 100)) * (np.geomspace(0.01, 1, 6) * noise_at(step))[:, None]
        (counts,) = comparisons.exceedances(residuals.reshape(1, -1), 100 * np.arange(7))
        alarm = alarms.test_numbers(step, clients, np.zeros(6, int), counts, np.full(6, 100))
        raised += [(step, client) for client in np.flatnonzero(alarm.raised).tolist()]
    return raised


def test_the_charts_judge_each_client_by_its_own_noise():
    assert alarm_steps(lambda step: 1) == []
    assert alarm_steps(lambda step: np.array([4 if step == 39 else 1, 1, 1, 1, 1, 1])) == [(39, 0)]


def test_the_comparisons_are_the_sums_that_they_are_said_to_be():
    y = np.array([0, 0, 0, 100], np.float32)
    predictions = np.array([[0.3, -0.6, 0.0, 0.0], [0.0, 3.0, 0.0, 50.0]])
    extras = Extras(wins=True, products=True, exceedances=True)
    task = task_of(partial_drift().schema)
    sums = task.evaluate(predictions[..., None], 2, y, np.array([0, 3, 4]), extras)
    assert sums.keys() == task.evaluation_shapes(2, extras).keys()
    assert sums["exceedances"][0, 0, [0, 16, 18, 20]].tolist() == [2, 2, 1, 0]  # above 0.001, 0.25, 0.5 and 1
    losses = np.hypot(0.5, predictions - y)
    assert sums["squared_gaps"][0, 1, 0] == pytest.approx(np.square(losses[0, :3] - losses[1, :3]).sum())
    assert sums["products"][..., 0] == pytest.approx(np.array([[0.45, -1.8], [-1.8, 9]]))
    assert sums["products"][..., 1] == pytest.approx(np.array([[4, 2], [2, 1]]))
