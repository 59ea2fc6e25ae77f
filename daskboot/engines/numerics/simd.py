"""Products of small matrices, with their sums held in vector registers.

At the size of a small network BLAS spends half its time packing operands, and numba on its own keeps sums in
memory. A strip is a few registers' worth of consecutive numbers, which LLVM maps to whatever the CPU has.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types

from daskboot.jit import kernel

# Four strips of sums and one of factors must fit in the registers. Off x86, LLVM may not know the features.
_AVX512 = binding.get_process_triple().startswith("x86") and binding.get_host_cpu_features().get("avx512f")
LANES, REGISTERS = (8, 5) if _AVX512 else (4, 2)
STRIP = LANES * REGISTERS
PLAIN, RECTIFIED, GATED = range(3)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_STRIP = ir.ArrayType(_VECTOR, REGISTERS)

intrinsic: Any = extending.intrinsic  # Its callers leave out the first argument, which no type can say.


def aligned_zeros(n_rows: int, n_columns: int) -> np.ndarray:
    """A matrix of whole strips that starts on a cache line."""
    size = n_rows * -(-n_columns // STRIP) * STRIP
    room = np.zeros(size + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(n_rows, -1)


class StripType(types.Type):
    pass


_strip = StripType("strip")
extending.register_model(StripType)(lambda manager, strip: extending.models.PrimitiveModel(manager, strip, _STRIP))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = builder.add(builder.mul(arguments[1], builder.extract_value(matrix.shape, 1)), arguments[2])
    return builder.bitcast(builder.gep(matrix.data, [offset]), _STRIP.as_pointer())


def _by_register(builder: Any, operation: Any, *strips: Any) -> Any:
    result = ir.Constant(_STRIP, None)
    for at in range(REGISTERS):
        result = builder.insert_value(result, operation(*(builder.extract_value(strip, at) for strip in strips)), at)
    return result


@intrinsic
def _zeros(typing: Any) -> Any:
    return _strip(), lambda *_: ir.Constant(_STRIP, None)


@intrinsic
def _load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _strip(matrix, types.intp, types.intp), build


@intrinsic
def _store(typing: Any, matrix: Any, row: Any, column: Any, strip: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)

    return types.void(matrix, types.intp, types.intp, strip), build


@intrinsic
def _add_multiple(typing: Any, sums: Any, factor: Any, strip: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), arguments[1], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))

        def fused(total: Any, vector: Any) -> Any:
            return builder.fadd(total, builder.fmul(spread, vector, flags=["contract"]), flags=["contract"])

        return _by_register(builder, fused, arguments[0], arguments[2])

    return _strip(sums, types.float64, strip), build


@intrinsic
def _where_positive(typing: Any, strip: Any, gate: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(_VECTOR, None)

        def gated(vector: Any, gate: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<=", gate, zeros), zeros, vector)

        return _by_register(builder, gated, *arguments)

    return _strip(strip, gate), build


@kernel
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray, width: int, finish: int, gate: np.ndarray) -> None:
    """Write `a @ b` to the strips that hold the first `width` columns of `out`.

    It is set to zero where it is negative if RECTIFIED, and where `gate` is not positive if GATED.
    """
    last = len(a) - 1
    for column in range(0, width, STRIP):
        for r0 in range(0, len(a), 4):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            s0 = s1 = s2 = s3 = _zeros()
            for k in range(a.shape[1]):
                strip = _load(b, k, column)
                s0 = _add_multiple(s0, a[np.uintp(r0), k], strip)
                s1 = _add_multiple(s1, a[np.uintp(r1), k], strip)
                s2 = _add_multiple(s2, a[np.uintp(r2), k], strip)
                s3 = _add_multiple(s3, a[np.uintp(r3), k], strip)
            if finish == RECTIFIED:
                s0, s1 = _where_positive(s0, s0), _where_positive(s1, s1)
                s2, s3 = _where_positive(s2, s2), _where_positive(s3, s3)
            elif finish == GATED:
                s0, s1 = (_where_positive(s0, _load(gate, r0, column)), _where_positive(s1, _load(gate, r1, column)))
                s2, s3 = (_where_positive(s2, _load(gate, r2, column)), _where_positive(s3, _load(gate, r3, column)))
            _store(out, r0, column, s0)
            _store(out, r1, column, s1)
            _store(out, r2, column, s2)
            _store(out, r3, column, s3)


@kernel(fastmath={"reassoc", "contract"})
def correlate(a: np.ndarray, b: np.ndarray, out: np.ndarray, width: int) -> None:
    """Write `a[:, :width] @ b[:, :width].T` to `out`, sixteen sums at a time."""
    for i in range(0, len(a), 4):
        rows = _four(i, len(a))
        for j in range(0, len(b), 4):
            columns = _four(j, len(b))
            s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0, 0.0)
            for k in range(width):
                down = b[columns[0], k], b[columns[1], k], b[columns[2], k], b[columns[3], k]
                s0, s1 = _add_four(s0, a[rows[0], k], down), _add_four(s1, a[rows[1], k], down)
                s2, s3 = _add_four(s2, a[rows[2], k], down), _add_four(s3, a[rows[3], k], down)
            for row, sums in zip(rows, (s0, s1, s2, s3)):  # noqa: B905 (numba's zip has no `strict`)
                out[row, columns[0]], out[row, columns[1]], out[row, columns[2]], out[row, columns[3]] = sums


@kernel
def _four(first: int, size: int) -> tuple[Any, ...]:
    """Four indices from the first. Past the end the last is repeated, which only writes a result again."""
    last = size - 1
    return (
        np.uintp(first),
        np.uintp(min(first + 1, last)),
        np.uintp(min(first + 2, last)),
        np.uintp(min(first + 3, last)),
    )


@kernel(fastmath={"reassoc", "contract"})
def _add_four(sums: tuple[float, ...], x: float, by: tuple[float, ...]) -> tuple[float, ...]:
    return sums[0] + x * by[0], sums[1] + x * by[1], sums[2] + x * by[2], sums[3] + x * by[3]
