"""Vector instructions for loops that numba does not vectorise by itself. LLVM fits them to any processor.

Arrays must be C-contiguous, and are indexed as if they were flat. Records must consist of float64.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # Callers leave out the first argument, which mypy cannot know.

# Off x86, LLVM may not know the processor's features.
_AVX512 = binding.get_process_triple().startswith("x86") and binding.get_host_cpu_features().get("avx512f")
_WIDEST_STRIP = 16
STRIP = _WIDEST_STRIP if _AVX512 else 8  # numbers in two registers
LANES = 4  # numbers in a vector from `spread` or `load_fields`
WORD = 64  # numbers that `matches` compares at once
_PREFETCH_OPTIONS = (0, 2, 1)  # for reading, into the second-level cache, of data
_FLOAT_BYTES = 8
_CACHE_LINE = 64  # bytes


def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """A matrix that starts on a cache line, with its columns rounded up to whole strips."""
    width = -(-n_columns // _WIDEST_STRIP) * _WIDEST_STRIP  # Cached code may come from another processor.
    memory = np.zeros(n_rows * width + _CACHE_LINE // _FLOAT_BYTES)
    start = -memory.ctypes.data % _CACHE_LINE // _FLOAT_BYTES
    return memory[start : start + n_rows * width].reshape(n_rows, width)


class Vector(types.Type):
    """Some float64 in registers. Two of one size can be added, subtracted, multiplied and divided."""

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"daskboot.Vector({size})")

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(ir.DoubleType(), self.size)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _teach(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda typing: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(operation, Vector, Vector)(lambda context, builder, _, args: getattr(builder, instruction)(*args))


_teach(operator.add, "fadd")
_teach(operator.sub, "fsub")
_teach(operator.mul, "fmul")
_teach(operator.truediv, "fdiv")


def _address(context: Any, builder: ir.IRBuilder, array: types.Array, args: Any, vector: ir.VectorType) -> ir.Value:
    """Where `args[0].flat[args[1]]` lies. numba does not document `make_array`."""
    data = context.make_array(array)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _tuple(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]) -> ir.Value:
    """Some values as the tuple that an intrinsic returns. numba does not document `make_tuple`."""
    return context.make_tuple(builder, signature.return_type, values)


def _pick(builder: ir.IRBuilder, vector: ir.Value, places: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(places))(list(places)))


def _repeat(builder: ir.IRBuilder, number: ir.Value, size: int) -> ir.Value:
    first = builder.insert_element(ir.VectorType(number.type, size)(None), number, ir.IntType(32)(0))
    return _pick(builder, first, [0] * size)


@intrinsic
def never_inline(typing: Any) -> Any:
    """Keep the calling kernel out of its callers. LLVM is slow to optimise a vectorised loop again in each."""
    return types.void(), lambda context, builder, _, args: builder.function.attributes.add("noinline")


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """One number in every lane."""
    return Vector(LANES)(types.float64), lambda context, builder, _, args: _repeat(builder, args[0], LANES)


@intrinsic
def strip_of(typing: Any, number: Any) -> Any:
    """One number all along a strip."""
    return Vector(STRIP)(types.float64), lambda context, builder, _, args: _repeat(builder, args[0], STRIP)


@intrinsic
def side_by_side(typing: Any, first: Any, second: Any) -> Any:
    """Two vectors of one size as one of twice the size."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = list(range(2 * first.size))
        return builder.shuffle_vector(*args, ir.VectorType(ir.IntType(32), len(places))(places))

    return Vector(2 * first.size)(first, second), emit


@intrinsic
def add_multiple(typing: Any, sums: Any, factor: Any, vector: Any) -> Any:
    """`sums + factor * vector`, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(_repeat(builder, args[1], vector.size), args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return sums(sums, types.float64, vector), emit


@intrinsic
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then if a < b else otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return then(a, b, then, otherwise), emit


@intrinsic
def floor(typing: Any, vector: Any) -> Any:
    """Each lane rounded down."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.floor.v{vector.size}f64"
        kind = ir.FunctionType(vector.llvm, [vector.llvm])
        return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), args)

    return vector(vector), emit


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """From an array of records, all that lies in one. From an array of numbers, a strip of them."""
    vector = Vector(STRIP if array.dtype == types.float64 else array.dtype.size // _FLOAT_BYTES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args, vector.llvm), align=_FLOAT_BYTES)

    return vector(array, types.intp), emit


@intrinsic
def load_fields(typing: Any, array: Any, start: Any) -> Any:
    """A vector for each field of the `LANES` records from `start` on."""
    width = array.dtype.size // _FLOAT_BYTES
    firsts = [array.dtype.offset(name) // _FLOAT_BYTES for name in array.dtype.fields]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args, Vector(LANES * width).llvm)
        records = builder.load(address, align=_FLOAT_BYTES)
        fields = [_pick(builder, records, range(first, LANES * width, width)) for first in firsts]
        return _tuple(context, builder, signature, fields)

    return types.UniTuple(Vector(LANES), len(firsts))(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, vector.llvm), align=_FLOAT_BYTES)

    return types.void(array, types.intp, vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start to bring `array[at]` into the second-level cache. It does no harm if that is beyond the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args, ir.IntType(8))
        options = [ir.IntType(32)(option) for option in _PREFETCH_OPTIONS]
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(option.type for option in options)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, *options])

    return types.void(array, types.intp), emit


@intrinsic
def matches(typing: Any, array: Any, start: Any, number: Any) -> Any:
    """A word whose k-th bit says whether `array[start + k] == number`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = _repeat(builder, args[2], WORD)
        found = builder.load(_address(context, builder, array, args, wanted.type), align=1)
        return builder.bitcast(builder.icmp_unsigned("==", found, wanted), ir.IntType(WORD))

    return types.int64(array, types.intp, array.dtype), emit


@intrinsic
def replace_where(typing: Any, array: Any, start: Any, old: Any, new: Any, keys: Any, first: Any, last: Any) -> Any:
    """Among `WORD` numbers, replace `old` by `new` where the key is from `first` to `last`, which may wrap around."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        olds, news, firsts, lasts = (_repeat(builder, args[at], WORD) for at in (2, 3, 5, 6))
        address = _address(context, builder, array, args, olds.type)
        found = builder.load(address, align=1)
        own_keys = builder.load(_address(context, builder, keys, (args[4], args[1]), firsts.type), align=1)
        # Processors compare only signed numbers, so the range is moved to the bottom of those.
        origins = builder.xor(firsts, firsts.type([-(2 ** (keys.dtype.bitwidth - 1))] * WORD))
        is_inside = builder.icmp_signed("<=", builder.sub(own_keys, origins), builder.sub(lasts, origins))
        is_replaced = builder.and_(is_inside, builder.icmp_unsigned("==", found, olds))
        builder.store(builder.select(is_replaced, news, found), address, align=1)

    return types.void(array, types.intp, array.dtype, array.dtype, keys, keys.dtype, keys.dtype), emit


@intrinsic
def bits(typing: Any, word: Any) -> Any:
    """How many bits of a word are set, and the place of the lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        answers = [builder.ctpop(args[0]), builder.cttz(args[0], ir.IntType(1)(0))]
        return _tuple(context, builder, signature, answers)

    return types.UniTuple(types.int64, 2)(types.int64), emit
