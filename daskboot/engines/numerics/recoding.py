"""How each replicate's own imputers, scalers and encoders change the matrix that all replicates share."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from daskboot.jit import dual, each, helper

Matrix: TypeAlias = np.ndarray | sparse.csr_array


def dense_of(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


@dataclass(frozen=True)
class Recoding:
    """What a pipeline's steps, refitted on each of R resamples, do to the p columns of one shared matrix."""

    fill: np.ndarray  # (R, p) the value that replaces NaN; NaN where missing values stay
    shift: np.ndarray  # (R, p)
    scale: np.ndarray  # (R, p) positive
    kept: np.ndarray  # (R, p) False for a column that the model never sees, such as a level not drawn
    axes: np.ndarray | None = None  # (R, p, outputs) what a last step, such as PCA, multiplies by; all zeros if unused

    @classmethod
    def identity(cls, n_replicates: int, n_columns: int) -> Self:
        shape = (n_replicates, n_columns)
        return cls(np.full(shape, np.nan), np.zeros(shape), np.ones(shape), np.ones(shape, bool))

    def only(self, r: int) -> "Recoding":
        """That of the r-th replicate alone."""
        one = slice(r, r + 1)
        axes = None if self.axes is None else self.axes[one]
        return Recoding(self.fill[one], self.shift[one], self.scale[one], self.kept[one], axes)

    def columns(self, start: int, stop: int) -> "Recoding":
        """A view of some columns."""
        return Recoding(*(array[:, start:stop] for array in (self.fill, self.shift, self.scale, self.kept)))

    def apply(self, matrix: np.ndarray, r: int) -> np.ndarray:
        """The features as the model of the r-th replicate sees them."""
        kept = np.flatnonzero(self.kept[r])
        out = np.empty((len(matrix), len(kept)))
        if len(kept) < matrix.shape[1]:
            matrix = np.take(np.asarray(matrix, float), kept, axis=1, out=out, mode="clip")
        _recode(matrix, self.fill[r, kept], self.shift[r, kept], self.scale[r, kept], out)
        if self.axes is None:
            return out
        axes = self.axes[r, kept]
        return out @ axes[:, axes.any(axis=0)]

    def write(self, matrix: np.ndarray, r: int, out: np.ndarray) -> None:
        """Recode all columns, kept or not, into an array of any float type that is laid out like `matrix`."""
        _recode(matrix, self.fill[r], self.shift[r], self.scale[r], out)


@dual
def _recode(matrix: np.ndarray, fill: np.ndarray, shift: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """The inner loop follows the memory. Adding zero turns -0 into 0."""
    if out.flags.c_contiguous:
        for i in each(0, len(matrix)):
            for c in range(len(fill)):
                out[i, c] = (_filled(matrix[i, c], fill[c]) - shift[c]) / scale[c] + 0.0
    else:
        for c in range(len(fill)):
            substitute = fill[c]
            origin = shift[c]
            unit = scale[c]
            for i in each(0, len(matrix)):
                out[i, c] = (_filled(matrix[i, c], substitute) - origin) / unit + 0.0


@helper(lambda values, fill: fill if np.isnan(values) else values)
def _filled(values: np.ndarray, fill: float) -> np.ndarray:
    return np.where(np.isnan(values), fill, values)
