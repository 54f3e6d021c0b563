"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numba.core import event
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

from driftfed.engine.execution import Progress
from driftfed.engine.run import Run

_LOG_SECONDS = 10.0


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says, once, why the first run after installing is slow to start."""

    def __init__(self, console: Console) -> None:
        self._console, self._told = console, False

    def on_start(self, _: Any) -> None:
        if not self._told:
            self._told = True
            self._console.print("Compiling the engine. This is done once, and takes about 15 seconds.")

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def showing_progress(runs: Sequence[Run], shown: bool) -> Iterator[Progress]:
    """Give the function that a sweep reports to."""
    if not shown:
        yield lambda position, steps: None
        return
    console = Console(stderr=True, highlight=False, markup=False)
    lengths, done = [run.stream.schema.steps for run in runs], [0] * len(runs)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    bars = Bars(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    task, logged = bars.add_task("", total=sum(lengths)), -_LOG_SECONDS

    def show(position: int, steps: int) -> None:
        nonlocal logged
        run = runs[position]
        doing = f"run {position + 1} of {len(runs)}: {run.stream.schema.name}, {run.label}, seed {run.seed}"
        bars.update(task, advance=max(steps - done[position], 0), description=doing)
        done[position] = max(steps, done[position])
        if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            console.print(f"{sum(done) / sum(lengths):4.0%} {doing}")

    with bars, event.install_listener("numba:compile", _CompileNotice(console)):
        yield show
