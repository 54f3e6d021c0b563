"""Real samples as a concept, into which drift can be injected."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.randomness import generator
from driftfed._support.validated import Amount
from driftfed.errors import InputError, unknown
from driftfed.scenarios.concept import REFERENCE_SAMPLES, ROUNDING, Concept, Sampler, sampler_of
from driftfed.scenarios.selection import Cut, Samples, Vector, length_of, standardised_axis
from driftfed.streams import Stream
from driftfed.streams.matrices import check_dense
from driftfed.tasks.regression.task import only_for_classes

ByFeature = float | tuple[float, ...] | dict[str, float]


class _Population(NamedTuple):
    """These are all of a stream's samples, a random subset for reference, and each feature's moments on that."""

    x: Floats
    y: Ints
    reference: Samples
    means: Floats
    deviations: Floats


_POPULATIONS: WeakKeyDictionary[Stream, _Population] = WeakKeyDictionary()


def _population_of(stream: Stream) -> _Population:
    """Read a stream's samples once, for all its concepts to share."""
    if stream not in _POPULATIONS:
        steps = list(stream.iter_steps(0))
        x = np.concatenate([step.x for step in steps])
        y = np.concatenate([step.y for step in steps])
        rows = generator("reference").permutation(len(y))[:REFERENCE_SAMPLES]
        subset = x[rows]
        _POPULATIONS[stream] = _Population(x, y, (subset, y[rows]), subset.mean(axis=0), subset.std(axis=0))
    return _POPULATIONS[stream]


@dataclass(frozen=True)
class Dataset(Concept):
    """This concept draws any stream's encoded samples, perhaps altered. `Concept` lists the further settings.

    In a `Scenario` they are shuffled and dealt out, and none is used twice until all have been. With a
    ``class_mix`` or a ``focus`` they are drawn with replacement. `inject` leaves them where they are.

    Parameters
    ----------
    stream
        Where the samples come from.
    relabel
        A vector with an entry for each feature. The samples that lie furthest along it, a share equal to its
        length, are given the next class: real drift of any severity.
    shift, scale
        Move the features by so many standard deviations, and stretch them about their means. Each is one
        number, one for each feature, or a mapping from some features' names.
    noise
        Add Gaussian noise of so many standard deviations.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(3000, 2))
    >>> stream = Stream.from_arrays(x, np.where(x[:, 0] > 0, "wet", "dry"), clients=3, step=300)
    >>> x, y = Dataset(stream, swap=[("wet", "dry")]).sample(500, np.random.default_rng(0))
    >>> bool(x[y == 1, 0].mean() < 0)
    True
    """

    stream: Stream
    relabel: tuple[float, ...] | None = field(default=None, kw_only=True)
    shift: ByFeature = field(default=0.0, kw_only=True)
    scale: ByFeature = field(default=1.0, kw_only=True)
    noise: Amount = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stream.schema.target is not None:
            raise only_for_classes("A Dataset, by which drift is injected,")
        check_dense(self.stream.schema, "A Dataset")
        relabel = self.relabel
        if relabel is not None and (len(relabel) != len(self.features) or length_of(relabel) > 1 + ROUNDING):
            raise InputError(f"relabel must be a vector of {len(self.features)} numbers, no longer than 1.")
        object.__setattr__(self, "shift", _for_each_feature("shift", self.shift, self.features, neutral=0.0))
        object.__setattr__(self, "scale", _for_each_feature("scale", self.scale, self.features, neutral=1.0))

    @property
    def features(self) -> tuple[str, ...]:
        return self.stream.schema.features

    @property
    def classes(self) -> tuple[str, ...]:
        return self.stream.schema.classes

    def draw(self, count: int, rng: np.random.Generator) -> Samples:
        population = _population_of(self.stream)
        rows = rng.integers(len(population.y), size=count)
        return population.x[rows], population.y[rows]


def _for_each_feature(setting: str, given: ByFeature, features: tuple[str, ...], neutral: float) -> Vector:
    """Return a setting as one number for each feature. Those that a mapping leaves out get the neutral value."""
    if isinstance(given, dict):
        for feature in given:
            if feature not in features:
                raise unknown("feature", feature, features)
        return tuple(given.get(feature, neutral) for feature in features)
    if not isinstance(given, tuple):
        return (given,) * len(features)
    if len(given) != len(features):
        raise InputError(f"{setting} must be one number, or one for each of the {len(features)} features.")
    return given


