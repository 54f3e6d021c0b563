"""The backend whose clients are real sites. Each request goes to the `Simulator` that a site runs on its own cells."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Protocol

import numpy as np

from driftfed._support.arrays import Flags, Ints, bounds_of, rows_of
from driftfed.deploy.replies import ExpectedShapes, in_one_reply
from driftfed.errors import InputError
from driftfed.federation import Cells, Evaluation, Job, Summary
from driftfed.federation.backend import ClientLostError, Rounds, Scored
from driftfed.federation.details import evaluation_shapes
from driftfed.federation.fitting import SumsJob, SumsQuery
from driftfed.federation.label_free import PredictionExtras, PredictionSummary, summary_shapes
from driftfed.federation.memory import Memory
from driftfed.federation.mixtures import UNSEEN_CLIENT, Mixtures, Stack, renumbered
from driftfed.models.averaging import average
from driftfed.models.model import Model, Weights
from driftfed.models.sums import Sums
from driftfed.models.trainer import Arrays, Trained
from driftfed.options.training import Training
from driftfed.streams.steps import Step
from driftfed.tasks.base import Axis, Extras, Shapes, Statistics, Task
from driftfed.tasks.regression.interval_scores import batches_of, interval_shapes
from driftfed.tasks.regression.quantiles import Uncertainty

CellsBySite = Mapping[str, Ints]  # the positions, in some list of cells, of each site's own


class SiteNetwork(Protocol):
    """The sites, by name."""

    unreachable: set[str]
    merged_as: str | None  # the name under which the sites' scores are kept, if they tell only their sum
    has_sums: bool  # whether it has any use for ``summed``

    def reconnect(self) -> None:
        """Find out who can be reached at the step that begins."""

    def ask(
        self,
        verb: str,
        arguments: Mapping[str, Any],
        shapes: Mapping[str, ExpectedShapes] | None = None,
        summed: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Send each named site its own arguments, and return the results that are sound, by name.

        The ``summed`` arrays are needed only as sums. The first site's result may hold the sum, and the others' zeros.
        """


