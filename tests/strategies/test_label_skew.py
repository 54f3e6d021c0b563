import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support import QUICK, flip, probe, random_steps, states, unscaled

from driftfed.federation import Job
from driftfed.strategies import FLHC, GMCFL, FedNova, KMeans, LGFedAvg
from driftfed.strategies.gmcfl import memberships, two_level_mean

RAGGED = unscaled(random_steps([[40, 7, 23, 40, 12, 30, 9, 50]] * 3, classes=3))
TWO_GROUPS = flip(0, steps=4)
SGD = {"optimizer": "sgd", "lr": 0.05}


def last(stream, strategy, **settings):
    return states(stream, strategy, **settings)[-1]


@pytest.mark.parametrize("strategy", [GMCFL(beta=1), GMCFL(clusters=1), FedNova()], ids=str)
@pytest.mark.parametrize("participation", [1, 0.7])
def test_these_settings_are_fedavg(strategy, participation):
    own, plain = (last(RAGGED, each, participation=participation, **SGD).pool[0] for each in (strategy, "fedavg"))
    assert np.allclose(own, plain, atol=1e-5)


def test_a_vote_for_each_cluster_is_not_fedavg():
    assert not np.allclose(*(last(RAGGED, each, **SGD).pool[0] for each in (GMCFL(), "fedavg")), atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_mixture_recovers_planted_groups_whatever_their_numbers(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat([0, 1, 2], [14, 6, 4])
    updates = rng.normal(size=(3, 500))[groups] + rng.normal(size=(24, 500))
    soft = memberships(updates, 3, rng)
    assert adjusted_rand_score(groups, soft.argmax(axis=1)) == 1
    means = [two_level_mean(updates, np.ones(24), each, 0)[1] for each in (soft, soft[:, ::-1])]
    assert np.allclose(*means, atol=1e-5)
    assert np.allclose(means[0], np.mean([updates[groups == g].mean(axis=0) for g in range(3)], axis=0), atol=1e-4)
    assert memberships(np.ones((24, 5)), 3, rng).shape == (24, 1)


def test_the_personalised_reading_gives_each_planted_group_its_own_weights():
    own = np.array(list(last(TWO_GROUPS, GMCFL(2, personalised=True), **QUICK).pool.values())[1:])
    assert np.allclose(own[0], own[2], atol=1e-4)
    assert np.abs(own[0] - own[3]).max() > 0.1


@pytest.mark.parametrize("strategy", [KMeans(2), FLHC(warm_rounds=3, clusters=2)], ids=str)
def test_hard_clusters_find_planted_groups(strategy):
    served = last(TWO_GROUPS, strategy, **QUICK).assignment.clients
    assert adjusted_rand_score([0, 0, 0, 1, 1, 1], [served[client] for client in range(6)]) == 1


def test_fl_hc_is_fedavg_until_it_clusters_and_never_clusters_again():
    after = states(flip(6, (0,)), FLHC(warm_rounds=4, clusters=2), **QUICK)
    assert np.array_equal(after[1].pool[0], states(flip(6, (0,)), "fedavg", **QUICK)[1].pool[0])
    assert after[2].assignment.clients == after[-1].assignment.clients != {}


def test_lg_fedavg_shares_the_last_layer_alone():
    pool = last(TWO_GROUPS, LGFedAvg(warm_rounds=1), **QUICK).pool
    assert np.flatnonzero(np.ptp(list(pool.values()), axis=0)).tolist() == list(range(3 * 8))


@pytest.mark.parametrize("extra", [{}, {"momentum": 0.8}, {"proximal": 3000.0}], ids=str)
def test_fednova_steps_along_the_true_gradient_however_unequal_the_work(extra):
    # Each client's samples are alike and the rate is tiny, so its gradient is constant.
    cells = {"a": (np.tile([1.0, 0], (16, 1)), [0] * 16), "b": (np.tile([0, 1.0], (8, 1)), [1] * 8)}
    settings = {"model": "linear", "optimizer": "sgd", "lr": 1e-4, "weight_decay": 0, "rounds": 1, "epochs": 1}

    def true_step(federation):
        return federation.initial_weights(), federation.train([Job(0, federation.initial_weights(), federation.cells)])[
            0
        ]

    start, end = probe(unscaled([cells] * 2), true_step, batch=100, **settings)[0]
    nova, plain = (
        states(unscaled([cells] * 2), s, batch=4, **settings, **extra)[0].pool[0] - start for s in (FedNova(), "fedavg")
    )
    cosines = [each @ (end - start) / np.linalg.norm(each) / np.linalg.norm(end - start) for each in (nova, plain)]
    assert 1 - cosines[0] < 1e-5 < 1e-4 < 1 - cosines[1]
