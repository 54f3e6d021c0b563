"""The pool of concepts: who follows which, and the paired tests that move clients and merge concepts."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.federation import Federation
from driftfed.federation.assignment import Key
from driftfed.strategies.auto.books import grown
from driftfed.strategies.auto.stacking import LATEST, MEAN, RECENT, ROLES

SLOTS = 10  # the most concepts that are kept
NOBODY = -1
TRIAL_STEPS = 10  # the tests within which a new concept must prove itself
_LEAST_TESTED = 200  # samples, before a concept may be merged away
_SPAN = 5000  # samples, over which the evidence between two concepts fades


def _z(wins: Floats) -> Floats:
    """McNemar's statistic, from the samples that only the first gets right and those that only the second does."""
    return (wins[..., 0] - wins[..., 1]) / np.sqrt(np.maximum(wins[..., :2].sum(axis=-1), 1))


class Concepts:
    """Each concept lies in a slot, and has a number that is never used again. Its three models are in ``pool``."""

    def __init__(self, notes: dict[str, Any], pool: dict[Key, Floats], federation: Federation, rate: float) -> None:
        self._pool, self._federation, self._rate = pool, federation, rate
        self.number, self.opened = grown(notes, "number", (SLOTS,), NOBODY), notes.get("opened", 0)
        self.age, self.last_used = grown(notes, "age", (SLOTS,), 0), grown(notes, "last_used", (SLOTS,), 0)
        self.trial, self.failed = grown(notes, "trial", (SLOTS,), 0), notes.get("failed", 0)  # tests left, trials lost
        self.commonest, self.steps = notes.get("commonest", 0), notes.get("steps", -1) + 1
        self.slot = grown(notes, "slot", (len(federation.clients),), self.commonest)
        self.duels = grown(notes, "duels", (len(federation.clients), SLOTS, 2))  # each other concept against its own
        self.bouts = grown(notes, "bouts", (SLOTS, SLOTS, 3))  # likewise over a concept's clients, and their samples
        self.cells, self.owners = federation.cells.id, np.full(len(federation.cells), NOBODY)
        if notes:
            _, held, noted = np.intersect1d(self.cells, notes["cells"], assume_unique=True, return_indices=True)
            self.owners[held] = notes["owners"][noted]
        self._present = federation.new_cells.client
        self.owners[-len(self._present) :] = self.slot[self._present]

    def notes(self) -> dict[str, Any]:
        self.commonest = int(np.bincount(self.slot[self._present], self._federation.new_cells.samples).argmax())
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def live(self) -> Ints:
        return np.flatnonzero(self.number != NOBODY)

    @property
    def in_use(self) -> list[int]:
        """The slots of the clients that have a new cell."""
        return np.unique(self.slot[self._present]).tolist()

    def key(self, slot: int, role: int = MEAN) -> Key:
        number = int(self.number[slot])
        return number if role == MEAN else f"{number} {ROLES[role]}"

    def open(self, weights: Floats, clients: Ints, cells: Flags) -> int:
        """Start a concept on trial, with these clients and cells. The one that has been idle longest may make way."""
        if len(self.live) == SLOTS:
            idle = np.setdiff1d(self.live, self.in_use)
            self._close(int(idle[self.last_used[idle].argmin()]), None)
        slot = int(np.argmax(self.number == NOBODY))
        self.number[slot], self.age[slot], self.trial[slot] = self.opened, 0, TRIAL_STEPS * (self.opened > 0)
        self.opened += 1
        self._pool.update({self.key(slot, role): weights for role in (LATEST, MEAN, RECENT)})
        self._move(clients, slot, cells)
        return slot

    def switch(self, wins: Floats) -> None:
        """Move each client whom another concept serves better. ``wins`` is by new cell, slot, and which was right."""
        clients, new = self._present, self._federation.cells.step == self._federation.step
        totals = self.duels[clients] + wins
        self.duels[clients] = totals = totals * (_z(totals) > 0)[..., None]
        better = _z(totals) > -ndtri(self._rate / 2 / (len(self.live) - 1))
        moving, target = better.any(axis=1), np.where(better, wins[..., 0] - wins[..., 1], -np.inf).argmax(axis=1)
        for slot in np.unique(target[moving]).tolist():
            who = moving & (target == slot)
            self._federation.record("switch", clients[who], model=self.number[slot], z=_z(totals)[who, slot].mean())
            self._move(clients[who], slot, new)

    def compare(self, slots: Ints, wins: Floats, samples: Ints) -> None:
        """Add the cells of clients who stay where they are to the evidence between concepts."""
        for slot in np.unique(slots).tolist():
            tested = samples[slots == slot].sum()
            self.bouts[slot] *= np.exp(-tested / _SPAN)
            self.bouts[slot, self.live, :2] += wins[slots == slot][:, self.live].sum(axis=0)
            self.bouts[slot, self.live, 2] += tested

    def merge(self, tested: list[int]) -> None:
        """Give a concept to a larger one that serves its clients no worse, or that it fails to beat in its trial.

        The k-th failed trial's share of the false-alarm rate is 1 / (k (k + 1)), so all together keep within it.
        """
        held = np.bincount(self.owners + 1, self._federation.cells.samples, SLOTS + 1)[1:]
        for slot in sorted(tested, key=lambda slot: held[slot]):
            others = (self.bouts[slot, :, 2] > 0) & (np.arange(SLOTS) != slot)
            if self.number[slot] == NOBODY or not others.any():
                continue
            lead, enough = -_z(self.bouts[slot]), self.bouts[slot, :, 2] >= _LEAST_TESTED
            overdue = 0 < self.trial[slot] <= TRIAL_STEPS // 2  # small cells would take long to be enough
            able = others & (enough | overdue) & (lead < 1) & ((held >= held[slot]) | (self.trial[slot] > 0))
            proof = -ndtri(self._rate / ((self.failed + 1) * (self.failed + 2) * TRIAL_STEPS))
            if self.trial[slot] and lead[others].min() > proof:
                self.trial[slot] = 0
                self._record("confirm", slot, model=self.number[slot], z=lead[others].min())
            elif able.any() or (self.trial[slot] == 1 and enough.any()):
                heir = int(np.where(able if able.any() else others, lead, np.inf).argmin())
                self._record("merge", slot, model=self.number[heir], merged=self.number[slot], z=lead[heir])
                self.failed, held[heir] = self.failed + int(self.trial[slot] > 0), held[heir] + held[slot]
                self._close(slot, heir)
            elif self.trial[slot] > 1:
                self.trial[slot] -= 1

    def _record(self, kind: str, slot: int, **evidence: Any) -> None:
        self._federation.record(kind, np.flatnonzero(self.slot == slot), **evidence)

    def _move(self, clients: Ints, slot: int, cells: Flags) -> None:
        self.owners[cells & np.isin(self._federation.cells.client, clients)] = slot
        self.slot[clients], self.duels[clients] = slot, 0

    def _close(self, slot: int, heir: int | None) -> None:
        self.owners[self.owners == slot] = NOBODY if heir is None else heir
        self.slot[self.slot == slot] = self.in_use[0] if heir is None else heir
        self.duels[:, slot] = self.bouts[slot] = self.bouts[:, slot] = 0
        for role in (LATEST, MEAN, RECENT):
            del self._pool[self.key(slot, role)]
        self.number[slot] = NOBODY