class RemoteBackend:
    """Real sites as a `Backend`. The server's model gives only the layout of the weights, and never sees a sample."""

    def __init__(self, network: SiteNetwork, model: Model, training: Training) -> None:
        self.model = model
        self.memory = Memory(0, training, model.task.target_type)  # with no features, it only lists the cells
        self.client_state: dict[int, Arrays] = {}  # the sites keep their own
        self._network = network
        # A site keeps its optimisers for as long as this token stays the same.
        self._optimizer_token = secrets.token_hex(8)

    def begin_step(self) -> None:
        self._network.reconnect()

    def reachable(self) -> Flags:
        return np.array([name not in self._network.unreachable for name in self.memory.positions], np.bool_)

    def score(
        self,
        step: Step,
        pool: Stack,
        predictors: Sequence[Mixtures],
        errors: bool,
        task: Task | None = None,
        uncertainty: Uncertainty | None = None,
    ) -> Scored:
        batches, _ = batches_of(step)
        task = task or self.model.task
        outputs = task.outputs

        def arguments(cells: Ints) -> dict[str, Any]:
            given = {"step": step.index, "errors": errors, "classes": outputs, **_models_for(cells, pool, predictors)}
            if uncertainty is not None:
                given["uncertainty"] = uncertainty.for_clients([step.clients[cell] for cell in cells])
                given["batches"] = [tuple(batch) for batch in batches]
            return given

        parts = [task.score_shapes(errors and position == 0) for position in range(len(predictors))]
        if uncertainty is not None:
            parts[0] |= interval_shapes(batches, are_forecasts=step.forecasts is not None)
        parts.append(task.last_shapes())
        shapes = in_one_reply(parts)
        by_site = {name: np.array([cell]) for cell, name in enumerate(step.clients)}
        merged_as = self._network.merged_as
        if merged_as and errors:
            raise InputError("A detector needs each site's own errors, and some site's policy forbids scores by site.")
        if merged_as:
            shapes = _sized(shapes, step.sizes[:1])  # With no axis of cells, they are summed.
        results = self._ask("score", by_site, step.sizes, shapes, arguments)
        answered = np.isin(step.clients, list(results))
        by_answering_site = {name: np.array([cell]) for cell, name in enumerate(results)}
        combined = _combined(results, by_answering_site, step.sizes[answered], shapes)
        *statistics, last = ({name: combined[f"{index}/{name}"] for name in part} for index, part in enumerate(parts))
        return Scored(answered, statistics, last, merged_as=merged_as)

    def use_model(self, model: Model) -> None:
        """Take the new layout. Each site works out from the schema which model goes with a request's step."""
        self.model = model

    def receive(self, step: Step) -> bool:
        """Note which cells the sites now hold. A site holds its cell even if it cannot be reached."""
        return self.memory.receive(step)

    def count_targets(self, cells: Cells) -> Ints:
        return self._gather("count_targets", cells, {"counts": (self.model.task.outputs,)})["counts"]

    def summarise(self, cells: Cells) -> Summary:
        by_feature = (Axis.CELLS, self.model.features)
        shapes = self.model.task.summary_shapes() | {"sums": by_feature, "squares": by_feature}
        return Summary(**self._gather("summarise", cells, shapes))

    def evaluate(self, pool: Stack, predictors: Sequence[Mixtures], cells: Cells, extras: Extras) -> Evaluation:
        def arguments(positions: Ints) -> dict[str, Any]:
            return {"extras": extras, **_models_for(positions, pool, predictors)}

        shapes = evaluation_shapes(self.model, len(predictors), extras)
        return Evaluation(**self._gather("evaluate", cells, shapes, arguments))

    def predict(
        self, pool: Stack, predictors: Sequence[Mixtures], cells: Cells, extras: PredictionExtras
    ) -> PredictionSummary:
        def arguments(positions: Ints) -> dict[str, Any]:
            return {"extras": extras, **_models_for(positions, pool, predictors)}

        shapes = summary_shapes(self.model, len(predictors), extras)
        return PredictionSummary(**self._gather("predict", cells, shapes, arguments))

    def train(self, rounds: Rounds) -> Trained:
        """Do one exchange for each round. A site that fails is cleared in ``rounds.active``, and not averaged."""
        local_jobs = rounds.local_jobs
        averaged = np.array([job.weights for job in rounds.jobs], np.float32)
        local = np.zeros((len(local_jobs.jobs), self.model.size), np.float32)
        updates = np.zeros(len(local), np.int64)
        replies: list[Arrays] = [{} for _ in local]
        all_by_site = self._by_site(local_jobs.clients)
        for round_index, active in enumerate(rounds.active):
            by_site = {name: chosen[active[chosen]] for name, chosen in all_by_site.items() if active[chosen].any()}
            arguments = {name: self._round(rounds, round_index, averaged, chosen) for name, chosen in by_site.items()}
            if self._network.has_sums and not rounds.wants_local_weights:
                updates[active] += self._average_at_sites(rounds, by_site, arguments, active, averaged)[active]
                continue
            shapes = {
                name: {"weights": (len(chosen), self.model.size), "updates": (len(chosen),)}
                for name, chosen in by_site.items()
            }
            results = self._network.ask("train", arguments, shapes)
            for name, chosen in by_site.items():
                if name not in results:
                    active[chosen] = False
                    continue
                local[chosen] = results[name]["weights"]
                updates[chosen] += results[name]["updates"]
                for position, reply in zip(chosen.tolist(), results[name].get("replies", ()), strict=False):
                    replies[position] = reply
            average(averaged, local, local_jobs.job_bounds, local_jobs.shares, active)
        return Trained(averaged, local, updates, replies if any(replies) else [])

    def _average_at_sites(
        self, rounds: Rounds, by_site: CellsBySite, arguments: dict[str, Any], active: Flags, averaged: Weights
    ) -> Ints:
        """Do a round of which only the averages are needed, and return the updates of each local job.

        Each site multiplies its weights by its share, so that their sum is the average.
        """
        jobs = rounds.local_jobs.jobs
        shares = rounds.local_jobs.shares * active
        totals = np.bincount(jobs, shares, len(averaged))
        shapes: dict[str, dict[str, tuple[int, ...]]] = {}
        for name, chosen in by_site.items():
            own_shares = shares[chosen] / np.where(totals > 0, totals, 1)[jobs[chosen]]
            arguments[name]["shares"] = {
                f"average/{job}": share for job, share in zip(jobs[chosen], own_shares, strict=True)
            }
            shapes[name] = dict.fromkeys(arguments[name]["shares"], (self.model.size,)) | {"updates": (len(chosen),)}
        results = self._network.ask("train", arguments, shapes, [f"average/{job}" for job in range(len(averaged))])
        for job in np.flatnonzero(totals):
            averaged[job] = sum(result.get(f"average/{job}", 0) for result in results.values())
        updates = np.zeros(len(jobs), np.int64)
        for name, chosen in by_site.items():
            updates[chosen] = results[name]["updates"]
        return updates

    def sums(self, queries: Sequence[SumsQuery]) -> list[Sums]:
        """Add up the sites' sums, in the order of their positions. A site is sent each job once, and keeps it."""
        arguments: dict[str, Any] = {}
        shapes: dict[str, dict[str, tuple[int, ...]]] = {}
        sites_of = [self._by_site(query.job.positions) for query in queries]
        for index, (query, by_site) in enumerate(zip(queries, sites_of, strict=True)):
            request = query.request
            for name, cells in by_site.items():
                job = _sums_job_at_site(query.job, cells) if query.is_first else None
                at_site = arguments.setdefault(name, {"step": self.memory.step, "queries": {}})
                at_site["queries"][index] = (query.key, job, request.content)
                shapes.setdefault(name, {}).update(
                    (f"{index}/{array}", (1, *shape[1:]) if array in request.by_client else shape)
                    for array, shape in request.shapes.items()
                )
        summed = [
            f"{index}/{array}"
            for index, query in enumerate(queries)
            for array in query.request.shapes
            if array not in query.request.by_client
        ]
        results = self._network.ask("sums", arguments, shapes, summed)
        if len(results) < len(arguments):
            raise ClientLostError

        replies: list[Sums] = []
        for index, (query, by_site) in enumerate(zip(queries, sites_of, strict=True)):
            replies.append({})
            for array in query.request.shapes:
                parts = [results[name][f"{index}/{array}"] for name in by_site]
                replies[-1][array] = (
                    np.concatenate(parts) if array in query.request.by_client else reduce(np.add, parts)
                )
        return replies

    def reset_optimizers(self) -> None:
        self._optimizer_token = secrets.token_hex(8)

    def _by_site(self, clients: Ints) -> CellsBySite:
        """Return where each site occurs among these clients."""
        names = list(self.memory.positions)
        return {names[client]: np.flatnonzero(clients == client) for client in np.unique(clients).tolist()}

    def _ask(
        self, verb: str, by_site: CellsBySite, sizes: Ints, shapes: Shapes, arguments: Callable[[Ints], dict[str, Any]]
    ) -> dict[str, Statistics]:
        """Ask each site for the statistics of its cells. ``sizes`` are those of all the cells."""
        requests = {name: arguments(cells) for name, cells in by_site.items()}
        expected = {name: _sized(shapes, sizes[cells]) for name, cells in by_site.items()}
        summed = [
            name for name, shape in shapes.items() if all(shape) and not any(isinstance(axis, Axis) for axis in shape)
        ]
        return self._network.ask(verb, requests, expected, summed)

    def _gather(
        self, verb: str, cells: Cells, shapes: Shapes, more_arguments: Callable[[Ints], dict[str, Any]] = lambda _: {}
    ) -> Statistics:
        """Return the statistics of cells that are in memory. The strategy needs all of them."""

        def arguments(positions: Ints) -> dict[str, Any]:
            return {"step": self.memory.step, "cells": _as_seen_at_site(cells[positions]), **more_arguments(positions)}

        by_site = self._by_site(cells.client)
        results = self._ask(verb, by_site, cells.samples, shapes, arguments)
        if len(results) < len(by_site):
            raise ClientLostError
        return _combined(results, by_site, cells.samples, shapes)

    def _round(self, rounds: Rounds, round_index: int, weights: Weights, chosen: Ints) -> dict[str, Any]:
        """Return the arguments with which a site does these local jobs in one round."""
        job_positions = rounds.local_jobs.jobs[chosen]
        return {
            "step": self.memory.step,
            "jobs": [_job_at_site(rounds, local_job, weights) for local_job in chosen.tolist()],
            "settings": [dict(rounds.settings[job]) for job in job_positions],
            "round_numbers": rounds.first_round[job_positions] + round_index,
            "loss_weights": rounds.loss_weights,
            "optimizer_token": self._optimizer_token,
        }


