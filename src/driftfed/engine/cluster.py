"""Carrying out runs on an existing Ray cluster."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from driftfed.engine.loop import Checkpoint, Run
from driftfed.errors import InputError

RETRIES = 5  # of a run whose worker is lost


def _work(position: int, runs: Sequence[Run]) -> Checkpoint:
    import numba

    from driftfed.engine.sweep import execute

    numba.set_num_threads(1)
    return execute(runs[position])


def on_ray(runs: Sequence[Run], address: str, finished: Callable[[int, Checkpoint], None]) -> None:
    """Send the runs and their streams once, and report each run as it ends."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray. Install driftfed with its extra: pip install 'driftfed[ray]'.") from None
    if ":" not in address and address != "auto":
        raise InputError(f"--ray takes the HOST:PORT of a running cluster, or auto, not {address!r}.")
    if ours := not ray.is_initialized():
        try:
            ray.init(address, log_to_driver=False, logging_level="ERROR")
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"Cannot reach a Ray cluster at {address}: {error}") from None
    pending: dict[Any, int] = {}
    try:
        parcel, work = (
            ray.put(list(runs)),
            ray.remote(num_cpus=1, max_retries=RETRIES, scheduling_strategy="SPREAD")(_work),
        )
        pending = {work.remote(position, parcel): position for position in range(len(runs))}
        while pending:
            (done,), _ = ray.wait(list(pending))
            try:
                finished(pending.pop(done), ray.get(done))
            except ray.exceptions.RayTaskError as error:
                raise (error.cause if isinstance(error.cause, InputError) else error) from None
    finally:
        for task in pending:
            ray.cancel(task)
        if ours:
            ray.shutdown()
