"""Histogram gradient boosting: features sorted once, and each resample boosted in compiled code."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

from daskboot.engines.base import Engine, Problem, Rule, Unsupported, anything, require
from daskboot.engines.histogram.bins import Bins, Levels
from daskboot.engines.histogram.rounds import boost
from daskboot.engines.histogram.state import CURVED_CELL, FLAT_CELL, MAX_LEAVES, Room, Rules, Sample, aligned
from daskboot.engines.models import SKLEARN
from daskboot.engines.refit import Refit, blaming
from daskboot.stats.batch import Batch

# scikit-learn's own limits: on the rows above which it stops early, on those that it cuts bins from, and on a cut.
STOPS_EARLY_ABOVE = 10_000
BINNED_ROWS = 200_000
LARGEST_CUT = 1e300

TREE_PARAMETERS = ("learning_rate", "max_iter", "max_leaf_nodes", "max_depth", "min_samples_leaf", "l2_regularization")
RULES: dict[str, Rule] = {
    **dict.fromkeys(TREE_PARAMETERS, anything),
    **dict.fromkeys(("max_bins", "early_stopping", "validation_fraction", "n_iter_no_change", "tol"), anything),
    **dict.fromkeys(("quantile", "warm_start"), anything),
    **dict.fromkeys(("monotonic_cst", "interaction_cst", "class_weight"), (None,)),
    "loss": ("squared_error", "log_loss"),
    "scoring": ("loss",),
    "max_features": (1.0,),
    "categorical_features": (None, "from_dtype"),
    "verbose": (0,),
    "random_state": lambda seed: seed is None or isinstance(seed, Integral),
}


@dataclass(frozen=True)
class Roles:
    """What a fit does with the rows of a resample. Each array lists rows, really repeated."""

    training: np.ndarray
    judging: np.ndarray  # those whose loss stops the boosting early
    binning: np.ndarray  # those that the bins are cut from


class Boosting(Engine):
    name = "boosting"
    reason = "Each feature is sorted once, and each resample is binned from its counts and boosted in compiled code."
    tolerance = 1e-9
    sweeps = ("max_iter",)

    def __init__(self, models: Sequence[Any], problem: Problem) -> None:
        super().__init__(models, problem)
        for model in models:
            require(model, RULES)
        if SKLEARN < (1, 9):
            raise Unsupported("The boosting engine cuts its bins as scikit-learn does from 1.9 on.")
        if problem.weights is not None:
            raise Unsupported("The boosting engine takes no sample weights.")
        if problem.y.ndim != 1:
            raise Unsupported("Boosting takes a single column of targets.")
        if (np.abs(problem.matrix) >= LARGEST_CUT).any():
            raise Unsupported("The features have infinite or huge values.")
        self.model, self.rules = models[0], _rules(models[0])
        self.classifies = problem.classes is not None
        self.levels = Levels.of(problem.matrix)

    def predict(self, batch: Batch) -> np.ndarray:
        predictions = self.blank(batch)
        for r in np.flatnonzero(batch.n_scored):
            one = batch.only(r)
            answers = self._answers(one)
            predictions[:, batch.span(r)] = (
                Refit(self.models, self.problem).predict(one) if answers is None else answers
            )
        return predictions

    def _answers(self, one: Batch) -> np.ndarray | None:
        """One replicate's predictions, or None if it lacks what boosting needs."""
        drawn, y, present = one.drawn(0), self.problem.y, None
        if self.classifies:
            seen = np.bincount(y[drawn], minlength=y.max() + 1) > 0
            y, present = (np.cumsum(seen) - 1)[y], np.flatnonzero(seen)
            if len(present) == 1:
                return None
        with blaming(self.model, one.replicates[0]):
            roles = self._roles(drawn, y, int(one.seeds[0]))
        rows, sample, asked = _arrange(roles, y, one.rows)
        counts = np.bincount(roles.binning, minlength=len(y))
        bins = Bins.of(self.levels, counts, self.model.max_bins, rows, len(sample.copies))
        if bins is None:
            return None
        baseline = _baseline(y[roles.training].astype(np.float64), present)
        return np.stack([self._read(scores, present) for scores in self._scores(bins, sample, baseline, asked)])

    def _roles(self, drawn: np.ndarray, y: np.ndarray, seed: int) -> Roles:
        model, training, judging = self.model, drawn, drawn[:0]
        stops_early = len(drawn) > STOPS_EARLY_ABOVE if model.early_stopping == "auto" else model.early_stopping
        if not stops_early and len(drawn) <= BINNED_ROWS:
            return Roles(training, judging, training)
        generator = np.random.RandomState(seed if model.random_state is None else model.random_state)
        seed = int(generator.randint(2**32 - 1, dtype=np.uint64))
        if stops_early and model.validation_fraction is None:
            judging = drawn
        elif stops_early:
            strata = y[drawn] if self.classifies else None
            training, judging = train_test_split(
                drawn, test_size=model.validation_fraction, stratify=strata, random_state=seed
            )
        many = len(training) > BINNED_ROWS
        return Roles(training, judging, np.random.RandomState(seed).choice(training, BINNED_ROWS) if many else training)

    def _scores(self, bins: Bins, sample: Sample, baseline: np.ndarray, asked: np.ndarray) -> list[np.ndarray]:
        """Each model's raw scores for the asked rows. A shorter model is a stage of the longest."""
        cell = CURVED_CELL if self.classifies else FLAT_CELL
        room, terms = Room.of(bins, self.rules, cell), aligned(len(baseline), len(sample.copies), cell)
        scores = np.repeat(baseline[:, None], len(sample.targets), axis=1)
        lengths = [model.max_iter for model in self.models]
        losses, done, stages = np.empty(max(lengths) + 1), 0, {}
        for length in sorted(lengths):
            done = boost(bins, sample, self.rules, room, self.classifies, terms, scores, losses[: length + 1], done)
            stages[length] = scores[:, asked].T
        return [stages[length] for length in lengths]

    def _read(self, scores: np.ndarray, present: np.ndarray | None) -> np.ndarray:
        """The values, labels or probabilities that raw scores stand for."""
        if present is None:
            return scores
        binary = len(present) == 2
        if self.problem.output == "label":
            return present[(scores > 0).astype(int) if binary else scores.argmax(axis=1, keepdims=True)]
        chances = np.zeros((len(scores), self.problem.width))
        chances[:, present] = np.hstack([1 - expit(scores), expit(scores)]) if binary else softmax(scores, axis=1)
        return chances


