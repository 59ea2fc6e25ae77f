import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from daskboot.engines.wrappers.shared_table import SharedTable
from daskboot.engines.wrappers.steps import read
from daskboot.errors import Unsupported
from tests.engines.agreement import resamples

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

SCALERS = [
    StandardScaler(),
    StandardScaler(with_mean=False),
    StandardScaler(with_std=False),
    MinMaxScaler(),
    MinMaxScaler((-2, 5)),
    MaxAbsScaler(),
    RobustScaler(),
    RobustScaler(quantile_range=(5, 60), unit_variance=True, with_centering=False),
    RobustScaler(with_scaling=False),
]
IMPUTERS = [
    SimpleImputer(),
    SimpleImputer(strategy="median", add_indicator=True),
    SimpleImputer(strategy="median", keep_empty_features=True),
    SimpleImputer(strategy="most_frequent"),
    SimpleImputer(strategy="constant", fill_value=-3),
]
ENCODERS = [
    OneHotEncoder(handle_unknown="ignore"),
    OneHotEncoder(handle_unknown="error", sparse_output=False),
    OneHotEncoder(handle_unknown="ignore", drop="first"),
    OneHotEncoder(handle_unknown="infrequent_if_exist", drop="if_binary", dtype=int),
    OneHotEncoder(handle_unknown="ignore", categories=[["c", "a"], ["y", "x", "w"]]),
    OrdinalEncoder(),
    OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
    OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, categories=[["b", "a"], ["x", "y"]]),
]


def numbers(rng, n_rows=40):
    X = rng.normal(size=(n_rows, 7))
    X[:, 1] = rng.integers(4, size=n_rows)
    X[:, 2] = 0.1
    X[:, 3] += 1e5
    X[:, 4] = np.arange(n_rows) == 3
    X[0, 5] = 1e9
    X[:, :3][rng.random((n_rows, 3)) < [0.6, 0.2, 0.04]] = np.nan
    return X


def words(rng, n_rows=40):
    frame = pd.DataFrame({"u": rng.choice(list("ab"), n_rows), "v": pd.Categorical(rng.choice(list("xyz"), n_rows))})
    frame.loc[:1, "u"] = "c"
    frame.loc[5:8, "v"] = np.nan
    return frame


def count_equal(steps, X, size=8):
    """Hold each replicate's recoding against the real steps, and count those that are not irregular."""
    batch, shared = resamples(len(X), size), read(steps, SharedTable(X))
    recoding, irregular = shared.recoding(batch.counts)
    for r in np.flatnonzero(~irregular):
        real = clone(make_pipeline(*steps)).fit(X.take(batch.drawn(r), axis=0)).transform(X)
        real = real.toarray() if sparse.issparse(real) else real
        np.testing.assert_allclose(recoding.apply(shared.dense(), r), real, rtol=1e-8, atol=1e-8)
    return (~irregular).sum()


@pytest.mark.parametrize("scaler", SCALERS, ids=repr)
def test_a_scaler_is_refitted_from_the_counts(scaler):
    X = numbers(np.random.default_rng(0))
    assert count_equal([scaler], X) == count_equal([MaxAbsScaler(), scaler], X) == 8


@pytest.mark.parametrize("imputer", IMPUTERS, ids=repr)
@pytest.mark.parametrize("scaler", SCALERS[::3] + SCALERS[5:6], ids=repr)
def test_an_imputer_may_come_before_a_scaler_or_after_it(imputer, scaler):
    X = numbers(np.random.default_rng(1))
    assert count_equal([imputer, scaler], X) == count_equal([scaler, imputer], X) == 8


@pytest.mark.parametrize("imputer", IMPUTERS[:4], ids=repr)
def test_a_column_may_have_no_value_in_a_resample(imputer):
    X = numbers(np.random.default_rng(2))
    X[1:, 6] = X[:, 2] = np.nan
    assert count_equal([imputer, StandardScaler()], X) == count_equal([imputer, RobustScaler()], X) == 8


@pytest.mark.parametrize("imputer", IMPUTERS, ids=repr)
def test_a_function_behind_an_imputer_changes_the_filled_values_too(imputer):
    X = numbers(np.random.default_rng(3))
    assert count_equal([imputer, FunctionTransformer(np.arcsinh), StandardScaler()], X) == 8


def test_a_filled_value_that_the_function_cannot_take_is_left_to_the_real_steps():
    X = np.exp(numbers(np.random.default_rng(3))[:, :3])
    assert count_equal([SimpleImputer(strategy="constant"), FunctionTransformer(np.log)], X) == 0


@pytest.mark.parametrize("strategy", [None, "constant", "most_frequent"])
@pytest.mark.parametrize("encoder", ENCODERS, ids=range(len(ENCODERS)))
def test_an_encoder_knows_only_the_levels_that_were_drawn(encoder, strategy):
    steps = ["passthrough" if strategy is None else SimpleImputer(strategy=strategy), encoder, MaxAbsScaler()]
    assert count_equal(steps, words(np.random.default_rng(0)), 16) >= 10


