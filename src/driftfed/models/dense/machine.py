"""Two services of the machine for compiled code: its BLAS, and its handling of denormal numbers."""

import platform
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from threadpoolctl import ThreadpoolController

# Bound by name, not by address, so that code which calls it can be cached.
binding.add_symbol("driftfed_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))

_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_DENORMALS = 0x8040  # the flush-to-zero and denormals-are-zero bits of the MXCSR register
_BYTES = ir.IntType(8).as_pointer()
_WORD = ir.IntType(32)


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keep BLAS to the calling thread: clients already run in parallel, and sums keep one order."""
    return _libraries().limit(limits=1, user_api="blas")


@intrinsic
def gemm(_: Any, out: Any, a: Any, turn_a: Any, b: Any, turn_b: Any, m: Any, n: Any, k: Any, keep: Any) -> Any:
    """``out = keep * out + a @ b`` on row-major matrices of (m, k) and (k, n), either stored transposed."""
    flag, size = types.boolean, types.intp
    signature = types.none(out, a, flag, b, flag, size, size, size, types.float32)

    def emit(context: Any, builder: Any, __: Any, values: Any) -> Any:
        out, a, turn_a, b, turn_b, m, n, k, keep = values

        def cell(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        def letter(turn: Any) -> Any:
            return cell(builder.select(turn, ir.IntType(8)(ord("T")), ir.IntType(8)(ord("N"))))

        def number(value: Any) -> Any:
            return cell(builder.trunc(value, _WORD))

        # BLAS is column-major, so it is asked for the transposed product, b' @ a'.
        arguments = [letter(turn_b), letter(turn_a), number(n), number(m), number(k)]
        arguments += [cell(ir.FloatType()(1.0)), b, number(builder.select(turn_b, k, n))]
        arguments += [a, number(builder.select(turn_a, m, k)), cell(keep), out, number(n)]
        kind = ir.FunctionType(ir.VoidType(), [_BYTES] * len(arguments))
        sgemm = cgutils.get_or_insert_function(builder.module, kind, "driftfed_sgemm")
        builder.call(sgemm, [builder.bitcast(argument, _BYTES) for argument in arguments])
        return context.get_dummy_value()

    return signature, emit


def _mxcsr(builder: Any, instruction: str, value: Any) -> Any:
    """Run ``ldmxcsr`` or ``stmxcsr`` on a word that holds the value, and return that word afterwards."""
    if not _X86:
        return value
    word = cgutils.alloca_once_value(builder, value)
    kind = ir.FunctionType(ir.VoidType(), [_BYTES])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{instruction}")
    builder.call(function, [builder.bitcast(word, _BYTES)])
    return builder.load(word)


@intrinsic
def flush_denormals(_: Any) -> Any:
    """Treat denormals as zero on this thread, and return the mode to restore.

    Weight decay and Adam's moments produce them in numbers, and x86 processors can be a hundred times
    slower on them. Other processors are left as they are.
    """

    def emit(__: Any, builder: Any, ___: Any, ____: Any) -> Any:
        mode = _mxcsr(builder, "stmxcsr", _WORD(0))
        _mxcsr(builder, "ldmxcsr", builder.or_(mode, _WORD(_FLUSH_DENORMALS)))
        return mode

    return types.uint32(), emit


@intrinsic
def restore_denormals(_: Any, mode: Any) -> Any:
    """Undo `flush_denormals`."""
    return types.uint32(types.uint32), lambda _, builder, __, values: _mxcsr(builder, "ldmxcsr", values[0])
