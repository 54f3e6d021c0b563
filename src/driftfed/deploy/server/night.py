"""One attempt at a night, with the sites that are there. It changes nothing at the server."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from driftfed.deploy.movements import with_inputs_told
from driftfed.deploy.profile import Profile
from driftfed.deploy.server import runs
from driftfed.deploy.server.agreement import first_schema
from driftfed.deploy.server.cells import SiteCells
from driftfed.deploy.server.disagreements import disagreements
from driftfed.deploy.server.events import EventLog
from driftfed.deploy.server.forecasts import extend_forecast
from driftfed.deploy.server.sites import Sites, SitesLostError, schema_for
from driftfed.deploy.server.state import Member, ServerState
from driftfed.deploy.server.steps import Extended, StepRules, outline_of, with_steps_of
from driftfed.deploy.server.tables import awakened_columns, extend_table
from driftfed.deploy.settings import ServerSettings, table_options
from driftfed.monitoring.last_update import with_last_update
from driftfed.store.manifest import Manifest
from driftfed.store.outcome import Outcome, gather
from driftfed.store.state_files import memory_before_open_step
from driftfed.streams.schema import Schema

_CHANGES = ("new", "corrected", "labelled", "edited", "deleted")


@dataclass(frozen=True)
class Consortium:
    """The server's folder as an update finds it, and what the operator has asked of that update."""

    name: str
    settings: ServerSettings
    enrolled: list[str]
    state: ServerState
    earlier: Outcome | None  # None before the first night
    allow_gap: bool
    accepted: tuple[str, ...]  # the sites that are to join although their data looks unlike the others'

    @property
    def manifest(self) -> Manifest | None:
        """The manifest that the last night has left."""
        return self.earlier.manifest if self.earlier else None

    def without_nights(self) -> "Consortium":
        """Return the consortium as it was before its first night. The sites that have joined since are accepted."""
        return replace(
            self,
            state=ServerState(),
            earlier=None,
            allow_gap=self.earlier is not None,
            accepted=tuple(self.state.members),
        )


class Prepared(NamedTuple):
    """A night that the sites are ready to commit."""

    outcome: Outcome
    state: ServerState
    counts: dict[str, dict[str, int]]  # what became of each site's rows


