"""Time the PyTorch trainer: a CNN beside a plain centralised loop, and clients one by one beside batched."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from driftfed import compare
from driftfed.api.planning import plan
from driftfed.engine.loop import Loop
from driftfed.models.pytorch import networks
from driftfed.streams.arranged import ArrangedStream, Chosen, Source

CLIENTS, CELL, BATCH, CLASSES = 10, 640, 64, 10


def random_stream(shape: tuple[int, ...]) -> ArrangedStream:
    """One step to train on, and a few samples to test."""
    rng, rows = np.random.default_rng(0), np.arange(CLIENTS * CELL)
    x, y = rng.random((len(rows), int(np.prod(shape))), np.float32), rng.integers(CLASSES, size=len(rows))
    source = Source("random", shape, tuple(map(str, range(CLASSES))), y, partial(np.take, x, axis=0), "")
    cells = [Chosen(str(client), own, "train") for client, own in enumerate(np.split(rows, CLIENTS))]
    return ArrangedStream(source, [cells, [Chosen("0", rows[:10], "test")]])


def fastest(repeats: int, *works: Callable[[], object]) -> list[float]:
    """The least seconds of each, taking turns, after a first run that is not counted."""
    seconds = np.zeros((repeats + 1, len(works)))
    for repeat, position in np.ndindex(seconds.shape):
        start = time.perf_counter()
        works[position]()
        seconds[repeat, position] = time.perf_counter() - start
    return seconds[1:].min(axis=0).tolist()


def against_centralised(device: str, epochs: int, repeats: int) -> None:
    stream = random_stream((3, 32, 32))
    step = next(stream.iter_steps(0))
    x = torch.tensor(step.x, device=device).view(-1, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    y = torch.tensor(step.y, device=device).long()

    def centralised() -> float:
        model = networks.cnn((3, 32, 32), CLASSES, 3, 128).to(device, memory_format=torch.channels_last)
        optimizer = torch.optim.Adam(model.parameters(), 0.001, weight_decay=0.001)
        for _ in range(epochs):
            for rows in torch.randperm(len(y), device=device).split(BATCH):
                optimizer.zero_grad()
                (loss := torch.nn.functional.cross_entropy(model(x[rows]), y[rows])).backward()
                optimizer.step()
        return loss.item()

    settings = {"model": "cnn", "rounds": epochs, "epochs": 1, "batch": BATCH, "lr": 0.001, "device": device}
    ours, theirs = fastest(repeats, lambda: compare(stream, "fedavg", seeds=1, **settings), centralised)
    rates = [epochs * len(y) / seconds for seconds in (ours, theirs)]
    print(f"CNN, images a second: federated {rates[0]:,.0f}, centralised {rates[1]:,.0f}: {theirs / ours:.0%}")


def batched_or_not(device: str, name: str, shape: tuple[int, ...], model: object, repeats: int) -> None:
    (run,) = plan(random_stream(shape), "fedavg", model=model, seeds=1, rounds=2, batch=32, device=device).runs
    step, chosen = next(run.stream.iter_steps(0)), run.simulator()

    def train(batched: bool) -> None:
        simulator = run.simulator()
        simulator.trainer.is_batched = batched
        Loop(run, simulator).advance(step)

    apart, together = fastest(repeats, partial(train, False), partial(train, True))
    choice = "batched" if chosen.trainer.is_batched else "one by one"
    size = chosen.model.size
    print(f"{name:18}{size:>10,} weights: batching is {apart / together:5.2f} times as fast; it runs {choice}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    against_centralised(options.device, 2 if options.device == "cpu" else 20, options.repeats)
    for inputs, hidden in ((20, 32), (100, 256), (784, 128), (784, 1568)):
        model = partial(networks.mlp, (inputs, hidden, CLASSES))
        batched_or_not(options.device, f"MLP {inputs}-{hidden}", (inputs,), model, options.repeats)
    batched_or_not(options.device, "CNN", (3, 32, 32), "cnn", options.repeats)


if __name__ == "__main__":
    main()
