"""``driftfed server update``: one night, all or nothing."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from driftfed._support import files
from driftfed._support.user_code import search_in, temporary_search_path
from driftfed.api.saving import save_with_report
from driftfed.deploy.replies import log
from driftfed.deploy.server.attempts import absent_sites, read_consortium, with_quorum
from driftfed.deploy.server.night import Consortium, Night, Prepared
from driftfed.deploy.server.private_night import is_private, private_update
from driftfed.deploy.server.sites import SiteLink, Sites, SitesLostError
from driftfed.deploy.server.state import STATE
from driftfed.deploy.settings import ServerSettings
from driftfed.errors import InputError
from driftfed.monitoring.last_update import with_last_update
from driftfed.store.outcome import Outcome


class Updated(NamedTuple):
    """What an update did."""

    outcome: Outcome
    night: int
    counts: dict[str, dict[str, int]]  # what became of each site's rows; empty if nothing was new
    left_out: dict[str, str]  # the reason, by site
    exchanges: int


@temporary_search_path()
def update(
    folder: Path, link: SiteLink, enrolled: list[str], allow_gap: bool = False, accepted: Collection[str] = ()
) -> Updated:
    """Take in what is new at the sites, score it, train, write the report and deliver the models.

    A site that fails is left out, and the night starts again without it. The night counts, at the server and at the
    sites alike, once the server's folder has been written.
    """
    search_in(folder)
    with files.locked(folder):
        settings = ServerSettings.read(folder)
        left_out = absent_sites(link, enrolled, settings)
        if is_private(folder, settings):
            return Updated(*private_update(folder, settings, link, enrolled, left_out))
        consortium = read_consortium(folder, enrolled, allow_gap, tuple(accepted))
        prepared, sites, lost_exchanges = with_quorum(
            link, consortium, left_out, lambda sites: Night(consortium, sites, left_out).run()
        )
        if prepared is None:
            outcome = _note_absences(folder, consortium, left_out)
            return Updated(outcome, consortium.state.nights, {}, left_out, lost_exchanges + sites.exchanges)
        _commit(folder, prepared, sites)
    return Updated(prepared.outcome, prepared.state.nights, prepared.counts, left_out, lost_exchanges + sites.exchanges)


def _note_absences(folder: Path, consortium: Consortium, left_out: dict[str, str]) -> Outcome:
    """Return the run of a night with nothing new. It is written again only if other sites were left out than before."""
    earlier = consortium.earlier
    assert earlier is not None
    outcome = with_last_update(earlier, earlier, left_out)
    if outcome.manifest != earlier.manifest:
        save_with_report(folder, outcome, private=False)
    return outcome


def _commit(folder: Path, prepared: Prepared, sites: Sites) -> None:
    """Write the server's folder, and tell the sites. One that does not hear of it gets its models next time."""
    save_with_report(folder, prepared.outcome, private=False, others={STATE: prepared.state.as_bytes()})
    try:
        sites.ask_all("commit")
    except SitesLostError as lost:
        for name, reason in lost.reasons.items():
            log.warning("%s has not taken its new models: %s. It gets them with the next update.", name, reason)
    except InputError as error:
        log.warning("The night is saved, but the sites get their models only with the next update. %s", error)
