"""Showing the log of a server or a site."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from driftfed._support.printable import printable


class _Formatter(logging.Formatter):
    """Writes a warning as the other commands do, and never a control character that a site has sent."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        text = printable(record.message)
        record.message = text if record.levelno == logging.INFO else f"{record.levelname.capitalize()}: {text}"
        return super().formatMessage(record)


@contextmanager
def logging_to_stderr(with_times: bool = False) -> Iterator[None]:
    """Print driftfed's log, for as long as this lasts."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(message)s" if with_times else "%(message)s", "%Y-%m-%d %H:%M:%S"))
    log = logging.getLogger("driftfed")
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
