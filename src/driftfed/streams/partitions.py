"""Sharing labelled samples out among clients."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Floats, Ints
from driftfed._support.randomness import generator
from driftfed._support.specs import parse_spec
from driftfed._support.validated import Positive, Validated, build
from driftfed.errors import InputError, unknown
from driftfed.streams.arranged import ArrangedStream, Arrangement, Chosen, Source
from driftfed.streams.base import BaseStream

_MOST_DRAWS = 200
_LEAST_SAMPLES = 2  # Dirichlet shares are drawn again while they leave some client fewer samples than this.
_JUST_BELOW_ONE = 1 - 1e-12  # Shares that should add up to 1 may fall short of it by rounding.


@dataclass(frozen=True)
class Partition(Validated):
    """A rule for sharing each class out among the clients. This one is IID: all get equal shares."""

    def shares(self, counts: Ints, clients: int, rng: np.random.Generator) -> Floats:
        """Return each client's share of each class, shaped (classes, clients), given the sizes of the classes."""
        return np.full((len(counts), clients), 1 / clients)


@dataclass(frozen=True)
class _Dirichlet(Partition):
    """Label skew, with each class's shares drawn from a symmetric Dirichlet distribution. A low alpha is uneven."""

    alpha: Positive = 0.5

    def shares(self, counts: Ints, clients: int, rng: np.random.Generator) -> Floats:
        def smallest_client(shares: Floats) -> float:
            return (counts @ shares).min()

        concentration = np.full(clients, self.alpha)
        best = rng.dirichlet(concentration, len(counts))
        for _ in range(_MOST_DRAWS - 1):
            if smallest_client(best) >= _LEAST_SAMPLES:
                break
            best = max(best, rng.dirichlet(concentration, len(counts)), key=smallest_client)
        return best


@dataclass(frozen=True)
class _Drop(Partition):
    """Label skew, in which each client lacks this share of the classes, chosen at random."""

    share: Annotated[float, Field(gt=0, lt=1)] = 0.1

    def shares(self, counts: Ints, clients: int, rng: np.random.Generator) -> Floats:
        classes = len(counts)
        dropped = round(self.share * classes)
        if not 1 <= dropped < classes:
            raise InputError(f"Dropping a share of {self.share:g} of {classes} classes drops none of them, or all.")
        kept = rng.random((classes, clients)).argsort(axis=0) >= dropped
        return kept / np.maximum(kept.sum(axis=1, keepdims=True), 1)


_PARTITIONS = {"iid": Partition, "dirichlet": _Dirichlet, "drop": _Drop}


def find_partition(spec: str) -> Partition:
    """Build ``iid``, ``dirichlet:alpha=A`` or ``drop:share=S``."""
    name, settings = parse_spec(spec)
    if name.lower() not in _PARTITIONS:
        raise unknown("partition", name, _PARTITIONS)
    return build(_PARTITIONS[name.lower()], settings, name)


def deal(rows: Ints, y: Ints, shares: Floats, rng: np.random.Generator) -> list[Ints]:
    """Return each client's rows, shuffled. A class of which no client has a share is left out.

    This is systematic sampling, so a client's count of a class is within one sample of its share.
    """
    rows = rng.permutation(rows)
    owners = np.empty(len(rows), np.int64)
    for label, class_shares in enumerate(shares):
        members = np.flatnonzero(y[rows] == label)
        quantiles = (np.arange(len(members)) + rng.random()) / max(len(members), 1)
        owners[members] = np.searchsorted(np.cumsum(class_shares), quantiles * _JUST_BELOW_ONE, side="right")
    return [rng.permutation(rows[owners == client]) for client in range(shares.shape[1])]


def _arrange(
    source: Source, train: int, partition: Partition, clients: int, step: int | None, seed: int
) -> Arrangement:
    """Return the cells of `partitioned` for one seed."""
    rng = generator(seed, "partition")
    all_rows = np.arange(len(source.y))
    counts = np.bincount(source.y[:train], minlength=len(source.classes))
    shares = partition.shares(counts, clients, rng)
    if step is None:
        training_rows = deal(all_rows[:train], source.y, shares, rng)
        test_rows = deal(all_rows[train:], source.y, shares, rng)
        return [
            [Chosen(str(client), rows, "train") for client, rows in enumerate(training_rows)],
            [Chosen(str(client), rows, "test") for client, rows in enumerate(test_rows)],
        ]
    steps = math.ceil(len(all_rows) / step)
    by_client = [np.array_split(rows, steps) for rows in deal(all_rows, source.y, shares, rng)]
    by_step = zip(*by_client, strict=True)
    return [[Chosen(str(client), rows) for client, rows in enumerate(cells)] for cells in by_step]


def partitioned(source: Source, train: int, partition: str, clients: int, step: int | None = None) -> BaseStream:
    """Share a source out among so many clients, in steps of about ``step`` samples.

    With no ``step`` there are two steps: the first ``train`` samples to train on, and then the rest to test on.
    """
    return ArrangedStream(source, partial(_arrange, source, train, find_partition(partition), clients, step))
