"""Carrying out many runs: here or in worker processes, with checkpoints to resume from."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from driftfed.federation.codec import decode, encode
from driftfed.runs.files import write_file
from driftfed.runs.loop import Checkpoint, Loop, Run

Progress = Callable[[int, int], None]  # a run's position, and how many of its steps are done

CHECKPOINT_SECONDS = 20.0
SPREAD_SECONDS = 8.0  # less work than this does not repay the start of worker processes
SPREAD_BYTES = 2 * 2**30  # the most that all workers' copies of the streams may take

_worker: dict[str, Any] = {}  # what a worker process was given as it started


def carry_out(run: Run, path: Path | None = None, report: Callable[[int], None] = lambda steps: None) -> Checkpoint:
    """Do one run. If ``path`` is given, go on from the checkpoint there, and keep it up to date."""
    saved: Checkpoint | None = decode(path.read_bytes(), str(path)) if path and path.exists() else None
    if saved and saved.steps == run.stream.schema.steps:
        report(saved.steps)
        return saved
    loop, last_saved = Loop(run), time.monotonic()
    if saved:
        loop.restore(saved)
    for step in run.stream._steps(run.seed):
        if step.index < loop.steps:
            loop.memory.receive(step)
            continue
        loop.advance(step)
        report(loop.steps)
        if path and time.monotonic() - last_saved > CHECKPOINT_SECONDS:
            write_file(path, encode(loop.checkpoint()))
            last_saved = time.monotonic()
    done = loop.checkpoint()
    if path:
        write_file(path, encode(done))
    return done


def sweep(
    runs: Sequence[Run], paths: Sequence[Path | None], workers: int | None, progress: Progress
) -> list[Checkpoint]:
    """Do all the runs. With ``workers`` unset, the rest go to processes once that looks worth it."""
    done: list[Checkpoint] = []
    spent, timed, may_spread = 0.0, 0, workers != 1
    may_spread &= bool(workers) or all(run.device in (None, "cpu") for run in runs)  # processes would share one GPU
    while (position := len(done)) < len(runs):
        left = len(runs) - position
        if may_spread and left > 1 and (workers or spent / max(timed, 1) * left > SPREAD_SECONDS):
            done.extend(_spread(runs[position:], paths[position:], workers, lambda i, n: progress(len(done) + i, n)))
            may_spread = False
            continue
        start, path = time.monotonic(), paths[position]
        timed += not (path and path.exists())
        with event.install_listener("numba:compile", compiling := event.TimingListener()):
            done.append(carry_out(runs[position], path, partial(progress, position)))
        spent += time.monotonic() - start - (compiling.duration if compiling.done else 0)
    return done


def _spread(
    runs: Sequence[Run], paths: Sequence[Path | None], workers: int | None, progress: Progress
) -> list[Checkpoint]:
    """Do the runs in processes, each of which is sent the streams once. Do none if they cannot be sent."""
    import cloudpickle
    import loky

    try:
        parcel = cloudpickle.dumps((runs, paths))
    except (pickle.PicklingError, TypeError, AttributeError):
        return []
    cores = min(loky.cpu_count(), numba.get_num_threads())
    count = min(len(runs), workers or min(cores, SPREAD_BYTES // len(parcel)))
    if count < 2:
        return []
    context = loky.backend.get_context()
    news, threads = context.SimpleQueue(), str(max(1, cores // count))
    limits = dict.fromkeys(
        ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), threads
    )
    executor = loky.ProcessPoolExecutor(
        count, context=context, initializer=_start, initargs=(parcel, news, os.getpid()), env=limits
    )
    try:
        futures = [executor.submit(_work, position) for position in range(len(runs))]
        pending = set(futures)
        while pending:
            finished, pending = wait(pending, timeout=0.2, return_when=FIRST_COMPLETED)
            while not news.empty():
                progress(*news.get())
            for future in finished:
                progress(futures.index(future), future.result().steps)
        return [future.result() for future in futures]
    finally:
        executor.shutdown(kill_workers=True)


def _start(parcel: bytes, news: Any, parent: int) -> None:
    import cloudpickle

    sys.stdout = sys.stderr  # standard output may be reserved for JSON
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    _worker.update(zip(("runs", "paths"), cloudpickle.loads(parcel), strict=True), news=news)


def _follow(parent: int) -> None:
    """End with the parent, even if that is killed."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _work(position: int) -> Checkpoint:
    told = time.monotonic()

    def report(steps: int) -> None:
        nonlocal told
        if time.monotonic() - told > 0.5:
            told = time.monotonic()
            _worker["news"].put((position, steps))

    return carry_out(_worker["runs"][position], _worker["paths"][position], report)
