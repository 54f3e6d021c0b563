"""One update of SGD or Adam, by PyTorch's formulas. Each clears the gradient that it has used."""

import math
from typing import Any

import numpy as np

from driftfed._support.compiling import inner
from driftfed._support.simd import LANES, Pointer, Vector, fma, load, maximum, shift, splat, sqrt, store
from driftfed.options.training import LocalTraining

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
MOMENTS = 3  # the most vectors that an optimiser keeps: Adam's two moments, and AMSGrad's peak

# `LocalTraining` as compiled code reads it. No epochs is 0.
SETTINGS = np.dtype(
    [(name, np.float64) for name in ("lr", "momentum", "weight_decay", "proximal")]
    + [(name, np.int64) for name in ("adam", "amsgrad", "restart", "moments", "batch", "local_steps", "epochs")]
)


def moments_of(s: LocalTraining) -> int:
    """How many vectors of state this optimiser keeps. No two kinds keep the same number."""
    return 2 + s.amsgrad if s.optimizer == "adam" else int(s.momentum > 0)


def as_record(s: LocalTraining) -> tuple[float, ...]:
    """The settings in the order of `SETTINGS`."""
    kind = (s.optimizer == "adam", s.amsgrad, s.restart_optimizer, moments_of(s))
    return (s.lr, s.momentum, s.weight_decay, s.proximal, *kind, s.batch, s.local_steps, s.epochs or 0)


@inner
def _take_gradient(gradient: Pointer, w: Pointer, anchor: Pointer, at: int, decay: Vector, pull: Any) -> Vector:
    """The loss's gradient plus those of weight decay and the proximal term."""
    g = fma(decay, load(w, at), load(gradient, at))
    store(gradient, at, splat(0.0))
    return fma(splat(pull), load(w, at) - load(anchor, at), g) if pull else g


@inner
def sgd(w: Pointer, gradient: Pointer, anchor: Pointer, velocity: Pointer, size: int, s: Any) -> None:
    rate, decay, momentum = splat(-s.lr), splat(s.weight_decay), splat(s.momentum)
    pull, heavy = np.float32(s.proximal), s.momentum > 0
    for at in range(0, size, LANES):
        g = _take_gradient(gradient, w, anchor, at, decay, pull)
        if heavy:
            g = fma(momentum, load(velocity, at), g)
            store(velocity, at, g)
        store(w, at, fma(rate, g, load(w, at)))


@inner
def adam(
    w: Pointer, gradient: Pointer, anchor: Pointer, moments: Pointer, size: int, s: Any, power1: float, power2: float
) -> None:
    """``power1`` and ``power2`` are the two betas, raised to the number of this update."""
    second, peaks = shift(moments, size), shift(moments, 2 * size)
    rate, unbias = splat(-s.lr / (1 - power1)), splat(1 / math.sqrt(1 - power2))
    decay, pull, amsgrad = splat(s.weight_decay), np.float32(s.proximal), s.amsgrad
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
