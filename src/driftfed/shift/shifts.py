"""Ways to shift a test set. Each takes inputs, classes and a random generator, and returns inputs and classes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed.scenarios.selection import Samples
from driftfed.shift.images import LEVELS, transform_images

Shift = Callable[[Floats, Ints, np.random.Generator], Samples]

_IMAGES_AT_A_TIME = 2000


def transformed(level: str, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """Shift P(x) by transforming images at one of the `LEVELS`."""
    batches = np.array_split(x, len(x) // _IMAGES_AT_A_TIME + 1)
    return np.concatenate([transform_images(batch, level, rng) for batch in batches]), y


def noisy(deviations: float, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """Shift P(x) by adding Gaussian noise of so many standard deviations of each feature."""
    return x + deviations * x.std(axis=0) * rng.standard_normal(x.shape, np.float32), y


def offset(deviations: float, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """Shift P(x) by moving each feature up or down by so many of its standard deviations."""
    return x + deviations * x.std(axis=0) * rng.choice([-1, 1], x.shape[1:]), y


def _in_first_half(y: Ints) -> Flags:
    """Tell which samples belong to the first half of the classes that occur."""
    classes = np.unique(y)
    return y < classes[len(classes) // 2]


def remixed(share: float, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """Shift P(y) by leaving samples out until the first half of the classes holds this share of them."""
    in_first_half = _in_first_half(y)
    first = rng.permutation(np.flatnonzero(in_first_half))
    second = rng.permutation(np.flatnonzero(~in_first_half))
    total = min(len(first) / share, len(second) / (1 - share))
    kept = np.concatenate([first[: round(total * share)], second[: round(total * (1 - share))]])
    return x[kept], y[kept]


def half_of_classes(shift: Shift, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """Shift P(x|y) by applying a shift of the inputs to only the first half of the classes."""
    in_first_half = _in_first_half(y)
    shifted, _ = shift(x, y, rng)
    mixed = x.copy()
    mixed[in_first_half] = shifted[in_first_half]
    return mixed, y


def usual_shifts(images: bool) -> dict[str, Shift]:
    """Return the shifts that a stress test tries unless it is told otherwise."""
    input_shifts: dict[str, Shift]
    if images:
        input_shifts = {level: partial(transformed, level) for level in LEVELS if level != "none"}
        conditional = "aggressive"
    else:
        input_shifts = {
            "noisy 0.5": partial(noisy, 0.5),
            "noisy 1": partial(noisy, 1),
            "offset 0.5": partial(offset, 0.5),
            "offset 1": partial(offset, 1),
        }
        conditional = "offset 1"
    return {
        **{f"P(x): {name}": shift for name, shift in input_shifts.items()},
        "P(y): 9:1": partial(remixed, 0.9),
        "P(y): 1:9": partial(remixed, 0.1),
        f"P(x|y): {conditional}": partial(half_of_classes, input_shifts[conditional]),
    }
