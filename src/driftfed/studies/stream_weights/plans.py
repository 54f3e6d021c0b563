"""The study's streams, which have historical and fresh clients, and the weightings that are tried on them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from driftfed._support.arrays import Floats, Ints
from driftfed._support.randomness import generator
from driftfed.api.planning import Plan, plan
from driftfed.models import CNN, Linear
from driftfed.strategies import StreamWeights
from driftfed.streams.arranged import ArrangedStream, Arrangement, Chosen, Source
from driftfed.streams.partitions import deal, find_partition
from driftfed.studies.cifar import feature_source, read_set
from driftfed.studies.study import Settings, StudyOptions

SHARES = (0.05, 0.2, 0.5)  # These shares of the data are historical.
RIVALS = ("fresh", "historical", "uniform")
# The sweep tries these weights of the historical samples, under these labels.
SWEEP = {0.0: "fresh", 0.2: "share 0.2", 0.5: "share 0.5", 0.8: "share 0.8", 1.0: "historical"}
CIFAR_CLIENTS = 25  # There are so many historical clients, and as many fresh ones.
TRAINING: Settings = {
    "optimizer": "sgd",
    "weight_decay": 0.0,
    "rounds": 1,
    "local_steps": 1,
    "batch": 32,
    "memory_rule": "newest",
}

# The synthetic set has this shape for each seed.
_DIMENSIONS = 20
_HISTORICAL_CLIENTS = 10
_TRAINING_SAMPLES = 200
_HELD_OUT_SAMPLES = 3000


class _WeightedStream(NamedTuple):
    """The horizon of a stream is the number of steps at which fresh samples arrive."""

    stream: ArrangedStream
    horizon: int


def _arrange(historical: Sequence[Ints], fresh: Sequence[Ints], steps: int, held_out: Ints) -> Arrangement:
    """Put the historical sets first, then the fresh samples step by step, then a step to validate and one to test."""
    arrangement = [[Chosen(f"historical {client}", rows, "train") for client, rows in enumerate(historical)]]
    for step in zip(*(np.array_split(rows, steps) for rows in fresh), strict=True):
        arrangement.append([Chosen(f"fresh {client}", rows, "train") for client, rows in enumerate(step)])
    validation, test = np.split(held_out, [len(held_out) // 3])
    return [*arrangement, [Chosen("test", validation, "test")], [Chosen("test", test, "test")]]


def _synthetic_stream(share: float, seeds: int) -> _WeightedStream:
    """Give ten historical clients and a fresh one a logistic model each. Each seed has its own block of the rows."""
    historical_count = round(share * _TRAINING_SAMPLES)
    steps = _TRAINING_SAMPLES - historical_count
    block = _TRAINING_SAMPLES + _HELD_OUT_SAMPLES
    fresh_client = _HISTORICAL_CLIENTS
    training_owners = np.arange(_TRAINING_SAMPLES) % _HISTORICAL_CLIENTS
    training_owners[historical_count:] = fresh_client
    owners = np.resize(training_owners, block)  # The held-out samples come from the clients in the same shares.

    def draw(seed: int) -> tuple[Floats, Ints]:
        rng = generator(seed, "synthetic")
        models = rng.normal(size=_DIMENSIONS) + 0.1 * rng.normal(size=(_HISTORICAL_CLIENTS + 1, _DIMENSIONS))
        x = rng.uniform(-1, 1, (block, _DIMENSIONS)).astype(np.float32)
        probabilities = expit((x * models[owners]).sum(axis=1))
        return x, (rng.random(block) < probabilities).astype(np.int32)

    def cells(seed: int) -> Arrangement:
        rows = seed * block + np.arange(block)
        historical, fresh, held_out = np.split(rows, [historical_count, _TRAINING_SAMPLES])
        by_client = [historical[client::_HISTORICAL_CLIENTS] for client in range(_HISTORICAL_CLIENTS)]
        return _arrange(by_client, [fresh], steps, held_out)

    blocks = [draw(seed) for seed in range(seeds)]
    x = np.concatenate([inputs for inputs, _ in blocks])
    y = np.concatenate([labels for _, labels in blocks])
    source = Source("synthetic", (_DIMENSIONS,), ("0", "1"), y, partial(np.take, x, axis=0), str(share))
    return _WeightedStream(ArrangedStream(source, cells), steps)


def _cifar_cells(source: Source, training_size: int, share: float, steps: int, seed: int) -> Arrangement:
    """Split the training images into historical and fresh ones, and deal each out by a Dirichlet partition."""
    rng = generator(seed, "pools")
    partition = find_partition("dirichlet:alpha=0.4")

    def deal_out(rows: Ints) -> list[Ints]:
        class_counts = np.bincount(source.y[rows], minlength=len(source.classes))
        return deal(rows, source.y, partition.shares(class_counts, CIFAR_CLIENTS, rng), rng)

    historical, fresh = np.split(rng.permutation(training_size), [round(share * training_size)])
    held_out = training_size + generator("held out").permutation(len(source.y) - training_size)
    return _arrange(deal_out(historical), deal_out(fresh), steps, held_out)


def _cifar_streams(name: str, options: StudyOptions) -> list[_WeightedStream]:
    """Return a stream for each of the `SHARES`."""
    images = read_set(name, options)
    source = images.source if options.full else feature_source(images, options)
    steps = options.size(50, 200, 800)
    return [
        _WeightedStream(ArrangedStream(source, partial(_cifar_cells, source, images.train, share, steps)), steps)
        for share in SHARES
    ]


def _weightings(horizon: int) -> dict[str, StreamWeights]:
    """Return the rivals, the optimised weights, and the points of the sweep that are none of those."""
    kinds: Any = (*RIVALS, "optimised")
    strategies = {kind: StreamWeights(kind, horizon=horizon) for kind in kinds}
    for weight, label in SWEEP.items():
        if label not in strategies:
            strategies[label] = StreamWeights(historical_share=weight, horizon=horizon)
    return strategies


def learning_rates(name: str, options: StudyOptions) -> tuple[float, ...]:
    """Return the rates among which each weighting's best is chosen."""
    usual = (0.03, 0.1, 0.3, 1.0) if name == "synthetic" else (0.03, 0.1, 0.3)
    full = tuple(round(10 ** (power / 2), 5) for power in range(-7, -1))
    return options.size((0.1,), usual, full)


def plan_weightings(name: str, options: StudyOptions) -> dict[str, Plan]:
    """Plan all weightings on one data set, for each historical share and learning rate."""
    seeds = options.count_seeds(2, 10 if name == "synthetic" else 5, 3)
    settings: Settings = TRAINING | {"seeds": seeds, "model": Linear()}
    if name == "synthetic":
        streams = [_synthetic_stream(share, seeds) for share in SHARES]
    else:
        streams = _cifar_streams(name, options)
        if options.full:
            settings |= {"model": CNN(kernel=5, dense=2048), "device": options.device}
    return {
        f"{name}-{share}-{lr}": plan(stream, _weightings(horizon), lr=lr, **settings)
        for share, (stream, horizon) in zip(SHARES, streams, strict=True)
        for lr in learning_rates(name, options)
    }
