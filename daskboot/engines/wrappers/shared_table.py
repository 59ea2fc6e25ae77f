"""A pipeline's steps as one table that all resamples share, and what each resample then does to its columns."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from daskboot.data.types import Table
from daskboot.engines.numerics.arrays import densified, require_narrow
from daskboot.engines.numerics.recoding import Matrix, Recoding
from daskboot.engines.wrappers.recoders import MergeRare, Recoder
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator


class Placed(NamedTuple):
    """A recoder, and the columns that it works on."""

    start: int
    stop: int
    recoder: Recoder


class Mixer(Protocol):
    """A last step, such as PCA or a selector, whose outputs are sums of the recoded columns."""

    def after(self, recoding: Recoding, counts: np.ndarray, irregular: np.ndarray) -> Recoding:
        """The recoding with this step after it. It marks the irregular replicates, as a `Recoder` does."""


@dataclass(frozen=True)
class SharedTable:
    """A table part of the way through a pipeline, with what depends on the resample still to be applied.

    A replicate is irregular if no recoding equals the real steps on it, or if those would fail.
    """

    table: Table  # a float64 matrix, once there is a recoder
    recoders: tuple[Placed, ...] = ()
    filled: frozenset[int] = frozenset()  # the columns whose missing values a recoder fills
    mixer: Mixer | None = None
    partial: bool = False  # whether the table is one block of many, all of which must be read alike
    y: np.ndarray | None = None  # for a selector
    dense_up_to: float = 0  # columns: if a resample keeps no more, the real steps may give it a dense matrix

    @property
    def is_fixed(self) -> bool:
        """Whether every resample sees the table as it is."""
        return not self.recoders and self.mixer is None

    @property
    def merges_levels(self) -> bool:
        return any(isinstance(placed.recoder, MergeRare) for placed in self.recoders)

    def matrix(self) -> Matrix:
        """The table as float64. It is sparse where the real steps' would be."""
        if sparse.issparse(self.table):
            return sparse.csr_array(self.table, dtype=np.float64)
        return check_array(self.table, dtype=np.float64, order="C", ensure_all_finite=False, ensure_min_features=0)

    def dense(self) -> np.ndarray:
        matrix = self.matrix()
        if isinstance(matrix, np.ndarray):
            return matrix
        require_narrow(matrix)
        return densified(matrix)

    def fixed_table(self, step: Estimator) -> Table:
        """A copy of the table, for a step that cannot work on one which differs between resamples."""
        if not self.is_fixed:
            raise Unsupported(f"{type(step).__name__} follows a step that learns from each resample.")
        return self.table.copy()

    def then(self, recoder: Recoder, start: int = 0, stop: int | None = None) -> "SharedTable":
        """With one more recoder, on some columns or on all."""
        if self.partial and not recoder.adds_up:
            raise Unsupported("What the pipeline's steps learn from a resample does not follow from sums.")
        stop = self.table.shape[1] if stop is None else stop
        return replace(self, recoders=(*self.recoders, Placed(start, stop, recoder)))

    def observe(self, counts: np.ndarray) -> list[Any]:
        return [placed.recoder.observe(counts) for placed in self.recoders]

    def recoding_from(self, observed: list[Any], n_replicates: int) -> tuple[Recoding, np.ndarray]:
        """Each replicate's recoding, and whether it is irregular."""
        recoding = Recoding.identity(n_replicates, self.table.shape[1])
        irregular = np.zeros(n_replicates, bool)
        for (start, stop, recoder), seen in zip(self.recoders, observed, strict=True):
            recoder.update(recoding.columns(start, stop), seen, irregular)
        return recoding, irregular | ~recoding.kept.any(axis=1)

    def recoding(self, counts: np.ndarray) -> tuple[Recoding, np.ndarray]:
        """The same for a table that is held whole."""
        recoding, irregular = self.recoding_from(self.observe(counts), len(counts))
        if self.merges_levels:
            recoding = replace(recoding, axes=self._merging(recoding, counts))
        if self.mixer is not None:
            recoding = self.mixer.after(recoding, counts, irregular)
        return recoding, irregular

    def _merging(self, recoding: Recoding, counts: np.ndarray) -> np.ndarray:
        """The axes that add up each feature's rare levels, in a last column of that feature's."""
        n_columns = self.table.shape[1]
        places = np.tile(np.arange(n_columns, dtype=float), (len(counts), 1))
        for start, stop, recoder in self.recoders:
            if isinstance(recoder, MergeRare):
                places[:, start:stop][recoder.rare_columns(counts)] = stop - 0.5
        axes = np.zeros((len(counts), n_columns, n_columns))
        for own, kept, out in zip(places, recoding.kept, axes, strict=True):
            out[kept, np.unique(own[kept], return_inverse=True)[1]] = 1
        return axes
