"""Which concept applies to each client at each step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.limits import MAX_CELLS, MAX_CLIENTS, MAX_STEPS
from driftfed._support.names import name_of
from driftfed._support.validated import Count, Validated
from driftfed.errors import InputError, unknown

Speed = Literal["abrupt", "gradual", "incremental"]
Index = Annotated[int, Field(ge=0, le=2**31 - 1)]
ABSENT = -1

_BLOCK_CELLS = 16_384  # the schedule is worked out for about so many cells at a time


@dataclass(frozen=True)
class Change(Validated):
    """Some clients go over to another concept.

    Parameters
    ----------
    step
        Where it begins. At step 0 it sets the concept that the clients start with.
    concept
        The position of the new concept in the scenario's list.
    clients
        Their names. By default, all.
    speed
        ``"gradual"`` draws a growing share of samples from the new concept. ``"incremental"`` passes through
        concepts in between.
    duration
        For those two, the steps until only the new concept is left.
    stages
        The number of jumps in which it gets there. By default, one at every step.
    """

    step: Index
    concept: Index
    clients: tuple[str | int, ...] | None = None
    speed: Speed = "abrupt"
    duration: Index = 0
    stages: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.speed == "abrupt" and (self.duration or self.stages):
            raise InputError("An abrupt change has no duration or stages. Set speed to 'gradual' or 'incremental'.")
        if self.speed != "abrupt" and (self.duration < 2 or not 2 <= (self.stages or 2) <= self.duration):
            raise InputError(
                f"A change that is {self.speed} needs a duration of 2 steps or more, and 2 to that many stages."
            )


@dataclass(frozen=True)
class Absence(Validated):
    """Some clients get no samples from step ``start`` up to, but not including, ``stop`` (by default, ever)."""

    clients: tuple[str | int, ...]
    start: Index = 0
    stop: Index | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stop is not None and self.stop <= self.start:
            raise InputError(f"An absence must stop after it starts, not run from {self.start} to {self.stop}.")


class Passage(NamedTuple):
    """An incremental change, whose concepts in between are numbered from ``first``."""

    source: int
    target: int
    stages: int
    first: int


class Row(NamedTuple):
    """One step of the schedule, with an entry for each client."""

    concept: Ints  # the commoner one of a gradual cell; ABSENT where there is no cell
    other: Ints  # the rarer one
    other_share: Floats
    onset: Ints  # the step of the client's latest change
    stable: Flags


class Schedule:
    """A list of changes and absences. Every client starts with concept 0.

    Parameters
    ----------
    clients
        Their names, or their number, in which case they are named ``"0"``, ``"1"`` and so on.
    steps
        The stream's length.

    Examples
    --------
    >>> Schedule(3, 4, [Change(2, concept=1, clients=[0, 1])], [Absence([2], stop=1)]).matrix()
    array([[ 0,  0, -1],
           [ 0,  0,  0],
           [ 1,  1,  0],
           [ 1,  1,  0]])
    """

    def __init__(
        self,
        clients: int | Sequence[str | int],
        steps: int,
        changes: Sequence[Change] = (),
        absences: Sequence[Absence] = (),
    ) -> None:
        self.clients = client_names(clients)
        if not isinstance(steps, int | np.integer) or not 2 <= steps <= MAX_STEPS:
            raise InputError(f"A schedule has 2 to {MAX_STEPS:,} steps, not {steps!r}.")
        if (cells := int(steps) * len(self.clients)) > MAX_CELLS:
            raise InputError(f"These steps and clients make {cells:,} cells; the limit is {MAX_CELLS:,}.")
        self.steps, self.changes, self.absences = int(steps), tuple(changes), tuple(absences)
        if not all(isinstance(c, Change) for c in self.changes) or not all(
            isinstance(a, Absence) for a in self.absences
        ):
            raise InputError("A schedule takes a list of Change and a list of Absence.")
        self._positions = {name: position for position, name in enumerate(self.clients)}
        self._concepts = 1 + max((change.concept for change in self.changes), default=0)
        self._passages: list[Passage] = []
        self._table = self._tabulate()
        spans = [(c, a.start, a.stop or self.steps) for a in self.absences for c in self._find(a.clients)]
        client, start, stop = np.array(spans, np.int64).reshape(-1, 3).T
        self._leaves, self._returns = (np.sort(client * (steps + 1) + at.clip(max=steps)) for at in (start, stop))

    @staticmethod
    def from_matrix(
        matrix: Sequence[Sequence[int | None]], clients: int | Sequence[str | int] | None = None
    ) -> Schedule:
        """Use a row for each step, holding each client's concept. -1 or None marks an absent client."""
        try:
            cells = np.array([[ABSENT if cell is None else cell for cell in row] for row in matrix])
        except (TypeError, ValueError):
            raise InputError("A schedule's matrix needs a row for each step, all of the same length.") from None
        if cells.ndim != 2 or cells.dtype.kind not in "iu" or cells.min() < ABSENT:
            raise InputError("A schedule's matrix holds the positions of concepts, and -1 for an absent client.")
        names = client_names(cells.shape[1] if clients is None else clients)
        if len(names) != cells.shape[1]:
            raise InputError(f"The matrix has {cells.shape[1]} columns, but {len(names)} clients are named.")
        changes = []
        for name, column in zip(names, cells.T, strict=True):
            present = np.flatnonzero(column != ABSENT)
            changed = present[np.diff(column[present], prepend=0) != 0]
            changes += [Change(step if step > present[0] else 0, column[step], (name,)) for step in changed.tolist()]
        return Schedule(names, len(cells), changes, absences_in(cells == ABSENT, names))

    def matrix(self) -> Ints:
        """The true concept by step and client, or -1 where a client is absent.

        That of a gradual cell is its commoner one. The concepts that an incremental change passes through
        are numbered after the scenario's own.
        """
        return np.array([row.concept for row in self._rows()])

    def _transitions(self) -> list[tuple[str, int, int]]:
        """Each change as its client meets it: the first and the last step whose cell differs from the one before."""
        spans: dict[tuple[int, int], tuple[int, int]] = {}
        previous = np.full((2, len(self.clients)), np.nan)
        for step, row in enumerate(self._rows()):
            now, present = np.array([row.concept, row.other_share * (row.other != row.concept)]), row.concept != ABSENT
            for client in np.flatnonzero(present & (np.abs(now - previous) > 0).any(axis=0)).tolist():
                key = client, int(row.onset[client])
                spans[key] = spans.get(key, (step,))[0], step
            previous[:, present] = now[:, present]
        return [(self.clients[client], *span) for (client, _), span in spans.items()]

    def _find(self, clients: Sequence[str | int] | None) -> list[int]:
        names = self.clients if clients is None else [name_of(client) for client in clients]
        for name in names:
            if name not in self._positions:
                raise unknown("client", name, self.clients)
        return [self._positions[name] for name in names]

    def _tabulate(self) -> Ints:
        """Columns of key, onset, source, target, duration, stages, and first concept in between (0 if none)."""
        current, free = [0] * len(self.clients), [0] * len(self.clients)
        rows = {client * self.steps: (0, 0, 0, 1, 0, 0) for client in range(len(self.clients))}
        passages: dict[tuple[int, int, int], int] = {}
        unused = self._concepts
        for change in sorted(self.changes, key=lambda change: change.step):
            if change.step >= self.steps:
                raise InputError(f"A change at step {change.step} lies beyond the schedule's {self.steps} steps.")
            for client in self._find(change.clients):
                if change.step < free[client]:
                    raise InputError(
                        f"Two changes of the client {self.clients[client]!r} overlap at step {change.step}."
                    )
                ends, stages, first = (current[client], change.concept), change.stages or change.duration, 0
                if change.speed == "incremental" and ends[0] != ends[1]:
                    first = passages.setdefault((*ends, stages), unused)
                if first == unused:
                    self._passages.append(Passage(*ends, stages, first))
                    unused += stages - 1
                rows[client * self.steps + change.step] = (change.step, *ends, change.duration, stages, first)
                current[client], free[client] = change.concept, change.step + max(change.duration, 1)
        return np.array([(key, *rows[key]) for key in sorted(rows)]).T

    def _rows(self) -> Iterator[Row]:
        """Every step in turn. No more than a block of them is held."""
        clients, block = np.arange(len(self.clients)), max(1, _BLOCK_CELLS // len(self.clients))
        previous = np.full(len(clients), ABSENT)
        for start in range(0, self.steps, block):
            steps = np.arange(start, min(start + block, self.steps))[:, None]
            latest = np.searchsorted(self._table[0], clients * self.steps + steps, side="right") - 1
            _, onset, source, target, duration, stages, first = self._table[:, latest]
            stage = (steps - onset) * stages // np.maximum(duration, 1)
            share = np.where(stage >= stages, 1.0, stage / np.maximum(stages, 1))
            between = (first > 0) & (share > 0) & (share < 1)
            concept = np.where(between, first + stage - 1, np.where(share >= 0.5, target, source))
            other, other_share = (np.where(share >= 0.5, source, target), np.minimum(share, 1 - share) * ~between)
            keys = clients * (self.steps + 1) + steps
            concept[np.searchsorted(self._leaves, keys, "right") > np.searchsorted(self._returns, keys, "right")] = (
                ABSENT
            )
            for row in zip(concept, other, other_share, onset, strict=True):
                yield Row(*row, stable=(previous == row[0]) | (previous == ABSENT))
                previous = np.where(row[0] == ABSENT, previous, row[0])


def absences_in(absent: Flags, clients: Sequence[str]) -> list[Absence]:
    """The absences that flags by step and client show."""
    return [
        Absence((name,), start, stop)
        for name, column in zip(clients, absent.T, strict=True)
        for start, stop in np.flatnonzero(np.diff(column, prepend=False, append=False)).reshape(-1, 2).tolist()
    ]


def client_names(clients: int | Sequence[str | int]) -> tuple[str, ...]:
    """Name so many clients, or check the given names."""
    count = clients if isinstance(clients, int | np.integer) else len(clients)
    if not 1 <= count <= MAX_CLIENTS:
        raise InputError(f"A schedule has 1 to {MAX_CLIENTS:,} clients, not {count:,}.")
    names = tuple(map(name_of, range(clients) if isinstance(clients, int | np.integer) else clients))
    if len(set(names)) < len(names):
        raise InputError("Two of the schedule's clients have the same name.")
    return names
