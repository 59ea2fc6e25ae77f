"""Running an engine, and refitting whatever it declines or fails on. No engine does that for itself."""

import warnings
from functools import cached_property

import numpy as np

from daskboot.engines.base import Engine, Fits, Predictions
from daskboot.engines.refit import Refit
from daskboot.errors import Unsupported
from daskboot.stats.batch import Batch


class Driver:
    """Fits the models of one pass, and declines nothing. An engine's failure costs speed, never the run."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @cached_property
    def refit(self) -> Refit:
        engine = self.engine
        return engine if type(engine) is Refit else Refit(engine.models, engine.problem)

    def fit(self, batch: Batch) -> Fits:
        """If the engine declines any replicate of the batch, all are refitted."""
        if type(self.engine) is not Refit:
            try:
                fits = self.engine.fit(batch)
                if not fits.declined.any():
                    return fits
            except Exception as error:
                _warn_of(error)
        return self.refit.fit(batch)

    def fit_predict(self, batch: Batch) -> Predictions:
        if type(self.engine) is Refit:
            return self.engine.fit_predict(batch)
        predictions = self._guarded(batch)
        for r in np.flatnonzero(predictions.declined).tolist():
            real = self.refit.fit_predict(batch.only(r))
            predictions.values[:, batch.span(r)] = real.values
            predictions.refitted[r] = real.refitted[0]
            predictions.choices.update(real.choices)
        predictions.declined[:] = False
        return predictions

    def _guarded(self, batch: Batch) -> Predictions:
        """Only the replicates that the engine fails on are declined."""
        try:
            return self.engine.fit_predict(batch)
        except Exception as error:
            if len(batch) == 1:
                _warn_of(error)
                return self.engine.declining(batch)
        return Predictions.joined([self._guarded(one) for one in batch.singly()])


def _warn_of(error: Exception) -> None:
    """`Unsupported` is no failure: the model itself will say what is wrong with the rows, if anything is."""
    if not isinstance(error, Unsupported):
        failure = f"{type(error).__name__}: {error}"
        warnings.warn(f"A fast engine failed, so the model itself was fitted. {failure}", stacklevel=1)
