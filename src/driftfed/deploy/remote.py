"""The federation's verbs, answered by real sites in place of the simulator."""

import copy
import itertools
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of, rows_of
from driftfed.deploy.network import Network
from driftfed.federation import Cells, Evaluation, Summary
from driftfed.federation.assignment import Mixtures
from driftfed.federation.memory import Memory
from driftfed.federation.simulator import Rounds, Wanted
from driftfed.models.trainer import Arrays, Trained, Trainer
from driftfed.streams.schema import Schema


class SiteLostError(Exception):
    """A site did not answer a question that a decision rests on. The step is done again without it."""


def own_part(pool: Floats, predictors: Sequence[Mixtures], rows: Any) -> tuple[Floats, list[tuple[Any, ...]]]:
    """Only the models that these cells use, and their mixtures renumbered to match."""
    used = np.setdiff1d(np.concatenate([[-1], *(own.members[rows].ravel() for own in predictors)]), [-1])
    members = [np.where(own.members[rows] >= 0, np.searchsorted(used, own.members[rows]), -1) for own in predictors]
    return pool[used], [(own, each.weights[rows], each.vote) for own, each in zip(members, predictors, strict=True)]


def _as_own(cells: Cells) -> Cells:
    return Cells(cells.step, np.zeros_like(cells.client), cells.samples)


class Remote:
    """``memory`` lists the cells of the sites that are up, and holds no samples. The trainer only gives the layout."""

    def __init__(self, network: Network, schema: Schema, trainer: Trainer, memory: Memory) -> None:
        self._network, self._schema, self.trainer, self._names = network, schema, trainer, list(memory.positions)
        self.memory, self._attempt = copy.copy(memory), secrets.token_hex(8)
        self.held = memory.cells
        self.reachable = np.array([name not in network.down for name in self._names], np.bool_)
        self.memory.cells = memory.cells[self.reachable[memory.cells.client]]

    def _gathered(
        self, verb: str, cells: Cells, shapes: dict[str, tuple[int | None, ...]], more: Any
    ) -> dict[str, Any]:
        """Ask each site about its cells, and join the answers along the axis that is None."""
        places = {
            self._names[client]: np.flatnonzero(cells.client == client) for client in np.unique(cells.client).tolist()
        }
        rows = {name: rows_of(bounds_of(cells.samples)[own], cells.samples[own]) for name, own in places.items()}

        def index(site: str, key: str) -> Ints:
            return rows[site] if key == "errors" else places[site]

        def shaped(key: str, length: int) -> tuple[int, ...]:
            return tuple(length if size is None else size for size in shapes[key])

        arguments = {
            name: {"step": self.memory.step, "cells": _as_own(cells[own]), **more(own)} for name, own in places.items()
        }
        answers = self._network.ask(
            verb, arguments, {s: {key: shaped(key, len(index(s, key))) for key in shapes} for s in places}
        )
        if len(answers) < len(places):
            raise SiteLostError
        joined = {}
        for key, shape in shapes.items():
            kind = next((answer[key].dtype for answer in answers.values()), np.int64)
            joined[key] = np.zeros(shaped(key, int(cells.samples.sum()) if key == "errors" else len(cells)), kind)
            for site, answer in answers.items():
                joined[key][(slice(None),) * shape.index(None) + (index(site, key),)] = answer[key]
        return joined

    def summarise(self, cells: Cells) -> Summary:
        width, classes = len(self._schema.features), len(self._schema.classes)
        shapes: dict[str, Any] = {"class_counts": (None, classes), "sums": (None, width), "squares": (None, width)}
        return Summary(**self._gathered("summarise", cells, shapes, lambda _: {}))

    def evaluate(self, pool: Floats, predictors: Sequence[Mixtures], cells: Cells, wanted: Wanted) -> Evaluation:
        count, classes = len(predictors), len(self._schema.classes)
        shapes: dict[str, Any] = {"samples": (None,)} | dict.fromkeys(
            ("correct", "log_loss", "brier", "miss"), (count, None)
        )
        optional = {"confusion": (count, None, classes, classes), "wins": (count, count, None), "errors": (count, None)}
        shapes |= dict(itertools.compress((optional | {"products": (count, count, None)}).items(), wanted))

        def more(own: Ints) -> dict[str, Any]:
            return dict(zip(("pool", "predictors"), own_part(pool, predictors, own), strict=True), wanted=tuple(wanted))

        return Evaluation(**self._gathered("evaluate", cells, shapes, more))

    def train(self, rounds: Rounds) -> Trained:
        """One exchange for each round. A site that fails in one is marked as not active in it."""
        tasks, weights = rounds.tasks, np.array([job.weights for job in rounds.jobs], np.float32)
        local, updates = np.zeros((len(tasks.jobs), weights.shape[1]), np.float32), np.zeros(len(tasks.jobs), np.int64)
        replies: list[Arrays] = [{} for _ in tasks.jobs]
        for number, active in enumerate(rounds.active):
            own = {
                self._names[c]: np.flatnonzero(active & (tasks.clients == c))
                for c in np.unique(tasks.clients[active]).tolist()
            }
            arguments = {name: self._round(rounds, number, weights, mine) for name, mine in own.items()}
            shapes = {
                name: {"weights": (len(mine), weights.shape[1]), "updates": (len(mine),)} for name, mine in own.items()
            }
            answers = self._network.ask("train", arguments, shapes)
            for name, mine in own.items():
                active[mine] = name in answers
                if name in answers:
                    local[mine], updates[mine] = answers[name]["weights"], updates[mine] + answers[name]["updates"]
                    for task, reply in zip(mine.tolist(), answers[name].get("replies", ()), strict=False):
                        replies[task] = reply
            for job, (start, stop) in enumerate(itertools.pairwise(tasks.task_bounds)):
                if (shares := (tasks.shares * active)[start:stop]).any():
                    weights[job] = (shares[:, None] * local[start:stop]).sum(axis=0) / shares.sum()
        return Trained(weights, local, updates, replies if any(replies) else [])

    def _round(self, rounds: Rounds, number: int, weights: Floats, mine: Ints) -> dict[str, Any]:
        tasks, jobs = rounds.tasks, []
        for task in mine.tolist():
            cells = slice(*tasks.cell_bounds[task : task + 2])
            own = {
                "cells": _as_own(tasks.cells[cells]),
                "cell_weights": tasks.cell_weights[cells] if tasks.weighted[task] else None,
            }
            jobs.append(
                replace(rounds.jobs[tasks.jobs[task]], weights=weights[tasks.jobs[task]], client_weights=None, **own)
            )
        settings, done = (
            [dict(rounds.settings[job]) for job in tasks.jobs[mine]],
            rounds.first_round[tasks.jobs[mine]] + number,
        )
        return {
            "step": self.memory.step,
            "attempt": self._attempt,
            "jobs": jobs,
            "settings": settings,
            "rounds_done": done,
        }
