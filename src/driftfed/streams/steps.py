"""Cells and steps: the pieces that a stream is made of."""

from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

from driftfed.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Cell:
    """One client's samples at one step, for `Stream.from_steps`.

    Parameters
    ----------
    x
        Numbers, shaped (samples, features). NaN is a missing value.
    y
        A label for each sample. None or NaN marks an unlabelled one.
    only
        ``"test"`` is scored and never trained on, and ``"train"`` the reverse. By default a cell is both.
    """

    x: ArrayLike
    y: ArrayLike
    only: Literal["test", "train"] | None = None


@dataclass(frozen=True)
class Step:
    """The cells of one step that hold samples, encoded and stored back to back."""

    index: int
    x: Floats
    y: Ints
    # For each cell
    clients: tuple[str, ...]
    sizes: Ints
    scored: Flags
    trained: Flags
    concepts: Ints | None = None  # the truth, where it is known; strategies never see it
