"""Concepts with two classes, uniform inputs and a boundary of simple shape."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.validated import Positive, Share
from driftfed.errors import InputError
from driftfed.scenarios.concept import Concept, Sampler, sampler_of
from driftfed.scenarios.selection import OVERSAMPLING, SPARE_PROPOSALS, Samples

_GRID_POINTS = 300  # The area within a sine's margin is measured on a grid with so many points a side.
_MIN_SHARE_IN_MARGIN = 1e-3


@dataclass(frozen=True)
class _Boundary(Concept):
    """In these concepts, the inputs alone decide the class."""

    @abstractmethod
    def _is_class_one(self, x: Floats) -> Flags:
        """Tell which inputs lie on the side of class 1."""

    def _draw_inputs(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.random((count, 2), np.float32)

    def draw(self, count: int, rng: np.random.Generator) -> Samples:
        x = self._draw_inputs(count, rng)
        return x, self._is_class_one(x).astype(np.int32)


class _BoundarySampler(Sampler):
    """This sampler classifies another concept's samples by its own boundary, whatever their labels were."""

    concept: _Boundary

    def classify(self, x: Floats, y: Ints) -> Ints:
        return self.relabel(x, self.concept._is_class_one(x).astype(np.int32))


sampler_of.register(_Boundary, _BoundarySampler)


@dataclass(frozen=True)
class Hyperplane(_Boundary):
    """The inputs are uniform on the unit cube, which a plane cuts through its centre.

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
        if self.axes is None:
            return
        if any(len(axis) != self.dimensions for axis in self.axes) or np.linalg.matrix_rank(self.axes) < 2:
            raise InputError(f"axes must be two vectors of {self.dimensions} numbers that are not parallel.")

    @cached_property
    def _normal(self) -> Floats:
        return orientation_of(self).normal

    def _draw_inputs(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.random((count, self.dimensions), np.float32)

    def _is_class_one(self, x: Floats) -> Flags:
        return x @ self._normal > self._normal.sum() / 2


class Orientation(NamedTuple):
    """A plane has a unit normal, and a unit tangent along which the normal moves as the angle grows."""

    normal: Floats
    tangent: Floats


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)


def orientation_of(plane: Hyperplane) -> Orientation:
    """Make the plane's two axes orthonormal (Gram-Schmidt), and rotate them by its angle."""
    if plane.axes:
        first, second = np.array(plane.axes)
    else:
        first = np.arange(plane.dimensions) % 2 == 0
        second = ~first
    first = _unit(first.astype(np.float64))
    second = _unit(second - (second @ first) * first)
    cos = math.cos(math.radians(plane.angle))
    sin = math.sin(math.radians(plane.angle))
    return Orientation(normal=cos * first + sin * second, tangent=cos * second - sin * first)


def turned(plane: Hyperplane, toward: Floats, degrees: float) -> Hyperplane:
    """Return the plane with its normal turned by so many degrees toward a vector."""
    return replace(plane, axes=(tuple(orientation_of(plane).normal), tuple(toward)), angle=degrees)


@dataclass(frozen=True)
class Sine(_Boundary):
    """Two inputs are uniform on [0, 1], with class 1 on and below the curve x2 = sin(x1) + offset.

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

    def _height_above_curve(self, x: Floats) -> Floats:
        return x[:, 1] - np.sin(x[:, 0]) - np.float32(self.offset)

    def _is_class_one(self, x: Floats) -> Flags:
        return self._height_above_curve(x) <= 0

    def _keep_within_margin(self, x: Floats) -> Floats:
        least, greatest = self.margin
        distance = np.abs(self._height_above_curve(x))
        return x[(distance >= least) & (distance <= greatest)]

    @cached_property
    def _share_in_margin(self) -> float:
        grid = (np.indices((_GRID_POINTS, _GRID_POINTS)).reshape(2, -1).T + 0.5) / _GRID_POINTS
        share = len(self._keep_within_margin(grid)) / len(grid)
        if share < _MIN_SHARE_IN_MARGIN:
            raise InputError(f"Next to no input lies within margin={self.margin} of the curve.")
        return share

    def _draw_inputs(self, count: int, rng: np.random.Generator) -> Floats:
        if self.margin == (0, 1):
            return super()._draw_inputs(count, rng)
        x = np.zeros((0, 2), np.float32)
        while len(x) < count:
            size = int(OVERSAMPLING * (count - len(x)) / self._share_in_margin) + SPARE_PROPOSALS
            proposed = super()._draw_inputs(size, rng)
            x = np.concatenate([x, self._keep_within_margin(proposed)])
        return x[:count]


@dataclass(frozen=True)
class Circle(_Boundary):
    """Two inputs are uniform on [0, 1], with class 1 outside a circle.

    References
    ----------
    Gama, Medas, Castillo and Rodrigues, "Learning with Drift Detection", SBIA 2004.
    """

    center: tuple[float, float] = (0.5, 0.5)
    radius: Positive = 0.3

    def _is_class_one(self, x: Floats) -> Flags:
        return np.hypot(x[:, 0] - self.center[0], x[:, 1] - self.center[1]) > self.radius


@dataclass(frozen=True)
class SEA(_Boundary):
    """Three inputs are uniform on [0, 10], with class 1 where x1 + x2 is at most the threshold.

    A tenth of its labels are flipped, unless ``label_noise`` says otherwise.

    References
    ----------
    Street and Kim, "A Streaming Ensemble Algorithm (SEA) for Large-Scale Classification", KDD 2001.
    """

    threshold: float = 9.0
    label_noise: Share = field(default=0.1, kw_only=True)

    def _draw_inputs(self, count: int, rng: np.random.Generator) -> Floats:
        return 10 * rng.random((count, 3), np.float32)

    def _is_class_one(self, x: Floats) -> Flags:
        return x[:, 0] + x[:, 1] <= self.threshold
