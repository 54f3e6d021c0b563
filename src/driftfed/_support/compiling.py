"""How functions are compiled, and where the result is cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba notices a change only in a cached function's own file, not in the files of those that it calls.
# A digest of all of them in the function's name keeps stale machine code from being loaded.
_PATTERNS = ("_support/compiling.py", "_support/simd.py", "tasks/compiled.py", "models/*.py", "models/dense/*.py")
_FILES = [path for pattern in _PATTERNS for path in sorted(Path(__file__).parents[1].glob(pattern))]
_SOURCES = b"".join(path.read_bytes() for path in _FILES)
_STAMP = hashlib.blake2b(_SOURCES, digest_size=4).hexdigest()


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def inlined(function: Function) -> Function:
    """As `inner`, for a function so short that a call would cost as much."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def entry(*, parallel: bool = False) -> Callable[[Function], Function]:
    """Compile a function that Python calls, and keep its machine code on disk."""

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{_STAMP}"
        options = {"error_model": "numpy", "parallel": parallel, "no_cfunc_wrapper": True}
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # no folder can be written to: compile in each process
            return cast(Function, numba.njit(**options)(function))

    return decorate
