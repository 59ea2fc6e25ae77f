"""LightGBM: it takes all cores, prints lines for each tree, and has several names for one parameter."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from daskboot.data.types import Table
from daskboot.models.adapters.base import Adapter, Methods, pinball
from daskboot.models.adapters.knobs import CLASS_WEIGHT, LEAF_SIZES, LEAVES, RATES, Knob, Knobs, choice, penalty_to_lift
from daskboot.models.classes import descends_from
from daskboot.models.estimator import Estimator, Settings

_THREADS = {"n_jobs", "nthread", "nthreads", "num_thread", "num_threads"}
_SEEDS = {"seed", "random_seed"}  # beside `random_state`
_LOG = {"verbose", "verbosity"}
_OBJECTIVES = ("objective", "objective_type", "app", "application", "loss")
_RANKING = ("lambdarank", "rank_xendcg", "xendcg", "xe_ndcg", "xe_ndcg_mart", "xendcg_mart")
MEDIAN_NAMES = ("regression_l1", "l1", "mae", "mean_absolute_error")
_ROUNDS = (
    "num_iterations",
    "num_iteration",
    "n_iter",
    "num_tree",
    "num_trees",
    "num_round",
    "num_rounds",
    "nrounds",
    "num_boost_round",
    "max_iter",
)
PATIENCE_NAMES = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")
_KNOBS = Knobs(
    Knob("num_leaves", LEAVES, 31, aliases=("num_leaf", "max_leaves", "max_leaf", "max_leaf_nodes")),
    [
        Knob("min_child_samples", LEAF_SIZES, 20, aliases=("min_data_in_leaf", "min_data", "min_samples_leaf")),
        Knob("colsample_bytree", (1.0, 0.6), 1.0, aliases=("feature_fraction", "sub_feature")),
        Knob("reg_lambda", (0.0, 10.0), 0.0, aliases=("lambda_l2", "lambda", "l2_regularization")),
        Knob("max_depth", (-1,), -1, falls=False),  # LightGBM's word for no limit
        penalty_to_lift("min_split_gain", "min_gain_to_split"),
        penalty_to_lift("reg_alpha", "lambda_l1", "l1_regularization"),
        choice("scale_pos_weight", 1, default=1),
        choice("is_unbalance", False, default=False),
        CLASS_WEIGHT,
    ],
    Knob("n_estimators", (), 100, aliases=_ROUNDS),
    Knob("learning_rate", RATES, 0.1, aliases=("eta", "shrinkage_rate")),
)


class LightGBM(Adapter):
    def unlisted_parameters(self, part: Estimator) -> list[str]:
        """`set_params` takes any keyword, even a misspelt one."""
        from lightgbm.basic import _ConfigAliases

        return [name for names in _ConfigAliases._get_all_param_aliases().values() for name in names]

    def ranks(self, part: Estimator) -> bool:
        given = self.parameters(part)
        return descends_from(part, "lightgbm", "LGBMRanker") or any(given.get(name) in _RANKING for name in _OBJECTIVES)

    def quantile_loss(self, part: Estimator) -> str | None:
        given = self.parameters(part)
        objectives = [given.get(name) for name in _OBJECTIVES]
        if "quantile" in objectives:
            return pinball(given.get("alpha", 0.9))
        return "absolute_error" if any(each in MEDIAN_NAMES for each in objectives) else None

    def knobs(self, part: Estimator) -> Knobs | None:
        return _KNOBS

    def predicts_with(self, part: Estimator, argument: str) -> bool:
        return argument == "init_score"

    def methods_with(self, fitted: Estimator, arguments: Settings) -> Methods:
        """LightGBM leaves it to its caller to add the offset to the raw score, and to apply the objective's link."""
        objective = fitted.booster_.dump_model(num_iteration=1).get("objective", "custom")

        def raw_scores(X: Table) -> np.ndarray:
            raw = fitted.predict(X, raw_score=True)
            return raw + np.reshape(np.asarray(arguments["init_score"], float), raw.shape)

        def linked(X: Table) -> np.ndarray:
            return _linked(raw_scores(X), objective)

        def probabilities(X: Table) -> np.ndarray:
            found = linked(X)
            return np.column_stack([1 - found, found]) if found.ndim == 1 else found

        def labels(X: Table) -> Any:
            return fitted.classes_[probabilities(X).argmax(axis=1)]

        if not hasattr(fitted, "predict_proba"):
            return {"predict": linked}
        return {"predict": labels, "predict_proba": probabilities, "decision_function": raw_scores}

    def n_stages(self, part: Estimator) -> Any:
        others = {*_ROUNDS, *PATIENCE_NAMES, "boosting", "boost"} & self.parameters(part).keys()
        return part.n_estimators if part.boosting_type == "gbdt" and not others else None

    def methods_at(self, fitted: Estimator, stage: int) -> Methods:
        return super().methods_with(fitted, {"num_iteration": stage})

    def releases_gil(self, part: Estimator) -> bool:
        return True

    def prepare(self, part: Estimator) -> None:
        given = self.parameters(part).keys()
        part.set_params(**dict.fromkeys(_THREADS & given, 1))
        if not _LOG & given:
            part.set_params(verbose=-1)

    def unset_seed(self, part: Estimator) -> str | None:
        return None if _SEEDS & self.parameters(part).keys() else super().unset_seed(part)


def _linked(raw: np.ndarray, objective: str) -> np.ndarray:
    """Predictions from raw scores. The objective is as a saved model writes it, such as "binary sigmoid:1"."""
    name, *options = objective.split()
    if name in ("poisson", "gamma", "tweedie"):
        return np.exp(raw)
    if name in ("binary", "multiclassova", "cross_entropy"):
        slope = next((option.removeprefix("sigmoid:") for option in options if option.startswith("sigmoid:")), 1)
        return expit(float(slope) * raw)
    if name == "multiclass":
        return softmax(raw, axis=1)
    if name == "cross_entropy_lambda":
        return np.logaddexp(0, raw)
    return raw * np.abs(raw) if "sqrt" in options else raw
