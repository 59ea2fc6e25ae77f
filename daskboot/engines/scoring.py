"""Scoring each replicate on the rows that it predicts, and one fit on all rows on those same rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from daskboot.engines.base import Predictions
from daskboot.engines.driver import Driver
from daskboot.engines.refit import Refit
from daskboot.models.fitting import Fitted, blaming
from daskboot.models.inspection import has_method
from daskboot.models.scorers import Scorer
from daskboot.problem import Problem, take
from daskboot.stats.batch import Batch
from daskboot.stats.losses import Output
from daskboot.stats.tally import APPARENT, NO_INFORMATION, Scores

# The no-information score pairs every prediction with every y. Beyond so many pairs it takes a balanced sample.
MOST_PAIRS = 1_000_000
MOST_PAIRS_FOR_A_MODEL = 20_000  # where each pair is predicted anew
MOST_CLASSES_TO_PAIR = 5  # Each class takes a copy of all predictions.


class _Pairs(NamedTuple):
    """Predictions, and the targets that they are held against."""

    positions: np.ndarray  # of the predictions, among the rows that a fit has answered for
    y: np.ndarray
    weights: np.ndarray | None
    rows_of_y: np.ndarray | None  # None if the targets are of no row in particular


def engines_output(output: Output, scorers: Sequence[Scorer]) -> Output:
    """What engines must give to serve the loss and the scorers. Their models predict the likeliest class."""
    return "probability" if any(scorer.reads in ("probability", "ranking") for scorer in scorers) else output


class ScoringDriver(Driver):
    """Scores a driver's predictions, and hands them on in the form that the loss takes."""

    def __init__(self, driver: Driver, problem: Problem, scorers: Sequence[Scorer], n_train: int) -> None:
        super().__init__(driver.engine)
        self.problem = problem
        self.refit = Refit(driver.engine.models, problem)  # Scorers get the features just as they were given.
        self._driver = driver
        self._scorers = scorers
        self._n_train = n_train

    def fit_predict(self, batch: Batch) -> Predictions:
        predictions = self._by_refitting(batch) if isinstance(self.engine, Refit) else self._by_engine(batch)
        if batch.replicates[0] == 0:  # So it is done once in a run, and saved with the rest.
            predictions.scores.update(self._of_all_rows(int(batch.seeds[0])))
        return predictions

    def _by_engine(self, batch: Batch) -> Predictions:
        predictions = self._driver.fit_predict(batch)
        for r in np.flatnonzero(batch.n_scored).tolist():
            rows = batch.rows[batch.span(r)]
            values = predictions.values[:, batch.span(r)]
            if self._hides_a_ranking(rows, values):
                predictions.scores.update(self._by_refitting(batch.only(r)).scores)
                continue
            for at, own in enumerate(values):
                answers = _Answers(self.problem, rows, partial(self._converted, own))
                predictions.scores[at, int(batch.replicates[r])] = self._scores(answers)
        return replace(predictions, values=self._converted(predictions.values, self.problem.output))

    def _by_refitting(self, batch: Batch) -> Predictions:
        scores: Scores = {}

        def score(at: int, r: int, fitted: Fitted) -> None:
            if fitted.model is None and any(scorer.reads == "model" for scorer in self._scorers):
                with suppress(Exception):  # The resample has one class, which most models refuse.
                    recipe = self.refit.recipes[at]
                    fitted = recipe.fit(self.problem, batch.drawn(r), int(batch.seeds[r]), even_one_class=True)
            answers = _Answers.of(fitted, self.problem, batch.rows[batch.span(r)])
            scores[at, int(batch.replicates[r])] = self._scores(answers)

        parts = []
        for r, one in enumerate(batch.singly()):
            fits = self.refit.fit(one)
            parts.append(fits.predict(self.problem, one))
            for at, model in enumerate(self.engine.models):
                if len(one.rows) and (fitted := fits.real(at, 0)) is not None:
                    with blaming(model, one.replicates[0]):
                        score(at, r, fitted)
        return replace(Predictions.joined(parts), scores=scores)

    def _of_all_rows(self, seed: int) -> Scores:
        """The apparent scores, and those with no information. Unlike a replicate's, they may not fail."""
        rows = np.arange(self._n_train)
        scores: Scores = {}
        for at, recipe in enumerate(self.refit.recipes):
            with blaming(recipe.model, None):
                answers = _Answers.of(recipe.fit(self.problem, rows, seed), self.problem, rows)
                scores[at, APPARENT] = np.array([answers.score(scorer) for scorer in self._scorers])
                scores[at, NO_INFORMATION] = np.array([answers.score_at_random(scorer) for scorer in self._scorers])
        return scores

    def _scores(self, answers: "_Answers") -> np.ndarray:
        scores = np.full(len(self._scorers), np.nan)
        for at, scorer in enumerate(self._scorers):
            with suppress(ValueError):  # as when these rows lack a class
                scores[at] = answers.score(scorer)
        return scores

    def _converted(self, values: np.ndarray, output: str) -> np.ndarray:
        """An engine's values in another form."""
        if output == "label" and self.engine.problem.output == "probability":
            return values.argmax(axis=-1, keepdims=True).astype(float)
        return values

    def _hides_a_ranking(self, rows: np.ndarray, values: np.ndarray) -> bool:
        """Whether probabilities have rounded to 0 or 1 for rows of both classes, which a decision function orders."""
        if not self._ranks_by_decision:
            return False
        y = self.problem.y[rows]
        certain = (own[:, column] == 0 for own in values for column in (0, 1))
        return any(0 < y[each].sum() < each.sum() for each in certain)

    @cached_property
    def _ranks_by_decision(self) -> bool:
        ranks = any(scorer.reads == "ranking" for scorer in self._scorers)
        return ranks and any(has_method(model, "decision_function") for model in self.engine.models)


