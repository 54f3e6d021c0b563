"""Carrying out many runs: here or in worker processes, with checkpoints to resume from."""

import copy
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from driftfed._support.codec import decode, encode
from driftfed._support.files import write_file
from driftfed.engine.cluster import on_ray
from driftfed.engine.loop import Checkpoint, Loop, Run
from driftfed.errors import InputError

Progress = Callable[[int, int], None]  # a run's position, and how many of its steps are done
Workers = int | str | None  # how many processes, or the address of a Ray cluster

CHECKPOINT_SECONDS = 20.0
SPREAD_SECONDS = 8.0  # less work than this does not repay the start of worker processes
_LOADING_SECONDS = 0.7  # of the first run go to loading machine code, and say nothing of the others
SPREAD_BYTES = 2 * 2**30  # the most that all workers' copies of the streams may take

_worker: dict[str, Any] = {}  # what a worker process was given as it started


def workers_or_ray(workers: int | None, ray: str | None) -> Workers:
    """Check the user's two settings, and make them one."""
    if workers is not None and (not isinstance(workers, Integral) or workers < 1):
        raise InputError(f"--workers must be 1 or more, not {workers!r}.")
    if workers and ray:
        raise InputError("Give --workers or --ray, not both.")
    return str(ray) if ray else workers


def _saved(path: Path | None) -> Checkpoint | None:
    return decode(path.read_bytes(), str(path)) if path and path.exists() else None


def execute(
    run: Run,
    path: Path | None = None,
    report: Callable[[int], None] = lambda steps: None,
    loop: Loop | None = None,
    every: float | None = None,
) -> Checkpoint:
    """Do one run. If ``path`` is given, go on from the checkpoint there, and renew it ``every`` so many seconds."""
    saved, steps, closed = _saved(path), run.stream.schema.steps, None
    if saved and saved.steps == steps:
        report(steps)
        return saved
    loop, last_saved = loop or Loop(run), time.monotonic()
    if run.origin:
        loop.restore(copy.deepcopy(run.origin[0]))
        loop.memory.restore(run.origin[1])
    start = loop.steps
    if saved:
        loop.restore(saved)
    for step in run.stream.iter_steps(run.seed, start):
        if step.index < loop.steps:
            loop.memory.receive(step)
            continue
        if step.index == steps - 1 and run.stream.append_state:
            closed = copy.deepcopy(loop.checkpoint())
        loop.advance(step)
        report(loop.steps)
        if (
            path
            and loop.steps < steps
            and time.monotonic() - last_saved > (CHECKPOINT_SECONDS if every is None else every)
        ):
            write_file(path, encode(loop.checkpoint()))
            last_saved = time.monotonic()
    done = replace(loop.checkpoint(), closed=closed)
    if path:
        write_file(path, encode(done))
    return done


def _on_cluster(
    runs: Sequence[Run], paths: Sequence[Path | None], address: str, progress: Progress
) -> list[Checkpoint]:
    done = {
        i: saved
        for i, path in enumerate(paths)
        if (saved := _saved(path)) and saved.steps == runs[i].stream.schema.steps
    }
    left = [position for position in range(len(runs)) if position not in done]

    def finished(index: int, checkpoint: Checkpoint) -> None:
        done[left[index]] = checkpoint
        if path := paths[left[index]]:
            write_file(path, encode(checkpoint))
        progress(left[index], checkpoint.steps)

    if left:
        on_ray([runs[position] for position in left], address, finished)
    return [done[position] for position in range(len(runs))]


def sweep(runs: Sequence[Run], paths: Sequence[Path | None], workers: Workers, progress: Progress) -> list[Checkpoint]:
    """Do all the runs. With ``workers`` unset, the rest go to processes once that looks worth it."""
    if isinstance(workers, str):
        return _on_cluster(runs, paths, workers, progress)
    done: list[Checkpoint] = []
    spent, timed, may_spread = -_LOADING_SECONDS, 0, workers != 1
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
            done.append(execute(runs[position], path, partial(progress, position)))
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
        # loky takes a worker that holds a large model for one that leaks. It restarts it, and no run is lost.
        warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while")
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

    return execute(_worker["runs"][position], _worker["paths"][position], report)
