"""CatBoost: `get_params` shows only what was given, and as copies, so `clone` fails on any list.

By default it also takes all cores, prints a line for each tree, and writes a folder `catboost_info`.
"""

import inspect
import re
from functools import partial
from typing import Any

from daskboot.data.types import Table
from daskboot.models.adapters.base import PREDICTING, Adapter, Methods, pinball
from daskboot.models.adapters.knobs import DEPTHS, Knob, Knobs, choice
from daskboot.models.classes import once_for_each_class, subclass
from daskboot.models.estimator import Estimator, Settings

CODED_BY_TARGET = ("cat_features", "text_features", "embedding_features")  # the parameters that name such columns
_SEEDS = {"random_seed", "random_state"}
_LOG = {"verbose", "verbose_eval", "silent", "logging_level"}
# Unless it is given a rate, CatBoost picks one to suit the rounds and the rows. A penalty would turn that off.
_KNOBS = Knobs(
    Knob("depth", DEPTHS, 6, aliases=("max_depth",)),
    [choice("scale_pos_weight", 1, default=1), choice("auto_class_weights", "None", default="None")],
    Knob("iterations", (), 1000, aliases=("n_estimators", "num_boost_round", "num_trees")),
)


class CatBoost(Adapter):
    def unlisted_parameters(self, part: Estimator) -> list[str]:
        return list(inspect.signature(type(part)).parameters)

    def construct(self, cls: type, parameters: Settings) -> Estimator:
        return cls().set_params(**parameters)  # The class `CatBoost` takes a dict, and its subclasses keywords.

    def adapted_class(self, part: Estimator) -> type | None:
        return None if hasattr(part, "__sklearn_clone__") else _well_behaved(type(part))

    def prepare(self, part: Estimator) -> None:
        given = self.parameters(part).keys()
        part.set_params(thread_count=1)
        if not _LOG & given:
            part.set_params(logging_level="Silent")
        if "allow_writing_files" not in given:
            part.set_params(allow_writing_files=False)

    def unset_seed(self, part: Estimator) -> str | None:
        return None if _SEEDS & self.parameters(part).keys() else "random_seed"

    def quantile_loss(self, part: Estimator) -> str | None:
        given = self.parameters(part)
        objective = str(given.get("objective") or given.get("loss_function"))
        if objective.partition(":")[0] == "Quantile":
            alpha = re.search(r"alpha=([\d.]+)", objective)
            return pinball(float(alpha[1]) if alpha else 0.5)
        return "absolute_error" if objective == "MAE" else None

    def knobs(self, part: Estimator) -> Knobs | None:
        return _KNOBS

    def ranks(self, part: Estimator) -> bool:
        from catboost.core import CatBoostRanker, is_ranking_metric

        objectives = [self.parameters(part).get(name) for name in ("loss_function", "objective")]
        named = [objective for objective in objectives if isinstance(objective, str)]
        return isinstance(part, CatBoostRanker) or any(map(is_ranking_metric, named))

    def predicts_with(self, part: Estimator, argument: str) -> bool:
        return argument == "baseline"

    def methods_with(self, fitted: Estimator, arguments: Settings) -> Methods:
        """CatBoost takes the offset only as a part of its own kind of table."""
        from catboost import Pool

        def call(method: str, X: Table, **options: Any) -> Any:
            pool = Pool(
                X,
                cat_features=fitted.get_cat_feature_indices(),
                text_features=fitted.get_text_feature_indices(),
                embedding_features=fitted.get_embedding_feature_indices(),
                baseline=arguments["baseline"],
                thread_count=1,
            )
            return getattr(fitted, method)(pool, **options)

        return {name: partial(call, name) for name in PREDICTING if hasattr(fitted, name)}


@once_for_each_class
def _well_behaved(booster: Any) -> Any:
    """A class that can be cloned, and that predicts on one thread. Only an argument of `predict` sets its threads."""

    def unfitted(self: Any) -> Any:
        return type(self)().set_params(**self.get_params())

    def on_one_thread(method: Any) -> Any:
        def call(self: Any, X: Table, *args: Any, **kwargs: Any) -> Any:
            return method(self, X, *args, **{"thread_count": 1, **kwargs})

        call.__name__ = method.__name__  # scikit-learn's scorers go by it.
        return call

    names = [name for name in ("predict", "predict_proba") if hasattr(booster, name)]
    methods = {name: on_one_thread(getattr(booster, name)) for name in names}
    return subclass(booster, __sklearn_clone__=unfitted, **methods)
