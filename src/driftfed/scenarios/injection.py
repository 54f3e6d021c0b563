"""Drift injected into a real stream, whose samples stay with their own clients and steps."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from driftfed._support.arrays import bounds_of
from driftfed._support.randomness import generator
from driftfed.errors import InputError
from driftfed.scenarios.concept import Concept
from driftfed.scenarios.dataset import Dataset
from driftfed.scenarios.drift import Drift, realise
from driftfed.scenarios.scenario import Scenario, sources_of
from driftfed.scenarios.schedule import Change, Schedule, absences_in
from driftfed.streams import Stream
from driftfed.streams.steps import Step


class _Injected(Scenario):
    def __init__(self, stream: Stream, concepts: Sequence[Concept], changes: Sequence[Change], seed: int) -> None:
        self._stream, self._seed, original = stream, seed, stream.schema
        self._positions = {name: position for position, name in enumerate(original.clients)}
        absent = np.ones((original.steps, len(original.clients)), np.bool_)
        for step in stream.iter_steps(0):
            absent[step.index, [self._positions[name] for name in step.clients]] = False
        schedule = Schedule(original.clients, original.steps, changes, absences_in(absent, original.clients))
        super().__init__(concepts, schedule, samples=1, defaults=stream.defaults)
        self.schema = original.model_copy(
            update={
                "rows": sum(len(step.y) for step in self.iter_steps(0)) + original.unlabelled + original.unplaced,
                "features": self.schema.features,
                "fingerprint": f"{self.schema.fingerprint}-{seed}",
                "has_truth": True,
                "seeded": False,
            }
        )

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        concept = lru_cache(maxsize=len(self.concepts) + len(self._sizes))(self._concept)
        rows = itertools.islice(self.schedule._rows(), start, None)
        for step, row in zip(self._stream.iter_steps(0, start), rows, strict=True):
            clients = np.array([self._positions[name] for name in step.clients], np.int64)
            rng = generator(self._seed, "injection", step.index)
            sources, bounds = sources_of(row, clients, step.sizes, rng), bounds_of(step.sizes)
            x, y = np.empty((len(step.y), len(self.schema.features)), np.float32), np.empty_like(step.y)
            kept = np.ones(len(y), np.bool_)
            for number in np.unique(sources).tolist():
                own, altered = sources == number, concept(number)
                if altered._selects:
                    kept[own] = rng.random(own.sum()) < altered._chance(step.x[own], step.y[own])
                x[own], y[own] = altered._finish(step.x[own], altered._relabelled(step.x[own], step.y[own]), rng)
            kept[bounds[:-1][np.diff(bounds_of(kept)[bounds]) == 0]] = True  # no cell is emptied
            sizes = np.diff(bounds_of(kept)[bounds])
            yield replace(
                step, x=x[kept], y=y[kept], sizes=sizes, concepts=row.concept[clients], stable=row.stable[clients]
            )


def inject(concepts: Dataset | Sequence[Dataset], drift: Drift | Sequence[Change], *, seed: int = 0) -> Scenario:
    """Alter a real stream where it stands: every sample keeps its client and its step.

    A ``class_mix`` or a ``focus`` is reached by leaving samples out. The truth of the scenario is the injected
    drift alone, not any that the data has of its own.

    Parameters
    ----------
    concepts, drift
        One `Dataset` and a `Drift`; or several of the same stream, and the changes between them.
    seed
        Fixes the injection. A run's seed does not redraw it.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(3000, 2))
    >>> stream = Stream.from_arrays(x, x[:, 0] > 0, clients=3, step=600, warm_up=1)
    >>> inject([Dataset(stream), Dataset(stream, shift=2)], [Change(3, concept=1, clients=[2])]).truth()["2"]
    [0, 0, 0, 1, 1]
    """
    given = list(concepts) if isinstance(concepts, Sequence) else [concepts]
    if not given or not all(isinstance(concept, Dataset) and concept.stream is given[0].stream for concept in given):
        raise InputError("Drift is injected through concepts of the form Dataset(stream, ...), all of one stream.")
    stream = given[0].stream
    if not isinstance(drift, Drift):
        return _Injected(stream, given, drift, seed)
    if len(given) > 1:
        raise InputError("A Drift makes its own concepts, so give only the one that it starts from.")
    return _Injected(stream, *realise(drift, given[0], stream.schema.clients, stream.schema.steps, seed), seed)
