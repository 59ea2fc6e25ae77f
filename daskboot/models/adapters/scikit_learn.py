"""scikit-learn: what `cv` means to each class, and which classes use generators that the whole process shares."""

from collections import deque
from functools import partial
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from daskboot.data.types import Table
from daskboot.models.adapters.base import PREDICTING, Adapter, InnerFolds, Methods, pinball
from daskboot.models.adapters.knobs import Knobs
from daskboot.models.adapters.scikit_learn_knobs import KNOBS
from daskboot.models.classes import descends_from, library, once_for_each_class, subclass
from daskboot.models.estimator import Estimator, Settings

# Classes whose `cv` goes to `check_cv`, with None for five folds.
_CROSS_VALIDATING = (
    "BaseSearchCV",
    "CalibratedClassifierCV",
    "GraphicalLassoCV",
    "LarsCV",
    "LinearModelCV",
    "LogisticRegressionCV",
    "OrthogonalMatchingPursuitCV",
    "RidgeCV",
    "RidgeClassifierCV",
    "StackingClassifier",
    "StackingRegressor",
    "TunedThresholdClassifierCV",
)
_SELECTORS = ("RFECV", "SequentialFeatureSelector")  # The estimator inside decides whether folds are stratified.
_CHAINS = ("ClassifierChain", "RegressorChain")  # To a chain, None means no cross-validation.
_COMPILED = (  # Classes whose fits, or for neighbours whose predictions, run without the GIL.
    "BaseDecisionTree",
    "BaseForest",
    "BaseGradientBoosting",
    "BaseHistGradientBoosting",
    "BaseLibSVM",
    "KNeighborsMixin",
)
# Classes that pick values for themselves, and the attributes that hold the picked values.
_CHOOSING = (
    "LarsCV",
    "LinearModelCV",
    "LogisticRegressionCV",
    "OrthogonalMatchingPursuitCV",
    "RFECV",
    "_BaseRidgeCV",
    "TunedThresholdClassifierCV",
)
_CHOICES = {
    "alpha": "alpha_",
    "l1_ratio": "l1_ratio_",
    "C": "C_",
    "n_nonzero_coefs": "n_nonzero_coefs_",
    "n_features": "n_features_",
    "threshold": "best_threshold_",
}
_FITTED_COPIES = {
    "BaseSearchCV": "best_estimator_",
    "TransformedTargetRegressor": "regressor_",
    "BaseThresholdClassifier": "estimator_",
}
_SEEDLESS_SVMS = ("SVR", "NuSVR", "OneClassSVM")


