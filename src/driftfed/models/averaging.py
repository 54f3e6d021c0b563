"""Federated averaging, compiled. The dense trainer and a server with real sites share it, and so round alike."""

from typing import Any

import numpy as np

from driftfed._support.arrays import Flags, Floats, Ints
from driftfed._support.compiling import entry, inner
from driftfed._support.simd import address, shift
from driftfed.models.model import Weights

_CHUNK = 512  # weights that one thread averages at a time


@inner
def average_chunks(
    averaged: Weights, local: Weights, job_bounds: Ints, shares: Floats, active: Flags, thread: Any, threads: int
) -> None:
    """Do one thread's part of `average`. Sums run in float64 and in the clients' order, whatever the thread."""
    size = averaged.shape[1]
    chunks = (size + _CHUNK - 1) // _CHUNK
    sums = np.empty(_CHUNK, np.float64)
    for piece in range(thread, len(averaged) * chunks, threads):
        job = piece // chunks
        start = piece % chunks * _CHUNK
        length = _CHUNK if start + _CHUNK < size else size - start
        for i in range(length):
            sums[i] = 0.0
        total_share = 0.0
        for local_job in range(job_bounds[job], job_bounds[job + 1]):
            share = shares[local_job]
            if active[local_job] and share > 0:
                total_share += share
                source = shift(address(local), local_job * size + start)
                for i in range(length):
                    sums[i] += share * source[i]
        if total_share > 0:
            target = shift(address(averaged), job * size + start)
            for i in range(length):
                target[i] = sums[i] / total_share


@entry()
def average(averaged: Weights, local: Weights, job_bounds: Ints, shares: Floats, active: Flags) -> None:
    """Set each job's row of ``averaged`` to the weighted mean of its active local weights, if it has any."""
    average_chunks(averaged, local, job_bounds, shares, active, np.int64(0), np.int64(1))  # type: ignore[arg-type]
