"""The names that have occurred in a column, each with the step from which it is known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from driftfed._support.names import natural_order
from driftfed._support.stored import Stored
from driftfed.streams.parsing.spellings import group_spellings
from driftfed.streams.transforms.base import Period, rows_in


class Arrival(NamedTuple):
    """A name, and the step from which it is known."""

    name: str
    since: int


class Vocabulary(Stored):
    """Some names in natural order. ``since`` has the step of each."""

    names: tuple[str, ...] = ()
    since: tuple[int, ...] = ()

    def extended(self, arrivals: Sequence[Arrival]) -> "Vocabulary":
        """Return the vocabulary with some more names."""
        since = dict(zip(self.names, self.since, strict=True)) | dict(arrivals)
        names = tuple(natural_order(since)) if arrivals else self.names
        return Vocabulary(names=names, since=tuple(since[name] for name in names))

    def before(self, step: int) -> "Vocabulary":
        """Return the vocabulary as it was before this step."""
        kept = [Arrival(*entry) for entry in zip(self.names, self.since, strict=True) if entry[1] < step]
        return Vocabulary(names=tuple(entry.name for entry in kept), since=tuple(entry.since for entry in kept))

    def request(self, period: Period, limit: int) -> dict[str, Any]:
        """Return the request for the names that are new in a period. A site sends only the first so many."""
        return {"start": period.start, "stop": period.stop, "known": self.names, "limit": limit}


def first_occurrences(rows: pl.DataFrame, field: str, request: dict[str, Any]) -> list[tuple[str, int]]:
    """Answer a `Vocabulary.request` with each new name and its first step, in that order."""
    named = rows_in(rows, request["start"], request["stop"]).select("step", name=pl.col(field).cast(pl.String))
    firsts = named.drop_nulls().group_by("name").agg(pl.col("step").min())
    new = firsts.filter(~pl.col("name").is_in(list(request["known"])))
    return new.sort("step", "name").head(request["limit"]).rows()


def arrivals(answers: Sequence[list[tuple[str, int]]], period: Period, as_written: bool) -> list[Arrival]:
    """Return the new names at all sites in order of arrival. Of two spellings of a name, the earlier site's stands."""
    first_steps: dict[str, int] = {}
    for name, step in (entry for answer in answers for entry in answer):
        first_steps[name] = min(step, first_steps.get(name, step))
    if len(answers) > 1:
        groups = group_spellings(list(first_steps), as_written)
        first_steps = {group[0]: min(first_steps.get(name, period.stop) for name in group) for group in groups}
    in_order = sorted(first_steps, key=lambda name: (first_steps[name], name))
    return [Arrival(name, period.known_from(first_steps[name])) for name in in_order]
