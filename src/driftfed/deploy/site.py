"""One site's answers, from its own file. It is started afresh for every request, and no answer holds a sample."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from driftfed._support.codec import decode, encode
from driftfed.engine.run import Run
from driftfed.errors import InputError
from driftfed.federation.backend import Rounds
from driftfed.federation.local_jobs import split_by_client
from driftfed.federation.mixtures import Mixtures
from driftfed.federation.simulator import Simulator
from driftfed.models.architectures import parse_model
from driftfed.options.training import LocalTraining, Training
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
        run = Run(
            stream,
            from_spec(self._run["strategy"], stream),
            "",
            parse_model(self._run["model"]),
            training,
            self._run["seed"],
        )
        simulator = run.simulator()
        for _, own in zip(range(step + training.label_delay + 1), stream.iter_steps(0), strict=False):
            simulator.memory.receive(own)
        simulator.memory.step = step
        return stream, simulator

    def score(self, step: int, pool: Any, predictors: list[Mixtures], errors: bool) -> dict[str, Any]:
        stream, simulator = self._opened(-1)
        return simulator.score(next(stream.iter_steps(0, step)), pool, predictors[0], errors).statistics

    def count_targets(self, step: int, cells: Any) -> dict[str, Any]:
        return {"counts": self._opened(step)[1].count_targets(cells)}

    def summarise(self, step: int, cells: Any) -> dict[str, Any]:
        return vars(self._opened(step)[1].summarise(cells))

    def evaluate(self, step: int, pool: Any, predictors: list[Any], cells: Any, extras: Any) -> dict[str, Any]:
        found = self._opened(step)[1].evaluate(pool, predictors, cells, extras)
        return {name: value for name, value in vars(found).items() if value is not None}

    def train(
        self,
        step: int,
        jobs: list[Any],
        settings: list[Any],
        round_numbers: Any,
        loss_weights: Any,
        optimizer_token: str,
    ) -> dict[str, Any]:
        simulator = self._opened(step)[1]
        simulator.client_state = self.kept.get("kept", {})
        if self.kept.get("attempt") == optimizer_token:
            simulator.trainer.load_optimizer_state(self.kept["optimizers"])
        local = [LocalTraining(**own) for own in settings]
        trained = simulator.train(
            Rounds(
                jobs,
                local,
                round_numbers,
                split_by_client(jobs, 1),
                np.ones((1, len(jobs)), np.bool_),
                loss_weights,
                True,
            )
        )
        self.kept |= {
            "attempt": optimizer_token,
            "optimizers": simulator.trainer.optimizer_state(),
            "kept": simulator.client_state,
        }
        return {"weights": trained.local, "updates": trained.updates, "replies": trained.replies}


VERBS = ("name", "describe", "sizes", "moments", "score", "count_targets", "summarise", "evaluate", "train")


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
