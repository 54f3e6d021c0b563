"""A stream that is drawn from concepts, by a schedule."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Ints, bounds_of, rows_of
from driftfed._support.randomness import generator
from driftfed.errors import InputError
from driftfed.scenarios.concept import Concept, Samples
from driftfed.scenarios.drift import Drift, realise
from driftfed.scenarios.schedule import ABSENT, Absence, Row, Schedule
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Step
from driftfed.streams.stream import Stream

MAX_STEP_VALUES = 500_000_000  # numbers in one step: 2 GB


class Scenario(Stream):
    """Concepts plus a schedule: a stream whose truth is known.

    Its cells are drawn on demand from each run's seed, and are not scaled. Step 0 is not scored. It keeps its
    ``concepts``, ``schedule`` and ``defaults`` as attributes.

    Parameters
    ----------
    concepts
        All with the same inputs and classes.
    schedule
        Which of them applies to each cell.
    samples
        The size of every cell, or of each client's.
    test_steps
        How many of the last steps are only scored.
    name
        For reports.
    defaults
        Settings that come with it, which those of a comparison override: ``"model"``, a mapping of
        ``"training"`` settings, and the settings of named ``"strategies"``.

    Examples
    --------
    >>> from driftfed.scenarios import Change, Hyperplane
    >>> half_turn = Schedule(clients=10, steps=50, changes=[Change(20, concept=1, clients=range(5))])
    >>> Scenario([Hyperplane(0), Hyperplane(90)], half_turn)
    <Stream 'scenario': 50,000 rows, 10 clients, 50 steps>
    """

    def __init__(
        self,
        concepts: Sequence[Concept],
        schedule: Schedule,
        *,
        samples: int | Sequence[int] = 100,
        test_steps: int = 0,
        name: str = "scenario",
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.concepts, self.schedule, self.defaults = tuple(concepts), schedule, defaults or {}
        features, classes = _shape(self.concepts, schedule)
        sizes = np.asarray(samples)
        if sizes.dtype.kind not in "iu" or sizes.shape not in ((), (len(schedule.clients),)) or sizes.min() < 1:
            raise InputError(f"samples must be a whole number of 1 or more, or one for each client, not {samples!r}.")
        self._sizes = np.broadcast_to(sizes, len(schedule.clients)).astype(np.int64)
        if self._sizes.sum(dtype=float) * len(features) > MAX_STEP_VALUES:
            raise InputError(f"One step would hold more than {MAX_STEP_VALUES:,} numbers. Use fewer samples.")
        if not isinstance(test_steps, int) or not 0 <= test_steps < schedule.steps:
            raise InputError(f"test_steps must be from 0 to {schedule.steps - 1}, not {test_steps!r}.")
        self._last_trained = schedule.steps - 1 - test_steps
        for passage in schedule._passages:
            self.concepts[passage.source]._towards(self.concepts[passage.target], 0.5)  # refuse it now, if at all
        rows = [int(self._sizes[row.concept != ABSENT].sum()) for row in schedule._rows()]
        if not any(rows[1:]):
            raise InputError("Every client is absent after step 0, so there is nothing to score.")
        recipe = (
            [concept._recipe for concept in self.concepts],
            schedule.clients,
            schedule.steps,
            schedule.changes,
            schedule.absences,
        )
        self.schema = Schema(
            name=name,
            rows=sum(rows),
            clients=schedule.clients,
            steps=schedule.steps,
            features=features,
            image=self.concepts[0]._image,
            classes=classes,
            warm_up=1,
            seeded=True,
            has_truth=True,
            fingerprint=hashlib.blake2b(
                repr((recipe, self._sizes.tolist(), test_steps)).encode(), digest_size=16
            ).hexdigest(),
        )

    @staticmethod
    def named(name: str, data: str | os.PathLike[str] | None = None) -> Scenario:
        """A scenario from a paper, with that paper's settings. ``driftfed list`` shows the names.

        ``data`` is the folder of data sets, for those that need one. By default, that in ``DRIFTFED_DATA``.
        """
        from driftfed.scenarios.catalogue import find

        return find(name, data)

    @staticmethod
    def compose(
        concept: Concept,
        drift: Drift,
        *,
        clients: int | Sequence[str | int] = 10,
        steps: int = 200,
        absences: Sequence[Absence] = (),
        seed: int = 0,
        **options: Any,
    ) -> Scenario:
        """Let a concept drift as the ten features say. ``options`` are those of `Scenario`.

        ``seed`` fixes the concepts and the schedule, which all runs share. A run's own seed draws the samples.

        Examples
        --------
        >>> from driftfed.scenarios import Hyperplane
        >>> drift = Drift(severity=0.5, frequency=0.5, recurrence=1, coverage=0.5, start=2)
        >>> Scenario.compose(Hyperplane(), drift, clients=2, steps=8).truth()
        {'0': [0, 0, 0, 0, 0, 0, 0, 0], '1': [0, 0, 1, 1, 0, 0, 1, 1]}
        """
        frame = Schedule(clients, steps, absences=absences)
        concepts, changes = realise(drift, concept, frame.clients, steps, seed)
        return Scenario(concepts, Schedule(clients, steps, changes, absences), **options)

    def true_changes(self) -> list[tuple[str, int, int]]:
        return self.schedule._transitions()

    def truth(self) -> dict[str, list[int]]:
        return dict(zip(self.schedule.clients, self.schedule.matrix().T.tolist(), strict=True))

    def _concept(self, number: int) -> Concept:
        if number < self.schedule._concepts:
            return self.concepts[number]
        source, target, stages, first = next(p for p in reversed(self.schedule._passages) if p.first <= number)
        return self.concepts[source]._towards(self.concepts[target], (number - first + 1) / stages)

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        concept = lru_cache(maxsize=len(self.concepts) + len(self._sizes))(self._concept)
        starts = bounds_of(self._sizes)
        for index, row in itertools.islice(enumerate(self.schedule._rows()), start, None):
            present = row.concept != ABSENT
            sizes, rng = self._sizes[present], generator(seed, "cells", index)
            sources = sources_of(row, present, sizes, rng)
            positions = rows_of(starts[:-1][present] + index * starts[-1], sizes)
            x, y = (np.empty((len(sources), len(self.schema.features)), np.float32), np.empty(len(sources), np.int32))
            numbers = sorted({*row.concept[present].tolist(), *row.other[present & (row.other_share > 0)].tolist()})
            for number in numbers:
                rows = np.flatnonzero(sources == number) if len(numbers) > 1 else slice(None)
                x[rows], y[rows] = self._checked(concept(number)._sample_at(positions[rows], seed, rng), number)
            yield Step(
                index=index,
                x=x,
                y=y,
                clients=tuple(itertools.compress(self.schedule.clients, present.tolist())),
                sizes=sizes,
                scored=np.full(len(sizes), index > 0),
                trained=np.full(len(sizes), index <= self._last_trained),
                concepts=row.concept[present],
                stable=row.stable[present],
            )

    def _checked(self, samples: Samples, number: int) -> Samples:
        """Compiled code trusts the classes, so those of a user's concept are checked here."""
        x, y = samples
        if len(y) and (
            y.dtype.kind not in "biu" or y.min() < 0 or y.max() >= len(self.schema.classes) or not np.isfinite(x).all()
        ):
            raise InputError(
                f"Concept {number} must draw finite inputs, and whole classes from 0 to {len(self.schema.classes) - 1}."
            )
        return samples


