"""The PyTorch trainer. With a GPU, every test also runs there."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from support import QUICK, flip, probe, random_steps, states, unscaled
from torch import nn

from driftfed import InputError, Stream, check_strategy, compare
from driftfed.federation import Job
from driftfed.models import ResNet
from driftfed.models.building import extractor_of
from driftfed.models.pytorch import together
from driftfed.strategies import FedAvg
from driftfed.strategies.catalogue import CATALOGUE

SCAFFOLD = f"{Path(__file__).parents[2]}/examples/scaffold.py:Scaffold"
RAGGED = unscaled(random_steps([[40, 7, 23, 40], [40, 0, 23, 40], [5, 5, 5, 5]], classes=3))


@pytest.fixture(params=["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def device(request):
    return request.param


def mlp(features, classes):
    return nn.Sequential(nn.Linear(features, 8), nn.ReLU(), nn.Linear(8, classes))


def normed(features, classes):
    return nn.Sequential(nn.BatchNorm1d(features), nn.Dropout(0.2), *mlp(features, classes))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "sgd", "lr": 0.05, "momentum": 0.9, "weight_decay": 0.1, "class_weight": "balanced"},
        {"optimizer": "sgd", "lr": 0.05, "proximal": 2.0, "epochs": 2},
        {"amsgrad": True, "participation": 0.5},
        {"restart_optimizer": True, "proximal": 0.5},
    ],
    ids=str,
)
def test_the_same_mlp_gets_the_same_updates_on_both_trainers(settings, batched, device, monkeypatch):
    monkeypatch.setattr(together, "pays", lambda *_: batched)
    starts = np.random.default_rng(0).normal(0, 0.3, (2, 59)).astype(np.float32)

    def look(federation):
        cells = federation.cells
        jobs = [Job(0, starts[0], cells, cell_weights=cells.step + 1.0), Job(1, starts[1], federation.new_cells)]
        pool, local = federation.train(jobs), federation.train_locally(jobs)[1]
        return np.concatenate([*pool.values(), *local.weights, local.updates, *federation.evaluate(pool, cells).brier])

    compiled, pytorch = (
        probe(RAGGED, look, model="mlp:8", batch=16, **settings),
        probe(RAGGED, look, model=mlp, batch=16, device=device, **settings),
    )
    assert np.abs(compiled[0][:59] - starts[0]).max() > 0.01
    assert np.allclose(np.concatenate(compiled), np.concatenate(pytorch), atol=5e-5, rtol=1e-4)


def test_batch_norm_statistics_are_the_weighted_mean_and_counters_stay_whole(device):
    steps, modules = random_steps([[30, 10]] * 2), []

    def make(features, classes):
        modules.append(normed(features, classes))
        return modules[-1]

    def look(federation):
        (weights,) = federation.train([Job(0, federation.initial_weights(), federation.cells)], 1).values()
        return {layer.name: weights[layer.start : layer.stop] for layer in federation.layers}

    found = probe(unscaled(steps), look, model=make, local_steps=1, device=device)[0]
    (first, _), (second, _) = steps[0].values()
    assert found["0.running_mean"] == pytest.approx(0.1 * (0.75 * first.mean(0) + 0.25 * second.mean(0)), abs=1e-6)
    spread = 0.75 * first.var(0, ddof=1) + 0.25 * second.var(0, ddof=1)
    assert found["0.running_var"] == pytest.approx(0.9 + 0.1 * spread, abs=1e-6)
    assert "0.num_batches_tracked" not in found
    assert modules[0][0].num_batches_tracked.dtype == torch.int64


def test_frozen_parameters_are_neither_trained_nor_sent(device):
    modules = []

    def make(features, classes):
        modules.append(mlp(features, classes))
        modules[-1][0].requires_grad_(False)
        modules.append(modules[-1][0].weight.clone())
        return modules[-2]

    summary = compare(flip(steps=5), "fedavg", model=make, seeds=1, rounds=1, device=device).summary()
    assert torch.equal(modules[0][0].weight.cpu(), modules[1])
    assert summary["bytes"][0] == (8 * 2 + 2) * 4 * 6 * (5 * 2 + 4)


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_strategy_trains_a_module_with_batch_norm_and_dropout(name, device):
    settings = {"model": normed, "seeds": 1, "rounds": 1, "local_steps": 2, "batch": 10, "device": device}
    results = compare(flip(2, steps=4, samples=[11, 1, 20, 20, 20, 20]), name, **settings)
    assert np.isfinite(results.summary()["log_loss"][0])


def test_dropout_is_drawn_from_the_runs_seed_and_the_users_generator_is_left_alone(device):
    found = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        before = torch.get_rng_state()
        found.append(states(RAGGED, "fedavg", model=normed, device=device)[-1].pool[0])
        assert torch.equal(before, torch.get_rng_state())
    assert np.array_equal(*found)


@dataclass(frozen=True)
class Contrary(FedAvg):
    def local_update(self, local):
        for x, y in local.batches():
            local.loss(local.module(x), 1 - y).backward()
            local.step()


def test_a_strategy_can_bring_its_own_loss(device):
    accuracy = (
        compare(flip(step=9), Contrary(), seeds=1, device=device, **QUICK).scores.filter(step=5)["correct"].mean()
    )
    assert accuracy < 20


def test_scaffold_reaches_the_optimum_that_fedavg_drifts_from(device):
    rng = np.random.default_rng(0)
    cells = {k: (rng.normal(k, 1 + 2 * k, (60, 2)), (rng.random(60) < 0.15 + 0.7 * k).astype(int)) for k in (0, 1)}
    stream = unscaled([cells, cells])
    shared = {"model": "linear", "optimizer": "sgd", "lr": 0.05, "batch": 60, "weight_decay": 0.1}
    best = states(stream, "fedavg", rounds=3000, local_steps=1, **shared)[0].pool[0]
    plain, scaffold = (
        states(stream, name, rounds=25, local_steps=40, device=device, **shared)[0].pool[0]
        for name in ("fedavg", SCAFFOLD)
    )
    assert np.abs(scaffold - best).max() < np.abs(plain - best).max() / 10


def test_what_clients_keep_survives_saving():
    assert check_strategy(SCAFFOLD, ["saving", "through_bytes"]) == ["saving", "through_bytes"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": lambda: nn.Linear(5, 2)}, r"cannot take a batch shaped \(2, 2\)"),
        ({"model": lambda: nn.Linear(2, 1)}, r"logits shaped \(2, 2\), not \(2, 1\)"),
        ({"model": lambda: nn.Linear(2, 2).requires_grad_(False)}, "nothing to train"),
        ({"model": lambda: 3}, "must return a torch.nn.Module"),
        ({"model": lambda a, b, c: 3}, r"must take \(features, classes\)"),
        ({"model": nn.Linear(2, 2)}, "returns a new PyTorch module"),
        ({"model": "cnn"}, "is for images"),
        ({"model": "resnet18:froze=true"}, "Did you mean 'frozen'"),
        ({"device": "cuda:99"}, "CUDA devices"),
        ({"device": "gpu"}, "must be cpu, cuda"),
    ],
)
def test_a_bad_model_or_device_is_explained(settings, cause):
    with pytest.raises(InputError, match=cause):
        compare(flip(), "fedavg", **settings)


def test_without_pytorch_the_error_says_what_to_install(tmp_path):
    code = (
        "import sys; sys.modules['torch'] = None; from driftfed.cli import main; main('run sea-2 --model cnn'.split())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2
    assert "driftfed[torch]" in done.stderr


def test_the_cnn_learns_digits(data, device):
    stream = Stream.from_images(data / "mnist", clients=4)
    assert compare(stream, "fedavg", model="cnn", seeds=1, lr=0.002, device=device).summary()["accuracy"][0] > 0.8


@pytest.mark.parametrize("depth", [18, 50])
def test_pretrained_features_tell_cifar_classes_apart_and_are_computed_once(data, depth, device, monkeypatch):
    from sklearn.linear_model import RidgeClassifier

    step = next(Stream.from_images(data / "cifar10", step=400).iter_steps(0))
    extractor = extractor_of(ResNet(depth, size=64), (3, 32, 32), device)
    features = extractor(step.x)
    assert RidgeClassifier(100).fit(features[:300], step.y[:300]).score(features[300:], step.y[300:]) > 0.4
    monkeypatch.setattr(extractor, "_computed", None)
    assert np.array_equal(extractor(step.x[::-1]), features[::-1])
