"""The behaviour that defines each of the methods that the papers cite, or that have come since."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from support import flip, probabilities, probe, random_steps, states, unscaled

from driftfed import InputError, compare
from driftfed.errors import DivergenceError
from driftfed.federation import Federation
from driftfed.federation.simulator import Simulator
from driftfed.scenarios import Change, Dataset, Hyperplane, Scenario, Schedule
from driftfed.strategies import FEROMA, CDAFedAvg, Ditto, FedAvg, FedCCFA, FedConD, FedDC, FedRC, Isolate
from driftfed.strategies.cdafedavg import change_score
from driftfed.strategies.fedccfa import class_distances

TRAINING = {"model": "mlp:8", "lr": 0.03, "rounds": 4}


def run(stream, strategy, **settings):
    return compare(stream, [strategy], seeds=1, workers=1, **TRAINING | settings)


def events(results, kind):
    return results.events.filter(kind=kind).select("step", "clients").rows()


def last_accuracy(results):
    scores = results.scores.filter(step=results.scores["step"].max())
    return (scores["correct"] / scores["samples"]).to_numpy()


def unlike_clients():
    """Return two steps of three clients whose inputs and boundaries differ, and the first step's cells."""
    rng = np.random.default_rng(0)
    cells = {}
    for client, (centre, slope) in enumerate([(-2, 3), (0, -1), (2, 0.5)]):
        x = rng.normal([centre, 0], [1, 1 + client], (60, 2)).astype(np.float32)
        cells[client] = x, (x[:, 0] - centre + slope * x[:, 1] + rng.normal(size=60) > client).astype(int)
    return unscaled([cells, cells]), cells


def test_feddc_reaches_the_pooled_optimum_where_fedavg_drifts_off():
    stream, cells = unlike_clients()
    x, y = (np.concatenate(part) for part in zip(*cells.values(), strict=True))
    pooled = LogisticRegression(C=1e9, tol=1e-9).fit(x, y).predict_proba(x)
    settings = {"model": "linear", "optimizer": "sgd", "lr": 0.05, "weight_decay": 0, "batch": 60, "local_steps": 30}
    layers = probe(stream, lambda federation: federation.layers, model="linear")[0]
    corrected, plain = (states(stream, each, rounds=80, **settings)[0].pool[0] for each in (FedDC(), FedAvg()))
    assert np.abs(probabilities(corrected, layers, x) - pooled).max() < 0.005
    assert np.abs(probabilities(plain, layers, x) - pooled).max() > 0.05


def test_when_feddc_diverges_it_names_its_own_rate_since_the_run_s_has_no_effect():
    with pytest.raises(DivergenceError, match="Lower FedDC's own rate from 50, say with feddc:lr=5,"):
        states(flip(), FedDC(lr=50), **TRAINING)


def test_ditto_s_own_model_is_stationary_for_its_penalised_loss():
    stream, cells = unlike_clients()
    settings = {"model": "linear", "optimizer": "sgd", "lr": 0.1, "weight_decay": 0, "batch": 60, "rounds": 60}
    layers = probe(stream, lambda federation: federation.layers, model="linear")[0]
    state = states(stream, Ditto(proximal=0.3), **settings)[0]
    x, y = cells[1]
    own = state.pool[state.assignment.clients[1]]
    residuals = (probabilities(own, layers, x) - np.eye(2)[y]) / len(y)
    gradient = np.concatenate([(residuals.T @ x).ravel(), residuals.sum(axis=0)])
    assert np.abs(gradient).max() > 0.03
    assert gradient == pytest.approx(0.3 * (state.pool[0] - own), abs=1e-3)


def test_fedcond_tightens_the_pull_of_those_who_drift_and_takes_turns():
    last = states(flip(step=5, clients=(0,), steps=6), FedConD(level=1e-4), **TRAINING | {"rounds": 6})[-1]
    assert last.notes["proximal"].tolist() == [0.02] + [0.01] * 5
    assert last.notes["rounds"].tolist() == [6] * 6


def test_fedcond_does_not_let_a_late_client_take_every_round():
    stream = unscaled(random_steps([[9, 9, 9, 9, 0]] * 8 + [[9] * 5]))
    before, after = (state.notes["rounds"] for state in states(stream, FedConD(), **TRAINING | {"rounds": 5})[-2:])
    assert (after[:4] - before[:4]).tolist() == [1] * 4


