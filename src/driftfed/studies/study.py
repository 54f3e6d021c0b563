"""What a study is: parts, each of which plans some comparisons and reads findings from their outcomes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from driftfed.api.planning import Plan
from driftfed.report.drawing import Drawing
from driftfed.report.tables import TextTable
from driftfed.store.outcome import Outcome
from driftfed.streams.public import Folder

Value = TypeVar("Value")
Settings = dict[str, Any]
Outcomes = Mapping[str, Outcome]


@dataclass(frozen=True)
class StudyOptions:
    """These options say how a study is to be run."""

    quick: bool = False
    full: bool = False
    seeds: int | None = None
    data: Folder = None
    device: str | None = None

    def size(self, quick: Value, usual: Value, full: Value | None = None) -> Value:
        """Return the value for the size that was asked for. ``full`` is left out where the usual one is the paper's."""
        if self.quick:
            return quick
        if self.full and full is not None:
            return full
        return usual

    def count_seeds(self, quick: int, usual: int, full: int | None = None) -> int:
        """Return the number of seeds that the user gave, or else that for the size."""
        return self.size(quick, usual, full) if self.seeds is None else self.seeds


class Measurement(NamedTuple):
    """A measurement is a figure from the runs, beside the paper's if it gives one. Shares run from 0 to 1."""

    name: str
    published: float | None
    measured: float


class Claim(NamedTuple):
    """A claim holds if the runs bear it out, and its evidence gives the figures that decide that."""

    claim: str
    holds: bool | np.bool_
    evidence: str


@dataclass(frozen=True)
class Section:
    """A section holds the findings on one topic."""

    title: str
    text: str
    claims: Sequence[Claim] = ()
    rows: Sequence[Measurement] = ()
    tables: Mapping[str, TextTable] = field(default_factory=dict)
    drawings: Sequence[Drawing] = ()


class StudyPart(NamedTuple):
    """A part plans comparisons that run together, each under its folder's name, and reads findings from them."""

    plans: Callable[[StudyOptions], Mapping[str, Plan]]
    findings: Callable[[Outcomes, StudyOptions], Iterable[Section]]


class Study(NamedTuple):
    """A study holds one paper's parts, by the names that ``--only`` takes."""

    title: str
    paper: str
    parts: Mapping[str, StudyPart]
