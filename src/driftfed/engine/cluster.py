"""Executing runs on a Ray cluster that is already running."""

import os
import socket
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numba

from driftfed._support.codec import encode
from driftfed._support.files import write_file
from driftfed.engine.execution import Progress, execute, saved_checkpoint
from driftfed.engine.run import Checkpoint, Run
from driftfed.errors import InputError

RETRIES = 5  # of a run whose worker is lost
_CONNECT_SECONDS = 5


def execute_on_ray(
    runs: Sequence[Run], paths: Sequence[Path | None], address: str, progress: Progress
) -> list[Checkpoint]:
    """Do the runs that are not finished yet. Each one's checkpoint is written here as it ends."""
    done: dict[int, Checkpoint] = {}
    for position, (run, path) in enumerate(zip(runs, paths, strict=True)):
        saved = saved_checkpoint(run, path)
        if saved and saved.steps == run.stream.schema.steps:
            done[position] = saved
    unfinished = {position: run for position, run in enumerate(runs) if position not in done}
    if unfinished:
        with _connected(address) as ray, closing(_results(ray, unfinished)) as results:
            for position, checkpoint in results:
                done[position] = checkpoint
                if path := paths[position]:
                    write_file(path, encode(checkpoint))
                progress(position, checkpoint.steps)
    return [done[position] for position in range(len(runs))]


def _address_behind_auto() -> str | None:
    """Return the address that Ray takes ``auto`` for: ``RAY_ADDRESS``, or else the one that ``ray start`` noted.

    That note outlives a cluster that was killed.
    """
    if ":" in os.environ.get("RAY_ADDRESS", ""):
        return os.environ["RAY_ADDRESS"]
    usual_folder = "/tmp" if sys.platform == "darwin" else tempfile.gettempdir()
    note = Path(os.environ.get("RAY_TMPDIR", usual_folder), "ray", "ray_current_cluster")
    return note.read_text().strip() if note.is_file() else None


def _check_listening(address: str) -> None:
    """Refuse an address at which nothing listens. Ray itself would go on trying it for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"--ray takes the HOST:PORT of a running cluster, or auto, not {address!r}.")
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"Cannot reach a Ray cluster at {address}: {error.strerror or error}.") from None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """Give the module ``ray``, connected. A connection that the user has already made is used, and left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray. Install driftfed with its extra: pip install 'driftfed[ray]'.") from None
    if ray.is_initialized():
        yield ray
        return
    known_address = _address_behind_auto() if address == "auto" else address
    if known_address:
        _check_listening(known_address)
    try:
        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot reach a Ray cluster at {address}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _results(ray: Any, runs: dict[int, Run]) -> Generator[tuple[int, Checkpoint], None, None]:
    """Send the runs and their streams once, and yield each run's position and checkpoint as it ends."""
    try:
        payload = ray.put(runs)
    except TypeError as error:
        raise InputError(f"The runs cannot be sent to Ray ({error.__cause__ or error}). Leave out --ray.") from None
    remote = ray.remote(num_cpus=1, max_retries=RETRIES, scheduling_strategy="SPREAD")(_execute_remotely)
    pending = {remote.remote(position, payload): position for position in runs}
    try:
        while pending:
            (reference,), _ = ray.wait(list(pending))
            position = pending.pop(reference)
            yield position, _result(ray, reference, runs[position])
    finally:
        for reference in pending:
            ray.cancel(reference)


def _result(ray: Any, reference: Any, run: Run) -> Checkpoint:
    errors = ray.exceptions
    try:
        return ray.get(reference)
    except errors.RayTaskError as error:
        raise (error.cause if isinstance(error.cause, InputError) else error) from None
    except (errors.WorkerCrashedError, errors.NodeDiedError, errors.OutOfMemoryError):
        raise InputError(
            f"{run.label}, seed {run.seed}: its Ray worker kept dying. A lack of memory is the usual cause, and the "
            "cluster's logs have the details. Finished runs are kept in --out, and --resume goes on from them."
        ) from None


def _execute_remotely(position: int, runs: dict[int, Run]) -> Checkpoint:
    numba.set_num_threads(1)
    return execute(runs[position])
