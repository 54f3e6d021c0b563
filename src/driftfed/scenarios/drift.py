"""Drift, as its ten features describe it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from driftfed._support.validated import Count, Share, Validated
from driftfed.errors import InputError
from driftfed.scenarios.changes import Speed, check_speed
from driftfed.scenarios.moves import TOLERANCE, Form

PositiveShare = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class Drift(Validated):
    """A drift says how concepts change over time and across clients. `Scenario.compose` turns it into a stream.

    Parameters
    ----------
    form
        ``"real"`` moves the boundary, ``"virtual"`` the inputs and ``"prior"`` the class mix.
    speed, duration
        ``"abrupt"``; or ``"gradual"`` or ``"incremental"``, over so many steps.
    severity
        Of each change: the share of inputs whose class changes or, for the other two forms, the total
        variation distance.
    recurrence
        The share of a client's changes, its first aside, that return to the concept before. The others lead
        to concepts that it has not met.
    frequency
        A client's changes per step, from ``start`` on. By default it changes once.
    predictability
        One minus the coefficient of variation of the intervals between changes: 1 is clockwork.
    coverage
        The share of clients that drift. They are the last ones.
    synchronism
        At 1 they change together. At 0 their changes are spread evenly over the time until the next one.
    direction
        At 1 they all move the same way, and at 0 half of them move the opposite way.
    correlation
        The mean cosine between two clients' moves, their direction aside: at 1 they lie on one line, and at
        0 they have nothing in common.
    start
        The step of the first change. By default, a fifth of the way through.

    References
    ----------
    Yang, Chen, Zhang, Wang and Yang, "An Impact Study of Concept Drift in Federated Learning", ICDM 2023.
    """

    form: Form = "real"
    speed: Speed = "abrupt"
    duration: Count | None = None
    severity: Annotated[float, Field(ge=2 * TOLERANCE, le=1)] = 0.3
    recurrence: Share = 0.0
    frequency: PositiveShare | None = None
    predictability: Share = 1.0
    coverage: PositiveShare = 1.0
    synchronism: Share = 1.0
    direction: Share = 1.0
    correlation: Share = 1.0
    start: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_speed(self.speed, self.duration or 0)
        if self.frequency is None and (self.recurrence or self.predictability < 1):
            raise InputError("A single change has no recurrence or predictability. Set a frequency.")
        if self.frequency and 1 / self.frequency < (self.duration or 1):
            raise InputError(
                f"Changes that last {self.duration} steps cannot come every {1 / self.frequency:g}. "
                "Lower the frequency or the duration."
            )
        if self.direction < 1 and not self.correlation:
            raise InputError("With a correlation of 0 the clients share no line, so none can move the opposite way.")
