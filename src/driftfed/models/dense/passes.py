"""The forward and backward pass in whichever layout suits the network, and prediction with threads in parallel."""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from driftfed._support.arrays import Floats, Ints
from driftfed._support.compiling import entry, inlined, inner
from driftfed._support.simd import LANES, Pointer, address, shift
from driftfed.models.dense import network as by_sample
from driftfed.models.dense import panels
from driftfed.models.dense.machine import flush_denormals, restore_denormals
from driftfed.models.dense.network import BLOCK, Flag
from driftfed.tasks.compiled import apply_link


class Network(NamedTuple):
    """A dense model as compiled code reads it."""

    widths: Ints  # of the inputs, each hidden layer and the outputs
    in_panels: bool
    loss: int  # the task's number


def activation_size(widths: tuple[int, ...]) -> int:
    """Return the number of floats that the activations of one block of samples take."""
    return panels.space_needed(widths) if panels.suits(widths) else sum(widths) * BLOCK


@inlined
def lanes_for(count: int) -> int:
    """Round a number of samples up to whole vectors."""
    return (count + LANES - 1) // LANES * LANES


@inlined
def forward(
    widths: Pointer,
    depth: int,
    in_panels: bool,
    weights: Pointer,
    x: Pointer,
    rows: Pointer,
    count: int,
    activations: Pointer,
    for_training: Flag,
) -> Pointer:
    """Run a block of rows through the network, and return where its raw outputs are, as (outputs, lanes)."""
    if in_panels:
        return panels.forward(weights, widths, x, rows, count, lanes_for(count), activations, for_training)
    return by_sample.forward(weights, widths, depth, x, rows, count, lanes_for(count), activations)


@inner
def _predict_blocks(
    network: Network,
    pool: Floats,
    x: Floats,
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
                widths, depth, network.in_panels, weights, address(x), block, count, activations, np.bool_(False)
            )
            apply_link(network.loss, outputs, widths[depth], lanes)
            for sample in range(count):
                for output in range(widths[depth]):
                    predictions[start + sample, output] = outputs[output * lanes + sample]
    restore_denormals(mode)


@entry(parallel=True)
def predict(
    network: Network,
    pool: Floats,
    x: Floats,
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
