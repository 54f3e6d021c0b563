"""A schedule's changes and absences, sorted so that each cell's concept can be found by binary search.

Nothing here holds a value for every cell, so memory does not grow with the number of steps.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.names import name_of
from driftfed.errors import InputError, unknown
from driftfed.scenarios.changes import Absence, Change

ABSENT = -1  # This stands for the concept of a client that has no cell.

_NO_PATH = 0  # No concept in between has this number, since those follow the scenario's own.
_BLOCK_CELLS = 16_384  # The steps are worked out for about so many cells at a time.


class IncrementalPath(NamedTuple):
    """An incremental change passes through ``stages - 1`` concepts, which are numbered from ``first_number``."""

    source: int
    target: int
    stages: int
    first_number: int


class _ClientChange(NamedTuple):
    """This is one client's part in a change. The defaults keep it at concept 0 from the start."""

    onset: int = 0
    source: int = 0
    target: int = 0
    duration: int = 1
    stages: int = 0
    first_number: int = _NO_PATH


class ScheduledStep(NamedTuple):
    """Each array has an entry for each client at one step.

    Attributes
    ----------
    concept
        The cell's concept, the commoner one if it is gradual, or `ABSENT`.
    minority, minority_share
        The rarer concept of a gradual cell, and the share of the samples that it gets.
    onset
        The step at which the client's latest change began.
    stable
        Whether the concept is that of the client's previous cell, or the cell is its first.
    """

    concept: Ints
    minority: Ints
    minority_share: Floats
    onset: Ints
    stable: Flags

    def draw_concepts(self, clients: Flags | Ints, sizes: Ints, rng: np.random.Generator) -> Ints:
        """Return the concept of each sample of these clients' cells."""
        concepts = np.repeat(self.concept[clients], sizes)
        if self.minority_share.any():
            in_minority = rng.random(len(concepts)) < np.repeat(self.minority_share[clients], sizes)
            concepts[in_minority] = np.repeat(self.minority[clients], sizes)[in_minority]
        return concepts


