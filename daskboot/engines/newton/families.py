"""Each model's loss as a function of a row's scores, with its first two derivatives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from daskboot.engines import tweedie
from daskboot.engines.base import Rule, require
from daskboot.engines.glm import RULES as GLM_RULES
from daskboot.engines.glm import power_of
from daskboot.engines.logistic.engine import RULES as LBFGS_RULES
from daskboot.engines.logistic.engine import class_weights_of, inverse_penalty
from daskboot.engines.numerics.scores import answers_from_scores
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem

# These solvers all seek one optimum. liblinear's is another, since it penalises the intercept.
_LOGISTIC: dict[str, Rule] = LBFGS_RULES | {"solver": ("auto", "lbfgs", "newton-cg", "newton-cholesky", "sag", "saga")}


class TargetSums(NamedTuple):
    """What one resample's targets tell before the first step."""

    n_drawn: np.ndarray  # for each class, or else for all rows
    mass: np.ndarray  # likewise: the sum of count × weight
    weighted_sum: float  # of a quantity
    least: float

    def plus(self, other: "TargetSums") -> "TargetSums":
        sums = self.n_drawn + other.n_drawn, self.mass + other.mass, self.weighted_sum + other.weighted_sum
        return TargetSums(*sums, min(self.least, other.least))


class Derivatives(NamedTuple):
    losses: np.ndarray  # (rows,)
    gradients: np.ndarray  # (scores, rows)
    curvatures: dict[tuple[int, int], np.ndarray]  # for k ≥ l, the size of the Hessian's entry. Only k = l is positive.


@dataclass(frozen=True)
class Family(ABC):
    """A model's objective on one resample: the sum of its rows' losses, and half of `penalty` × each slope²."""

    penalty: float
    start: np.ndarray  # the scores of the best constant
    curvature: float  # that a drawn row has there, on average

    @abstractmethod
    def derivatives(self, scores: np.ndarray, y: np.ndarray) -> Derivatives: ...

    @abstractmethod
    def answers(self, scores: np.ndarray, rows: Problem) -> np.ndarray:
        """(rows, width) predictions from (scores, rows)."""

    def is_like(self, other: "Family") -> bool:
        """Whether the two have the same scores."""
        return True


@dataclass(frozen=True)
class Logit(Family):
    """One score for two classes, and else one for each."""

    classes: np.ndarray  # the positions of those that are drawn
    class_weights: np.ndarray  # for all classes

    def derivatives(self, scores: np.ndarray, y: np.ndarray) -> Derivatives:
        is_class = y == self.classes[-len(scores) :, None]
        if len(self.classes) == 2:
            chances = expit(scores)
            losses = np.log1p(np.exp(-np.abs(scores[0]))) + np.maximum(scores[0], 0) - scores[0] * is_class[0]
        else:
            logs = log_softmax(scores, axis=0)
            chances = np.exp(logs)
            losses = -logs.sum(axis=0, where=is_class)
        weights = self.class_weights[y]
        curvatures = {
            (one, other): weights * chances[one] * (1 - chances[one] if one == other else chances[other])
            for one in range(len(scores))
            for other in range(one + 1)
        }
        return Derivatives(weights * losses, weights * (chances - is_class), curvatures)

    def answers(self, scores: np.ndarray, rows: Problem) -> np.ndarray:
        return answers_from_scores(scores.T[None], self.classes, rows)[0]

    def is_like(self, other: Family) -> bool:
        return isinstance(other, Logit) and np.array_equal(self.classes, other.classes)


@dataclass(frozen=True)
class Tweedie(Family):
    """Half the deviance under a log link, less what no score moves."""

    power: float

    def derivatives(self, scores: np.ndarray, y: np.ndarray) -> Derivatives:
        (score,) = scores
        rising, falling = 2 - self.power, 1 - self.power
        expected = np.exp(rising * score)
        observed = y * np.exp(falling * score)
        losses = (expected / rising if rising else score) - (observed / falling if falling else y * score)
        return Derivatives(losses, (expected - observed)[None], {(0, 0): rising * expected - falling * observed})

    def answers(self, scores: np.ndarray, rows: Problem) -> np.ndarray:
        return np.exp(scores.T)


def require_known(model: Estimator) -> None:
    require(model, _LOGISTIC if type(model).__name__ == "LogisticRegression" else GLM_RULES)


def family_of(model: Estimator, sums: TargetSums, labels: np.ndarray | None) -> Family:
    """Raises `ValueError` for targets that the model refuses."""
    if not sums.mass.sum() > 0:
        raise ValueError("every drawn row has weight zero")
    return _tweedie(model, sums) if labels is None else _logit(model, sums, labels)


def _logit(model: Estimator, sums: TargetSums, labels: np.ndarray) -> Logit:
    is_drawn = sums.n_drawn > 0
    (weights,) = class_weights_of(model.class_weight, labels.tolist(), is_drawn[None], sums.mass[None])
    weights = weights if len(weights) else np.ones(len(labels))
    if np.isnan(weights).any():
        raise ValueError("class_weight does not suit the classes that are drawn")
    mass = (weights * sums.mass)[is_drawn]
    shares = (mass / mass.sum()).clip(min=np.finfo(float).eps)
    logs = np.log(shares)
    start = logs[1:] - logs[0] if len(logs) == 2 else logs - logs.mean()
    curvature = mass.sum() * (shares * (1 - shares)).mean() / sums.n_drawn.sum()
    return Logit(1 / inverse_penalty(model), start, curvature, np.flatnonzero(is_drawn), weights)


def _tweedie(model: Estimator, sums: TargetSums) -> Tweedie:
    power = power_of(model)
    if not (tweedie.allows(power, sums.least) and sums.weighted_sum > 0):
        raise ValueError("some values of y are out of the valid range of its loss")
    mass = sums.mass.sum()
    mean = sums.weighted_sum / mass
    return Tweedie(model.alpha * mass, np.log([mean]), mass * mean ** (2 - power) / sums.n_drawn.sum(), power)
