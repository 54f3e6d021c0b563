"""A pool of concepts that tests decide, and for each client a mixture of a few kinds of model."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Ints
from driftfed.federation import Assignment, Federation
from driftfed.federation.assignment import Key
from driftfed.strategies.auto import training
from driftfed.strategies.auto.alarms import Alarm, Alarms
from driftfed.strategies.auto.books import grown
from driftfed.strategies.auto.concepts import SLOTS, Concepts
from driftfed.strategies.auto.grouping import groups_of
from driftfed.strategies.auto.stacking import FADED, LATEST, MEAN, OWN, RECENT, ROLES, Stacking
from driftfed.strategies.auto.training import FADED_KEY, SHARED_KEY
from driftfed.strategies.base import State, Strategy
from driftfed.strategies.parts.personal import own_keys

_LEAST_WEIGHT = 0.02  # a model with less is not sent to the client
_REGROUP_STEPS = 32


@dataclass(frozen=True)
class Auto(Strategy):
    """Nothing to tune: tests decide which clients share a concept, and each client mixes the models that serve it.

    A client whose errors rise goes to a concept that fits it better, or opens a new one, which must then prove
    itself or be merged away. It predicts with the best mixture of six models: its concept's latest weights and
    their running mean, one on its concept's newest cells, two that all clients share, and its own.

    Parameters
    ----------
    false_alarms
        About the most often that a stream with no drift is to get a lasting split, over all clients and steps.

    Examples
    --------
    >>> from driftfed import compare
    >>> results = compare("sine-2", [Auto()], seeds=1, rounds=10)
    >>> results.events.select("step", "kind", "clients").row(0)
    (3, 'split', ['1', '7'])
    """

    false_alarms: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    _without: ClassVar[tuple[str, ...]] = ()  # for the ablation: a role, or another part by its name

    def init(self, federation: Federation) -> State:
        return State({SHARED_KEY: federation.initial_weights()})

    def step(self, state: State, federation: Federation) -> State:
        step = _Step(self, state, federation)
        if state.notes:
            step.decide()
        else:
            step.concepts.open(state.pool[SHARED_KEY], federation.new_cells.client, federation.cells.step >= 0)
        step.train()
        return step.state()


class _Step:
    """A state, opened for one step's changes."""

    def __init__(self, auto: Auto, state: State, federation: Federation) -> None:
        self._auto, self._federation, self._pool = auto, federation, dict(state.pool)
        self._clients, self._keys, count = federation.new_cells.client, own_keys(federation), len(federation.clients)
        self.concepts = Concepts(state.notes.get("concepts", {}), self._pool, federation, auto.false_alarms)
        self._alarms = Alarms(state.notes.get("alarms", {}), count, SLOTS, federation.classes)
        barred, samples = np.isin(ROLES, auto._without), int(federation.new_cells.samples.sum())
        self._stacking = Stacking(state.notes.get("stacking", {}), count, barred, samples)
        self._credit = grown(state.notes, "credit", (len(ROLES),))  # of rounds

    def decide(self) -> None:
        """Score every model on the new cells, and then move clients and open and merge concepts."""
        concepts, clients, federation = self.concepts, self._clients, self._federation
        live, before, cells = concepts.live, concepts.slot[clients], np.arange(len(clients))
        roles = zip(*self._members(clients), strict=True)
        predictors = [Assignment(dict(zip(clients.tolist(), keys, strict=True))) for keys in roles]
        place = np.full(SLOTS, MEAN)  # of each slot's mean among the predictors
        if several := len(live) > 1:
            place[live] = len(predictors) + np.arange(len(live))
            predictors += [Assignment(default=concepts.key(slot)) for slot in live]
        scores = federation.evaluate(
            self._pool, federation.new_cells, predictors, confusion=True, wins=several, products=True
        )
        assert scores.confusion is not None
        assert scores.products is not None

        if scores.wins is not None:
            wins = np.stack([scores.wins[place, MEAN].T, scores.wins[MEAN, place].T], axis=-1)
            concepts.switch(wins)
        slots = concepts.slot[clients]
        self._alarms.restart(clients[slots != before])
        alarm = self._alarms.test(
            federation.step, clients, slots, scores.confusion[place[slots], cells], self._auto.false_alarms
        )
        staying = (slots == before) & ~alarm.raised
        if several:
            concepts.compare(slots[staying], wins[staying], scores.samples[staying])
        if alarm.raised.any() and "concepts" not in self._auto._without:
            self._split(alarm)
        moved = concepts.slot[clients] != before
        products = scores.products[: len(ROLES), : len(ROLES)].transpose(2, 0, 1)
        self._stacking.add(clients[~moved], products[~moved], scores.samples[~moved])
        self._restart(clients[moved])
        concepts.merge([slot for slot in np.unique(slots[staying]).tolist() if concepts.age[slot]])
        if not alarm.raised.any() and not {"concepts", "regrouping"} & set(self._auto._without):
            self._regroup()

    def _split(self, alarm: Alarm) -> None:
        """Open a concept for each group of alarmed clients that drifted alike, with their cells since the change."""
        concepts, federation, alarmed = self.concepts, self._federation, self._clients[alarm.raised]
        self._alarms.restart(alarmed)
        if (room := SLOTS - len(concepts.in_use)) < 1:
            return
        since = np.full(len(federation.clients), federation.step + 1)
        since[alarmed] = alarm.since[alarm.raised]
        changed, slots = federation.cells.step >= since[federation.cells.client], concepts.slot[alarmed]
        recent = {slot: self._pool[concepts.key(slot, RECENT)] for slot in concepts.in_use}
        groups = groups_of(self._pool[concepts.key(_commonest(slots))], federation.cells[changed], room, federation)
        for group in range(groups.max() + 1):
            who = groups == group
            errors, usual, evidence = (
                own[alarm.raised][who].mean() for own in (alarm.errors, alarm.usual, alarm.evidence)
            )
            hopeless = errors > 1 - 1 / federation.classes  # worse than a guess, so the old weights are in the way
            start = federation.initial_weights() if hopeless else recent[_commonest(slots[who])]
            self._alarms.clear(slot := concepts.open(start, alarmed[who], changed))
            found = {"since": since[alarmed[who]].min(), "errors": errors, "usual": usual, "log_ratio": evidence}
            federation.record("split", alarmed[who], model=concepts.number[slot], **found)

    def _regroup(self) -> None:
        """Now and then, ask whether one concept's clients differ, though the errors of none of them have risen."""
        concepts, federation, clients = self.concepts, self._federation, self._clients
        for slot in concepts.in_use:
            age, members = int(concepts.age[slot]), clients[concepts.slot[clients] == slot]
            is_due = age.bit_count() == 1 or (age and not age % _REGROUP_STEPS)
            if not is_due or len(members) < 2 or (age > 1 and not self._stacking.needed(members)[OWN]):
                continue
            cells, mean = (
                (concepts.owners == slot) & np.isin(federation.cells.client, members),
                self._pool[concepts.key(slot)],
            )
            groups = groups_of(mean, federation.cells[cells], SLOTS - len(concepts.in_use) + 1, federation, wary=True)
            for group in np.argsort(-np.bincount(groups), kind="stable")[1:]:
                self._alarms.clear(new := concepts.open(mean, members[groups == group], cells))
                federation.record(
                    "split", members[groups == group], model=concepts.number[new], parent=concepts.number[slot]
                )
            if groups.any():
                concepts.age[slot] = 0
                self._alarms.clear(slot)
                self._alarms.restart(members)
                self._stacking.restart(members)
            return  # one exchange a step

    def _restart(self, clients: Ints) -> None:
        self._stacking.restart(clients)
        for client in clients.tolist():
            self._pool.pop(self._keys[client], None)

    def train(self) -> None:
        needed = self._stacking.needed() | (np.arange(len(ROLES)) == LATEST)
        needed[[RECENT, FADED]] |= (moving := self._stacking.is_moving())
        needed[FADED] |= self.concepts.steps < training.AUDITION
        needed &= ~self._stacking.barred | (np.arange(len(ROLES)) == LATEST)
        self._credit += (
            np.where(needed, 1, training.RESTING * ~self._stacking.barred) * self._federation.training.rounds
        )
        rounds = (self._credit + 1e-9).astype(np.int64)
        self._credit -= rounds
        head_start = () if "head start" in self._auto._without else training.HEAD_START
        haste = training.HASTE if moving and "haste" not in self._auto._without else 1
        jobs = list(training.jobs_by_role(self._pool, self.concepts, self._federation, head_start, haste))
        self._pool.update(training.train_for(jobs, rounds.tolist(), self._federation))
        training.close_step(self._pool, self.concepts, self._federation.step)

    def _members(self, clients: Ints) -> list[list[Key]]:
        """Each client's model in each role. One that has none of its own yet has its concept's mean there."""
        shared = {
            s: [*(self.concepts.key(s, role) for role in (LATEST, MEAN, RECENT)), SHARED_KEY]
            for s in self.concepts.live
        }
        pairs = zip(clients.tolist(), self.concepts.slot[clients].tolist(), strict=True)
        return [
            [*shared[s], self._keys[c] if self._keys[c] in self._pool else shared[s][MEAN], FADED_KEY] for c, s in pairs
        ]

    def state(self) -> State:
        clients, concepts = np.arange(len(self._keys)), self.concepts
        mixtures: dict[int, Any] = {}
        for client, (keys, weights) in enumerate(
            zip(self._members(clients), self._stacking.mixtures().tolist(), strict=True)
        ):
            mixtures[client] = mixture = dict[Key, float]()
            for key, weight in zip(keys, weights, strict=True):
                if weight >= _LEAST_WEIGHT:
                    mixture[key] = mixture.get(key, 0) + weight
        notes = {"concepts": concepts.notes(), "alarms": vars(self._alarms), "stacking": self._stacking.notes()}
        groups: dict[int, Key] = dict(enumerate(concepts.number[concepts.slot].tolist()))
        assignment = Assignment(mixtures, concepts.key(concepts.commonest), groups=groups)
        return State(self._pool, assignment, notes | {"credit": self._credit})


def _commonest(slots: Ints) -> int:
    return int(np.bincount(slots).argmax())
