"""What must be kept of a table so that more rows can follow it: its open step, and the ids that it has seen."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Flags, Ints
from driftfed.streams.schema import Scaling, TableLayout
from driftfed.streams.tables.deduplication import Digests
from driftfed.streams.tables.features import Features
from driftfed.streams.parsing.ids import id_keys


def rows_frame(
    features: Features, clients: Any, steps: Ints, times: Ints, y: Ints, ids: pl.Series | None
) -> pl.DataFrame:
    """Parsed rows. ``times`` orders those of a cell, and a ``y`` of -1 has yet to get its label."""
    columns = [
        pl.Series("client", list(clients), pl.String),
        *(pl.Series(n, a, pl.Int64) for n, a in (("step", steps), ("time", times), ("y", y))),
    ]
    columns.append(pl.repeat(None, len(y), dtype=pl.String, eager=True).alias("id") if ids is None else ids.alias("id"))
    columns += [pl.Series(f"number {i}", own, pl.Float64) for i, own in enumerate(features.numbers.T)]
    return pl.DataFrame(columns + [pl.Series(f"code {i}", own, pl.Int32) for i, own in enumerate(features.codes.T)])


def features_of(rows: pl.DataFrame, layout: TableLayout) -> Features:
    """Undo `rows_frame`."""

    def block(kind: str, count: int, dtype: type) -> Any:
        return np.array([rows[f"{kind} {i}"].to_numpy() for i in range(count)], dtype).reshape(count, rows.height).T

    numbers, codes = block("number", len(layout.numbers), np.float64), block("code", len(layout.categories), np.int32)
    return Features(layout.numbers, numbers, layout.categories, codes)


@dataclass(frozen=True)
class AppendState:
    """The end of a table, and what is known of the rest."""

    rows: pl.DataFrame  # those of the last step, and those that wait for a label
    ids: pl.DataFrame  # of every labelled row
    scaling: Scaling  # as it stood before the last step
    placed: int  # how many rows have had a client and a time
    row_digests: Digests  # of every labelled row that has no id
    digests: tuple[str, ...] = ()  # of the tables that have been added
    open_step: int = 0

    def plain(self) -> dict[str, Any]:
        plain = {"scaling": self.scaling.model_dump(), "placed": self.placed, "digests": self.digests}
        plain["row_digests"] = self.row_digests
        for name, frame in (("rows", self.rows), ("ids", self.ids)):
            frame.write_parquet(buffer := io.BytesIO())
            plain[name] = np.frombuffer(buffer.getvalue(), np.uint8)
        return plain

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> AppendState:
        rows, ids = (pl.read_parquet(io.BytesIO(plain[name].tobytes())) for name in ("rows", "ids"))
        rows, ids = (frame.with_columns(id=id_keys(frame["id"])) for frame in (rows, ids))  # format 1 has any spelling
        scaling = Scaling.model_validate(plain["scaling"])
        return AppendState(rows, ids, scaling, plain["placed"], plain["row_digests"], plain["digests"])


def first_of_each(ids: pl.Series, y: Ints) -> Flags:
    """Whether each row is the first with its id that has a label or, if none has, the first at all."""
    order, first = np.argsort(y < 0, kind="stable"), np.empty(len(y), np.bool_)
    first[order] = ids.gather(order).is_first_distinct().to_numpy()
    return first
