"""What a run writes down as it goes."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed.errors import InputError
from driftfed.federation.assignment import Key
from driftfed.federation.federation import Ledger
from driftfed.federation.tally import BINS, Tally, add_counts, count_by_cell, tally
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Step

WEIGHT_BYTES = 4
_INT, _TEXT = pl.Int64, pl.String
# Each table also has the columns `strategy` and `seed`, but `labels` has only `seed`, and `changes` neither.
TABLES: dict[str, dict[str, Any]] = {
    "scores": {
        **{"step": _INT, "client": _TEXT, "samples": _INT, "correct": _INT, "log_loss": pl.Float64},
        **{"model": _TEXT, "concept": _INT, "stable": pl.Boolean},
    },
    "labels": {"step": _INT, "client": _TEXT, "class": _TEXT, "samples": _INT},
    "costs": {"step": _INT, "models": _INT, "updates": _INT, "bytes": _INT},
    "confusion": {"class": _TEXT, "predicted": _TEXT, "samples": _INT},
    "bins": {"class": _TEXT, "is_class": pl.Boolean, "bin": _INT, "samples": _INT},
    "events": {"step": _INT, "kind": _TEXT, "clients": pl.List(_TEXT), "evidence": _TEXT},
    "alarms": {"step": _INT, "client": _TEXT},
    "changes": {"client": _TEXT, "step": _INT, "last": _INT},
}


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise InputError(f"An event's evidence must be numbers, text or lists of them, not a {type(value).__name__}.")


class Record:
    """Columns of numbers that grow step by step. `plain` gives them up, and the constructor takes them back."""

    def __init__(self, schema: Schema, plain: dict[str, Any] | None = None) -> None:
        self._positions = {name: position for position, name in enumerate(schema.clients)}
        self._classes = classes = len(schema.classes)
        plain = plain or {}
        self._rows: dict[str, list[Any]] = defaultdict(list, {k: [v] for k, v in plain.get("rows", {}).items()})
        self._models = {name: code for code, name in enumerate(plain.get("models", []))}
        self._events = list(plain.get("events", []))
        self._confusion, self._bins = (np.zeros((classes, classes), np.int64), np.zeros((classes, 2, BINS), np.int64))
        for name, counts in (("confusion", self._confusion), ("bins", self._bins)):
            for *index, samples in self._rows.pop(name, []):
                counts[tuple(index)] = samples

    def add_scores(self, step: Step, probabilities: Floats, served: list[Key]) -> Tally:
        """Score a step's cells, each of which was served mainly by the model of this key."""
        scored = tally(probabilities, step.y, bounds_of(step.sizes))
        add_counts(probabilities, step.y, scored.predicted, self._confusion, self._bins)
        self._add_cells(step, scored.correct, scored.log_loss, count_by_cell(step.y, step.sizes, self._classes), served)
        return scored

    def add_reported(self, step: Step, confusion: Ints, bins: Ints, log_loss: Floats, served: list[Key]) -> None:
        """The same, from the counts that the clients made themselves. ``confusion`` has a matrix for each cell."""
        self._confusion += confusion.sum(axis=0)
        self._bins += bins
        self._add_cells(step, np.trace(confusion, axis1=1, axis2=2), log_loss, confusion.sum(axis=2), served)

    def _add_cells(self, step: Step, correct: Ints, log_loss: Floats, counts: Ints, served: list[Key]) -> None:
        clients = np.array([self._positions[name] for name in step.clients])
        models = [self._models.setdefault(str(key), len(self._models)) for key in served]
        truth = (-1, -1) if step.concepts is None else (step.concepts, step.stable)
        self._add("scores", len(clients), step.index, clients, counts.sum(axis=1), correct, log_loss, models, *truth)
        cell, label = np.nonzero(counts)
        self._add("labels", len(cell), step.index, clients[cell], label, counts[cell, label])

    def add_alarms(self, step: int, clients: list[str | None]) -> None:
        """Note who raised an alarm at this step. None is the server."""
        if clients:
            self._add("alarms", len(clients), step, [-1 if name is None else self._positions[name] for name in clients])

    def add_costs(self, step: int, models: int, ledger: Ledger, size: int) -> None:
        """Note what a step cost, and the strategy's events."""
        self._add(
            "costs", 1, step, models, ledger.updates, ledger.models_sent * size * WEIGHT_BYTES + ledger.other_bytes
        )
        self._events += [(step, kind, who, json.dumps(why, default=_as_json)) for kind, who, why in ledger.events]

    def plain(self) -> dict[str, Any]:
        """Everything so far. Each table of numbers is one matrix, with a row for each of its columns."""
        rows = {name: np.concatenate(parts, axis=1) for name, parts in self._rows.items()}
        self._rows.update({name: [matrix] for name, matrix in rows.items()})
        for name, counts in (("confusion", self._confusion), ("bins", self._bins)):
            rows[name] = np.array([*np.nonzero(counts), counts[counts > 0]])
        return {"rows": rows, "models": list(self._models), "events": list(self._events)}

    def _add(self, table: str, count: int, *columns: Any) -> None:
        matrix = np.empty((len(columns), count))  # float64 holds every count exactly
        for row, column in enumerate(columns):
            matrix[row] = column
        self._rows[table].append(matrix)


def frames(plain: dict[str, Any], schema: Schema) -> dict[str, pl.DataFrame]:
    """Turn `Record.plain` into tables, with names in place of positions and nulls in place of -1."""
    names = {"client": schema.clients, "class": schema.classes, "predicted": schema.classes, "model": plain["models"]}

    def column(name: str, kind: Any, values: Floats | Ints) -> pl.Series:
        if kind == pl.Float64:
            return pl.Series(name, values, kind)
        whole = pl.Series(name, values.astype(np.int64))
        whole = whole.set(whole < 0, None)
        return pl.Series(name, names[name], _TEXT).gather(whole) if name in names else whole.cast(kind)

    tables = {"events": pl.DataFrame(plain["events"], schema=TABLES["events"], orient="row")}
    for table in TABLES.keys() - {"events", "changes"}:
        matrix = plain["rows"].get(table, np.zeros((len(TABLES[table]), 0)))
        tables[table] = pl.DataFrame(
            [column(*named, values) for named, values in zip(TABLES[table].items(), matrix, strict=True)]
        )
    return tables
