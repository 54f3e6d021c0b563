"""Whole rounds of training, and prediction, in compiled code with clients in parallel.

Each thread takes every n-th task and has a scratch row of its own. A task's arithmetic does not depend on
the thread that runs it, and averages are summed in task order, so neither does any result.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.compiling import entry, inner
from driftfed._support.simd import LANES, Pointer, address, load, shift, splat, store
from driftfed.models.batches import draw_round
from driftfed.models.dense import panels
from driftfed.models.dense.machine import flush_denormals, restore_denormals
from driftfed.models.dense.network import BLOCK, backward, forward
from driftfed.models.dense.optimizers import BETA1, BETA2, adam, sgd

_STRETCH = 512  # weights that one thread averages at a time


class Plan(NamedTuple):
    """`Work` as compiled code reads it, and the arrays that it writes. Weights are padded to whole vectors."""

    widths: Ints
    panelled: bool
    size: int
    x: Floats
    y: Ints
    class_weights: Floats
    settings: Any
    first_round: Ints
    task_bounds: Ints
    jobs: Ints
    seeds: Any
    shares: Floats
    weighted: Flags
    row_bounds: Ints
    active: Flags
    rows: Ints
    chances: Floats
    slots: Ints  # each task's row of `moments` and `counts`
    moments: Floats
    counts: Ints
    weights: Floats
    local: Floats
    updates: Ints
    scratch: Floats  # for each thread: a gradient, one spare layer, and all activations


def scratch_size(widths: tuple[int, ...], padded: int) -> int:
    """The floats that one thread needs."""
    activations = panels.space_needed(widths) if panels.suits(widths) else sum(widths) * BLOCK
    return padded + max(widths) * BLOCK + activations


@inner
def _lanes(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@inner
def _loss_gradient(
    scores: Pointer, classes: int, y: Pointer, rows: Pointer, count: int, emphasis: Pointer, batch: int, spare: Pointer
) -> None:
    """Turn probabilities into the gradient of the batch's mean weighted cross-entropy."""
    lanes = _lanes(count)
    store(spare, lanes - LANES, splat(0.0))
    for sample in range(count):
        label = y[rows[sample]]
        scores[label * lanes + sample] -= np.float32(1)
        spare[sample] = emphasis[label]
    for lane in range(0, lanes, LANES):
        scale = load(spare, lane) * splat(1 / batch)
        for c in range(classes):
            store(scores, c * lanes + lane, load(scores, c * lanes + lane) * scale)


@inner
def _train_tasks(plan: Plan, number: int, thread: Any, threads: int) -> None:
    """Do one thread's part of the local training of round ``number``."""
    mode = flush_denormals()
    padded, depth = plan.weights.shape[1], len(plan.widths) - 1
    widths, x, y = address(plan.widths), address(plan.x), address(plan.y)
    emphasis = address(plan.class_weights)
    gradient = shift(address(plan.scratch), thread * plan.scratch.shape[1])
    spare = shift(gradient, padded)
    widest = 0
    for layer in range(depth + 1):
        widest = widths[layer] if widths[layer] > widest else widest
    space = shift(spare, widest * BLOCK)
    turn = -1
    for task in range(len(plan.jobs)):
        if not plan.active[number, task]:
            continue
        turn += 1
        if turn % threads != thread:
            continue
        job, slot = plan.jobs[task], plan.slots[task]
        s = plan.settings[job]
        anchor, w = shift(address(plan.weights), job * padded), shift(address(plan.local), task * padded)
        moments = shift(address(plan.moments), slot * plan.moments.shape[1])
        for at in range(0, padded, LANES):
            store(w, at, load(anchor, at))
        done = 0 if s.restart else plan.counts[slot]
        if not done:
            for at in range(0, s.moments * padded, LANES):
                store(moments, at, splat(0.0))
        power1, power2 = BETA1 ** float(done), BETA2 ** float(done)

        first, last = plan.row_bounds[task], plan.row_bounds[task + 1]
        chances = plan.chances[first : last if plan.weighted[task] else first]
        round_number = plan.first_round[job] + number
        order = draw_round(
            plan.seeds[task], round_number, plan.rows[first:last], chances, s.batch, s.local_steps, s.epochs
        )
        length, updates = order.shape[1], 0
        for p in range(order.shape[0]):
            for start in range(0, length, s.batch):
                batch = s.batch if start + s.batch < length else length - start
                for block in range(0, batch, BLOCK):
                    count = BLOCK if block + BLOCK < batch else batch - block
                    rows = shift(address(order), p * length + start + block)
                    lanes = _lanes(count)
                    if plan.panelled:
                        scores = panels.forward(w, widths, x, rows, count, lanes, space, np.bool_(True))
                    else:
                        scores = forward(w, widths, depth, x, rows, count, lanes, space)
                    _loss_gradient(scores, widths[depth], y, rows, count, emphasis, batch, spare)
                    if plan.panelled:
                        panels.backward(w, gradient, widths, count, lanes, scores)
                    else:
                        backward(shift(w, plan.size), shift(gradient, plan.size), widths, depth, lanes, scores, spare)
                if s.adam:
                    power1, power2 = power1 * BETA1, power2 * BETA2
                    adam(w, gradient, anchor, moments, padded, s, power1, power2)
                else:
                    sgd(w, gradient, anchor, moments, padded, s)
                updates += 1
        plan.counts[slot] = done + updates
        plan.updates[task] += updates
    restore_denormals(mode)


