"""From a short name, such as "forest", to a model that suits the target and the loss."""

from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Literal

import numpy as np

from daskboot.data.dataset import Survey
from daskboot.errors import InputError
from daskboot.models.estimator import Estimator
from daskboot.preparation.steps import Prepared
from daskboot.stats.losses import Loss, Pinball, Tweedie

Task = Literal["regression", "classification"]

MAX_NUMBERED_CLASSES = 10  # A target with more distinct whole numbers is taken for a quantity.
_ROWS_PER_CLASS = 5  # So is a target with fewer rows for each value, on average.
_MOST_DOUBTFUL_VALUES = 100  # With more, nobody would mean classes, and no note is made.
_LEAF_FOR_PROBABILITIES = 20  # rows. A leaf of one row is certain of its class.
_GLM_PENALTY = 0.001  # on the mean deviance: what Ridge's default comes to on 1,000 rows
# The models that give the share of a class, or the mean, among some votes, and the parameter that counts the votes.
_VOTES = {"tree": "min_samples_leaf", "forest": "n_estimators", "knn": "n_neighbors"}


@dataclass(frozen=True)
class Constructor:
    """A scikit-learn estimator by name. Its module is imported only when it is built."""

    module: str
    name: str
    settings: dict[str, object] = field(default_factory=dict)

    def given(self, **settings: object) -> "Constructor":
        return replace(self, settings=self.settings | settings)

    def build(self) -> Estimator:
        return getattr(import_module(f"sklearn.{self.module}"), self.name)(**self.settings)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.settings.items())})"


_NETWORK: dict[str, object] = {"hidden_layer_sizes": (32,), "learning_rate_init": 0.01, "max_iter": 500}
_LOGISTIC = Constructor("linear_model", "LogisticRegression", {"max_iter": 1000})
_REGRESSORS = {
    "tree": Constructor("tree", "DecisionTreeRegressor"),
    "mlp": Constructor("neural_network", "MLPRegressor", _NETWORK),
    "linear": Constructor("linear_model", "LinearRegression"),
    "ridge": Constructor("linear_model", "Ridge"),
    "knn": Constructor("neighbors", "KNeighborsRegressor"),
    "forest": Constructor("ensemble", "RandomForestRegressor"),
    "boosting": Constructor("ensemble", "HistGradientBoostingRegressor"),
}
_CLASSIFIERS = {
    "tree": Constructor("tree", "DecisionTreeClassifier"),
    "mlp": Constructor("neural_network", "MLPClassifier", _NETWORK),
    "linear": _LOGISTIC,
    "ridge": Constructor("linear_model", "RidgeClassifier"),
    "logistic": _LOGISTIC,
    "knn": Constructor("neighbors", "KNeighborsClassifier"),
    "forest": Constructor("ensemble", "RandomForestClassifier"),
    "boosting": Constructor("ensemble", "HistGradientBoostingClassifier"),
}
SHORT_NAMES = tuple(_CLASSIFIERS)


def short_model(name: str, survey: Survey, task: Task | None, loss: Loss | None) -> Prepared:
    """The bare estimator that a short name stands for. `loss` is None where the user has not chosen one."""
    notes: list[str] = []
    if task is None and name not in _REGRESSORS:
        task = "classification" if _has_whole_labels(survey) else "regression"
    elif task is None:
        task, notes = _guess_task(survey)
    if task == "regression" and name not in _REGRESSORS:
        raise InputError(f"{name} is a classifier, but the target is a quantity. Use linear or ridge.")
    if task == "regression" and not survey.numeric:
        raise InputError(f"Regression needs numbers, but the target {survey.targets[0]!r} is text.")
    call = _regressor(name, loss) if task == "regression" else _classifier(name, loss)
    return Prepared(call.build(), [f"{name} is {call}", *notes])


