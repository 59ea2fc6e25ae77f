"""scikit-learn's scorers, made to work on predictions alone wherever they can, since an engine keeps no model."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer, get_scorer_names

from daskboot.errors import InputError, suggest
from daskboot.models.confine import capture_warnings
from daskboot.stats.losses import Output
from daskboot.stats.scores import SCORES, SCORES_OF_SECOND_CLASS, Score

Call = Callable[..., float]  # of an estimator, X and y, as scikit-learn's `scoring` takes it
Scoring = str | Call | list[str] | tuple[str, ...] | set[str] | Mapping[str, str | Call]

_RANKING = ("roc_auc", "average_precision")  # For two classes, these see nothing but the order of the rows.
_PROBE_ROWS = 24


@dataclass(frozen=True)
class Scorer:
    name: str
    call: Call
    # What it reads. "ranking" is a model's decision function, or without one its probabilities.
    reads: Output | Literal["ranking", "model"]
    labels: np.ndarray | None = None  # the names under which `call` is shown the classes
    fast: Score | None = None  # which gives the same as `call`, without its checks of the input

    def of_predictions(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None) -> float:
        """`y` and `predictions` are as a loss takes them. NaN if the score is not defined."""
        if self.fast is not None:
            with np.errstate(invalid="ignore", divide="ignore"):
                return self.fast.of(y, predictions, np.ones(len(y)) if weights is None else weights)
        if self.labels is None:
            return self.of_model(_Regressor(_flat(predictions)), predictions, _flat(y), weights)
        return self.of_model(_Classifier(predictions, self.labels), predictions, self.labels[y], weights)

    def of_model(self, model: object, X: object, y: np.ndarray, weights: np.ndarray | None) -> float:
        """NaN if scikit-learn warns that the score is not defined, whatever number it makes up."""
        with capture_warnings() as captured:
            score = self.call(model, X, y) if weights is None else self.call(model, X, y, sample_weight=weights)
        if any(issubclass(each.category, UndefinedMetricWarning) for each in captured):
            return np.nan
        return float(score)


class _Regressor(RegressorMixin, BaseEstimator):
    """Stands in for a fitted model, with its answers ready."""

    def __init__(self, answers: np.ndarray) -> None:
        self.answers = answers

    def predict(self, X: object) -> np.ndarray:
        return self.answers


class _Classifier(ClassifierMixin, BaseEstimator):
    """The same, with either the labels' positions or probabilities."""

    def __init__(self, answers: np.ndarray, classes_: np.ndarray) -> None:
        self.answers = answers
        self.classes_ = classes_

    def predict(self, X: object) -> np.ndarray:
        return self.classes_[self.answers[:, 0].astype(int)]

    def predict_proba(self, X: object) -> np.ndarray:
        return self.answers


def scorers_for(scoring: Scoring, classes: np.ndarray | None, n_outputs: int, weighted: bool) -> tuple[Scorer, ...]:
    """Each is tried on made-up predictions, so that one which does not suit the target is refused before any fit."""
    return tuple(_scorer(name, given, classes, n_outputs, weighted) for name, given in _named(scoring).items())


def _named(scoring: Scoring) -> dict[str, str | Call]:
    if isinstance(scoring, str):
        return {scoring: scoring}
    if callable(scoring):
        return {"score": scoring}
    named: Mapping[str, str | Call] = {}
    if isinstance(scoring, Mapping):
        named = scoring
    elif isinstance(scoring, list | tuple | set) and all(isinstance(name, str) for name in scoring):
        named = {name: name for name in (sorted(scoring) if isinstance(scoring, set) else scoring)}
    if not named or not all(
        isinstance(name, str) and (isinstance(each, str) or callable(each)) for name, each in named.items()
    ):
        raise InputError("scoring must be a scorer or its name, a list of names, or a dict of scorers under names.")
    return dict(named)


def _scorer(name: str, given: str | Call, classes: np.ndarray | None, n_outputs: int, weighted: bool) -> Scorer:
    if isinstance(given, str) and given not in get_scorer_names():
        raise InputError(f"There is no scorer {given!r}. {suggest(given, get_scorer_names())}")
    call = get_scorer(given)
    _require_signature(name, call, weighted)
    known_as = given if isinstance(given, str) else ""
    scorer = Scorer(name, call, _reads(call, known_as, classes), classes)
    if scorer.reads == "model":
        return scorer
    if classes is None and scorer.reads != "value":
        raise InputError(f"The scorer {name!r} is for classifiers, and this is a regression.")
    fast = (SCORES | SCORES_OF_SECOND_CLASS).get(known_as)
    probe = _probe(scorer, n_outputs, weighted or fast is not None)  # With weights, no two scores agree by chance.
    if known_as and classes is not None and len(classes) == 2 and 1 not in classes.tolist():
        scorer = _with_positive_class(scorer, probe)
    try:
        expected = scorer.of_predictions(*probe)
    except (ValueError, TypeError) as error:
        raise InputError(f"The scorer {name!r} does not suit this target: {error}") from error
    return scorer if fast is None else _made_fast(scorer, fast, probe, expected)


def _require_signature(name: str, call: Call, weighted: bool) -> None:
    try:
        inspect.signature(call).bind("estimator", "X", "y", **({"sample_weight": None} if weighted else {}))
    except TypeError:
        raise InputError(
            f"The scorer {name!r} must take (estimator, X, y{', sample_weight' if weighted else ''}). "
            "A metric of y and predictions needs sklearn.metrics.make_scorer around it."
        ) from None


def _reads(call: Call, known_as: str, classes: np.ndarray | None) -> Output | Literal["ranking", "model"]:
    """Should scikit-learn stop keeping this private attribute, scorers only get slower."""
    method = getattr(call, "_response_method", None)
    if method == "predict":
        return "value" if classes is None else "label"
    if method == "predict_proba":
        return "probability"
    if known_as in _RANKING and (classes is None or len(classes) == 2 or known_as == "roc_auc"):
        return "ranking"
    return "model"


Probe = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # y, predictions and weights


def _probe(scorer: Scorer, n_outputs: int, weighted: bool) -> Probe:
    rng = np.random.default_rng(0)
    if scorer.labels is None:
        y, predictions = 1 + rng.random((2, _PROBE_ROWS, n_outputs))
    else:
        n_classes = len(scorer.labels)
        y = np.arange(_PROBE_ROWS + n_classes) % n_classes
        predictions = rng.dirichlet(np.ones(n_classes), len(y))
        if scorer.reads == "label":
            predictions = predictions.argmax(axis=1, keepdims=True).astype(float)
    return y, predictions, 1 + rng.random(len(y)) if weighted else None


def _with_positive_class(scorer: Scorer, probe: Probe) -> Scorer:
    """A scorer such as "f1" looks for the label 1. Where there is none, the second class takes its place."""
    try:
        scorer.of_predictions(*probe)
    except (ValueError, TypeError):
        return replace(scorer, labels=np.arange(2))
    return scorer


def _made_fast(scorer: Scorer, fast: Score, probe: Probe, expected: float) -> Scorer:
    """Only where the fast score gives what scikit-learn's does, for these classes."""
    n_classes = 0 if scorer.labels is None else len(scorer.labels)
    if (fast.output == "value") != (n_classes == 0) or (fast.two_classes and n_classes != 2):
        return scorer
    candidate = replace(scorer, fast=fast)
    return candidate if np.isclose(candidate.of_predictions(*probe), expected, rtol=1e-12, atol=0) else scorer


def _flat(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else values
