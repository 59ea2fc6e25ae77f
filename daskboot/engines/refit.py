"""The reference engine: call the model's own `fit` on every resample."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from daskboot.engines.base import Engine
from daskboot.models.fitting import Recipe, blaming
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


class Refit(Engine):
    name = "refit"
    reason = "It was asked for."
    releases_gil = False

    def __init__(self, models: Sequence[Any], problem: Problem) -> None:
        super().__init__(models, problem)
        self.recipes = [Recipe(model) for model in models]

    def predict(self, batch: Batch) -> np.ndarray:
        predictions = self.blank(batch)
        for r, replicate in enumerate(batch.replicates):
            rows = batch.rows[batch.span(r)]
            if len(rows):
                for recipe, out in zip(self.recipes, predictions, strict=True):
                    with blaming(recipe.model, replicate):
                        fitted = recipe.fit(self.problem, recipe.arrange(batch).drawn(r), int(batch.seeds[r]))
                        out[batch.span(r)] = fitted.predict(self.problem, rows)
        return predictions
