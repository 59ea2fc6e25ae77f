"""Scoring a fit on the rows that it has predicted, in whatever blocks they came."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskboot.data.dataset import stack
from daskboot.models.fitting import Fitted
from daskboot.models.scorers import Scorer
from daskboot.problem import Problem, take
from daskboot.stats.losses import Output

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


def converted(values: np.ndarray, given: Output, wanted: str) -> np.ndarray:
    """An engine's predictions in another form."""
    if (given, wanted) == ("probability", "label"):
        return values.argmax(axis=-1, keepdims=True).astype(float)
    return values


@dataclass(frozen=True)
class Answers:
    """What one fit says of some rows."""

    problem: Problem  # with features only if a scorer reads the model
    outputs: dict[str, np.ndarray]  # under what the scorers read
    fitted: Fitted | None  # only if a scorer reads the model

    @classmethod
    def of(
        cls, scorers: Sequence[Scorer], problem: Problem, at: np.ndarray, values: np.ndarray, fitted: Fitted | None
    ) -> "Answers":
        """`values` are the predictions of the rows `at`. A real model is asked for any other kind that is read."""
        reads = {scorer.reads for scorer in scorers}
        outputs: dict[str, np.ndarray] = {problem.output: values}
        for output in reads - {"model"}:
            if fitted is None or output == problem.output:
                outputs[output] = converted(values, problem.output, output)
            else:
                outputs[output] = _read(fitted, problem, at, output)
        if "model" in reads:
            return cls(problem.take(at), outputs, fitted)
        weights = None if problem.weights is None else problem.weights[at]
        index = None if problem.index is None else problem.index[at]
        return cls(Problem(None, problem.y[at], problem.output, problem.classes, weights, index=index), outputs, None)

    @classmethod
    def stacked(cls, blocks: Sequence["Answers"]) -> "Answers":
        first = blocks[0]
        if len(blocks) == 1:
            return first
        outputs = {name: stack([block.outputs[name] for block in blocks]) for name in first.outputs}
        return cls(Problem.stacked([block.problem for block in blocks]), outputs, first.fitted)

    @property
    def hides_a_ranking(self) -> bool:
        """Whether probabilities have rounded to 0 or 1 for rows of both classes, which a decision function orders."""
        if "ranking" not in self.outputs:
            return False
        certain = (self.outputs["ranking"][:, column] == 0 for column in (0, 1))
        return any(0 < self.problem.y[each].sum() < each.sum() for each in certain)

    def score_if_defined(self, scorer: Scorer, rows: np.ndarray | None = None) -> float:
        """NaN if the scorer raises a `ValueError`, as it does when these rows lack a class."""
        with suppress(ValueError):
            return self.score(scorer, rows)
        return np.nan

    def beyond_predictions(self, scorer: Scorer) -> float:
        """How far the score lies from what the predictions alone give: not at all, unless the scorer needs more."""
        problem = self.problem
        y = problem.y if problem.classes is not None else np.asarray(problem.y, float).reshape(len(problem.y), -1)
        with suppress(Exception):  # A scorer was not written for so few rows as a fold may have.
            alone = scorer.of_held_out(y, self.outputs[problem.output], problem.weights, problem.index)
            return self.score(scorer) - alone
        return np.nan

    def score(self, scorer: Scorer, rows: np.ndarray | None = None) -> float:
        """On some of the rows, or on all."""
        rows = np.arange(len(self.problem.y)) if rows is None else rows
        weights = None if self.problem.weights is None else self.problem.weights[rows]
        return self._score(scorer, _Pairs(rows, self.problem.y[rows], weights, rows))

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
        y = self.problem.y
        weights = np.ones(len(y)) if self.problem.weights is None else self.problem.weights
        positions = np.arange(0, len(y), 1 + len(y) // MOST_PAIRS)
        return _Pairs(
            np.tile(positions, n_classes),
            np.arange(n_classes).repeat(len(positions)),
            np.outer(np.bincount(y, weights, n_classes), weights[positions]).ravel(),
            rows_of_y=None,
        )

    def _paired_with_rows(self, most: int) -> _Pairs:
        """The predictions meet the shuffled targets again and again, shifted by one. n shifts make all pairs."""
        y = self.problem.y
        weights = self.problem.weights
        n_shifts = min(max(most // len(y), 1), len(y))
        shuffled = np.random.default_rng(0).permutation(len(y))
        partners = np.concatenate([np.roll(shuffled, shift) for shift in range(n_shifts)])
        positions = np.tile(np.arange(len(y)), n_shifts)
        return _Pairs(
            positions, y[partners], None if weights is None else weights[positions] * weights[partners], partners
        )

    def _score(self, scorer: Scorer, pairs: _Pairs) -> float:
        positions, y, weights, rows_of_y = pairs
        classes = self.problem.classes
        index = self.problem.index[rows_of_y] if scorer.target_form.names else None  # type: ignore[index]
        if scorer.reads != "model":
            targets = y if classes is not None else np.asarray(y, float).reshape(len(y), -1)
            return scorer.of_predictions(targets, self.outputs[scorer.reads][positions], weights, index)
        fitted = self.fitted
        if fitted is None or fitted.model is None:
            return np.nan
        if classes is not None and np.array_equal(fitted.labels, classes[fitted.present]):  # type: ignore[arg-type]
            y = classes[y]
        model = fitted.model_for(self.problem, positions)
        return scorer.of_model(model, take(self.problem.X, positions), y, weights, index)


def _read(fitted: Fitted, problem: Problem, rows: np.ndarray, output: str) -> np.ndarray:
    if output == "ranking" and hasattr(fitted.model, "decision_function"):
        decisions = np.ravel(fitted.model_for(problem, rows).decision_function(take(problem.X, rows)))
        return np.column_stack([-decisions, decisions])
    return fitted.predict(problem.giving("probability" if output == "ranking" else output), rows)  # type: ignore[arg-type]