def test_fedcond_trains_in_every_round_whatever_the_participation():
    stream = unscaled(random_steps([[9] * 5] * 2))
    last = states(stream, FedConD(), **TRAINING | {"rounds": 5, "participation": 0.2})[-1]
    assert last.notes["rounds"].tolist() == [2] * 5


def test_fedcond_s_clients_train_with_their_own_pull(monkeypatch):
    pulls = {}
    train_locally = Federation.train_locally

    def noted(federation, jobs):
        pulls.update((job.cells.client[0], job.settings["proximal"]) for job in jobs)
        return train_locally(federation, jobs)

    monkeypatch.setattr(Federation, "train_locally", noted)
    states(flip(step=5, clients=(0,), steps=6), FedConD(level=1e-4, share=1), **TRAINING)
    assert list(pulls.values()) == [0.02] + [0.01] * 5


def test_fedcond_finds_no_drift_at_a_client_that_has_no_earlier_scores():
    assert events(run(unscaled(random_steps([[2] * 6] * 2)), FedConD(level=0.99)), "drift") == []


def test_cda_fedavg_refuses_a_history_that_is_too_short_to_cut():
    CDAFedAvg(margin=100, history=200)
    with pytest.raises(InputError, match="history must be at least 200"):
        CDAFedAvg(margin=100, history=199)


def test_the_change_score_is_the_best_ratio_of_beta_likelihoods():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.beta(9, 1.5, 40), rng.beta(4, 2, 25)])

    def ratio(cut):
        sides = (values[cut:], values[:cut])
        fits = [np.array([s.mean(), 1 - s.mean()]) * (s.mean() * (1 - s.mean()) / s.var() - 1) for s in sides]
        return stats.beta(*fits[0]).logpdf(sides[0]).sum() - stats.beta(*fits[1]).logpdf(sides[0]).sum()

    expected = max(ratio(cut) for cut in range(10, 56) if values[cut:].mean() <= 0.95 * values[:cut].mean())
    assert change_score(values, 10, 0.05) == pytest.approx(expected)
    assert change_score(values[::-1], 10, 0.05) == 0


def inputs_that_shrink():
    """Return a stream in which the inputs of the first of two clients move near the boundary at step 8."""
    rng = np.random.default_rng(0)

    def cell(step, client):
        x = rng.normal(size=(200, 2)).astype(np.float32) * (0.1 if step >= 8 and client == "a" else 1)
        return x, (x[:, 0] > 0).astype(int)

    return unscaled([{client: cell(step, client) for client in "ab"} for step in range(12)])


def test_cda_fedavg_wakes_for_unfamiliar_inputs_before_their_labels_and_not_for_a_swap():
    results = run(inputs_that_shrink(), CDAFedAvg(steps=2), label_delay=2)
    assert events(results, "drift") == [(8, ["a"])]  # The labels of that step come only at step 10.
    swapped = states(flip(step=5), CDAFedAvg(steps=2), **TRAINING)
    assert (swapped[1].pool[0] == swapped[-1].pool[0]).all()


def test_after_drift_cda_fedavg_rehearses_both_of_that_client_s_concepts(monkeypatch):
    trained = {}
    train = Federation.train

    def noted(federation, jobs, rounds):
        (job,) = jobs
        trained[federation.step] = job.cells.client.tolist(), job.cells.step.tolist(), job.balanced
        return train(federation, jobs, rounds)

    monkeypatch.setattr(Federation, "train", noted)
    states(inputs_that_shrink(), CDAFedAvg(steps=2), **TRAINING)
    assert list(trained) == [0, 1, 8, 9]
    assert trained[9] == ([0] * 4, [0, 1, 8, 9], True)


def test_isolation_keeps_the_model_right_for_the_others():
    stream = flip(step=7, clients=(0, 1), steps=11, angle=120)
    results = run(stream, Isolate(window=1))
    assert events(results, "isolate") == [(7, ["0", "1"])]
    assert last_accuracy(results)[2:].min() > 0.95 > last_accuracy(run(stream, "window"))[2:].min()


def test_when_most_clients_drift_none_is_isolated_and_the_model_follows_them():
    results = run(flip(step=7, clients=range(6), steps=11, angle=120), Isolate(window=1))
    assert events(results, "isolate") == []
    assert last_accuracy(results).min() > 0.9


