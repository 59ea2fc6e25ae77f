"""scikit-learn's scorers, made to work on predictions alone wherever they can, since an engine keeps no model."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from daskboot.errors import InputError, suggest
from daskboot.models.confine import capture_warnings
from daskboot.problem import TargetForm
from daskboot.stats.losses import Output
from daskboot.stats.scores import SCORES, Score

Call = Callable[..., float]  # of an estimator, X and y, as scikit-learn's `scoring` takes it
Scoring = str | Call | list[str] | tuple[str, ...] | set[str] | Mapping[str, str | Call]

_RANKING = ("roc_auc", "average_precision")  # For two classes, these see nothing but the order of the rows.
_PROBE_ROWS = 24


@dataclass(frozen=True)
class Scorer:
    name: str
    call: Call
    # What `call` reads. "ranking" is a model's decision function, or without one its probabilities.
    reads: Output | Literal["ranking", "model"]
    labels: np.ndarray | None = None  # the names under which `call` is shown the classes
    fast: Score | None = None  # which gives the same as `call`, without its checks of the input
    target_form: TargetForm = field(default_factory=TargetForm)  # in which `call` is shown y

    def of_predictions(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None, index: pd.Index | None = None
    ) -> float:
        """`y` and `predictions` are as a loss takes them, and `index` has the labels of y's rows."""
        if self.fast is not None:
            with np.errstate(invalid="ignore", divide="ignore"):
                score = self.fast.of(y, predictions, np.ones(len(y)) if weights is None else weights)
            if np.isfinite(score):  # Where a formula divides by zero, scikit-learn may have a rule.
                return score
        X = None if self.reads == "model" else predictions  # One that reads the features must fail.
        if self.labels is None:
            return self.of_model(_Regressor(_flat(predictions)), X, _flat(y), weights, index)
        return self.of_model(_Classifier(predictions, self.labels), X, self.labels[y], weights, index)

    def of_held_out(
        self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None, index: pd.Index | None
    ) -> float:
        """From a diagnosis's predictions, which for classes are probabilities. The label is the likeliest class."""
        if self.reads == "label":
            predictions = predictions.argmax(axis=1, keepdims=True).astype(float)
        return self.of_predictions(y, predictions, weights, index)

    def of_model(
        self, model: object, X: object, y: np.ndarray, weights: np.ndarray | None, index: pd.Index | None
    ) -> float:
        weighting = {} if weights is None else {"sample_weight": weights}
        with capture_warnings():  # Warnings would come from every resample, and from the made-up predictions.
            return float(self.call(model, X, self.target_form.labelled(y, index), **weighting))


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
        are_labels = self.answers.shape[1] == 1
        return self.classes_[self.answers[:, 0].astype(int) if are_labels else self.answers.argmax(axis=1)]

    def predict_proba(self, X: object) -> np.ndarray:
        return self.answers


@dataclass(frozen=True)
class Target:
    """The target that scorers must suit."""

    classes: np.ndarray | None
    n_outputs: int
    weighted: bool
    form: TargetForm
    first_labels: Callable[[int], pd.Index]  # reads those of its first rows, up to some number


def scorers_for(scoring: Scoring, target: Target) -> tuple[Scorer, ...]:
    """Each is tried on made-up predictions, so that one which does not suit the target is refused before any fit."""
    return tuple(_scorer(name, given, target) for name, given in _named(scoring).items())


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


def _scorer(name: str, given: str | Call, target: Target) -> Scorer:
    classes = target.classes
    if isinstance(given, str) and given not in get_scorer_names():
        raise InputError(f"There is no scorer {given!r}. {suggest(given, get_scorer_names())}")
    call = get_scorer(given)
    _require_signature(name, call, target.weighted)
    known_as = given if isinstance(given, str) else ""
    form = TargetForm() if known_as else target.form  # scikit-learn's own want no labels.
    scorer = Scorer(name, call, _reads(call, known_as, classes), classes, target_form=form)
    if scorer.reads == "model":
        return scorer
    if classes is None and scorer.reads != "value":
        raise InputError(f"The scorer {name!r} is for classifiers, and this is a regression.")
    fast = SCORES.get(known_as)
    probe = _probe(scorer, target, target.weighted or fast is not None)  # With weights, no two agree by chance.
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


Probe = tuple[np.ndarray, np.ndarray, np.ndarray | None, pd.Index]  # y, predictions, weights and labels


def _probe(scorer: Scorer, target: Target, weighted: bool) -> Probe:
    rng = np.random.default_rng(0)
    if scorer.labels is None:
        y, predictions = 1 + rng.random((2, _PROBE_ROWS, target.n_outputs))
    else:
        n_classes = len(scorer.labels)
        y = np.arange(_PROBE_ROWS + n_classes) % n_classes
        predictions = rng.dirichlet(np.ones(n_classes), len(y))
        if scorer.reads == "label":
            predictions = predictions.argmax(axis=1, keepdims=True).astype(float)
    index = target.first_labels(len(y)) if scorer.target_form.names else pd.RangeIndex(len(y))
    index = index[np.arange(len(y)) % len(index)]
    return y, predictions, 1 + rng.random(len(y)) if weighted else None, index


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
