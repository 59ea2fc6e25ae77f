"""Looking into a user's model, and making the fresh copies that get fitted."""

import inspect
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags


def parameters(model: Any) -> dict[str, Any]:
    """All parameters, nested ones too. A class that is not built on scikit-learn's may have none."""
    return model.get_params() if hasattr(model, "get_params") else {}


def parts(model: Any) -> dict[str, Any]:
    """The model and the estimators inside it, each under the prefix of its parameters."""
    inner = {f"{name}__": value for name, value in parameters(model).items() if hasattr(value, "fit")}
    return {"": model, **inner}


def served_step(model: Any) -> Any:
    """What a fast engine would stand in for: the last step of a plain Pipeline, or else the model itself."""
    return model.steps[-1][1] if type(model) is Pipeline else model


def library(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def kind(model: Any) -> str | None:
    """Such as "classifier" or "regressor", if the model shows what it is."""
    try:
        declared = get_tags(model).estimator_type
    except AttributeError:  # It is not built on scikit-learn's classes.
        declared = None
    declared = declared or getattr(model, "_estimator_type", None)
    return declared or ("classifier" if hasattr(model, "predict_proba") else None)


def describe(model: Any) -> str:
    """One line with the class and the parameters that differ from their defaults."""
    if isinstance(model, Pipeline):
        return " → ".join(describe(step) for _, step in model.steps if hasattr(step, "fit"))
    name = type(model).__name__
    if not hasattr(model, "get_params"):
        return name
    defaults, changed = _defaults(model.__class__), []
    for key, value in model.get_params(deep=False).items():
        if value is not defaults.get(key) and _brief(value) != _brief(defaults.get(key)):
            changed.append(f"{key}={_brief(value)}")
    return f"{name}({', '.join(changed)})"


@cache
def _defaults(cls: Any) -> dict[str, Any]:
    """scikit-learn's own `repr` looks these up anew each time, and takes as long as a small job."""
    inits = (inspect.signature(base.__init__).parameters.values() for base in reversed(cls.__mro__))
    return {each.name: each.default for parameters in inits for each in parameters}


def _brief(value: Any) -> str:
    if hasattr(value, "get_params") and not isinstance(value, type):
        return describe(value)
    text = " ".join(getattr(value, "__name__", repr(value)).split())
    return text if len(text) <= 60 else "..."


def n_dummies(model: Any) -> int:
    """How many dense columns a pipeline's one-hot encoders make, as far as they list their categories."""
    inside = parts(model).values() if isinstance(model, Pipeline) else ()
    encoders = (part for part in inside if type(part).__name__ == "OneHotEncoder" and not part.sparse_output)
    return sum(sum(map(len, each.categories)) for each in encoders if not isinstance(each.categories, str))


def single_threaded(model: Any) -> Any:
    """A copy that starts no threads or processes of its own: the replicates already fill the cores."""
    settings = {
        prefix + name: 1
        for prefix, part in parts(model).items()
        for name, value in parameters(part).items()
        if name in ("n_jobs", "nthread", "num_threads", "thread_count")
        and (value is not None or (name == "n_jobs" and library(part) in ("xgboost", "lightgbm")))
    }
    return copy_with(model, settings)


def quiet(model: Any) -> Any:
    """A copy in which LightGBM keeps its log to itself, unless that was asked for. It prints lines for each tree."""
    settings = {
        f"{prefix}verbose": -1
        for prefix, part in parts(model).items()
        if library(part) == "lightgbm" and not {"verbose", "verbosity"} & parameters(part).keys()
    }
    return copy_with(model, settings) if settings else model


def reading_text_columns(model: Any) -> Any:
    """A copy whose text vectorizers take a table of one column. By themselves they would read its name."""
    settings = {
        f"{prefix}steps": [("column as texts", FunctionTransformer(_texts)), *part.steps]
        for prefix, part in parts(model).items()
        if isinstance(part, Pipeline) and hasattr(part.steps[0][1], "build_analyzer")
    }
    return copy_with(model, settings) if settings else model


def _texts(X: Any) -> Any:
    if getattr(X, "ndim", 1) == 1:
        return X
    if X.shape[1] > 1:
        raise ValueError(
            f"a text vectorizer reads one column, and there are {X.shape[1]}. Name it in features (--features), "
            "or use make_column_transformer((TfidfVectorizer(), 'column'), ...)."
        )
    return np.asarray(X)[:, 0]


def unset_seeds(model: Any) -> list[str]:
    """The `random_state` parameters left at None, the last step's first: the k-th gets the seed plus k."""
    names = [name for name, value in parameters(model).items() if value is None]
    return [name for name in reversed(names) if name.rpartition("__")[2] == "random_state"]


def copy_with(model: Any, settings: dict[str, Any]) -> Any:
    copy = clone(model, safe=False)
    if settings:
        copy.set_params(**settings)
    return copy
