"""A stream that is drawn from concepts, by a schedule."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Ints, bounds_of, rows_of
from driftfed._support.randomness import generator
from driftfed.errors import InputError
from driftfed.scenarios.catalogue import find_recipe
from driftfed.scenarios.changes import Absence
from driftfed.scenarios.composition import realise
from driftfed.scenarios.concept import Concept, sampler_of
from driftfed.scenarios.dataset import Dataset, DatasetSampler
from driftfed.scenarios.drift import Drift
from driftfed.scenarios.interpolation import concept_lookup, interpolate
from driftfed.scenarios.schedule import Schedule, timetable_of
from driftfed.scenarios.selection import Samples
from driftfed.scenarios.timetable import ABSENT, ScheduledStep
from driftfed.streams.schema import Schema
from driftfed.streams.steps import Step
from driftfed.streams.stream import Stream
from driftfed.streams.target import Standard, Target

MAX_STEP_VALUES = 500_000_000  # So many numbers in one step take 2 GB.
_NORMAL_QUARTILE_RANGE = 1.349  # the interquartile range of a standard normal distribution


class Scenario(Stream):
    """A scenario is a stream whose truth is known, made of concepts and a schedule.

    Its cells are drawn on demand from each run's seed, and are not scaled. Step 0 is not scored. It keeps its
    ``concepts``, ``schedule`` and ``defaults`` as attributes.

    Parameters
    ----------
    concepts
        All with the same inputs, and the same classes or none.
    schedule
        Which of them applies to each cell.
    samples
        The size of every cell, or of each client's. For `Dataset` concepts it may also be a row for each client, with
        the samples of each class, as they are labelled before any swap. That gives label skew.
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
        samples: int | Sequence[int] | Sequence[Sequence[int]] = 100,
        test_steps: int = 0,
        name: str = "scenario",
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.concepts = tuple(concepts)
        self.schedule = schedule
        self.defaults = defaults or {}
        _check_concepts(self.concepts, schedule)
        features = _feature_names(self.concepts[0])
        self._class_counts = _class_counts(samples, self.concepts, len(schedule.clients))
        sizes = samples if self._class_counts is None else self._class_counts.sum(axis=1)
        self._sizes = _cell_sizes(sizes, len(schedule.clients), len(features))
        if not isinstance(test_steps, int) or not 0 <= test_steps < schedule.steps:
            raise InputError(f"test_steps must be from 0 to {schedule.steps - 1}, not {test_steps!r}.")
        self._last_trained_step = schedule.steps - 1 - test_steps

        timetable = timetable_of(schedule)
        for path in timetable.incremental_paths:
            # If no concept lies between the two, this says so now and not in the middle of a run.
            interpolate(self.concepts[path.source], self.concepts[path.target], 0.5)
        rows_by_step = [int(self._sizes[step.concept != ABSENT].sum()) for step in timetable]
        if not any(rows_by_step[1:]):
            raise InputError("Every client is absent after step 0, so there is nothing to score.")
        self.schema = Schema(
            name=name,
            rows=sum(rows_by_step),
            clients=schedule.clients,
            steps=schedule.steps,
            features=features,
            image=_image_shape(self.concepts[0]),
            classes=self.concepts[0].classes,
            target=None if self.concepts[0].classes else _encoding(self.concepts[0]),
            warm_up=1,
            seeded=True,
            has_truth=True,
            fingerprint=_fingerprint(
                self.concepts, schedule, self._sizes if self._class_counts is None else self._class_counts, test_steps
            ),
        )

    @staticmethod
    def named(name: str, data: str | os.PathLike[str] | None = None) -> Scenario:
        """Return a named scenario, with its paper's settings if it has one. ``driftfed list`` shows the names.

        ``data`` is the folder of data sets, for those that need one. By default, it is that in ``DRIFTFED_DATA``.
        """
        return Scenario(**find_recipe(name, data)._asdict())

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
        without_drift = Schedule(clients, steps, absences=absences)
        concepts, changes = realise(drift, concept, without_drift.clients, steps, seed)
        return Scenario(concepts, Schedule(clients, steps, changes, absences), **options)

    def true_changes(self) -> list[tuple[str, int, int]]:
        return timetable_of(self.schedule).changes_met()

    def truth(self) -> dict[str, list[int]]:
        return dict(zip(self.schedule.clients, self.schedule.matrix().T.tolist(), strict=True))

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        timetable = timetable_of(self.schedule)
        concept_numbered = concept_lookup(self.concepts, timetable)
        for index, scheduled in itertools.islice(enumerate(timetable), start, None):
            present = scheduled.concept != ABSENT
            sizes = self._sizes[present]
            x, y = self._draw_cells(index, scheduled, concept_numbered, seed)
            step = Step(
                index=index,
                x=x,
                y=y,
                clients=tuple(itertools.compress(self.schedule.clients, present.tolist())),
                sizes=sizes,
                scored=np.full(len(sizes), index > 0),
                trained=np.full(len(sizes), index <= self._last_trained_step),
                concepts=scheduled.concept[present],
                stable=scheduled.stable[present],
            )
            yield step if self.schema.target is None else _encoded(step, self.schema.target)

    def _draw_cells(
        self, index: int, scheduled: ScheduledStep, concept_numbered: Callable[[int], Concept], seed: int
    ) -> Samples:
        """Draw the samples of one step's cells, back to back, with one call for each concept."""
        rng = generator(seed, "cells", index)
        present = scheduled.concept != ABSENT
        sizes = self._sizes[present]
        sample_concepts = scheduled.draw_concepts(present, sizes, rng)
        # A sample's position in the stream is counted as if no client were ever absent.
        bounds = bounds_of(self._sizes)
        positions = rows_of(index * bounds[-1] + bounds[:-1][present], sizes)

        is_mixed = present & (scheduled.minority_share > 0)
        numbers = sorted({*scheduled.concept[present].tolist(), *scheduled.minority[is_mixed].tolist()})
        x = np.empty((len(positions), len(self.schema.features)), np.float32)
        y = np.empty(len(positions), np.int32 if self.schema.classes else np.float64)
        for number in numbers:
            rows = np.flatnonzero(sample_concepts == number) if len(numbers) > 1 else slice(None)
            sampler = sampler_of(concept_numbered(number))
            if self._class_counts is not None and isinstance(sampler, DatasetSampler):
                classes, places = _places_by_class(self._class_counts, index, present)
                samples = sampler.deal_by_class(classes[rows], places[rows], seed, rng)
            else:
                samples = _sample_at(concept_numbered(number), positions[rows], seed, rng)
            _check_samples(samples, number, len(self.schema.classes))
            x[rows], y[rows] = samples
        return x, y


