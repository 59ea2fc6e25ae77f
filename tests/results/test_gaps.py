"""Equal models are seldom told apart under any scheme. benchmarks/ties.py has the full simulation."""

import numpy as np
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from daskboot import BlockBootstrap, Bootstrap, compare, learning_curve

N_ROWS = 240
N_MODELS = 8  # which gives 28 pairs from each dataset
IN_DOZENS = np.arange(N_ROWS) // 12
UNEVEN = np.repeat(np.arange(20), [80, 50, 25, *[5] * 17])
LISTED_DOZENS = list((12 * np.random.default_rng(0).integers(20, size=(30, 20, 1)) + np.arange(12)).reshape(30, -1))


def equal_models(model, units=None, n_datasets=8, **options):
    """Each model sees one of several columns that tell equally much. The rows of a unit are nearly alike."""
    units = np.arange(N_ROWS) if units is None else units
    models = {at: make_pipeline(make_column_transformer(("passthrough", [at])), model) for at in range(N_MODELS)}
    for seed in range(n_datasets):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(len(units), N_MODELS))[units] + 0.3 * rng.normal(size=(len(units), N_MODELS))
        yield compare(models, X, X.sum(axis=1), engine="linear" if isinstance(model, Ridge) else "tree", **options)


@pytest.mark.parametrize(
    ("model", "units", "options"),
    [
        (DecisionTreeRegressor(), None, {"n_resamples": 30}),
        (DecisionTreeRegressor(), IN_DOZENS, {"n_resamples": 30, "groups": IN_DOZENS}),
        (Ridge(), UNEVEN, {"n_resamples": 30, "groups": UNEVEN}),
        (Ridge(), IN_DOZENS, {"n_resamples": 30, "resampling": BlockBootstrap(24)}),
        (Ridge(), IN_DOZENS, {"resampling": LISTED_DOZENS}),
        (DecisionTreeRegressor(), IN_DOZENS, {"resampling": KFold(10)}),
        (Ridge(), IN_DOZENS, {"n_resamples": 30, "test": 0.5}),
        (
            DecisionTreeRegressor(),
            np.arange(3_000),
            {
                "resampling": [
                    (np.random.default_rng(b).integers(100, size=100), np.arange(100, 3_000)) for b in range(20)
                ]
            },
        ),
        (Ridge(1_000), None, {"n_resamples": 100}),
    ],
    ids=["rows", "groups", "uneven", "blocks", "listed blocks", "folds", "last rows", "large test", "strong penalty"],
)
def test_equal_models_are_seldom_told_apart(model, units, options):
    assert np.mean([each.differences["significant"] for each in equal_models(model, units, **options)]) < 0.11


@pytest.mark.parametrize("resampling", [Bootstrap(), Bootstrap(0.2)], ids=["all rows", "a fifth"])
def test_for_a_stable_model_on_independent_rows_the_interval_is_hardly_wider_than_students(resampling):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2_000, 2))
    models = {at: make_pipeline(make_column_transformer(("passthrough", [at])), Ridge()) for at in range(2)}
    both = compare(models, X, X.sum(axis=1), resampling=resampling, engine="linear")
    first, second = (both[at].per_row[["bias_squared", "variance"]].sum(axis=1) for at in range(2))
    paired = stats.ttest_rel(first, second).confidence_interval()
    gap = both.differences.iloc[0]
    assert 1 <= (gap.high - gap.low) / (paired.high - paired.low) < 1.2


def test_a_learning_curve_keeps_the_precision_of_comparing_on_the_same_rows():
    X = np.random.default_rng(1).normal(size=(1_000, 11))
    gap = learning_curve(Ridge(), X[:, 1:], X[:, 0], train_sizes=[0.2, 1.0], engine="linear").differences.iloc[0]
    assert (gap.low, gap.high) == pytest.approx([11 / 200 - 11 / 1_000] * 2, rel=0.2)


def test_tied_keeps_equal_candidates_although_some_gaps_are_significant_by_chance():
    found = list(equal_models(Ridge(), n_datasets=12, n_resamples=30))
    assert sum(each.differences["significant"].any() for each in found) >= 3
    assert sum(len(each.tied) < N_MODELS - 1 for each in found) <= 1
