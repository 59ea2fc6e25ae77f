"""XGBoost and LightGBM on the boosting engine, against the libraries themselves."""

from dataclasses import replace

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import QuantileDMatrix, XGBClassifier, XGBRegressor

from daskboot.engines.boosting import xgboost_bins as engine_module
from daskboot.engines.boosting import xgboost_release
from daskboot.engines.boosting.xgboost_sketch import sketched_levels
from daskboot.engines.refit import Refit
from daskboot.stats.batch import Batch
from tests.engines.agreement import chosen, problem_of, resamples
from tests.engines.boosting.tables import table, with_categories

CLASSES = {"xgboost": (XGBRegressor, XGBClassifier), "lightgbm": (LGBMRegressor, LGBMClassifier)}
each_library = pytest.mark.parametrize("library", CLASSES)
each_loss = pytest.mark.parametrize("n_classes", [0, 2, 3])


def model_of(library, n_classes=0, **settings):
    return CLASSES[library][n_classes > 0](**{"n_estimators": 4, **settings})


def problem_for(n_classes, make=table, n_rows=700):
    return problem_of(*make(n_rows, n_classes), "probability" if n_classes else "value")


def assert_agrees(models, problem, batch=None):
    """To the precision of float32, with no replicate declined."""
    batch = batch or resamples(len(problem.y), 1)
    predictions = chosen(models, problem, "boosting").driver.fit_predict(batch)
    expected = Refit(models, problem).fit_predict(batch).values
    assert not predictions.refitted.any()
    np.testing.assert_allclose(predictions.values, expected, atol=1e-6 * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize(
    ("library", "settings"),
    [
        ("xgboost", {}),
        ("xgboost", {"max_depth": 8, "min_child_weight": 0, "learning_rate": 0.1, "max_bin": 500}),
        ("xgboost", {"reg_alpha": 0.7, "reg_lambda": 0, "gamma": 0.5, "min_child_weight": 3, "max_bin": 16}),
        ("xgboost", {"grow_policy": "lossguide", "max_leaves": 7, "max_depth": 0}),
        ("xgboost", {"subsample": 0.8, "colsample_bytree": 0.6, "random_state": 3}),
        ("xgboost", {"colsample_bytree": 0.4, "max_depth": 8, "n_estimators": 30}),
        ("xgboost", {"max_depth": 20, "subsample": 0.8, "colsample_bytree": 0.7, "seed": 3, "eta": 0.2}),
        ("lightgbm", {}),
        ("lightgbm", {"num_leaves": 300, "min_child_samples": 1, "seed": 5, "colsample_bytree": 0.6}),
        ("lightgbm", {"num_leaves": 80, "max_depth": 5, "min_child_samples": 8, "max_bin": 400}),
        ("lightgbm", {"reg_alpha": 0.7, "lambda_l2": 3, "min_split_gain": 0.5, "min_child_weight": 6, "max_bin": 9}),
        ("lightgbm", {"subsample": 0.8, "subsample_freq": 2, "colsample_bytree": 0.6, "random_state": 3}),
        ("lightgbm", {"feature_fraction": 0.2, "subsample_for_bin": 500, "min_data_in_bin": 7}),
    ],
    ids=str,
)
def test_predictions_equal_the_librarys(library, settings, n_classes):
    assert_agrees([model_of(library, n_classes, **settings)], problem_for(n_classes))


def test_lightgbm_may_have_more_leaves_than_its_least_size_allows_since_it_estimates_the_counts():
    model = model_of("lightgbm", 2, n_estimators=60, learning_rate=0.5, min_child_samples=12)
    assert_agrees([model], problem_for(2, n_rows=150), resamples(150, 3))


@each_library
@each_loss
def test_categories_are_parted_as_the_library_parts_them(library, n_classes):
    settings = {"enable_categorical": True} if library == "xgboost" else {}
    assert_agrees([model_of(library, n_classes, **settings)], problem_for(n_classes, with_categories, 1500))


@each_library
@each_loss
def test_sample_weights_count_as_in_the_library(library, n_classes):
    weights = np.random.default_rng(0).exponential(size=700) * (np.arange(700) % 9 > 0)
    assert_agrees([model_of(library, n_classes)], replace(problem_for(n_classes), weights=weights))


@pytest.mark.parametrize(
    ("library", "settings"),
    [
        ("xgboost", {"scale_pos_weight": 3.3}),
        ("lightgbm", {"scale_pos_weight": 3.3, "class_weight": {0: 1.7}}),
        ("lightgbm", {"is_unbalance": True}),
        ("lightgbm", {"class_weight": "balanced"}),
    ],
    ids=str,
)
def test_a_rare_class_is_weighed_as_in_the_library(library, settings):
    X, y = table()
    assert_agrees([model_of(library, 2, **settings)], problem_of(X, y > 2, "probability"))


@each_library
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_stamps_odd_scales_and_a_sorted_target_are_rounded_as_in_the_library(library, dtype):
    rng = np.random.default_rng(0)
    y = np.sort(rng.normal(size=700))
    X = (y[:, None] + rng.normal(size=(700, 4))) * [1e12, 300, 1e-36, 1e17] + [1.7e18, 1.7e9, 0, 0]
    assert_agrees([model_of(library)], problem_of(X.astype(dtype), 1e6 * y))


@each_library
def test_what_is_not_drawn_is_predicted_as_in_the_library(library):
    """Missing values, the largest values, the last category and a class."""
    X, y = with_categories(1500, 4)
    is_drawn = X.notna().all(axis=1) & (X.a < 1) & (X["tail"].cat.codes < 12) & (y != 1)
    X.loc[X.a > 0.5, "b"] = np.nan
    batch = Batch.of(np.arange(1), np.arange(1), is_drawn.to_numpy(np.int32)[None])
    X.loc[~is_drawn & (X.a < -1), "c"] = np.nan
    settings = {"enable_categorical": True} if library == "xgboost" else {}
    assert_agrees([model_of(library, 4, n_estimators=2, **settings)], problem_of(X, y, "label"), batch)


@each_library
def test_models_that_differ_in_length_are_stages_of_one_and_listed_rows_keep_their_order(library):
    order = np.random.default_rng(0).integers(700, size=2500)
    counts = np.bincount(order % 600, minlength=700)[None].astype(np.int32)
    batch = replace(Batch.of(np.arange(1), np.arange(1), counts), orders=[order % 600], ordered=True)
    settings = {"subsample": 0.5} | ({"subsample_freq": 1} if library == "lightgbm" else {})
    assert_agrees([model_of(library, n_estimators=n, **settings) for n in (5, 1, 3)], problem_for(0), batch)


@each_library
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("strategy", "steps_run"), [("median", False), ("mean", True)])
def test_an_encoding_means_what_it_does_to_the_library(library, is_sparse, strategy, steps_run):
    """To XGBoost the zeros of a sparse matrix are missing, and rounding decides whether a centred mean is zero."""
    X, y = with_categories()
    numbers = make_pipeline(SimpleImputer(strategy=strategy), StandardScaler())
    encoder = OneHotEncoder(sparse_output=is_sparse, handle_unknown="ignore")
    model = make_pipeline(
        make_column_transformer((numbers, ["a", "b"]), (encoder, ["tail", "rank"])), model_of(library)
    )
    problem = problem_of(X.assign(b=X.b.mask(X.c > 1)), y)
    assert_agrees([model], problem, resamples(700, 2))
    assert ("own fit" in chosen([model], problem).reason) == (steps_run and is_sparse and library == "xgboost")


