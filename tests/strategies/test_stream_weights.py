import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from support import QUICK, flip, probabilities, probe, random_steps, states, unscaled

from driftfed.strategies import StreamWeights
from driftfed.strategies.parts import bound


@pytest.mark.parametrize(("ratio", "published"), [(0.15, [0.12, 0.45, 0.95]), (0.284, [0.08, 0.32, 0.69])])
def test_the_solver_gives_the_published_historical_weights(ratio, published):
    fresh = np.arange(50) >= 25
    found = [bound.best_weights(np.where(fresh, 1 - h, h), fresh, ratio)[:25].sum() for h in (0.05, 0.2, 0.5)]
    assert found == pytest.approx(published, abs=0.01)


@given(st.lists(st.tuples(st.integers(1, 100), st.booleans()), min_size=2, max_size=8), st.floats(0.05, 5))
def test_the_solver_agrees_with_a_general_optimiser(clients, ratio):
    sizes, fresh = map(np.array, zip(*clients, strict=True))

    def psi(p):
        return np.linalg.norm(p[fresh]) + ratio * np.sqrt(np.sum(p**2 / sizes) * sizes.sum())

    simplex = {"bounds": [(0, 1)] * len(sizes), "constraints": {"type": "eq", "fun": lambda p: p.sum() - 1}}
    general, own = minimize(psi, sizes / sizes.sum(), tol=1e-12, **simplex).x, bound.best_weights(sizes, fresh, ratio)
    assert (own.sum(), own.min() >= 0) == (pytest.approx(1), True)
    assert psi(own) <= psi(general / general.sum()) + 1e-7
    assert own == pytest.approx(general, abs=0.01)


@pytest.mark.parametrize(
    ("strategy", "share"),
    [
        (StreamWeights("uniform", horizon=30), 60 / (60 + 30 * 8)),
        (StreamWeights("uniform"), 60 / (60 + 3 * 8)),
        (StreamWeights("historical"), 1),
        (StreamWeights("fresh"), 0),
        (StreamWeights(historical_share=0.7), 0.7),
        (StreamWeights(ratio=1, horizon=30), 0.2 + 0.16 / np.sqrt(2 - 0.16)),
    ],
    ids=str,
)
def test_the_model_learns_the_weight_of_the_historical_samples(strategy, share):
    # The inputs say nothing, and only the historical samples are of class 1.
    def cell(count, label):
        return np.zeros((count, 1)), [label] * count

    steps = [{"h1": cell(50, 1), "h2": cell(10, 1)}] + [{"f1": cell(4, 0), "f2": cell(4, 0)}] * 3
    settings = {"model": "linear", "optimizer": "sgd", "lr": 1, "weight_decay": 0, "local_steps": 1, "rounds": 300}
    state = states(unscaled(steps), strategy, memory_rule="newest", **settings)[-1]
    assert state.notes["historical_share"] == pytest.approx(share)
    assert 1 / (1 + np.exp(state.pool[0][2] - state.pool[0][3])) == pytest.approx(share, abs=0.01)


def test_the_probe_measures_the_loss_and_gradient_that_the_closed_form_gives():
    steps = random_steps([[20, 30]] * 2)

    def look(federation):
        return federation.initial_weights(), federation.layers, bound.probe(federation.initial_weights(), 1, federation)

    weights, layers, found = probe(unscaled(steps), look, model="linear", lr=0.1)[0]
    losses, gradients = [], []
    for x, y in steps[0].values():
        p = probabilities(weights, layers, x)
        losses.append(-np.log(p[np.arange(len(y)), y]).mean())
        gradients.append(np.linalg.norm((p - np.eye(2)[y]).T @ np.column_stack([x, np.ones(len(y))]) / len(y)))
    assert found == pytest.approx(
        {"loss": max(losses), "gradient": max(gradients), "distance": 0.1 * max(gradients)}, rel=1e-4
    )


def test_on_a_table_with_a_full_memory_uniform_weights_count_every_sample_once():
    assert states(flip(), StreamWeights("uniform"), **QUICK)[-1].notes["effective_samples"] == pytest.approx(12_000)


def test_the_probe_averages_the_squared_gradients_on_batches_that_a_small_training_batch_does_not_shrink():
    # With no inputs and one class, only the biases move, by the probability of the other class.
    steps = [{"a": (np.zeros((20, 1)), [1] * 20), "b": (np.zeros((20, 1)), [0, 1] * 10)}] * 2

    def look(federation):
        return bound.probe(np.zeros_like(federation.initial_weights()), 3, federation)

    found = probe(unscaled(steps), look, model="linear", lr=2, batch=1)[0]
    margin = 0.0
    norms = []
    for _ in range(3):
        error = 1 / (1 + np.exp(margin))
        norms.append(np.sqrt(2) * error)
        margin += 2 * 2 * error
    assert found["gradient"] == pytest.approx(np.sqrt(np.mean(np.square(norms))), rel=1e-4)
    assert found["distance"] == pytest.approx(2 * sum(norms), rel=1e-4)


def test_a_client_that_holds_less_than_a_batch_uses_each_sample_once():
    # Each cell has both classes equally often, so only drawing with replacement could part the biases for good.
    cell = np.zeros((2, 1)), [0, 1]
    steps = [{"historical": cell}] + [{"fresh": cell}] * 2
    settings = {"model": "linear", "optimizer": "sgd", "lr": 1, "weight_decay": 0, "local_steps": 1, "rounds": 20}
    weights = states(unscaled(steps), StreamWeights("uniform"), memory_rule="newest", batch=3, **settings)[-1].pool[0]
    assert weights[2] == pytest.approx(weights[3], abs=1e-5)
