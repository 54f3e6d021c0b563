"""The two things that a schedule lists: changes of concept, and absences."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from driftfed._support.validated import Count, Validated
from driftfed.errors import InputError

Speed = Literal["abrupt", "gradual", "incremental"]
Index = Annotated[int, Field(ge=0, le=2**31 - 1)]


@dataclass(frozen=True)
class Change(Validated):
    """Some clients go over to another concept.

    Parameters
    ----------
    step
        Where it begins. At step 0 it sets the concept that the clients start with.
    concept
        The position of the new concept in the scenario's list.
    clients
        Their names. By default, all.
    speed
        ``"gradual"`` draws a growing share of samples from the new concept. ``"incremental"`` passes through
        concepts in between.
    duration
        For those two, the steps until only the new concept is left.
    stages
        The number of jumps in which it gets there. By default, one at every step.
    """

    step: Index
    concept: Index
    clients: tuple[str | int, ...] | None = None
    speed: Speed = "abrupt"
    duration: Index = 0
    stages: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_speed(self.speed, self.duration, self.stages)


def check_speed(speed: Speed, duration: int, stages: int | None = None) -> None:
    """Refuse a duration or a number of stages that does not go with the speed."""
    if speed == "abrupt":
        if duration or stages:
            raise InputError("An abrupt change has no duration or stages. Set speed to 'gradual' or 'incremental'.")
    elif not 2 <= (stages or duration) <= duration:
        raise InputError(f"A change that is {speed} needs a duration of 2 steps or more, and 2 to that many stages.")


@dataclass(frozen=True)
class Absence(Validated):
    """Some clients get no samples from step ``start`` up to, but not including, ``stop`` (by default, ever)."""

    clients: tuple[str | int, ...]
    start: Index = 0
    stop: Index | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stop is not None and self.stop <= self.start:
            raise InputError(f"An absence must stop after it starts, not run from {self.start} to {self.stop}.")