def test_a_zero_that_a_sparse_matrix_stores_is_a_value_to_xgboost():
    X, y = table()
    stored = sparse.csr_array(np.nan_to_num(X))
    stored.data = stored.data.round()
    assert_agrees([model_of("xgboost")], problem_of(stored, y))


@each_library
@pytest.mark.parametrize(
    ("n_classes", "metrics"),
    [(0, (None, None)), (0, ("mae", "l1")), (2, (None, None)), (2, ("auc", "auc")), (3, ("merror", "multi_error"))],
)
def test_early_stopping_keeps_the_librarys_best_round_at_each_length(library, n_classes, metrics):
    settings = {"eval_metric": metrics[0]} if library == "xgboost" else {"metric": metrics[1]} if metrics[1] else {}
    settings |= {"early_stopping_rounds": 3, "learning_rate": 0.4, "subsample": 0.8}
    problem = replace(problem_for(n_classes), groups=np.arange(700) // 4)
    assert_agrees([model_of(library, n_classes, n_estimators=n, **settings) for n in (2, 60)], problem)


@pytest.mark.parametrize("max_bin", [2, 256])
@pytest.mark.parametrize("n_rows", [1, 300, 4099, 30_000])
def test_the_sketch_of_a_feature_is_xgboosts(n_rows, max_bin):
    rng = np.random.default_rng(n_rows)
    spread, heaped = rng.integers(10**6, size=n_rows), rng.geometric(0.002, n_rows) * (rng.random(n_rows) < 0.6)
    for ranks in spread, heaped, np.sort(heaped), spread % 700:
        _, edges = QuantileDMatrix(ranks[:, None].astype(float), max_bin=max_bin, nthread=1).get_quantile_cut()
        np.testing.assert_array_equal(sketched_levels(ranks, max_bin)[:-1], edges[1:-1])


def test_a_release_of_xgboost_that_sketches_otherwise_is_asked_for_its_bins(monkeypatch):
    assert engine_module._sketch_is_known()
    monkeypatch.setattr(engine_module, "sketched_levels", lambda ranks, max_bins: np.unique(ranks)[-max_bins:])
    monkeypatch.setattr(engine_module, "_sketch_is_known", engine_module._sketch_is_known.__wrapped__)
    assert_agrees([model_of("xgboost")], problem_for(0))


def test_an_older_release_of_xgboost_goes_to_refit(monkeypatch):
    monkeypatch.setattr(xgboost_release, "RELEASE", (3, 1))
    engine = chosen([model_of("xgboost")], problem_for(0))
    assert (engine.name, "from 3.2 on" in engine.reason) == ("refit", True)


@pytest.mark.parametrize(
    "name", ["num_leaves", "max_depth", "learning_rate", "subsample", "colsample_bytree", "reg_lambda", "lambda_l1"]
)
def test_none_stands_for_lightgbms_own_default(name):
    settings = {"max_depth": 7, "min_child_samples": 3, "reg_alpha": 2.0, name: None}
    assert_agrees([model_of("lightgbm", **settings)], problem_for(0))


@pytest.mark.parametrize("n_clashes", [0, 1, 30])
def test_a_value_is_lost_where_lightgbm_bundles_features_that_clash(n_clashes):
    rows = np.arange(12_000)
    X = np.column_stack([rows < 5000 + n_clashes, (rows >= 5000) & (rows < 9000), rows % 700 == 0]).astype(float)
    y = X @ [1, 2, 3] + 1000 * (rows == 5000)
    batch = Batch.of(np.arange(1), np.arange(1), (rows % 50 != 49)[None].astype(np.int32))
    assert_agrees([model_of("lightgbm", min_child_samples=1)], problem_of(X, y), batch)


@pytest.mark.parametrize(
    ("library", "settings", "reason"),
    [
        ("xgboost", {"objective": "reg:squaredlogerror"}, "objective"),
        ("xgboost", {"eta": 0.5, "learning_rate": 0.1}, "eta"),
        ("xgboost", {"max_depth": 0}, "limit"),
        ("xgboost", {"early_stopping_rounds": 2, "eval_metric": "mape"}, "mape"),
        ("xgboost", {"missing": 0.0}, "missing"),
        ("lightgbm", {"boosting_type": "dart"}, "boosting_type"),
        ("lightgbm", {"objective": "fair"}, "objective"),
        ("lightgbm", {"extra_trees": True}, "extra_trees"),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("error")
def test_what_it_does_not_know_goes_to_refit_with_no_warning(library, settings, reason):
    engine = chosen([model_of(library, **settings)], problem_for(0))
    assert (engine.name, reason in engine.reason) == ("refit", True)
