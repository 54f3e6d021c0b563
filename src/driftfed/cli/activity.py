"""Telling on standard error what a command is busy with, once it has kept the user waiting."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from driftfed._support.activity import current_activity, report_activity
from driftfed._support.printable import printable

SECONDS_BETWEEN_LINES = 2.0
_SECONDS_BETWEEN_LOGGED_PERCENTAGES = 10.0


@contextmanager
def showing_activity() -> Iterator[None]:
    """Print what the work reports, every few seconds, for as long as this lasts. Quick work prints nothing."""
    is_over = threading.Event()
    report_activity(None)
    printer = threading.Thread(target=_print_until, args=[is_over], daemon=True)
    printer.start()
    try:
        yield
    finally:
        is_over.set()
        printer.join()


def _print_until(is_over: threading.Event) -> None:
    """Print each new activity. In a log, one that differs only in how far it has come is printed less often."""
    printed = ""
    quiet_seconds = 0.0
    while not is_over.wait(SECONDS_BETWEEN_LINES):
        quiet_seconds += SECONDS_BETWEEN_LINES
        activity = current_activity()
        if activity is None or activity == printed:
            continue
        is_same_work = activity.rpartition(": ")[0] == printed.rpartition(": ")[0] != ""
        if is_same_work and not sys.stderr.isatty() and quiet_seconds < _SECONDS_BETWEEN_LOGGED_PERCENTAGES:
            continue
        print(printable(activity), file=sys.stderr, flush=True)
        printed = activity
        quiet_seconds = 0.0
