"""The forward and backward pass of a dense network on one block of samples.

Activations are stored as (units, lanes): a sample is a lane, so vectors run along the batch however
narrow the layers are. ``lanes`` is the block's size rounded up to whole vectors. Each layer's activations
follow those of the layer before, and the backward pass overwrites them with their gradients.
"""

import numpy as np

from driftfed._support.compiling import inner
from driftfed._support.simd import (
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
from driftfed.models.dense.machine import gemm

Flag = bool | np.bool_  # a NumPy one is no literal to Numba, so both values share one compiled function

BLOCK = 128  # the most samples in a block; longer batches are summed block by block
BLAS_WEIGHTS = 8192  # a layer with so many weights goes to BLAS...
BLAS_WIDTH = 16  # ...unless one side is narrower than this
_FEW_FEATURES = 8


@inner
def uses_blas(inputs: int, outputs: int) -> bool:
    return inputs * outputs >= BLAS_WEIGHTS and inputs >= BLAS_WIDTH and outputs >= BLAS_WIDTH


@inner
def _put(out: Pointer, at: int, value: Vector, floor: Vector, backward: Flag) -> None:
    store(out, at, where_positive(load(out, at), value) if backward else maximum(floor, value))


@inner
def _propagate(
    out: Pointer, w: Pointer, source: Pointer, units: int, depth: int, lanes: int, floor: Vector, backward: Flag
) -> None:
    """Forward: ``out = max(floor, w @ source + bias)``. Backward: ``out = w.T @ source`` where it was > 0."""
    unit_stride, depth_stride = (1, units) if backward else (depth, 1)
    bias = shift(w, units * depth)
    zero = splat(0.0)
    blocked = units - units % 4
    for u in range(0, blocked, 4):
        for lane in range(0, lanes, LANES):
            s0 = s1 = s2 = s3 = zero
            if not backward:
                s0, s1 = splat(bias[u]), splat(bias[u + 1])
                s2, s3 = splat(bias[u + 2]), splat(bias[u + 3])
            for k in range(depth):
                value = load(source, k * lanes + lane)
                column = shift(w, u * unit_stride + k * depth_stride)
                s0 = fma(splat(column[0]), value, s0)
                s1 = fma(splat(column[unit_stride]), value, s1)
                s2 = fma(splat(column[2 * unit_stride]), value, s2)
                s3 = fma(splat(column[3 * unit_stride]), value, s3)
            _put(out, u * lanes + lane, s0, floor, backward)
            _put(out, (u + 1) * lanes + lane, s1, floor, backward)
            _put(out, (u + 2) * lanes + lane, s2, floor, backward)
            _put(out, (u + 3) * lanes + lane, s3, floor, backward)
    for u in range(blocked, units, 2):
        v = u + 1 if u + 1 < units else u
        for lane in range(0, lanes, LANES):
            s0 = s1 = zero
            if not backward:
                s0, s1 = splat(bias[u]), splat(bias[v])
            for k in range(depth):
                value = load(source, k * lanes + lane)
                s0 = fma(splat(w[u * unit_stride + k * depth_stride]), value, s0)
                s1 = fma(splat(w[v * unit_stride + k * depth_stride]), value, s1)
            _put(out, u * lanes + lane, s0, floor, backward)
            if v != u:
                _put(out, v * lanes + lane, s1, floor, backward)


@inner
def _add_products(gradient: Pointer, delta: Pointer, source: Pointer, outputs: int, inputs: int, lanes: int) -> None:
    """``gradient += delta @ source.T``."""
    blocked = inputs - inputs % 4
    for o in range(outputs):
        for i in range(0, blocked, 4):
            s0 = s1 = s2 = s3 = splat(0.0)
            for lane in range(0, lanes, LANES):
                value = load(delta, o * lanes + lane)
                s0 = fma(load(source, i * lanes + lane), value, s0)
                s1 = fma(load(source, (i + 1) * lanes + lane), value, s1)
                s2 = fma(load(source, (i + 2) * lanes + lane), value, s2)
                s3 = fma(load(source, (i + 3) * lanes + lane), value, s3)
            add_totals(shift(gradient, o * inputs + i), s0, s1, s2, s3)
        for i in range(blocked, inputs):
            s0 = splat(0.0)
            for lane in range(0, lanes, LANES):
                s0 = fma(load(source, i * lanes + lane), load(delta, o * lanes + lane), s0)
            gradient[o * inputs + i] += total(s0)


@inner
def forward(
    w: Pointer, widths: Pointer, depth: int, x: Pointer, rows: Pointer, count: int, lanes: int, space: Pointer
) -> Pointer:
    """Fill ``space`` with the activations of ``count`` rows, and return where their raw outputs are."""
    features = widths[0]
    for i in range(features):
        store(space, (i + 1) * lanes - LANES, splat(0.0))
    if features <= _FEW_FEATURES:  # a loop over so few would cost more to enter than to run
        for i in range(features):
            for sample in range(count):
                space[i * lanes + sample] = x[rows[sample] * features + i]
    else:
        for sample in range(count):
            row = shift(x, rows[sample] * features)
            for i in range(features):
                space[i * lanes + sample] = row[i]
    return forward_layers(w, widths, depth, lanes, space)


@inner
def forward_layers(w: Pointer, widths: Pointer, depth: int, lanes: int, space: Pointer) -> Pointer:
    """Run the inputs at the start of ``space`` through the layers, and return where the raw outputs are."""
    for layer in range(depth):
        inputs, outputs = widths[layer], widths[layer + 1]
        out = shift(space, inputs * lanes)
        floor = splat(0.0 if layer + 1 < depth else -np.inf)
        if uses_blas(inputs, outputs):
            gemm(out, w, False, space, False, outputs, lanes, inputs, 0.0)
            for o in range(outputs):
                bias = splat(w[inputs * outputs + o])
                for at in range(o * lanes, (o + 1) * lanes, LANES):
                    store(out, at, maximum(floor, load(out, at) + bias))
        else:
            _propagate(out, w, space, outputs, inputs, lanes, floor, np.bool_(False))
        w, space = shift(w, (inputs + 1) * outputs), out
    return space


@inner
def backward(
    w_end: Pointer,
    gradient_end: Pointer,
    widths: Pointer,
    lowest: int,
    depth: int,
    lanes: int,
    delta: Pointer,
    spare: Pointer,
) -> None:
    """Add a block's gradient, given that of the outputs in ``delta``, where `forward` left them.

    The weights and their gradient are given by their ends. The layers below ``lowest`` are left out. ``spare`` has room
    for the widest layer's outputs.
    """
    w, gradient = w_end, gradient_end
    for layer in range(depth - 1, lowest - 1, -1):
        inputs, outputs = widths[layer], widths[layer + 1]
        w, gradient = shift(w, -(inputs + 1) * outputs), shift(gradient, -(inputs + 1) * outputs)
        source = shift(delta, -inputs * lanes)
        for o in range(outputs):
            bias = splat(0.0)
            for lane in range(0, lanes, LANES):
                bias = bias + load(delta, o * lanes + lane)
            gradient[inputs * outputs + o] += total(bias)
        if uses_blas(inputs, outputs):
            gemm(gradient, delta, False, source, True, outputs, inputs, lanes, 1.0)
            if layer:
                gemm(spare, w, True, delta, False, inputs, lanes, outputs, 0.0)
                for at in range(0, inputs * lanes, LANES):
                    store(source, at, where_positive(load(source, at), load(spare, at)))
        else:
            _add_products(gradient, delta, source, outputs, inputs, lanes)
            if layer:
                _propagate(source, w, delta, inputs, outputs, lanes, splat(0.0), np.bool_(True))
        delta = source
