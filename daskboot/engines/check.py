"""A quick trial of an engine against the real model, in case scikit-learn has come to behave differently."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from daskboot.engines.base import Engine
from daskboot.engines.refit import Refit
from daskboot.errors import FitError, Unsupported
from daskboot.problem import Problem
from daskboot.stats.batch import Batch
from daskboot.stats.losses import Output

_passed: set[tuple[Any, ...]] = set()


def check(engine: type[Engine], model: Any, output: Output) -> None:
    """Raise `Unsupported` unless the engine matches the model on a small table without ties.

    The real fit also has scikit-learn vet the parameters. A pass holds for the life of the process.
    """
    key = (engine, type(model), repr(vars(model)), output)
    if key in _passed:
        return
    problem, batch = _trial(model, output)
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = Refit([model], problem).predict(batch)
        except FitError as error:
            raise Unsupported(f"The model failed a trial fit: {error.__cause__}") from error
        if engine.tolerance is not None:
            gap = np.abs(engine([model], problem).predict(batch) - expected)
            # A label may flip where two classes are all but tied.
            distance = np.quantile(gap, 0.9) if output == "label" else gap.max()
            if not distance <= engine.tolerance * np.abs(expected).max():
                raise Unsupported(f"The {engine.name} engine and this scikit-learn differ on a trial fit.")
    _passed.add(key)


def _trial(model: Any, output: Output) -> tuple[Problem, Batch]:
    """A table just large enough for the model's own demands, and one resample of it."""
    n_rows = max(150, 2 * _whole(model, "n_neighbors"), 2 * _whole(model, "max_samples"))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, max(3, _whole(model, "max_features"))))
    y = np.exp(0.3 * (X[:, 0] - X[:, 1] + rng.normal(size=n_rows)))
    if get_tags(model).input_tags.allow_nan:
        X[::4, 0] = np.nan
    counts = np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows).astype(np.int32)
    batch = Batch.of(np.array([0]), np.array([0]), counts[None])
    if output == "value":
        return Problem(X, y), batch
    weighted = getattr(model, "class_weight", None)
    classes = np.array(sorted(weighted)) if isinstance(weighted, dict) and len(weighted) > 1 else np.arange(3)
    return Problem(X, (y.argsort().argsort() * len(classes) // n_rows).astype(np.int32), output, classes), batch


def _whole(model: Any, parameter: str) -> int:
    value = getattr(model, parameter, 0)
    return int(value) if isinstance(value, int | np.integer) else 0