def _encoding(concept: Concept) -> Target:
    """Return one standard for all clients: the median of a concept's labels, and their spread by the quartiles."""
    _, labels = sampler_of(concept).reference
    lower, median, upper = np.quantile(labels, [0.25, 0.5, 0.75]).tolist()
    scale = (upper - lower) / _NORMAL_QUARTILE_RANGE or float(labels.std()) or 1.0
    return Target(common=Standard(centre=median, scale=scale))


def _encoded(step: Step, target: Target) -> Step:
    """Return a step of numbers as they were drawn with its targets encoded, and the numbers kept for scoring."""
    cells = (step.clients, step.sizes, step.index)
    return replace(step, y=target.encode(step.y, *cells), measurements=target.measurements(step.y, *cells))


def _sample_at(concept: Concept, positions: Ints, seed: int, rng: np.random.Generator) -> Samples:
    """Draw a sample for each of these positions in the stream, by which a data set avoids repeats."""
    sampler = sampler_of(concept)
    if isinstance(sampler, DatasetSampler) and not sampler.selects:
        return sampler.deal(positions, seed, rng)
    return concept.sample(len(positions), rng)


def _check_samples(samples: Samples, number: int, classes: int) -> None:
    """Check what a concept drew, since it may be a user's and compiled code trusts the classes."""
    x, y = samples
    if not len(y):
        return
    if not classes:
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise InputError(f"Concept {number} must draw finite inputs and labels.")
    elif y.dtype.kind not in "biu" or y.min() < 0 or y.max() >= classes or not np.isfinite(x).all():
        raise InputError(f"Concept {number} must draw finite inputs, and whole classes from 0 to {classes - 1}.")


