"""The behaviour that defines each method."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score
from support import QUICK, cells_of, flip, probabilities, probe, random_steps, states, unscaled

from driftfed import compare
from driftfed.api.results import outcome_of
from driftfed.federation import Job
from driftfed.models import MLP
from driftfed.models.building import build_model
from driftfed.scenarios import Change, Hyperplane, Scenario, Schedule
from driftfed.strategies import AUE, CFL, KUE, AdaptiveFedAvg, Decay, DriftSurf, FedAdam, FedProx, Flash, Reset

EVERYONE = range(6)
LAYERS = build_model(MLP(8), flip().schema, None).layers
TWO_WAYS = Scenario(
    [Hyperplane(0), Hyperplane(120), Hyperplane(240)], Schedule(6, 8, [Change(3, 1, (0, 1)), Change(3, 2, (2, 3))])
)


def served(state):
    return [state.assignment.clients[client] for client in EVERYONE]


def events(stream, strategy, **settings):
    return compare(stream, strategy, seeds=1, **QUICK | settings).events.select("step", "kind").rows()


def test_eager_shares_one_new_model_and_feddrift_c_opens_one_at_a_time():
    assert served(states(TWO_WAYS, "feddrift-eager:delta=0.2", **QUICK)[3]) == [1, 1, 1, 1, 0, 0]
    assert sorted(served(states(TWO_WAYS, "feddrift-c:delta=0.2", **QUICK)[3])) == [0, 0, 0, 0, 0, 1]


def test_feddrift_can_start_with_a_model_for_each_client_and_never_passes_its_cap():
    apart = states(flip(step=9), "feddrift:start_apart=true", **QUICK)
    assert (served(apart[0]), served(apart[4])) == (list(EVERYONE), [0] * 6)
    assert max(len(state.pool) for state in states(TWO_WAYS, "feddrift:max_models=2", **QUICK)) == 2


def test_a_windowed_variant_trains_no_past_cell():
    costs = outcome_of(compare(flip(4, steps=6), "oracle-w", seeds=1, **QUICK)).tables["costs"]
    assert (costs["updates"] / 20).to_list() == [6] * 6


@pytest.mark.parametrize(
    ("strategy", "share"), [(Decay("linear"), 3 / 6), (Decay(), 4 / 7), (Decay(half_life=0.5), 16 / 21)]
)
def test_decay_draws_each_step_by_its_weight(strategy, share):
    # Only the last step holds class 1, and the inputs say nothing, so the model learns that step's share.
    steps = [{"a": (np.zeros((50, 1)), [int(step == 2)] * 50)} for step in range(3)]
    settings = {"model": "linear", "optimizer": "sgd", "lr": 0.5, "weight_decay": 0, "batch": 4000, "local_steps": 40}
    *_, first, second = states(unscaled(steps), strategy, **settings)[-1].pool[0]
    assert 1 / (1 + np.exp(first - second)) == pytest.approx(share, abs=0.01)


def test_fedprox_keeps_the_weights_nearer_the_stronger_it_pulls():
    start = probe(flip(), lambda federation: federation.initial_weights(), **QUICK)[0]
    moved = [np.linalg.norm(states(flip(), FedProx(mu), **QUICK)[0].pool[0] - start) for mu in (0, 0.1, 10)]
    assert moved[0] > moved[1] > 5 * moved[2]


@pytest.mark.parametrize("flash", [False, True])
def test_the_server_optimisers_follow_their_formulas(flash):
    def by_hand(federation):
        w, m, v, d = federation.initial_weights(), 0, np.float32(0), 0
        for _ in range(5):
            u = federation.train([Job(0, w, federation.cells)], 1)[0] - w
            m, old, v = 0.9 * m + 0.1 * u, v, 0.99 * v + 0.01 * u**2
            b = old / (np.abs(u**2 - v) + old + 1e-30)
            d = flash * (b * d + (1 - b) * (u**2 - v))
            w = w + (0.03 if flash else 0.01) * m / (np.sqrt(v) - d + 0.001)
        return w

    settings = QUICK | {"rounds": 5, "lr": 0.005}
    found = states(flip(), Flash() if flash else FedAdam(), **settings)[0].pool[0]
    assert np.allclose(found, probe(flip(), by_hand, **settings)[0], atol=1e-5)


@pytest.mark.parametrize("tolerance", [0.0, 0.1, 10.0])
def test_a_flash_client_stops_at_the_first_epoch_that_gains_too_little(tolerance):
    stream = Scenario([Hyperplane(0)], Schedule(1, 2))
    settings = {"model": "linear", "optimizer": "sgd", "lr": 2, "batch": 100, "rounds": 1}

    def losses(federation):
        start, cells = federation.initial_weights(), federation.cells
        pool = federation.train([Job(n, start, cells, settings={"epochs": n}) for n in range(1, 30)])
        return federation.evaluate({0: start} | pool, cells).log_loss[:, 0] / 100

    gains = -np.diff(probe(stream, losses, **settings)[0])
    expected = next((epoch for epoch, gain in enumerate(gains, 1) if gain < tolerance / epoch), 30)
    run = compare(stream, Flash(tolerance=tolerance), seeds=1, epochs=30, **settings)
    assert outcome_of(run).tables["costs"]["updates"][0] == expected


def test_adaptive_fedavg_slows_while_calm_and_speeds_up_at_a_drift():
    after = states(flip(12, EVERYONE, steps=14), AdaptiveFedAvg(lr=0.5), **QUICK | {"rounds": 10})
    rates = [state.notes["lr"] for state in after]
    assert rates[0] == 0.5
    assert rates[11] < 0.05
    assert max(rates[12:]) > 3 * rates[11]


def test_driftsurf_replaces_its_model_only_after_a_race_that_the_new_one_wins():
    assert events(flip(4, EVERYONE), DriftSurf()) == [(4, "race"), (6, "replace")]
    assert events(flip(4, EVERYONE, back=5, steps=7), DriftSurf()) == [(4, "race"), (6, "keep")]
    serving = [state.assignment.default for state in states(flip(4, EVERYONE), DriftSurf(), **QUICK)]
    assert serving[4:7] == ["predictive", "reactive", "predictive"]


def test_aue_keeps_the_youngest_models_and_weighs_each_by_its_own_error():
    stream = flip(4, (0, 1), steps=5)
    state, (x, y) = states(stream, AUE(3, per_client=True), **QUICK)[-1], cells_of(stream)["0"][-1]
    errors = [np.mean((1 - probabilities(w, LAYERS, x)[np.arange(len(y)), y]) ** 2) for w in state.pool.values()]
    assert list(state.pool) == [2, 3, 4]
    assert state.assignment.vote
    assert list(state.assignment.clients[0].values()) == pytest.approx(
        1 / (0.25 + np.array([*errors[:2], 0])), rel=1e-4
    )
    assert states(stream, AUE(3), **QUICK)[-1].assignment.clients == {}


def test_kue_hides_features_weighs_by_kappa_and_restarts_its_worst():
    stream = flip(step=2, steps=3)
    first, second, _ = states(stream, KUE(), **QUICK)
    x, y = map(np.concatenate, zip(*(own[0] for own in cells_of(stream).values()), strict=True))
    kappas = [cohen_kappa_score(y, probabilities(w, LAYERS, x).argmax(axis=1)) for w in first.pool.values()]
    worst = int(np.argmin(kappas))
    assert first.assignment.default == pytest.approx({m: k for m, k in enumerate(kappas) if k > 0 and m != worst})
    assert first.notes["restart"] == [worst]
    for member, weights in second.pool.items():
        assert np.array_equal(weights[:16].reshape(8, 2).any(axis=0), second.notes["masks"][member])
    assert not all(mask.all() for mask in second.notes["masks"].values())


def test_a_bootstrap_uses_each_sample_a_poisson_number_of_times():
    def look(federation):  # with one-hot inputs, one full step moves each sample's weight by how often it was used
        job = Job(0, np.zeros(2 * 2001, np.float32), federation.cells, bootstrap=True)
        return np.abs(federation.train([job], 1)[0][:2000])

    step = {"a": (np.eye(2000), np.arange(2000) % 2)}
    moved = probe(unscaled([step, step]), look, model="linear", optimizer="sgd", batch=10_000, local_steps=1)[0]
    counts = np.bincount(np.round(moved / moved[moved > 0].min()).astype(int))
    assert counts[:4] / 2000 == pytest.approx(np.array([1, 1, 1 / 2, 1 / 6]) / np.e, abs=0.03)


def test_a_job_for_everyone_ignores_participation():
    def look(federation):
        jobs = [Job(key, federation.initial_weights(), federation.cells, everyone=bool(key)) for key in (0, 1)]
        return [len(local.clients) for local in federation.train_locally(jobs).values()]

    assert probe(unscaled(random_steps([[4] * 6] * 2)), look, participation=0.5)[0] == [3, 6]


def test_cfl_splits_clients_whose_updates_oppose_and_no_others():
    settings = QUICK | {"rounds": 20}
    last = served(states(flip(), CFL(window=1), **settings)[-1])
    assert len(set(last[:3])) == len(set(last[3:])) == 1 < len(set(last))
    assert events(flip(4, EVERYONE), CFL(window=1), **settings) == []


def test_reset_starts_afresh_at_a_rise_in_errors_and_forgets_what_came_before():
    stream = flip(5, EVERYONE)
    assert events(stream, Reset("ddm:drift_threshold=6;warm_start=1000")) == events(stream, Reset()) == [(5, "reset")]
    late = compare(stream, [Reset(), "fedavg"], seeds=1, **QUICK).scores.filter(step=7)
    assert late.filter(strategy="fedavg")["correct"].sum() < 600 < 1100 < late.filter(strategy="reset")["correct"].sum()
