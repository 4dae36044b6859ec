"""Vectors of 32 integers for Numba, which LLVM maps onto whatever SIMD the CPU has.

Numba's own vectoriser neither saturates nor shuffles bytes, nor keeps lanes in registers from one
pass of a loop to the next.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 32


class Vector(types.Type):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"Vector(int{bits})")


def _llvm_type(bits: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), LANES)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, _llvm_type(vector.bits))


def _row_pointer(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    rows = builder.bitcast(data, _llvm_type(array_type.dtype.bitwidth).as_pointer())
    return builder.gep(rows, [row])


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """`array[row]`, of a C-contiguous array with `LANES` columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, array, *arguments), align=1)

    return Vector(array.dtype.bitwidth)(array, types.intp), emit


@intrinsic
def load_at(typing: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + LANES]`, of a C-contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        kind = _llvm_type(array.dtype.bitwidth).as_pointer()
        return builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), kind), align=1)

    return Vector(array.dtype.bitwidth)(array, types.intp), emit


@intrinsic
def highest(typing: Any, vector: Any) -> Any:
    """The largest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type.element, [arguments[0].type])
        name = f"llvm.vector.reduce.smax.v{LANES}i{vector.bits}"
        largest = builder.call(
            cgutils.get_or_insert_function(builder.module, kind, name), arguments
        )
        return builder.sext(largest, context.get_value_type(types.intp))

    return types.intp(vector), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    """`array[row] = vector`, sign-extended or truncated to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value, bits = arguments[2], array.dtype.bitwidth
        if bits != vector.bits:
            value = (builder.sext if bits > vector.bits else builder.trunc)(value, _llvm_type(bits))
        builder.store(value, _row_pointer(context, builder, array, *arguments[:2]), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def look_up(typing: Any, table: Any, codes: Any) -> Any:
    """`table[codes]`, for codes below `LANES`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, _, features = context.codegen().magic_tuple()
        shuffles_bytes = table.bits == 8 and "+avx2" in features.split(",")
        return (_look_up_by_shuffles if shuffles_bytes else _look_up_by_lanes)(builder, *arguments)

    return table(table, codes), emit


def _look_up_by_lanes(builder: Any, table: Any, codes: Any) -> Any:
    result = ir.Constant(table.type, ir.Undefined)
    for lane in map(cgutils.int32_t, range(LANES)):
        entry = builder.extract_element(table, builder.extract_element(codes, lane))
        result = builder.insert_element(result, entry, lane)
    return result


def _look_up_by_shuffles(builder: Any, table: Any, codes: Any) -> Any:
    """AVX2 looks up among 16 bytes, so each half of the table takes a turn."""
    halves = []
    for start in (0, 16):
        twice = ir.Constant(_llvm_type(32), [start + lane % 16 for lane in range(LANES)])
        half = builder.shuffle_vector(table, table, twice)
        halves.append(_call(builder, "llvm.x86.avx2.pshuf.b", half, codes))
    in_first = builder.icmp_signed("<", codes, ir.Constant(codes.type, [16] * LANES))
    return builder.select(in_first, *halves)


def _call(builder: Any, name: str, left: Any, right: Any) -> Any:
    kind = ir.FunctionType(left.type, [left.type, right.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [left, right])


def _binary(operation: str) -> Any:
    def typer(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _call(builder, f"llvm.{operation}.v{LANES}i{left.bits}", *arguments)

        return left(left, right), emit

    return intrinsic(typer)


saturating_add = _binary("sadd.sat")
maximum = _binary("smax")


def _splat(builder: Any, number: Any, kind: ir.VectorType) -> Any:
    lane = builder.trunc(number, kind.element)
    first = builder.insert_element(ir.Constant(kind, None), lane, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.Constant(_llvm_type(32), None))


def _define_operator(symbol: Any, instruction: str) -> None:
    """Between two vectors, or a vector and an integer that every lane gets."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            ours, theirs = arguments
            if not isinstance(right, Vector):
                theirs = _splat(builder, theirs, ours.type)
            return getattr(builder, instruction)(ours, theirs)

        return left(left, right), emit

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply(left, right)) if isinstance(left, Vector) else None


_define_operator(operator.add, "add")
_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "lshr")  # as for unsigned lanes


@overload(operator.invert)
def _(vector):  # type: ignore[no-untyped-def]
    return (lambda vector: vector ^ -1) if isinstance(vector, Vector) else None