def _rules(model: Any) -> Rules:
    depth = model.max_depth or MAX_LEAVES
    leaves = min(model.max_leaf_nodes or np.inf, 2 ** min(int(depth), MAX_LEAVES))
    if leaves > MAX_LEAVES:
        raise Unsupported(f"The boosting engine grows at most {MAX_LEAVES} leaves on a tree.")
    return Rules(
        learning_rate=float(model.learning_rate),
        max_leaves=int(leaves),
        max_depth=int(depth),
        min_leaf=float(model.min_samples_leaf),
        l2=float(model.l2_regularization),
        patience=int(model.n_iter_no_change),
        tol=float(model.tol),
    )


def _arrange(roles: Roles, y: np.ndarray, asked: np.ndarray) -> tuple[np.ndarray, Sample, np.ndarray]:
    """The distinct rows that a replicate needs, what the kernels know of them, and where the asked ones are."""
    copies, votes = (np.bincount(rows, minlength=len(y)) for rows in (roles.training, roles.judging))
    training = np.flatnonzero(copies)
    rows = np.concatenate([training, np.flatnonzero((votes > 0) & (copies == 0)), asked])
    judges = np.flatnonzero(votes[rows])
    shares = votes[rows[judges]] / max(len(roles.judging), 1)
    sample = Sample(y[rows].astype(np.float64), copies[training].astype(np.float64), judges, shares)
    return rows, sample, np.arange(len(rows) - len(asked), len(rows))


def _baseline(targets: np.ndarray, present: np.ndarray | None) -> np.ndarray:
    """The scores before the first tree."""
    if present is None:
        return targets.mean(keepdims=True)
    tiny = np.finfo(np.float64).eps
    shares = np.bincount(targets.astype(int), minlength=len(present)) / len(targets)
    if len(present) == 2:
        return logit(shares[1:].clip(10 * tiny, 1 - 10 * tiny))
    shares = shares.clip(tiny, 1 - tiny)
    return np.log(shares / gmean(shares))
