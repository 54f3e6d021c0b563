"""PyTorch with all clients in one batched product."""

import torch
from torch_client import OPTIMIZERS, on_best_threads
from workloads import Workload, report, timed


def scores(weights: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    """Shaped (clients, classes, samples), in which layout PyTorch's softmax is fastest for few classes."""
    first, first_bias, second, second_bias = weights
    hidden = torch.baddbmm(first_bias[..., None], first, x.mT).relu_()
    return torch.baddbmm(second_bias[..., None], second, hidden)


def measure(work: Workload) -> dict[str, object]:
    (x, y), owners = map(torch.from_numpy, work.data()), torch.arange(work.clients)[:, None]
    weights = [torch.tensor(w).expand(work.clients, *w.shape).clone().requires_grad_() for w in work.weights()]

    def step(index: int) -> float:
        with torch.no_grad():
            scored = (scores(weights, x[index]).max(1).indices == y[index]).float().mean().item()
        for _ in range(work.rounds):
            optimizer = OPTIMIZERS[work.optimizer](weights, lr=work.lr, fused=True)
            for _ in range(work.local_steps):
                whole = work.batch == work.samples
                rows = slice(None) if whole else (owners, torch.randint(work.samples, (work.clients, work.batch)))
                optimizer.zero_grad()
                loss = torch.nn.functional.cross_entropy(scores(weights, x[index][rows]), y[index][rows])
                (loss * work.clients).backward()
                optimizer.step()
            with torch.no_grad():
                for own in weights:
                    own.copy_(own.mean(0))
        return scored

    return timed(work, step)


if __name__ == "__main__":
    report(on_best_threads(measure))
