"""The forward and backward pass of a network with one wide hidden layer and few outputs: the usual kind.

Here a hidden unit is a lane, so rows are used as they lie and gradients need no sums across lanes. The
weights are rearranged into panels, one for each wide vector of hidden units: a vector for each input, one for the
biases, padding up to a multiple of four, and a vector for each output. The outputs' biases follow the last.
"""

from typing import Any

import numpy as np

from driftfed._support.arrays import Ints
from driftfed._support.compiling import inlined, inner
from driftfed._support.simd import (
    LANES,
    WIDE,
    Pointer,
    Vector,
    add_totals,
    fma,
    fma_folded,
    load,
    load_wide,
    maximum,
    shift,
    splat,
    splat_wide,
    store,
    total,
    where_positive,
)
from driftfed.models.dense.network import BLOCK, Flag

MOST_OUTPUTS = 16
FEW_INPUTS = 4  # with fewer, hidden activations are cheaper to work out again than to fetch from the second cache

Four = tuple[Vector, Vector, Vector, Vector]


def suits(widths: tuple[int, ...]) -> bool:
    """Return whether a network of these widths is to be laid out in panels."""
    return len(widths) == 3 and widths[1] >= LANES and widths[2] <= MOST_OUTPUTS


def places(widths: tuple[int, ...]) -> Ints:
    """Return where each weight of the flat vector lies among the panels."""
    inputs, hidden, outputs = widths
    length, panels = _shape.py_func(widths)  # type: ignore[attr-defined]
    units = np.arange(hidden) // WIDE * (length + outputs) * WIDE + np.arange(hidden) % WIDE
    first, second = units[:, None] + np.arange(inputs) * WIDE, units + (length + np.arange(outputs)[:, None]) * WIDE
    biases = panels * (length + outputs) * WIDE + np.arange(outputs)
    return np.concatenate([first.ravel(), units + inputs * WIDE, second.ravel(), biases])


def space_needed(widths: tuple[int, ...]) -> int:
    """Return the room for a block's outputs, their partial sums, its rows, and its hidden activations."""
    length, panels = _shape.py_func(widths)  # type: ignore[attr-defined]
    return (widths[2] * (1 + LANES) + length + (panels + 1) * WIDE) * BLOCK


@inner
def _shape(widths: Any) -> tuple[int, int]:
    """Return the padded length of a row with its constant 1, and the number of panels."""
    return (widths[0] + 4) // 4 * 4, (widths[1] + WIDE - 1) // WIDE


@inlined
def _products(scalars: Pointer, across: int, along: int, vectors: Pointer, length: int) -> Four:
    """Return, for j from 0 to 3, the sum over k of ``scalars[j * across + k * along] * vectors[k]``."""
    vector = load_wide(vectors, 0)
    s0, s1 = splat_wide(scalars[0]) * vector, splat_wide(scalars[across]) * vector
    s2, s3 = splat_wide(scalars[2 * across]) * vector, splat_wide(scalars[3 * across]) * vector
    for k in range(1, length):
        vector, column = load_wide(vectors, k * WIDE), shift(scalars, k * along)
        s0 = fma(splat_wide(column[0]), vector, s0)
        s1 = fma(splat_wide(column[across]), vector, s1)
        s2 = fma(splat_wide(column[2 * across]), vector, s2)
        s3 = fma(splat_wide(column[3 * across]), vector, s3)
    return s0, s1, s2, s3


@inlined
def _hidden(rows: Pointer, length: int, w: Pointer, inputs: int) -> Four:
    """Return one panel's activations on four rows."""
    (h0, h1, h2, h3), zero = _products(rows, length, 1, w, inputs + 1), splat_wide(0.0)
    return maximum(zero, h0), maximum(zero, h1), maximum(zero, h2), maximum(zero, h3)


@inlined
def _store_four(out: Pointer, four: Four) -> None:
    store(out, 0, four[0])
    store(out, WIDE, four[1])
    store(out, 2 * WIDE, four[2])
    store(out, 3 * WIDE, four[3])


@inlined
def _load_four(source: Pointer) -> Four:
    return load_wide(source, 0), load_wide(source, WIDE), load_wide(source, 2 * WIDE), load_wide(source, 3 * WIDE)


@inlined
def _add_four(out: Pointer, four: Four) -> None:
    old = _load_four(out)
    _store_four(out, (old[0] + four[0], old[1] + four[1], old[2] + four[2], old[3] + four[3]))


