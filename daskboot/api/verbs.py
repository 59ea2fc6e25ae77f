"""The functions that users call."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from daskboot.api.options import Options, takes_options
from daskboot.api.preparing import StudyOf, prepared_study
from daskboot.api.running import open_data, run
from daskboot.api.study import Study
from daskboot.errors import InputError
from daskboot.execution.backend import open_backend
from daskboot.results import Comparison, Decomposition, Diagnosis, result_of


@takes_options
def bias_variance(model: Any, X: Any, y: Any, **options: Any) -> Decomposition:
    """Split a model's error into Bias² and Variance.

    A fresh copy of the model is fitted on each of many resamples, and predicts the rows that its resample
    lacks. Variance is how much a row's predictions differ from each other. Bias² is how far their mean is from
    the observed y, so it includes the noise in y.

    Parameters
    ----------
    model : estimator, function or str
        Anything with scikit-learn's `fit` and `predict`. It is copied, never changed. A function that builds such
        a model is called for each fit. A text is as on the command line: "tree", "forest", "boosting", "linear",
        "ridge", "logistic", "knn", "mlp", or an expression. A short name, and a bare estimator of scikit-learn,
        XGBoost or LightGBM, gets the steps that text, dates and missing values need, and the result lists them.
    X : array, sparse matrix, table, or the path, glob or URL of Parquet or CSV data
    y : array, or the name of the target column (several names for several outputs)

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> result = bias_variance(Ridge(), *load_diabetes(return_X_y=True))
    >>> result.bias_squared > 10 * result.variance
    True
    """
    return _answer({"model": model}, _of_one(Study.single), X, y, options)


@takes_options
def diagnose(model: Any, X: Any, y: Any, **options: Any) -> Diagnosis:
    """Tell why the model fitted on all rows errs, and measure what would help.

    Its error is split into noise (at most), Bias² (at least) and Variance. The gains from bagging, from
    recalibrating, from another model and from more rows are each measured, with an interval. That takes about
    half as many fits again as `bias_variance`, and those of four other models, which put a ceiling on the noise.

    `model`, `X` and `y` are as for `bias_variance`. A classifier must give probabilities, and gets the Brier
    score. For counts, give ``loss="poisson"``. Of the keywords below, `tol` and `test` do not apply.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> diagnose(DecisionTreeRegressor(), *load_diabetes(return_X_y=True)).verdict
    'variance'
    """
    return _answer({"model": model}, _of_one(Study.diagnosis), X, y, options)


@takes_options
def compare(models: Mapping[Any, Any], X: Any, y: Any, **options: Any) -> Comparison:
    """Split the error of several models on the same resamples. `models` maps a name to each."""
    if not isinstance(models, Mapping):
        raise InputError("Give the models as a dict with a name for each: {'tree': tree, 'ridge': ridge}.")
    return _answer(models, Study.compare, X, y, options)


@takes_options
def sweep(
    model: Any,
    X: Any,
    y: Any,
    *,
    param_name: str | None = None,
    param_range: Iterable[Any] | None = None,
    param_grid: Mapping[str, Iterable[Any]] | None = None,
    **options: Any,
) -> Comparison:
    """Split a model's error for each value of one parameter, or each point of a grid, on the same resamples.

    `param_name` is as for `set_params`. In a Pipeline, a bare name means that parameter of the last step.

    `param_grid` takes their place for several parameters: ``{"max_depth": [3, 6], "min_samples_leaf": [10, 40]}``.
    Every combination is run, and is named by a tuple in the dict's order: ``result[6, 40]``.
    """
    if param_grid is not None and param_name is None and param_range is None:
        return _answer({"model": model}, _of_one(partial(Study.over_grid, grid=param_grid)), X, y, options)
    if param_grid is not None or param_name is None or param_range is None:
        raise InputError("Give either param_name and param_range, or param_grid.")
    return _answer(
        {"model": model}, _of_one(partial(Study.sweep, parameter=param_name, values=param_range)), X, y, options
    )


@takes_options
def learning_curve(
    model: Any, X: Any, y: Any, *, train_sizes: Iterable[float] = (0.1, 0.2, 0.4, 0.7, 1.0), **options: Any
) -> Comparison:
    """Split a model's error for resamples of several sizes: shares of the rows (floats), or counts (ints)."""
    return _answer({"model": model}, _of_one(partial(Study.learning_curve, sizes=train_sizes)), X, y, options)


def load(path: Any) -> Decomposition | Comparison | Diagnosis:
    """Open a saved result, or the checkpoint of a finished or running job. Nothing is fitted or unpickled."""
    from daskboot import checkpoint

    return result_of(checkpoint.load(path))


def _of_one(study_of: Callable[[Any], Study]) -> StudyOf:
    return lambda models: study_of(models["model"])


def _answer(models: Mapping[Any, Any], study_of: StudyOf, X: Any, y: Any, keywords: dict[str, Any]) -> Any:
    options = Options.of(keywords)
    how = {name: getattr(options, name) for name in ("features", "filters", "csv", "groups", "sample_weight")}
    with open_backend(options.client) as backend:
        on_workers = backend.mapper(in_memory=False)
        source, test = open_data(X, y, options.test_data, drop=options.dropped, run=on_workers, **how)
        study = prepared_study(models, study_of, source, test, options, on_workers)
        study = replace(study, column_target=tuple(getattr(y, "shape", ()))[1:] == (1,))
        return run(study, source, test, options, backend)
