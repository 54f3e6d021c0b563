"""``driftfed server diagnose``: a diagnosis whose clients are the real sites. It changes no model and no score."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from driftfed._support import files
from driftfed._support.arrays import Ints
from driftfed.deploy.replies import log
from driftfed.deploy.secure_sums import FEWEST_SITES
from driftfed.deploy.server.attempts import absent_sites, read_consortium, with_quorum
from driftfed.deploy.server.events import absence
from driftfed.deploy.server.night import Night
from driftfed.deploy.server.private_night import is_private
from driftfed.deploy.server.sites import ALL_SITES, SiteLink, Sites
from driftfed.deploy.settings import ServerSettings
from driftfed.diagnosis.clients.asking import Shapes
from driftfed.diagnosis.clients.basis import Basis
from driftfed.diagnosis.clients.responder import CLIENT, Sums
from driftfed.diagnosis.clients.terms import cell_shapes
from driftfed.diagnosis.examination import Examination, examine
from driftfed.errors import InputError
from driftfed.streams.schema import Schema

_MERGED = "A site's policy forbids summaries or sums by site, so the sites are diagnosed only all together."


class Diagnosed(NamedTuple):
    """What a diagnosis at the sites found."""

    examination: Examination
    left_out: dict[str, str]  # the reason, by site


def diagnose(folder: Path, link: SiteLink, enrolled: list[str]) -> Diagnosed:
    """Diagnose the whole history of the sites that can take part."""
    with files.locked(folder):
        settings = ServerSettings.read(folder)
        if is_private(folder, settings):
            raise InputError(
                "This consortium has a privacy budget, and a diagnosis needs sums without noise. Each site can run "
                "driftfed diagnose on its own data."
            )
        left_out = absent_sites(link, enrolled, settings)
        consortium = read_consortium(folder, enrolled)

        def attempt(sites: Sites) -> Examination:
            schema = Night(consortium.without_nights(), sites, left_out).read_history(consortium)
            notes = [absence(name, reason) for name, reason in left_out.items()]
            return examine(SiteClients(sites, schema.replace(warnings=(*schema.warnings, *notes))))

        examination, _, _ = with_quorum(link, consortium, left_out, attempt)
    return Diagnosed(examination, left_out)


class SiteClients:
    """The sites as a diagnosis's clients. If a policy forbids their sums by site, all together are one client."""

    def __init__(self, sites: Sites, schema: Schema) -> None:
        self._sites = sites
        self._are_merged = not (sites.all_allow("summaries") and sites.all_allow("sums"))
        if self._are_merged:
            log.warning("%s", _MERGED)
            schema = schema.replace(warnings=(*schema.warnings, _MERGED))
        clients = (ALL_SITES,) if self._are_merged else tuple(name for name in schema.clients if name != ALL_SITES)
        self.schema = schema.replace(clients=clients)
        self.can_halve_cells = all(policy.min_rows == 1 for policy in sites.policies.values())

    def can_fit_models(self, cells: Ints) -> bool:
        """Say whether the cells' normal equations would be masked, or else may show a site's own model."""
        names = self._cells_by_site(cells)
        is_anonymous = len(names) >= min(FEWEST_SITES, len(self._sites.names))
        policies = [self._sites.policies[name] for name in names]
        are_answered = all({"gradients", "evaluations"} <= set(policy.requests) for policy in policies)
        return are_answered and (is_anonymous or all("models" in policy.by_site for policy in policies))

    def sums(
        self, question: str, shapes: Shapes, basis: Basis | None = None, cells: Ints | None = None, **arguments: Any
    ) -> Sums:
        by_site = dict.fromkeys(self._sites.names) if cells is None else self._cells_by_site(cells)
        common = {"question": question, "basis": basis._asdict() if basis else None, "arguments": arguments}
        requests = {name: common | {"cells": own} for name, own in by_site.items()}
        results = self._sites.ask("diagnosis_sums", requests, dict.fromkeys(requests, shapes), list(shapes))
        return {name: np.sum([result[name] for result in results.values()], axis=0) for name in shapes}

    def cells(self, basis: Basis) -> Iterator[tuple[int, Ints, Sums]]:
        shapes = cell_shapes(basis, self.schema.steps)
        if self._are_merged:
            results = {ALL_SITES: self._sites.sums("diagnosis_cells", shapes, basis=basis._asdict())}
        else:
            requests = {name: {"basis": basis._asdict()} for name in self.schema.clients}
            results = self._sites.ask("diagnosis_cells", requests, dict.fromkeys(requests, shapes))
        for client, name in enumerate(self.schema.clients):
            steps = np.flatnonzero(results[name]["sizes"].round())
            yield client, steps, {key: results[name][key][steps] for key in shapes}

    def _cells_by_site(self, cells: Ints) -> dict[str, Any]:
        """Return each site's own part of a table of cells, in which it is the only client."""
        if self._are_merged:
            return dict.fromkeys(self._sites.names, cells)
        alone = np.where(np.arange(cells.shape[1]) == CLIENT, 0, cells)
        return {
            self.schema.clients[client]: alone[cells[:, CLIENT] == client]
            for client in np.unique(cells[:, CLIENT]).tolist()
        }
