"""The interface of a transform, and the terms in which one is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, Self, TypeVar

import polars as pl

from driftfed._support.arrays import Ints
from driftfed._support.stored import Stored
from driftfed.streams.parsing.values import Values

Fitted = TypeVar("Fitted")

# A fit sees no rows. It is a generator that yields a request, is sent each site's answer to it, and so on until it
# returns what it has fitted. Requests and answers are plain data. A table that is in one place is a single site.
Fit = Generator[Any, list[Any], Fitted]

Chosen = slice | Ints  # some of the rows
Block = Any  # a float32 matrix with a row for each, which is dense or a SciPy sparse array
Encoder = Callable[[Chosen, int], Block]  # takes some rows, and the step at which they are met


class Period(NamedTuple):
    """The steps on which transforms are fitted: from ``start`` up to ``stop``.

    A fit never looks ahead. What it learns from the warm-up holds from step 0, and anything else from when it is seen.
    """

    start: int
    stop: int
    warm_up: int
    steps_per_request: int = 16  # after the warm-up; where an exchange is slow, it pays to ask about all at once

    def known_from(self, step: int) -> int:
        """Return the step from which something that is first seen at this step is known."""
        return 0 if step < self.warm_up else step


class Feature(NamedTuple):
    """One input of the model."""

    name: str
    since: int = 0  # the step from which it is known


class Transform(Stored, ABC):
    """How one kind of column becomes features. Its fields hold all that has been fitted.

    Its methods take ``rows``, a frame in order of ``step`` that has the parsed columns under the names in `field_of`.
    """

    @abstractmethod
    def summarise(self, rows: pl.DataFrame, request: Any) -> Any:
        """Answer a request of `fit` from one site's rows."""

    @abstractmethod
    def fit(self, period: Period) -> Fit[Self]:
        """Go on fitting over some more steps."""

    @abstractmethod
    def features(self) -> list[Feature]:
        """Return the features that this makes, in the order of its encoder's columns."""

    @abstractmethod
    def encoder(self, rows: pl.DataFrame) -> Encoder:
        """Return the function that applies this transform to any of these rows."""

    @property
    def is_sparse(self) -> bool:
        """Whether it makes so many features, nearly all 0, that the stream is to hold them as a sparse matrix."""
        return False


class ColumnTransform(Transform, ABC):
    """The transform of one column that does not hold numbers."""

    column: str
    since: int | None = None  # the step from which the column is known to hold values; None until it has

    @property
    def needs_time(self) -> bool:
        """Whether its features depend on the rows' ``time`` too."""
        return False

    @abstractmethod
    def read(self, values: Values, column: str) -> pl.Series:
        """Parse the column in a table, in which it may have a slightly different name."""


def field_of(column: str) -> str:
    """Return the name that a parsed column has among the rows. It cannot clash with ``step`` and the like."""
    return f"column:{column}"


def rows_in(rows: pl.DataFrame, start: int, stop: int) -> pl.DataFrame:
    """Return the rows of the steps from ``start`` up to ``stop``."""
    first, last = rows["step"].search_sorted(pl.Series([start, stop], dtype=pl.Int64), side="left")
    return rows[first:last]
