"""The federation's verbs against brute force on the samples."""

import numpy as np
import pytest
from support import probabilities, probe, random_steps, unscaled

from driftfed import DivergenceError, InputError
from driftfed.federation import Assignment, Cells, Job

STEPS = random_steps([[30, 12, 0], [9, 0, 21], [5, 6, 7]], classes=3)
STREAM = unscaled(STEPS)
ONE_STEP = {"optimizer": "sgd", "lr": 1.0, "weight_decay": 0, "local_steps": 1, "batch": 1000, "model": "linear"}


def last(look, stream=STREAM, **settings):
    return probe(stream, look, **settings)[-1]


def held(federation):
    cells = federation.cells
    return [STEPS[step][federation.clients[client]] for step, client in zip(cells.step, cells.client, strict=True)]


def two_models(federation):
    return {"a": 4 * federation.initial_weights(0), 7: 4 * federation.initial_weights(1)}


def test_summaries_are_sums_over_each_cell():
    summary, cells = last(lambda f: (f.summarise(f.cells), held(f)))
    assert summary.class_counts.tolist() == [np.bincount(y, minlength=3).tolist() for _, y in cells]
    np.testing.assert_allclose(summary.sums, [x.sum(axis=0) for x, _ in cells], atol=1e-5)
    np.testing.assert_allclose(summary.squares, [(x**2).sum(axis=0) for x, _ in cells], rtol=1e-5)


def test_evaluation_matches_brute_force():
    f, pool, got = last(lambda f: (f, two_models(f), f.evaluate(two_models(f), f.cells, confusion=True, wins=True)))
    for cell, (x, y) in enumerate(held(f)):
        shares = [probabilities(weights, f.layers, x) for weights in pool.values()]
        right = [p.argmax(axis=1) == y for p in shares]
        for i, p in enumerate(shares):
            true = p[np.arange(len(y)), y]
            assert got.correct[i, cell] == right[i].sum()
            assert got.log_loss[i, cell] == pytest.approx(-np.log(true.clip(1e-7)).sum(), rel=1e-4)
            assert got.brier[i, cell] == pytest.approx(((p - np.eye(3)[y]) ** 2).sum(), rel=1e-4)
            assert got.miss[i, cell] == pytest.approx(((1 - true) ** 2).sum(), rel=1e-4)
            assert (got.confusion[i, cell] == np.eye(3)[y].T @ np.eye(3)[p.argmax(axis=1)]).all()
            assert got.wins[i, 1 - i, cell] == (right[i] & ~right[1 - i]).sum()


@pytest.mark.parametrize("vote", [False, True])
def test_a_mixture_weighs_probabilities_or_votes(vote):
    assignment = Assignment({1: 7}, default={"a": 3, 7: 2}, vote=vote)
    f, pool, got = last(lambda f: (f, two_models(f), f.evaluate(two_models(f), f.cells, [assignment])))
    for cell, (x, y) in enumerate(held(f)):
        a, b = (probabilities(weights, f.layers, x) for weights in pool.values())
        a, b = (np.eye(3)[p.argmax(axis=1)] if vote else p for p in (a, b))
        mixed = b if f.cells.client[cell] == 1 else 0.6 * a + 0.4 * b
        assert got.brier[0, cell] == pytest.approx(((mixed - np.eye(3)[y]) ** 2).sum(), rel=1e-4)


def test_limited_cells_use_so_many_distinct_samples():
    steps = [{"a": (np.eye(40), np.arange(40) % 2)}] * 2
    sums = last(lambda f: f.summarise(f.cells.limited(25, f.rng())).sums, unscaled(steps))
    assert sums.sum() == 25
    assert sums.max() == 1


@pytest.mark.parametrize(
    ("class_weight", "emphasis"), [(None, [1, 1, 1]), ("1=3,2=0.5", [1, 3, 0.5]), ("balanced", None)]
)
def test_one_averaged_step_is_a_gradient_step_on_the_pooled_samples(class_weight, emphasis):
    def look(f):
        return f, f.train([Job(0, f.initial_weights(), f.cells)], rounds=1)[0] - f.initial_weights()

    f, moved = last(look, class_weight=class_weight, **ONE_STEP)
    x, y = (np.concatenate(part) for part in zip(*held(f), strict=True))
    emphasis = np.array(emphasis or len(y) / (3 * np.bincount(y)))
    errors = (probabilities(f.initial_weights(), f.layers, x) - np.eye(3)[y]) * emphasis[y, None] / len(y)
    np.testing.assert_allclose(moved, -np.append(errors.T @ x, errors.sum(axis=0)), atol=1e-6)