class ScikitLearn(Adapter):
    def prepare(self, part: Estimator) -> None:
        super().prepare(part)
        if isinstance(part, Pipeline) and part.steps and hasattr(part.steps[0][1], "build_analyzer"):
            part.steps = [("column as texts", FunctionTransformer(_texts)), *part.steps]
        elif _is(part, "StackingRegressor") and part.final_estimator is None:
            from sklearn.linear_model import RidgeCV

            part.set_params(final_estimator=RidgeCV())  # The default, spelt out since RidgeCV splits too.

    def adapted_class(self, part: Estimator) -> type | None:
        is_seedless = library(part) == "sklearn" and type(part).__name__ in _SEEDLESS_SVMS
        return _with_own_seed(type(part)) if is_seedless else None

    def folds(self, part: Estimator) -> InnerFolds | None:
        cv = getattr(part, "cv", None)
        if isinstance(cv, str):  # "prefit"
            return None
        if _is(part, "TargetEncoder"):
            return _target_encoder_folds(part)
        if _is(part, "TunedThresholdClassifierCV") and isinstance(cv, Real) and 0 < float(cv) < 1:
            from sklearn.model_selection import StratifiedShuffleSplit

            return InnerFolds(StratifiedShuffleSplit(1, test_size=cv, random_state=part.random_state))
        if _is(part, *_SELECTORS) or (_is(part, *_CHAINS) and cv is not None):
            return InnerFolds(cv, classifies(part.estimator))
        return InnerFolds(cv, classifies(part)) if _is(part, *_CROSS_VALIDATING) else None

    def quantile_loss(self, part: Estimator) -> str | None:
        given = self.parameters(part)
        aims = [given.get(name) for name in ("loss", "criterion", "strategy") if isinstance(given.get(name), str)]
        if "absolute_error" in aims or "median" in aims:
            return "absolute_error"
        if "quantile" in aims or _is(part, "QuantileRegressor"):
            return pinball(given["alpha" if _is(part, "BaseGradientBoosting") else "quantile"])
        return None

    def knobs(self, part: Estimator) -> Knobs | None:
        return KNOBS.get(type(part).__name__)

    def n_stages(self, part: Estimator) -> Any:
        if _is(part, "BaseHistGradientBoosting"):
            return part.max_iter
        return part.n_estimators if _is(part, "BaseGradientBoosting") else None

    def methods_at(self, fitted: Estimator, stage: int) -> Methods:
        def at_stage(name: str, X: Table) -> Any:
            (last,) = deque(islice(getattr(fitted, f"staged_{name}")(X), stage), maxlen=1)  # It may have stopped early.
            return last

        return {name: partial(at_stage, name) for name in PREDICTING if hasattr(fitted, name)}

    def chosen(self, fitted: Estimator) -> Settings:
        if _is(fitted, "BaseSearchCV"):
            return dict(getattr(fitted, "best_params_", {}))
        if not _is(fitted, *_CHOOSING):
            return {}
        found = {name: getattr(fitted, attribute, None) for name, attribute in _CHOICES.items()}
        return {name: one_value(value) for name, value in found.items() if one_value(value) is not None}

    def fitted_parts(self, fitted: Estimator) -> dict[str, Estimator]:
        """As in a sweep, the last step of a pipeline goes by bare names."""
        if isinstance(fitted, Pipeline):
            return {f"{name}__": step for name, step in fitted.steps[:-1]} | {"": fitted.steps[-1][1]}
        if _is(fitted, "_BaseHeterogeneousEnsemble"):
            return {f"{name}__": member for name, member in fitted.named_estimators_.items()}
        for wrapper, attribute in _FITTED_COPIES.items():
            if _is(fitted, wrapper) and hasattr(fitted, attribute):
                return {"": getattr(fitted, attribute)}
        return {}

    def releases_gil(self, part: Estimator) -> bool:
        return _is(part, *_COMPILED)

    def thread_safe(self, part: Estimator) -> bool:
        """liblinear and libsvm each draw from one generator per process."""
        liblinear = _is(part, "LinearSVC", "LinearSVR") or getattr(part, "solver", None) == "liblinear"
        return not (liblinear or _calibrates_in_libsvm(part))


def classifies(estimator: Estimator) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)


def _is(part: Estimator, *names: str) -> bool:
    return descends_from(part, "sklearn", *names)


def one_value(value: object) -> object:
    """A choice that is repeated for each class or output is one value."""
    values = np.ravel(np.asarray(value)).tolist()
    return values[0] if len(set(values)) == 1 else tuple(values)


def _calibrates_in_libsvm(part: Estimator) -> bool:
    return _is(part, "SVC", "NuSVC") and getattr(part, "probability", False) is True


def _target_encoder_folds(encoder: Estimator) -> InnerFolds:
    """`shuffle` and `random_state` are deprecated, and gone from scikit-learn 1.11. Without them it shuffles."""
    seed = getattr(encoder, "random_state", None)
    return InnerFolds(
        encoder.cv,
        stratified=encoder.target_type != "continuous",
        shuffle=bool(getattr(encoder, "shuffle", True)),
        random_state=seed if isinstance(seed, Integral | np.random.RandomState) else None,
    )


@once_for_each_class
def _with_own_seed(svm: Any) -> type:
    """SVR and its kin have no use for a seed, yet each fit takes one from NumPy's global generator."""

    def fit(self: Any, X: Table, y: Any = None, sample_weight: Any = None) -> Any:
        self.random_state = 0
        return svm.fit(self, X, y, sample_weight)

    return subclass(svm, fit=fit)


def _texts(X: Table) -> Any:
    """The one column of a table. By itself, a text vectorizer would read the column's name."""
    if getattr(X, "ndim", 1) == 1:
        return X
    if X.shape[1] > 1:
        raise ValueError(
            f"a text vectorizer reads one column, and there are {X.shape[1]}. Name it in features (--features), "
            "or use make_column_transformer((TfidfVectorizer(), 'column'), ...)."
        )
    return np.asarray(X)[:, 0]