@dataclass(frozen=True)
class _Answers:
    """What one fit says of some rows."""

    problem: Problem
    rows: np.ndarray
    read: Callable[[str], np.ndarray]  # gives the predictions in the form that a scorer reads
    fitted: Fitted | None = None

    @classmethod
    def of(cls, fitted: Fitted, problem: Problem, rows: np.ndarray) -> "_Answers":
        return cls(problem, rows, cache(partial(_read, fitted, problem, rows)), fitted)

    def score(self, scorer: Scorer) -> float:
        positions = np.arange(len(self.rows))
        return self._score(scorer, _Pairs(positions, self.problem.y[self.rows], self._weights, self.rows))

    def score_at_random(self, scorer: Scorer) -> float:
        """The score if predictions and targets were paired at random."""
        classes = self.problem.classes
        if classes is not None and scorer.fast is not None and len(classes) <= MOST_CLASSES_TO_PAIR:
            return self._score(scorer, self._paired_with_classes(len(classes)))
        if scorer.reads == "model":
            return self._score(scorer, self._paired_with_rows(MOST_PAIRS_FOR_A_MODEL))
        width = 1 if classes is None else len(classes)
        return self._score(scorer, self._paired_with_rows(MOST_PAIRS // width))

    def _paired_with_classes(self, n_classes: int) -> _Pairs:
        """Each prediction meets each class once, with that class's weight. That stands for all pairs of rows."""
        n_rows = len(self.rows)
        weights = np.ones(n_rows) if self._weights is None else self._weights
        of_classes = np.bincount(self.problem.y[self.rows], weights, n_classes)
        return _Pairs(
            np.tile(np.arange(n_rows), n_classes),
            np.arange(n_classes).repeat(n_rows),
            np.outer(of_classes, weights).ravel(),
            rows_of_y=None,
        )

    def _paired_with_rows(self, most: int) -> _Pairs:
        """The predictions meet the shuffled targets again and again, shifted by one. n shifts make all pairs."""
        n_rows = len(self.rows)
        n_shifts = min(max(most // n_rows, 1), n_rows)
        shuffled = np.random.default_rng(0).permutation(n_rows)
        partners = np.concatenate([np.roll(shuffled, shift) for shift in range(n_shifts)])
        positions = np.tile(np.arange(n_rows), n_shifts)
        weights = None if self._weights is None else self._weights[positions] * self._weights[partners]
        rows_of_y = self.rows[partners]
        return _Pairs(positions, self.problem.y[rows_of_y], weights, rows_of_y)

    @property
    def _weights(self) -> np.ndarray | None:
        return None if self.problem.weights is None else self.problem.weights[self.rows]

    def _score(self, scorer: Scorer, pairs: _Pairs) -> float:
        positions, y, weights, rows_of_y = pairs
        classes = self.problem.classes
        index = self.problem.index[rows_of_y] if scorer.target_form.names else None  # type: ignore[index]
        if scorer.reads != "model":
            targets = y if classes is not None else np.asarray(y, float).reshape(len(y), -1)
            return scorer.of_predictions(targets, self.read(scorer.reads)[positions], weights, index)
        fitted = self.fitted
        if fitted is None or fitted.model is None:
            return np.nan
        if classes is not None and np.array_equal(fitted.labels, classes[fitted.present]):  # type: ignore[arg-type]
            y = classes[y]
        rows = self.rows[positions]
        return scorer.of_model(fitted.model_for(self.problem, rows), take(self.problem.X, rows), y, weights, index)


def _read(fitted: Fitted, problem: Problem, rows: np.ndarray, output: str) -> np.ndarray:
    if output == "ranking" and hasattr(fitted.model, "decision_function"):
        decisions = np.ravel(fitted.model_for(problem, rows).decision_function(take(problem.X, rows)))
        return np.column_stack([-decisions, decisions])
    return fitted.predict(problem.giving("probability" if output == "ranking" else output), rows)  # type: ignore[arg-type]