class Timetable:
    """A timetable checks a schedule's changes and absences against each other, and plays them step by step."""

    def __init__(
        self, clients: tuple[str, ...], steps: int, changes: Sequence[Change], absences: Sequence[Absence]
    ) -> None:
        self.clients = clients
        self.steps = steps
        self.concept_count = 1 + max((change.concept for change in changes), default=0)
        self.incremental_paths: list[IncrementalPath] = []
        self._first_numbers: dict[tuple[int, int, int], int] = {}
        self._positions = {name: position for position, name in enumerate(clients)}

        by_key = self._split_by_client(changes)
        keys = sorted(by_key)
        self._change_keys = np.array(keys)
        self._change_columns: Ints = np.array([by_key[key] for key in keys]).T

        departures = []
        returns = []
        for absence in absences:
            for client in self._positions_of(absence.clients):
                departures.append(self._key(client, min(absence.start, steps)))
                returns.append(self._key(client, min(absence.stop or steps, steps)))
        self._departure_keys = np.array(sorted(departures), np.int64)
        self._return_keys = np.array(sorted(returns), np.int64)

    def _key(self, client: Any, step: Any) -> Any:
        """Return a number, or an array of them, that sorts by client and then by step, up to one past the last."""
        return client * (self.steps + 1) + step

    def _positions_of(self, clients: Sequence[str | int] | None) -> list[int]:
        """Return the positions of the named clients, or of all for None."""
        names = self.clients if clients is None else [name_of(client) for client in clients]
        for name in names:
            if name not in self._positions:
                raise unknown("client", name, self.clients)
        return [self._positions[name] for name in names]

    def _split_by_client(self, changes: Sequence[Change]) -> dict[int, _ClientChange]:
        """Return each client's part in each change under its key, and refuse changes that overlap."""
        current_concept = [0] * len(self.clients)
        busy_until = [0] * len(self.clients)
        by_key = {self._key(client, 0): _ClientChange() for client in range(len(self.clients))}
        for change in sorted(changes, key=lambda change: change.step):
            if change.step >= self.steps:
                raise InputError(f"A change at step {change.step} lies beyond the schedule's {self.steps} steps.")
            stages = change.stages or change.duration
            for client in self._positions_of(change.clients):
                if change.step < busy_until[client]:
                    name = self.clients[client]
                    raise InputError(f"Two changes of the client {name!r} overlap at step {change.step}.")
                source = current_concept[client]
                first_number = _NO_PATH
                if change.speed == "incremental" and source != change.concept:
                    first_number = self._number_path(source, change.concept, stages)
                by_key[self._key(client, change.step)] = _ClientChange(
                    change.step, source, change.concept, change.duration, stages, first_number
                )
                current_concept[client] = change.concept
                busy_until[client] = change.step + max(change.duration, 1)
        return by_key

    def _number_path(self, source: int, target: int, stages: int) -> int:
        """Return the number of a path's first concept in between. A new path takes the next unused numbers."""
        if (source, target, stages) not in self._first_numbers:
            unused = self.concept_count
            if self.incremental_paths:
                latest = self.incremental_paths[-1]
                unused = latest.first_number + latest.stages - 1
            self.incremental_paths.append(IncrementalPath(source, target, stages, unused))
            self._first_numbers[source, target, stages] = unused
        return self._first_numbers[source, target, stages]

    def __iter__(self) -> Iterator[ScheduledStep]:
        previous = np.full(len(self.clients), ABSENT)
        block = max(1, _BLOCK_CELLS // len(self.clients))
        for start in range(0, self.steps, block):
            steps = np.arange(start, min(start + block, self.steps))
            for concept, minority, minority_share, onset in zip(*self._work_out(steps), strict=True):
                stable = (previous == concept) | (previous == ABSENT)
                yield ScheduledStep(concept, minority, minority_share, onset, stable)
                previous = np.where(concept == ABSENT, previous, concept)

    def _work_out(self, steps: Ints) -> tuple[Ints, Ints, Floats, Ints]:
        """Return the first four fields of `ScheduledStep`, each shaped (steps, clients)."""
        step = steps[:, None]
        keys = self._key(np.arange(len(self.clients)), step)
        latest = np.searchsorted(self._change_keys, keys, side="right") - 1
        onset, source, target, duration, stages, first_number = self._change_columns[:, latest]

        stage = (step - onset) * stages // np.maximum(duration, 1)
        progress = np.where(stage >= stages, 1.0, stage / np.maximum(stages, 1))
        is_past_half = progress >= 0.5
        is_between = (first_number != _NO_PATH) & (progress > 0) & (progress < 1)
        concept = np.where(is_between, first_number + stage - 1, np.where(is_past_half, target, source))
        minority = np.where(is_past_half, source, target)
        minority_share = np.where(is_between, 0.0, np.minimum(progress, 1 - progress))

        departures = np.searchsorted(self._departure_keys, keys, side="right")
        returns = np.searchsorted(self._return_keys, keys, side="right")
        concept[departures > returns] = ABSENT
        return concept, minority, minority_share, onset

    def changes_met(self) -> list[tuple[str, int, int]]:
        """Return each change as its client meets it.

        That is the client, and the first and the last step at which its cell differs from its previous one.
        """
        first_steps: dict[tuple[int, int], int] = {}
        last_steps: dict[tuple[int, int], int] = {}
        previous_concept = np.full(len(self.clients), ABSENT)
        previous_share = np.zeros(len(self.clients))
        for step, scheduled in enumerate(self):
            present = scheduled.concept != ABSENT
            share = np.where(scheduled.minority != scheduled.concept, scheduled.minority_share, 0.0)
            differs = (scheduled.concept != previous_concept) | (share != previous_share)
            for client in np.flatnonzero(present & (previous_concept != ABSENT) & differs).tolist():
                change = client, int(scheduled.onset[client])
                first_steps.setdefault(change, step)
                last_steps[change] = step
            previous_concept[present] = scheduled.concept[present]
            previous_share[present] = share[present]
        return [
            (self.clients[client], first, last_steps[client, onset]) for (client, onset), first in first_steps.items()
        ]
