"""Times with and without zones: what the wall clock showed, and how far it was from UTC."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

import polars as pl

from driftfed._support.zones import find_zone

SECOND = 1_000_000  # in microseconds, as all times are
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
# The times that Python can show in every zone
_EARLIEST = (datetime.min - _EPOCH) // _MICROSECOND + DAY
_LATEST = (datetime.max - _EPOCH) // _MICROSECOND - DAY
_QUARTER_HOUR = 15 * MINUTE  # clocks change only on one, so a zone is asked once for each
# The hours from UTC of abbreviations that have one meaning in practice. CST, IST and AST have several.
_ABBREVIATIONS = {
    **{"HST": -10, "AKST": -9, "AKDT": -8, "PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5},
    **{"EDT": -4, "ADT": -3, "NST": -3.5, "NDT": -2.5, "BRT": -3, "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0},
    **{"WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "WAT": 1},
    **{"CAT": 2, "SAST": 2, "EAT": 3, "PKT": 5, "WIB": 7, "HKT": 8, "SGT": 8, "AWST": 8, "JST": 9, "KST": 9},
    **{"ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_WINTER_OF = {"CST": "CDT", "AST": "ADT"}  # beside its summer time, such an abbreviation has one meaning


class Times(NamedTuple):
    """A column of times, in microseconds."""

    wall: pl.Series  # what the clock showed, counted from 1970; null where the time is missing
    offset: pl.Series  # how far that clock was ahead of UTC; null where no zone is given

    @staticmethod
    def without_zone(wall: pl.Series) -> "Times":
        """Return times that give no zone."""
        return Times(wall, wall.clear(len(wall)))

    @property
    def moments(self) -> pl.Series:
        """The times in UTC. Those with no zone stay as they are."""
        return self.wall - self.offset.fill_null(0)


def as_datetime(microseconds: int) -> datetime:
    """Return the time that lies so long after the start of 1970."""
    return _EPOCH + microseconds * _MICROSECOND


def as_microseconds(time: datetime) -> int:
    """Return how long after the start of 1970 a clock shows this time, whatever its zone."""
    return (time.replace(tzinfo=None) - _EPOCH) // _MICROSECOND


def offset_of(time: datetime) -> int | None:
    """Return how far a time's zone is ahead of UTC, or None if it has no zone."""
    offset = time.utcoffset()
    return None if offset is None else offset // _MICROSECOND


def local_time(moment: int, zone: tzinfo) -> datetime:
    """Return the time in a zone at this moment of UTC."""
    return as_datetime(min(max(moment, _EARLIEST), _LATEST)).replace(tzinfo=UTC).astimezone(zone)


def _offsets(times: pl.Series, zone: tzinfo, in_utc: bool) -> pl.Series:
    """Return the zone's offset at each time. A local time that comes twice is taken for the earlier."""
    quarters = (times - times % _QUARTER_HOUR).clip(_EARLIEST, _LATEST)
    distinct = quarters.drop_nulls().unique()
    offsets = [
        offset_of(local_time(time, zone) if in_utc else as_datetime(time).replace(tzinfo=zone)) for time in distinct
    ]
    return quarters.replace_strict(distinct, pl.Series(offsets, dtype=pl.Int64), default=None, return_dtype=pl.Int64)


def converted(times: Times, zone: tzinfo) -> Times:
    """Convert the times that give a zone to this one. The others are local already."""
    moments = times.wall - times.offset
    offset = _offsets(moments, zone, in_utc=True)
    return Times((moments + offset).fill_null(times.wall), offset)


def placed(times: Times, zone: tzinfo) -> Times:
    """Give this zone's offset to the times that have none."""
    if times.offset.null_count() == times.wall.null_count():
        return times
    return Times(times.wall, times.offset.fill_null(_offsets(times.wall, zone, in_utc=False)))


def of_column(column: pl.Series) -> Times:
    """Return the times in a column of dates or of datetimes."""
    if not isinstance(column.dtype, pl.Datetime) or column.dtype.time_zone is None:
        return Times.without_zone(column.dt.epoch("us"))
    wall = column.dt.replace_time_zone(None).dt.epoch("us")
    return Times(wall, wall - column.dt.epoch("us"))


def _abbreviated(abbreviation: str, wall: datetime, zone: tzinfo) -> int | None:
    """Return the offset that an abbreviation has in a zone, at this time or else in that winter or summer."""
    for time in (wall, wall.replace(fold=1), datetime(wall.year, 1, 1), datetime(wall.year, 7, 1)):
        local = time.replace(tzinfo=zone)
        if (local.tzname() or "").upper() == abbreviation:
            return offset_of(local)
    return None


def offsets_named(wall: pl.Series, names: pl.Series, zone: tzinfo | None) -> pl.Series:
    """Return each time's offset by the abbreviation or the IANA name beside it, or null where that leaves it open.

    An abbreviation that ``zone`` uses has the meaning that it has there.
    """
    present = {name.upper() for name in names.drop_nulls().unique()}
    hours = _ABBREVIATIONS | {
        winter: _ABBREVIATIONS[summer] - 1 for winter, summer in _WINTER_OF.items() if summer in present
    }

    def offset(time: int, name: str) -> int | None:
        if "/" in name:
            named = find_zone(name)
            return offset_of(as_datetime(time).replace(tzinfo=named)) if named else None
        in_zone = _abbreviated(name.upper(), as_datetime(time), zone) if zone else None
        if in_zone is None and name.upper() in hours:
            return round(hours[name.upper()] * HOUR)
        return in_zone

    pairs = pl.DataFrame({"time": (wall - wall % _QUARTER_HOUR).clip(_EARLIEST, _LATEST), "name": names})
    distinct = pairs.drop_nulls().unique()
    distinct = distinct.with_columns(offset=pl.Series([offset(*pair) for pair in distinct.rows()], dtype=pl.Int64))
    return pairs.join(distinct, ["time", "name"], how="left", maintain_order="left")["offset"]
