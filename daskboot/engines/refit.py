"""The reference for every engine: call the model's own `fit` on each resample."""

from collections.abc import Callable, Sequence

import numpy as np

from daskboot.engines.base import Predictions
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import Fitted, Recipe, blaming
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


class Refit:
    def __init__(self, models: Sequence[Estimator], problem: Problem) -> None:
        self.recipes = [Recipe(model) for model in models]
        self.problem = problem

    def predict(self, batch: Batch) -> np.ndarray:
        """The `values` of an engine's `Predictions`."""
        return self.answer(batch).values

    def answer(self, batch: Batch, on_fit: Callable[[int, int, Fitted], None] | None = None) -> Predictions:
        """`on_fit` is shown each fit, with its positions among the models and in the batch."""
        values = np.empty((len(self.recipes), len(batch.rows), self.problem.width))
        predictions = Predictions(values, declined=np.ones(len(batch), bool))
        for r in np.flatnonzero(batch.n_scored).tolist():
            span = batch.span(r)
            for at, recipe in enumerate(self.recipes):
                with blaming(recipe.model, batch.replicates[r]):
                    fitted = recipe.fit(self.problem, recipe.arrange(batch).drawn(r), int(batch.seeds[r]))
                    values[at, span] = fitted.predict(self.problem, batch.rows[span])
                    predictions.note_choice(at, batch.replicates[r], fitted.chosen)
                    if on_fit is not None:
                        on_fit(at, r, fitted)
        return predictions
