"""Bagging in front of any engine: each bag's counts are drawn from the resample's, as the model draws them."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
from sklearn.utils.random import sample_without_replacement
from sklearn.utils.validation import has_fit_parameter

from daskboot.engines.assembly import build, unseeded, wrapped
from daskboot.engines.base import Engine, Predictions, Rule, any_value, at_most, is_seed, require
from daskboot.engines.numerics.recoding import Recoding
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import own_seed
from daskboot.problem import Problem
from daskboot.stats.batch import Batch
from daskboot.stats.losses import Output

RULES: dict[str, Rule] = {
    **any_value("estimator", "n_estimators", "max_samples", "bootstrap", "oob_score"),
    **any_value("n_jobs", "warm_start"),
    "max_features": lambda share: isinstance(share, float) and share == 1,
    "bootstrap_features": (False,),
    "verbose": (0,),
    "random_state": is_seed,
}
# Bagging hands a bag's counts to its estimator as weights if that takes any. These classes cannot tell that from
# repeated rows, as long as the parameters that count rows keep these values.
_AS_REPEATED_ROWS: dict[str, dict[str, object]] = {
    "LinearRegression": {},
    "Ridge": {},
    "LogisticRegression": {"class_weight": None},
    "DecisionTreeRegressor": {"min_samples_leaf": 1, "min_samples_split": 2},
    "DecisionTreeClassifier": {"min_samples_leaf": 1, "min_samples_split": 2, "class_weight": None},
}
TRIAL_BAGS = 3
BAGS_TOGETHER = 16  # whose counts are held at a time
SEED_LIMIT = np.iinfo(np.int32).max  # below which Bagging draws each bag's seed


class BaggingEngine(Engine):
    takes_recodings = True

    def __init__(self, models: Sequence[Estimator], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem, recoded)
        self.model = models[0]
        require(self.model, RULES)
        if problem.weights is not None:
            raise Unsupported("How bagging uses sample weights depends on the release of scikit-learn.")
        # Bagging gives each copy a seed of its own, whatever the user has set.
        estimators = [unseeded(inner) for inner in map(wrapped, models) if inner is not None]
        _require_repeated_rows(estimators[0])
        if problem.classes is not None and not hasattr(estimators[0], "predict_proba"):
            raise Unsupported("No fast engine knows bagging by votes.")
        output: Output = "value" if problem.classes is None else "probability"
        self.inner = build(estimators, replace(problem, output=output), recoded)
        self.inherit_from(self.inner, "each bag is drawn from the resample's counts")
        self.seed_of = own_seed(self.model)
        self.light = False
        self.min_batch = 1

    @classmethod
    def trial_settings(cls, model: Estimator) -> dict[str, object]:
        fewer = at_most(model, "n_estimators", TRIAL_BAGS)
        return fewer | {"oob_score": False} if fewer else {}

    def prepare_for(self, samples: Recoding) -> None:
        self.inner.prepare_for(samples)

    def fit_predict(self, batch: Batch, recoding: Recoding | None = None) -> Predictions:
        predictions = self.blank(batch)
        for r in np.flatnonzero(batch.n_scored).tolist():
            mean = self._mean_of_bags(batch, r, recoding)
            if mean is None:
                predictions.declined[r] = True
            elif self.problem.output == "label":
                predictions.values[:, batch.span(r), 0] = mean.argmax(axis=2)
            else:
                predictions.values[:, batch.span(r)] = mean
        return predictions

    def _mean_of_bags(self, batch: Batch, r: int, recoding: Recoding | None) -> np.ndarray | None:
        """None if the engine beneath declines any bag."""
        drawn = batch.drawn(r)
        predicted = batch.rows[batch.span(r)]
        random = np.random.RandomState(self.seed_of(int(batch.seeds[r])))
        seeds = random.randint(SEED_LIMIT, size=self.model.n_estimators)
        total = np.zeros((len(self.models), len(predicted), self.inner.problem.width))
        for start in range(0, len(seeds), BAGS_TOGETHER):
            some = seeds[start : start + BAGS_TOGETHER]
            bags = [self._bag(drawn, random, seed) for seed in some]
            together = batch.inner_fits(r, bags, [predicted] * len(bags), some)
            answers = self.inner.fit_predict(together, recoding and recoding.of(np.full(len(bags), r)))
            if answers.declined.any():
                return None
            total += answers.values.reshape(len(total), len(bags), *total.shape[1:]).sum(axis=1)
        return total / len(seeds)

    def _bag(self, drawn: np.ndarray, random: np.random.RandomState, seed: int) -> np.ndarray:
        """The rows of one bag. Bagging first picks all of the features, which draws nothing."""
        size = self.model.max_samples or 1.0
        n_draws = int(size) if isinstance(size, Integral) else max(int(size * len(drawn)), 1)
        random.seed(seed)
        if self.model.bootstrap:
            return drawn[random.randint(0, len(drawn), n_draws)]
        return drawn[sample_without_replacement(len(drawn), n_draws, random_state=random)]


def _require_repeated_rows(estimator: Estimator) -> None:
    if not has_fit_parameter(estimator, "sample_weight"):
        return
    needed = _AS_REPEATED_ROWS.get(type(estimator).__name__)
    if needed is None or any(getattr(estimator, name) != value for name, value in needed.items()):
        raise Unsupported(f"Bagging weighs rows, and this {type(estimator).__name__} tells that from repeating them.")
