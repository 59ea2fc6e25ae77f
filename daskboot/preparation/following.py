"""Arguments of a bare estimator's `fit` that speak of the table's columns, and so must follow the added steps."""

from collections.abc import Collection
from typing import Any, Self

from sklearn.pipeline import Pipeline

from daskboot.data.types import Table

# In scikit-learn, XGBoost and LightGBM. A booster to go on from finds its columns by their places too.
_NAMING_COLUMNS = ("categorical_feature", "feature_name", "feature_weights", "init_model", "xgb_model")
_PAIRS = "eval_set"  # one (X, y), or a list of them
_TABLES = ("X_val", "eval_X")  # one table, or a tuple of them


def speak_of_columns(arguments: Collection[str]) -> bool:
    return not {*_NAMING_COLUMNS, _PAIRS, *_TABLES}.isdisjoint(arguments)


class FollowedPipeline(Pipeline):
    """A pipeline whose last step gets validation rows and the names of columns as the earlier steps make them."""

    def fit(self, X: Table, y: Any = None, **params: Any) -> Self:
        last_name, last = self.steps[-1]
        steps = Pipeline(self.steps[:-1])
        table = steps.fit_transform(X, y)
        new_names = dict(zip(getattr(X, "columns", ()), getattr(table, "columns", ()), strict=False))
        given = {name.removeprefix(f"{last_name}__"): value for name, value in params.items()}
        last.fit(table, y, **{name: _followed(name, value, steps, new_names) for name, value in given.items()})
        return self


def _followed(argument: str, value: Any, steps: Pipeline, new_names: dict[Any, Any]) -> Any:
    if value is None:
        return None
    if argument == _PAIRS:
        pairs = [value] if isinstance(value, tuple) and not isinstance(value[0], tuple) else value
        return [(steps.transform(X), y) for X, y in pairs]
    if argument in _TABLES:
        return tuple(map(steps.transform, value)) if isinstance(value, tuple) else steps.transform(value)
    if argument == "categorical_feature" and not isinstance(value, str):
        return [new_names.get(column, column) if isinstance(column, str) else column for column in value]
    return value
