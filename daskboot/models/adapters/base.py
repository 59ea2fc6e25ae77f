"""What an adapter can say and do, and what it assumes of a class from no known library."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

from sklearn.base import BaseEstimator

from daskboot.models.adapters.knobs import Knobs
from daskboot.models.estimator import Estimator, Settings

# scikit-learn's `get_params` reads the class's signature anew each time, which would take a sixth of a small job.
_NAMES: WeakKeyDictionary[type, tuple[str, ...]] = WeakKeyDictionary()

PREDICTING = ("predict", "predict_proba", "decision_function")

Methods = dict[str, Callable[..., Any]]  # under their names


def pinball(quantile: Any) -> str | None:
    """The loss's name. None for a list of quantiles, or for a value that the library will refuse."""
    return f"pinball:{float(quantile)!r}" if isinstance(quantile, Real) and 0 < float(quantile) < 1 else None


@dataclass(frozen=True)
class InnerFolds:
    """How an estimator cross-validates."""

    cv: Any  # as `check_cv` takes it: None, a number of folds, a splitter, or (train, test) pairs
    stratified: bool = False  # `stratified` and the fields below matter only where `cv` is None or a number.
    shuffle: bool = False
    random_state: Any = None


class Adapter:
    """The quirks of one library's estimators. A method that changes a `part` is only ever given a private copy.

    This base class knows two words of scikit-learn's glossary, `random_state` and `n_jobs`, and touches nothing else.
    """

    def parameters(self, part: Estimator) -> Settings:
        """The part's own parameters, without those of the estimators inside it."""
        kind = type(part)
        if getattr(kind, "get_params", None) is not BaseEstimator.get_params:
            return part.get_params(deep=False) if hasattr(part, "get_params") else {}
        if kind not in _NAMES:
            _NAMES[kind] = tuple(part.get_params(deep=False))
        return {name: getattr(part, name) for name in _NAMES[kind]}

    def unlisted_parameters(self, part: Estimator) -> list[str]:
        """Parameters that `set_params` takes though `get_params` does not show them."""
        return []

    def contents(self, part: Estimator) -> list[object]:
        """The values among which the estimators inside the part are found."""
        return list(self.parameters(part).values())

    def construct(self, cls: type, parameters: Settings) -> Estimator:
        return cls(**parameters)

    def adapted_class(self, part: Estimator) -> type | None:
        """The subclass to fit in place of the part's class, for a quirk that no parameter can mend."""
        return None

    def prepare(self, part: Estimator) -> None:
        """Make the part fit to be one of many replicates: on one thread, silent, and writing no files."""
        if self.parameters(part).get("n_jobs") is not None and hasattr(part, "set_params"):
            part.set_params(n_jobs=1)

    def unset_seed(self, part: Estimator) -> str | None:
        """The parameter that takes a seed, unless the user has given one."""
        unset = self.parameters(part).get("random_state", 0) is None
        return "random_state" if unset and hasattr(part, "set_params") else None

    def folds(self, part: Estimator) -> InnerFolds | None:
        """How the part cross-validates, if that is known and its `cv` takes any splitter."""
        return None

    def ranks(self, part: Estimator) -> bool:
        """Whether the part learns only the order of the rows within each query."""
        return False

    def quantile_loss(self, part: Estimator) -> str | None:
        """The name of the loss that the part minimises, if it is known to estimate a median or a quantile."""
        return None

    def knobs(self, part: Estimator) -> Knobs | None:
        """The part's parameters that trade bias for variance. None if its class is not known."""
        return None

    def predicts_with(self, part: Estimator, argument: str) -> bool:
        """Whether predictions take this argument of `fit` as well. Weights say nothing of a row's own target."""
        predict = getattr(part, "predict", None)
        return argument != "sample_weight" and callable(predict) and argument in inspect.signature(predict).parameters

    def methods_with(self, fitted: Estimator, arguments: Settings) -> Methods:
        """A model's ways to predict, with the values of some arguments from `predicts_with` filled in."""
        return {name: partial(getattr(fitted, name), **arguments) for name in PREDICTING if hasattr(fitted, name)}

    def n_stages(self, part: Estimator) -> Any:
        """A booster's rounds, if the same model with fewer rounds is the beginning of this one. Otherwise None."""
        return None

    def methods_at(self, fitted: Estimator, stage: int) -> Methods:
        """The ways to predict of a booster with `n_stages`, after only so many rounds."""
        return {}

    def chosen(self, fitted: Estimator) -> Settings:
        """The values that the model picked for itself by cross-validation."""
        return {}

    def fitted_parts(self, fitted: Estimator) -> dict[str, Estimator]:
        """The inner estimators that may have picked values too, each under the prefix for its values' names."""
        return {}

    def releases_gil(self, part: Estimator) -> bool:
        """Whether a long fit spends most of its time in code that lets other threads run."""
        return False

    def thread_safe(self, part: Estimator) -> bool:
        """Whether two fits in one process leave each other alone."""
        return True