@inner
def forward(
    w: Pointer, widths: Pointer, x: Pointer, rows: Pointer, count: int, lanes: int, space: Pointer, keep: Flag
) -> Pointer:
    """Return where the raw outputs of ``count`` rows are. ``keep`` says whether `backward` follows."""
    (length, panels), inputs, outputs = _shape(widths), widths[0], widths[2]
    samples = (count + 3) // 4 * 4
    sums = shift(space, outputs * BLOCK)
    block = shift(sums, outputs * BLOCK * LANES)
    hidden = shift(block, (length + WIDE) * BLOCK)
    for sample in range(samples):
        row, copy = shift(x, rows[sample if sample < count else 0] * inputs), shift(block, sample * length)
        if inputs >= LANES:
            for i in range(0, inputs - LANES, LANES):
                store(copy, i, load(row, i))
            store(copy, inputs - LANES, load(row, inputs - LANES))
        else:
            for i in range(inputs):
                copy[i] = row[i]
        copy[inputs] = 1  # the padding after it is never written, and stays 0
    for at in range(0, samples * outputs * LANES, LANES):
        store(sums, at, splat(0.0))
    for _ in range(panels):
        for sample in range(0, samples, 4):
            four = h0, h1, h2, h3 = _hidden(shift(block, sample * length), length, w, inputs)
            if keep and inputs >= FEW_INPUTS:
                _store_four(shift(hidden, sample * WIDE), four)
            for c in range(outputs):
                out, partial = load_wide(w, (length + c) * WIDE), shift(sums, (sample * outputs + 4 * c) * LANES)
                store(partial, 0, fma_folded(h0, out, load(partial, 0)))
                store(partial, LANES, fma_folded(h1, out, load(partial, LANES)))
                store(partial, 2 * LANES, fma_folded(h2, out, load(partial, 2 * LANES)))
                store(partial, 3 * LANES, fma_folded(h3, out, load(partial, 3 * LANES)))
        w, hidden = shift(w, (length + outputs) * WIDE), shift(hidden, samples * WIDE)
    for c in range(outputs):
        for lane in range(0, lanes, LANES):
            store(space, c * lanes + lane, splat(w[c]))
        for sample in range(0, samples, 4):
            partial = shift(sums, (sample * outputs + 4 * c) * LANES)
            scores = shift(space, c * lanes + sample)
            add_totals(
                scores, load(partial, 0), load(partial, LANES), load(partial, 2 * LANES), load(partial, 3 * LANES)
            )
    return space


@inlined
def pieces(widths: Pointer) -> tuple[int, int]:
    """Return the number of panels, and the floats in each. The outputs' biases are one more piece, of one vector."""
    length, panels = _shape(widths)
    return panels, (length + widths[2]) * WIDE


@inner
def backward(
    piece: int, w: Pointer, gradient: Pointer, widths: Pointer, count: int, lanes: int, delta: Pointer
) -> None:
    """Add a block's gradient for one of the `pieces`, at which ``w`` and ``gradient`` point.

    ``delta`` has the gradient of the outputs, where `forward` left them.
    """
    length, panels = _shape(widths)
    inputs = widths[0]
    outputs = widths[2]
    if piece == panels:
        for c in range(outputs):
            bias = splat(0.0)
            for lane in range(0, lanes, LANES):
                bias = bias + load(delta, c * lanes + lane)
            gradient[c] += total(bias)
        return

    samples = (count + 3) // 4 * 4
    block = shift(delta, outputs * (1 + LANES) * BLOCK)
    errors = shift(block, length * BLOCK)
    hidden = shift(errors, WIDE * BLOCK + piece * samples * WIDE * (inputs >= FEW_INPUTS))
    for sample in range(0, samples, 4):
        if inputs < FEW_INPUTS:
            _store_four(shift(hidden, sample * WIDE), _hidden(shift(block, sample * length), length, w, inputs))
        e0, e1, e2, e3 = _products(shift(delta, sample), 1, lanes, shift(w, length * WIDE), outputs)
        h0, h1, h2, h3 = _load_four(shift(hidden, sample * WIDE))
        gated = where_positive(h0, e0), where_positive(h1, e1), where_positive(h2, e2), where_positive(h3, e3)
        _store_four(shift(errors, sample * WIDE), gated)
    for i in range(0, length, 4):
        _add_four(shift(gradient, i * WIDE), _products(shift(block, i), 1, length, errors, count))
    for c in range(0, outputs - 3, 4):
        _add_four(shift(gradient, (length + c) * WIDE), _products(shift(delta, c * lanes), lanes, 1, hidden, count))
    for c in range(outputs - outputs % 4, outputs):
        g0 = g1 = g2 = g3 = splat_wide(0.0)
        for sample in range(0, samples, 4):
            partial, (h0, h1, h2, h3) = shift(delta, c * lanes + sample), _load_four(shift(hidden, sample * WIDE))
            g0, g1 = fma(splat_wide(partial[0]), h0, g0), fma(splat_wide(partial[1]), h1, g1)
            g2, g3 = fma(splat_wide(partial[2]), h2, g2), fma(splat_wide(partial[3]), h3, g3)
        store(gradient, (length + c) * WIDE, load_wide(gradient, (length + c) * WIDE) + ((g0 + g1) + (g2 + g3)))
