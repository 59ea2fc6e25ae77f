"""Three steps that a processor does in an instruction or two, and that numba does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WORD = 64  # bytes that `matches` compares at once


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic
def add_record(typing: Any, target: Any, at: Any, source: Any, index: Any) -> Any:
    """`target[at] += source[index]` for contiguous arrays of records whose fields are all float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), target.dtype.size // 8)
        total = _address(context, builder, target, *args[:2], vector)
        term = _address(context, builder, source, *args[2:], vector)
        builder.store(builder.fadd(builder.load(total, align=8), builder.load(term, align=8)), total, align=8)

    return types.void(target, types.intp, source, types.intp), emit


@intrinsic
def matches(typing: Any, array: Any, start: Any, byte: Any) -> Any:
    """A word whose k-th bit says whether `array[start + k] == byte`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), WORD)
        found = builder.load(_address(context, builder, array, *args[:2], vector), align=1)
        first = builder.insert_element(vector(None), args[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WORD)(None))
        return builder.bitcast(builder.icmp_unsigned("==", found, wanted), ir.IntType(WORD))

    return types.int64(array, types.intp, types.uint8), emit


@intrinsic
def bits(typing: Any, word: Any) -> Any:
    """How many bits of a word are set, and the place of the lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        answers = [builder.ctpop(args[0]), builder.cttz(args[0], ir.IntType(1)(0))]
        return context.make_tuple(builder, signature.return_type, answers)

    return types.UniTuple(types.int64, 2)(types.int64), emit
