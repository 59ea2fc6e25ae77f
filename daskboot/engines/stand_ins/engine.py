"""The engine for any wrapper: its own `fit` runs on each resample, and only the leaves' arithmetic is replaced."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from daskboot.engines.assembly import MEMBER_SLOTS, gets_stand_in, is_wrapper, member_in
from daskboot.engines.base import Fit, Predictions
from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.refit import RealFit, Refit
from daskboot.engines.stand_ins.estimator import Crew, StandIn
from daskboot.engines.stand_ins.leaf import FailedTrial, LeafFitter
from daskboot.engines.trial import rows_to_try
from daskboot.errors import FitError, Unsupported
from daskboot.models.confine import discarding_warnings
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import Fitted, Recipe, blaming
from daskboot.models.origins import Origins
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

_TRIAL_PREDICTIONS = 10  # enough to see what a wrapper asks of its leaves when it predicts


class StandIns(Refit):
    reason = "The model's own fit runs on each resample, and a compiled engine makes the fits inside it."

    def __init__(self, models: Sequence[Estimator], problem: Problem) -> None:
        super().__init__(models, problem)
        self._vetted: set[str] = set()

    def fit_one(self, one: Batch) -> Fit | None:
        """Declines where the wrapper fails: with its real leaves it has its own words for that, if it fails at all."""
        try:
            fits = [self._fit(recipe, self.problem, one) for recipe in self.recipes]
        except FitError:
            return None
        for _, crew in fits:
            if isinstance(crew.failure, Unsupported):
                return None
            if crew.failure:
                raise crew.failure
        is_refit = not any(crew.n_fitted for _, crew in fits)
        return RealFit(self.models, int(one.replicates[0]), [fitted for fitted, _ in fits], is_refit)

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        parts = []
        for one in batch.singly():
            try:
                parts.append(super().fit_predict(one))
            except FitError:
                parts.append(self.declining(one))
        return Predictions.joined(parts)

    def hold_trial(self) -> None:
        """Fit each wrapper once. Every setting that it gives a leaf is tried on the rows that the leaf then gets."""
        for recipe in self.recipes:
            with discarding_warnings():
                crew = self._tried(recipe)
            if isinstance(crew.failure, FailedTrial):
                raise Unsupported(str(crew.failure.__cause__))
            if crew.failure:
                raise crew.failure
            if not crew.n_fitted:
                raise Unsupported(crew.why_declined)

    def _tried(self, recipe: Recipe) -> Crew:
        if (sample := rows_to_try(self.problem)) is not None:
            with suppress(Unsupported):  # A sample can lack a class or a level that the model needs.
                if not (crew := self._tried_on(recipe, sample)).failure:
                    return crew
        return self._tried_on(recipe, self.problem)

    def _tried_on(self, recipe: Recipe, rows: Problem) -> Crew:
        once_each = Batch.of(np.zeros(1, np.int64), np.zeros(1, np.int64), np.ones((1, len(rows.y)), np.int32))
        try:
            fitted, crew = self._fit(recipe, rows, once_each, on_trial=True)
            with blaming(recipe.model, 0):
                fitted.predict(rows, np.arange(min(len(rows.y), _TRIAL_PREDICTIONS)))
        except FitError as error:
            raise Unsupported(f"The model failed a trial fit: {error.__cause__}") from error
        return crew

    def _fit(self, recipe: Recipe, rows: Problem, one: Batch, on_trial: bool = False) -> tuple[Fitted, Crew]:
        seed = int(one.seeds[0])
        crew = Crew(None)

        def put_stand_ins(model: Estimator, origins: Origins | None) -> None:
            crew.fit_leaf = LeafFitter(origins, seed, self._vetted, on_trial)
            _replace_leaves(model, crew)

        with blaming(recipe.model, int(one.replicates[0])):
            fitted = recipe.fit(rows, recipe.arrange(one).drawn(0), seed, before_fit=put_stand_ins)
        crew.fit_leaf = None
        return fitted, crew


def _replace_leaves(wrapper: Estimator, crew: Crew) -> None:
    """In a private, unfitted copy of the model."""

    def replaced(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(replaced, value))
        if is_wrapper(value):
            _replace_leaves(value, crew)
        return StandIn(value, crew) if gets_stand_in(value) else value

    if isinstance(wrapper, Pipeline):
        wrapper.steps = [*wrapper.steps[:-1], replaced(wrapper.steps[-1])]
        return
    for slot in MEMBER_SLOTS:
        if (member := member_in(wrapper, slot)) is not None:
            setattr(wrapper, slot, replaced(member))
