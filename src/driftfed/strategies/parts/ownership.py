"""Which model each cell belongs to, in clustered strategies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Ints
from driftfed.federation import Cells, Federation
from driftfed.strategies.parts.stored_fields import required

NOBODY = -1

_CELLS_KEY = "cells"
_OWNERS_KEY = "owners"


class Ownership:
    """The owner of every cell that a client holds, whether or not that client can be reached at this step.

    An owner is a whole number that the strategy chooses, or `NOBODY`. All flags and owners here are aligned with
    `Federation.held_cells`. The verbs accept only the cells of reachable clients, which `reachable_cells` and
    `reachable_by_owner` pick out.

    Attributes
    ----------
    held
        The cells in all clients' memories.
    owners
        The owner of each.
    is_new
        Whether each is among `Federation.new_cells`. These start with no owner.
    """

    def __init__(self, federation: Federation, noted_ids: Ints, noted_owners: Ints, serving: Ints) -> None:
        """Look up the noted owners by the cells' ids.

        A cell that arrived while its site was away is never among the new cells, so no strategy decides on it. It
        goes to the owner that ``serving`` gives for its client.
        """
        self.held = federation.held_cells
        self._is_reachable: Flags = federation.reachable[self.held.client]
        self.is_new: Flags = self._is_reachable & (self.held.step == federation.step)

        self.owners: Ints = np.full(len(self.held), NOBODY)
        _, in_held, in_noted = np.intersect1d(self.held.id, noted_ids, assume_unique=True, return_indices=True)
        self.owners[in_held] = noted_owners[in_noted]

        # Ids rise with the step, and all cells of the last noted step were noted.
        is_missed = (self.held.id > noted_ids.max(initial=-1)) & ~self.is_new
        self.owners[is_missed] = serving[self.held.client[is_missed]]

    @classmethod
    def initial(cls, federation: Federation, serving: Ints) -> "Ownership":
        """Return the ownership at a strategy's first step."""
        nothing = np.zeros(0, np.int64)
        return cls(federation, nothing, nothing, serving)

    @classmethod
    def restore(
        cls, federation: Federation, serving: Ints, notes: Mapping[str, Any], place: str = "notes"
    ) -> "Ownership":
        """Return the ownership that `to_notes` noted at the strategy's last step, for the cells held today."""
        return cls(federation, required(notes, _CELLS_KEY, place), required(notes, _OWNERS_KEY, place), serving)

    def to_notes(self, kept: Flags | slice = slice(None)) -> dict[str, Any]:
        """Return the ids and owners of these cells, which must include all of this step that have an owner."""
        return {_CELLS_KEY: self.held.id[kept], _OWNERS_KEY: self.owners[kept]}

    def of_clients(self, clients: Ints) -> Flags:
        """Return whether each cell is held by one of these clients."""
        return np.isin(self.held.client, clients)

    def reachable_cells(self, chosen: Flags) -> Cells:
        """Return those of the chosen cells that the verbs accept."""
        return self.held[chosen & self._is_reachable]

    def reachable_by_owner(self, chosen: Flags) -> dict[int, Cells]:
        """Return those of the chosen cells that the verbs accept, for each owner that has any."""
        usable = chosen & self._is_reachable
        return self.held[usable].grouped(self.owners[usable])
