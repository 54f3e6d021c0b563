"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numba.core import event
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

from driftfed._support.activity import report_activity
from driftfed.engine.execution import Progress
from driftfed.engine.run import Run

_SECONDS_BETWEEN_LINES = 10.0


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """A listener to Numba that says, once, why the first run after installing is slow to start."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._has_told = False

    def on_start(self, _: Any) -> None:
        if not self._has_told:
            self._has_told = True
            self._console.print("Compiling the engine. This is done once, and takes up to a minute.")

    def on_end(self, _: Any) -> None:
        pass


class _SweepDisplay:
    """The share of all runs' steps that is done, and the run that was last heard from."""

    def __init__(self, runs: Sequence[Run], bars: Bars) -> None:
        self._runs = runs
        self._bars = bars
        self._total_steps = sum(run.stream.schema.steps for run in runs)
        self._steps_done = [0] * len(runs)
        self._bar = bars.add_task("", total=self._total_steps)
        self._last_line_time = -math.inf

    def show(self, position: int, steps: int) -> None:
        """Show that the run at this position has done so many steps."""
        run = self._runs[position]
        description = f"run {position + 1} of {len(self._runs)}: {run.stream.schema.name}, {run.label}, seed {run.seed}"
        new_steps = max(steps - self._steps_done[position], 0)
        self._steps_done[position] += new_steps
        self._bars.update(self._bar, advance=new_steps, description=description)
        console = self._bars.console
        if not console.is_terminal and time.monotonic() - self._last_line_time > _SECONDS_BETWEEN_LINES:
            self._last_line_time = time.monotonic()
            console.print(f"{sum(self._steps_done) / self._total_steps:4.0%} {description}")


@contextmanager
def showing_progress(runs: Sequence[Run], shown: bool) -> Iterator[Progress]:
    """Yield the function that a sweep reports to. It does nothing unless progress is ``shown``."""
    if not shown:
        yield lambda position, steps: None
        return
    report_activity(None)
    console = Console(stderr=True, highlight=False, markup=False)
    bars = Bars(
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    display = _SweepDisplay(runs, bars)
    with bars, event.install_listener("numba:compile", _CompileNotice(console)):
        yield display.show
