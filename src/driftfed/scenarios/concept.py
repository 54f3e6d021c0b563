"""A concept: one joint distribution of inputs and classes, and the ways in which any can be altered."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.names import name_of
from driftfed._support.randomness import generator
from driftfed._support.validated import Share, Validated
from driftfed.errors import InputError, unknown

Samples = tuple[Floats, Ints]

REFERENCE_SAMPLES = 40_000  # shares that are measured on them are right to about 0.003
MOST_FOCUS = 0.95
_RAREST = 1e-4  # a class that is drawn less often than this cannot be made common by rejection


def within(vector: Floats, longest: float) -> tuple[float, ...]:
    """The vector, shortened if it is longer than this."""
    return tuple((vector * min(1, longest / (float(np.linalg.norm(vector)) or 1))).tolist())


@dataclass(frozen=True, kw_only=True)
class Concept(Validated, ABC):
    """One distribution of samples. A subclass is a frozen dataclass that defines `draw`.

    These settings apply to every concept, in this order.

    Parameters
    ----------
    swap
        Pairs of classes, by name, that trade labels, such as ``[(0, 1)]``. This changes P(y|x): real drift.
    class_mix
        The share of each class. This changes P(y): prior drift.
    focus
        A vector with an entry for each input. Of each class, a share equal to its length is left out: the
        samples that lie furthest against it. This changes P(x) alone: virtual drift.
    label_noise
        The share of labels that are replaced by another class.
    noise_features
        How many inputs to add that are uniform on [0, 1] and say nothing.
    """

    swap: tuple[tuple[str | int, str | int], ...] = ()
    class_mix: tuple[Share, ...] | None = None
    focus: tuple[float, ...] | None = None
    label_noise: Share = 0.0
    noise_features: Annotated[int, Field(ge=0, le=10_000)] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        names: Any = self.classes
        if not isinstance(names, tuple) or not all(isinstance(name, str) for name in names):
            raise InputError(f"A concept's classes are a tuple of names, such as ('a', 'b', 'c'), not {names!r}.")
        classes = len(self.classes)
        for name in (name_of(label) for pair in self.swap for label in pair):
            if name not in self.classes:
                raise InputError(f"swap: {unknown('class', name, self.classes)}")
        if self.class_mix is not None and (len(self.class_mix) != classes or abs(sum(self.class_mix) - 1) > 1e-6):
            raise InputError(f"class_mix must be {classes} shares that sum to 1, not {self.class_mix}.")
        if self.focus is not None and (
            len(self.focus) != len(self.features) or np.linalg.norm(self.focus) > MOST_FOCUS + 1e-9
        ):
            raise InputError(f"focus must be a vector of {len(self.features)} numbers, no longer than {MOST_FOCUS}.")

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Samples:
        """Inputs shaped (count, features) and their classes from 0, before any of the common settings apply."""

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the inputs that `draw` gives."""
        (x, y), again = (self._drawn(8, generator("inputs")) for _ in range(2))
        if not np.array_equal(x, again[0], equal_nan=True) or not np.array_equal(y, again[1]):
            raise InputError(f"{type(self).__name__}.draw must take all its random numbers from rng.")
        return tuple(f"x{i + 1}" for i in range(x.shape[1]))

    def _drawn(self, count: int, rng: np.random.Generator) -> Samples:
        drawn, name = self.draw(count, rng), f"{type(self).__name__}.draw"
        x, y = map(np.asarray, drawn) if isinstance(drawn, tuple) and len(drawn) == 2 else np.zeros((2, 0))
        if x.ndim != 2 or len(x) != count or y.shape != (count,):
            raise InputError(f"{name} must return x shaped (count, features), and y shaped (count,).")
        if y.dtype.kind not in "biu" or (count and not 0 <= y.min() <= y.max() < len(self.classes)):
            raise InputError(
                f"{name} must give whole classes from 0 to {len(self.classes) - 1}. For more, set classes."
            )
        return cast(Samples, (x, y.astype(np.int32) if y.dtype == bool else y))

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes. Override this if there are more than two."""
        return "0", "1"

    def sample(self, count: int, rng: np.random.Generator) -> Samples:
        """Draw samples with all settings applied."""
        if not self._selects:
            x, y = self._drawn(count, rng)
            return self._finish(x, self._relabelled(x, y), rng)
        return self._finish(*self._selected(count, rng), rng)

    @property
    def _image(self) -> tuple[int, int, int] | None:
        """The shape of the inputs, if they are pixels."""
        return None

    @property
    def _recipe(self) -> str:
        """Text that differs between any two concepts."""
        return repr(self)

    def _sample_at(self, positions: Ints, seed: int, rng: np.random.Generator) -> Samples:
        """As `sample`, given each sample's place in the stream, by which a data set avoids repeats."""
        return self.sample(len(positions), rng)

    def _finish(self, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
        if self.label_noise:
            wrong = rng.random(len(y)) < self.label_noise
            y = (y + wrong * rng.integers(1, len(self.classes), len(y))) % len(self.classes)
        if self.noise_features:
            x = np.hstack([x, rng.random((len(y), self.noise_features), np.float32)])
        return x, y

    # Real drift

    @cached_property
    def _swapped(self) -> Ints:
        labels = np.arange(len(self.classes))
        for pair in self.swap:
            first, second = (self.classes.index(name_of(label)) for label in pair)
            labels = np.where(labels == first, second, np.where(labels == second, first, labels))
        return labels

    def _relabelled(self, x: Floats, y: Ints) -> Ints:
        """The noiseless classes of samples that this concept drew."""
        return self._swapped[y] if self.swap else y

    def _classify(self, x: Floats, y: Ints) -> Ints:
        """The noiseless classes of samples that any concept of this kind drew."""
        return self._relabelled(x, y)

    @property
    def _freedom(self) -> int:
        """In how many dimensions the boundary can move."""
        return 0

    def _moved(self, direction: Floats, length: float) -> Self:
        """The concept with its boundary moved along a unit vector, from 0 to the furthest at 1."""
        raise NotImplementedError

    # Prior and virtual drift

    @property
    def _selects(self) -> bool:
        return self.class_mix is not None or self.focus is not None

    @cached_property
    def _reference(self) -> Samples:
        """A fixed draw, on which shares and quantiles are measured."""
        return self._drawn(REFERENCE_SAMPLES, generator("reference"))

    @cached_property
    def _natural_mix(self) -> Floats:
        counts = np.bincount(self._relabelled(*self._reference), minlength=len(self.classes))
        return counts / counts.sum()

    @property
    def _mix(self) -> Floats:
        return self._natural_mix if self.class_mix is None else np.array(self.class_mix) / sum(self.class_mix)

    @cached_property
    def _cut(self) -> tuple[Floats, Floats]:
        """The axis of the focus, and each class's least position on it."""
        x, y = self._reference[0], self._relabelled(*self._reference)
        spread, length = x.std(axis=0), float(np.linalg.norm(self.focus or 0))
        axis = np.divide(self.focus or 0, spread, out=np.zeros(len(spread)), where=spread > 0)
        along = [x[y == label] @ axis for label in range(len(self.classes))]
        return axis, np.array([np.quantile(own, length) if len(own) and length else -np.inf for own in along])

    def _in_focus(self, x: Floats, y: Ints) -> Flags:
        if self.focus is None:
            return np.ones(len(y), np.bool_)
        axis, least = self._cut
        return x @ axis >= least[y]

    @cached_property
    def _keep_rates(self) -> Floats:
        """For each class, the share of its samples in focus that are to be kept if the mix is to come about."""
        if self.class_mix is None:
            return np.ones(len(self.classes))
        x, y = self._reference[0], self._relabelled(*self._reference)
        met = np.bincount(y[self._in_focus(x, y)], minlength=len(self.classes))
        if len(lacking := np.flatnonzero((self._mix > 0) & (met == 0))):
            raise InputError(f"The class {self.classes[lacking[0]]!r} almost never occurs, but class_mix needs it.")
        rates = self._mix / np.maximum(met, 1)
        return rates / rates.max()

    def _chance(self, x: Floats, y: Ints) -> Floats:
        """How likely each drawn sample is to be kept."""
        y = self._classify(x, y)
        return self._in_focus(x, y) * self._keep_rates[y]

    def _density(self, x: Floats, y: Ints) -> Floats:
        """The weights, 1 on average, that turn drawn samples into samples of this concept."""
        chances = self._chance(x, y)
        return chances / chances.mean()

    def _selected(self, count: int, rng: np.random.Generator) -> Samples:
        """Draw each sample's class, and then find it inputs by rejection."""
        rates = self._natural_mix * (1 - float(np.linalg.norm(self.focus or 0)))
        if len(rare := np.flatnonzero((self._mix > 0) & (rates < _RAREST))):
            raise InputError(f"{self!r} almost never draws the class {self.classes[rare[0]]!r}, which its mix needs.")
        labels = np.searchsorted(np.cumsum(self._mix)[:-1], rng.random(count), side="right")
        wanted = [np.flatnonzero(labels == label) for label in range(len(rates))]
        inputs = np.empty((count, self._reference[0].shape[1]), np.float32)
        while needed := max(
            (len(rows) / rate for rows, rate in zip(wanted, rates, strict=True) if len(rows)), default=0
        ):
            x, y = self._drawn(min(int(1.2 * needed) + 20, 1 + 2**24 // inputs.shape[1]), rng)
            y = self._relabelled(x, y)
            kept = self._in_focus(x, y)
            for label, rows in enumerate(wanted):
                found = np.flatnonzero(kept & (y == label))[: len(rows)]
                inputs[rows[: len(found)]], wanted[label] = x[found], rows[len(found) :]
        return inputs, labels

    # Incremental drift

    def _towards(self, other: Self, share: float) -> Self:
        """The concept this share of the way to another: every setting that differs moves evenly."""
        if type(other) is not type(self):
            raise InputError(f"No concept lies between a {type(self).__name__} and a {type(other).__name__}.")
        between: dict[str, Any] = {}
        for name in (field.name for field in dataclasses.fields(self) if field.compare):
            ends = [getattr(concept, name) for concept in (self, other)]
            if ends[0] == ends[1]:
                continue
            if name == "class_mix":
                ends = [tuple(self._mix), tuple(other._mix)]
            elif name in ("focus", "relabel"):
                ends = [end or (0.0,) * len(self.features) for end in ends]
            if (
                name == "swap"
                or not all(isinstance(end, float | tuple) for end in ends)
                or np.shape(ends[0]) != np.shape(ends[1])
            ):
                raise InputError(
                    f"No concept lies between {name}={ends[0]} and {name}={ends[1]}, so that drift cannot be "
                    "incremental. Make it abrupt or gradual."
                )
            between[name] = (np.multiply(ends[0], 1 - share) + np.multiply(ends[1], share)).tolist()
        return dataclasses.replace(self, **between)
