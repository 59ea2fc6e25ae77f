"""Whether it matters, on some table, that scikit-learn has its own way with equally distant rows.

Among rows with equal features it takes a random few, if they come in random order. So does the engine. Between
different points, its choice follows its search tree or its rounding, unless a brute search meets exact arithmetic.
"""

import numpy as np

from daskboot.engines.neighbors.lists import TREE_WIDTH
from daskboot.models.estimator import Estimator

# Another way with ties moves the terms by up to a tenth of the squared gap between the predictions. More resamples
# do not shrink that, so it must be too small to matter at any number of them.
_NEGLIGIBLE_GAP = 0.02  # the squared gap, as a share of Variance, which is about error / k
_LEAN = 3  # standard errors, by which gaps must lean one way to count
_NEGLIGIBLE_LEAN = 1e-4  # its square, as a share of the error
RARE = 0.01  # the share of points with ties, up to which those cannot matter
_DOT_ROUNDINGS = 16  # in a squared distance from dot products
_EXACT_STEP = 2.0**-4  # Multiples of this have exact squared distances,
_EXACT_LIMIT = 2.0**16  # while they stay under this.


def is_material(gaps: np.ndarray, errors: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether (models, rows, width) gaps could move the terms, given each model's summed error and its k."""
    allowed = _NEGLIGIBLE_GAP * errors / sizes
    return bool(((gaps**2).sum(axis=(1, 2)) > allowed).any())


def leans(gaps: np.ndarray, errors: np.ndarray) -> bool:
    """Whether the gaps have one sign more than chance would give, as on a table sorted by its target."""
    chance = _LEAN**2 * (gaps**2).sum(axis=1)
    return bool((gaps.sum(axis=1) ** 2 > chance + _NEGLIGIBLE_LEAN * errors[:, None]).any())


def goes_by_order(model: Estimator, points: np.ndarray) -> bool:
    """Whether the order of the rows alone decides which of two equally distant ones the model takes."""
    brute = model.algorithm == "brute" or (model.algorithm == "auto" and points.shape[1] > TREE_WIDTH)
    if not brute or model.metric == "cosine":
        return False
    steps = points / _EXACT_STEP
    return bool(np.abs(points).max() < _EXACT_LIMIT and (steps == steps.round()).all())


def tied_share(apart: np.ndarray, points: np.ndarray, rounding: float) -> float:
    """The share of some points, with these distances to their nearest, for which rounding could swap two of those."""
    noise = _DOT_ROUNDINGS * rounding * ((points**2).sum(axis=1, keepdims=True) + apart[:, 1:] ** 2)
    return float((np.diff(apart**2) <= noise).any(axis=1).mean())
