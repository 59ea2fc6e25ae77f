"""The reference for every engine: call the model's own `fit` on each resample."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from daskboot.models.fitting import Recipe, blaming
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


class Refit:
    def __init__(self, models: Sequence[Any], problem: Problem) -> None:
        self.recipes = [Recipe(model) for model in models]
        self.problem = problem

    def predict(self, batch: Batch) -> np.ndarray:
        """The `values` of an engine's `Predictions`."""
        predictions = np.empty((len(self.recipes), len(batch.rows), self.problem.width))
        for r, replicate in enumerate(batch.replicates):
            rows = batch.rows[batch.span(r)]
            if len(rows):
                for recipe, out in zip(self.recipes, predictions, strict=True):
                    with blaming(recipe.model, replicate):
                        fitted = recipe.fit(self.problem, recipe.arrange(batch).drawn(r), int(batch.seeds[r]))
                        out[batch.span(r)] = fitted.predict(self.problem, rows)
        return predictions
