"""Finding a time zone by its name or its offset."""

import functools
import re
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

_OFFSET = re.compile(r"(?:utc|gmt)?([+-])([01]?\d)(?::?([0-5]\d))?")


@functools.cache
def _iana_names() -> dict[str, str]:
    """Map each name of the IANA time zone database, in lower case, to its proper spelling."""
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def find_zone(name: str) -> tzinfo | None:
    """Return the zone with this IANA name or this offset from UTC, or None if there is none.

    >>> str(find_zone("europe/london")), str(find_zone("+05:30"))
    ('Europe/London', 'UTC+05:30')
    """
    name = name.strip().lower()
    if name in ("utc", "z"):
        return UTC
    if match := _OFFSET.fullmatch(name):
        sign, hours, minutes = match.groups(default="0")
        offset = timedelta(hours=int(hours), minutes=int(minutes))
        return timezone(-offset if sign == "-" else offset)
    proper = _iana_names().get(name.replace(" ", "_"))
    return None if proper is None else ZoneInfo(proper)
