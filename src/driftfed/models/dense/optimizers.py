"""One update of SGD or Adam, by PyTorch's formulas. Each clears the gradient that it has used."""

import math
from typing import Any

import numpy as np

from driftfed._support.compiling import inner
from driftfed._support.simd import LANES, Pointer, Vector, fma, load, maximum, shift, splat, sqrt, store, where_positive
from driftfed.options.training import LocalTraining

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
MOMENTS = 3  # the most vectors that an optimiser keeps: Adam's two moments, and AMSGrad's peak

# `LocalTraining` as compiled code reads it. No epochs is 0.
SETTINGS = np.dtype(
    [(name, np.float64) for name in ("lr", "momentum", "weight_decay", "proximal")]
    + [(name, np.int64) for name in ("adam", "amsgrad", "restart", "moments", "batch", "local_steps", "epochs")]
)


def moments_of(settings: LocalTraining) -> int:
    """Return how many vectors of state this optimiser keeps. No two kinds keep the same number."""
    return 2 + settings.amsgrad if settings.optimizer == "adam" else int(settings.momentum > 0)


def as_record(settings: LocalTraining) -> tuple[float, ...]:
    """Return the settings in the order of `SETTINGS`."""
    kind = (settings.optimizer == "adam", settings.amsgrad, settings.restart_optimizer, moments_of(settings))
    return (
        settings.lr,
        settings.momentum,
        settings.weight_decay,
        settings.proximal,
        *kind,
        settings.batch,
        settings.local_steps,
        settings.epochs or 0,
    )


@inner
def _take_gradient(gradient: Pointer, w: Pointer, anchor: Pointer, at: int, decay: Vector, pull: Any) -> Vector:
    """Return the loss's gradient plus those of weight decay and the proximal term."""
    g = fma(decay, load(w, at), load(gradient, at))
    store(gradient, at, splat(0.0))
    return fma(splat(pull), load(w, at) - load(anchor, at), g) if pull else g


@inner
def sgd(w: Pointer, gradient: Pointer, anchor: Pointer, velocity: Pointer, size: int, settings: Any) -> None:
    """Make one update of SGD, with heavy-ball momentum if that is set."""
    rate = splat(-settings.lr)
    decay = splat(settings.weight_decay)
    momentum = splat(settings.momentum)
    pull = np.float32(settings.proximal)
    has_momentum = settings.momentum > 0
    for at in range(0, size, LANES):
        g = _take_gradient(gradient, w, anchor, at, decay, pull)
        if has_momentum:
            g = fma(momentum, load(velocity, at), g)
            store(velocity, at, g)
        store(w, at, fma(rate, g, load(w, at)))


@inner
def adam(
    w: Pointer,
    gradient: Pointer,
    anchor: Pointer,
    moments: Pointer,
    size: int,
    settings: Any,
    power1: float,
    power2: float,
) -> None:
    """Make one update of Adam (Kingma and Ba, 2015). ``power1`` and ``power2`` are the betas to the update's number."""
    second = shift(moments, size)
    peaks = shift(moments, 2 * size)
    rate = splat(-settings.lr / (1 - power1))
    unbias = splat(1 / math.sqrt(1 - power2))
    decay = splat(settings.weight_decay)
    pull = np.float32(settings.proximal)
    amsgrad = settings.amsgrad
    for at in range(0, size, LANES):
        g = _take_gradient(gradient, w, anchor, at, decay, pull)
        m = fma(splat(BETA1), load(moments, at), splat(1 - BETA1) * g)
        v = fma(splat(BETA2), load(second, at), splat(1 - BETA2) * g * g)
        store(moments, at, m)
        store(second, at, v)
        if amsgrad:
            v = maximum(load(peaks, at), v)
            store(peaks, at, v)
        store(w, at, fma(rate, m / fma(sqrt(v), unbias, splat(EPSILON)), load(w, at)))


@inner
def restore_frozen(w: Pointer, origin: Pointer, mobility: Pointer, size: int) -> None:
    """Put back the weights whose mobility is negative."""
    for at in range(0, size, LANES):
        moves = load(mobility, at)
        store(w, at, where_positive(moves, load(w, at)) + where_positive(splat(0.0) - moves, load(origin, at)))
