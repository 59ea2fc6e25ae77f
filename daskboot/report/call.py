"""The Python call that repeats a run, from its plan. What a plan does not hold, such as the data, is a variable."""

from typing import Any

from sklearn.metrics import get_scorer_names

from daskboot.plan import Plan

_VERBS = {"single": "bias_variance", "diagnosis": "diagnose"}
_SCHEMES = {"bootstrap": "Bootstrap", "blocks": "BlockBootstrap"}
_BOOTSTRAP_DEFAULTS = {"max_samples": None, "replace": True, "stratify": False}


def python_call(plan: Plan, loss: str) -> str:
    keywords = _of_verb(plan) | {"loss": repr(loss), "n_resamples": str(plan.cap)}
    if plan.tol:
        keywords["tol"] = repr(plan.tol)
    if plan.scoring:
        keywords["scoring"] = repr(list(plan.scoring)) if set(plan.scoring) <= set(get_scorer_names()) else "scoring"
    if plan.keeps_predictions:
        keywords["return_predictions"] = "folder" if plan.predictions_folder else "True"
    if resampling := _resampling(plan):
        keywords["resampling"] = resampling
    keywords |= _of_data(plan) | {"random_state": str(plan.random_state)}
    arguments = [_models(plan), "X, y", *(f"{name}={code}" for name, code in keywords.items())]
    lines = "".join(f"    {argument},\n" for argument in arguments)
    return f"daskboot.{_VERBS.get(plan.kind, plan.kind)}(\n{lines})"


def _models(plan: Plan) -> str:
    if plan.kind == "compare":
        codes = [model.code or f"model_{number}" for number, model in enumerate(plan.models, 1)]
        entries = "".join(f"        {name!r}: {code},\n" for name, code in zip(_names(plan), codes, strict=True))
        return f"{{\n{entries}    }}"
    if plan.kind == "sweep" and "__" in plan.parameter:  # It names a step, and the code does not keep steps' names.
        return "model"
    return plan.models[0].code or "model"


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


def _of_data(plan: Plan) -> dict[str, str]:
    data = plan.data
    keywords = {}
    if data.grouped:
        keywords["groups"] = "groups"
    if data.weighted:
        keywords["sample_weight"] = "weights"
    if data.params:
        keywords["params"] = "params"
    if data.n_test_rows:
        keywords["test"] = str(data.n_test_rows) if data.tests_last_rows else "(X_test, y_test)"
    return keywords


def _resampling(plan: Plan) -> str | None:
    settings = dict(plan.models[0].resampling)
    if (scheme := settings.pop("scheme")) not in _SCHEMES:
        return "resamples"
    if plan.kind == "learning_curve":
        del settings["max_samples"]
    if settings.pop("strata_sha256", None) and settings["stratify"] is True:  # They were given as an array.
        return "resampling"
    changed = [f"{name}={value!r}" for name, value in settings.items() if value is not _BOOTSTRAP_DEFAULTS.get(name)]
    return f"daskboot.{_SCHEMES[scheme]}({', '.join(changed)})" if changed else None


def _names(plan: Plan) -> list[Any]:
    return [_with_tuples(model.name) for model in plan.models]


def _with_tuples(name: object) -> object:
    """JSON has only lists."""
    return tuple(map(_with_tuples, name)) if isinstance(name, list | tuple) else name
