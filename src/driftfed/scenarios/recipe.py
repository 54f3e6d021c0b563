"""What a named scenario is made of, as plain data that `Scenario` is built from."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from driftfed.scenarios.concept import Concept
from driftfed.scenarios.schedule import Schedule


class ScenarioRecipe(NamedTuple):
    """A recipe holds the arguments of `Scenario`, under the same names."""

    concepts: Sequence[Concept]
    schedule: Schedule
    samples: int | Sequence[Sequence[int]]
    test_steps: int
    name: str
    defaults: Mapping[str, Any]
