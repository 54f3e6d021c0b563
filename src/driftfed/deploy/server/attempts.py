"""Working with the sites that are there, and trying again without each that fails."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from driftfed.deploy.replies import log
from driftfed.deploy.server.events import absence
from driftfed.deploy.server.night import Consortium
from driftfed.deploy.server.sites import SiteLink, Sites, SitesLostError
from driftfed.deploy.server.state import ServerState
from driftfed.deploy.settings import ServerSettings
from driftfed.errors import InputError, listing, unknown
from driftfed.store import folder as run_folder
from driftfed.store.claims import stored_manifest

_POLL_SECONDS = 0.5
_Result = TypeVar("_Result")


def read_consortium(
    folder: Path, enrolled: list[str], allow_gap: bool = False, accepted: tuple[str, ...] = ()
) -> Consortium:
    """Return the server's folder as it stands, unless its settings have changed in what the first night settled."""
    settings = ServerSettings.read(folder)
    for name in accepted:
        if name not in enrolled:
            raise unknown("site", name, enrolled)
    earlier = run_folder.load(folder) if stored_manifest(folder) else None
    state = ServerState.read(folder) if earlier else ServerState()
    if changed := [name for name, value in state.settings.items() if settings.of_the_run()[name] != value]:
        raise InputError(
            f"The first night has settled {listing(changed)}, which {settings.file_name} has changed since. Put that "
            "back, or set up a new consortium."
        )
    return Consortium(folder.resolve().name, settings, enrolled, state, earlier, allow_gap, accepted)


def absent_sites(link: SiteLink, enrolled: list[str], settings: ServerSettings) -> dict[str, str]:
    """Return the sites that are not connected, each with that as its reason."""
    left_out: dict[str, str] = {}
    _leave_out(left_out, dict.fromkeys(_unconnected(link, enrolled, settings.wait), "it is not connected"))
    return left_out


def with_quorum(
    link: SiteLink, consortium: Consortium, left_out: dict[str, str], attempt: Callable[[Sites], _Result]
) -> tuple[_Result, Sites, int]:
    """Return the first attempt that no site fails, its sites, and the exchanges that the failed ones took.

    The sites that fail are added to ``left_out``.
    """
    lost_exchanges = 0
    while True:
        sites = _quorate_sites(link, consortium, left_out)
        try:
            return attempt(sites), sites, lost_exchanges
        except SitesLostError as lost:
            _leave_out(left_out, lost.reasons)
            lost_exchanges += sites.exchanges


def _unconnected(link: SiteLink, enrolled: list[str], wait: float) -> list[str]:
    """Wait a little for all sites, and return those that have not come."""
    deadline = time.monotonic() + wait
    while not (connected := link.connected()).issuperset(enrolled) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return [name for name in enrolled if name not in connected]


def _leave_out(left_out: dict[str, str], reasons: dict[str, str]) -> None:
    left_out.update(reasons)
    for name, reason in reasons.items():
        log.warning("%s", absence(name, reason))


def _quorate_sites(link: SiteLink, consortium: Consortium, left_out: dict[str, str]) -> Sites:
    """Return the sites that are left, unless they are too few."""
    names = [name for name in consortium.enrolled if name not in left_out]
    quorum = consortium.settings.quorum or len(consortium.enrolled) // 2 + 1
    if len(names) < quorum:
        absences = [absence(name, reason) for name, reason in left_out.items()][:5]
        shortfall = (
            f"Only {len(names)} of the {len(consortium.enrolled)} sites can take part, and the quorum is {quorum}"
        )
        raise InputError(" ".join([f"{shortfall}, so nothing has changed.", *absences]))
    return Sites(link, names, consortium.manifest.stream.clients if consortium.manifest else ())
