"""A site's answers to the server, from its own file. No answer holds a row.

Flower starts a new process for every request. So a site relies only on its file and on a little state, which it hands
back as bytes.
"""

import hashlib
import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from driftfed._support.arrays import Ints
from driftfed._support.codec import decode, encode
from driftfed._support.user_code import temporary_search_path
from driftfed.deploy.replay.site_rows import site_rows
from driftfed.deploy.replies import log
from driftfed.deploy.verbs import FEDERATION_VERBS, SiteVerbs
from driftfed.engine.run import Run
from driftfed.errors import InputError
from driftfed.federation.assignment import Key
from driftfed.federation.backend import Rounds
from driftfed.federation.fitting import SumsJob, SumsQuery
from driftfed.federation.simulator import Simulator
from driftfed.models.architectures import parse_model
from driftfed.models.sums import Request
from driftfed.models.trainer import Trained
from driftfed.options.table import TableOptions
from driftfed.options.training import Training
from driftfed.strategies.catalogue import from_spec
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Step
from driftfed.streams.tables import fitting
from driftfed.streams.tables.data_checks import leak_notes_of_rows
from driftfed.streams.tables.deduplication import row_digests
from driftfed.streams.tables.first import read_first
from driftfed.streams.tables.parsed import labelled_in_order, parsed_rows
from driftfed.streams.tables.table_stream import TableStream

VERBS = ("name", "describe", "sizes", "digest", "fit", "count_classes", *FEDERATION_VERBS)


class _Site(SiteVerbs):
    """One site during one request. It has a method for each of the `VERBS`, which are all that a server may ask.

    Parameters
    ----------
    context
        What the server has settled about the run so far: the schema, and later the strategy and its settings.
    state
        What the site kept from the previous request. `train` and `sums` change it in place.
    """

    def __init__(self, path: str, name: str, context: dict[str, Any], state: dict[str, Any]) -> None:
        self._path = path
        self._name = name
        self._context = context
        self._state = state

    def name(self) -> str:
        """Return the site's name."""
        return self._name

    def describe(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return the file's layout, and what each column holds. Warnings about the data go to the site's own log."""
        first = read_first(self._path, TableOptions.checked(options | {"clients": 1}), least_classes=1)
        transforms, features = first.parse_features()
        rows = parsed_rows(first, features, labelled_in_order(first))
        for note in (*first.values.table.notes, *leak_notes_of_rows(rows, transforms)):
            log.warning("%s", note)
        return {
            "layout": first.layout.replace(dealt_to=None).model_dump(),
            "transforms": transforms.model_dump(),
            "is_label_numeric": first.classes is None,
        }

    def sizes(self) -> Ints:
        """Return the number of labelled rows in each step."""
        return np.bincount(self._rows["step"].to_numpy())

    def digest(self) -> str:
        """Return a digest of all the labelled rows, by which a rerun notices that they have changed."""
        assert self._schema.table is not None
        return hashlib.blake2b(row_digests(self._rows, self._schema.table).tobytes(), digest_size=16).hexdigest()

    def fit(self, request: dict[str, Any]) -> Any:
        """Return the names or sums that the server asks for, to fit the encoding."""
        return fitting.answer(self._rows, request)

    def count_classes(self) -> Ints:
        """Return the rows of each class, by which the server tells which is the rarer."""
        return self._stream.class_counts()

    def before_scoring(self, step: int) -> tuple[Simulator, Step]:
        return self._simulator_after(step), next(self.run.stream.iter_steps(self.run.seed, step))

    def train_round(self, step: int, rounds: Rounds, optimizer_token: str) -> Trained:
        simulator = self.simulator_at(step)
        simulator.client_state = self._client_state_at(step)
        if self._state.get("optimizer_token") == optimizer_token:
            simulator.trainer.load_optimizer_state(self._state["optimizers"])
        trained = simulator.train(rounds)
        self._state.update(
            client_state=simulator.client_state,
            steps_done=self.steps_done(step),
            optimizers=simulator.trainer.optimizer_state(),
            optimizer_token=optimizer_token,
        )
        return trained

    def sums_query(self, step: int, key: Key, job: SumsJob | None, request: Request) -> SumsQuery:
        """Return the query as a first one, since the simulator is new."""
        if self._state.get("fitted_step") != step:
            self._state.update(fitted_step=step, jobs={})
        jobs = self._state["jobs"]
        if job is not None:
            jobs[key] = job
        if key not in jobs:
            raise InputError("The site was restarted in the middle of a fit, so it joins again at the next step.")
        return SumsQuery(key, jobs[key], request, is_first=True)

    @cached_property
    def _schema(self) -> Schema:
        return Schema.model_validate_json(self._context["schema"])

    @cached_property
    def _rows(self) -> pl.DataFrame:
        """The site's labelled rows, parsed as the schema says."""
        return site_rows(self._path, self._name, self._context["schema"])

    @cached_property
    def _stream(self) -> TableStream:
        """The site's cells. Rows that were added to the file after the run's last step are left out."""
        return TableStream(self._schema, [self._rows.filter(pl.col("step") < self._schema.steps)])

    @cached_property
    def run(self) -> Run:
        """The run as it looks from here."""
        context = self._context
        stream = self._stream
        return Run(
            stream=stream,
            strategy=from_spec(context["strategy"], stream),
            label=context["strategy"],
            architecture=parse_model(context["model"]),
            training=Training(**context["training"]),
            seed=context["seed"],
        )

    def _client_state_at(self, step: int) -> dict[Any, Any]:
        """Return what the strategy keeps at this site, grown to fit any classes and features that have come since."""
        if "client_state" not in self._state:
            return {}
        state = self._state["client_state"]
        for growth in self.run.growths(self._state["steps_done"], self.steps_done(step)):
            state = growth.client_state(state)
        return state

    def simulator_at(self, step: int) -> Simulator:
        """Return a simulator whose memory is the site's, once the labels of this step have come."""
        simulator = self._simulator_after(self.steps_done(step))
        simulator.memory.step = step  # it seeds the batches, and the site itself may have had no cell then
        return simulator

    def _simulator_after(self, steps: int) -> Simulator:
        """Return a simulator whose memory is the site's, once so many steps are done."""
        run = self.run
        simulator = run.simulator(steps)
        for earlier in itertools.islice(run.stream.iter_steps(run.seed), steps):
            simulator.receive(earlier)
        return simulator


@temporary_search_path()
def answer(request: bytes, path: str, name: str, state: bytes | None) -> tuple[bytes, bytes]:
    """Return the reply to a request, and the state that the site is to keep until the next.

    A complaint about the file may quote a value, so it goes to the site's own log and not to the server.
    """
    verb, context, arguments = decode(request)
    kept = decode(state) if state else {}
    if verb not in VERBS:
        raise InputError(f"{verb!r} is not a request that a site answers.")
    work: Callable[..., Any] = getattr(_Site(path, name, context, kept), verb)
    try:
        reply = {"result": work(**arguments)}
    except InputError as error:
        log.error("%s", error)
        reply = {"error": "its file does not fit the settings; the site's own log says why"}
    return encode(reply), encode(kept)
