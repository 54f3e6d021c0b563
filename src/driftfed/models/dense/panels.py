"""The forward and backward pass of a network with one wide hidden layer and few classes: the usual kind.

Here a hidden unit is a lane, so rows are used as they lie and gradients need no sums across lanes. The
weights are rearranged into panels, one for each vector of hidden units: a vector for each input, one for the
biases, padding up to a multiple of four, and a vector for each class. The classes' biases follow the last.
"""

from typing import Any

import numpy as np

from driftfed.arrays import Ints
from driftfed.models.compiling import inlined, inner
from driftfed.models.dense.network import BLOCK, Flag, softmax
from driftfed.models.dense.vectors import (
    LANES,
    Pointer,
    Vector,
    add_totals,
    fma,
    load,
    maximum,
    shift,
    splat,
    store,
    total,
    where_positive,
)

MOST_CLASSES = 16


def suits(widths: tuple[int, ...]) -> bool:
    """Whether a network of these widths is to be laid out in panels."""
    return len(widths) == 3 and widths[1] >= LANES and widths[2] <= MOST_CLASSES


def places(widths: tuple[int, ...]) -> Ints:
    """Where each weight of the flat vector lies among the panels."""
    inputs, hidden, classes = widths
    wide, panels = _shape.py_func(widths)  # type: ignore[attr-defined]
    units = np.arange(hidden) // LANES * (wide + classes) * LANES + np.arange(hidden) % LANES
    first, second = units[:, None] + np.arange(inputs) * LANES, units + (wide + np.arange(classes)[:, None]) * LANES
    biases = panels * (wide + classes) * LANES + np.arange(classes)
    return np.concatenate([first.ravel(), units + inputs * LANES, second.ravel(), biases])


def space_needed(widths: tuple[int, ...]) -> int:
    """Room for a block's class scores, their partial sums, its rows, and its hidden activations."""
    wide, panels = _shape.py_func(widths)  # type: ignore[attr-defined]
    return (widths[2] * (1 + LANES) + wide + (panels + 1) * LANES) * BLOCK


@inner
def _shape(widths: Any) -> tuple[int, int]:
    """The padded length of a row with its constant 1, and the number of panels."""
    return (widths[0] + 4) // 4 * 4, (widths[1] + LANES - 1) // LANES


