"""TransformedTargetRegressor with a function such as `np.log`, which is applied once for all replicates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daskboot.engines.assembly import build
from daskboot.engines.base import Engine, Predictions, any_value, require
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

RULES = any_value("regressor", "transformer", "func", "inverse_func", "check_inverse")


class TargetEngine(Engine):
    takes_recodings = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        self.model = models[0]
        require(self.model, RULES)
        transformed = replace(problem, y=_applied_once(self.model, problem.y))
        self.inner = build([model.regressor for model in models], transformed, recoded)
        self.inherit_from(self.inner, "the target is transformed")

    def prepare_for(self, samples: Recoding) -> None:
        self.inner.prepare_for(samples)

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        predictions = self.inner.fit_predict(batch, recoding)
        if self.model.inverse_func is not None:
            with np.errstate(all="ignore"):  # A declined replicate's values are anything at all.
                self.model.inverse_func(predictions.values, out=predictions.values)
        return predictions


def _applied_once(model: Estimator, y: np.ndarray) -> np.ndarray:
    if model.transformer is not None:
        raise Unsupported("The target is transformed anew for each resample, so the resamples share no work.")
    if model.func is None and model.inverse_func is None:
        return y
    if not (isinstance(model.func, np.ufunc) and isinstance(model.inverse_func, np.ufunc)):
        raise Unsupported("The target's function is not one of NumPy's, so it may look at several rows at once.")
    with np.errstate(all="ignore"):
        targets = model.func(y.astype(float))
    if not np.isfinite(targets).all():
        raise Unsupported("The transformed target has missing or infinite values.")
    return targets
