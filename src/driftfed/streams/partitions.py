"""Sharing labelled samples out among clients."""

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

_TRIES = 200


@dataclass(frozen=True)
class Partition(Validated):
    """Every client gets an equal share of each class."""

    def shares(self, counts: Ints, clients: int, rng: np.random.Generator) -> Floats:
        """Each client's share of each class, shaped (classes, clients), given the size of the classes."""
        return np.full((len(counts), clients), 1 / clients)


@dataclass(frozen=True)
class _Dirichlet(Partition):
    alpha: Positive = 0.5

    def shares(self, counts: Ints, clients: int, rng: np.random.Generator) -> Floats:
        draws = (rng.dirichlet(np.full(clients, self.alpha), len(counts)) for _ in range(_TRIES))
        best = next(draws)
        while (counts @ best).min() < 2 and (other := next(draws, None)) is not None:
            best = max(best, other, key=lambda shares: (counts @ shares).min())
        return best


@dataclass(frozen=True)
class _Drop(Partition):
    share: Annotated[float, Field(gt=0, lt=1)] = 0.1

    def shares(self, counts: Ints, clients: int, rng: np.random.Generator) -> Floats:
        if not 1 <= (dropped := round(self.share * len(counts))) < len(counts):
            raise InputError(f"Dropping a share of {self.share:g} of {len(counts)} classes drops none of them, or all.")
        kept = rng.random((len(counts), clients)).argsort(axis=0) >= dropped
        return kept / np.maximum(kept.sum(axis=1, keepdims=True), 1)


_PARTITIONS = {"iid": Partition, "dirichlet": _Dirichlet, "drop": _Drop}


def find_partition(spec: str) -> Partition:
    """Build ``iid``, ``dirichlet:alpha=A`` or ``drop:share=S``."""
    name, settings = parse_spec(spec)
    if name.lower() not in _PARTITIONS:
        raise unknown("partition", name, _PARTITIONS)
    return build(_PARTITIONS[name.lower()], settings, name)


def deal(rows: Ints, y: Ints, shares: Floats, rng: np.random.Generator) -> list[Ints]:
    """Each client's rows, shuffled. A class of which no client has a share is left out."""
    rows = rng.permutation(rows)
    owners = np.empty(len(rows), np.int64)
    for label, own in enumerate(shares):
        members = np.flatnonzero(y[rows] == label)
        places = (np.arange(len(members)) + rng.random()) / max(len(members), 1)
        owners[members] = np.searchsorted(np.cumsum(own), places * (1 - 1e-12), side="right")
    return [rng.permutation(rows[owners == client]) for client in range(shares.shape[1])]


def _cells(source: Source, train: int, partition: Partition, clients: int, step: int | None, seed: int) -> Arrangement:
    rng, y, everything = generator(seed, "partition"), source.y, np.arange(len(source.y))
    shares = partition.shares(np.bincount(y[:train], minlength=len(source.classes)), clients, rng)
    if step is None:
        trained, tested = (deal(rows, y, shares, rng) for rows in np.split(everything, [train]))
        return [
            [Chosen(str(client), rows, "train") for client, rows in enumerate(trained)],
            [Chosen(str(client), rows, "test") for client, rows in enumerate(tested)],
        ]
    pieces = [np.array_split(rows, -(-len(y) // step)) for rows in deal(everything, y, shares, rng)]
    return [[Chosen(str(client), rows) for client, rows in enumerate(cells)] for cells in zip(*pieces, strict=True)]


def partitioned(source: Source, train: int, partition: str, clients: int, step: int | None = None) -> BaseStream:
    """All samples in steps of this size or, with none, the first ``train`` to train on and the rest to test."""
    return ArrangedStream(source, partial(_cells, source, train, find_partition(partition), clients, step))
