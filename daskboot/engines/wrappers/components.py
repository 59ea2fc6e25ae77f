"""PCA as the last step before a model: each resample's axes follow from its sums of products."""

from dataclasses import replace

import numpy as np

from daskboot.engines.linear.gram import design_for_grams, grams
from daskboot.engines.linear.solver import equations_of
from daskboot.engines.numerics.basis import Basis, medians
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator

_MOST_FEATURES = 300  # beyond which the time is in the eigenvectors, which each resample needs either way
_RESOLVED = 1e-10  # the share of the largest eigenvalue by which the last one kept must exceed the next
# The limits within which `svd_solver="auto"` is exact. Otherwise it is randomized.
_TALL = 10  # rows for each feature
_SMALL = 500  # rows and features
_MOST_COMPONENTS = 0.8  # as a share of the possible ones


class Components:
    def __init__(self, step: Estimator, matrix: np.ndarray) -> None:
        self.step = step
        n_rows, n_features = matrix.shape
        if n_features > min(n_rows, _MOST_FEATURES):
            raise Unsupported("The table is so wide that PCA's own solver is as quick as sums of products.")
        self.basis = Basis(medians(matrix), np.flatnonzero(np.isnan(matrix).any(axis=0)), np.empty(0))
        self.design = design_for_grams(self.basis, matrix, matrix[:, :0])
        self.weights = np.ones(len(matrix))

    def after(self, recoding: Recoding, counts: np.ndarray, irregular: np.ndarray) -> Recoding:
        sums = grams(self.design, counts, self.weights)
        coding = self.basis.coding(recoding, len(counts))
        equations = equations_of(sums, self.basis, coding, intercept=True)
        n_rows = equations.totals
        values, vectors = np.linalg.eigh(np.nan_to_num(equations.products))
        values = np.pad(values[:, ::-1].clip(min=0), ((0, 0), (0, 1)))
        n_features = recoding.kept.sum(axis=1)
        possible = np.minimum(n_rows, n_features)
        sizes = self._sizes(values, possible).clip(max=values.shape[1] - 1)
        each = np.arange(len(counts))
        last_gap = values[each, sizes - 1] - values[each, sizes]
        irregular |= last_gap <= _RESOLVED * values[:, 0]
        irregular |= ~self._is_exact(n_rows, n_features) | (possible < (self.step.n_components or 0))
        axes = vectors[:, :, ::-1][:, :, : sizes.max()]
        largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1)
        axes = axes * np.sign(largest)  # as PCA chooses each axis's sign
        axes *= np.arange(sizes.max()) < sizes[:, None, None]
        if self.step.whiten:
            variances = values[:, : sizes.max()] / (n_rows[:, None] - 1).clip(min=1)
            axes /= np.sqrt(np.where(variances > 0, variances, 1))[:, None]
        means = self.basis.recoded(sums[:, :1] / n_rows[:, None, None], coding, intercept=False)[:, 0]
        return replace(recoding, shift=recoding.shift + recoding.scale * means, axes=axes)

    def _sizes(self, values: np.ndarray, possible: np.ndarray) -> np.ndarray:
        """The number of components that each replicate keeps, given the eigenvalues in falling order."""
        wanted = self.step.n_components
        if wanted is None:
            return possible.astype(int)
        if wanted >= 1:
            return np.full(len(values), wanted)
        return (values.cumsum(axis=1) <= wanted * values.sum(axis=1, keepdims=True)).sum(axis=1) + 1

    def _is_exact(self, n_rows: np.ndarray, n_features: np.ndarray) -> np.ndarray:
        wanted = self.step.n_components
        if self.step.svd_solver != "auto" or wanted is None or wanted < 1:
            return np.ones(len(n_rows), bool)
        tall = n_rows >= _TALL * n_features
        small = np.maximum(n_rows, n_features) <= _SMALL
        return tall | small | (wanted >= _MOST_COMPONENTS * np.minimum(n_rows, n_features))
