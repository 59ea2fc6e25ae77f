"""Models as users bring them, and calls that must be refused."""

import gc
import inspect
import json
import pickle
import subprocess
import sys
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, VotingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_info

import daskboot
from daskboot import BlockBootstrap, Bootstrap, FitError, InputError, bias_variance
from daskboot.models.fitting import Recipe
from daskboot.problem import Problem
from tests.helpers import Mean, blobs, draws, friedman, oob_predictions, squared_terms, terms

pytestmark = pytest.mark.usefixtures("one_core")  # These tests watch the fits.

X, y = friedman(40)


class Spy(Mean):
    """Hands what each fit sees to a function."""

    def __init__(self, look=None, random_state=None, n_jobs=None):
        self.look, self.random_state, self.n_jobs = look, random_state, n_jobs

    def fit(self, X, y):
        self.look(self, X, y)
        return super().fit(X, y)


def seen(look, X=X, y=y, wrap=lambda spy: spy, size=5, **settings):
    sights = []
    bias_variance(wrap(Spy(lambda *args: sights.append(look(*args)), **settings)), X, y, n_resamples=size)
    return sights


def test_a_class_that_owes_nothing_to_scikit_learn_works():
    class Bare:
        def fit(self, X, y):
            self.mean = y.mean()

        def predict(self, X):
            return [self.mean] * len(X)

    assert terms(bias_variance(Bare(), X, y)) == pytest.approx(terms(bias_variance(Mean(), X, y)))


def test_xgboost_and_lightgbm_equal_the_loop():
    from lightgbm import LGBMRegressor
    from xgboost import XGBRegressor

    small = {"n_estimators": 3, "random_state": 0, "n_jobs": 1}
    for model in (XGBRegressor(**small), LGBMRegressor(**small, min_child_samples=3, verbose=-1)):
        found = [each.astype(float) for each in oob_predictions(model, X, y, draws(40, 5))]
        assert terms(bias_variance(model, X, y, resampling=draws(40, 5))) == pytest.approx(squared_terms(found, y))


def test_lightgbm_prints_its_log_only_when_asked(capfd):
    from lightgbm import LGBMRegressor

    bias_variance(make_pipeline(StandardScaler(), LGBMRegressor(n_estimators=2)), X, y, resampling=draws(40, 2))
    assert capfd.readouterr().out == ""
    Recipe(LGBMRegressor(n_estimators=2, verbosity=1)).fit(Problem(X, y), np.arange(40), 0)
    assert "[LightGBM]" in capfd.readouterr().out


def test_a_text_vectorizer_reads_a_table_of_one_column():
    table = pd.DataFrame({"note": [f"word{i % 7} word{i % 3}" for i in range(40)], "size": X[:, 0], "y": y})
    model = make_pipeline(TfidfVectorizer(), Ridge())
    expected = terms(bias_variance(model, table["note"], y, n_resamples=4))
    assert terms(bias_variance(model, table, "y", features=["note"], n_resamples=4)) == pytest.approx(expected)
    with pytest.raises(FitError, match="reads one column, and there are 2"):
        bias_variance(model, table, "y")


def test_sparse_features_give_the_dense_answer():
    model = KNeighborsRegressor()
    assert terms(bias_variance(model, sparse.coo_array(X), y)) == pytest.approx(terms(bias_variance(model, X, y)))


def test_names_and_dtypes_reach_the_model_and_the_index_the_result():
    frame = pd.DataFrame({"size": X[:, 0].astype("float32"), "kind": pd.Categorical(list("ab") * 20), "y": y})
    frame.index = [f"row {i}" for i in range(40)]
    assert all(seen(lambda spy, X, y: X.dtypes.equals(frame.dtypes[:2]), frame, "y"))
    assert bias_variance(Mean(), frame, "y", n_resamples=3).per_row.index.equals(frame.index)


def test_a_tiny_frame_gives_the_answer_of_refit_also_where_columns_are_named():
    frame = pd.DataFrame(X).add_prefix("x")
    for model in (DecisionTreeRegressor(), HistGradientBoostingRegressor(monotonic_cst={"x0": -1}, max_iter=3)):
        auto, refit = (bias_variance(model, frame, y, n_resamples=4, engine=name) for name in ("auto", "refit"))
        assert terms(auto) == terms(refit)