class DatasetSampler(Sampler):
    """This sampler selects from a finite set of samples, and applies the settings that only a `Dataset` has."""

    concept: Dataset

    @property
    def _population(self) -> _Population:
        return _population_of(self.concept.stream)

    @cached_property
    def reference(self) -> Samples:
        return self._population.reference

    def deal(self, positions: Ints, seed: int, rng: np.random.Generator) -> Samples:
        """Return the samples at these positions of an endless sequence, in which each epoch is a new shuffle."""
        population = self._population
        epochs, places = np.divmod(positions, len(population.y))
        rows = np.empty_like(places)
        for epoch in np.unique(epochs).tolist():
            in_epoch = epochs == epoch
            rows[in_epoch] = _shuffled_rows(len(population.y), seed, epoch)[places[in_epoch]]
        x = population.x[rows]
        return self.perturb(x, self.relabel(x, population.y[rows]), rng)

    def deal_by_class(self, classes: Ints, positions: Ints, seed: int, rng: np.random.Generator) -> Samples:
        """Do as `deal`, with a sequence for each of the classes that the samples have before any relabelling."""
        population = self._population
        rows = np.empty_like(positions)
        for label in np.unique(classes).tolist():
            members = np.flatnonzero(population.y == label)
            order = generator(seed, "order of class", label).permutation(members)
            rows[classes == label] = order[positions[classes == label] % len(order)]
        x = population.x[rows]
        return self.perturb(x, self.relabel(x, population.y[rows]), rng)

    def perturb(self, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
        """Shift, scale and add noise to the features, before the noise that any concept can have."""
        means = self._population.means
        deviations = self._population.deviations
        shift = np.array(self.concept.shift, np.float32)
        scale = np.array(self.concept.scale, np.float32)
        if shift.any() or (scale != 1).any():
            x = means + (x - means) * scale + deviations * shift
        if self.concept.noise:
            x = x + self.concept.noise * deviations * rng.standard_normal(x.shape, np.float32)
        return super().perturb(x.astype(np.float32), y, rng)

    def _quantile_along(self, vector: Vector | None, share_below: float) -> tuple[Floats, float]:
        """Return the vector's axis, and the position on it below which this share of the samples lies."""
        axis = standardised_axis(vector, self._population.deviations).astype(np.float32)
        if share_below <= ROUNDING:
            return axis, -np.inf
        x, _ = self.reference
        return axis, float(np.quantile(x @ axis, share_below))

    @cached_property
    def _relabelled_half_space(self) -> tuple[Floats, float]:
        return self._quantile_along(self.concept.relabel, 1 - length_of(self.concept.relabel))

    def relabel(self, x: Floats, y: Ints) -> Ints:
        """Swap the classes, and then give the next class to the samples that lie furthest along ``relabel``."""
        labels = super().relabel(x, y)
        if not any(self.concept.relabel or ()):
            return labels
        axis, threshold = self._relabelled_half_space
        return (labels + (x @ axis > threshold)) % len(self.concept.classes)

    @cached_property
    def focus_cut(self) -> Cut:
        """Return one cut for all classes. Real classes overlap, so no other leaves P(y|x) as it is."""
        axis, threshold = self._quantile_along(self.concept.focus, length_of(self.concept.focus))
        return Cut(axis, np.full(len(self.concept.classes), threshold))

    @cached_property
    def _cumulative_weights(self) -> Floats:
        return np.cumsum(self.importance_weights(self._population.x, self._population.y))

    def draw_selected(self, count: int, rng: np.random.Generator) -> Samples:
        """Draw with replacement, in proportion to the importance weights."""
        cumulative = self._cumulative_weights
        rows = np.searchsorted(cumulative, rng.random(count) * cumulative[-1], side="right")
        x = self._population.x[rows]
        return x, self.relabel(x, self._population.y[rows])


sampler_of.register(Dataset, DatasetSampler)


@lru_cache(maxsize=2)
def _shuffled_rows(count: int, seed: int, epoch: int) -> Ints:
    return generator(seed, "order", epoch).permutation(count)
