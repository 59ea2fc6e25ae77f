"""From the MODEL of the command line to a model that fits the data."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from daskboot.data.dataset import Map, Source, Survey
from daskboot.errors import InputError, suggest
from daskboot.preparation.encoding import Needs, encode
from daskboot.preparation.expression import find_estimator, parse_model
from daskboot.preparation.profile import census_of
from daskboot.preparation.user_file import MODEL_FILE, load_model

TASKS = ("regression", "classification")
_NETWORK = "(hidden_layer_sizes=(32,), learning_rate_init=0.01, max_iter=500)"
_LOGISTIC = "LogisticRegression(max_iter=1000)"
# For each name, its regressor and its classifier.
SHORT_NAMES: dict[str, tuple[str | None, str]] = {
    "tree": ("DecisionTreeRegressor()", "DecisionTreeClassifier()"),
    "mlp": (f"MLPRegressor{_NETWORK}", f"MLPClassifier{_NETWORK}"),
    "linear": ("LinearRegression()", _LOGISTIC),
    "ridge": ("Ridge()", "RidgeClassifier()"),
    "logistic": (None, _LOGISTIC),
    "knn": ("KNeighborsRegressor()", "KNeighborsClassifier()"),
    "forest": ("RandomForestRegressor()", "RandomForestClassifier()"),
    "boosting": ("HistGradientBoostingRegressor()", "HistGradientBoostingClassifier()"),
}
MAX_NUMBERED_CLASSES = 10  # More distinct whole numbers than this are taken for a quantity.
_NETWORK_RANGE = (0.1, 30.0)  # A network does not reach targets of another magnitude in its few steps.


def build_model(text: str, source: Source, task: str | None = None, run: Map = map) -> tuple[Any, list[str]]:
    """The model for a short name, an expression or file.py:name, and lines that say what was added to it."""
    text = text.strip()
    if task not in (None, *TASKS):
        raise InputError(f"There is no task {task!r}. {suggest(task, TASKS)}")
    if file := MODEL_FILE.fullmatch(text):
        return _checked(load_model(file[1], file[2] or "model"), text, task), []
    if text in SHORT_NAMES:
        return _short(text, source, task, run)
    if text.isidentifier():
        find_estimator(text, also=tuple(SHORT_NAMES))
    model = _checked(parse_model(text), text, task)
    return (model, []) if _has_own_steps(model) else _prepared(model, source, run, scaled=False)


def _short(name: str, source: Source, task: str | None, run: Map) -> tuple[Any, list[str]]:
    regressor, classifier = SHORT_NAMES[name]
    survey = source.survey(labels=True, run=run)
    notes: list[str] = []
    if task is None and regressor is None:
        task = "classification" if _has_whole_labels(survey) else "regression"
    elif task is None:
        task, notes = _guess_task(survey)
    expression = regressor if task == "regression" else classifier
    if expression is None:
        raise InputError(f"{name} is a classifier, but the target is a quantity. Use linear or ridge.")
    if task == "regression" and not survey.numeric:
        raise InputError(f"Regression needs numbers, but the target {survey.targets[0]!r} is text.")
    model, added = _prepared(parse_model(expression), source, run, scaled=True)
    if (name, task) == ("mlp", "regression"):
        largest = census_of(source, run).largest_target
        if not _NETWORK_RANGE[0] <= largest <= _NETWORK_RANGE[1]:
            model.steps[-1] = (model.steps[-1][0], _with_scaled_target(model[-1]))
            added.append("target: standardized for the fit, and predictions scaled back")
    return model, [f"{name} is {expression}", *notes, *added]


def _guess_task(survey: Survey) -> tuple[str, list[str]]:
    """The task, and a note where the target could be read either way."""
    if not survey.numeric:
        return "classification", []
    if survey.labels is None or not _has_whole_labels(survey) or len(survey.targets) > 1:
        return "regression", []
    count = len(survey.labels)
    found = f"target: {count} distinct whole numbers, taken as"
    if count == 2 or 2 < count <= min(MAX_NUMBERED_CLASSES, survey.n_rows / 5):
        return "classification", [f"{found} classes (--task regression takes them as a quantity)"]
    note = f"{found} a quantity (--task classification takes them as classes)"
    return "regression", [note] if count <= 10 * MAX_NUMBERED_CLASSES else []


def _has_whole_labels(survey: Survey) -> bool:
    labels = survey.labels
    return not survey.numeric or (labels is not None and not np.any(labels.astype(float) % 1))


def _checked(model: Any, text: str, task: str | None) -> Any:
    try:
        usable = hasattr(model, "fit") and hasattr(model, "predict")
    except (IndexError, TypeError, ValueError, KeyError):  # a Pipeline whose steps are no list of pairs
        usable = False
    if not usable:
        raise InputError(f"{text[:80]} is no model: it must end in a regressor or a classifier.")
    is_other = is_classifier if task == "regression" else is_regressor
    if task and hasattr(model, "__sklearn_tags__") and is_other(model):
        raise InputError(f"{text[:80]} is not a model for {task}. Choose another, or leave the task out.")
    return model


def _has_own_steps(model: Any) -> bool:
    """Whether the user wrote a pipeline, on its own or inside a search or an ensemble."""
    if isinstance(model, list | tuple):
        return any(map(_has_own_steps, model))
    inner = vars(model).values() if hasattr(model, "fit") else ()
    return isinstance(model, Pipeline) or any(map(_has_own_steps, inner))


def _prepared(model: Any, source: Source, run: Map, scaled: bool) -> tuple[Any, list[str]]:
    source.survey(labels=False, run=run)
    X = source.read(0, 0).X
    if sparse.issparse(X) or X.ndim != 2:
        return model, []
    dtypes = pd.DataFrame(X).dtypes.to_dict()
    steps, notes = encode(dtypes, census_of(source, run).columns, Needs.of(model, scaled))
    return make_pipeline(*steps, model) if steps else model, notes


def _with_scaled_target(model: Any) -> Any:
    from sklearn.compose import TransformedTargetRegressor

    return TransformedTargetRegressor(model, transformer=StandardScaler())
