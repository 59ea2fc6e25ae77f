"""The exact solutions that LinearRegression and Ridge find on dense features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daskboot.engines.linear import cholesky
from daskboot.engines.linear.gram import SPARSE
from daskboot.engines.linear.solver import Solutions, Solver, equations_of
from daskboot.engines.numerics.basis import Coding, medians, spaced
from daskboot.engines.numerics.recoding import Matrix, dense_of
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator

_EPSILON = np.finfo(float).eps
_FEW_FEATURES = 32  # up to which an SVD for each replicate costs next to nothing
_SAMPLE_ROWS = 256  # enough to see which columns are collinear, unless there are many columns
_SVD_NOISE = 16 * _EPSILON  # the rounding in a singular value, as a share of the matrix's norm
_CLEAR_OF_NOISE = 1e3  # times that rounding: what a column or a penalty must reach to be resolved

# Singular values of columns of unit length:
_COLLINEAR = 3e-4  # under this, their squares lose too many digits
_ROUNDED_AWAY = 3e-7  # under this, their squares are lost in rounding
_EXACT = 1e-11  # under this, the dependence is as good as exact


def cutoff_of(model: Estimator, shape: tuple[int, ...]) -> float:
    """Without a penalty, singular values under this share of the largest count as zero.

    LinearRegression drops those under its `tol`, and Ridge only rounding noise.
    """
    return float(max(shape) * _EPSILON if hasattr(model, "alpha") else model.tol)


class LeastSquares(Solver):
    """Cholesky's method, and an SVD for the replicates on which that cannot be trusted."""

    def __init__(self, models: Sequence[Estimator], X: Matrix, targets: np.ndarray, incomplete: np.ndarray) -> None:
        super().__init__(models, X, targets, incomplete)
        self.cutoff = cutoff_of(self.model, X.shape)
        # Ridge forms the normal equations itself, so it sees no more of collinear columns than a Gram matrix does.
        self.squares_the_rows = self.alphas.min() > 0 and self.model.solver != "svd"
        if not self.squares_the_rows and isinstance(X, np.ndarray):
            rows = self._sample(X)
            if matrices := _orthogonalising(rows, self.alphas.min() * len(rows) / len(X)):
                mixing, unmixing = matrices
                self.basis = replace(self.basis, mixing=mixing, unmixing=unmixing)

    def _sample(self, X: Matrix) -> np.ndarray:
        """Some rows of the input columns."""
        some = dense_of(spaced(X, max(_SAMPLE_ROWS, 4 * X.shape[1])))
        return self.basis.expand(some, np.zeros((len(some), 1)))[:, : self.basis.inputs]

    def check(self, X: Matrix, whole: np.ndarray, whole_coding: Coding) -> None:
        """Raise `Unsupported` for a table that is better refitted, given its own Gram matrix and coding."""
        if self._by_cholesky(whole, whole_coding).settled.all():
            return
        if X.shape[1] > max(_FEW_FEATURES, X.shape[0] / 8):
            raise Unsupported("The table is so wide and so nearly collinear that each fit takes a full SVD.")
        if self.squares_the_rows:
            rows = self.basis.recoded(self._sample(X)[None], whole_coding, self.intercept)[0]
            rows -= self.intercept * rows.mean(axis=0)
            penalty = self.alphas.min() * len(rows) / whole[0, 0, 0]
            n_lost = (_spectrum(rows, penalty)[0] < _ROUNDED_AWAY).sum()
            if n_lost > (_spectrum(rows, 0)[0] < _EXACT).sum():
                raise Unsupported(
                    "Some features are so large and so nearly collinear that rounding decides Ridge's own fit; "
                    "a scaler in front would prevent that."
                )

    def slopes(self, grams: np.ndarray, coding: Coding) -> Solutions:
        slopes, settled = self._by_cholesky(grams, coding)
        if len(hard := np.flatnonzero(~settled)):
            slopes[hard], settled[hard] = self._by_svd(grams[hard], coding.of(hard))
        return Solutions(slopes, settled)

    def _by_cholesky(self, grams: np.ndarray, coding: Coding) -> Solutions:
        equations = equations_of(grams, self.basis, coding, self.intercept)
        fits = self.blank(equations)
        if self.basis.mixing is None:
            cholesky.solve_each(equations.products, equations.sizes, self.alphas, self.cutoff, fits)
        else:
            fits.settled[:] = False
        return fits

    def _by_svd(self, grams: np.ndarray, coding: Coding) -> Solutions:
        """From a few rows that have this Gram matrix, without squaring the condition number."""
        rows, targets = _equivalent_rows(grams, self.basis.inputs)
        X = self.basis.recoded(rows, coding, self.intercept)
        noise = _SVD_NOISE * np.linalg.norm(X, axis=(1, 2))[:, None]
        if self.intercept:
            ones = rows[..., :1] / np.sqrt(grams[:, :1, :1])
            X -= ones * (ones.mT @ X)
            targets -= ones * (ones.mT @ targets)
        left, singular, right = np.linalg.svd(X, full_matrices=False)
        floor = np.maximum(self.cutoff * singular[:, :1], noise)
        parts = targets.mT @ left
        slopes = []
        for alpha in self.alphas:
            gain = singular / np.where((singular > floor) | (alpha > 0), singular**2 + alpha, np.inf)
            slopes.append((parts * gain[:, None]) @ right)
        return Solutions(np.stack(slopes, axis=1), self._resolves(X, noise if self.alphas.min() else floor))

    def _resolves(self, X: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """An SVD loses columns that are tiny beside the others. LinearRegression's does too, but Ridge keeps them."""
        if not hasattr(self.model, "alpha"):
            return np.ones(len(X), bool)
        lengths = np.sqrt((X**2).sum(axis=1) + self.alphas.min())
        return ((lengths == 0) | (lengths > _CLEAR_OF_NOISE * floor)).all(axis=1)


def _spectrum(columns: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The singular values and axes of some penalised columns, cut to unit length, and their lengths before that."""
    columns = columns[:, columns.any(axis=0)]
    lengths = np.sqrt((columns**2).sum(axis=0) + alpha)
    triangle = np.linalg.qr(np.vstack([columns / lengths, np.diag(np.sqrt(alpha) / lengths)]), mode="r")
    _, singular, axes = np.linalg.svd(triangle)
    return singular, axes, lengths


def _orthogonalising(rows: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray] | None:
    """If dense columns are nearly collinear, a matrix that makes them orthogonal, and its inverse.

    What tells such columns apart is lost to rounding in their Gram matrix, but not if it is a column itself.
    """
    dense = np.flatnonzero(((rows != 0).mean(axis=0) >= SPARSE) & (np.ptp(rows, axis=0) > 0))
    if not 1 < len(dense) < len(rows):
        return None
    singular, axes, lengths = _spectrum(rows[:, dense] - rows[:, dense].mean(axis=0), alpha)
    shares = singular / singular[0]
    if not ((shares < _COLLINEAR) & (shares > 4 * _SVD_NOISE)).any():
        return None
    mixing = np.eye(rows.shape[1])
    unmixing = np.eye(rows.shape[1])
    mixing[np.ix_(dense, dense)] = (axes / lengths).T
    unmixing[np.ix_(dense, dense)] = axes * lengths
    middle = medians(rows @ mixing[:, dense])
    mixing[0, dense] = -middle
    unmixing[0, dense] = middle @ (axes * lengths)
    return mixing, unmixing


def _equivalent_rows(grams: np.ndarray, n_inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Square inputs, and targets for them, with the same least-squares solutions as the real rows."""
    inputs = grams[:, :n_inputs, :n_inputs]
    norms = np.sqrt(np.diagonal(inputs, axis1=1, axis2=2))[:, None]
    divisors = np.where(norms > 0, norms, 1)
    values, vectors = np.linalg.eigh(inputs / divisors / divisors.mT)
    roots = np.sqrt(np.where(values > cholesky.NOISE, values, 0))[..., None]
    targets = (vectors.mT / divisors) @ grams[:, :n_inputs, n_inputs:] / np.where(roots > 0, roots, np.inf)
    return roots * vectors.mT * norms, targets