def _shape(concepts: tuple[Concept, ...], schedule: Schedule) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The features and the classes that all the concepts share."""
    if not isinstance(schedule, Schedule):
        raise InputError("A scenario's schedule is a Schedule. For a matrix, use Schedule.from_matrix.")
    if not all(isinstance(concept, Concept) for concept in concepts):
        raise InputError("A scenario's concepts are instances of Concept, such as Hyperplane() or SEA(8).")
    if schedule._concepts > len(concepts):
        raise InputError(
            f"The schedule uses concept {schedule._concepts - 1}, counting from 0, but there are only {len(concepts)}."
        )
    shapes = [(c.features + tuple(f"noise{i + 1}" for i in range(c.noise_features)), c.classes) for c in concepts]
    for number, (features, classes) in enumerate(shapes):
        if (features, classes) != shapes[0]:
            raise InputError(
                f"Concept {number} has other features or classes than concept 0: {len(features)} and "
                f"{len(classes)}, against {len(shapes[0][0])} and {len(shapes[0][1])}."
            )
    return shapes[0]


def sources_of(row: Row, present: Flags | Ints, sizes: Ints, rng: np.random.Generator) -> Ints:
    """The concept of each sample of these clients' cells."""
    sources = np.repeat(row.concept[present], sizes)
    if row.other_share.any():
        rarer = rng.random(len(sources)) < np.repeat(row.other_share[present], sizes)
        sources[rarer] = np.repeat(row.other[present], sizes)[rarer]
    return sources
