"""One update of SGD or Adam, by PyTorch's formulas. Each clears the gradient that it has used."""

import math
from typing import Any, NamedTuple

import numpy as np

from driftfed._support.compiling import inlined, inner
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


class Update(NamedTuple):
    """One update of one client's weights. Each pointer is to the start of a packed vector."""

    old: Pointer
    new: Pointer  # which may be the same
    anchor: Pointer
    moments: Pointer
    size: int  # of a packed vector
    power1: float  # Adam's betas to the number of the update
    power2: float


@inner
def apply_update(update: Update, settings: Any, gradient: Pointer, start: Any, length: int) -> None:
    """Update so many weights from ``start`` on, given a pointer to their gradient."""
    old = shift(update.old, start)
    new = shift(update.new, start)
    anchor = shift(update.anchor, start)
    first = shift(update.moments, start)
    decay = splat(settings.weight_decay)
    pull = np.float32(settings.proximal)
    if not settings.adam:  # SGD, with heavy-ball momentum if that is set
        rate = splat(-settings.lr)
        momentum = splat(settings.momentum)
        has_momentum = settings.momentum > 0
        for at in range(0, length, LANES):
            g = _take_gradient(gradient, old, anchor, at, decay, pull)
            if has_momentum:
                g = fma(momentum, load(first, at), g)
                store(first, at, g)
            store(new, at, fma(rate, g, load(old, at)))
        return

    # Adam (Kingma and Ba, 2015)
    second = shift(first, update.size)
    peaks = shift(second, update.size)
    rate = splat(-settings.lr / (1 - update.power1))
    unbias = splat(1 / math.sqrt(1 - update.power2))
    amsgrad = settings.amsgrad
    for at in range(0, length, LANES):
        g = _take_gradient(gradient, old, anchor, at, decay, pull)
        m = fma(splat(BETA1), load(first, at), splat(1 - BETA1) * g)
        v = fma(splat(BETA2), load(second, at), splat(1 - BETA2) * g * g)
        store(first, at, m)
        store(second, at, v)
        if amsgrad:
            v = maximum(load(peaks, at), v)
            store(peaks, at, v)
        store(new, at, fma(rate, m / fma(sqrt(v), unbias, splat(EPSILON)), load(old, at)))


@inlined
def _take_gradient(gradient: Pointer, w: Pointer, anchor: Pointer, at: int, decay: Vector, pull: Any) -> Vector:
    """Return the loss's gradient plus those of weight decay and the proximal term."""
    g = fma(decay, load(w, at), load(gradient, at))
    store(gradient, at, splat(0.0))
    return fma(splat(pull), load(w, at) - load(anchor, at), g) if pull else g


@inner
def restore_frozen(w: Pointer, origin: Pointer, mobility: Pointer, size: int) -> None:
    """Put back the weights whose mobility is negative."""
    for at in range(0, size, LANES):
        moves = load(mobility, at)
        store(w, at, where_positive(moves, load(w, at)) + where_positive(splat(0.0) - moves, load(origin, at)))
