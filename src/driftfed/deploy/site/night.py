"""One attempt at a night, at a site. Nothing of it counts until the server has committed it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from driftfed._support.arrays import Floats, Ints, bounds_of
from driftfed.api.watching import stored_history, watched
from driftfed.deploy import encoding_sums
from driftfed.deploy.movements import told_of_inputs
from driftfed.deploy.replies import log
from driftfed.deploy.settings import SiteSettings, table_options
from driftfed.deploy.site import guard
from driftfed.deploy.site.examining import examine
from driftfed.deploy.site.forecast_rows import ForecastRows
from driftfed.deploy.site.offers import Offers
from driftfed.deploy.site.own_code import OwnCode
from driftfed.deploy.site.publishing import publish
from driftfed.deploy.site.rows import SiteRows
from driftfed.deploy.site.site_run import RUN_VERBS, SiteRun
from driftfed.deploy.site.source import SiteData
from driftfed.deploy.site.store import SiteStore, keep_only
from driftfed.deploy.site.table_rows import TableRows
from driftfed.engine.run import Checkpoint, Origin, Run
from driftfed.errors import InputError
from driftfed.options.table import ReadingOptions
from driftfed.store.manifest import Manifest
from driftfed.store.outcome import Outcome, gather
from driftfed.store.state_files import memory_before_open_step
from driftfed.streams.base import BaseStream
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Step

READING_VERBS = (
    "describe",
    "take_in",
    "link_evidence",
    "shared_sums",
    "make_samples",
    "fit",
    "squares",
    "respell",
    "settle",
)


@dataclass(frozen=True)
class SiteSetup:
    """What whoever starts a site has said."""

    kit: Path
    settings: SiteSettings
    data: str
    reading: dict[str, Any]  # how its own files spell their values
    own_code: OwnCode


class SiteNight:
    """The server calls its ``verbs`` in their order. Those of a run go to the last of its ``runs``."""

    verbs: Collection[str] = (*READING_VERBS, "count_classes", "start_run", *RUN_VERBS, "prepare", "commit")

    def __init__(
        self,
        setup: SiteSetup,
        token: str,
        last_night: str | None,
        store: SiteStore,
        table: dict[str, Any],
        offers: Offers,
    ) -> None:
        self.token = token
        self.runs: list[SiteRun] = []
        self._setup = setup
        self._last_night = last_night
        self._store = store
        self.policy = setup.settings.policy
        self._offers = offers
        guard.check_forecast(self.policy, bool(table.get("horizon")))
        self._table = with_own_reading(table, setup.reading)
        setup.own_code.check_text_encoder(table.get("text_encoder"))
        reading = ReadingOptions.checked(
            {key: self._table[key] for key in ReadingOptions.model_fields if key in self._table}
        )
        self._source = SiteData(setup.data, reading, store, str(table_options(table).time[0]).split(",")[0])
        self._notes: list[str] = []

    def fewest_rows(self, verb: str, arguments: dict[str, Any]) -> int | None:
        """Return the fewest rows behind any part of the reply to a request, if it is about cells."""
        return self.runs[-1].fewest_rows(verb, arguments) if verb in RUN_VERBS else None

    def describe(self) -> str:
        """Return the site's `Profile`. Warnings about the data go to its own log and report."""
        if self._source.table is None:
            raise InputError(f"{self._setup.data} holds no rows.")
        examined = examine(self._source.table, self._table, self.policy)
        self._source.learn_spelling(examined.profile)
        self._notes += examined.notes
        return examined.profile.model_dump_json()

    def take_in(self, schema: str, start: int, starts_again: bool) -> dict[str, Any]:
        """Parse what is new, and return when the open rows are dated and what became of the new ones."""
        own = self._own(schema)
        stored = self._store.append_state
        self._rows: SiteRows = (
            ForecastRows(self._source, stored, start)
            if own.forecasting
            else TableRows(self._source, stored, start, self._offers)
        )
        self._start = start
        self._unscored_step = start if starts_again and not own.forecasting else self._store.unscored_step
        reply = self._rows.take_in(own)
        counts = self._rows.counts | {"edited": self._source.edited, "deleted": self._source.deleted}
        if own.min_rows > 1 and not any(counts.values()) and not reply["awakened"]:
            self._keep_waiting_rows(own)
        return reply | {"counts": counts, "unit_changes": self._unit_changes(own)}

    def _keep_waiting_rows(self, schema: Schema) -> None:
        """Add rows of which the server is told nothing to the last night's store, since it may commit no new one."""
        source = self._source
        if self._last_night and self._store.append_state and source.table and isinstance(self._rows, TableRows):
            append_state = self._rows.kept(schema, self._start).state_dict()
            store = replace(self._store, files=source.files, ledger=source.ledger, append_state=append_state)
            store.write(self._setup.kit, self._last_night)

    def link_evidence(self, schema: str) -> dict[str, Any]:
        """Return the sums by which the server chooses a forecast's link."""
        return {"evidence": self._forecast_rows().link_evidence(self._own(schema))}

    def shared_sums(self, schema: str, times: Ints) -> dict[str, Any]:
        """Return the site's part in a forecast's means over all clients."""
        return self._forecast_rows().shared_sums(self._own(schema), times)

    def make_samples(self, totals: dict[str, Any]) -> dict[str, Any]:
        """Make a forecast's samples, and return the unfitted transforms of their features."""
        return self._forecast_rows().make_samples(totals)

    def fit(self, request: dict[str, Any]) -> Any:
        """Return the names or sums that the server asks for, to fit the encoding."""
        self._fitted = self._rows.fit(request, self.policy.min_rows)
        return encoding_sums.as_arrays(request, self._fitted)

    def squares(self, means: dict[int, Floats]) -> dict[str, Floats]:
        """Return the sums of squared deviations that go with the last answer to `fit`."""
        return encoding_sums.squares_around(self._fitted, means)

    def respell(self, schema: str) -> None:
        """Take over the spellings that the sites have agreed on so far."""
        self._rows.respell(self._own(schema))

    def settle(self, schema: str, open_step: int, kept_from: int | None) -> list[dict[str, Any]]:
        """Encode the rows, and return the size of each cell from the night's first step on."""
        own = self._own(schema)
        self._rows.respell(own)
        table = self._source.table
        notes = tuple(dict.fromkeys([*self._notes, *(table.notes if table else ())]))
        for note in notes:
            log.warning("%s", note)
        own = own.replace(rows=self._store.rows + self._rows.counts["new"], warnings=notes)
        self._open_step = open_step
        self.stream = _WithoutScores(self._rows.stream(own, open_step, kept_from), self._unscored_step)
        return [cell for step in self.stream.iter_steps(0, self._start) for cell in _cells_of(step, own)]

    def count_classes(self) -> dict[str, Any]:
        """Return the rows of each class, by which the server tells which is the rarer."""
        return {"counts": self.stream.class_counts()}

    def start_run(self, manifest: dict[str, Any], runs_at_sites: bool, needs_by_client: list[str]) -> None:
        """Get ready for the next strategy's requests."""
        self._manifest = Manifest.model_validate(manifest | {"stream": self.stream.schema})
        position = len(self.runs)
        spec = self._manifest.strategies[position]
        guard.check_by_site(self.policy, needs_by_client, spec.label)
        guard.check_memory(self.policy, self._manifest.training)
        own_code = self._setup.own_code
        memory = self._store.memory
        run = Run(
            stream=self.stream,
            strategy=own_code.strategy(spec, runs_at_sites),
            label=spec.label,
            architecture=own_code.architecture(self._manifest),
            training=self._manifest.training,
            seed=self._manifest.seeds[0],
            device=own_code.device,
            origin=None if memory is None else Origin(self._store.checkpoints[position], memory),
        )
        self.runs.append(SiteRun(run, self._open_step))

    def prepare(self, deliveries: list[dict[str, Any]], events: list[tuple[Any, ...]]) -> dict[str, Any]:
        """Take the models, and write the store as it is to be if the server commits this night.

        Return what the policy lets the server know of how the inputs have moved.
        """
        before: list[Checkpoint] = []
        finished: list[Checkpoint] = []
        for site_run, delivery in zip(self.runs, deliveries, strict=True):
            before_open_step, at_end = site_run.finish(delivery)
            before.append(before_open_step)
            finished.append(at_end)
        runs = [site_run.run for site_run in self.runs]
        outcome = gather(self._manifest, runs, finished).with_site_events(events)
        self._outcome: Outcome = watched(outcome, self.stream, runs[0], self._store.input_history)
        schema = self.stream.schema
        store = SiteStore(
            spelling=self._source.spelling,
            files=self._source.files,
            ledger=self._source.ledger,
            rows=schema.rows,
            append_state=self.stream.append_state.state_dict(),
            memory=memory_before_open_step(runs[0], len(schema.features), self._open_step),
            checkpoints=tuple(before),
            unscored_step=self._unscored_step,
            input_history=stored_history(self._outcome),
        )
        store.write(self._setup.kit, self.token)
        return told_of_inputs(self._outcome, self.policy, self._start)

    def commit(self) -> None:
        """Put the night's models and report into the kit."""
        keep_only(self._setup.kit, self.token)
        publish(self._setup.kit, self._outcome)
        log.info("The models and the report in %s are up to date.", self._setup.kit)

    def _own(self, schema_json: str) -> Schema:
        schema = Schema.model_validate_json(schema_json)
        self._setup.own_code.check_transforms(schema)
        guard.check_columns(self.policy, schema)
        assert schema.table is not None
        return self._source.as_spelt_here(schema.replace(table=schema.table.replace(min_rows=self.policy.min_rows)))

    def _forecast_rows(self) -> ForecastRows:
        assert isinstance(self._rows, ForecastRows)
        return self._rows

    def _unit_changes(self, schema: Schema) -> list[str]:
        """Return the columns whose new values look to be in another unit than the run's."""
        assert schema.transforms is not None
        notes = [note for note in getattr(self._source.table, "notes", ()) if note.endswith("unit changed?")]
        return [name for name in schema.transforms.columns if any(note.startswith(f"{name!r} is") for note in notes)]


