"""Frozen layers, anchors, balanced and weighted samples, and hidden features, in both trainers and at real sites."""

import numpy as np
import pytest
from deploy.consortium import Consortium, assert_same_scores, readings
from support import probabilities, probe, random_steps, unscaled
from torch import nn

from driftfed import InputError, Stream
from driftfed.federation import Job

STEPS = random_steps([[30, 20], [4, 4]], classes=3)
X, Y = (np.concatenate(part) for part in zip(*STEPS[0].values(), strict=True))
SGD = {"optimizer": "sgd", "lr": 0.1, "weight_decay": 0.01, "batch": 64, "local_steps": 3, "rounds": 1}


def small_module(features, classes):
    return nn.Sequential(nn.Linear(features, 5), nn.ReLU(), nn.Linear(5, classes))


def dropping_module(features, classes):
    """Its clients cannot be batched."""
    return nn.Sequential(nn.Linear(features, 5), nn.Sequential(nn.ReLU(), nn.Dropout(1e-9)), nn.Linear(5, classes))


MODELS = {"by sample": "mlp:5", "in panels": "mlp:20", "batched": small_module, "alone": dropping_module}


def first(look, steps=STEPS, **settings):
    return probe(unscaled(steps), look, **settings)[0]


def numerical_gradient(weights, layers, x, y):
    def loss(w):
        return -np.log(probabilities(w, layers, x)[np.arange(len(y)), y]).mean()

    return np.array([(loss(weights + shift) - loss(weights - shift)) / 2e-6 for shift in 1e-6 * np.eye(len(weights))])


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_an_anchor_and_a_frozen_body_follow_plain_gradient_descent(model):
    steps = random_steps([[25, 25], [4, 4]], classes=3)

    def look(federation):
        start, anchor = federation.initial_weights(), federation.initial_weights(1)
        pull = {"proximal": 0.7}
        jobs = [
            Job("held", start, federation.cells, settings=pull, anchor=anchor, frozen=federation.body),
            Job("free", start, federation.cells, settings=pull),
        ]
        return start, anchor, federation.layers, federation.train(jobs)

    start, anchor, layers, trained = first(look, steps, model=model, **SGD)
    is_head = np.arange(len(start)) >= layers[2].start
    for key, target, moves in (("held", anchor, is_head), ("free", start, True)):
        ends = []
        for x, y in steps[0].values():
            w = start.astype(np.float64)
            for _ in range(3):
                w = w - 0.1 * moves * (numerical_gradient(w, layers, x, y) + 0.01 * w + 0.7 * (w - target))
            ends.append(w)
        assert trained[key] == pytest.approx(np.mean(ends, axis=0), abs=2e-5)
    assert (trained["held"][~is_head] == start[~is_head]).all()


@pytest.mark.parametrize("model", ["mlp:5", "linear", small_module], ids=["dense", "linear", "torch"])
def test_hidden_features_and_losses_are_those_of_a_forward_pass(model):
    def look(federation):
        pool = {0: federation.initial_weights()}
        found = federation.evaluate(pool, federation.cells, hidden=True, losses=True)
        return pool[0], federation.layers, found, federation.predict(pool, federation.cells, hidden=True)

    weights, layers, found, label_free = first(look, model=model)
    matrix, bias = (weights[layer.start : layer.stop].reshape(layer.shape) for layer in layers[:2])
    hidden = X if model == "linear" else np.maximum(X @ matrix.T + bias, 0)
    of_class = hidden[30:][Y[30:] == 2]
    assert found.hidden_counts[1, 2] == len(of_class)
    assert found.hidden_sums[0, 1, 2] == pytest.approx(of_class.sum(axis=0), abs=1e-4)
    assert found.hidden_squares[0, 1, 2] == pytest.approx(np.square(of_class).sum(axis=0), abs=1e-4)
    assert label_free.hidden_sums[0, 0] == pytest.approx(hidden[:30].sum(axis=0), abs=1e-4)
    assert found.labels.tolist() == Y.tolist()
    assert found.losses[0] == pytest.approx(-np.log(probabilities(weights, layers, X)[np.arange(50), Y]), abs=1e-5)


def learnt_share(**weighing):
    """Return the probability of class 1 that a model with no information learns, where one sample in ten has it."""
    y = (np.arange(200) % 10 == 0).astype(int)
    cells = {"a": (np.zeros((100, 1), np.float32), y[:100]), "b": (np.zeros((100, 1), np.float32), y[100:])}

    def look(federation):
        given = {name: value(y) if callable(value) else value for name, value in weighing.items()}
        trained = federation.train([Job(0, federation.initial_weights(), federation.new_cells[::-1], **given)])[0]
        return probabilities(trained, federation.layers, np.zeros((1, 1)))[0, 1]

    return first(look, [cells, cells], model="linear", optimizer="sgd", lr=0.2, batch=512, rounds=30, weight_decay=0)


def test_samples_are_drawn_by_their_weights_or_balanced():
    assert learnt_share() == pytest.approx(0.1, abs=0.02)
    assert learnt_share(balanced=True) == pytest.approx(0.5, abs=0.02)
    assert learnt_share(sample_weights=lambda y: 1 + 2 * y) == pytest.approx(0.25, abs=0.02)
    # The first cell is only its rare class, and so has a tenth of the other's weight in the average.
    only_rare = learnt_share(sample_weights=lambda y: np.where(np.arange(200) < 100, y, 1))
    assert 0.14 < only_rare < 0.22


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"frozen": "0.weight"}, "tuple of names"),
        ({"frozen": ("0.wieght",)}, "Did you mean '0.weight'"),
        ({"anchor": np.zeros(3)}, "anchor of the job 0"),
        ({"sample_weights": np.ones(2)}, "50 finite numbers"),
        ({"sample_weights": -np.ones(50)}, "0 or more"),
    ],
)
def test_a_mistaken_job_is_explained(fields, cause):
    with pytest.raises(InputError, match=cause):
        first(lambda federation: federation.train([Job(0, federation.initial_weights(), federation.cells, **fields)]))


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("strategy", ["fedccfa", "fedrc", "feroma:warm_rounds=1", "ditto"])
def test_real_sites_give_the_simulator_s_scores(tmp_path, strategy):
    consortium = Consortium(tmp_path, strategies=[strategy], model="mlp:6", training={"rounds": 2})
    table = readings(5, 30)
    assert_same_scores(consortium.update(table).outcome, consortium.simulated(table), tolerance=1e-3)


def test_under_a_rule_of_fewest_rows_no_loss_and_no_small_class_is_told():
    table = readings(4, 12)
    stream = Stream.from_table(table, label="fault", client="site", time="date", step="1d", warm_up=1, min_rows=5)

    def look(federation):
        return federation.evaluate({0: federation.initial_weights()}, federation.cells, hidden=True, losses=True)

    found = probe(stream, look, model="mlp:4")[-1]
    assert np.ptp(found.losses.reshape(-1, 12), axis=1).max() == 0
    assert (np.diff(found.labels.reshape(-1, 12)) >= 0).all()
    told = found.hidden_counts.sum(axis=1)
    assert set(told.tolist()) == {0, 12}
    assert found.hidden_counts[told > 0].min() >= 5
    assert not found.hidden_sums[0, told == 0].any()
