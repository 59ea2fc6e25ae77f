"""Vector instructions for loops that numba does not vectorise by itself. LLVM fits them to any processor.

Arrays must be contiguous, and records must consist of float64.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # Callers leave out the first argument, which mypy cannot know.

LANES = 8  # numbers in a vector
WORD = 64  # bytes that `matches` compares at once


class Vector(types.Type):
    """Some float64 in a register. Two of one size can be added, subtracted, multiplied and divided."""

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"daskboot.Vector({size})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.DoubleType(), self.size)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _teach(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda typing: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(operation, Vector, Vector)(lambda context, builder, _, args: getattr(builder, instruction)(*args))


_teach(operator.add, "fadd")
_teach(operator.sub, "fsub")
_teach(operator.mul, "fmul")
_teach(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, kind: Any, args: Any, vector: Any) -> Any:
    """Where `args[0][args[1]]` lies."""
    data = context.make_array(kind)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _pick(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(places))(list(places)))


def _repeat(builder: Any, number: Any, size: int) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, size)(None), number, ir.IntType(32)(0))
    return _pick(builder, first, [0] * size)


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """One number in every lane."""
    return Vector(LANES)(types.float64), lambda context, builder, _, args: _repeat(builder, args[0], LANES)


@intrinsic
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then if a < b else otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return then(a, b, then, otherwise), emit


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """All that lies in one record."""
    vector = Vector(array.dtype.size // 8)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args, vector.llvm), align=8)

    return vector(array, types.intp), emit


@intrinsic
def load_fields(typing: Any, array: Any, start: Any) -> Any:
    """A vector for each field of the `LANES` records from `start` on."""
    width, firsts = array.dtype.size // 8, [array.dtype.offset(name) // 8 for name in array.dtype.fields]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        records = builder.load(_address(context, builder, array, args, Vector(LANES * width).llvm), align=8)
        fields = [_pick(builder, records, range(first, LANES * width, width)) for first in firsts]
        return context.make_tuple(builder, signature.return_type, fields)

    return types.UniTuple(Vector(LANES), len(firsts))(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, vector.llvm), align=8)

    return types.void(array, types.intp, vector), emit


@intrinsic
def matches(typing: Any, array: Any, start: Any, byte: Any) -> Any:
    """A word whose k-th bit says whether `array[start + k] == byte`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = _repeat(builder, args[2], WORD)
        found = builder.load(_address(context, builder, array, args, wanted.type), align=1)
        return builder.bitcast(builder.icmp_unsigned("==", found, wanted), ir.IntType(WORD))

    return types.int64(array, types.intp, types.uint8), emit


@intrinsic
def bits(typing: Any, word: Any) -> Any:
    """How many bits of a word are set, and the place of the lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        answers = [builder.ctpop(args[0]), builder.cttz(args[0], ir.IntType(1)(0))]
        return context.make_tuple(builder, signature.return_type, answers)

    return types.UniTuple(types.int64, 2)(types.int64), emit
