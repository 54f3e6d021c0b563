"""The stated limits on a stream, and the refusal of what cannot fit in this machine before it is allocated."""

import os
import sys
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

_NEGLIGIBLE_BYTES = 10_000_000  # to allocate less can be quicker than to ask what is free
_ASSUMED_BYTES = 64 * 10**9


@cache
def machine_bytes() -> int:
    """Return the machine's memory, or its container's if that is less. Where neither is told, assume 64 GB."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ValueError, OSError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes, default=_ASSUMED_BYTES)


def free_bytes() -> int:
    """Return how much more this process can allocate.

    That is the machine's memory less what the process holds. Under ``ulimit -v`` it is at most the address space that
    is left. Only Linux tells what is in use.
    """
    if sys.platform != "linux":
        return machine_bytes()
    import resource

    pages = Path("/proc/self/statm").read_text().split()
    mapped, resident, file_backed = (int(count) * resource.getpagesize() for count in pages[:3])
    free = machine_bytes() - (resident - file_backed)
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        free = min(free, address_space - mapped)
    return max(free, 0)


def check_fits(size: int, what: str, remedy: str) -> None:
    """Refuse so many more bytes if they do not fit beside those that this process already has."""
    if size < _NEGLIGIBLE_BYTES:
        return
    free = free_bytes()
    if size > free:
        raise InputError(
            f"{what} would take {size / 1e9:,.1f} GB or more, and only {free / 1e9:,.1f} GB is left for it. {remedy}"
        )
