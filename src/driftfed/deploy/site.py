"""One site's answers, from its own file. It is started afresh for every request, and no answer holds a sample."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from driftfed._support.arrays import bounds_of
from driftfed._support.codec import decode, encode
from driftfed.errors import InputError
from driftfed.federation.assignment import Mixtures
from driftfed.federation.simulator import Rounds, Simulator, Wanted, mixture_probabilities
from driftfed.federation.tally import BINS, add_counts, tally
from driftfed.federation.tasks import split
from driftfed.models.architectures import parse_model
from driftfed.models.building import build_trainer
from driftfed.options.training import LocalTraining, Training
from driftfed.strategies.base import own_update
from driftfed.strategies.catalogue import from_spec
from driftfed.streams.scaling import moments_of
from driftfed.streams.schema import Schema
from driftfed.streams.tables.append import placed_rows
from driftfed.streams.tables.append_state import features_of
from driftfed.streams.tables.build import describe, open_later
from driftfed.streams.tables.encoded import TableStream, in_order


class _Site:
    def __init__(self, path: str, name: str, run: dict[str, Any], kept: dict[str, Any]) -> None:
        self._path, self._name, self._run, self.kept = path, name, run, kept

    def name(self) -> str:
        return self._name

    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        """The names of the columns, categories and classes, and where the first step starts."""
        layout, classes = describe(self._path, options)
        return {"layout": layout.model_dump(), "classes": classes}

    def _rows(self) -> tuple[Schema, Any]:
        later = open_later(self._path, schema := Schema.model_validate_json(self._run["schema"]))
        everything = np.ones(later.table.height, np.bool_)
        rows = placed_rows(later, np.full(len(everything), self._name, object), 0, None, everything)
        return schema, in_order(rows.filter(rows["y"] >= 0))

    def sizes(self) -> Any:
        """How many labelled rows each step has."""
        return np.bincount(self._rows()[1]["step"])

    def moments(self, edges: Any, columns: Any) -> list[Any]:
        """Of these columns, over each of these spans of steps."""
        schema, rows = self._rows()
        assert schema.table is not None
        parts = np.split(features_of(rows, schema.table).numbers[:, columns], np.searchsorted(rows["step"], edges))
        return [moments_of(part) for part in parts[1:-1]]

    def _opened(self, step: int) -> tuple[TableStream, Simulator]:
        """The site's stream, and its memory once the labels of this step have come."""
        schema, rows = self._rows()
        stream, training = (
            TableStream.of_rows(schema, rows.filter(rows["step"] < schema.steps)),
            Training(**self._run["training"]),
        )
        update = own_update(from_spec(self._run["strategy"], stream))
        simulator = Simulator(
            schema, build_trainer(parse_model(self._run["model"]), schema, None, update), training, self._run["seed"]
        )
        for _, own in zip(range(step + training.label_delay + 1), stream.iter_steps(0), strict=False):
            simulator.memory.receive(own)
        simulator.memory.step = step
        return stream, simulator

    def score(self, step: int, pool: Any, mixture: tuple[Any, ...]) -> dict[str, Any]:
        stream, simulator = self._opened(-1)
        cell, classes = next(stream.iter_steps(0, step)), len(stream.schema.classes)
        bounds, rows = bounds_of(cell.sizes), np.arange(len(cell.y))
        chances = mixture_probabilities(simulator.trainer, pool, Mixtures(*mixture), cell.x, rows, bounds)
        scored, confusion, bins = (
            tally(chances, cell.y, bounds),
            np.zeros((classes,) * 2, np.int64),
            np.zeros((classes, 2, BINS), np.int64),
        )
        add_counts(chances, cell.y, scored.predicted, confusion, bins)
        return {"confusion": confusion, "bins": bins, "log_loss": scored.log_loss}

    def summarise(self, step: int, cells: Any) -> dict[str, Any]:
        return vars(self._opened(step)[1].summarise(cells))

    def evaluate(
        self, step: int, pool: Any, predictors: list[Any], cells: Any, wanted: tuple[bool, ...]
    ) -> dict[str, Any]:
        found = self._opened(step)[1].evaluate(pool, [Mixtures(*own) for own in predictors], cells, Wanted(*wanted))
        return {name: value for name, value in vars(found).items() if value is not None}

    def train(self, step: int, attempt: str, jobs: list[Any], settings: list[Any], rounds_done: Any) -> dict[str, Any]:
        """One round. The optimisers' state lasts for as long as ``attempt`` stays the same."""
        simulator = self._opened(step)[1]
        simulator.trainer.kept = self.kept.get("kept", {})
        if self.kept.get("attempt") == attempt:
            simulator.trainer.resume(self.kept["optimizers"])
        tasks, local = split(jobs, 1), [LocalTraining(**own) for own in settings]
        trained = simulator.train(Rounds(tasks, np.ones((1, len(jobs)), np.bool_), jobs, local, rounds_done, True))
        self.kept |= {"attempt": attempt, "optimizers": simulator.trainer.optimizers(), "kept": simulator.trainer.kept}
        return {"weights": trained.local, "updates": trained.updates, "replies": trained.replies}


VERBS = ("name", "describe", "sizes", "moments", "score", "summarise", "evaluate", "train")


def answer(request: bytes, path: str, name: str, kept: bytes | None) -> tuple[bytes, bytes]:
    """The reply, and what the site is to keep until the next request.

    A complaint about the file may quote a value, so that goes to the site's own log and not to the server.
    """
    verb, run, arguments = decode(request)
    site = _Site(path, name, run, decode(kept) if kept else {})
    work: Callable[..., Any] = getattr(site, VERBS[VERBS.index(verb)])
    try:
        reply = {"result": work(**arguments)}
    except InputError as error:
        logging.getLogger("driftfed").error("%s", error)
        reply = {"error": "its file does not fit the settings; the site's own log says why"}
    return encode(reply), encode(site.kept)
