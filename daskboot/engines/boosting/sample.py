"""What a fit does with a resample before its first tree: weigh the rows, set some aside, and find a baseline."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit
from scipy.stats import gmean
from sklearn.model_selection import train_test_split
from sklearn.utils import compute_sample_weight

from daskboot.engines.boosting.bins import EPSILON, Census
from daskboot.engines.boosting.state import BINARY, POISSON, SQUARED, Sample
from daskboot.models.stopping import set_aside, stops_early
from daskboot.problem import Problem

BINNED_ROWS = 200_000  # scikit-learn's own limit on the rows that it cuts bins from


@dataclass(frozen=True)
class Roles:
    targets: np.ndarray  # (n,) float64; a class is its place among those drawn
    weights: np.ndarray | None  # (n,) of each copy
    training: np.ndarray  # rows, really repeated
    judging: np.ndarray  # likewise, those whose loss stops the boosting early
    seed: int

    @classmethod
    def of(cls, model: Any, drawn: np.ndarray, targets: np.ndarray, problem: Problem, draw: int) -> Self:
        weights = problem.weights
        if getattr(model, "class_weight", None) is not None:
            weights = np.ones(len(targets)) if weights is None else weights.copy()
            weights[drawn] *= compute_sample_weight(model.class_weight, targets[drawn])
        generator = np.random.RandomState(draw if model.random_state is None else model.random_state)
        seed = int(generator.randint(2**32 - 1, dtype=np.uint64))
        if not stops_early(model, len(drawn)):
            return cls(targets, weights, drawn, drawn[:0], seed)
        if model.validation_fraction is None:
            return cls(targets, weights, drawn, drawn, seed)
        if (aside := set_aside(model, drawn, problem.groups, targets[drawn], draw)) is not None:
            return cls(targets, weights, drawn[~aside], drawn[aside], seed)
        strata = targets[drawn] if model.loss == "log_loss" else None
        split = train_test_split(drawn, test_size=model.validation_fraction, stratify=strata, random_state=seed)
        return cls(targets, weights, split[0], split[1], seed)

    def census(self) -> Census:
        """What the bins are cut from."""
        rows, weights = self.training, self._weights_of(self.training)
        if len(rows) > BINNED_ROWS:
            chances = None if weights is None else weights / weights.sum()
            rows, weights = np.random.RandomState(self.seed).choice(rows, BINNED_ROWS, p=chances), None
        mass = np.bincount(rows, weights, len(self.targets)).astype(np.float64)
        exact = weights is None or (not (weights % 1).any() and mass.sum() < 2**53)
        return Census(mass, weights is not None, 0.0 if exact else EPSILON * (2 + len(rows) * mass.sum()))

    def sample(self, asked: np.ndarray) -> Sample:
        """The distinct rows that the replicate needs, the asked ones last."""
        copies = np.bincount(self.training, minlength=len(self.targets))
        votes = np.bincount(self.judging, self._weights_of(self.judging), len(self.targets))
        training = np.flatnonzero(copies)
        rows = np.concatenate([training, np.flatnonzero((votes > 0) & (copies == 0)), asked])
        judges = np.flatnonzero(votes[rows])
        weights = np.ones(len(training)) if self.weights is None else self.weights[training]
        shares = votes[rows[judges]] / votes.sum()
        return Sample(rows, self.targets[rows], copies[training].astype(np.float64), weights, judges, shares)

    def baseline(self, loss: int, n_classes: int) -> np.ndarray:
        """The scores before the first tree."""
        targets, weights = self.targets[self.training], self._weights_of(self.training)
        mean = np.average(targets, weights=weights, keepdims=True)
        if loss == SQUARED:
            return mean
        if loss == POISSON:
            return np.log(mean.clip(min=10 * EPSILON))
        if loss == BINARY:
            return logit(mean.clip(10 * EPSILON, 1 - 10 * EPSILON))
        shares = np.clip([np.average(targets == k, weights=weights) for k in range(n_classes)], EPSILON, 1 - EPSILON)
        return np.log(shares / gmean(shares))

    def is_weightless(self) -> bool:
        """Whether the training rows, or those set aside, all have the weight 0."""
        parts = (self._weights_of(rows) for rows in (self.training, self.judging) if len(rows))
        return any(weights is not None and not weights.any() for weights in parts)

    def _weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]
