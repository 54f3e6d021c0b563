"""The stated limits on a stream, and the refusal of what cannot fit in this machine before it is allocated."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from driftfed.errors import InputError

MAX_STEPS = 1_000_000
MAX_NUMBER = 1e30  # numbers beyond this have no safe place in float32 arithmetic
MAX_FEATURES = 50_000
MAX_CLASSES = 1_000
MAX_CLIENTS = 100_000
MAX_CELLS = 200_000_000  # of a schedule: its steps times its clients


@cache
def machine_bytes() -> int:
    """The machine's memory, or its container's if that is less. Where neither is told, 64 GB."""
    found = []
    with suppress(AttributeError, ValueError, OSError):
        found.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ValueError, OSError):
        found.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(found, default=64 * 10**9)


def check_fits(size: int, what: str, remedy: str) -> None:
    """Refuse so many bytes if they are more than the machine has."""
    if size > machine_bytes():
        sizes = f"{size / 1e9:,.1f} GB or more, and this machine has {machine_bytes() / 1e9:,.1f}"
        raise InputError(f"{what} would take {sizes}. {remedy}")
