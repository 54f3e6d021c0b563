"""The forward and backward pass in whichever layout suits the network, and prediction with threads in parallel."""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from driftfed._support.arrays import Floats, Ints
from driftfed._support.compiling import entry, inlined, inner
from driftfed._support.simd import LANES, Pointer, address, shift
from driftfed.models.dense import network as by_sample
from driftfed.models.dense import panels
from driftfed.models.dense.inputs import InputPointers, Inputs, sparse_forward
from driftfed.models.dense.machine import flush_denormals, restore_denormals
from driftfed.models.dense.network import BLOCK, Flag
from driftfed.tasks.compiled import apply_link

# The layouts: that of `network`, that of `panels`, and that of `network` under a first layer for sparse inputs.
BY_SAMPLE, IN_PANELS, SPARSE = range(3)


class DenseNetwork(NamedTuple):
    """A dense model as compiled code reads it."""

    widths: Ints  # of the inputs, each hidden layer and the outputs
    layout: int
    loss: int  # the task's number


def layout_for(widths: tuple[int, ...], sparse: bool) -> int:
    """Return the layout that suits a network."""
    if sparse:
        return SPARSE
    return IN_PANELS if panels.suits(widths) else BY_SAMPLE


def activation_size(widths: tuple[int, ...], layout: int) -> int:
    """Return the number of floats that the activations of one block of samples take."""
    if layout == IN_PANELS:
        return panels.space_needed(widths)
    return sum(widths[1:] if layout == SPARSE else widths) * BLOCK


@inlined
def lanes_for(count: int) -> int:
    """Round a number of samples up to whole vectors."""
    return (count + LANES - 1) // LANES * LANES


@inlined
def forward(
    widths: Pointer,
    depth: int,
    layout: int,
    weights: Pointer,
    x: InputPointers,
    rows: Pointer,
    count: int,
    activations: Pointer,
    for_training: Flag,
) -> Pointer:
    """Run a block of rows through the network, and return where its raw outputs are, as (outputs, lanes)."""
    lanes = lanes_for(count)
    if layout == IN_PANELS:
        return panels.forward(weights, widths, x.values, rows, count, lanes, activations, for_training)
    if layout == SPARSE:
        sparse_forward(weights, widths, depth, x, rows, count, lanes, activations)
        later_weights = shift(weights, (widths[0] + 1) * widths[1])
        return by_sample.forward_layers(later_weights, shift(widths, 1), depth - 1, lanes, activations)
    return by_sample.forward(weights, widths, depth, x.values, rows, count, lanes, activations)


@inner
def _predict_blocks(
    network: DenseNetwork,
    pool: Floats,
    x: Inputs,
    rows: Ints,
    bounds: Ints,
    models: Ints,
    predictions: Floats,
    activations: Pointer,
    thread: Any,
    threads: int,
) -> None:
    """Do one thread's part of `predict`: every n-th block."""
    mode = flush_denormals()
    widths = address(network.widths)
    depth = len(network.widths) - 1
    pointers = InputPointers(address(x.values), address(x.columns), address(x.row_bounds))
    turn = -1
    for cell in range(len(models)):
        if models[cell] < 0:
            continue
        weights = shift(address(pool), models[cell] * pool.shape[1])
        for start in range(bounds[cell], bounds[cell + 1], BLOCK):
            turn += 1
            if turn % threads != thread:
                continue
            count = BLOCK if start + BLOCK < bounds[cell + 1] else bounds[cell + 1] - start
            lanes = lanes_for(count)
            block = shift(address(rows), start)
            outputs = forward(
                widths, depth, network.layout, weights, pointers, block, count, activations, np.bool_(False)
            )
            apply_link(network.loss, outputs, widths[depth], lanes)
            for sample in range(count):
                for output in range(widths[depth]):
                    predictions[start + sample, output] = outputs[output * lanes + sample]
    restore_denormals(mode)


@entry(parallel=True)
def predict(
    network: DenseNetwork,
    pool: Floats,
    x: Inputs,
    rows: Ints,
    bounds: Ints,
    models: Ints,
    predictions: Floats,
    activations: Floats,
) -> None:
    """Fill in the predictions for ``x[rows]``, with one thread for each row of ``activations``."""
    threads = len(activations)
    for thread in prange(threads):
        space = shift(address(activations), np.int64(thread) * activations.shape[1])
        _predict_blocks(network, pool, x, rows, bounds, models, predictions, space, np.int64(thread), threads)
