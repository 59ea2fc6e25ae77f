"""Running an engine, and refitting whatever it declines or fails on. No engine does that for itself."""

import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from daskboot.engines.base import Engine, Predictions
from daskboot.engines.refit import Refit
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


class Driver:
    """Predicts for the models of one pass. With no engine, it refits every replicate."""

    def __init__(self, models: Sequence[Estimator], problem: Problem, engine: Engine | None) -> None:
        self.models = models
        self.problem = problem
        self.engine = engine
        self.light = engine is not None and engine.light
        self.min_batch = 1 if engine is None else engine.min_batch

    @property
    def releases_gil(self) -> bool:
        if self.engine is None:
            return all(recipe.analysis.releases_gil for recipe in self._refit.recipes)
        return self.engine.releases_gil

    def predict(self, batch: Batch) -> Predictions:
        """The predictions of all replicates. Those marked as declined were refitted."""
        if self.engine is None:
            return self._refit.answer(batch)
        predictions = _guarded(self.engine, batch)
        for r in np.flatnonzero(predictions.declined).tolist():
            refitted = self._refit.answer(batch.only(r))
            predictions.values[:, batch.span(r)] = refitted.values
            predictions.choices.update(refitted.choices)
        return predictions

    @cached_property
    def _refit(self) -> Refit:
        return Refit(self.models, self.problem)


def _guarded(engine: Engine, batch: Batch) -> Predictions:
    """An engine's failure costs speed, never the run. Only the replicate that it fails on is declined."""
    try:
        return engine.predict(batch)
    except Exception as error:
        failure = f"{type(error).__name__}: {error}"
    if len(batch) > 1:
        return Predictions.joined([_guarded(engine, batch.only(r)) for r in range(len(batch))])
    warnings.warn(f"A fast engine failed, so the model itself was fitted. {failure}", stacklevel=1)
    return engine.declining(batch)
