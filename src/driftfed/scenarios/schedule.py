"""A schedule says which concept applies to each client at each step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from driftfed._support.arrays import Flags, Ints
from driftfed._support.limits import MAX_CELLS, MAX_CLIENTS, MAX_STEPS
from driftfed._support.names import name_of
from driftfed.errors import InputError
from driftfed.scenarios.changes import Absence, Change
from driftfed.scenarios.timetable import ABSENT, Timetable


class Schedule:
    """A schedule lists changes and absences. Every client starts with concept 0.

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
        self.clients = _client_names(clients)
        if not isinstance(steps, int | np.integer) or not 2 <= steps <= MAX_STEPS:
            raise InputError(f"A schedule has 2 to {MAX_STEPS:,} steps, not {steps!r}.")
        self.steps = int(steps)
        cells = self.steps * len(self.clients)
        if cells > MAX_CELLS:
            raise InputError(f"These steps and clients make {cells:,} cells; the limit is {MAX_CELLS:,}.")
        self.changes = tuple(changes)
        self.absences = tuple(absences)
        are_changes = all(isinstance(change, Change) for change in self.changes)
        are_absences = all(isinstance(absence, Absence) for absence in self.absences)
        if not are_changes or not are_absences:
            raise InputError("A schedule takes a list of Change and a list of Absence.")
        self._timetable = Timetable(self.clients, self.steps, self.changes, self.absences)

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
        steps, columns = cells.shape
        names = _client_names(columns if clients is None else clients)
        if len(names) != columns:
            raise InputError(f"The matrix has {columns} columns, but {len(names)} clients are named.")
        return Schedule(names, steps, _changes_in(cells, names), absences_in(cells == ABSENT, names))

    def matrix(self) -> Ints:
        """Return the true concept by step and client, or -1 where a client is absent.

        That of a gradual cell is its commoner one. The concepts that an incremental change passes through
        are numbered after the scenario's own.
        """
        return np.array([step.concept for step in self._timetable])


def timetable_of(schedule: Schedule) -> Timetable:
    """Return a schedule's timetable, which is no part of its public interface."""
    return schedule._timetable


def _changes_in(concepts: Ints, clients: Sequence[str]) -> list[Change]:
    """Return the changes that concepts by step and client show. A client's first concept is set at step 0."""
    changes = []
    for name, column in zip(clients, concepts.T, strict=True):
        present_steps = np.flatnonzero(column != ABSENT)
        changed_steps = present_steps[np.diff(column[present_steps], prepend=0) != 0]
        for step in changed_steps.tolist():
            onset = step if step > present_steps[0] else 0
            changes.append(Change(onset, column[step], (name,)))
    return changes


def absences_in(absent: Flags, clients: Sequence[str]) -> list[Absence]:
    """Return the absences that flags by step and client show."""
    absences = []
    for name, column in zip(clients, absent.T, strict=True):
        edges = np.flatnonzero(np.diff(column, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            absences.append(Absence((name,), start, stop))
    return absences


def _client_names(clients: int | Sequence[str | int]) -> tuple[str, ...]:
    """Name so many clients, or check the given names."""
    count = clients if isinstance(clients, int | np.integer) else len(clients)
    if not 1 <= count <= MAX_CLIENTS:
        raise InputError(f"A schedule has 1 to {MAX_CLIENTS:,} clients, not {count:,}.")
    labels = range(clients) if isinstance(clients, int | np.integer) else clients
    names = tuple(map(name_of, labels))
    if len(set(names)) < len(names):
        raise InputError("Two of the schedule's clients have the same name.")
    return names
