"""The stress test: centralised and federated learners, trained once and then tested on shifted data."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed._support.randomness import generator
from driftfed.api.planning import DEFAULT_MODEL, DEFAULT_SEEDS, Plan, execute_plans, plan
from driftfed.errors import InputError
from driftfed.metrics.ranking import estimate
from driftfed.models.architectures import MLP, GivenModel, ResNet, parse_model
from driftfed.models.building import extractor_of
from driftfed.scenarios import Scenario
from driftfed.shift.severity import jensen_shannon_distance
from driftfed.shift.shifts import Samples, Shift, usual_shifts
from driftfed.store.outcome import Outcome
from driftfed.streams import Stream
from driftfed.streams.arranged import ArrangedStream, Arrangement, Chosen, Source
from driftfed.streams.partitions import deal, find_partition
from driftfed.tasks.classification.metrics import share_correct

CLEAN = "none"
LEARNERS = {"centralised": "iid", "iid": "iid", "non-iid": "dirichlet:alpha=0.5"}
TRAINING = {"rounds": 20, "epochs": 1, "batch": 64, "lr": 0.001, "weight_decay": 0.0, "restart_optimizer": True}
_HELD_OUT = 0.2


@dataclass(frozen=True)
class Bench:
    """Training samples, perhaps a transformed copy of them, and test sets by name, back to back in one source."""

    source: Source
    train: int
    tests: Mapping[str, Ints]

    @staticmethod
    def of(name: str, classes: tuple[str, ...], train: Sequence[Samples], tests: Mapping[str, Samples]) -> Bench:
        parts = [*train, *tests.values()]
        x, y = np.concatenate([x for x, _ in parts], dtype=np.float32), np.concatenate([y for _, y in parts])
        fingerprint = hashlib.sha256(x[:: len(x) // 2000 + 1].round(2).tobytes() + y.tobytes()).hexdigest()
        source = Source(name, x.shape[1:], classes, y, partial(np.take, x.reshape(len(x), -1), axis=0), fingerprint)
        blocks = np.split(np.arange(len(y)), bounds_of(np.array([len(y) for _, y in parts]))[1:-1])
        return Bench(source, len(blocks[0]), dict(zip(tests, blocks[len(train) :], strict=True)))

    def _cells(self, learner: str, clients: int, samples: int, altered: float, seed: int) -> Arrangement:
        rng, y = generator(seed, "stress"), self.source.y
        rows = rng.permutation(self.train)[:samples]
        counts = np.bincount(y[rows], minlength=len(self.source.classes))
        parts = deal(rows, y, find_partition(LEARNERS[learner]).shares(counts, clients, rng), rng)
        for client in rng.permutation(clients)[: round(altered * clients)]:
            parts[client] += self.train
        parts = [np.concatenate(parts)] if learner == "centralised" else parts
        training = [Chosen(str(client), own, "train") for client, own in enumerate(parts)]
        return [training, *([Chosen("test", own, "test")] for own in self.tests.values())]

    def plan(
        self, learner: str, clients: int = 10, samples: int | None = None, altered: float = 0, **settings: Any
    ) -> Plan:
        """One learner's runs, on so many ``samples``, with this share of its clients on the transformed copy."""
        cells = partial(self._cells, learner, clients, samples or self.train, altered)
        return plan(ArrangedStream(self.source, cells, step_names=("training", *self.tests)), "fedavg", **settings)


def accuracies(outcome: Outcome) -> dict[str, Floats]:
    """The accuracy on each test set, for each seed."""
    scores = outcome.tables["scores"].group_by("step", "seed").agg(accuracy=share_correct()).sort("step", "seed")
    parts = scores.partition_by("step", as_dict=True).items()
    return {outcome.manifest.stream.step_name(step): part["accuracy"].to_numpy() for (step,), part in parts}


def _split(stream: Stream) -> tuple[Samples, Samples]:
    """The training and the test samples: the stream's test-only cells or, if it has none, a random fifth."""
    steps = [(step.x, step.y, np.repeat(~step.trained, step.sizes)) for step in stream.iter_steps(0)]
    x, y, held = map(np.concatenate, zip(*steps, strict=True))
    held = held if held.any() else generator("held out").permutation(len(y)) < _HELD_OUT * len(y)
    if len(np.unique(y[held])) < 2:
        raise InputError(f"{stream.schema.name} has too few samples to hold some of two classes out.")
    x = x.reshape(-1, *(stream.schema.image or x.shape[1:]))
    return (x[~held], y[~held]), (x[held], y[held])


