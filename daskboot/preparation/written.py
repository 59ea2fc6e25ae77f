"""A model that is written out: as an expression, or as file.py:name."""

from sklearn.base import is_classifier, is_regressor

from daskboot.errors import InputError
from daskboot.models.estimator import Estimator
from daskboot.preparation.expression import find_estimator, parse_model
from daskboot.preparation.short_names import SHORT_NAMES, Task
from daskboot.preparation.user_file import MODEL_FILE, load_model


def written_model(text: str, task: Task | None = None) -> Estimator:
    if file := MODEL_FILE.fullmatch(text):
        return _checked(load_model(file[1], file[2] or "model"), text, task)
    if text.isidentifier():
        find_estimator(text, also=SHORT_NAMES)  # A misspelt short name is to be suggested too.
    return _checked(parse_model(text), text, task)


def _checked(model: object, text: str, task: Task | None) -> Estimator:
    try:
        usable = hasattr(model, "fit") and hasattr(model, "predict")
    except (IndexError, TypeError, ValueError, KeyError):  # a Pipeline whose steps are no list of pairs
        usable = False
    if not usable:
        raise InputError(f"{text[:80]} is no model: it must end in a regressor or a classifier.")
    is_other = is_classifier if task == "regression" else is_regressor
    if task and hasattr(model, "__sklearn_tags__") and is_other(model):
        raise InputError(f"{text[:80]} is not a model for {task}. Choose another, or leave the task out.")
    return model  # type: ignore[return-value]
