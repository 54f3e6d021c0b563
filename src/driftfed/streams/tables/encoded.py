"""A table's rows as a stream."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints, bounds_of, run_bounds
from driftfed._support.names import natural_order
from driftfed.streams.base import BaseStream
from driftfed.streams.scaling import Scaler, ScalingFit
from driftfed.streams.schema import Scaling, Schema
from driftfed.streams.steps import Step
from driftfed.streams.tables.append_state import AppendState, features_of
from driftfed.streams.tables.features import Features


class TableStream(BaseStream):
    """Labelled rows, sorted by step and then by client, and encoded as each step is asked for."""

    def __init__(
        self, schema: Schema, features: Features, y: Ints, clients: Ints, bounds: Ints, tail: AppendState | None = None
    ) -> None:
        assert schema.scaling is not None
        self.schema, self.append_state, self._scaler = schema, tail, Scaler(schema.scaling)
        self._features, self._y, self._clients, self._bounds = features, y, clients, bounds

    @staticmethod
    def of_rows(schema: Schema, rows: pl.DataFrame, tail: AppendState | None = None) -> "TableStream":
        """From a `rows_frame` that is `in_order`."""
        assert schema.table is not None
        clients = rows["client"].cast(pl.Enum(schema.clients)).to_physical().to_numpy()
        bounds = bounds_of(np.bincount(rows["step"], minlength=schema.steps))
        return TableStream(
            schema, features_of(rows, schema.table), rows["y"].to_numpy().astype(np.int32), clients, bounds, tail
        )

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        for index in range(start, self.schema.steps):
            rows = slice(self._bounds[index], self._bounds[index + 1])
            clients = self._clients[rows]
            cells = run_bounds(clients)
            yield Step(
                index=index,
                x=self._features.encode(self._scaler, index, rows),
                y=self._y[rows],
                clients=tuple(self.schema.clients[code] for code in clients[cells[:-1]].tolist()),
                sizes=np.diff(cells),
                scored=np.full(len(cells) - 1, index >= self.schema.warm_up),
                trained=np.ones(len(cells) - 1, np.bool_),
            )


def in_order(rows: pl.DataFrame) -> pl.DataFrame:
    """By step, client and time."""
    return rows.sort(
        "step", pl.col("client").cast(pl.Enum(natural_order(rows["client"].unique()))), "time", maintain_order=True
    )


def fit_scaling(fit: ScalingFit, features: Features, bounds: Ints, start: int = 0) -> tuple[Scaling, Scaling]:
    """Go on fitting from this step. Return the scaling as it stands before the last step, and after it."""
    for step in range(start, len(bounds) - 1):
        before = fit.result() if fit.done or step == len(bounds) - 2 else None
        if before and fit.done:
            return before, before
        fit.observe(step, features.numbers[bounds[step] : bounds[step + 1]])
    assert before is not None
    return before, fit.result()
