"""Applying one replicate's `Recoding` outside the GIL, for engines that work on the recoded rows."""

import numpy as np

from daskboot.engines.base import Recoding
from daskboot.jit import kernel


def recode(matrix: np.ndarray, recoding: Recoding, r: int) -> np.ndarray:
    """What `recoding.apply(matrix, r)` gives, in one pass."""
    kept = np.flatnonzero(recoding.kept[r])
    out = np.empty((len(matrix), len(kept)))
    source = matrix if len(kept) == matrix.shape[1] else np.take(matrix, kept, axis=1, out=out, mode="clip")
    _recode(source, recoding.fill[r, kept], recoding.shift[r, kept], recoding.scale[r, kept], out)
    return out


@kernel
def _recode(matrix: np.ndarray, fill: np.ndarray, shift: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(matrix)):
        for c in range(len(fill)):
            value, substitute = matrix[i, c], fill[c]
            out[i, c] = ((substitute if np.isnan(value) else value) - shift[c]) / scale[c]
