"""One model on one resample, on its way to the optimum. Each step takes the sums of one pass over the rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import pinvh

from daskboot.engines.linear.gram import grams
from daskboot.engines.newton.families import Family
from daskboot.engines.numerics.design import Design

# A step's length is the sum, over the drawn rows, of its squared change in their scores. Two resamples are at least 1
# apart, and the step after a short one would be about its square.
LAST_STEP = 1e-2
SHRINKING = 4  # of a step that has raised the objective. Each try costs a pass, so halving would be too slow.
_ROUNDING = 1e-12  # of the objective, and of the Hessian's largest eigenvalue


class Sums(NamedTuple):
    """Over some drawn rows, in the columns of the basis."""

    loss: float
    gradient: np.ndarray  # (scores, columns)
    hessian: np.ndarray  # (scores, columns, scores, columns)

    def plus(self, other: "Sums") -> "Sums":
        return Sums(self.loss + other.loss, self.gradient + other.gradient, self.hessian + other.hessian)


@dataclass(frozen=True)
class Descent:
    family: Family
    features: np.ndarray  # (coefficients, columns) the model's features, after any intercept, in the basis
    penalties: np.ndarray  # (coefficients,)
    point: np.ndarray  # (scores, coefficients) at which the next sums are taken
    best_point: np.ndarray
    best_objective: float = np.inf
    step_length: float = np.inf  # of the last full step

    @classmethod
    def starting(cls, family: Family, features: np.ndarray, has_intercept: bool) -> Self:
        """From the best constant."""
        penalties = np.full(len(features), family.penalty)
        point = np.zeros((len(family.start), len(features)))
        if has_intercept:
            features = np.vstack([np.eye(1, features.shape[1]), features])
            penalties = np.append(0, penalties)
            point = np.column_stack([family.start, point])
        return cls(family, features, penalties, point, point, step_length=np.inf if family.curvature else 0)

    @property
    def is_done(self) -> bool:
        return self.step_length <= LAST_STEP

    @property
    def coefficients(self) -> np.ndarray:
        """(scores, columns)"""
        return self.point @ self.features

    def following(self, lead: "Descent") -> Self:
        """Start where another has come to, if that fits the same scores."""
        return replace(self, point=lead.point) if self.family.is_like(lead.family) else self

    @np.errstate(all="ignore")  # A step that has gone too far may overflow, and is then taken back.
    def sums(self, design: Design, y: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> Sums:
        drawn = np.flatnonzero(counts * weights)
        scores = design.scores(self.coefficients, drawn)
        losses, gradients, curvatures = self.family.derivatives(scores, y[drawn])
        mass = counts[drawn] * weights[drawn]
        factors = np.zeros((len(scores), len(y)))
        factors[:, drawn] = mass * gradients
        gradient = design.sums(factors)
        hessian = np.empty((*gradient.shape, *gradient.shape))
        of_copy = np.zeros(len(y))
        for (one, other), curvature in curvatures.items():
            of_copy[drawn] = weights[drawn] * curvature
            (gram,) = grams(design, counts[None], of_copy)
            hessian[one, :, other] = hessian[other, :, one] = gram if one == other else -gram
        return Sums(float(mass @ losses), gradient, hessian)

    def after(self, sums: Sums) -> Self:
        """The descent one step further."""
        objective = sums.loss + (self.penalties * self.point**2).sum() / 2
        if not (np.isfinite(objective) and objective <= self.best_objective + _ROUNDING * abs(objective)):
            return replace(self, point=self.best_point + (self.point - self.best_point) / SHRINKING)
        gradient = (sums.gradient @ self.features.T + self.penalties * self.point).ravel()
        hessian = np.einsum("ai,kilj,bj->kalb", self.features, sums.hessian, self.features, optimize=True)
        hessian = hessian.reshape(len(gradient), -1) + np.diag(np.tile(self.penalties, len(self.point)))
        step = _solved(hessian, gradient)
        return replace(
            self,
            point=self.point - step.reshape(self.point.shape),
            best_point=self.point,
            best_objective=objective,
            step_length=float(step @ gradient) / self.family.curvature,
        )


def _solved(hessian: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Collinear features make the Hessian singular. It is scaled first, so that no feature's unit hides it."""
    diagonal = hessian.diagonal()
    scale = np.divide(1, np.sqrt(diagonal.clip(min=0)), out=np.zeros_like(diagonal), where=diagonal > 0)
    return scale * (pinvh(scale[:, None] * hessian * scale, rtol=_ROUNDING) @ (scale * gradient))
