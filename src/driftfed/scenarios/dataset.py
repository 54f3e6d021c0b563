"""Real samples as a concept, into which drift can be injected."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from driftfed._support.arrays import Floats, Ints
from driftfed._support.randomness import generator
from driftfed._support.validated import Amount
from driftfed.errors import InputError, unknown
from driftfed.scenarios.concept import REFERENCE_SAMPLES, Concept, Samples, within
from driftfed.streams import Stream

ByFeature = float | tuple[float, ...] | dict[str, float]


class _Pool(NamedTuple):
    x: Floats
    y: Ints
    mean: Floats
    spread: Floats
    reference: Samples


_POOLS: WeakKeyDictionary[Stream, _Pool] = WeakKeyDictionary()  # all concepts of one stream share its samples


def _pool_of(stream: Stream) -> _Pool:
    if stream not in _POOLS:
        x, y = map(np.concatenate, zip(*((step.x, step.y) for step in stream.iter_steps(0)), strict=True))
        chosen = generator("reference").permutation(len(y))[:REFERENCE_SAMPLES]
        reference = x[chosen]
        _POOLS[stream] = _Pool(x, y, reference.mean(axis=0), reference.std(axis=0), (reference, y[chosen]))
    return _POOLS[stream]


@dataclass(frozen=True)
class Dataset(Concept):
    """The encoded samples of any stream, perhaps altered. `Concept` lists the further settings.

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
        if self.relabel is not None and (
            len(self.relabel) != len(self.features) or np.linalg.norm(self.relabel) > 1 + 1e-9
        ):
            raise InputError(f"relabel must be a vector of {len(self.features)} numbers, no longer than 1.")
        for name, neutral in (("shift", 0.0), ("scale", 1.0)):
            object.__setattr__(self, name, self._by_feature(name, neutral))

    def _by_feature(self, name: str, neutral: float) -> tuple[float, ...]:
        given = getattr(self, name)
        if isinstance(given, dict):
            for feature in given.keys() - set(self.features):
                raise unknown("feature", feature, self.features)
            return tuple(given.get(feature, neutral) for feature in self.features)
        if isinstance(given, tuple) and len(given) != len(self.features):
            raise InputError(f"{name} must be one number, or one for each of the {len(self.features)} features.")
        return given if isinstance(given, tuple) else (given,) * len(self.features)

    @property
    def features(self) -> tuple[str, ...]:
        return self.stream.schema.features

    @property
    def classes(self) -> tuple[str, ...]:
        return self.stream.schema.classes

    @property
    def _image(self) -> tuple[int, int, int] | None:
        return None if self.noise_features else self.stream.schema.image

    @property
    def _recipe(self) -> str:
        return super()._recipe + self.stream.schema.fingerprint

    @property
    def _pool(self) -> _Pool:
        return _pool_of(self.stream)

    @cached_property
    def _reference(self) -> Samples:
        return self._pool.reference

    def draw(self, count: int, rng: np.random.Generator) -> Samples:
        rows = rng.integers(len(self._pool.y), size=count)
        return self._pool.x[rows], self._pool.y[rows]

    def _sample_at(self, positions: Ints, seed: int, rng: np.random.Generator) -> Samples:
        if self._selects:
            return self.sample(len(positions), rng)
        x, y, *_ = self._pool
        laps, places = np.divmod(positions, len(y))
        rows = np.empty_like(places)
        for lap in np.unique(laps).tolist():
            rows[laps == lap] = _order(len(y), seed, lap)[places[laps == lap]]
        return self._finish(x[rows], self._relabelled(x[rows], y[rows]), rng)

    def _finish(self, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
        mean, spread = self._pool.mean, self._pool.spread
        shift, scale = np.array([self.shift, self.scale], np.float32)
        if shift.any() or (scale != 1).any():
            x = mean + (x - mean) * scale + spread * shift
        if self.noise:
            x = x + self.noise * spread * rng.standard_normal(x.shape, np.float32)
        return super()._finish(x.astype(np.float32), y, rng)

    def _cut_along(self, vector: tuple[float, ...], share_below: float) -> tuple[Floats, float]:
        spread = self._pool.spread
        axis = np.divide(vector, spread, out=np.zeros(len(spread)), where=spread > 0).astype(np.float32)
        return axis, float(np.quantile(self._reference[0] @ axis, share_below)) if share_below > 1e-9 else -np.inf

    @cached_property
    def _region(self) -> tuple[Floats, float]:
        return self._cut_along(self.relabel or (), 1 - float(np.linalg.norm(self.relabel or 0)))

    def _relabelled(self, x: Floats, y: Ints) -> Ints:
        y = super()._relabelled(x, y)
        if not np.any(self.relabel or 0):
            return y
        axis, least = self._region
        return (y + (x @ axis > least)) % len(self.classes)

    @property
    def _freedom(self) -> int:
        return len(self.features)

    def _moved(self, direction: Floats, length: float) -> Self:
        return replace(self, relabel=within(np.add(self.relabel or 0, 2 * length * direction), 1))

    @cached_property
    def _cut(self) -> tuple[Floats, Floats]:
        """Real classes overlap, so only a cut that is blind to the class leaves P(y|x) as it is."""
        axis, least = self._cut_along(self.focus or (), float(np.linalg.norm(self.focus or 0)))
        return axis, np.full(len(self.classes), least)

    @cached_property
    def _totals(self) -> Floats:
        return np.cumsum(self._density(self._pool.x, self._pool.y))

    def _selected(self, count: int, rng: np.random.Generator) -> Samples:
        rows = np.searchsorted(self._totals, rng.random(count) * self._totals[-1], side="right")
        x = self._pool.x[rows]
        return x, self._relabelled(x, self._pool.y[rows])


@lru_cache(maxsize=2)
def _order(rows: int, seed: int, lap: int) -> Ints:
    return generator(seed, "order", lap).permutation(rows)