@pytest.mark.parametrize("participation", [1.0, 0.6])
def test_many_calls_of_one_round_equal_one_call_of_many(participation):
    def at_once(f):
        return f.train([Job("k", f.initial_weights(), f.cells)], rounds=6)["k"]

    def in_turn(f):
        weights = f.initial_weights()
        for number in range(3):
            f.train([Job(number, weights, f.new_cells)], rounds=2)  # other jobs do not disturb it
            weights = f.train([Job("k", weights, f.cells)], rounds=1)["k"]
            weights = f.train_locally([Job("k", weights, f.cells)])["k"].average
        return weights

    settings = {"participation": participation, "batch": 4}
    assert np.array_equal(last(at_once, **settings), last(in_turn, **settings))


def test_local_models_average_by_samples_or_by_the_given_weights():
    def look(f):
        shares = np.array([0, 1, 3])[: len(f.clients)]
        job = Job(1, f.initial_weights(), f.cells, client_weights=shares, settings={"epochs": 2})
        return f.train_locally([Job(0, f.initial_weights(), f.cells), job])

    plain, weighted = last(look, batch=10).values()
    assert plain.shares.tolist() == [44, 18, 28]
    assert weighted.updates.tolist() == [10, 4, 6]
    np.testing.assert_allclose(plain.average, np.average(plain.weights, axis=0, weights=[44, 18, 28]), atol=1e-7)
    np.testing.assert_allclose(weighted.average, (weighted.weights[1] + 3 * weighted.weights[2]) / 4, atol=1e-7)


def test_cell_weights_set_how_often_samples_are_drawn():
    steps = [{"a": (np.zeros((50, 1)), [label] * 50)} for label in (0, 1)]

    def look(f):
        job = Job(0, f.initial_weights(), f.cells, cell_weights=3.0**f.cells.step)
        return probabilities(f.train([job])[0], f.layers, np.zeros((1, 1)))[0, 1]

    settings = ONE_STEP | {"lr": 0.2, "local_steps": 100, "batch": 500}
    assert last(look, unscaled(steps), **settings) == pytest.approx(0.75, abs=0.02)


def test_partial_participation_draws_that_share_anew_each_round():
    def look(f):
        return [f.train_locally([Job(0, f.initial_weights(), f.cells)])[0].clients.tolist() for _ in range(60)]

    drawn = last(look, unscaled(random_steps([[4] * 10] * 2)), participation=0.3)
    assert {len(clients) for clients in drawn} == {3}
    assert np.bincount(np.ravel(drawn)).min() >= 8  # 18 are expected


def test_a_job_with_no_cells_keeps_its_weights():
    before, after = last(lambda f: (f.initial_weights(), f.train([Job(0, f.initial_weights(), f.cells[:0])])[0]))
    assert np.array_equal(before, after)


def test_divergence_names_the_setting_to_change():
    with pytest.raises(DivergenceError, match=r"seed 0, step 0: .* Lower --lr from 1e\+06"):
        last(lambda f: f.train([Job(0, f.initial_weights(), f.cells)]), optimizer="sgd", lr=1e6)


@pytest.mark.parametrize(
    ("look", "cause"),
    [
        (lambda f: f.train(Job(0, f.initial_weights(), f.cells)), "list of jobs"),
        (lambda f: f.train([Job(0, f.initial_weights(), f.cells)] * 2), "Two jobs"),
        (lambda f: f.train([Job(0, np.zeros(3), f.cells)]), "flat array"),
        (lambda f: f.train([Job((0, 1), f.initial_weights(), f.cells)]), "whole number or text"),
        (lambda f: f.train([Job(0, f.initial_weights(), f.cells, np.ones(99))]), "cell_weights"),
        (lambda f: f.train([Job(0, f.initial_weights(), f.cells, settings={"rate": 1})]), "'rate'"),
        (lambda f: f.summarise(Cells(f.cells.step + 1, f.cells.client, f.cells.samples)), "not in memory"),
        (lambda f: f.evaluate(two_models(f), f.cells, [Assignment({0: "b"})]), "model 'b'"),
        (lambda f: f.evaluate(two_models(f), f.cells, [Assignment({"c0": "a"})]), "by position"),
        (lambda f: f.evaluate(two_models(f), f.cells, [Assignment(default={"a": 0})]), "not all 0"),
    ],
)
def test_misuse_is_explained(look, cause):
    with pytest.raises(InputError, match=cause):
        last(look)
