"""Running totals for each client, kept in a strategy's notes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def grown(notes: dict[str, Any], name: str, shape: tuple[int, ...], fill: float = 0.0) -> NDArray[Any]:
    """A copy of a noted array, with rows added for clients that have joined since."""
    array = np.full(shape, fill)  # whole numbers, if the fill is one
    if name in notes:
        array[: len(notes[name])] = notes[name]
    return array