def _as_seen_at_site(cells: Cells) -> Cells:
    """Renumber one site's cells. In its own memory, a site is client 0."""
    return Cells(cells.step, np.zeros_like(cells.client), cells.samples)


def _job_at_site(rounds: Rounds, local_job: int, weights: Weights) -> Job:
    """Return a job that has only one site's cells, and starts from the weights of this round."""
    local_jobs = rounds.local_jobs
    job = local_jobs.jobs[local_job]
    cells = slice(local_jobs.cell_bounds[local_job], local_jobs.cell_bounds[local_job + 1])
    first, last = bounds_of(local_jobs.cells.samples)[[cells.start, cells.stop]]
    return replace(
        rounds.jobs[job],
        weights=weights[job],
        cells=_as_seen_at_site(local_jobs.cells[cells]),
        cell_weights=local_jobs.cell_weights[cells] if local_jobs.is_weighted[local_job] else None,
        client_weights=None,
        sample_weights=None if rounds.jobs[job].sample_weights is None else local_jobs.sample_weights[first:last],
    )


def _sums_job_at_site(job: SumsJob, cells: Ints) -> SumsJob:
    """Return a job that has only one site's cells, and only its own part of the model."""
    positions = job.positions[cells]
    model = job.model.for_client(int(positions[0]))
    return SumsJob(model, _as_seen_at_site(job.cells[cells]), job.cell_weights[cells], job.loss_weights, positions)