@inlined
def _products(
    scalars: Pointer, across: int, along: int, vectors: Pointer, length: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """For j from 0 to 3, the sum over k of ``scalars[j * across + k * along] * vectors[k]``."""
    s0 = s1 = s2 = s3 = splat(0.0)
    for k in range(length):
        vector, column = load(vectors, k * LANES), shift(scalars, k * along)
        s0 = fma(splat(column[0]), vector, s0)
        s1 = fma(splat(column[across]), vector, s1)
        s2 = fma(splat(column[2 * across]), vector, s2)
        s3 = fma(splat(column[3 * across]), vector, s3)
    return s0, s1, s2, s3


@inner
def forward(
    w: Pointer, widths: Pointer, x: Pointer, rows: Pointer, count: int, lanes: int, space: Pointer, keep: Flag
) -> Pointer:
    """Return where the probabilities of ``count`` rows are. ``keep`` says whether `backward` follows."""
    (wide, panels), inputs, classes = _shape(widths), widths[0], widths[2]
    samples, zero = (count + 3) // 4 * 4, splat(0.0)
    sums = shift(space, classes * BLOCK)
    block = shift(sums, classes * BLOCK * LANES)
    hidden = shift(block, (wide + LANES) * BLOCK)
    for sample in range(samples):
        row, copy = shift(x, rows[sample if sample < count else 0] * inputs), shift(block, sample * wide)
        if inputs >= LANES:
            for i in range(0, inputs - LANES, LANES):
                store(copy, i, load(row, i))
            store(copy, inputs - LANES, load(row, inputs - LANES))
        else:
            for i in range(inputs):
                copy[i] = row[i]
        copy[inputs] = 1  # the padding after it is never written, and stays 0
    for at in range(0, samples * classes * LANES, LANES):
        store(sums, at, zero)
    for _ in range(panels):
        for sample in range(0, samples, 4):
            h0, h1, h2, h3 = _products(shift(block, sample * wide), wide, 1, w, inputs + 1)
            h0, h1, h2, h3 = maximum(zero, h0), maximum(zero, h1), maximum(zero, h2), maximum(zero, h3)
            if keep:
                store(hidden, sample * LANES, h0)
                store(hidden, (sample + 1) * LANES, h1)
                store(hidden, (sample + 2) * LANES, h2)
                store(hidden, (sample + 3) * LANES, h3)
            for c in range(classes):
                out, own = load(w, (wide + c) * LANES), shift(sums, (sample * classes + 4 * c) * LANES)
                store(own, 0, fma(h0, out, load(own, 0)))
                store(own, LANES, fma(h1, out, load(own, LANES)))
                store(own, 2 * LANES, fma(h2, out, load(own, 2 * LANES)))
                store(own, 3 * LANES, fma(h3, out, load(own, 3 * LANES)))
        w, hidden = shift(w, (wide + classes) * LANES), shift(hidden, samples * LANES)
    for c in range(classes):
        for lane in range(0, lanes, LANES):
            store(space, c * lanes + lane, splat(w[c]))
        for sample in range(0, samples, 4):
            own = shift(sums, (sample * classes + 4 * c) * LANES)
            scores = shift(space, c * lanes + sample)
            add_totals(scores, load(own, 0), load(own, LANES), load(own, 2 * LANES), load(own, 3 * LANES))
    softmax(space, classes, lanes)
    return space


@inner
def backward(w: Pointer, gradient: Pointer, widths: Pointer, count: int, lanes: int, delta: Pointer) -> None:
    """Add a block's gradient, given that of the class scores in ``delta``, where `forward` left them."""
    (wide, panels), classes, samples = _shape(widths), widths[2], (count + 3) // 4 * 4
    block = shift(delta, classes * (1 + LANES) * BLOCK)
    errors = shift(block, wide * BLOCK)
    hidden = shift(errors, LANES * BLOCK)
    for _ in range(panels):
        for sample in range(0, samples, 4):
            e0, e1, e2, e3 = _products(shift(delta, sample), 1, lanes, shift(w, wide * LANES), classes)
            own, gates = shift(errors, sample * LANES), shift(hidden, sample * LANES)
            store(own, 0, where_positive(load(gates, 0), e0))
            store(own, LANES, where_positive(load(gates, LANES), e1))
            store(own, 2 * LANES, where_positive(load(gates, 2 * LANES), e2))
            store(own, 3 * LANES, where_positive(load(gates, 3 * LANES), e3))
        for i in range(0, wide, 4):
            g0, g1, g2, g3 = _products(shift(block, i), 1, wide, errors, count)
            own = shift(gradient, i * LANES)
            store(own, 0, load(own, 0) + g0)
            store(own, LANES, load(own, LANES) + g1)
            store(own, 2 * LANES, load(own, 2 * LANES) + g2)
            store(own, 3 * LANES, load(own, 3 * LANES) + g3)
        for c in range(classes):
            g0 = g1 = g2 = g3 = splat(0.0)
            for sample in range(0, samples, 4):
                own, gates = shift(delta, c * lanes + sample), shift(hidden, sample * LANES)
                g0 = fma(splat(own[0]), load(gates, 0), g0)
                g1 = fma(splat(own[1]), load(gates, LANES), g1)
                g2 = fma(splat(own[2]), load(gates, 2 * LANES), g2)
                g3 = fma(splat(own[3]), load(gates, 3 * LANES), g3)
            store(gradient, (wide + c) * LANES, load(gradient, (wide + c) * LANES) + ((g0 + g1) + (g2 + g3)))
        w, gradient = shift(w, (wide + classes) * LANES), shift(gradient, (wide + classes) * LANES)
        hidden = shift(hidden, samples * LANES)
    for c in range(classes):
        bias = splat(0.0)
        for lane in range(0, lanes, LANES):
            bias = bias + load(delta, c * lanes + lane)
        gradient[c] += total(bias)
