"""A hash of rows that can be computed in any blocks.

Each row's values are mixed with the row's number, and the results are summed modulo 2**64.
So the order of the rows counts, and the way that they are split does not.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.util import hash_array, hash_pandas_object
from scipy import sparse

from daskboot.data.types import Table

_CELLS_AT_ONCE = 2**16  # so that the temporary arrays stay in cache


def hash_rows(X: Table, beside: list[np.ndarray | None], first_row: int) -> int:
    """The summed hashes of consecutive rows, from their features and the arrays beside the features."""
    return int(row_hashes([X, *beside], hash_array(np.arange(first_row, first_row + X.shape[0]))).sum())


def row_hashes(parts: Iterable[Table | None], state: Any = 0) -> np.ndarray:
    """A hash of each row of some tables that lie side by side. It starts from `state`: one number, or one a row."""
    for part in parts:
        for hashes in _row_hashes(part):
            state = hash_array(state + hashes)
    return state


def digest(X: Table, sums: Iterable[int]) -> str:
    """Join the hashes of the blocks with the names, or the shape, of the features."""
    layout = [str(name) for name in X.columns] if isinstance(X, pd.DataFrame) else X.shape[1:]
    return hashlib.blake2b(repr((layout, sum(sums) % 2**64)).encode(), digest_size=16).hexdigest()


def _row_hashes(values: Table | None) -> Iterator[np.ndarray]:
    if values is None:
        yield np.zeros(1, np.uint64)
    elif sparse.issparse(values):
        yield _sparse_hashes(values)
    elif isinstance(values, pd.DataFrame):
        yield from (_column_hashes(column) for _, column in values.items())
    elif values.ndim == 1:
        yield _column_hashes(pd.Series(values, copy=False))
    elif values.dtype.kind in "biuf":
        yield _matrix_hashes(values.reshape(len(values), -1))
    else:
        yield from _row_hashes(pd.DataFrame(values.reshape(len(values), -1)))


def _column_hashes(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "mM":  # Writers differ in the unit that they store.
        column = column.dt.as_unit("us")
    elif column.dtype == object:  # The column may hold lists or dicts, which have no hash, or both 1 and "1".
        column = column.map(lambda value: value if isinstance(value, str) else f"\x01{_plain(value)!r}")
    return hash_pandas_object(column, index=False).to_numpy()


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()  # The repr of a long array leaves values out.
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else value


def _matrix_hashes(matrix: np.ndarray) -> np.ndarray:
    salts = hash_array(np.arange(1, matrix.shape[1] + 1)) | np.uint64(1)
    step = max(1, _CELLS_AT_ONCE // len(salts))
    chunks = (matrix[start : start + step] for start in range(0, len(matrix), step))
    return np.concatenate([hash_array(chunk.ravel()).reshape(chunk.shape) @ salts for chunk in chunks])


def _sparse_hashes(matrix: sparse.csr_array) -> np.ndarray:
    cells = hash_array(matrix.data) * (hash_array(matrix.indices.astype(np.int64) + 1) | np.uint64(1))
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])
    return np.diff(running[matrix.indptr])