def with_own_reading(table: dict[str, Any], reading: dict[str, Any]) -> dict[str, Any]:
    """Return the consortium's options for tables with a site's own. Its spellings of a missing value add to theirs."""
    return table | reading | {"missing": [*table_options(table).missing, *reading.get("missing", ())]}


class _WithoutScores(BaseStream):
    """Another stream, of which one step is only trained on."""

    def __init__(self, stream: BaseStream, step: int | None) -> None:
        self._stream = stream
        self._step = step
        self.schema = stream.schema
        self.append_state = stream.append_state

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        for step in self._stream.iter_steps(seed, start):
            yield replace(step, scored=np.zeros_like(step.scored)) if step.index == self._step else step


def _cells_of(step: Step, schema: Schema) -> Iterator[dict[str, Any]]:
    """Yield what the server needs to know of each of a step's cells."""
    bounds = bounds_of(step.sizes)
    for cell, size in enumerate(step.sizes.tolist()):
        described: dict[str, Any] = {"step": step.index, "size": size}
        described.update(scored=bool(step.scored[cell]), trained=bool(step.trained[cell]))
        if step.forecasts is not None:
            rows = slice(bounds[cell], bounds[cell + 1])
            described.update(horizon=step.forecasts.horizon[rows], target_step=step.forecasts.target_step[rows])
            if schema.class_since:
                described["newest_class"] = max(np.unique(step.y[rows]).tolist(), key=schema.class_since.__getitem__)
        yield described
