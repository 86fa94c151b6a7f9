"""Sixteen-lane vectors for Numba.

LLVM does not auto-vectorize tree traversal or sorted insertion, so the kernels use explicit
vectors. LLVM lowers them to the host's instruction set: AVX-512, AVX2 or NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from lndm_pyg.jit import intrinsic

LANES = 16
_INT32 = ir.IntType(32)
_SET_BIT_POSITIONS = b"".join(
    bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256)
)


class Vector(types.Type):
    """The Numba type of ``LANES`` values of one scalar type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, order)


def _compare(builder: Any, vector: Vector, symbol: str, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if vector.is_float else builder.icmp_signed)(symbol, a, b)


def _select(builder: Any, vector: Vector, symbol: str, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, vector, symbol, a, b), a, b)


def _get_address(context: Any, builder: Any, array: Any, values: Any) -> Any:
    data = context.make_array(array)(context, builder, values[0]).data
    pointer = context.get_value_type(Vector(array.dtype)).as_pointer()
    return builder.bitcast(
        builder.gep(data, [builder.mul(values[1], values[1].type(LANES))]), pointer
    )


@intrinsic
def load(_: Any, array: Any, block: Any) -> Any:
    """Read the ``block``-th vector of a C-contiguous array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_get_address(context, builder, array, values), align=4)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, block: Any, vector: Any) -> Any:
    """Overwrite the ``block``-th vector of a C-contiguous array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _get_address(context, builder, array, values), align=4)

    return types.void(array, types.intp, Vector(array.dtype)), emit


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Repeat a scalar in every lane."""
    vector = Vector(types.unliteral(scalar))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
        return _shuffle(
            builder, builder.insert_element(blank, values[0], _INT32(0)), blank, [0] * LANES
        )

    return vector(vector.dtype), emit


def _define_lanewise(build: Callable[..., Any], result: Any = None) -> Any:
    """Make a function of two vectors of one type from ``build(builder, type, a, b)``."""

    def typer(_: Any, a: Any, b: Any) -> Any:
        return (result or a)(a, a), lambda _, builder, __, values: build(builder, a, *values)

    return intrinsic(typer)


def _define_operator(symbol: Any, function: Any) -> None:
    @overload(symbol, jit_options={"forceinline": True})
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's.
        return (lambda a, b: function(a, b)) if isinstance(a, Vector) else None


for _symbol, _name in [
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _define_operator(
        _symbol, _define_lanewise(lambda ll, _, a, b, name=_name: getattr(ll, name)(a, b))
    )

_MASK = Vector(types.boolean)
less = _define_lanewise(lambda builder, vector, a, b: _compare(builder, vector, "<", a, b), _MASK)
equal = _define_lanewise(lambda builder, vector, a, b: _compare(builder, vector, "==", a, b), _MASK)
minimum = _define_lanewise(lambda builder, vector, a, b: _select(builder, vector, "<", a, b))
maximum = _define_lanewise(lambda builder, vector, a, b: _select(builder, vector, ">", a, b))
# The last lane of `a`, then all but the last lane of `b`.
shift_in = _define_lanewise(
    lambda ll, _, a, b: _shuffle(ll, a, b, list(range(LANES - 1, 2 * LANES - 1)))
)


def _define_reduction(symbol: str) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            value, width = values[0], LANES
            while width := width // 2:
                low = _shuffle(builder, value, value, list(range(width)))
                high = _shuffle(builder, value, value, list(range(width, 2 * width)))
                value = _select(builder, vector, symbol, low, high)
            return builder.extract_element(value, _INT32(0))

        return vector.dtype(vector), emit

    return intrinsic(typer)


reduce_min = _define_reduction("<")
reduce_max = _define_reduction(">")


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Take ``a`` in the lanes where ``mask`` holds, and ``b`` in the others."""
    return a(mask, a, a), lambda _, builder, __, values: builder.select(*values)


@intrinsic
def get_lane(_: Any, vector: Any, lane: Any) -> Any:
    signature = vector.dtype(vector, types.intp)
    return signature, lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Convert a mask into an integer with one bit per lane."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), cgutils.intp_t)

    return types.intp(mask), emit


@intrinsic
def find_first_lane(_: Any, lanes: Any) -> Any:
    """The lowest set bit of a non-zero result of :func:`bits`."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.intp(types.intp), emit


@intrinsic
def as_int32(_: Any, floats: Any) -> Any:
    """Reinterpret float32 lanes."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.VectorType(_INT32, LANES))

    return Vector(types.int32)(Vector(types.float32)), emit


@intrinsic
def increment(_: Any, counts: Any, mask: Any) -> Any:
    """Add 1 to the integer lanes where ``mask`` holds."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.sub(values[0], builder.sext(values[1], values[0].type))

    return counts(counts, mask), emit


@intrinsic
def append_lanes(_: Any, array: Any, size: Any, lanes: Any, base: Any) -> Any:
    """Append ``base + lane`` to an int32 array for each set bit of ``lanes``, without a branch.

    Returns the new ``size``. Up to ``LANES`` entries past the old one are overwritten.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        count, set_bits, first = values[1:]
        row_type, wide_type = ir.VectorType(ir.IntType(8), 8), ir.VectorType(_INT32, 8)
        table = context.insert_const_bytes(builder.module, _SET_BIT_POSITIONS)
        table = builder.bitcast(table, row_type.as_pointer())
        bases = builder.insert_element(wide_type(None), builder.trunc(first, _INT32), _INT32(0))
        bases = _shuffle(builder, bases, bases, [0] * 8)
        for shift in range(0, LANES, 8):
            byte = builder.and_(builder.lshr(set_bits, count.type(shift)), count.type(255))
            row = builder.zext(builder.load(builder.gep(table, [byte]), align=1), wide_type)
            row = builder.add(builder.add(bases, wide_type([shift] * 8)), row)
            address = builder.bitcast(builder.gep(data, [count]), wide_type.as_pointer())
            builder.store(row, address, align=4)
            count = builder.add(count, builder.ctpop(byte))
        return count

    return types.intp(array, types.intp, types.intp, types.intp), emit


@intrinsic
def pack(_: Any, keys: Any, indices: Any) -> Any:
    """Join int32 keys or non-negative float32 with int32 indices, into ordered int64 keys."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        halves = [lane + half for lane in range(LANES) for half in (0, LANES)]
        pairs = _shuffle(builder, values[1], builder.bitcast(values[0], values[1].type), halves)
        return builder.bitcast(pairs, ir.VectorType(ir.IntType(64), LANES))

    return Vector(types.int64)(keys, Vector(types.int32)), emit
