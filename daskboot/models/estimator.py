"""What daskboot asks of a model."""

from typing import Any, Protocol


class Estimator(Protocol):
    """Anything with scikit-learn's `fit` and `predict`, or a step of such a model.

    Its parameters and further methods depend on its class, so any attribute may be asked for.
    """

    def fit(self, X: Any, y: Any, /, *args: Any, **kwargs: Any) -> object: ...

    def __getattr__(self, name: str) -> Any: ...


Settings = dict[str, Any]  # values of parameters, under their names in `set_params`
