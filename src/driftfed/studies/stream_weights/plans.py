"""The study's streams, which have historical and fresh clients, and the weightings that are tried on them."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from driftfed._support.arrays import Floats, Ints
from driftfed._support.randomness import generator
from driftfed.api.planning import Plan, plan
from driftfed.models import CNN
from driftfed.strategies import StreamWeights
from driftfed.streams.arranged import ArrangedStream, Arrangement, Chosen, Source
from driftfed.streams.partitions import deal, find_partition
from driftfed.studies.cifar import feature_source, read_set
from driftfed.studies.stream_weights.designs import PartDesign, design_of
from driftfed.studies.stream_weights.published import PUBLISHED
from driftfed.studies.study import Settings, StudyOptions

RIVALS = ("fresh", "historical", "uniform")
AT_PUBLISHED_RATIO = "published ratio"
OPTIMISED = ("optimised", AT_PUBLISHED_RATIO)  # The bound is minimised at the estimated ratio, and at the paper's.
# The sweep tries these weights of the historical samples, under these labels.
SWEEP = {0.0: "fresh", 0.2: "share 0.2", 0.5: "share 0.5", 0.8: "share 0.8", 1.0: "historical"}
CIFAR_CLIENTS = 25  # There are so many historical clients, and as many fresh ones.
TRAINING: Settings = {
    "optimizer": "sgd",
    "weight_decay": 0.0,
    "rounds": 1,
    "local_steps": 1,
    "memory_rule": "newest",
}

_IMAGES_PER_STEP = 62.5  # The paper has 800 steps for 50,000 images.
_SCORED_STEPS = 20  # One step's noise moves a CNN's accuracy by points, so the last models share the held-out images.

# The synthetic set has this shape for each seed.
_DIMENSIONS = 20
_HISTORICAL_CLIENTS = 10
_TRAINING_SAMPLES = 200
_HELD_OUT_SAMPLES = 3000


class _WeightedStream(NamedTuple):
    """The horizon of a stream is the number of steps at which fresh samples arrive."""

    stream: ArrangedStream
    horizon: int


def _spread(rows: Ints, steps: int) -> list[Ints]:
    """Cut rows into so many parts, of which the larger ones are spaced evenly. The first is never empty."""
    return np.split(rows, np.ceil(np.arange(1, steps) * len(rows) / steps).astype(np.int64))


def arrange(
    historical: Sequence[Ints], fresh: Sequence[Ints], steps: int, held_out: Ints, scored_steps: int = 1
) -> Arrangement:
    """Put the historical sets first and then the fresh samples, which come at an even pace for so many steps.

    The models of the last ``scored_steps`` steps are each scored on a part of the held-out rows. A third of those
    rows belong to the client ``validation``, and the others to ``test``.
    """
    arrangement = [[Chosen(f"historical {client}", rows, "train") for client, rows in enumerate(historical)]]
    for step in zip(*(_spread(rows, steps) for rows in fresh), strict=True):
        arrangement.append([Chosen(f"fresh {client}", rows, "train") for client, rows in enumerate(step)])
    arrangement.append([])  # A step is scored before it is trained on, so the last model needs one more.
    validation, test = np.split(held_out, [len(held_out) // 3])
    for client, rows in (("validation", validation), ("test", test)):
        for cells, part in zip(arrangement[-scored_steps:], _spread(rows, scored_steps), strict=True):
            cells.append(Chosen(client, part, "test"))
    return arrangement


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
        return arrange(by_client, [fresh], steps, held_out)

    blocks = [draw(seed) for seed in range(seeds)]
    x = np.concatenate([inputs for inputs, _ in blocks])
    y = np.concatenate([labels for _, labels in blocks])
    source = Source("synthetic", (_DIMENSIONS,), ("0", "1"), y, partial(np.take, x, axis=0), str(share))
    return _WeightedStream(ArrangedStream(source, cells), steps)


def _cifar_cells(source: Source, training: Ints, held_out: Ints, share: float, steps: int, seed: int) -> Arrangement:
    """Split the training images into historical and fresh ones, and deal each out by a Dirichlet partition."""
    rng = generator(seed, "pools")
    partition = find_partition("dirichlet:alpha=0.4")

    def deal_out(rows: Ints) -> list[Ints]:
        class_counts = np.bincount(source.y[rows], minlength=len(source.classes))
        return deal(rows, source.y, partition.shares(class_counts, CIFAR_CLIENTS, rng), rng)

    historical, fresh = np.split(rng.permutation(training), [round(share * len(training))])
    return arrange(deal_out(historical), deal_out(fresh), steps, held_out, min(steps, _SCORED_STEPS))


def _cifar_streams(design: PartDesign, options: StudyOptions) -> list[_WeightedStream]:
    """Return a stream for each of the design's shares."""
    images = read_set(design.data, options)
    source = feature_source(images, options) if design.is_frozen else images.source
    training = np.arange(min(images.train, options.size(2500, 20_000, images.train)))
    held_out = images.train + generator("held out").permutation(len(source.y) - images.train)
    steps = math.ceil(len(training) / _IMAGES_PER_STEP)
    return [
        _WeightedStream(ArrangedStream(source, partial(_cifar_cells, source, training, held_out, share, steps)), steps)
        for share in design.shares
    ]


def _weightings(design: PartDesign, share: float, horizon: int) -> dict[str, StreamWeights]:
    """Return the rivals, the optimised weights, and any points of the sweep that are none of those."""
    kinds: Any = (*RIVALS, "optimised")
    strategies = {kind: StreamWeights(kind, horizon=horizon) for kind in kinds}
    strategies[AT_PUBLISHED_RATIO] = StreamWeights(ratio=PUBLISHED[design.data][share].ratio, horizon=horizon)
    if design.has_sweep:
        for weight, label in SWEEP.items():
            strategies.setdefault(label, StreamWeights(historical_share=weight, horizon=horizon))
    return strategies


def folder_name(part: str, share: float, lr: float) -> str:
    """Return the name of one comparison's run folder."""
    return f"{part}-{share}-{lr}"


def plan_weightings(part: str, options: StudyOptions) -> dict[str, Plan]:
    """Plan the weightings of one part, for each historical share and learning rate."""
    design = design_of(part, options)
    settings: Settings = TRAINING | {"seeds": design.seeds, "model": design.model, "batch": design.batch}
    if isinstance(design.model, CNN):
        settings["device"] = options.device
    if design.data == "synthetic":
        streams = [_synthetic_stream(share, design.seeds) for share in design.shares]
    else:
        streams = _cifar_streams(design, options)
    plans = {}
    for share, (stream, horizon) in zip(design.shares, streams, strict=True):
        weightings = _weightings(design, share, horizon)
        noisy_weightings = {label: weightings[label] for label in ("fresh", "uniform")}
        for lr in (*design.rates, *design.noisy_rates):
            strategies = weightings if lr in design.rates else noisy_weightings
            plans[folder_name(part, share, lr)] = plan(stream, strategies, lr=lr, **settings)
    return plans
