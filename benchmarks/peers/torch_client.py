"""One client's work in plain PyTorch, which the loop, pfl-research and Flower share."""

from collections.abc import Callable

import torch
from torch import nn
from workloads import Workload

OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}


def network(work: Workload) -> nn.Module:
    features, hidden, classes = work.widths
    model = nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, classes))
    return loaded(model, [torch.tensor(array) for array in work.weights()])


@torch.no_grad()
def loaded(model: nn.Module, weights: list[torch.Tensor]) -> nn.Module:
    for own, given in zip(model.parameters(), weights, strict=True):
        own.copy_(given)
    return model


@torch.no_grad()
def accuracy(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> float:
    return (model(x).argmax(-1) == y).float().mean().item()


def train(work: Workload, model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> list[torch.Tensor]:
    optimizer = OPTIMIZERS[work.optimizer](model.parameters(), lr=work.lr)
    for _ in range(work.local_steps):
        rows = slice(None) if work.batch == work.samples else torch.randint(work.samples, (work.batch,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimizer.step()
    return [weights.detach() for weights in model.parameters()]


def on_best_threads(measure: Callable[[Workload], dict]) -> Callable[[Workload], dict]:
    """Try one thread and all of them, and keep the faster."""
    counts = {1, torch.get_num_threads()}

    def best(work: Workload) -> dict:
        results = [torch.set_num_threads(count) or measure(work) for count in counts]
        return min(results, key=lambda result: result["microseconds"])

    return best
