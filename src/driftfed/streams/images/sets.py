"""Labelled images, whose pixels are read when they are asked for."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from driftfed._support.arrays import Floats, Ints
from driftfed.streams.arranged import Source

Pixels = NDArray[np.uint8]  # (images, channels, height, width)

_WHITE = np.float32(255)


@dataclass(frozen=True)
class Images:
    """Images of one shape. The first ``train`` of them are for training, and any others for testing."""

    name: str
    shape: tuple[int, int, int]
    classes: tuple[str, ...]
    y: Ints
    train: int
    pixels: Callable[[Ints], Pixels]
    fingerprint: str

    def take(self, rows: Ints) -> Floats:
        """Return these images as flat rows of numbers from 0 to 1."""
        return self.pixels(rows).reshape(len(rows), math.prod(self.shape)) / _WHITE

    @property
    def source(self) -> Source:
        """The images in the form that `ArrangedStream` takes."""
        return Source(self.name, self.shape, self.classes, self.y, self.take, self.fingerprint)

    @staticmethod
    def held(name: str, pixels: Pixels, classes: tuple[str, ...], y: Ints, train: int) -> Images:
        """Wrap pixels that are all in memory."""
        pixels = np.ascontiguousarray(pixels)
        y = y.astype(np.int32)
        digest = hashlib.blake2b(pixels.data, digest_size=16)
        digest.update(y.data)
        channels, height, width = pixels.shape[1:]
        take = partial(np.take, pixels, axis=0)
        return Images(name, (channels, height, width), classes, y, train, take, digest.hexdigest())
