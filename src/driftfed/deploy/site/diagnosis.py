"""A site's part in a diagnosis. It reads its whole history as on a first night, and keeps no store of that."""

from collections.abc import Collection
from typing import Any

import numpy as np

from driftfed._support.arrays import Ints
from driftfed.deploy.site.night import READING_VERBS, SiteNight, SiteSetup
from driftfed.deploy.site.offers import AllBlocks
from driftfed.deploy.site.refusal import RefusalError
from driftfed.deploy.site.store import SiteStore
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.responder import HALF, WHOLE, ClientResponder, Sums
from driftfed.diagnosis.clients.terms import cell_shapes


class SiteDiagnosis(SiteNight):
    """``store`` is that of the last night, and only says which of the rows the nights have used."""

    verbs: Collection[str] = (*READING_VERBS, "diagnosis_sums", "diagnosis_cells")

    def __init__(
        self, setup: SiteSetup, token: str, last_night: str | None, store: SiteStore, table: dict[str, Any]
    ) -> None:
        open_step = store.append_state["open_step"] if store.append_state else 0
        super().__init__(setup, token, None, SiteStore(), table, AllBlocks(setup.kit, last_night, open_step))

    def settle(self, schema: str, open_step: int, kept_from: int | None) -> list[dict[str, Any]]:
        cells = super().settle(schema, open_step, kept_from)
        self._responder = ClientResponder(self.stream)
        return cells

    def fewest_rows(self, verb: str, arguments: dict[str, Any]) -> int | None:
        if verb in READING_VERBS:
            return None
        return min((int(samples.sizes.min()) for samples in self._responder.samples.values()), default=None)

    def diagnosis_sums(
        self, question: str, basis: dict[str, Any] | None, cells: Ints | None, arguments: dict[str, Any]
    ) -> Sums:
        """Answer one of a diagnosis's questions."""
        if cells is not None and self.policy.min_rows > 1 and (cells[:, HALF] != WHOLE).any():
            raise RefusalError(
                "its policy forbids replies about part of a cell", "The server has asked for half a cell."
            )
        return self._responder.sums(question, Basis(**basis) if basis else None, cells, **arguments)

    def diagnosis_cells(self, basis: dict[str, Any]) -> Sums:
        """Return the sums of the terms at every step. They are 0 where the site has no cell."""
        shared = Basis(**basis)
        by_step: Sums = {name: np.zeros(shape) for name, shape in cell_shapes(shared, self.stream.schema.steps).items()}
        for _, steps, sums in self._responder.cells(shared):
            for name, values in sums.items():
                by_step[name][steps] = values
        return by_step
