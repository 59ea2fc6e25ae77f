from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier as Classifier
from sklearn.ensemble import HistGradientBoostingRegressor as Regressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from daskboot.engines.assembly import build
from daskboot.errors import FitError
from daskboot.stats.batch import Batch
from tests.engines.agreement import both, chosen, problem_of, resamples
from tests.engines.boosting.tables import table, with_categories


@pytest.fixture
def unaided(monkeypatch):
    """Fail if the engine hands a replicate to refit, which would agree with itself."""
    monkeypatch.setattr("daskboot.engines.driver.Refit", None)


def case(n_classes, n_rows=700, **settings):
    model = (Classifier if n_classes else Regressor)(**{"max_iter": 12, **settings})
    return [model], problem_of(*table(n_rows, n_classes), "probability" if n_classes else "value")


def batch_of(counts):
    return Batch.of(np.arange(len(counts)), np.arange(len(counts)), np.asarray(counts, np.int32))


def declines(models, problem):
    return build(models, problem).fit_predict(resamples(len(problem.y), 1)).declined.all()


def assert_agrees(models, problem, batch=None):
    ours, real = both("boosting", models, problem, batch or resamples(len(problem.y), 2))
    np.testing.assert_allclose(ours, real, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_depth": 3, "max_leaf_nodes": None, "learning_rate": 0.7},
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 256, "min_samples_leaf": 1, "max_iter": 3},
        {"max_bins": 2},
        {"max_bins": 20, "l2_regularization": 3.0, "min_samples_leaf": 5},
        {"min_samples_leaf": 400},
        {"early_stopping": True, "n_iter_no_change": 2, "learning_rate": 0.5, "max_iter": 40},
        {"early_stopping": True, "validation_fraction": 20, "random_state": 5},
        {"early_stopping": True, "validation_fraction": None, "tol": 0.05, "n_iter_no_change": 1},
    ],
    ids=str,
)
def test_predictions_equal_those_of_refit(n_classes, settings, unaided):
    assert_agrees(*case(n_classes, **settings))


@pytest.mark.parametrize(
    ("load", "model", "output"),
    [
        (load_diabetes, Regressor(), "value"),
        (load_breast_cancer, Classifier(max_iter=30), "probability"),
        (load_breast_cancer, Classifier(max_iter=10), "label"),
        (load_wine, Classifier(max_iter=30), "probability"),
        (load_wine, Classifier(max_iter=10), "label"),
    ],
)
def test_real_tables_get_the_predictions_of_refit(load, model, output, unaided):
    assert_agrees([model], problem_of(*load(return_X_y=True), output))


@pytest.mark.parametrize("n_rows", [10_000, 10_001, 230_000])
@pytest.mark.system
def test_large_resamples_are_split_and_binned_by_the_same_draws(n_rows, unaided):
    assert_agrees(*case(2, n_rows, max_iter=2), resamples(n_rows, 1))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("whole", [False, True])
def test_sample_weights_shape_the_bins_the_trees_and_the_stop(n_classes, whole, unaided):
    models, problem = case(n_classes, early_stopping=True, n_iter_no_change=1, learning_rate=0.4, max_bins=45)
    weights = np.random.default_rng(0).exponential(2, size=700)
    assert_agrees(models, replace(problem, weights=weights.round() if whole else weights))


@pytest.mark.system
def test_a_large_resample_is_binned_from_a_weighted_draw(unaided):
    models, problem = case(0, 210_000, max_iter=2, early_stopping=False)
    assert_agrees(models, replace(problem, weights=np.linspace(0, 2, 210_000)), resamples(210_000, 1))


def test_weights_whose_rounding_decides_a_cut_are_declined():
    models, problem = case(0, max_bins=50)
    assert declines(models, replace(problem, weights=np.full(700, 0.1)))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 5, 2: 2}])
def test_class_weights_follow_each_resample(class_weight, unaided):
    assert_agrees(*case(3, class_weight=class_weight, max_bins=31))


@pytest.mark.system  # It compiles another grower.
def test_counts_are_boosted_under_the_poisson_loss(unaided):
    X, y = table()
    model = Regressor(loss="poisson", early_stopping=True, n_iter_no_change=2, learning_rate=0.3)
    assert_agrees([model], problem_of(X, np.exp(y / 3).round()))


