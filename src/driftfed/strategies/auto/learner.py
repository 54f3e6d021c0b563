"""The working copy of auto's state, which one step changes, and its way from and to a `State`."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed.federation import Assignment, Federation
from driftfed.federation.assignment import Key, Mixture
from driftfed.strategies.auto.alarms import Alarms, AlarmState
from driftfed.strategies.auto.concepts import SLOTS, ConceptPool, ConceptState
from driftfed.strategies.auto.experts import CONCEPT_EXPERTS, DECAYED_KEY, SHARED_KEY, Expert, concept_key
from driftfed.strategies.auto.stacking import LEAST_WEIGHT, Stacking, StackingState
from driftfed.strategies.base import State
from driftfed.strategies.parts.ownership import NOBODY, Ownership
from driftfed.strategies.parts.personal import own_keys
from driftfed.strategies.parts.stored_fields import StoredAs, TypedState, require_model, required, restore, to_notes
from driftfed.tasks.regression.comparisons import ERROR_THRESHOLDS

# The keys of the notes' sections. Run folders store them.
_CONCEPTS_KEY = "concepts"
_ALARMS_KEY = "alarms"
_STACKING_KEY = "stacking"
_REVISION_KEY = "revision"

# A run keeps the revision of the training rules with which it began, so that an upgrade changes no update's result.
# The second adds the proximal term, the shared body, and full training for a decayed model that leads.
_REVISION = 2


@dataclass
class RoundBudget:
    """The fraction of a round that each expert has been granted and has not yet trained."""

    unspent: Annotated[Floats, StoredAs("credit")]

    @classmethod
    def initial(cls) -> "RoundBudget":
        """Return a budget with nothing in it."""
        return cls(np.zeros(len(Expert)))

    def spend(self, granted: Floats) -> Ints:
        """Add the rounds that each expert is granted, and take out and return the whole ones."""
        self.unspent += granted
        rounds = (self.unspent + 1e-9).astype(np.int64)  # five fifths may add up to just under 1
        self.unspent -= rounds
        return rounds


class Learner:
    """All that auto knows during one step. The `State` that it comes from is never changed: weights are replaced.

    A concept has a number, which is its own for good, and a slot, which is its place in the arrays and is used again
    once it is dropped. ``false_alarms`` is the rate of false alarms that each test allows.

    Attributes
    ----------
    pool
        The weights of all experts, by key.
    personal_keys
        The key of each client's personal model, whether or not the pool holds one.
    """

    def __init__(self, state: State, federation: Federation, false_alarms: float, is_first_step: bool) -> None:
        self.federation = federation
        self.pool = dict(state.pool)
        self.personal_keys = own_keys(federation)

        clients = len(federation.clients)
        concepts = ConceptState.initial(clients)
        alarms = AlarmState.initial(clients, SLOTS, federation.classes or len(ERROR_THRESHOLDS))
        stacking = StackingState.initial(clients)
        self.budget = RoundBudget.initial()
        self.revision: int = _REVISION if is_first_step else state.notes.get(_REVISION_KEY, 1)
        if is_first_step:
            concepts.begin_step()
            ownership = Ownership.initial(federation, concepts.client_slot)
        else:
            concepts = _restore_section(concepts, state.notes, _CONCEPTS_KEY)
            alarms = _restore_section(alarms, state.notes, _ALARMS_KEY)
            stacking = _restore_section(stacking, state.notes, _STACKING_KEY)
            self.budget = restore(self.budget, state.notes)
            _check_pool(self.pool, concepts)
            concepts.begin_step()
            # The ownership says to which concept each remembered cell belongs.
            concept_notes = state.notes[_CONCEPTS_KEY]
            ownership = Ownership.restore(federation, concepts.client_slot, concept_notes, _place(_CONCEPTS_KEY))

        self.concepts = ConceptPool(concepts, ownership, self.pool, federation, false_alarms)
        self.alarms = Alarms(alarms, false_alarms)
        self.stacking = Stacking(stacking, int(federation.new_cells.samples.sum()))

    def expert_keys(self, clients: Ints) -> list[list[Key]]:
        """Return the keys of each client's experts, in the order of `Expert`.

        A client that has no personal model has its concept's averaged one in that place.
        """
        concepts = self.concepts
        keys_by_slot = {
            slot: [concepts.key(slot, expert) for expert in CONCEPT_EXPERTS] for slot in concepts.filled_slots()
        }
        keys = []
        for client, slot in zip(clients.tolist(), concepts.state.client_slot[clients].tolist(), strict=True):
            latest, averaged, recent = keys_by_slot[slot]
            personal = self.personal_keys[client] if self.personal_keys[client] in self.pool else averaged
            keys.append([latest, averaged, recent, SHARED_KEY, personal, DECAYED_KEY])
        return keys

    def to_state(self) -> State:
        """Return the state for the next step."""
        notes = {
            _CONCEPTS_KEY: to_notes(self.concepts.state) | self.concepts.ownership.to_notes(),
            _ALARMS_KEY: to_notes(self.alarms.state),
            _STACKING_KEY: to_notes(self.stacking.state),
        }
        return State(self.pool, self._assignment(), notes | to_notes(self.budget) | {_REVISION_KEY: self.revision})

    def _assignment(self) -> Assignment:
        """Return each client's mixture, with the number of its concept as its group."""
        concepts = self.concepts.state
        keys = self.expert_keys(np.arange(len(self.personal_keys)))
        weights = self.stacking.mixtures().tolist()
        return Assignment(
            clients={client: _mixture(keys[client], weights[client]) for client in range(len(keys))},
            default=self.concepts.key(concepts.default_slot, Expert.AVERAGED),
            groups=dict(enumerate(concepts.number[concepts.client_slot].tolist())),
        )


def _place(section: str) -> str:
    return f"notes under {section!r}"


def _restore_section(initial: TypedState, notes: dict[str, Any], section: str) -> TypedState:
    """Restore one part of the state from its section of the notes."""
    return restore(initial, required(notes, section), _place(section))


def _check_pool(pool: dict[Key, Floats], concepts: ConceptState) -> None:
    """Raise an `InputError` if the pool lacks a model that every step leaves in it."""
    numbers = concepts.number[concepts.number != NOBODY].tolist()
    concept_keys = [concept_key(number, expert) for number in numbers for expert in CONCEPT_EXPERTS]
    for key in (SHARED_KEY, DECAYED_KEY, *concept_keys):
        require_model(pool, key)


def _mixture(keys: list[Key], weights: list[float]) -> Mixture:
    """Return the weight of each model that is worth sending. One model may stand for two experts."""
    mixture: dict[Key, float] = {}
    for key, weight in zip(keys, weights, strict=True):
        if weight >= LEAST_WEIGHT:
            mixture[key] = mixture.get(key, 0) + weight
    return mixture
