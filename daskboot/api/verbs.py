"""The functions that users call."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from daskboot.api.lazy import computed_together
from daskboot.api.options import Options, takes_options
from daskboot.api.preparing import prepared_study
from daskboot.api.running import open_data, run_study
from daskboot.api.study import Entry, Study, of_grid, of_sizes, of_sweep
from daskboot.data.types import Location
from daskboot.errors import InputError
from daskboot.models.estimator import Estimator
from daskboot.results import AnyResult, Comparison, Decomposition, Diagnosis, result_of


@takes_options()
def bias_variance(model: object, X: object, y: object, **options: Any) -> Decomposition:
    """Split a model's error into Bias² and Variance.

    A fresh copy of the model is fitted on each of many resamples, and predicts the rows that its resample
    lacks. Variance is how much a row's predictions differ from each other. Bias² is how far their mean is from
    the observed y, so it includes the noise in y.

    Parameters
    ----------
    {model}
    {data}

    Returns
    -------
    Decomposition
        The terms: in all, for each row, and by segment. Print it for a summary.

    Other Parameters
    ----------------
    {options}

    See Also
    --------
    diagnose : Tell the noise from the bias, and measure what would help.

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> result = daskboot.bias_variance(Ridge(), *load_diabetes(return_X_y=True))
    >>> result.bias_squared > 10 * result.variance
    True
    """
    return cast(Decomposition, run_study(Study("single", [Entry("model", model)]), X, y, options))


@takes_options(without=("tol", "test"))
def diagnose(model: object, X: object, y: object, **options: Any) -> Diagnosis:
    """Tell why the model fitted on all rows errs, and measure what would help.

    Its error is split into noise (at most), Bias² (at least) and Variance. The gains from tuning, bagging,
    recalibrating, another model and more rows are each measured, with an interval. That takes up to twice the fits
    of `bias_variance`, and those of four other models, which put a ceiling on the noise.

    A classifier must give probabilities, and gets the Brier score: "zero_one" is refused. For counts, give
    ``loss="poisson"``. `resampling` can be a `Forecast`, a `BlockBootstrap`, or a `Bootstrap` with strata or with
    `max_samples`: the diagnosis is then of the model trained on that many rows. With `scoring`, the advice goes by
    the first scorer.

    Parameters
    ----------
    {model}
    {data}

    Returns
    -------
    Diagnosis
        The three terms, a verdict, and the gain from each remedy. Print it for a summary.

    Other Parameters
    ----------------
    {options}

    See Also
    --------
    bias_variance : The base method alone, which also takes test rows and `tol`.

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> daskboot.diagnose("tree", *load_diabetes(return_X_y=True)).verdict
    'variance'
    """
    return cast(Diagnosis, run_study(Study("diagnosis", [Entry("model", model)]), X, y, options))


@takes_options()
def compare(models: Mapping[Any, object], X: object, y: object, **options: Any) -> Comparison:
    """Split the error of several models, and tell which is best.

    All get the same resamples, so the gap between two is known better than either one's error.

    Parameters
    ----------
    models : dict
        Up to 200 models, each under a name. A model is anything that `bias_variance` takes. They must be all
        regressors or all classifiers.
    {data}

    Returns
    -------
    Comparison
        A `Decomposition` under each name, and the gaps between them.

    Other Parameters
    ----------------
    {options}

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> daskboot.compare({"flexible": "tree", "straight": "ridge"}, *load_diabetes(return_X_y=True)).best
    'straight'
    """
    if not isinstance(models, Mapping):
        raise InputError("Give the models as a dict with a name for each: {'tree': tree, 'ridge': ridge}.")
    entries = [Entry(name, model) for name, model in models.items()]
    return cast(Comparison, run_study(Study("compare", entries), X, y, options))


@takes_options()
def sweep(
    model: object,
    X: object,
    y: object,
    *,
    param_name: str | None = None,
    param_range: Iterable[object] | None = None,
    param_grid: Mapping[str, Iterable[object]] | None = None,
    **options: Any,
) -> Comparison:
    """Split a model's error for each value of one parameter, or each point of a grid, on the same resamples.

    Parameters
    ----------
    {model}
    {data}
    param_name : str, optional
        The parameter to vary, as for `set_params`. In a Pipeline, a bare name means that of the last step.
    param_range : list, optional
        Its values, up to 200.
    param_grid : dict, optional
        In place of those two, a list of values for each of several parameters. Every combination is run.

    Returns
    -------
    Comparison
        A `Decomposition` under each value. For a grid the names are tuples, in the dict's order.

    Other Parameters
    ----------------
    {options}

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> depths = daskboot.sweep("tree", X, y, param_name="max_depth", param_range=[2, 10])
    >>> depths[2].variance < depths[10].variance
    True
    >>> daskboot.sweep("tree", X, y, param_grid={"max_depth": [2, 10], "min_samples_leaf": [1, 20]}).names
    [(2, 1), (2, 20), (10, 1), (10, 20)]
    """
    if param_grid is not None and param_name is None and param_range is None:
        study = of_grid(model, param_grid)
    elif param_grid is None and param_name is not None and param_range is not None:
        study = of_sweep(model, param_name, param_range)
    else:
        raise InputError("Give either param_name and param_range, or param_grid.")
    return cast(Comparison, run_study(study, X, y, options))


@takes_options()
def learning_curve(
    model: object, X: object, y: object, *, train_sizes: Iterable[float] = (0.1, 0.2, 0.4, 0.7, 1.0), **options: Any
) -> Comparison:
    """Split a model's error for resamples of several sizes, to see how it falls as rows are added.

    The sizes take the place of `max_samples`, so `resampling` can only be a `Bootstrap` without it. Under a
    `Forecast` they are the latest rows before each origin.

    Parameters
    ----------
    {model}
    {data}
    train_sizes : list of floats or ints, default (0.1, 0.2, 0.4, 0.7, 1.0)
        How many rows to draw. A float is a share of the rows, and an int a count. With `groups` they count groups.

    Returns
    -------
    Comparison
        A `Decomposition` under each size.

    Other Parameters
    ----------------
    {options}

    See Also
    --------
    diagnose : Project the error with more rows than there are.

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> curve = daskboot.learning_curve("ridge", *load_diabetes(return_X_y=True), train_sizes=[50, 1.0])
    >>> curve[1.0].variance < curve[50].variance
    True
    """
    return cast(Comparison, run_study(of_sizes(model, train_sizes), X, y, options))


def prepare(model: object, X: object, y: object, *, loss: str = "auto") -> Estimator:
    """Give the estimator that the verbs fit for a model and a table, so that you can fit it and put it to use.

    Parameters
    ----------
    model : estimator or str
        Anything that `bias_variance` takes, such as a short name, or the `detail` of a diagnosis's `other_model`.
    X, y : table or array
        The features and the target, as you will give them to `fit`.
    loss : str, default "auto"
        The loss of the analysis, which a short name is made to suit: under "poisson", "linear" is a PoissonRegressor.

    Returns
    -------
    estimator
        A scikit-learn Pipeline, with the steps that text, dates and missing values in `X` need. It is not fitted.
        A model that needs no step is given back as it is.

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> daskboot.prepare("ridge", X, y).fit(X, y)
    Pipeline(steps=[('standardscaler', StandardScaler()), ('ridge', Ridge())])
    """
    X, y, options = computed_together(X, y, Options(loss=loss))
    source, _ = open_data(X, y, options)
    return prepared_study(Study("single", [Entry("model", model)]), source, None, options, map).models[0]


def load(path: Location) -> AnyResult:
    """Open a saved result, or the checkpoint of a finished or running job. Nothing is fitted or unpickled.

    Parameters
    ----------
    path : path or URL
        The folder that was given to `save` or as `checkpoint`, by this release or an earlier one.

    Returns
    -------
    Decomposition, Comparison or Diagnosis
        What the verb returned, but without the features: `by` takes the target or an array. A job that is still
        running gives its resamples so far, and an unfinished diagnosis only its `Decomposition`.

    Raises
    ------
    CheckpointError
        If the folder holds no result, is damaged, or was written by a newer release.

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> result = daskboot.bias_variance("ridge", *load_diabetes(return_X_y=True), checkpoint="ridge-run")
    >>> daskboot.load("ridge-run").error == result.error
    True
    """
    from daskboot import checkpoint

    return result_of(checkpoint.load(path))
