"""A selector as the last step before a model. Its own `fit` runs on each resample, and says which columns stay."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from daskboot.engines.numerics.recoding import Recoding
from daskboot.models.estimator import Estimator


@dataclass(frozen=True)
class Selection:
    step: Estimator
    matrix: np.ndarray
    y: np.ndarray

    def after(self, recoding: Recoding, counts: np.ndarray, irregular: np.ndarray) -> Recoding:
        for r in np.flatnonzero(~irregular).tolist():
            drawn = np.repeat(np.arange(len(self.y)), counts[r])
            try:
                selector = clone(self.step).fit(recoding.apply(self.matrix[drawn], r), self.y[drawn])
            except ValueError:  # The real pipeline has its own words for it.
                irregular[r] = True
                continue
            recoding.kept[r, recoding.kept[r]] = selector.get_support()
        irregular |= ~recoding.kept.any(axis=1)
        return recoding
