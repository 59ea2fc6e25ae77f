"""A grid or random search in front of any engine: its folds are masked counts, and its candidates a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from daskboot.engines.assembly import build, sharing_passes
from daskboot.engines.base import Engine, Predictions, Rule, any_value, at_most, is_seed, require
from daskboot.engines.numerics.arrays import targets_of
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.analysis import analyse
from daskboot.models.choices import plain_choice
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import own_seed
from daskboot.models.folds import splits_of
from daskboot.models.inspection import variant
from daskboot.problem import Problem
from daskboot.stats.batch import Batch
from daskboot.stats.scores import SCORES

RULES: dict[str, Rule] = {
    **any_value("estimator", "param_grid", "param_distributions", "n_iter", "cv"),
    **any_value("n_jobs", "pre_dispatch", "error_score", "return_train_score"),
    "scoring": (None, *SCORES),
    "refit": (True,),
    "verbose": (0,),
    "random_state": is_seed,
}
TRIAL_FOLDS = 2
MAX_PASSES = 200  # Each holds its own preparation of the table.


@dataclass(frozen=True)
class _Pass:
    """Candidates that one engine sweeps."""

    candidates: list[int]
    scoring: Engine  # gives what the score needs
    answering: Engine  # gives what the run needs, which is often the same


class SearchEngine(Engine):
    takes_recodings = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        if len(models) > 1:
            raise Unsupported("Each search takes a pass of its own.")
        self.model = models[0]
        require(self.model, RULES)
        if problem.weights is not None:
            raise Unsupported("How a search weighs its scores depends on the release of scikit-learn.")
        self.score = SCORES[self.model.scoring or ("r2" if problem.classes is None else "accuracy")]
        if self.score.two_classes and (problem.classes is None or len(problem.classes) != 2):
            raise Unsupported(f"{self.model.scoring} needs two classes.")
        self.targets = targets_of(problem) if problem.classes is None else problem.y
        self.recoded = recoded
        self.samples: Recoding | None = None
        self.needs_order = analyse(self.model).needs_order
        self.seed_of = own_seed(self.model)
        self.draws_anew = getattr(self.model, "random_state", 0) is None  # other candidates for each replicate
        self.settings = self._settings(seed=0)
        self.passes = self._passes(self.settings)
        self.inherit_from(self.passes[0].answering, "the search's folds and candidates share that work")
        self.random = any(each.answering.random for each in self.passes)
        self.light = False
        self.min_batch = 1

    @classmethod
    def trial_settings(cls, model: Estimator) -> dict[str, object]:
        """A search passes over a candidate that fails, where an engine might run it. The trial must not.

        It tries every candidate, but on fewer folds.
        """
        fewer = {"cv": TRIAL_FOLDS} if model.cv is None else at_most(model, "cv", TRIAL_FOLDS)
        return {"error_score": "raise", **fewer}

    def prepare_for(self, samples: Recoding) -> None:
        self.samples = samples
        _prepare(self.passes, samples)

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        batch = batch.in_order() if self.needs_order else batch
        parts = [self._predict_one(batch.only(r), recoding and recoding.only(r)) for r in range(len(batch))]
        return Predictions.joined(parts)

    def _predict_one(self, one: Batch, recoding: Recoding | None) -> Predictions:
        if not len(one.rows):
            return self.blank(one)
        settings = self._settings(int(one.seeds[0])) if self.draws_anew else self.settings
        passes = self._passes(settings) if self.draws_anew else self.passes
        scores = self._mean_scores(one, recoding, passes, len(settings))
        if np.isnan(scores).any():
            return self.declining(one)
        best = int(scores.argmax())
        winning = next(each for each in passes if best in each.candidates)
        answers = winning.answering.fit_predict(one, recoding)
        at = winning.candidates.index(best)
        predictions = Predictions.of(answers.values[at : at + 1], answers.declined)
        inner_choice = answers.choices.get((at, int(one.replicates[0])), {})
        predictions.choices[0, int(one.replicates[0])] = plain_choice(settings[best]) | inner_choice
        return predictions

    def _mean_scores(self, one: Batch, recoding: Recoding | None, passes: list[_Pass], n_candidates: int) -> np.ndarray:
        """Each candidate's mean over the folds. NaN where only the search itself can tell."""
        drawn = one.drawn(0)
        scores = np.full(n_candidates, np.nan)
        try:
            splits = splits_of(self.model, drawn, self.problem, int(one.seeds[0]))
        except ValueError:  # The search has its own words for too few rows of a class.
            return scores
        tests = [np.unique(drawn[test], return_counts=True) for _, test in splits]
        seeds = np.repeat(one.seeds, len(splits))
        folds = one.inner_fits(0, [drawn[train] for train, _ in splits], [rows for rows, _ in tests], seeds)
        for each in passes:
            answers = each.scoring.fit_predict(folds, recoding and recoding.of(np.zeros(len(folds), int)))
            if answers.declined.any():
                return scores
            for candidate, values in zip(each.candidates, answers.values, strict=True):
                of_folds = [
                    self.score.of(self.targets[rows], values[folds.span(fold)], copies)
                    for fold, (rows, copies) in enumerate(tests)
                ]
                scores[candidate] = np.mean(of_folds)
        return scores

    def _settings(self, seed: int) -> list[dict[str, object]]:
        """The candidates' parameters, in the search's own order."""
        if hasattr(self.model, "param_grid"):
            return list(ParameterGrid(self.model.param_grid))
        return list(
            ParameterSampler(self.model.param_distributions, self.model.n_iter, random_state=self.seed_of(seed))
        )

    def _passes(self, settings: list[dict[str, object]]) -> list[_Pass]:
        candidates = [variant(self.model.estimator, each) for each in settings]
        groups = sharing_passes(candidates)
        if len(groups) > MAX_PASSES:
            raise Unsupported(f"The search has over {MAX_PASSES} candidates that share no pass.")
        passes = []
        for group in groups:
            swept = [candidates[at] for at in group]
            answering = scoring = build(swept, self.problem, self.recoded)
            if self.score.output != self.problem.output:
                scoring = build(swept, replace(self.problem, output=self.score.output), self.recoded)
            passes.append(_Pass(group, scoring, answering))
        if self.samples is not None:
            _prepare(passes, self.samples)
        return passes


def _prepare(passes: list[_Pass], samples: Recoding) -> None:
    for each in passes:
        for engine in {each.scoring, each.answering}:
            engine.prepare_for(samples)
