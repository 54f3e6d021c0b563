"""Concepts with two classes, uniform inputs and a boundary of simple shape."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.validated import Positive, Share
from driftfed.errors import InputError
from driftfed.scenarios.concept import Concept, Samples


@dataclass(frozen=True)
class _Boundary(Concept):
    @abstractmethod
    def _is_one(self, x: Floats) -> Flags:
        """Which inputs lie on the side of class 1."""

    def _uniform(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.random((count, 2), np.float32)

    def draw(self, count: int, rng: np.random.Generator) -> Samples:
        x = self._uniform(count, rng)
        return x, self._is_one(x).astype(np.int32)

    def _classify(self, x: Floats, y: Ints) -> Ints:
        return self._relabelled(x, self._is_one(x).astype(np.int32))


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)


@dataclass(frozen=True)
class Hyperplane(_Boundary):
    """Inputs uniform on the unit cube, cut by a plane through its centre.

    Parameters
    ----------
    angle
        The direction of the normal, which points into class 1, in degrees anticlockwise.
    dimensions
        The number of inputs.
    axes
        The two vectors that the normal equals at 0 and at 90 degrees. By default, the first is the sum of the
        odd inputs' directions and the second that of the even ones, so in two dimensions they are the axes.

    Examples
    --------
    >>> x, y = Hyperplane(angle=0).sample(1000, np.random.default_rng(0))
    >>> bool((y == (x[:, 0] > 0.5)).all())
    True

    References
    ----------
    Hulten, Spencer and Domingos, "Mining Time-Changing Data Streams", KDD 2001.
    """

    angle: float = 135.0
    dimensions: Annotated[int, Field(ge=2, le=10_000)] = 2
    axes: tuple[tuple[float, ...], tuple[float, ...]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.axes and (
            {len(axis) for axis in self.axes} != {self.dimensions} or np.linalg.matrix_rank(self.axes) < 2
        ):
            raise InputError(f"axes must be two vectors of {self.dimensions} numbers that are not parallel.")

    @cached_property
    def _plane(self) -> tuple[Floats, Floats]:
        """The normal, and the direction in which it moves as the angle grows."""
        first, second = np.array(self.axes) if self.axes else np.arange(self.dimensions) % 2 == [[0], [1]]
        first = _unit(first.astype(np.float64))
        second = _unit(second - (second @ first) * first)
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        return cos * first + sin * second, cos * second - sin * first

    def _uniform(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.random((count, self.dimensions), np.float32)

    def _is_one(self, x: Floats) -> Flags:
        return x @ self._plane[0] > self._plane[0].sum() / 2

    @property
    def _freedom(self) -> int:
        return self.dimensions - 1

    def _moved(self, direction: Floats, length: float) -> Self:
        if self.dimensions == 2:
            return replace(self, angle=self.angle + 180 * length * direction[0])
        # A reflection that takes the last axis to the normal takes the others to its tangents.
        normal = self._plane[0]
        mirror = normal + math.copysign(1, normal[-1]) * np.eye(1, self.dimensions, self.dimensions - 1)[0]
        flat = np.append(direction, 0)
        return self._turned(flat - 2 * mirror * (mirror @ flat) / (mirror @ mirror), 180 * length)

    def _turned(self, toward: Floats, angle: float) -> Self:
        return replace(self, axes=(tuple(self._plane[0]), tuple(toward)), angle=angle)

    def _towards(self, other: Self, share: float) -> Self:
        if not isinstance(other, Hyperplane) or self.axes == other.axes or self.dimensions != other.dimensions:
            return super()._towards(other, share)
        (start, _), (end, onward) = self._plane, other._plane
        cos = float(np.clip(start @ end, -1, 1))
        toward = end - cos * start if abs(cos) < 1 - 1e-9 else -onward
        arrived = self._turned(toward, math.degrees(math.acos(cos)))
        return self._turned(toward, 0)._towards(replace(other, axes=arrived.axes, angle=arrived.angle), share)


@dataclass(frozen=True)
class Sine(_Boundary):
    """Two inputs uniform on [0, 1], with class 1 on and below the curve x2 = sin(x1) + offset.

    Parameters
    ----------
    offset
        Raises the curve.
    margin
        The least and the greatest vertical distance from the curve at which inputs lie.

    References
    ----------
    Gama, Medas, Castillo and Rodrigues, "Learning with Drift Detection", SBIA 2004.
    """

    offset: float = 0.0
    margin: tuple[Share, Share] = (0.0, 1.0)

    def _height(self, x: Floats) -> Floats:
        return x[:, 1] - np.sin(x[:, 0]) - np.float32(self.offset)

    def _is_one(self, x: Floats) -> Flags:
        return self._height(x) <= 0

    def _in_margin(self, x: Floats) -> Floats:
        distance = np.abs(self._height(x))
        return x[(distance >= self.margin[0]) & (distance <= self.margin[1])]

    @cached_property
    def _share_in_margin(self) -> float:
        grid = (np.indices((300, 300)).reshape(2, -1).T + 0.5) / 300
        if (share := len(self._in_margin(grid)) / len(grid)) < 1e-3:
            raise InputError(f"Next to no input lies within margin={self.margin} of the curve.")
        return share

    def _uniform(self, count: int, rng: np.random.Generator) -> Floats:
        if self.margin == (0, 1):
            return super()._uniform(count, rng)
        x = np.zeros((0, 2), np.float32)
        while len(x) < count:
            tries = int(1.2 * (count - len(x)) / self._share_in_margin) + 20
            x = np.concatenate([x, self._in_margin(super()._uniform(tries, rng))])
        return x[:count]

    @property
    def _freedom(self) -> int:
        return 1

    def _moved(self, direction: Floats, length: float) -> Self:
        return replace(self, offset=self.offset + 2 * length * direction[0])


@dataclass(frozen=True)
class Circle(_Boundary):
    """Two inputs uniform on [0, 1], with class 1 outside a circle.

    References
    ----------
    Gama, Medas, Castillo and Rodrigues, "Learning with Drift Detection", SBIA 2004.
    """

    center: tuple[float, float] = (0.5, 0.5)
    radius: Positive = 0.3

    def _is_one(self, x: Floats) -> Flags:
        return np.hypot(x[:, 0] - self.center[0], x[:, 1] - self.center[1]) > self.radius

    @property
    def _freedom(self) -> int:
        return 2

    def _moved(self, direction: Floats, length: float) -> Self:
        return replace(self, center=tuple(self.center + length * direction))


@dataclass(frozen=True)
class SEA(_Boundary):
    """Three inputs uniform on [0, 10], with class 1 where x1 + x2 is at most the threshold.

    A tenth of its labels are flipped, unless ``label_noise`` says otherwise.

    References
    ----------
    Street and Kim, "A Streaming Ensemble Algorithm (SEA) for Large-Scale Classification", KDD 2001.
    """

    threshold: float = 9.0
    label_noise: Share = field(default=0.1, kw_only=True)

    def _uniform(self, count: int, rng: np.random.Generator) -> Floats:
        return 10 * rng.random((count, 3), np.float32)

    def _is_one(self, x: Floats) -> Flags:
        return x[:, 0] + x[:, 1] <= self.threshold

    @property
    def _freedom(self) -> int:
        return 1

    def _moved(self, direction: Floats, length: float) -> Self:
        return replace(self, threshold=self.threshold + 20 * length * direction[0])