class Night:
    """The sites take in what is new, the strategies do the open steps, and the sites are given their models."""

    def __init__(self, consortium: Consortium, sites: Sites, left_out: Mapping[str, str]) -> None:
        self._consortium = consortium
        self._sites = sites
        self._left_out = left_out
        self._state = state = consortium.state
        self._start: int = state.append_state["open_step"] if state.append_state else 0
        self._profiles = {name: member.profile for name, member in state.members.items() if name in consortium.enrolled}
        self._events = EventLog(state.nights + 1)

    def run(self) -> Prepared | None:
        """Return the night, or None if nothing is new and every site has the latest models."""
        consortium = self._consortium
        new_sites, are_current = self._begin("begin", self._state)
        schema = self._admit(new_sites)
        starting_again = [name for name in new_sites if name in schema.clients]
        schema, replies = self._take_in(schema, starting_again)
        counts = {name: reply["counts"] for name, reply in replies.items()}
        removed = [name for name in self._state.members if name not in consortium.enrolled]
        has_changes = any(of_site[kind] for of_site in counts.values() for kind in _CHANGES)
        if are_current and not (has_changes or removed or consortium.allow_gap):
            return None

        outline = outline_of(replies)
        uncounted = [of_site for name, of_site in counts.items() if name not in starting_again]
        extended = self._extend(
            schema, outline, uncounted, None if consortium.manifest else runs.most_first_steps(consortium.settings)
        )
        self._events.note_sites(self._state, self._left_out, removed, new_sites, starting_again, replies)
        self._events.note_waiting(outline.filter(pl.col("step") >= extended.schema.steps))
        self._events.log_warnings()
        stream = SiteCells(self._sites, extended)
        if consortium.manifest is None:
            planned = runs.first_plan(stream, consortium.settings, self._sites)
        else:
            forgotten = [*removed, *starting_again]
            planned = runs.later_plan(stream, consortium.settings, consortium.manifest, self._state, forgotten)
        finished = [runs.execute_at_sites(run, planned.manifest, self._sites) for run in planned.runs]

        open_step = extended.append_state.open_step
        state = ServerState(
            nights=self._state.nights + 1,
            settings=consortium.settings.of_the_run(),
            members=self._members(open_step),
            events=(*self._state.events, *self._events.at_step(stream.schema.steps - 1)),
            append_state=extended.append_state.state_dict(),
            memory=memory_before_open_step(planned.runs[0], 0, open_step),
            checkpoints=tuple(each.before_open_step for each in finished if each.before_open_step),
        )
        outcome = gather(planned.manifest, planned.runs, finished)
        alarms = [outcome.tables["alarms"].filter(strategy=run.label) for run in planned.runs]
        arguments = {
            name: {
                "deliveries": [runs.delivery(name, *of_run) for of_run in zip(finished, alarms, strict=True)],
                "events": [tuple(event) for event in state.events if event.site == name],
            }
            for name in self._sites.names
        }
        outcome = with_inputs_told(outcome, consortium.earlier, self._sites.ask("prepare", arguments), self._start)
        outcome = with_last_update(outcome, consortium.earlier, self._left_out)
        return Prepared(outcome.with_site_events(state.events), state, counts)

    def read_history(self, actual: Consortium) -> Schema:
        """Have the sites encode all their rows for a diagnosis, in the steps of the ``actual`` consortium."""
        self._begin("begin_diagnosis", actual.state)
        schema = self._admit(self._sites.names)
        if schema.table and actual.manifest and (layout := actual.manifest.stream.table):
            schema = schema.replace(table=schema.table.replace(clock=layout.clock))
        schema, replies = self._take_in(schema, [])
        counts = [reply["counts"] for reply in replies.values()]
        return SiteCells(self._sites, self._extend(schema, outline_of(replies), counts, most_steps=None)).schema

    def _begin(self, verb: str, state: ServerState) -> tuple[list[str], bool]:
        """Return the sites that have no store, and whether all have taken part in the last night and got its models."""
        members = state.members
        table = self._consortium.settings.table
        arguments = {
            name: {"name": name, "last_night": members[name].token if name in members else None, "table": table}
            for name in self._sites.names
        }
        replies = self._sites.ask(verb, arguments)
        self._sites.meet(replies, self._consortium.settings.secure_sums)
        new_sites = [name for name, reply in replies.items() if not reply["has_store"]]
        are_current = not new_sites and all(
            reply["has_models"] and members[name].night == state.nights for name, reply in replies.items()
        )
        return new_sites, are_current

    def _admit(self, new_sites: list[str]) -> Schema:
        """Set the new sites' data against the others', and return the schema by which all are to read it."""
        consortium = self._consortium
        for name, profile in self._sites.ask("describe", {name: {} for name in new_sites}).items():
            self._profiles[name] = Profile.model_validate_json(profile)
        if consortium.manifest:
            schema = consortium.manifest.stream
        else:
            schema = first_schema(consortium.name, list(self._profiles.values()), consortium.settings.table)
        reasons = {}
        for name in new_sites:
            others = [profile for other, profile in self._profiles.items() if other != name]
            faults, doubts, remarks = disagreements(self._profiles[name], others, schema)
            if faults:
                reasons[name] = "; ".join(faults + doubts)
            elif doubts and name not in consortium.accepted:
                reasons[name] = f"{'; '.join(doubts)} (if that is right, pass --accept {name!r})"
            for clause in (*doubts, *remarks):
                self._events.warn(name, clause)
        if reasons:
            raise SitesLostError(reasons)
        return schema

    def _take_in(self, schema: Schema, starting_again: list[str]) -> tuple[Schema, dict[str, Any]]:
        """Have the sites parse what is new. They do so again if one finds names or dates in an empty column."""
        assert schema.transforms is not None
        arguments = {
            name: {"schema": schema_for(name, schema), "start": self._start, "starts_again": name in starting_again}
            for name in self._sites.names
        }
        replies = self._sites.ask("take_in", arguments)
        if awakened := awakened_columns(replies):
            return self._take_in(schema.replace(transforms=schema.transforms.with_others(awakened)), starting_again)
        return schema, replies

    def _extend(
        self, schema: Schema, outline: pl.DataFrame, counts: list[dict[str, int]], most_steps: int | None
    ) -> Extended:
        """Add the night's steps to the schema. Steps stay open for a site that was there when they were opened."""
        consortium = self._consortium
        settings = consortium.settings
        options = table_options(settings.table)
        members = self._state.members
        is_awaited = any(name in members and members[name].open_step == self._start for name in self._left_out)
        rules = StepRules(
            warm_up=options.warm_up,
            most_steps=most_steps,
            allow_gap=consortium.allow_gap,
            catch_up=settings.catch_up if is_awaited else 0,
        )

        def total(kind: str) -> int:
            return sum(of_site[kind] for of_site in counts)

        schema = with_steps_of(outline, schema, self._start, rules.allow_gap).replace(
            rows=schema.rows + total("new"),
            unlabelled=schema.unlabelled + total("unlabelled") - total("labelled"),
            fingerprint=self._sites.token,
        )
        if (merged_as := self._sites.merged_as) and merged_as not in schema.clients:
            schema = schema.replace(clients=(*schema.clients, merged_as))
        if schema.forecasting:
            return extend_forecast(self._sites, schema, self._state.append_state, outline, rules, options)
        return extend_table(self._sites, schema, self._state.append_state, outline, rules)

    def _members(self, open_step: int) -> dict[str, Member]:
        night = self._state.nights + 1
        absent = {name: member for name, member in self._state.members.items() if name in self._left_out}
        token = self._sites.token
        return absent | {name: Member(night, token, open_step, self._profiles[name]) for name in self._sites.names}
