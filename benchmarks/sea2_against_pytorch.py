"""Time a whole sea-2 run of FedAvg beside the same work in a plain PyTorch loop.

PyTorch is timed on the first rounds of the first step, and scaled up by the number of optimiser steps.
"""

import argparse
import copy
import time

import torch

from driftfed import compare
from driftfed.scenarios import Scenario


def time_driftfed(repeats: int) -> tuple[float, int]:
    """Seconds for a run through the public API, drawing, scoring and metrics included; and its updates."""
    compare("sea-2", "fedavg", seeds=1, rounds=1)  # compile, or load the compiled code
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        updates = compare("sea-2", "fedavg", seeds=1).summary()["updates"][0]
        seconds.append(time.perf_counter() - start)
    return min(seconds), int(updates)


def time_pytorch(rounds: int, threads: int) -> float:
    """Seconds for one optimiser step, in the fastest of these rounds."""
    torch.set_num_threads(threads)
    scenario = Scenario.named("sea-2")
    settings, step = scenario.defaults["training"], next(scenario.iter_steps(0))
    cells = list(zip(torch.tensor(step.x).split(500), torch.tensor(step.y).long().split(500), strict=True))
    shared = torch.nn.Sequential(torch.nn.Linear(3, 6), torch.nn.ReLU(), torch.nn.Linear(6, 2))
    models = [copy.deepcopy(shared) for _ in cells]
    options = {name: settings[name] for name in ("lr", "weight_decay", "amsgrad")}
    optimizers = [torch.optim.Adam(model.parameters(), **options) for model in models]
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        for model, optimizer, (x, y) in zip(models, optimizers, cells, strict=True):
            model.load_state_dict(shared.state_dict())
            for batch in torch.randint(len(y), (settings["local_steps"], settings["batch"])):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
                optimizer.step()
        states = [model.state_dict() for model in models]
        shared.load_state_dict({name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]})
        seconds.append(time.perf_counter() - start)
    return min(seconds) / (len(cells) * settings["local_steps"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="runs of driftfed, and rounds of PyTorch")
    repeats = parser.parse_args().repeats
    ours, updates = time_driftfed(repeats)
    theirs = updates * min(time_pytorch(repeats, threads) for threads in {1, torch.get_num_threads()})
    for name, seconds in (("driftfed", ours), ("PyTorch loop", theirs)):
        print(f"{name:13}{seconds:8.2f} s for {updates:,} updates, {seconds / updates * 1e6:.2f} microseconds each")
    print(f"driftfed is {theirs / ours:.0f} times faster")


if __name__ == "__main__":
    main()
