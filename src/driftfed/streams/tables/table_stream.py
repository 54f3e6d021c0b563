"""A table's parsed rows as a stream."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints, bounds_of, run_bounds
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema
from driftfed.streams.steps import IDENTIFIERS, Corrections, Step


class _EncodedRows:
    """Rows in order of step, as the arrays from which a step's samples are made when it is asked for."""

    def __init__(self, rows: pl.DataFrame, schema: Schema) -> None:
        assert schema.transforms is not None
        self.encode = schema.transforms.encoder(rows)
        labels = rows["label"]
        # These are numbers in their own unit, or the positions of classes.
        self.labels: Any = labels.to_numpy() if schema.target else positions(labels, schema.classes).astype(np.int32)
        self.keys = rows["key"].fill_null(0).to_numpy() if rows["key"].count() else None


class _Batch:
    """The rows of some whole steps."""

    def __init__(self, rows: pl.DataFrame, schema: Schema) -> None:
        self._schema = schema
        self._rows = _EncodedRows(rows, schema)
        self._bounds = bounds_of(np.bincount(rows["step"].to_numpy(), minlength=schema.steps))
        self._clients = positions(rows["client"], schema.clients)
        self._identifiers = rows.select(name for name in IDENTIFIERS if name in rows.columns)

    def step(self, index: int, corrections: Corrections | None) -> Step:
        schema = self._schema
        target = schema.target
        chosen = slice(self._bounds[index], self._bounds[index + 1])
        clients = self._clients[chosen]
        cells = run_bounds(clients)
        names = tuple(schema.clients[client] for client in clients[cells[:-1]].tolist())
        sizes = np.diff(cells)
        labels = self._rows.labels[chosen]
        return Step(
            index=index,
            x=self._rows.encode(chosen, index),
            y=target.encode(labels, names, sizes, index) if target else labels,
            clients=names,
            sizes=sizes,
            scored=np.full(len(cells) - 1, index >= schema.warm_up),
            trained=np.ones(len(cells) - 1, np.bool_),
            keys=None if self._rows.keys is None else self._rows.keys[chosen],
            corrections=corrections,
            identifiers=self._identifiers[chosen],
            measurements=target.measurements(labels, names, sizes, index) if target else None,
        )


class TableStream(BaseStream):
    """Labelled rows that are sorted by step and then by client, in batches of whole steps.

    A single batch is held in memory. Several are on disk, and each is read when its steps are asked for.

    ``corrections`` are rows with new values for earlier ones. Each has the step at which it came, and ``has_features``.
    """

    def __init__(
        self,
        schema: Schema,
        batches: Sequence[pl.DataFrame],
        append_state: Any = None,
        corrections: pl.DataFrame | None = None,
    ) -> None:
        self.schema = schema
        self.defaults = table_defaults(schema)
        self.append_state = append_state
        self._held = _Batch(batches[0], schema) if len(batches) == 1 else None
        self._batches = () if self._held else batches
        self._first_steps = [0, *(rows["step"][0] for rows in itertools.islice(self._batches, 1, None))]
        self._corrections = {} if corrections is None else _corrections_by_step(corrections, schema)

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        for position, (first, stop) in enumerate(itertools.pairwise([*self._first_steps, self.schema.steps])):
            if start < stop:
                batch = self._held or _Batch(self._batches[position], self.schema)
                for index in range(max(first, start), stop):
                    yield batch.step(index, self._corrections.get(index))


def table_defaults(schema: Schema) -> dict[str, Any]:
    """Return a table's own settings. Under Adam, weight decay would wipe out the weights of rare words and names."""
    return {"training": {"weight_decay": 0.0}} if schema.sparse else {}


def _corrections_by_step(corrections: pl.DataFrame, schema: Schema) -> dict[int, Corrections]:
    by_step = {}
    for (step,), of_step in corrections.partition_by("step", as_dict=True).items():
        rows = _EncodedRows(of_step, schema)
        has_x = of_step["has_features"].to_numpy()
        by_step[step] = Corrections(of_step["key"].to_numpy(), rows.encode(slice(None), step), has_x, rows.labels)
        if schema.target:
            y = schema.target.encode(rows.labels, of_step["client"].to_list(), np.ones(len(has_x), np.int64), step)
            by_step[step] = by_step[step]._replace(y=y, actual=rows.labels)
    return by_step


def positions(names: pl.Series, known: tuple[str, ...]) -> Ints:
    """Return the position of each name among the known ones."""
    return names.cast(pl.Enum(known)).to_physical().to_numpy()
