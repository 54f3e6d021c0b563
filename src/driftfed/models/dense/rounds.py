"""Whole rounds of training in compiled code, with clients in parallel.

Each thread takes every n-th local job and has scratch rows of its own. A local job's arithmetic does not depend on the
thread that runs it, and neither does the order of the sums in an average, so neither does any result.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.compiling import entry, inlined, inner
from driftfed._support.simd import LANES, Pointer, address, load, shift, splat, store
from driftfed.models.averaging import average_chunks
from driftfed.models.batches import draw_round
from driftfed.models.dense import network as by_sample
from driftfed.models.dense import panels
from driftfed.models.dense.inputs import InputPointers, sparse_backward
from driftfed.models.dense.machine import flush_denormals, restore_denormals
from driftfed.models.dense.network import BLOCK
from driftfed.models.dense.optimizers import BETA1, BETA2, Update, apply_update, restore_frozen
from driftfed.models.dense.passes import IN_PANELS, SPARSE, forward, lanes_for
from driftfed.tasks.compiled import apply_link, loss_gradient


class Workspace(NamedTuple):
    """`Work` as compiled code reads it, and the arrays that it writes. All weights are packed."""

    # The model, as in `DenseNetwork`
    widths: Ints
    layout: int
    loss: int
    size: int
    # The clients' samples, with their features as in `Inputs`
    values: Floats
    columns: Ints
    value_bounds: Ints
    y: Any
    # The fields of `Work`
    loss_weights: Floats
    settings: Any
    anchors: Floats  # has rows only if some job has an anchor
    has_anchor: Flags
    mobility: Floats  # likewise: 1 for a weight that moves, and -1 for one that is frozen
    has_frozen: Flags
    first_round: Ints
    job_bounds: Ints
    jobs: Ints
    seeds: Any
    shares: Floats
    is_weighted: Flags
    row_bounds: Ints
    active: Flags
    rows: Ints
    sampling_weights: Floats
    # The optimisers' state
    optimizer_rows: Ints  # each local job's row of the next two
    moments: Floats
    optimizer_updates: Ints
    # The results
    weights: Floats
    local: Floats
    updates: Ints
    # A row for each thread
    gradients: Floats  # a gradient, and then room for the widest layer
    activations: Floats


@inlined
def _descend_by_panel(
    update: Update,
    settings: Any,
    gradient: Pointer,
    widths: Pointer,
    count: int,
    delta: Pointer,
    batch: int,
    is_last: bool,
) -> None:
    """Add a block's gradient and, after the batch's last block, update each panel while it is still in the cache."""
    panel_count, panel_size = panels.pieces(widths)
    for piece in range(panel_count + 1):
        start = piece * panel_size
        # A gradient that is used at once needs no place of its own.
        of_piece = shift(gradient, start if batch > BLOCK else 0)
        panels.backward(piece, shift(update.old, start), of_piece, widths, count, lanes_for(count), delta)
        if is_last:
            apply_update(update, settings, of_piece, start, panel_size if piece < panel_count else LANES)


@inner
def _train_locally(work: Workspace, round_index: int, thread: Any, threads: int) -> None:
    """Do one thread's part of a round's local training."""
    mode = flush_denormals()
    packed_size = work.weights.shape[1]
    depth = len(work.widths) - 1
    widths = address(work.widths)
    x = InputPointers(address(work.values), address(work.columns), address(work.value_bounds))
    y = address(work.y)
    loss_weights = address(work.loss_weights)
    gradient = shift(address(work.gradients), thread * work.gradients.shape[1])
    spare = shift(gradient, packed_size)
    activations = shift(address(work.activations), thread * work.activations.shape[1])
    turn = -1
    for local_job in range(len(work.jobs)):
        if not work.active[round_index, local_job]:
            continue
        turn += 1
        if turn % threads != thread:
            continue

        # The client starts from the job's weights, with the optimiser that it has for this job.
        job = work.jobs[local_job]
        settings = work.settings[job]
        origin = shift(address(work.weights), job * packed_size)
        anchor = shift(address(work.anchors), job * packed_size) if work.has_anchor[job] else origin
        weights = shift(address(work.local), local_job * packed_size)
        optimizer = work.optimizer_rows[local_job]
        moments = shift(address(work.moments), optimizer * work.moments.shape[1])
        earlier_updates = 0 if settings.restart else work.optimizer_updates[optimizer]
        if not earlier_updates:
            for at in range(0, settings.moments * packed_size, LANES):
                store(moments, at, splat(0.0))
        beta1_power = BETA1 ** float(earlier_updates)
        beta2_power = BETA2 ** float(earlier_updates)

        first = work.row_bounds[local_job]
        last = work.row_bounds[local_job + 1]
        order = draw_round(
            work.seeds[local_job],
            work.first_round[job] + round_index,
            work.rows[first:last],
            work.sampling_weights[first : last if work.is_weighted[local_job] else first],
            settings.batch,
            settings.local_steps,
            settings.epochs,
        )
        length = order.shape[1]
        updates = 0
        for one_pass in range(order.shape[0]):
            for start in range(0, length, settings.batch):
                batch = settings.batch if start + settings.batch < length else length - start
                beta1_power *= BETA1
                beta2_power *= BETA2
                old = weights if updates else origin
                update = Update(old, weights, anchor, moments, packed_size, beta1_power, beta2_power)
                for block in range(0, batch, BLOCK):
                    is_last = block + BLOCK >= batch
                    count = batch - block if is_last else BLOCK
                    lanes = lanes_for(count)
                    rows = shift(address(order), one_pass * length + start + block)
                    outputs = forward(widths, depth, work.layout, old, x, rows, count, activations, np.bool_(True))
                    apply_link(work.loss, outputs, widths[depth], lanes)
                    loss_gradient(work.loss, outputs, widths[depth], lanes, y, rows, count, loss_weights, batch, spare)
                    if work.layout == IN_PANELS:
                        _descend_by_panel(update, settings, gradient, widths, count, outputs, batch, is_last)
                        continue
                    weights_end = shift(old, work.size)
                    gradient_end = shift(gradient, work.size)
                    lowest = 1 if work.layout == SPARSE else 0
                    by_sample.backward(weights_end, gradient_end, widths, lowest, depth, lanes, outputs, spare)
                    if work.layout == SPARSE:
                        sparse_backward(gradient, widths, x, rows, count, lanes, activations)
                    if is_last:
                        apply_update(update, settings, gradient, np.int64(0), packed_size)
                if work.has_frozen[job]:
                    restore_frozen(weights, origin, shift(address(work.mobility), job * packed_size), packed_size)
                updates += 1
        if not updates:
            for at in range(0, packed_size, LANES):
                store(weights, at, load(origin, at))
        work.optimizer_updates[optimizer] = earlier_updates + updates
        work.updates[local_job] += updates
    restore_denormals(mode)


@inner
def _average(work: Workspace, round_index: int, thread: Any, threads: int) -> None:
    average_chunks(work.weights, work.local, work.job_bounds, work.shares, work.active[round_index], thread, threads)


@entry(parallel=True)
def run_rounds(work: Workspace, threads: int) -> None:
    """Train and average, round after round."""
    for phase in range(2 * len(work.active)):
        for thread in prange(threads):
            if phase % 2:
                _average(work, phase // 2, np.int64(thread), threads)
            else:
                _train_locally(work, phase // 2, np.int64(thread), threads)
