"""Looking into a user's model, and making the fresh copies that get fitted."""

from typing import Any

from sklearn.base import clone


def parameters(model: Any) -> dict[str, Any]:
    """All parameters, nested ones too. A class that is not built on scikit-learn's may have none."""
    return model.get_params() if hasattr(model, "get_params") else {}


def parts(model: Any) -> dict[str, Any]:
    """The model and the estimators inside it, each under the prefix of its parameters."""
    inner = {f"{name}__": value for name, value in parameters(model).items() if hasattr(value, "fit")}
    return {"": model, **inner}


def library(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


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


def unset_seeds(model: Any) -> list[str]:
    """The `random_state` parameters left at None, the last step's first: the k-th gets the seed plus k."""
    names = [name for name, value in parameters(model).items() if value is None]
    return [name for name in reversed(names) if name.rpartition("__")[2] == "random_state"]


def copy_with(model: Any, settings: dict[str, Any]) -> Any:
    copy = clone(model, safe=False)
    if settings:
        copy.set_params(**settings)
    return copy
