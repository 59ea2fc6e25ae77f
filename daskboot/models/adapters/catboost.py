"""CatBoost: `get_params` shows only what was given, and as copies, so `clone` fails on any list.

By default it also takes all cores, prints a line for each tree, and writes a folder `catboost_info`.
"""

import inspect
from functools import cache
from typing import Any

from daskboot.data.types import Table
from daskboot.models.adapters.base import Adapter
from daskboot.models.classes import subclass
from daskboot.models.estimator import Estimator

_SEEDS = {"random_seed", "random_state"}
_LOG = {"verbose", "verbose_eval", "silent", "logging_level"}


class CatBoost(Adapter):
    def unlisted_parameters(self, part: Estimator) -> list[str]:
        return list(inspect.signature(type(part)).parameters)

    def clonable(self, part: Estimator) -> Estimator:
        return _unfitted(part)

    def prepare(self, part: Estimator) -> None:
        given = self.parameters(part).keys()
        part.__class__ = _well_behaved(part.__class__)
        part.set_params(thread_count=1)
        if not _LOG & given:
            part.set_params(logging_level="Silent")
        if "allow_writing_files" not in given:
            part.set_params(allow_writing_files=False)

    def unset_seed(self, part: Estimator) -> str | None:
        return None if _SEEDS & self.parameters(part).keys() else "random_seed"


def _unfitted(model: Any) -> Any:
    return _well_behaved(model.__class__)().set_params(**model.get_params())


@cache
def _well_behaved(booster: Any) -> Any:
    """A class that can be cloned, and that predicts on one thread: that is an argument, not a parameter."""
    if hasattr(booster, "__sklearn_clone__"):
        return booster

    def on_one_thread(method: Any) -> Any:
        def call(self: Any, X: Table, *args: Any, **kwargs: Any) -> Any:
            return method(self, X, *args, **{"thread_count": 1, **kwargs})

        call.__name__ = method.__name__  # scikit-learn's scorers go by it.
        return call

    names = [name for name in ("predict", "predict_proba") if hasattr(booster, name)]
    methods = {name: on_one_thread(getattr(booster, name)) for name in names}
    return subclass(booster, __sklearn_clone__=_unfitted, **methods)
