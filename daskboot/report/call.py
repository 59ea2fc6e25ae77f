"""The Python call that repeats a run, from what the run recorded."""

import ast

from daskboot.report.words import Figures, best_of, models_of

_VERBS = {"single": "bias_variance"}
_SCHEMES = {"bootstrap": "Bootstrap", "blocks": "BlockBootstrap"}
_BOOTSTRAP_DEFAULTS = {"max_samples": None, "replace": True, "stratify": False}


def python_call(run: Figures) -> str:
    """What a result does not record, such as the data, stands as a variable."""
    data, names = run["data"], [model.get("name") for model in models_of(run)]
    values = repr([_with_tuples(name) for name in names])
    along_one = run["kind"] == "sweep" and not run.get("grid")
    keywords = {
        "param_grid": run.get("grid") and _grid(run),
        "param_name": along_one and repr(run["parameter"]),
        "param_range": along_one and (values if _are_values(run) else "values"),
        "train_sizes": run["kind"] == "learning_curve" and values,
        "loss": repr(run["loss"]),
        "n_resamples": str(run["n_resamples_asked"]),
        "tol": run["tol"] and repr(run["tol"]),
        "resampling": _resampling(run),
        "groups": data["grouped"] and "groups",
        "sample_weight": data["weighted"] and "weights",
        "params": data["params"] and "params",
        "test": data["n_test_rows"] and (str(data["n_test_rows"]) if data["tests_last_rows"] else "(X_test, y_test)"),
        "random_state": str(run["random_state"]),
    }
    arguments = [_models(run), "X, y", *(f"{name}={code}" for name, code in keywords.items() if code)]
    verb = "diagnose" if "diagnosis" in run else _VERBS.get(run["kind"], run["kind"])
    lines = "".join(f"    {argument},\n" for argument in arguments)
    return f"daskboot.{verb}(\n{lines})"


def _grid(run: Figures) -> str:
    """Only numbers and None are surely values. A text may be the record of an object."""
    axes = zip(*(model["name"] for model in run["table"]), strict=True)
    grid = {name: list(dict.fromkeys(map(_with_tuples, axis))) for name, axis in zip(run["grid"], axes, strict=True)}
    return "grid" if any(isinstance(value, str) for axis in grid.values() for value in axis) else repr(grid)


def _models(run: Figures) -> str:
    if run["kind"] == "compare":
        entries = (
            f"        {_with_tuples(model['name'])!r}: {_model(model, f'model_{at}')},\n"
            for at, model in enumerate(run["table"], 1)
        )
        return f"{{\n{''.join(entries)}    }}"
    names_a_step = run["kind"] == "sweep" and "__" in run["parameter"]  # and steps' names are not recorded
    return "model" if names_a_step else _model(best_of(run), "model")


def _model(figures: Figures, variable: str) -> str:
    steps = figures["model"].split(" → ")
    if not all(step.endswith(")") and _is_code(step) for step in steps):
        return variable
    return f"make_pipeline({', '.join(steps)})" if len(steps) > 1 else steps[0]


def _resampling(run: Figures) -> str | None:
    settings = dict(models_of(run)[0]["resampling"])
    if (scheme := settings.pop("scheme")) not in _SCHEMES:
        return "resamples"
    if settings.pop("strata_sha256", None) and settings["stratify"] is True:  # They were given as an array.
        return "resampling"
    if run["kind"] == "learning_curve":
        del settings["max_samples"]
    changed = [f"{name}={value!r}" for name, value in settings.items() if value is not _BOOTSTRAP_DEFAULTS.get(name)]
    return f"daskboot.{_SCHEMES[scheme]}({', '.join(changed)})" if changed else None


def _are_values(run: Figures) -> bool:
    """Whether a sweep's names are its values. An object, such as a function, is recorded as a text."""
    texts = [(model["name"], model["model"]) for model in run["table"] if isinstance(model["name"], str)]
    return all(name.isidentifier() and f"={name}" not in description for name, description in texts)


def _is_code(text: str) -> bool:
    """Whether the text is a whole expression. Descriptions leave long parameters out."""
    try:
        nodes = ast.walk(ast.parse(text, mode="eval"))
    except SyntaxError:
        return False
    return not any(isinstance(node, ast.Constant) and node.value is ... for node in nodes)


def _with_tuples(name: object) -> object:
    return tuple(map(_with_tuples, name)) if isinstance(name, list) else name
