"""XGBoost: it takes all cores by default, and its classes must be numbered from 0 without gaps."""

import json
from functools import cache
from typing import Any

import numpy as np

from daskboot.data.types import Table
from daskboot.models.adapters.base import Adapter, Methods, pinball
from daskboot.models.adapters.knobs import DEPTHS, RATES, Knob, Knobs, choice, penalty_to_lift
from daskboot.models.classes import descends_from, once_for_each_class, subclass
from daskboot.models.estimator import Estimator

# A booster's configuration lists only the parameters that apply to it. Between them, these show all.
_CONFIGURATIONS = (
    {"booster": "dart", "objective": "reg:tweedie"},
    {"booster": "gblinear", "objective": "reg:pseudohubererror"},
    {"tree_method": "exact", "objective": "reg:quantileerror", "quantile_alpha": 0.5},
    {"objective": "survival:aft"},
)
_ROUNDS = 100  # which it takes None for
_KNOBS = Knobs(
    Knob("max_depth", DEPTHS, 6),
    [
        Knob("min_child_weight", (1, 10, 50), 1),
        Knob("colsample_bytree", (1.0, 0.6), 1.0),
        Knob("subsample", (1.0, 0.7), 1.0),
        Knob("reg_lambda", (1.0, 10.0), 1.0, aliases=("lambda",)),
        penalty_to_lift("gamma", "min_split_loss"),
        penalty_to_lift("reg_alpha", "alpha"),
        choice("scale_pos_weight", 1, default=1),
    ],
    Knob("n_estimators", (), _ROUNDS),
    Knob("learning_rate", RATES, 0.3, aliases=("eta",)),
)


class XGBoost(Adapter):
    def unlisted_parameters(self, part: Estimator) -> list[str]:
        return list(_native_parameters())

    def ranks(self, part: Estimator) -> bool:
        return str(getattr(part, "objective", None)).startswith("rank:")

    def quantile_loss(self, part: Estimator) -> str | None:
        given = self.parameters(part)
        if given.get("objective") == "reg:quantileerror":
            return pinball(given.get("quantile_alpha"))
        return "absolute_error" if given.get("objective") == "reg:absoluteerror" else None

    def knobs(self, part: Estimator) -> Knobs | None:
        is_boosted_trees = type(part).__name__ in ("XGBRegressor", "XGBClassifier") and part.booster != "gblinear"
        return _KNOBS if is_boosted_trees else None

    def n_stages(self, part: Estimator) -> Any:
        is_plain = part.booster in (None, "gbtree") and not (part.early_stopping_rounds or part.callbacks)
        return (_ROUNDS if part.n_estimators is None else part.n_estimators) if is_plain else None

    def methods_at(self, fitted: Estimator, stage: int) -> Methods:
        return self.methods_with(fitted, {"iteration_range": (0, stage)})

    def releases_gil(self, part: Estimator) -> bool:
        return True

    def prepare(self, part: Estimator) -> None:
        part.set_params(**{name: 1 for name in ("n_jobs", "nthread") if name in self.parameters(part)})

    def adapted_class(self, part: Estimator) -> type | None:
        return _numbering_classes(type(part)) if descends_from(part, "xgboost", "XGBClassifier") else None

    def unset_seed(self, part: Estimator) -> str | None:
        return None if "seed" in self.parameters(part) else super().unset_seed(part)


@cache
def _native_parameters() -> tuple[str, ...]:
    """All that the library takes. `set_params` takes any keyword, even a misspelt one."""
    from xgboost import Booster

    names: list[str] = []

    def collect(section: dict[str, Any]) -> dict[str, Any]:
        names.extend(name for key, group in section.items() if key.endswith("_param") for name in group)
        return section

    for settings in _CONFIGURATIONS:
        json.loads(Booster({**settings, "num_feature": 1, "verbosity": 0}).save_config(), object_hook=collect)
    return tuple(dict.fromkeys(names))


@once_for_each_class
def _numbering_classes(classifier: Any) -> type:
    """A classifier that numbers the classes that it is shown, so that all around it see the user's labels."""

    def fit(self: Any, X: Table, y: Any, *, sample_weight: Any = None, **params: Any) -> Any:
        self._labels = None  # While it fits, XGBoost holds the numbers against `classes_`.
        labels, numbers = np.unique(np.ravel(y), return_inverse=True)
        if str(self.objective).startswith("multi:"):  # XGBoost counts the classes only if there are over two.
            self.set_params(num_class=len(labels))
        if params.get("eval_set"):
            params["eval_set"] = [_numbered(X_val, y_val, labels) for X_val, y_val in params["eval_set"]]
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        classifier.fit(self, X, numbers, **params)
        self._labels = labels
        return self

    def predict(self: Any, X: Table, *, base_margin: Any = None, iteration_range: Any = None) -> np.ndarray:
        numbers = classifier.predict(self, X, base_margin=base_margin, iteration_range=iteration_range)
        if numbers.ndim == 2:  # XGBoost takes the two columns of a multi-class objective for two targets.
            numbers = numbers.argmax(axis=1)
        return self._labels[numbers.astype(int)]

    def classes(self: Any) -> np.ndarray:
        return classifier.classes_.fget(self) if self._labels is None else self._labels

    return subclass(classifier, fit=fit, predict=predict, classes_=property(classes))


def _numbered(X: Table, y: Any, labels: np.ndarray) -> tuple[Any, np.ndarray]:
    """The rows of a validation set whose class is among the labels, with the number of that class."""
    known = np.isin(np.ravel(y), labels)
    return X[known], np.searchsorted(labels, np.ravel(y)[known])
