"""Ways to shift a test set. Each takes inputs, classes and a random generator, and returns inputs and classes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from driftfed._support.arrays import Floats, Ints
from driftfed.errors import InputError, unknown

Samples = tuple[Floats, Ints]
Shift = Callable[[Floats, Ints, np.random.Generator], Samples]

LEVELS = ("none", "train", "aggressive", "blur", "noise")
_GREY = np.array([0.299, 0.587, 0.114], np.float32)[:, None, None]


def _grey(x: Floats) -> Floats:
    return (x * _GREY).sum(axis=1, keepdims=True) if x.shape[1] == 3 else x.mean(axis=1, keepdims=True)


def _blurred(x: Floats, sigma: Floats) -> Floats:
    """By a Gaussian of three by three, with the border reflected."""
    side = np.exp(-0.5 / sigma**2)
    for _ in range(2):
        padded = np.pad(x, [(0, 0)] * 3 + [(1, 1)], mode="reflect")
        x = ((x + side * (padded[..., :-2] + padded[..., 2:])) / (1 + 2 * side)).swapaxes(2, 3)
    return x


def transform_images(images: ArrayLike, level: str, rng: np.random.Generator, blur: bool = True) -> Floats:
    """Transform images shaped (count, channels, height, width), of numbers from 0 to 1, each by its own draws.

    Parameters
    ----------
    level
        ``"none"``. ``"train"``: brightness times 0.5 to 1.5, contrast times 0.6 to 1.4, and half of them grey.
        ``"aggressive"``: times 0 to 2 and 0.1 to 1.9, all grey, and half of them mirrored. ``"blur"`` adds a Gaussian
        blur to that, and ``"noise"`` adds noise with a deviation of 0.1 as well.
    blur
        Whether ``"noise"`` includes the blur.

    Examples
    --------
    >>> x = transform_images(np.random.default_rng(0).random((4, 3, 8, 8)), "aggressive", np.random.default_rng(0))
    >>> bool((x[:, 0] == x[:, 1]).all())
    True
    """
    x = np.array(images, np.float32)
    if level not in LEVELS:
        raise unknown("level", level, LEVELS)
    if x.ndim != 4 or not (x.min(initial=0) >= 0 and x.max(initial=0) <= 1):
        raise InputError(f"Images must be (count, channels, height, width), from 0 to 1. These are {x.shape}.")
    if level == "none":
        return x

    def draw(low: float = 0, high: float = 1) -> Floats:
        return rng.uniform(low, high, (len(x), 1, 1, 1)).astype(np.float32)

    mild = level == "train"
    brightness, contrast = (draw(0.5, 1.5), draw(0.6, 1.4)) if mild else (draw(0, 2), draw(0.1, 1.9))
    first = draw() < 0.5  # whether brightness comes before contrast
    x = (x * np.where(first, brightness, 1)).clip(0, 1)
    x = (contrast * x + (1 - contrast) * _grey(x).mean(axis=(2, 3), keepdims=True)).clip(0, 1)
    x = (x * np.where(first, 1, brightness)).clip(0, 1)
    x = np.where(draw() < (0.5 if mild else 1), _grey(x), x)
    if not mild:
        x = np.where(draw() < 0.5, x[..., ::-1], x)
    if level == "blur" or (level == "noise" and blur):
        x = _blurred(x, draw(0.1, 2))
    return (x + 0.1 * rng.standard_normal(x.shape, np.float32) if level == "noise" else x).clip(0, 1)


def transformed(level: str, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """P(x), for images."""
    return np.concatenate([transform_images(part, level, rng) for part in np.array_split(x, len(x) // 2000 + 1)]), y


def noisy(deviations: float, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """P(x): Gaussian noise, in standard deviations of each feature."""
    return x + deviations * x.std(axis=0) * rng.standard_normal(x.shape, np.float32), y


def offset(deviations: float, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """P(x): each feature moves up or down."""
    return x + deviations * x.std(axis=0) * rng.choice([-1, 1], x.shape[1:]), y


def _first_half(y: Ints) -> Ints:
    classes = np.unique(y)
    return np.flatnonzero(y < classes[len(classes) // 2])


def remixed(share: float, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """P(y): samples are left out until the first half of the classes holds this share of them."""
    first = _first_half(y)
    groups, shares = (first, np.setdiff1d(np.arange(len(y)), first)), (share, 1 - share)
    total = min(len(rows) / own for rows, own in zip(groups, shares, strict=True))
    kept = np.concatenate(
        [rng.permutation(rows)[: round(total * own)] for rows, own in zip(groups, shares, strict=True)]
    )
    return x[kept], y[kept]


def half_of_classes(shift: Shift, x: Floats, y: Ints, rng: np.random.Generator) -> Samples:
    """P(x|y): only the first half of the classes is shifted."""
    first, x = _first_half(y), x.copy()
    x[first] = shift(x, y, rng)[0][first]
    return x, y


def usual_shifts(images: bool) -> dict[str, Shift]:
    """What a stress test tries unless it is told otherwise."""
    inputs: dict[str, Shift] = (
        {f"P(x): {level}": partial(transformed, level) for level in LEVELS[1:]}
        if images
        else {f"P(x): {f.__name__} {size:g}": partial(f, size) for f in (noisy, offset) for size in (0.5, 1)}
    )
    name, part = ("aggressive", partial(transformed, "aggressive")) if images else ("offset 1", partial(offset, 1))
    mixes: dict[str, Shift] = {f"P(y): {mix}": partial(remixed, share) for mix, share in (("9:1", 0.9), ("1:9", 0.1))}
    return inputs | mixes | {f"P(x|y): {name}": partial(half_of_classes, part)}