def kept_from_zero(name: str, estimator: Estimator, loss: Loss | None) -> Prepared:
    """A short name's estimator with one more vote, for the overall mean, if a prediction of 0 would cost infinity."""
    has_zero_counts = name == "knn" and 1 <= _power(loss) < 2
    if name not in _VOTES or not (has_zero_counts or getattr(loss, "name", "") == "log_loss"):
        return Prepared(estimator)

    from sklearn.dummy import DummyClassifier, DummyRegressor
    from sklearn.ensemble import VotingClassifier, VotingRegressor

    n_votes = estimator.get_params()[_VOTES[name]]
    weights = [n_votes if isinstance(n_votes, int) else _LEAF_FOR_PROBABILITIES, 1]
    if has_zero_counts:
        model = VotingRegressor([(name, estimator), ("mean", DummyRegressor())], weights=weights)
    else:
        model = VotingClassifier([(name, estimator), ("prior", DummyClassifier())], voting="soft", weights=weights)
    return Prepared(model, [f"{name} is given one more vote, for the mean of all rows, so that it never predicts 0"])


def _power(loss: Loss | None) -> float:
    """The Tweedie deviance's: 0 for squared error, 1 for Poisson and 2 for gamma."""
    return loss.power if isinstance(loss, Tweedie) else 0


def _for_quantile(name: str, quantile: float) -> Constructor:
    """The other models have no such loss, and still estimate the mean."""
    if name == "boosting":
        return _REGRESSORS[name].given(loss="quantile", quantile=quantile)
    if name in ("linear", "ridge"):
        return Constructor("linear_model", "QuantileRegressor", {"quantile": quantile, "alpha": 0})
    return _REGRESSORS[name]


def _regressor(name: str, loss: Loss | None) -> Constructor:
    if isinstance(loss, Pinball):
        return _for_quantile(name, loss.quantile)
    usual = _REGRESSORS[name]
    power = _power(loss)
    if power == 0 or name == "knn":
        return usual
    if name in ("tree", "forest"):
        return usual.given(criterion="poisson")
    if name in ("boosting", "mlp"):  # Of their losses Poisson is the nearest to Tweedie's, with the same log link.
        return usual.given(loss="gamma" if (name, power) == ("boosting", 2) else "poisson")
    glm = Constructor("linear_model", "TweedieRegressor", {"power": power})
    if power in (1, 2):
        glm = Constructor("linear_model", "PoissonRegressor" if power == 1 else "GammaRegressor")
    return glm.given(alpha=_GLM_PENALTY if name == "ridge" else 0, max_iter=1000)


def _classifier(name: str, loss: Loss | None) -> Constructor:
    if loss is not None and name == "ridge" and loss.output == "probability":
        return _LOGISTIC  # Logistic regression has the same penalty, and RidgeClassifier gives no probabilities.
    if loss is not None and name == "tree" and loss.name == "log_loss":
        return _CLASSIFIERS[name].given(min_samples_leaf=_LEAF_FOR_PROBABILITIES)
    return _CLASSIFIERS[name]


def _guess_task(survey: Survey) -> tuple[Task, list[str]]:
    """The task, and a note where the target could be read either way."""
    if not survey.numeric:
        return "classification", []
    if survey.labels is None or not _has_whole_labels(survey) or len(survey.targets) > 1:
        return "regression", []
    count = len(survey.labels)
    found = f"target: {count} distinct whole numbers, taken as"
    if count == 2 or 2 < count <= min(MAX_NUMBERED_CLASSES, survey.n_rows / _ROWS_PER_CLASS):
        return "classification", [f"{found} classes (--task regression, or loss='squared_error', makes it a quantity)"]
    note = f"{found} a quantity (--task classification, or loss='zero_one', makes them classes)"
    return "regression", [note] if count <= _MOST_DOUBTFUL_VALUES else []


def _has_whole_labels(survey: Survey) -> bool:
    labels = survey.labels
    return not survey.numeric or (labels is not None and not np.any(labels.astype(float) % 1))
