"""Poisson, gamma and Tweedie regressions: by the steps of L-BFGS where those can be followed, or else by weights."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Real

import numpy as np

from daskboot.engines import tweedie
from daskboot.engines.base import Predictions, Rule, any_value, require
from daskboot.engines.logistic.descending import Descending, seen_by
from daskboot.engines.logistic.fit import Objectives
from daskboot.engines.numerics.basis import Coding
from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.weighted import Weighted
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

RULES: dict[str, Rule] = {
    **any_value("alpha", "fit_intercept", "max_iter", "tol", "warm_start", "verbose", "solver"),
    "power": lambda power: isinstance(power, Real) and 1 <= float(power) <= 2,  # Otherwise the loss is not convex.
    "link": ("auto", "log"),
    "l1_ratio": (0,),
}
_POWERS = {"PoissonRegressor": 1.0, "GammaRegressor": 2.0}


def power_of(model: Estimator) -> float:
    return _POWERS.get(type(model).__name__) or float(model.power)


class TweedieDescents(Descending):
    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        require(models[0], RULES | {"solver": ("lbfgs", "auto"), "verbose": (0,)})
        self.power = power_of(models[0])
        if problem.y.ndim > 1 or not tweedie.allows(self.power, problem.y.min()):
            raise Unsupported("Some targets are outside the range of the model's loss.")
        super().__init__(models, problem, recoded)

    @np.errstate(all="ignore")  # With no weight or no positive target, the descent fails.
    def objectives(self, model: Estimator, counts: np.ndarray, coding: Coding) -> Objectives:
        totals = np.array([drawn @ self.rows.weights for drawn in counts])
        weighted_targets = self.rows.weights * self.rows.labels
        sums = np.array([drawn @ weighted_targets for drawn in counts])
        return Objectives(
            class_weights=np.empty((len(counts), 0)),
            totals=totals,
            penalties=model.alpha * totals,
            starts=np.log(sums / totals) if model.fit_intercept else np.zeros(len(counts)),
            free=np.ones((len(counts), 1), bool),
            floors=np.zeros((len(counts), 2)),
            seen=seen_by(coding),
            coding=coding,
            intercept=bool(model.fit_intercept),
        )


class Glm(Weighted):
    descents: TweedieDescents | None = None

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        if not recoded:
            self.prepare_for(None)

    def prepare_for(self, samples: Recoding | None) -> None:
        with suppress(Unsupported):
            descents = TweedieDescents(self.models, self.problem, recoded=samples is not None)
            if samples is not None:
                descents.prepare_for(samples)
            self.descents = descents
            self.reason = descents.reason
            self.releases_gil = True
            self.min_batch = descents.min_batch

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        if self.descents is None:
            return super().fit_predict(batch, recoding)
        return self.descents.fit_predict(batch, recoding)
