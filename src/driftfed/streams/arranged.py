"""A stream whose cells are chosen rows of some larger source, which are fetched step by step."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.names import natural_order
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Step


class Source(NamedTuple):
    """Labelled samples. ``take`` gives the encoded inputs of some rows, flattened from ``shape``."""

    name: str
    shape: tuple[int, ...]
    classes: tuple[str, ...]
    y: Ints
    take: Callable[[Ints], Floats]
    fingerprint: str


class Chosen(NamedTuple):
    """One cell."""

    client: str
    rows: Ints
    only: Literal["test", "train"] | None = None


Arrangement = Sequence[Sequence[Chosen]]  # the cells of each step


class ArrangedStream(BaseStream):
    """The cells are given outright, or by a function of the run's seed that keeps their clients and their number."""

    def __init__(self, source: Source, cells: Arrangement | Callable[[int], Arrangement], **schema: Any) -> None:
        self._source, self._cells = source, cells
        steps, digest = self._arrangement(0), hashlib.blake2b(source.fingerprint.encode(), digest_size=16)
        for index, cell in ((index, cell) for index, step in enumerate(steps) for cell in step):
            digest.update(repr((index, cell.client, cell.only)).encode() + cell.rows.astype(np.int64).tobytes())
        fields = {
            "name": source.name,
            "rows": sum(len(cell.rows) for step in steps for cell in step),
            "clients": tuple(natural_order({cell.client for step in steps for cell in step})),
            "steps": len(steps),
            "features": tuple(f"x{i}" for i in range(int(np.prod(source.shape)))),
            "image": source.shape if len(source.shape) == 3 else None,
            "classes": source.classes,
            "warm_up": 1,
            "seeded": callable(cells),
            "fingerprint": digest.hexdigest(),
        }
        self.schema = Schema.model_validate(fields | schema)

    def _arrangement(self, seed: int) -> Arrangement:
        return self._cells(seed) if callable(self._cells) else self._cells

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        for index, step in enumerate(self._arrangement(seed)[start:], start):
            cells = [cell for cell in step if len(cell.rows)]
            rows = np.concatenate([np.zeros(0, np.int64), *(cell.rows for cell in cells)])
            yield Step(
                index=index,
                x=self._source.take(rows),
                y=self._source.y[rows].astype(np.int32),
                clients=tuple(cell.client for cell in cells),
                sizes=np.array([len(cell.rows) for cell in cells], np.int64),
                scored=np.array([cell.only != "train" and index >= self.schema.warm_up for cell in cells], np.bool_),
                trained=np.array([cell.only != "test" for cell in cells], np.bool_),
            )
