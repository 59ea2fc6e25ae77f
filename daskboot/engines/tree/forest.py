"""Random forests and extra trees, on the tree engine."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from daskboot.engines.base import Rule, any_value
from daskboot.engines.tree.engine import GROWTH_RULES, Tree
from daskboot.engines.tree.replicate import TreeSample
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


class Forest(Tree):
    reason = "All trees of all resamples share one sorting, and counts stand in for repeated rows."
    rules: ClassVar[dict[str, Rule]] = {
        **GROWTH_RULES,
        "oob_score": (False, True),
        "verbose": (0,),
        **any_value("bootstrap", "max_samples", "n_estimators", "n_jobs", "warm_start"),
    }

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        self.weighted = problem.weights is not None or getattr(self.model, "class_weight", None) is not None

    @classmethod
    def trial_settings(cls, model: Any) -> dict[str, Any]:
        """Two trees on all the draws, so that little is left to chance."""
        if not (isinstance(model.n_estimators, Integral) and int(model.n_estimators) > 2):
            return {}
        settings = {"n_estimators": 2, "random_state": None, "oob_score": False}
        return settings | ({"bootstrap": False, "max_samples": None} if model.bootstrap is True else {})

    def _sample(self, one: Batch) -> TreeSample:
        sample = super()._sample(one)._replace(n_trees=int(self.model.n_estimators))
        if not self.model.bootstrap:
            return sample
        drawn = one.in_order().drawn(0)
        total = len(drawn)
        if self.weighted:
            cumulative = sample.weights[drawn].cumsum()
            total = cumulative[-1]
            sample = sample._replace(cumulative=cumulative / total)
        size = len(drawn) if self.model.max_samples is None else self.model.max_samples
        n_draws = int(size if isinstance(size, Integral) else max(size * total, 1))
        return sample._replace(n_draws=n_draws, drawn=drawn, hits=np.empty(len(drawn), bool))
