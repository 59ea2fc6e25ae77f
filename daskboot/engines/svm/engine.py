"""SVC and SVR with the RBF kernel: the weighted engine's problem on the distinct rows, given to a solver of our own."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from daskboot.engines.base import Fit
from daskboot.engines.numerics.simd import aligned_zeros
from daskboot.engines.svm import smo
from daskboot.engines.weighted import Weighted
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_MOST_FEATURES = 200  # beyond which libsvm's time is in dot products, which it does as well
_STEPS_PER_ROW = 200  # A problem that takes more is better off with libsvm, which sets settled rows aside.
_ROWS_PER_CLASS = 50  # With fewer, to set up the machine for a pair of classes takes longer than libsvm's fit.
_FEWEST_SLOTS = 3
_NUMBERS_PER_MB = 2**17


@dataclass(frozen=True)
class MachinesFit(Fit):
    """A machine for each pair of the classes that were drawn. A regression has one machine, and no classes."""

    classes: np.ndarray
    support: np.ndarray  # (vectors, p)
    coefficients: np.ndarray  # (vectors, machines)
    intercepts: np.ndarray  # (machines,)
    gamma: float

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        if not len(self.classes):
            return self._margins(rows, at)[..., None]
        pairs = _pairs(len(self.classes))
        winners = np.where(self._margins(rows, at) > 0, pairs[:, :1], pairs[:, 1:])
        votes = [(winners == place).sum(axis=0) for place in range(len(self.classes))]
        return self.classes[np.argmax(votes, axis=0)][None, :, None]

    def decision_function(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        if len(self.classes) > 2:
            return super().decision_function(rows, at)
        return -self._margins(rows, at)[..., None]

    def _margins(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        """(machines, rows), in favour of the first class of each pair."""
        points = _as_columns(rows.finite_matrix[at])
        margins = np.repeat(self.intercepts[:, None], points.shape[1], axis=1)
        scratch = np.empty(points.shape[1])
        smo.add_decisions(_as_columns(self.support), self.coefficients, points, self.gamma, scratch, margins)
        return margins[:, : len(at)]


class SupportVectors(Weighted):
    """Any other machine is fitted by libsvm, as on the weighted engine."""

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        (self.model,) = models
        gives_labels = (
            problem.output == "label" and not self.model.break_ties and _has_few_classes(problem, self.model.cache_size)
        )
        plain = self.model.kernel == "rbf" and (gives_labels or problem.classes is None)
        self.compiled = plain and not problem.is_sparse and problem.n_features <= _MOST_FEATURES
        if self.compiled:
            self.reason = "Each fit takes only the distinct rows, and works out its kernel in vector instructions."
            self.releases_gil = True
        self.classes = [] if problem.classes is None else problem.classes.tolist()
        self.caches = threading.local()

    def fit_on(self, rows: Problem, one: Batch) -> Fit | None:
        if not self.compiled:
            return super().fit_on(rows, one)
        return (self._machines if self.classes else self._regression)(rows.finite_matrix, one.counts[0])

    def _regression(self, X: np.ndarray, counts: np.ndarray) -> Fit | None:
        costs = self.model.C * self.masses(counts)
        if not len(drawn := np.flatnonzero(costs > 0)):
            return None
        gamma = self.gamma(X, counts)
        bounds = np.array([-costs[drawn], costs[drawn]])
        if (dual := self._solved(X[drawn], self.problem.y[drawn], gamma, self.model.epsilon, bounds)) is None:
            return None
        support = np.flatnonzero(dual.coefficients)
        intercept = np.array([_intercept(dual.state)])
        return MachinesFit(np.arange(0), X[drawn[support]], dual.coefficients[support, None], intercept, gamma)

    def _machines(self, X: np.ndarray, counts: np.ndarray) -> Fit | None:
        y = self.problem.y
        present = np.flatnonzero(np.bincount(y, counts))
        costs = self.model.C * self.masses(counts)
        if isinstance(self.model.class_weight, dict):
            if len(present) < len(self.classes):
                return None
            costs *= np.array([self.model.class_weight.get(label, 1) for label in self.classes])[y]
        members = [np.flatnonzero((y == label) & (costs > 0)) for label in present]
        if len(present) < 2 or not all(map(len, members)):
            return None
        gamma = self.gamma(X, counts)
        pairs = _pairs(len(present))
        coefficients = np.zeros((len(y), len(pairs)))
        intercepts = np.empty(len(pairs))
        for machine, (first, second) in enumerate(pairs):
            both = np.concatenate([members[first], members[second]])
            signs = np.where(y[both] == present[first], 1, -1)
            bounds = costs[both] * np.array([signs.clip(max=0), signs.clip(min=0)])
            if (dual := self._solved(X[both], signs, gamma, 0, bounds)) is None:
                return None
            coefficients[both, machine] = dual.coefficients
            intercepts[machine] = _intercept(dual.state)
        support = np.flatnonzero(coefficients.any(axis=1))
        return MachinesFit(present, X[support], coefficients[support], intercepts, gamma)

    def _solved(
        self, X: np.ndarray, targets: np.ndarray, gamma: float, epsilon: float, bounds: np.ndarray
    ) -> smo.Dual | None:
        points = _as_columns(X)
        padded = points.shape[1]
        state = aligned_zeros(smo.SCRATCH + 1, padded)
        state[smo.RESIDUALS, : len(X)] = targets
        state[smo.RISING_TOLL] = state[smo.FALLING_TOLL] = np.inf
        state[smo.POSITIONS] = np.arange(padded)
        n_slots = max(_FEWEST_SLOTS, min(len(X), int(self.model.cache_size * _NUMBERS_PER_MB) // padded))
        # A thread keeps its memory, since to touch fresh pages takes as long as to fill them.
        if len(getattr(self.caches, "memory", ())) < n_slots * padded:
            self.caches.memory = np.empty(2 * n_slots * padded)
        cache = self.caches.memory[: n_slots * padded].reshape(n_slots, padded)
        owners = np.append(np.full(n_slots, -1), 0)
        dual = smo.Dual(
            points, gamma, float(epsilon), bounds, np.zeros(len(X)), state, cache, np.full(len(X), -1), owners
        )
        return dual if smo.solve(dual, float(self.model.tol), _STEPS_PER_ROW * len(X)) else None


def _has_few_classes(problem: Problem, cache_size: float) -> bool:
    """Each pair of classes has a number for each row. Those may take as much memory as the model's cache of kernels."""
    n_rows = len(problem.y)
    n_classes = int(problem.y.max()) + 1
    return n_rows >= _ROWS_PER_CLASS * n_classes and comb(n_classes, 2) * n_rows <= cache_size * _NUMBERS_PER_MB


def _pairs(n_classes: int) -> np.ndarray:
    return np.array(list(combinations(range(n_classes), 2)))


def _as_columns(X: np.ndarray) -> np.ndarray:
    points = aligned_zeros(X.shape[1], len(X))
    points[:, : len(X)] = X.T
    return points


def _intercept(state: np.ndarray) -> float:
    """The mean residual of the rows that are at neither bound. Without any, the middle of what the others allow."""
    rising = state[smo.RESIDUALS] - state[smo.RISING_TOLL]
    falling = state[smo.RESIDUALS] + state[smo.FALLING_TOLL]
    if (free := rising == falling).any():
        return rising[free].mean()
    return (rising.max() + falling.min()) / 2