def _feature_names(concept: Concept) -> tuple[str, ...]:
    return concept.features + tuple(f"noise{number + 1}" for number in range(concept.noise_features))


def _image_shape(concept: Concept) -> tuple[int, int, int] | None:
    """Return the shape of a concept's inputs, if they are all pixels."""
    if isinstance(concept, Dataset) and not concept.noise_features:
        return concept.stream.schema.image
    return None


def _check_concepts(concepts: tuple[Concept, ...], schedule: Schedule) -> None:
    """Check that the schedule has all the concepts that it uses, and that they share their features and classes."""
    if not isinstance(schedule, Schedule):
        raise InputError("A scenario's schedule is a Schedule. For a matrix, use Schedule.from_matrix.")
    if not all(isinstance(concept, Concept) for concept in concepts):
        raise InputError("A scenario's concepts are instances of Concept, such as Hyperplane() or SEA(8).")
    highest = timetable_of(schedule).concept_count - 1
    if highest >= len(concepts):
        raise InputError(f"The schedule uses concept {highest}, counting from 0, but there are only {len(concepts)}.")
    first_features = _feature_names(concepts[0])
    first_classes = concepts[0].classes
    for number, concept in enumerate(concepts[1:], start=1):
        features = _feature_names(concept)
        if features != first_features or concept.classes != first_classes:
            raise InputError(
                f"Concept {number} has other features or classes than concept 0: {len(features)} and "
                f"{len(concept.classes)}, against {len(first_features)} and {len(first_classes)}."
            )


def _class_counts(samples: Any, concepts: Sequence[Concept], clients: int) -> Ints | None:
    """Check the setting ``samples`` and return it, if it gives each client's samples by class."""
    if np.asarray(samples, object).ndim != 2:
        return None
    counts = np.asarray(samples)
    if counts.dtype.kind not in "iu" or counts.shape != (clients, len(concepts[0].classes)) or counts.min() < 0:
        raise InputError("samples by class must be whole numbers, with a row for each client and one for each class.")
    if not all(isinstance(concept, Dataset) and not sampler_of(concept).selects for concept in concepts):
        raise InputError("samples by class are for Dataset concepts that have no class_mix and no focus.")
    return counts.astype(np.int64)


def _places_by_class(counts: Ints, step: int, present: Flags) -> tuple[Ints, Ints]:
    """Return the class of each of a step's samples, and its position among all the stream's samples of that class."""
    starts = step * counts.sum(axis=0) + counts.cumsum(axis=0) - counts
    classes = np.broadcast_to(np.arange(counts.shape[1]), counts.shape)
    sizes = counts[present].ravel()
    return classes[present].ravel().repeat(sizes), rows_of(starts[present].ravel(), sizes)


def _cell_sizes(samples: Any, clients: int, features: int) -> Ints:
    """Check the setting ``samples``, and return the size of each client's cells."""
    given = np.asarray(samples)
    if given.dtype.kind not in "iu" or given.shape not in ((), (clients,)) or given.min() < 1:
        raise InputError(f"samples must be a whole number of 1 or more, or one for each client, not {samples!r}.")
    sizes = np.broadcast_to(given, clients).astype(np.int64)
    if sizes.sum(dtype=float) * features > MAX_STEP_VALUES:
        raise InputError(f"One step would hold more than {MAX_STEP_VALUES:,} numbers. Use fewer samples.")
    return sizes


def _fingerprint(concepts: Sequence[Concept], schedule: Schedule, sizes: Ints, test_steps: int) -> str:
    """Hash all that decides a scenario's samples. Run folders store this, so the hashed text must not change."""
    descriptions = [
        repr(concept) + concept.stream.schema.fingerprint if isinstance(concept, Dataset) else repr(concept)
        for concept in concepts
    ]
    design = (descriptions, schedule.clients, schedule.steps, schedule.changes, schedule.absences)
    text = repr((design, sizes.tolist(), test_steps))
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