def _models_for(cells: Ints, pool: Stack, predictors: Sequence[Mixtures]) -> dict[str, Any]:
    """Return these cells' mixtures with just the models that they use, so that a site is sent no others."""
    used, predictors = renumbered([each.of_cells(cells) for each in predictors], len(pool.weights))
    client = int(predictors[0].clients[0]) if predictors else UNSEEN_CLIENT
    return {"pool": pool.for_site(used, client), "predictors": predictors}


def _sized(shapes: Shapes, sizes: Ints) -> dict[str, tuple[int, ...]]:
    """Return the shapes that the statistics have for cells of these sizes."""
    lengths = {Axis.CELLS: len(sizes), Axis.SAMPLES: int(sizes.sum())}
    return {
        name: tuple(lengths[axis] if isinstance(axis, Axis) else axis for axis in shape)
        for name, shape in shapes.items()
    }


def _combined(results: Mapping[str, Statistics], by_site: CellsBySite, sizes: Ints, shapes: Shapes) -> Statistics:
    """Put the sites' statistics side by side along their axis of cells or samples. Sum those that have neither."""
    starts = bounds_of(sizes)
    combined = {}
    for name, shape in _sized(shapes, sizes).items():
        kind = next((result[name].dtype for result in results.values()), np.int64)
        combined[name] = np.zeros(shape, kind)
        for site, result in results.items():
            cells = by_site[site]
            places = {Axis.CELLS: cells, Axis.SAMPLES: rows_of(starts[cells], sizes[cells])}
            index = tuple(places[axis] if isinstance(axis, Axis) else slice(None) for axis in shapes[name])
            combined[name][index] += result[name]
    return combined
