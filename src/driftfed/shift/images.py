"""The random transforms of images in Tudor's thesis (TU Delft, 2024), at five levels of severity."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from driftfed._support.arrays import Floats
from driftfed.errors import InputError, unknown

LEVELS = ("none", "train", "aggressive", "blur", "noise")

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)[:, None, None]  # These are from ITU-R BT.601.
_BLUR_SIGMAS = (0.1, 2)
_NOISE_DEVIATION = 0.1


class _Jitter(NamedTuple):
    """A jitter has the ranges of two random factors, and the shares of the images that turn grey or are mirrored."""

    brightness: tuple[float, float]
    contrast: tuple[float, float]
    grey_share: float
    mirrored_share: float


_MILD = _Jitter(brightness=(0.5, 1.5), contrast=(0.6, 1.4), grey_share=0.5, mirrored_share=0)
_AGGRESSIVE = _Jitter(brightness=(0, 2), contrast=(0.1, 1.9), grey_share=1, mirrored_share=0.5)


def _grey(x: Floats) -> Floats:
    """Return one channel: the luma of colour images, or else the mean of the channels."""
    if x.shape[1] == len(_LUMA_WEIGHTS):
        return (x * _LUMA_WEIGHTS).sum(axis=1, keepdims=True)
    return x.mean(axis=1, keepdims=True)


def blurred(x: Floats, sigma: Floats) -> Floats:
    """Blur images with a Gaussian kernel of three by three, one axis after the other, with the border reflected."""
    neighbour_weight = np.exp(-0.5 / sigma**2)
    for _ in range(2):
        padded = np.pad(x, [(0, 0), (0, 0), (0, 0), (1, 1)], mode="reflect")
        neighbours = padded[..., :-2] + padded[..., 2:]
        x = (x + neighbour_weight * neighbours) / (1 + 2 * neighbour_weight)
        x = x.swapaxes(2, 3)
    return x


def _draw_for_each(x: Floats, rng: np.random.Generator, low: float = 0, high: float = 1) -> Floats:
    """Draw a uniform number for each image, shaped so that it applies to all its pixels."""
    return rng.uniform(low, high, (len(x), 1, 1, 1)).astype(np.float32)


def _jittered(x: Floats, jitter: _Jitter, rng: np.random.Generator) -> Floats:
    """Change brightness and contrast in a random order, and then turn some images grey and mirror some."""
    brightness = _draw_for_each(x, rng, *jitter.brightness)
    contrast = _draw_for_each(x, rng, *jitter.contrast)
    brightness_first = _draw_for_each(x, rng) < 0.5
    x = (x * np.where(brightness_first, brightness, 1)).clip(0, 1)
    x = (contrast * x + (1 - contrast) * _grey(x).mean(axis=(2, 3), keepdims=True)).clip(0, 1)
    x = (x * np.where(brightness_first, 1, brightness)).clip(0, 1)
    x = np.where(_draw_for_each(x, rng) < jitter.grey_share, _grey(x), x)
    if jitter.mirrored_share:
        x = np.where(_draw_for_each(x, rng) < jitter.mirrored_share, x[..., ::-1], x)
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
    x: Floats = np.array(images, np.float32)
    if level not in LEVELS:
        raise unknown("level", level, LEVELS)
    if x.ndim != 4 or not (x.min(initial=0) >= 0 and x.max(initial=0) <= 1):
        raise InputError(f"Images must be (count, channels, height, width), from 0 to 1. These are {x.shape}.")
    if level == "none":
        return x
    x = _jittered(x, _MILD if level == "train" else _AGGRESSIVE, rng)
    if level == "blur" or (level == "noise" and blur):
        x = blurred(x, _draw_for_each(x, rng, *_BLUR_SIGMAS))
    if level == "noise":
        x = x + _NOISE_DEVIATION * rng.standard_normal(x.shape, np.float32)
    return x.clip(0, 1)