def test_rows_come_really_repeated_and_shuffled():
    for rows in seen(lambda spy, X, y: y, y=np.arange(40.0)):
        assert len(set(rows)) < len(rows) == 40
        assert list(rows) != sorted(rows)


def test_a_model_with_a_time_series_splitter_gets_its_rows_in_order():
    def search(spy):
        return GridSearchCV(spy, {"random_state": [0]}, cv=TimeSeriesSplit(2))

    for rows in seen(lambda spy, X, y: y, y=np.arange(40.0), wrap=search, size=2):
        assert list(rows) == sorted(rows)


def test_the_answer_does_not_depend_on_how_the_table_is_sorted():
    labels = np.repeat([0.0, 1.0], 20)
    result = bias_variance(KNeighborsRegressor(10, algorithm="brute"), np.ones((40, 1)), labels, n_resamples=40)
    assert result.error < 0.35  # Ten random rows give 0.29, and the first ten 0.5.


def test_inner_folds_do_not_follow_how_the_table_is_sorted():
    def search(spy):
        return GridSearchCV(spy, {"random_state": [0]}, cv=2)

    assert min(seen(lambda spy, X, y: np.ptp(y), y=np.arange(40.0), wrap=search, size=2)) > 24


def test_the_callers_model_and_data_are_left_alone():
    model, features = make_pipeline(StandardScaler(copy=False), SVR()), X.copy()
    before = pickle.dumps(model)
    bias_variance(model, features, y, n_resamples=5)
    assert pickle.dumps(model) == before
    assert (features == X).all()


def test_each_unset_seed_differs_between_replicates_and_parts_and_a_set_one_is_kept():
    def twice(spy):
        return VotingRegressor([("a", spy), ("b", sklearn.clone(spy))])

    seeds = seen(lambda spy, X, y: spy.random_state, wrap=twice)
    assert len(set(seeds) - {None}) == 10
    assert seen(lambda spy, X, y: spy.random_state, random_state=7) == [7] * 5


def test_a_fit_gets_one_thread_and_the_limits_are_put_back():
    def threads():
        return {library["num_threads"] for library in threadpool_info()}

    before = threads()
    assert seen(lambda spy, X, y: (threads(), spy.n_jobs), n_jobs=-1, size=2) == [({1}, 1)] * 2
    assert threads() == before


def test_scikit_learns_settings_reach_the_fits():
    with sklearn.config_context(transform_output="pandas"):
        kinds = seen(lambda spy, X, y: type(X), wrap=lambda spy: make_pipeline(StandardScaler(), spy))
    assert set(kinds) == {pd.DataFrame}


def test_the_seed_decides_the_answer():
    first, again, other = (
        terms(bias_variance(DecisionTreeRegressor(), X, y, n_resamples=9, random_state=s)) for s in (3, 3, 4)
    )
    assert first == pytest.approx(again, rel=1e-12)
    assert first != pytest.approx(other)


def test_a_fit_that_raises_names_the_replicate_and_its_own_message():
    def fail_without_row_0(spy, X, y):
        if 0 not in y:
            raise ZeroDivisionError("no luck")

    with pytest.raises(FitError, match="Spy failed on replicate 2: ZeroDivisionError: no luck"):
        bias_variance(Spy(fail_without_row_0), X, np.arange(40.0), resampling=[[0, 1], [0, 2], [1, 2], [0, 3]])


@pytest.mark.parametrize(("prediction", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), ([1, 2], "shape")])
def test_a_senseless_prediction_stops_the_run(prediction, message):
    class Senseless(Mean):
        def predict(self, X):
            return np.array([prediction] * len(X))

    with pytest.raises(FitError, match=f"replicate 0.*{message}"):
        bias_variance(Senseless(), X, y)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_a_model_still_refuses_features_that_it_cannot_take(value, form):
    features = form(np.where(X > 0.9, value, X))
    with pytest.raises(FitError, match=r"NaN|infinity"):
        bias_variance(make_pipeline(GradientBoostingRegressor(n_estimators=1)), features, y)  # It gets no steps.