def _shifted(name: str, shift: Shift, test: Samples, classes: int) -> Samples:
    shifted: Any = shift(test[0].copy(), test[1].copy(), generator("shift", name))
    if not isinstance(shifted, tuple | list) or len(shifted) != 2:
        raise InputError(f"The shift {name!r} must return both the inputs and their classes, as (x, y).")
    x, y = map(np.asarray, shifted)
    fits = x.shape[1:] == test[0].shape[1:] and y.shape == x.shape[:1] and len(y) and np.isfinite(x).all()
    if not fits or y.dtype.kind not in "biu" or not 0 <= y.min() <= y.max() < classes:
        raise InputError(f"The shift {name!r} must return finite inputs of the same shape, and a class for each.")
    return x.astype(np.float32), y.astype(np.int32)


def stress_test(
    stream: Stream | str,
    shifts: Mapping[str, Shift] | None = None,
    *,
    model: GivenModel = DEFAULT_MODEL,
    seeds: int | Iterable[int] = DEFAULT_SEEDS,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    **training: Any,
) -> pl.DataFrame:
    """Train on a stream's pooled samples, freeze the model, and test it under each shift.

    Three learners make as many passes over the data: a centralised one, and FedAvg on ten IID and on ten
    Dirichlet(0.5) clients. The test set is the stream's test-only cells or, if it has none, a random fifth.

    Parameters
    ----------
    shifts
        By name, functions from ``(x, y, rng)`` to ``(x, y)``, where ``x`` is encoded. By default, some of each of
        P(x), P(y) and P(x|y).
    **training
        As in `compare`. By default, 20 rounds of one epoch with Adam at 0.001.

    Returns
    -------
    A row for each ``learner`` and ``shift``: the mean ``accuracy`` between ``low`` and ``high``, its ``drop`` from the
    learner's own clean score, and the shift's ``severity`` as the Jensen-Shannon distance of the inputs.

    Examples
    --------
    >>> table = stress_test("sea-2", {"halved": lambda x, y, rng: (x / 2, y)}, seeds=1, rounds=5, lr=0.01)
    >>> table.filter(shift="halved")["drop"].min() > 0.1
    True
    """
    stream, model = Scenario.named(stream) if isinstance(stream, str) else stream, parse_model(model)
    schema, (train, test) = stream.schema, _split(stream)
    shifts = usual_shifts(schema.image is not None) if shifts is None else shifts
    tests = {CLEAN: test} | {name: _shifted(name, f, test, len(schema.classes)) for name, f in shifts.items()}
    if isinstance(model, ResNet) and model.frozen and schema.image:
        features = extractor_of(model, schema.image, device)
        tests = {name: (features(x.reshape(len(x), -1)), y) for name, (x, y) in tests.items()}
        train, model, device = (features(train[0].reshape(len(train[1]), -1)), train[1]), MLP(*model.head), None
    bench = Bench.of(schema.name, schema.classes, [train], tests)
    settings: dict[str, Any] = {
        k: v for k, v in TRAINING.items() if k != "epochs" or "local_steps" not in training
    } | training
    settings |= {"model": model, "seeds": seeds if isinstance(seeds, int) else list(seeds), "device": device}
    central: dict[str, Any] = settings | {"restart_optimizer": False}
    plans = {name: bench.plan(name, **central if name == "centralised" else settings) for name in LEARNERS}
    severity = {name: jensen_shannon_distance(tests[CLEAN][0], x, bins=32) for name, (x, _) in tests.items()}
    rows = [
        (learner, name, *estimate(own), (found[CLEAN] - own).mean(), severity[name])
        for learner, outcome in zip(plans, execute_plans(list(plans.values()), workers, progress), strict=True)
        for found in [accuracies(outcome)]
        for name, own in found.items()
    ]
    columns = dict.fromkeys(("accuracy", "low", "high", "drop", "severity"), pl.Float64)
    return pl.DataFrame(rows, {"learner": pl.String, "shift": pl.String, **columns}, orient="row")
