"""Scenarios by name."""

from collections.abc import Callable
from typing import NamedTuple

from driftfed.errors import unknown
from driftfed.scenarios import feddrift
from driftfed.scenarios.scenario import Scenario


class Entry(NamedTuple):
    """How to build a named scenario, and a line about it."""

    build: Callable[[], Scenario]
    summary: str


CATALOGUE = {
    build.__name__.replace("_", "-"): Entry(build, build.__doc__ or "")
    for build in (feddrift.sine_2, feddrift.circle_2, feddrift.sea_2, feddrift.sea_4)
}


def find(name: str) -> Scenario:
    """Build the scenario of this name."""
    if name.lower() not in CATALOGUE:
        raise unknown("scenario", name, CATALOGUE)
    return CATALOGUE[name.lower()].build()