def test_the_same_warning_from_every_fit_is_shown_once_with_its_count():
    with warnings.catch_warnings(record=True, action="always") as caught:
        bias_variance(Lasso(alpha=1e-4, max_iter=1), X, y, n_resamples=25)
    assert [each.category for each in caught] == [ConvergenceWarning]
    assert "25 times in 25 resamples" in str(caught[0].message)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_resamples": 0}, "at least 1"),
        ({"n_resamples": 2.5}, "whole number"),
        ({"n_resamples": 10**9}, "limit"),
        ({"n_resample": 5}, "Did you mean 'n_resamples'"),
        ({"tol": 5}, "tol"),
        ({"loss": "mse"}, "no loss 'mse'"),
        ({"loss": "brier"}, "needs a classifier"),
        ({"loss": "poisson", "y": y - 100}, "needs counts"),
        ({"engine": "tree"}, "cannot run this"),
        ({"random_state": -1}, "random_state"),
        ({"client": 3}, "client must be"),
        ({"model": 3}, "no `fit`"),
        ({"model": Ridge}, "is a class"),
        ({"model": StandardScaler()}, "no `predict`"),
        ({"model": VotingRegressor([("first", "ridge")])}, "VotingRegressor holds 'ridge' in place of an estimator"),
        ({"model": GridSearchCV(Ridge, {})}, "GridSearchCV holds Ridge in place"),
        ({"model": "AdaBoostRegressor(estimator=3)"}, "holds 3 in place"),
        ({"model": KMeans()}, "neither a regressor nor a classifier"),
        ({"model": SVR(kernel="precomputed")}, "precomputed"),
        ({"model": LogisticRegression()}, "continuous"),
        ({"model": LogisticRegression(), "y": np.ones(40)}, "one class"),
        ({"model": SVC(), "y": blobs(40)[1], "loss": "log_loss"}, "needs probabilities"),
        ({"model": KNeighborsRegressor(), "sample_weight": np.ones(40)}, "weights"),
        ({"y": ["a", "b"] * 20}, "needs a classifier"),
        ({"y": y[:-1]}, "39"),
        ({"y": np.append(y[1:], np.nan)}, "missing"),
        ({"X": X[:2], "y": y[:2]}, "few rows"),
        ({"X": "no-such-file.parquet", "y": "y"}, "no-such-file"),
        ({"resampling": []}, "lists 0"),
        ({"resampling": [[0, 40]]}, "index 40"),
        ({"resampling": [[0, -1]]}, "index -1"),
        ({"resampling": [[0.5, 1]]}, "integers"),
        ({"resampling": [range(40)]}, "ever out of bag"),
        ({"resampling": Bootstrap(replace=False)}, "none out of bag"),
        ({"resampling": Bootstrap(41)}, "more than the 40"),
        ({"resampling": Bootstrap(stratify=True)}, "need classes"),
        ({"resampling": BlockBootstrap(30)}, "too long"),
        ({"groups": np.zeros(40)}, "one group"),
        ({"groups": np.arange(40) % 4}, "only 4 groups"),
        ({"test": X}, "pair"),
    ],
)
def test_bad_input_is_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        bias_variance(**{"model": Ridge(), "X": X, "y": y, **changes})


def test_a_class_that_a_notebook_has_defined_again_is_not_kept_alive():
    from xgboost import XGBClassifier

    def call(base, **parameters):
        own = type("Own", (base,), {})
        bias_variance(own(**parameters), X, y > y.mean(), n_resamples=1)
        return weakref.ref(own)

    classes = [call(LogisticRegression), call(XGBClassifier, n_estimators=1)]
    gc.collect()
    assert [each() for each in classes] == [None, None]


def test_the_dict_is_strict_json_under_the_results_names():
    result = bias_variance(LogisticRegression(), *blobs(), n_resamples=12)
    figures = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    for name in (
        "bias_squared",
        "error",
        "n_rows",
        "n_rows_scored",
        "n_resamples",
        "converged",
        "loss",
        "engine_reason",
    ):
        assert figures[name] == getattr(result, name)
    assert figures["domingos"] == dict(result.domingos)
    assert "includes the noise" in figures["note"]


def test_every_verb_lists_its_keywords():
    for verb in (daskboot.bias_variance, daskboot.compare, daskboot.sweep, daskboot.learning_curve):
        assert inspect.signature(verb).parameters["random_state"].default == 0


def test_a_tiny_job_loads_neither_the_compiler_nor_the_scheduler():
    script = """
import sys, daskboot, numpy as np
from sklearn.tree import DecisionTreeRegressor
X = np.random.rand(100, 5)
str(daskboot.bias_variance(DecisionTreeRegressor(), X, X[:, 0], n_resamples=50))
print({"numba", "distributed", "matplotlib"} & set(sys.modules))
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "set()\n"
    )