def test_under_fedrc_a_client_whose_new_cell_is_out_of_reach_keeps_its_mixture(monkeypatch):
    def reachable(simulator):
        return (np.arange(len(simulator.memory.positions)) > 0) | (simulator.memory.step < 4)

    monkeypatch.setattr(Simulator, "reachable", reachable)
    *_, before, last = states(flip(step=1, steps=5), FedRC(models=2), **TRAINING)
    assert max(before.assignment.clients[0].values()) > 0.9
    assert last.assignment.clients[0] == before.assignment.clients[0]


def test_fedrc_separates_concepts_and_not_mixes_of_classes():
    concepts = [Hyperplane(angle, class_mix=mix) for angle in (0, 180) for mix in ((0.85, 0.15), (0.15, 0.85))]
    stream = Scenario(concepts, Schedule.from_matrix([[0, 1, 2, 3] * 2] * 5), samples=150)
    mixtures = states(stream, FedRC(models=2), **TRAINING)[-1].assignment.clients
    heaviest = [max(mixture, key=mixture.get) for mixture in mixtures.values()]
    assert heaviest in ([0, 0, 1, 1] * 2, [1, 1, 0, 0] * 2)
    assert min(max(mixture.values()) for mixture in mixtures.values()) > 0.9


def test_feroma_starts_a_drifted_client_from_those_who_were_there_before():
    schedule = Schedule(6, 7, [Change(2, 1, [0, 1, 2]), Change(5, 1, [3])])
    stream = Scenario([Hyperplane(0), Hyperplane(180)], schedule, samples=200)
    settings = {"rounds": 1, "local_steps": 20, "lr": 0.02}
    assert last_accuracy(run(stream, FEROMA(warm_rounds=2), **settings))[3] > 0.85
    assert last_accuracy(run(stream, "local:window=1", **settings))[3] < 0.7


def test_the_distance_of_two_probes_is_their_mean_difference_as_others_see_it():
    rows = np.random.default_rng(0).normal(size=(5, 4))
    cosines = rows @ rows.T / np.outer(*[np.linalg.norm(rows, axis=1)] * 2)
    assert class_distances(rows)[1, 3] == pytest.approx(
        np.mean([abs(cosines[1, z] - cosines[3, z]) for z in (0, 2, 4)])
    )


def test_fedccfa_shares_each_class_among_those_who_agree_on_it():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, 8000)
    blobs = unscaled(
        [
            {"all": ((3 * np.eye(4)[part] + rng.normal(size=(len(part), 4))).astype(np.float32), part)}
            for part in np.split(y, 2)
        ]
    )
    concepts = [Dataset(blobs), Dataset(blobs, swap=[(0, 1)])]
    counts = [[10, 30, 20, 5], [30, 8, 10, 20]] * 3
    stream = Scenario(concepts, Schedule(6, 6, [Change(3, 1, [0, 1])]), samples=counts)
    *_, before, _, _, last = states(stream, FedCCFA(), **TRAINING | {"model": "mlp:16"})
    assert not before.notes["groups"].any()
    assert last.notes["groups"].T.tolist() == [[1, 1, 0, 0, 0, 0]] * 2 + [[0] * 6] * 2
    swapped, other = (last.pool[last.assignment.clients[client]] for client in (0, 5))
    assert np.flatnonzero(swapped != other).tolist() == [*range(80, 112), 144, 145]


def test_samples_by_class_are_dealt_once_each_and_then_swapped():
    x = np.arange(600, dtype=np.float32)[:, None]
    source = unscaled([{"all": (part, part[:, 0].astype(int) % 3)} for part in np.split(x, 2)])
    stream = Scenario(
        [Dataset(source), Dataset(source, swap=[(0, 2)])],
        Schedule(2, 8, [Change(4, 1, [1])]),
        samples=[[5, 0, 2], [1, 9, 20]],
    )
    steps = list(stream.iter_steps(0))
    assert [np.bincount(steps[index].y[7:]).tolist() for index in (3, 4)] == [[1, 9, 20], [20, 9, 1]]
    assert np.bincount(steps[4].y[:7]).tolist() == [5, 0, 2]
    assert len(np.unique([step.x for step in steps])) == 8 * 37
