"""The Python call that repeats a run, from its plan. What a plan does not hold, such as the data, is a variable."""

from collections.abc import Mapping
from typing import Any

from daskboot.models.description import literal
from daskboot.plan import Plan

_VERBS = {"single": "bias_variance", "diagnosis": "diagnose"}
_SCHEMES = {"bootstrap": "Bootstrap", "blocks": "BlockBootstrap", "forecast": "Forecast"}
_BOOTSTRAP_DEFAULTS = {"max_samples": None, "replace": True, "stratify": False}
# The keywords that change the answer and have no field of the plan, each with the variable that can stand for it.
_VARIABLES = {
    **{name: name for name in ("features", "drop", "filters", "csv", "groups", "params", "scoring", "engine")},
    "sample_weight": "weights",
}
_NEVER_SPELT_OUT = ("groups", "sample_weight", "params")  # unless as a column's name: they hold data, or secrets


def keywords_as_code(given: Mapping[str, object]) -> dict[str, str]:
    """For `Plan.keywords`, from the keywords of a call."""
    codes = {}
    for name, variable in _VARIABLES.items():
        value = given.get(name)
        if value is not None:
            is_plain = isinstance(value, str) or (
                name not in _NEVER_SPELT_OUT and isinstance(value, list | tuple | dict)
            )
            codes[name] = (is_plain and literal(value)) or variable
    return codes


def python_call(plan: Plan, loss: str) -> str:
    keywords = _of_verb(plan) | {"loss": repr(loss)}
    if not plan.tol_is_default:
        keywords["n_resamples"] = str(plan.cap)
        keywords |= {"tol": repr(plan.tol)} if plan.tol else {}
    if plan.keeps_predictions:
        keywords["return_predictions"] = "folder" if plan.predictions_folder else "True"
    if resampling := _resampling(plan):
        keywords["resampling"] = resampling
    if n_test_rows := plan.data.n_test_rows:
        keywords["test"] = str(n_test_rows) if plan.data.tests_last_rows else "(X_test, y_test)"
    keywords |= plan.keywords | {"random_state": str(plan.random_state)}
    arguments = [_models(plan), "X, y", *(f"{name}={code}" for name, code in keywords.items())]
    lines = "".join(f"    {argument},\n" for argument in arguments)
    return f"daskboot.{_VERBS.get(plan.kind, plan.kind)}(\n{lines})"


def _models(plan: Plan) -> str:
    # `make_pipeline` does not keep the names of steps, which a parameter or an argument for `fit` may refer to.
    names_steps = any("__" in name for name in (plan.parameter, *plan.data.params))
    codes = [None if names_steps else model.code for model in plan.models]
    if plan.kind != "compare":
        return codes[0] or "model"
    numbered = enumerate(zip(_names(plan), codes, strict=True), 1)
    entries = "".join(f"        {name!r}: {code or f'model_{number}'},\n" for number, (name, code) in numbered)
    return f"{{\n{entries}    }}"


def _of_verb(plan: Plan) -> dict[str, str]:
    names = _names(plan)
    if plan.kind == "learning_curve":
        return {"train_sizes": repr(names)}
    if plan.kind != "sweep":
        return {}
    are_values = all(model.name_is_value for model in plan.models)
    if not plan.grid:
        return {"param_name": repr(plan.parameter), "param_range": repr(names) if are_values else "values"}
    axes = zip(*names, strict=True)
    grid = {
        name: list({repr(value): value for value in axis}.values()) for name, axis in zip(plan.grid, axes, strict=True)
    }
    return {"param_grid": repr(grid) if are_values else "grid"}


def _resampling(plan: Plan) -> str | None:
    settings = dict(plan.models[0].resampling)
    if (scheme := settings.pop("scheme")) not in _SCHEMES:
        return "resamples"
    settings.pop("sha256", None)
    if plan.kind == "learning_curve":
        del settings["max_samples"]
    if settings.pop("strata_sha256", None) and settings["stratify"] is True:  # The strata were given as an array.
        return "resampling"
    changed = [f"{name}={value!r}" for name, value in settings.items() if value is not _BOOTSTRAP_DEFAULTS.get(name)]
    return f"daskboot.{_SCHEMES[scheme]}({', '.join(changed)})" if changed else None


def _names(plan: Plan) -> list[Any]:
    return [_with_tuples(model.name) for model in plan.models]


def _with_tuples(name: object) -> object:
    """JSON has only lists."""
    return tuple(map(_with_tuples, name)) if isinstance(name, list | tuple) else name