@pytest.mark.parametrize(
    ("loss", "y", "weights"),
    [("poisson", np.linspace(-1, 9, 700), None), ("squared_error", np.ones(700), np.zeros(700))],
)
def test_a_resample_that_the_model_refuses_is_declined(loss, y, weights):
    assert declines([Regressor(loss, max_iter=2)], problem_of(table()[0], y, weights=weights))


def test_models_that_differ_in_length_are_stages_of_one():
    settings = {"early_stopping": True, "n_iter_no_change": 3, "learning_rate": 0.4}
    assert_agrees([Regressor(max_iter=n, **settings) for n in (50, 1, 4, 60, 4)], problem_of(*table()))


def test_the_order_of_a_users_own_indices_decides_the_early_stopping_split():
    order = np.random.default_rng(0).integers(700, size=900)
    batch = replace(batch_of([np.bincount(order, minlength=700)]), orders=[order])
    assert_agrees(*case(0, early_stopping=True), batch)


@pytest.mark.parametrize("output", ["label", "probability"])
def test_a_resample_may_lack_classes_or_rows_to_predict(output):
    X, y = table(n_classes=4)
    batch = batch_of([y != 1, y % 2 == 1, 3 * (y == 2), y >= 0, np.arange(700) < 5])
    assert_agrees([Classifier(max_iter=5)], problem_of(X, y, output), batch)


@pytest.mark.filterwarnings("error")
def test_a_class_too_rare_to_split_fails_as_it_does_under_refit():
    X, y = table(n_classes=2)
    y[0] = 2
    engine = chosen([Classifier(early_stopping=True, max_iter=2)], problem_of(X, y, "label"), "boosting")
    with pytest.raises(FitError, match=r"replicate 0.*least populated"):
        engine.predict(batch_of([np.arange(700) < 500]))


def test_narrow_types_and_frames_are_read_as_scikit_learn_reads_them():
    X, y = table()
    frame = pd.DataFrame(X.astype(np.float32)).assign(flag=X[:, 0] > 0).rename(columns=str)
    assert_agrees([Regressor(max_iter=5)], problem_of(frame, y.astype(np.float32)))
    assert_agrees([Regressor(max_iter=5)], problem_of(np.asfortranarray(X), y.astype(int)))


def test_it_runs_behind_a_pipeline():
    X, y = table()
    frame = pd.DataFrame(X).rename(columns=str).assign(kind=np.where(y > 1, "b", np.where(X[:, 0] > 0, "a", "c")))
    coded = make_column_transformer((OrdinalEncoder(categories=[["c", "a", "b"]]), ["kind"]), remainder="passthrough")
    assert_agrees([make_pipeline(coded, Regressor(max_iter=5, early_stopping=True))], problem_of(frame, y))
    assert_agrees([make_pipeline(SimpleImputer(strategy="median"), Regressor(max_iter=5))], problem_of(X, y))
    assert_agrees([make_pipeline(StandardScaler(), Regressor(max_iter=5))], problem_of(X, y))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"interaction_cst": "pairwise"}, "interaction_cst"),
        ({"scoring": "r2"}, "scoring"),
        ({"max_leaf_nodes": None}, "limit"),
    ],
)
def test_what_it_does_not_know_goes_to_refit(settings, reason):
    engine = chosen(*case(0, **settings))
    assert engine.name == "refit"
    assert reason in engine.reason


def test_infinity_goes_to_refit():
    X, y = table()
    X[0, 0] = np.inf
    assert chosen([Regressor(max_iter=2)], problem_of(X, y)).name == "refit"


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("settings", [{"min_samples_leaf": 5}, {"early_stopping": True}], ids=str)
def test_categories_are_parted_as_scikit_learn_parts_them(n_classes, settings, unaided):
    models, problem = case(n_classes, max_iter=5, **settings)
    assert_agrees(models, replace(problem, X=with_categories(700, n_classes)[0]))


@pytest.mark.parametrize("named", [[1], ["1"], np.arange(7) == 1], ids=["place", "name", "mask"])
def test_a_column_of_numbers_may_be_named_categorical(named, unaided):
    X, y = table()
    assert_agrees(
        [Regressor(max_iter=3, categorical_features=named)], problem_of(pd.DataFrame(X).rename(columns=str), y)
    )


def test_a_lone_category_beside_missing_values_is_declined():
    X, y = table()
    assert declines([Regressor(max_iter=3, categorical_features=[1, 5])], problem_of(X, y))
