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
class Options:
    """How a study is to be run."""

    quick: bool = False
    full: bool = False
    seeds: int | None = None
    data: Folder = None
    device: str | None = None

    def size(self, quick: Value, usual: Value, full: Value | None = None) -> Value:
        """The one of these that was asked for. Where the usual setting is the paper's, there is no other."""
        return quick if self.quick else full if self.full and full is not None else usual

    def count_seeds(self, quick: int, usual: int, full: int | None = None) -> int:
        """As `size`, unless the user gave a number."""
        return self.size(quick, usual, full) if self.seeds is None else self.seeds


class Row(NamedTuple):
    """A measured figure, beside the paper's if it gives one. Shares run from 0 to 1."""

    name: str
    published: float | None
    measured: float


class Claim(NamedTuple):
    """A statement, whether the runs bear it out, and the figures that decide that."""

    claim: str
    holds: bool | np.bool_
    evidence: str


@dataclass(frozen=True)
class Section:
    """The findings on one topic."""

    title: str
    text: str
    claims: Sequence[Claim] = ()
    rows: Sequence[Row] = ()
    tables: Mapping[str, TextTable] = field(default_factory=dict)
    drawings: Sequence[Drawing] = ()


class Part(NamedTuple):
    """Comparisons that run together, each under the name of its folder, and what is made of them."""

    plans: Callable[[Options], Mapping[str, Plan]]
    findings: Callable[[Outcomes, Options], Iterable[Section]]


class Study(NamedTuple):
    """One paper's parts, by the names that ``--only`` takes."""

    title: str
    paper: str
    parts: Mapping[str, Part]
