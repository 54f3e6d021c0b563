"""The budget of differential privacy. ``docs/differential-privacy.md`` explains it."""

from typing import Annotated, ClassVar

from pydantic import Field

from driftfed.errors import InputError
from driftfed.options.declaration import Option, Options


class Budget(Options):
    """The most that all of a site's replies together may tell of one row."""

    noun: ClassVar[str] = "privacy setting"

    epsilon: Annotated[
        float,
        Field(ge=0.01, le=1000),
        Option("Make the sums that leave a site differentially private for each row, with this budget.", "X", float),
    ]
    delta: Annotated[
        float,
        Field(ge=1e-12, le=0.01),
        Option("The probability that the guarantee of --epsilon may fail.", "X", float),
    ] = 1e-6


def budget_of(epsilon: float | None, delta: float | None) -> Budget | None:
    """Return the budget that was given, or None if there is none."""
    if epsilon is None:
        if delta is not None:
            raise InputError("--delta is part of a privacy budget, so it needs --epsilon.")
        return None
    return Budget.checked({"epsilon": epsilon} if delta is None else {"epsilon": epsilon, "delta": delta})