@inner
def _average(plan: Plan, number: int, thread: Any, threads: int) -> None:
    """Do one thread's part of the averaging. A job with no share in this round keeps its weights."""
    padded = plan.weights.shape[1]
    stretches = (padded + _STRETCH - 1) // _STRETCH
    sums = np.empty(_STRETCH, np.float64)
    for piece in range(thread, len(plan.weights) * stretches, threads):
        job, start = piece // stretches, piece % stretches * _STRETCH
        length = _STRETCH if start + _STRETCH < padded else padded - start
        for i in range(length):
            sums[i] = 0.0
        mass = 0.0
        for task in range(plan.task_bounds[job], plan.task_bounds[job + 1]):
            share = plan.shares[task]
            if plan.active[number, task] and share > 0:
                mass += share
                local = shift(address(plan.local), task * padded + start)
                for i in range(length):
                    sums[i] += share * local[i]
        if mass > 0:
            averaged = shift(address(plan.weights), job * padded + start)
            for i in range(length):
                averaged[i] = sums[i] / mass


@entry(parallel=True)
def run_rounds(plan: Plan, threads: int) -> None:
    """Train and average, round after round."""
    for phase in range(2 * len(plan.active)):
        for thread in prange(threads):
            if phase % 2:
                _average(plan, phase // 2, np.int64(thread), threads)
            else:
                _train_tasks(plan, phase // 2, np.int64(thread), threads)


@inner
def _predict_blocks(
    widths: Ints,
    panelled: bool,
    pool: Floats,
    x: Floats,
    rows: Ints,
    bounds: Ints,
    models: Ints,
    out: Floats,
    space: Pointer,
    thread: Any,
    threads: int,
) -> None:
    mode = flush_denormals()
    depth, classes = len(widths) - 1, out.shape[1]
    turn = -1
    for run in range(len(models)):
        if models[run] < 0:
            continue
        w = shift(address(pool), models[run] * pool.shape[1])
        for start in range(bounds[run], bounds[run + 1], BLOCK):
            turn += 1
            if turn % threads != thread:
                continue
            count = BLOCK if start + BLOCK < bounds[run + 1] else bounds[run + 1] - start
            lanes = _lanes(count)
            block = shift(address(rows), start)
            if panelled:
                scores = panels.forward(w, address(widths), address(x), block, count, lanes, space, np.bool_(False))
            else:
                scores = forward(w, address(widths), depth, address(x), block, count, lanes, space)
            for sample in range(count):
                for c in range(classes):
                    out[start + sample, c] = scores[c * lanes + sample]
    restore_denormals(mode)


@entry(parallel=True)
def predict(
    widths: Ints,
    panelled: bool,
    pool: Floats,
    x: Floats,
    rows: Ints,
    bounds: Ints,
    models: Ints,
    out: Floats,
    scratch: Floats,
    offset: int,
) -> None:
    """Write the probabilities of ``x[rows]`` to ``out``, using each scratch row from ``offset`` on."""
    threads = len(scratch)
    for thread in prange(threads):
        space = shift(address(scratch), np.int64(thread) * scratch.shape[1] + offset)
        _predict_blocks(widths, panelled, pool, x, rows, bounds, models, out, space, np.int64(thread), threads)
