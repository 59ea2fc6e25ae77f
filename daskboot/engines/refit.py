"""The reference for every engine: call the model's own `fit` on each resample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskboot.engines.base import Fit, OneByOne
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import Fitted, Recipe, blaming
from daskboot.models.stages import at_stage, stages_of
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


@dataclass
class RealFit(Fit):
    models: Sequence[Estimator]  # as they were given, for the message of an error
    replicate: int
    fitted: Sequence[Fitted]
    is_refit: bool = True

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        values = np.empty((len(self.models), len(at), rows.width))
        for model, fitted, out in zip(self.models, self.fitted, values, strict=True):
            with blaming(model, self.replicate):
                out[:] = fitted.predict(rows, at)
        return values


class Refit(OneByOne):
    reason = "The model's own fit is called on each resample."

    def __init__(self, models: Sequence[Estimator], problem: Problem) -> None:
        super().__init__(models, problem)
        self.recipes = [Recipe(model) for model in models]
        self.stages = stages_of(models)
        self.releases_gil = all(recipe.analysis.releases_gil for recipe in self.recipes)

    def fit_one(self, one: Batch) -> Fit | None:
        replicate = int(one.replicates[0])

        def fit(recipe: Recipe) -> Fitted:
            with blaming(recipe.model, replicate):
                return recipe.fit(self.problem, recipe.arrange(one).drawn(0), int(one.seeds[0]))

        if self.stages is None:
            return RealFit(self.models, replicate, list(map(fit, self.recipes)))
        longest = fit(self.recipes[np.argmax(self.stages)])
        return RealFit(self.models, replicate, [at_stage(longest, stage) for stage in self.stages])
