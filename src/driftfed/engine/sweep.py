"""Executing many runs: in this process, in worker processes, or on a Ray cluster."""

import time
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from pathlib import Path

from numba.core import event

from driftfed.engine.cluster import execute_on_ray
from driftfed.engine.execution import Progress, execute
from driftfed.engine.processes import execute_in_processes
from driftfed.engine.run import Checkpoint, Run
from driftfed.errors import InputError

Workers = int | str | None  # a number of processes, the address of a Ray cluster, or None to decide by the work

SPREAD_SECONDS = 8.0  # less work than this does not repay the start of worker processes
_LOADING_SECONDS = 0.7  # of the first run go to loading machine code, and say nothing of the others


def workers_or_ray(workers: int | None, ray: str | None) -> Workers:
    """Check the user's two settings, and make them one."""
    if workers is not None and (not isinstance(workers, Integral) or workers < 1):
        raise InputError(f"--workers must be 1 or more, not {workers!r}.")
    if workers and ray:
        raise InputError("Give --workers or --ray, not both.")
    return str(ray) if ray else workers


def sweep(runs: Sequence[Run], paths: Sequence[Path | None], workers: Workers, progress: Progress) -> list[Checkpoint]:
    """Do all the runs, each with its checkpoint at its path.

    With ``workers`` unset, runs are done here, one after another, until their times show that the rest would repay
    starting processes. Runs on a GPU then stay here, since processes would have to share it.
    """
    if isinstance(workers, str):
        return execute_on_ray(runs, paths, workers, progress)
    may_spread = workers != 1 if workers else all(run.device in (None, "cpu") for run in runs)
    done: list[Checkpoint] = []
    seconds = -_LOADING_SECONDS
    timed_runs = 0
    while len(done) < len(runs):
        position = len(done)
        remaining = len(runs) - position
        is_worth_it = bool(workers) or seconds / max(timed_runs, 1) * remaining > SPREAD_SECONDS
        if may_spread and remaining > 1 and is_worth_it:
            report = partial(_report_from, progress, position)
            done += execute_in_processes(runs[position:], paths[position:], workers, report)
            may_spread = False
            continue

        path = paths[position]
        if not (path and path.exists()):  # a run that is resumed says little of the time that the others need
            timed_runs += 1
        started = time.monotonic()
        compiling = event.TimingListener()
        with event.install_listener("numba:compile", compiling):
            done.append(execute(runs[position], path, partial(progress, position)))
        seconds += time.monotonic() - started - (compiling.duration if compiling.done else 0)
    return done


def _report_from(progress: Progress, first: int, position: int, steps: int) -> None:
    progress(first + position, steps)
