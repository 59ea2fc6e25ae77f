"""TransformedTargetRegressor in front of any engine: it changes y, and changes the predictions back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from daskboot.engines.assembly import build, engine_class
from daskboot.engines.base import Engine, Predictions, any_value, require
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

RULES = any_value("regressor", "transformer", "func", "inverse_func", "check_inverse")
# They learn from a resample's targets alone, draw nothing, and treat each row by itself.
TRANSFORMERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PowerTransformer")


class TargetEngine(Engine):
    """A function such as `np.log` is applied once, for all replicates. A transformer is refitted on each."""

    takes_recodings = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        self.model = models[0]
        require(self.model, RULES)
        self.regressors = [model.regressor for model in models]
        self.recoded = recoded
        self.samples: Recoding | None = None
        if self.model.transformer is None:
            targets = _applied_once(self.model, problem.y)
        else:
            _require_refittable(self.model)
            targets = problem.y
        self.inner = build(self.regressors, replace(problem, y=targets), recoded)
        self.inherit_from(self.inner, "the target is transformed")

    def prepare_for(self, samples: Recoding) -> None:
        self.samples = samples
        self.inner.prepare_for(samples)

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        if self.model.transformer is not None:
            return Predictions.joined([self._predict_one(batch, r, recoding) for r in range(len(batch))])
        predictions = self.inner.fit_predict(batch, recoding)
        if self.model.inverse_func is not None:
            with np.errstate(all="ignore"):  # A declined replicate's values are anything at all.
                self.model.inverse_func(predictions.values, out=predictions.values)
        return predictions

    def _predict_one(self, batch: Batch, r: int, recoding: Recoding | None) -> Predictions:
        one = batch.only(r)
        columns = self.problem.y.reshape(len(self.problem.y), -1)
        transformer = clone(self.model.transformer).set_output(transform="default").fit(columns[one.drawn(0)])
        targets = transformer.transform(columns).reshape(self.problem.y.shape)
        engine = build(self.regressors, replace(self.problem, y=targets), self.recoded)
        if self.samples is not None:
            engine.prepare_for(self.samples)
        predictions = engine.fit_predict(one, recoding and recoding.only(r))
        if len(one.rows) and not predictions.declined[0]:
            for values in predictions.values:
                values[:] = transformer.inverse_transform(values)
        return predictions


def _applied_once(model: Estimator, y: np.ndarray) -> np.ndarray:
    if model.func is None and model.inverse_func is None:
        return y
    if not (isinstance(model.func, np.ufunc) and isinstance(model.inverse_func, np.ufunc)):
        raise Unsupported("The target's function is not one of NumPy's, so it may look at several rows at once.")
    with np.errstate(all="ignore"):
        targets = model.func(y.astype(float))
    if not np.isfinite(targets).all():
        raise Unsupported("The transformed target has missing or infinite values.")
    return targets


def _require_refittable(model: Estimator) -> None:
    name = type(model.transformer).__name__
    if name not in TRANSFORMERS or library(model.transformer) != "sklearn":
        raise Unsupported(f"No fast engine knows a target transformed by {name}.")
    if not engine_class(model).fast_alone:
        raise Unsupported("The target is transformed anew for each resample, so the resamples share no work.")
