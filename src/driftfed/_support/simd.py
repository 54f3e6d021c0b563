"""Vectors of floats, and raw pointers, for compiled code.

Spelling the vectors out keeps accumulators in registers and fixes the order of every sum, neither of
which the auto-vectoriser promises. LLVM splits a vector into whatever registers the processor has.
Pointers stand in for arrays in the inner loops, where counting references would cost more than the work.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
# A wide vector fills two registers, so that four of them keep both multipliers busy.
WIDE = 2 * LANES if binding.get_host_cpu_features().get("avx512f") else LANES

Pointer = Any
Vector = Any

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        super().__init__(name=f"driftfed_vector_{lanes}")
        self.lanes = lanes


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.FloatType(), numba_type.lanes))


_vector, _wide = _VectorType(LANES), _VectorType(WIDE)
_pointer = types.CPointer(types.float32)


def _primitive(*signatures: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make ``emit(builder, *values)``, which writes LLVM instructions, callable from compiled code."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def stub() -> None:
            raise TypeError(f"{emit.__name__} exists only in compiled code")

        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            result = emit(builder, *values)
            return context.get_dummy_value() if result is None else result

        def fitting(*given: Any) -> Any:
            return next((each for each in signatures if each.args[-1] == given[-1]), signatures[0])

        typers = {
            1: lambda a: fitting(a),
            2: lambda a, b: fitting(b),
            3: lambda a, b, c: fitting(c),
            5: lambda a, b, c, d, e: fitting(e),
        }
        type_callable(stub)(lambda _: typers[len(signatures[0].args)])
        for signature in dict.fromkeys(signatures):
            lower_builtin(stub, *signature.args)(lower)
        return stub

    return decorate


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: a if a == b and isinstance(a, _VectorType) else None)
    lower_builtin(function, _VectorType, _VectorType)(lambda _, builder, __, ab: getattr(builder, instruction)(*ab))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    floats = vectors[0].type
    kind = ir.FunctionType(floats, [floats] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{floats.count}f32")
    return builder.call(function, vectors)


def _pick(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _add_lanes(builder: Any, a: Any, b: Any, left: Any, right: Any) -> Any:
    return builder.fadd(_pick(builder, a, b, left), _pick(builder, a, b, right))


def _fold(builder: Any, vector: Any, width: int) -> Any:
    """Add the upper half of the lanes to the lower until ``width`` are left."""
    while (count := vector.type.count) > width:
        vector = _add_lanes(builder, vector, vector, range(count // 2), range(count // 2, count))
    return vector


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to the first entry of a contiguous array, which the caller must keep alive."""

    def emit(context: Any, builder: Any, __: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def shift(_: Any, pointer: Any, entries: Any) -> Any:
    """The pointer so many entries further on."""
    return pointer(pointer, types.intp), lambda _, builder, __, values: builder.gep(values[0], [values[1]])


def _load(builder: Any, pointer: Any, at: Any, lanes: int) -> Any:
    # Loops over vectors are short and already wide. Unrolling them costs time to run and to compile.
    builder.function.attributes.add("optsize")
    floats = ir.VectorType(ir.FloatType(), lanes)
    return builder.load(builder.bitcast(builder.gep(pointer, [at]), floats.as_pointer()), align=4)


def _splat(builder: Any, number: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.Constant(_FLOATS, None), number, _INT(0))
    return _pick(builder, first, first, [0] * lanes)


@_primitive(_vector(_pointer, types.intp))
def load(builder: Any, pointer: Any, at: Any) -> Any:
    return _load(builder, pointer, at, LANES)


@_primitive(_wide(_pointer, types.intp))
def load_wide(builder: Any, pointer: Any, at: Any) -> Any:
    return _load(builder, pointer, at, WIDE)


@_primitive(*(types.none(_pointer, types.intp, v) for v in (_vector, _wide)))
def store(builder: Any, pointer: Any, at: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(builder.gep(pointer, [at]), vector.type.as_pointer()), align=4)


@_primitive(_vector(types.float32))
def splat(builder: Any, number: Any) -> Any:
    """The number in every lane."""
    return _splat(builder, number, LANES)


@_primitive(_wide(types.float32))
def splat_wide(builder: Any, number: Any) -> Any:
    return _splat(builder, number, WIDE)


@_primitive(_vector(_wide, _wide, _vector))
def fma_folded(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``c`` plus each half of the wide product ``a * b``."""
    for half in (range(start, start + LANES) for start in range(0, WIDE, LANES)):
        c = _call(builder, "fmuladd", _pick(builder, a, a, half), _pick(builder, b, b, half), c)
    return c


@_primitive(*(v(v, v, v) for v in (_vector, _wide)))
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``."""
    return _call(builder, "fmuladd", a, b, c)


@_primitive(_vector(_vector))
def sqrt(builder: Any, vector: Any) -> Any:
    return _call(builder, "sqrt", vector)


@_primitive(*(v(v, v) for v in (_vector, _wide)))
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """The greater in each lane; ``b`` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_primitive(*(v(v, v) for v in (_vector, _wide)))
def where_positive(builder: Any, gate: Any, vector: Any) -> Any:
    """The vector, with zero in the lanes where the gate is not above zero."""
    zero = ir.Constant(vector.type, None)
    return builder.select(builder.fcmp_ordered(">", gate, zero), vector, zero)


@_primitive(_vector(_vector))
def exp_of_negative(builder: Any, x: Any) -> Any:
    """``exp(x)`` for ``x <= 0``, as ``2**n * exp(r)`` with a Taylor series in the small remainder ``r``."""

    def constant(number: float) -> Any:
        return ir.Constant(_FLOATS, [number] * LANES)

    x = builder.select(builder.fcmp_ordered("<", x, constant(-80.0)), constant(-80.0), x)
    # Adding 1.5 * 2**23 rounds to a whole number and leaves it in the low bits; 127 is the exponent's bias.
    rounder = constant(1.5 * 2**23 + 127)
    shifted = _call(builder, "fmuladd", x, constant(1.4426950408889634), rounder)
    n = builder.fsub(shifted, rounder)
    r = _call(builder, "fmuladd", n, constant(-0.693359375), x)  # ln 2 in two parts, the first exact
    r = _call(builder, "fmuladd", n, constant(2.1219444005469057e-4), r)
    series = constant(1 / 720)
    for factorial in (120, 24, 6, 2, 1, 1):
        series = _call(builder, "fmuladd", series, r, constant(1 / factorial))
    power = builder.shl(builder.bitcast(shifted, _INTS), ir.Constant(_INTS, [23] * LANES))
    return builder.fmul(series, builder.bitcast(power, _FLOATS))


@_primitive(types.float32(_vector))
def total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return builder.extract_element(_fold(builder, vector, 1), _INT(0))


@_primitive(types.none(_pointer, _vector, _vector, _vector, _vector))
def add_totals(builder: Any, pointer: Any, *vectors: Any) -> None:
    """Add the lane sums of four vectors to four consecutive floats."""
    a, b, c, d = (_fold(builder, vector, 8) for vector in vectors)
    even, odd = (0, 2, 8, 10, 4, 6, 12, 14), (1, 3, 9, 11, 5, 7, 13, 15)
    pairs = _add_lanes(builder, a, b, even, odd), _add_lanes(builder, c, d, even, odd)
    sums = _fold(builder, _add_lanes(builder, *pairs, even, odd), 4)
    target = builder.bitcast(pointer, sums.type.as_pointer())
    builder.store(builder.fadd(builder.load(target, align=4), sums), target, align=4)
