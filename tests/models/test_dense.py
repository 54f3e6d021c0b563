"""The compiled trainer against PyTorch's autograd and optimisers."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import probabilities

from driftfed import InputError
from driftfed.models.architectures import parse_model
from driftfed.models.batches import draw_round
from driftfed.models.dense.model import DenseModel
from driftfed.models.dense.trainer import DenseTrainer
from driftfed.models.trainer import Work
from driftfed.options.training import LocalTraining
from driftfed.tasks.classification.task import Classification

UNWEIGHTED = np.zeros(0)


def dense(widths):
    return DenseModel(widths[0], widths[1:-1], Classification(tuple(map(str, range(widths[-1])))))


def sequential(widths, weights):
    layers = [part for pair in itertools.pairwise(widths) for part in (torch.nn.Linear(*pair), torch.nn.ReLU())]
    module = torch.nn.Sequential(*layers[:-1])
    torch.nn.utils.vector_to_parameters(torch.tensor(weights, dtype=torch.float64), module.double().parameters())
    return module


def federated_autograd(widths, x, y, work):
    (s,), shared, clients = work.settings, work.weights[0].astype(np.float64), range(len(work.owners))
    modules, optimizers = [sequential(widths, shared) for _ in clients], {}
    for number in range(len(work.active)):
        for client, module in enumerate(modules):
            torch.nn.utils.vector_to_parameters(torch.tensor(shared), module.parameters())
            if s.restart_optimizer or not number:
                kind, own = (torch.optim.Adam, "amsgrad") if s.optimizer == "adam" else (torch.optim.SGD, "momentum")
                options = {"lr": s.lr, "weight_decay": s.weight_decay, own: getattr(s, own)}
                optimizers[client] = kind(module.parameters(), **options)
            rows = work.rows[work.row_bounds[client] : work.row_bounds[client + 1]]
            order = draw_round(work.seeds[client], number, rows, UNWEIGHTED, s.batch, s.local_steps, s.epochs or 0)
            for batch in (one[at : at + s.batch] for one in order for at in range(0, len(one), s.batch)):
                scores, labels = module(torch.tensor(x[batch]).double()), torch.tensor(y[batch]).long()
                losses = torch.nn.functional.cross_entropy(scores, labels, reduction="none")
                pull = (torch.nn.utils.parameters_to_vector(module.parameters()) - torch.tensor(shared)).square().sum()
                optimizers[client].zero_grad()
                ((losses * torch.tensor(work.loss_weights)[labels]).mean() + s.proximal / 2 * pull).backward()
                optimizers[client].step()
        local = np.array([torch.nn.utils.parameters_to_vector(m.parameters()).detach().numpy() for m in modules])
        shared = np.average(local, axis=0, weights=work.shares)
    return shared, local


def assert_matches_autograd(widths, sizes=(40, 7, 23), rounds=2, **settings):
    rng, model, count = np.random.default_rng(0), dense(widths), len(sizes)
    x = rng.normal(size=(sum(sizes), widths[0])).astype(np.float32)
    y = rng.integers(0, widths[-1], sum(sizes)).astype(np.int32)
    work = Work(
        anchors=[None],
        frozen=[None],
        messages=[],
        weights=[model.initial_weights(rng)],
        settings=[LocalTraining(**{"local_steps": 3, "batch": 19} | settings)],
        first_round=np.zeros(1, np.int64),
        job_bounds=np.array([0, count]),
        owners=list(range(count)),
        seeds=np.arange(count, dtype=np.uint64),
        shares=np.array(sizes, float),
        is_weighted=np.zeros(count, bool),
        row_bounds=np.cumsum([0, *sizes]),
        active=np.ones((rounds, count), bool),
        rows=rng.permutation(sum(sizes)),
        sampling_weights=UNWEIGHTED,
        loss_weights=rng.uniform(0.5, 2, widths[-1]),
        wants_local_weights=True,
    )
    trained, (averaged, local) = DenseTrainer(model).train(x, y, work), federated_autograd(widths, x, y, work)
    moved = np.abs(averaged - work.weights[0]).max()
    assert moved > 1e-3
    assert np.abs(trained.averaged[0] - averaged).max() < 1e-3 * moved
    assert np.abs(trained.local - local).max() < 2e-3 * moved


SHAPES = {
    "linear": (5, 3),
    "narrow": (3, 6, 2),
    "deep": (7, 9, 5, 11, 4),
    "panels": (2, 50, 2),
    "panels with long rows": (35, 33, 7),
    "blas": (100, 96, 90, 20),
    "many classes": (6, 20, 30),
}


@pytest.mark.parametrize("widths", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("batch", [19, 300])
def test_every_layout_matches_autograd(widths, batch):
    assert_matches_autograd(widths, (400, 7, 131), optimizer="sgd", lr=0.1, batch=batch)


@pytest.mark.parametrize("widths", [(3, 6, 2), (5, 20, 3)])
@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "sgd", "lr": 0.05, "momentum": 0.9, "weight_decay": 0.1},
        {"optimizer": "sgd", "lr": 0.05, "proximal": 2.0},
        {"optimizer": "sgd", "lr": 0.05, "momentum": 0.5, "restart_optimizer": True, "epochs": 2},
        {"optimizer": "adam", "lr": 0.01},
        {"optimizer": "adam", "lr": 0.05, "amsgrad": True, "local_steps": 25},
        {"optimizer": "adam", "lr": 0.01, "restart_optimizer": True, "proximal": 0.5},
    ],
    ids=str,
)
def test_every_optimizer_matches_pytorch(widths, settings):
    assert_matches_autograd(widths, **settings)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=3), st.integers(2, 20), st.integers(1, 140))
def test_any_shape_and_batch_matches_autograd(widths, classes, batch):
    assert_matches_autograd((*widths, classes), (150, 3), 1, optimizer="sgd", lr=0.1, batch=batch, local_steps=2)


@pytest.mark.parametrize("widths", SHAPES.values(), ids=SHAPES)
def test_each_run_of_rows_is_predicted_by_its_own_model(widths):
    rng, model = np.random.default_rng(1), dense(widths)
    pool = 3 * np.array([model.initial_weights(rng) for _ in range(2)])
    x, rows = rng.normal(size=(300, widths[0])).astype(np.float32), rng.permutation(300)
    got = model.predict(pool, x, rows, np.array([0, 1, 1, 290, 300]), np.array([1, 0, 0, -1]))
    np.testing.assert_allclose(got[:1], probabilities(pool[1], model.layers, x[rows[:1]]), atol=1e-5)
    np.testing.assert_allclose(got[1:290], probabilities(pool[0], model.layers, x[rows[1:290]]), atol=1e-5)
    assert not got[290:].any()


def test_layers_are_named_and_shaped_as_in_pytorch():
    model = dense((4, 5, 6, 2))
    tensors = sequential((4, 5, 6, 2), np.zeros(model.size)).state_dict()
    assert [(layer.name, layer.shape) for layer in model.layers] == [(n, t.shape) for n, t in tensors.items()]


def test_an_epoch_visits_every_row_once_in_a_new_order():
    order = draw_round(np.uint64(3), 0, np.arange(50, 100), UNWEIGHTED, 8, 1, 3)
    assert (np.sort(order) == np.arange(50, 100)).all()
    assert len({tuple(one) for one in order}) == 3


def test_rows_are_drawn_in_proportion_to_their_chances():
    order = draw_round(np.uint64(3), 0, np.arange(4), np.array([1.0, 0, 3, 6]), 100, 400, 0)
    np.testing.assert_allclose(np.bincount(order.ravel()) / order.size, [0.1, 0, 0.3, 0.6], atol=0.01)


@pytest.mark.parametrize(("text", "cause"), [("mlp", "widths"), ("mlp:0", "1 or more"), ("liner", "'linear'")])
def test_a_bad_model_is_explained(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_model(text)
