"""Drift injected into a real stream, whose samples stay with their own clients and steps."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from driftfed._support.arrays import Flags, Ints, bounds_of
from driftfed._support.randomness import generator
from driftfed.errors import InputError
from driftfed.scenarios.changes import Change
from driftfed.scenarios.composition import realise
from driftfed.scenarios.concept import Concept, sampler_of
from driftfed.scenarios.dataset import Dataset
from driftfed.scenarios.drift import Drift
from driftfed.scenarios.interpolation import concept_lookup
from driftfed.scenarios.scenario import Scenario
from driftfed.scenarios.schedule import Schedule, absences_in, timetable_of
from driftfed.scenarios.timetable import ScheduledStep
from driftfed.streams import Stream
from driftfed.streams.steps import Step


class _Injected(Scenario):
    """This scenario alters the cells of a real stream, instead of drawing its own."""

    def __init__(self, stream: Stream, concepts: Sequence[Concept], changes: Sequence[Change], seed: int) -> None:
        original = stream.schema
        self._stream = stream
        self._seed = seed
        self._positions = {name: position for position, name in enumerate(original.clients)}
        absent = np.ones((original.steps, len(original.clients)), np.bool_)
        for step in stream.iter_steps(0):
            absent[step.index, self._clients_of(step)] = False
        schedule = Schedule(original.clients, original.steps, changes, absences_in(absent, original.clients))
        super().__init__(concepts, schedule, samples=1, defaults=stream.defaults)
        kept_rows = sum(len(step.y) for step in self.iter_steps(0))
        self.schema = original.model_copy(
            update={
                "rows": kept_rows + original.unlabelled + original.unplaced,
                "features": self.schema.features,
                # A concept may move any class or feature to a step before its own.
                "feature_since": (),
                "class_since": (),
                "fingerprint": f"{self.schema.fingerprint}-{seed}",
                "has_truth": True,
                "seeded": False,
            }
        )

    def _clients_of(self, step: Step) -> Ints:
        return np.array([self._positions[name] for name in step.clients], np.int64)

    def iter_steps(self, seed: int, start: int = 0) -> Iterator[Step]:
        timetable = timetable_of(self.schedule)
        concept_numbered = concept_lookup(self.concepts, timetable)
        scheduled_steps = itertools.islice(timetable, start, None)
        for step, scheduled in zip(self._stream.iter_steps(0, start), scheduled_steps, strict=True):
            yield self._alter(step, scheduled, concept_numbered)

    def _alter(self, step: Step, scheduled: ScheduledStep, concept_numbered: Callable[[int], Concept]) -> Step:
        """Apply to each sample of a step the settings of its concept."""
        rng = generator(self._seed, "injection", step.index)
        clients = self._clients_of(step)
        sample_concepts = scheduled.draw_concepts(clients, step.sizes, rng)
        x = np.empty((len(step.y), len(self.schema.features)), np.float32)
        y = np.empty_like(step.y)
        kept = np.ones(len(y), np.bool_)
        for number in np.unique(sample_concepts).tolist():
            sampler = sampler_of(concept_numbered(number))
            rows = sample_concepts == number
            inputs = step.x[rows]
            labels = step.y[rows]
            if sampler.selects:
                kept[rows] = rng.random(len(labels)) < sampler.keep_probabilities(inputs, labels)
            x[rows], y[rows] = sampler.perturb(inputs, sampler.relabel(inputs, labels), rng)

        # A cell that would be emptied keeps its first sample.
        bounds = bounds_of(step.sizes)
        kept[bounds[:-1][_count_by_cell(kept, bounds) == 0]] = True
        return replace(
            step,
            x=x[kept],
            y=y[kept],
            sizes=_count_by_cell(kept, bounds),
            concepts=scheduled.concept[clients],
            stable=scheduled.stable[clients],
            keys=None,
            corrections=None,  # they would undo the injected drift
        )


def _count_by_cell(flags: Flags, bounds: Ints) -> Ints:
    """Return how many flags are set between each bound and the next."""
    running_count = bounds_of(flags)
    return np.diff(running_count[bounds])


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
    composed, changes = realise(drift, given[0], stream.schema.clients, stream.schema.steps, seed)
    return _Injected(stream, composed, changes, seed)
