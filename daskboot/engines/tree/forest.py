"""Random forests and extra trees, on the tree engine."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from daskboot.engines.base import Rule, any_value, at_most
from daskboot.engines.tree.engine import GROWTH_RULES, Tree
from daskboot.engines.tree.replicate import TreeSample
from daskboot.stats.batch import Batch

_TRIAL_TREES = 3
_SEED_LIMIT = 2**31 - 1  # below which a forest draws each tree's seed


class Forest(Tree):
    reason = "All trees of all resamples share one sorting, and counts stand in for repeated rows."
    rules: ClassVar[dict[str, Rule]] = {
        **GROWTH_RULES,
        "oob_score": (False, True),
        "verbose": (0,),
        **any_value("bootstrap", "max_samples", "n_estimators", "n_jobs", "warm_start"),
    }
    balances_weights = True

    @classmethod
    def trial_settings(cls, model: Any) -> dict[str, Any]:
        """No tree depends on another, so a few show whether all follow the model. With a seed they must equal it."""
        seed = {"random_state": 0} if model.random_state is None else {}
        return at_most(model, "n_estimators", _TRIAL_TREES) | seed

    def _sample(self, one: Batch) -> TreeSample:
        sample = super()._sample(one)
        seeds = np.random.RandomState(sample.seeds[0]).randint(_SEED_LIMIT, size=self.model.n_estimators)
        sample = sample._replace(seeds=seeds.astype(np.int64))
        if not self.model.bootstrap:
            return sample
        drawn = one.drawn(0)
        total = len(drawn)
        sample = sample._replace(balances_each=self.class_weight == "balanced_subsample")
        if self.problem.weights is not None or not (self.class_weight is None or sample.balances_each):
            weights = sample.weights[drawn]
            total = weights.sum()
            cumulative = (weights / total).cumsum()
            sample = sample._replace(cumulative=cumulative / cumulative[-1])
        size = len(drawn) if self.model.max_samples is None else self.model.max_samples
        n_draws = int(size if isinstance(size, Integral) else max(size * total, 1))
        return sample._replace(n_draws=n_draws, drawn=drawn, hits=np.empty(len(drawn) + 1, np.int32))