@pytest.mark.parametrize("encoder", [ENCODERS[0], ENCODERS[2], ENCODERS[6]], ids=range(3))
def test_levels_are_told_apart_and_ordered_as_the_encoder_does_it(encoder):
    frame = pd.DataFrame(
        {
            "none and nan": pd.Series(["b", None, np.nan, "a"] * 15, dtype=object),
            "unsorted": pd.Categorical(["z", "x", "y"] * 20, categories=["z", "unused", "y", "x"]),
            "nullable": pd.array([10, 2, None] * 20, "Int64"),
            "flag": [True, False] * 30,
            "constant": "c",
        }
    )
    assert count_equal([encoder], frame, 4) == 4


def test_rare_levels_keep_a_one_hot_encoder_on_the_shared_matrix():
    assert count_equal([ENCODERS[0]], np.arange(40)[:, None] // 2) == 8


@pytest.mark.parametrize(
    "key",
    [["a", "c"], [2, 0], slice("a", "b"), slice(1, 3), [True, False, True, False, False], pd.Index(["b"]), []],
    ids=repr,
)
@pytest.mark.parametrize("remainder", ["drop", "passthrough", MinMaxScaler()], ids=repr)
def test_column_transformers_pick_and_order_columns_as_the_real_one(key, remainder):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(numbers(rng)[:, [0, 1, 6]], columns=list("abc")).join(words(rng))
    text = make_column_transformer((ENCODERS[0], ["v"]), ("drop", ["u"]))
    numeric = make_pipeline(SimpleImputer(), make_pipeline(StandardScaler()))
    steps = make_column_transformer(
        (text, make_column_selector(dtype_exclude="number")), (numeric, key), remainder=remainder
    )
    assert count_equal([steps], frame, 2) == 2


@pytest.mark.parametrize("step", [PCA(2), PCA(0.8, whiten=True), PCA(svd_solver="full")], ids=repr)
def test_principal_components_follow_from_the_counts(step):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 5)) @ rng.normal(size=(5, 5)) + 20
    assert count_equal([step], X) == 8
    X[::5, 1] = np.nan
    assert count_equal([SimpleImputer(), StandardScaler(), step], X) == 8


@pytest.mark.parametrize(
    "step",
    [PolynomialFeatures(3), PolynomialFeatures((2, 3), include_bias=False), PolynomialFeatures(interaction_only=True)],
    ids=repr,
)
def test_products_of_scaled_features_follow_from_the_counts(step):
    X = np.c_[np.random.default_rng(0).normal(size=(40, 3)) * [1, 1e-4, 1e3] + 50, np.arange(40) // 19]
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    assert count_equal([StandardScaler(), step], X) == 8
    assert count_equal([make_column_transformer((encoder, [3]), remainder=MinMaxScaler()), step], X) == 8


def test_components_that_chance_or_rounding_would_decide_are_left_to_the_real_step():
    X = np.random.default_rng(0).normal(size=(510, 60))
    assert count_equal([PCA(3)], X, 2) == count_equal([PCA(3)], X[:, [0, 1, 1, 1]], 2) == 0


def test_steps_that_learn_nothing_are_applied_once():
    X = np.random.default_rng(0).normal(size=(40, 3))
    assert count_equal([FunctionTransformer(np.exp), PolynomialFeatures(), StandardScaler()], X) == 8


def test_steps_that_work_in_place_leave_the_table_alone():
    X = numbers(np.random.default_rng(0))[:, 1:2].copy()
    read([SimpleImputer(strategy="most_frequent", copy=False), ENCODERS[0]], SharedTable(X))
    assert np.isnan(X).any()


@pytest.mark.parametrize(
    "steps",
    [
        [PCA(), StandardScaler()],
        [MinMaxScaler(clip=True)],
        [OneHotEncoder(min_frequency=3, sparse_output=False), StandardScaler()],
        [SimpleImputer(), PolynomialFeatures()],
        [SimpleImputer(), OneHotEncoder()],
        [SimpleImputer(missing_values=0)],
        [
            SimpleImputer(strategy="most_frequent"),
            OrdinalEncoder(categories=[[0.0]] * 7, handle_unknown="use_encoded_value", unknown_value=np.nan),
        ],
        [FunctionTransformer(lambda X: X - X.mean())],
        [SimpleImputer(), FunctionTransformer(np.log)],
        [SimpleImputer(), StandardScaler(), FunctionTransformer(np.exp)],
    ],
    ids=range(10),
)
def test_steps_that_no_recoding_equals_are_refused(steps):
    with pytest.raises(Unsupported):
        read(steps, SharedTable(numbers(np.random.default_rng(0))))
