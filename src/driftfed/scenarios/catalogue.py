"""Scenarios by name."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from driftfed.errors import unknown
from driftfed.scenarios import feddrift, impact
from driftfed.scenarios.scenario import Scenario
from driftfed.streams.public import Folder


class ScenarioEntry(NamedTuple):
    """How to build a named scenario, a line about it, and whether it must be given the folder of data sets."""

    build: Callable[..., Scenario]
    summary: str
    needs_data: bool = False


CATALOGUE = {
    build.__name__.replace("_", "-"): ScenarioEntry(build, build.__doc__ or "", "mnist" in build.__name__)
    for build in (
        feddrift.sine_2,
        feddrift.circle_2,
        feddrift.sea_2,
        feddrift.sea_4,
        feddrift.mnist_2,
        feddrift.mnist_4,
    )
} | {
    f"impact-{number}": ScenarioEntry(partial(impact.scenario, number), design.summary)
    for number, design in enumerate(impact.DESIGNS, start=1)
}


def find(name: str, data: Folder = None) -> Scenario:
    """Build the scenario of this name."""
    if (entry := CATALOGUE.get(name.lower())) is None:
        raise unknown("scenario", name, CATALOGUE)
    return entry.build(data) if entry.needs_data else entry.build()
