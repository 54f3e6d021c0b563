"""A stream whose cells are chosen rows of some larger source, which are fetched step by step."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.names import natural_order
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Step

_IMAGE_AXES = 3  # An image has channels, a height and a width.


class Source(NamedTuple):
    """Labelled samples. ``take`` returns the encoded inputs of some rows, each flattened from ``shape``."""

    name: str
    shape: tuple[int, ...]
    classes: tuple[str, ...]
    y: Ints
    take: Callable[[Ints], Floats]
    fingerprint: str


class Chosen(NamedTuple):
    """The rows of a source that make one cell. ``only`` keeps the cell for testing alone, or for training alone."""

    client: str
    rows: Ints
    only: Literal["test", "train"] | None = None


Arrangement = Sequence[Sequence[Chosen]]  # the cells of each step


class ArrangedStream(BaseStream):
    """A source's rows, arranged in cells.

    The arrangement is given outright, or by a function of the run's seed. Such a function must give the same
    clients, steps and total of rows for every seed. Keywords override the fields of the schema.
    """

    def __init__(self, source: Source, cells: Arrangement | Callable[[int], Arrangement], **schema: Any) -> None:
        self._source = source
        self._cells = cells
        steps = self._arrangement(seed=0)
        fields = {
            "name": source.name,
            "rows": sum(len(cell.rows) for step in steps for cell in step),
            "clients": tuple(natural_order({cell.client for step in steps for cell in step})),
            "steps": len(steps),
            "features": tuple(f"x{i}" for i in range(math.prod(source.shape))),
            "image": source.shape if len(source.shape) == _IMAGE_AXES else None,
            "classes": source.classes,
            "warm_up": 1,
            "seeded": callable(cells),
            "fingerprint": _fingerprint(source, steps),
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


def _fingerprint(source: Source, steps: Arrangement) -> str:
    """Hash the source together with the place of each of its rows."""
    digest = hashlib.blake2b(source.fingerprint.encode(), digest_size=16)
    for index, step in enumerate(steps):
        for cell in step:
            digest.update(repr((index, cell.client, cell.only)).encode())
            digest.update(cell.rows.astype(np.int64).tobytes())
    return digest.hexdigest()
