"""A running site: bytes in, bytes out. What goes wrong is told in full only to its own log."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from driftfed._support.codec import decode, encode
from driftfed.deploy.messages import release
from driftfed.deploy.replies import log
from driftfed.deploy.settings import SiteSettings
from driftfed.deploy.site import guard
from driftfed.deploy.site.audit import AuditEntry
from driftfed.deploy.site.diagnosis import SiteDiagnosis
from driftfed.deploy.site.masking import Masker
from driftfed.deploy.site.night import SiteNight, SiteSetup
from driftfed.deploy.site.offers import Offers
from driftfed.deploy.site.own_code import OwnCode
from driftfed.deploy.site.private_night import PRIVATE_VERBS, PrivateSite, check_no_budget
from driftfed.deploy.site.publishing import published_night
from driftfed.deploy.site.refusal import RefusalError
from driftfed.deploy.site.site_run import RUN_VERBS
from driftfed.deploy.site.store import SiteStore, keep_only
from driftfed.errors import InputError
from driftfed.options.table import ReadingOptions


class Site:
    """A kit with its data. ``model`` and ``strategies`` name own code, and ``reading`` are `ReadingOptions`."""

    def __init__(
        self,
        kit: Path,
        data: str,
        model: str | None = None,
        strategies: tuple[str, ...] = (),
        device: str | None = None,
        **reading: Any,
    ) -> None:
        ReadingOptions.checked(reading)
        settings = SiteSettings.read(kit)
        own_code = OwnCode(model, tuple(strategies), settings.table.get("text_encoder"), device)
        self._setup = SiteSetup(kit, settings, data, reading, own_code)
        self._night: SiteNight | None = None
        self._private = PrivateSite()

    def answer(self, request: bytes) -> bytes:
        """Return the reply to a request, once that is in the audit log."""
        entry = AuditEntry()
        try:
            reply = encode({"result": self._result(request, entry)})
        except Exception as error:
            self._night = None
            entry = AuditEntry(entry.night, entry.verb, refusal=_reason_for(error))
            reply = encode({"error": entry.refusal})
        if self._night and entry.verb in RUN_VERBS:
            self._night.runs[-1].cost.other_bytes += len(request) + len(reply)
        try:
            entry.write(self._setup.kit, request, reply)
        except InputError as error:
            log.error("%s", error)
            return encode({"error": "it cannot write its audit log"})
        return reply

    def _result(self, request: bytes, entry: AuditEntry) -> Any:
        server_release, token, verb, arguments = decode(request)
        entry.night = str(token)
        entry.verb = str(verb)
        if server_release != release():
            raise RefusalError(
                f"it has driftfed {release()}, and the server {server_release}",
                f"The server has driftfed {server_release}, and this site {release()}. Install the same at both.",
            )
        if verb in PRIVATE_VERBS:
            self._night = None
            return self._private.answer(self._setup, token, verb, arguments, entry)
        if verb in ("begin", "begin_diagnosis"):
            return self._begin(token, is_diagnosis=verb != "begin", **arguments)
        night = self._night
        if night is None or night.token != token:
            message = "The site has missed the start of this night, and waits for the next."
            raise RefusalError("it was restarted", message)
        if verb == "meet":
            return self._masker.meet(arguments["announcements"], self._setup.settings.policy.peers)
        if verb == "unmask":
            return self._masker.personal_seed(arguments["number"])
        if verb not in night.verbs:
            raise RefusalError("it does not know the request", f"{verb!r} is not a request that a site answers.")
        result = self._under_policy(night, verb, arguments, entry)
        if verb == "commit":
            self._night = None
        return result

    def _under_policy(self, night: SiteNight, verb: str, arguments: dict[str, Any], entry: AuditEntry) -> Any:
        """Answer a request if the policy allows it, and mask what the server needs only summed."""
        policy = self._setup.settings.policy
        summed = arguments.pop("summed", {"arrays": (), "masked": ()})
        guard.check_request(policy, verb, arguments)
        result = getattr(night.runs[-1] if verb in RUN_VERBS else night, verb)(**arguments)
        sites = {name: among for among, names in summed["masked"] for name in names}
        entry.by_site = sorted(guard.told_alone(verb, arguments, result, summed["arrays"], sites))
        guard.check_by_site(policy, entry.by_site)
        entry.kinds = sorted(guard.kinds_of(verb, arguments))
        entry.names = guard.names_in(verb, arguments, result)
        entry.rows = night.fewest_rows(verb, arguments)
        guard.check_rows(policy.min_rows, [entry.rows])
        if not sites:
            return result
        entry.masked_among = min(map(len, sites.values()))
        return result | self._masker.masked(summed["number"], {name: result[name] for name in sites}, sites)

    def _begin(
        self, token: str, name: str, last_night: str | None, table: dict[str, Any], is_diagnosis: bool
    ) -> dict[str, Any]:
        """Start a night or a diagnosis from the version of the store that the server has committed."""
        self._night = None
        kit = self._setup.kit
        self._setup = replace(self._setup, settings=SiteSettings.read(kit))  # A changed policy holds from now on.
        check_no_budget(self._setup.settings)
        if name != self._setup.settings.name:
            raise RefusalError(
                "its key is in another site's kit",
                f"The server knows this kit's key as that of {name!r}, and not of {self._setup.settings.name!r}.",
            )
        store = SiteStore.read(kit, last_night) if last_night else None
        log.info("The server has begun %s.", "a diagnosis" if is_diagnosis else "an update")
        if is_diagnosis:
            self._night = SiteDiagnosis(self._setup, token, last_night, store or SiteStore(), table)
        else:
            if store or not last_night:  # Otherwise the server's folder may be an old copy, and nothing is to be lost.
                keep_only(kit, last_night, published_night(kit))
            self._night = SiteNight(
                self._setup, token, last_night, store or SiteStore(), table, Offers(kit, last_night)
            )
        self._masker = Masker(kit, name, token)
        return {
            "has_store": store is not None,
            "has_models": published_night(kit) == last_night,
            "policy": self._setup.settings.policy.model_dump(exclude={"columns", "peers"}),
            "announcement": self._masker.announcement(),
        }


def _reason_for(error: Exception) -> str:
    """Log an error, and return what the server is told of it. That is never its text, which may quote a value."""
    if not isinstance(error, InputError):
        log.error("The site has failed to answer the server.", exc_info=error)
        return "it has failed, and its own log says why"
    log.error("%s", error)
    if isinstance(error, RefusalError):
        return error.reason
    return "its data or its kit has a fault, which its own log and driftfed site check name"
