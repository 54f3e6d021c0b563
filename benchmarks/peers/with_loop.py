"""A plain PyTorch loop over the clients."""

import torch
from torch_client import accuracy, loaded, network, on_best_threads, train
from workloads import Workload, report, timed


def measure(work: Workload) -> dict[str, object]:
    (x, y), shared, local = map(torch.from_numpy, work.data()), network(work), network(work)

    def step(index: int) -> float:
        cells = list(zip(x[index], y[index], strict=True))
        scored = sum(accuracy(shared, *cell) for cell in cells) / len(cells)
        for _ in range(work.rounds):
            start = list(shared.parameters())
            mean = [torch.zeros_like(weights) for weights in start]
            for cell in cells:
                for total, own in zip(mean, train(work, loaded(local, start), *cell), strict=True):
                    total.add_(own, alpha=1 / len(cells))
            loaded(shared, mean)
        return scored

    return timed(work, step)


if __name__ == "__main__":
    report(on_best_threads(measure))
