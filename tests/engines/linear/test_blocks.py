import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, PolynomialFeatures, StandardScaler

from daskboot.engines.base import BlockDraws
from daskboot.engines.linear import slabs
from daskboot.engines.linear.blocks import LinearBlocks
from daskboot.engines.refit import Refit
from daskboot.errors import FitError, Unsupported
from daskboot.preparation.transforms import as_numbers
from daskboot.problem import take
from daskboot.stats.batch import Batch
from tests.engines.agreement import problem_of, resamples
from tests.engines.linear.test_engine import MODELS, TABLES, assert_close, target_for


def rows_of(problem, at):
    weights = None if problem.weights is None else problem.weights[at]
    return replace(problem, X=take(problem.X, at), y=problem.y[at], weights=weights)


def in_blocks(models, problem, batch):
    """Predictions from four blocks, the first of which is the head, in the order of `batch.rows`."""
    parts = np.array_split(np.arange(len(problem.y)), 4)
    linear = pickle.loads(pickle.dumps(LinearBlocks(models, rows_of(problem, parts[0]))))
    blocks = [
        (rows_of(problem, at), Batch.of(batch.replicates, batch.seeds, batch.counts[:, at].copy())) for at in parts
    ]
    summaries = [linear.gather(BlockDraws(block, 0, own)) for block, own in blocks]
    assert summaries[0].grams.nbytes <= len(batch) * linear.summary_bytes
    fits = linear.solve(linear.merge(linear.merge(*summaries[:3]), summaries[3]))
    found = [(fits.predict(block, own).values, own) for block, own in blocks]
    return np.concatenate([each[:, own.span(r)] for r in range(len(batch)) for each, own in found], axis=1).copy()


def assert_refits(models, problem, tolerance=1e-9):
    batch = resamples(len(problem.y))
    assert_close(in_blocks(models, problem, batch), Refit(models, problem).fit_predict(batch).values, tolerance)


@pytest.mark.parametrize("table", [name for name in TABLES if "rows" not in name and "square" not in name])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_summed_blocks_predict_what_refitting_does(table, model):
    rng = np.random.default_rng(0)
    X = TABLES[table](rng)
    assert_refits([model], problem_of(X, target_for(rng, X, (2,)), weights=rng.random(len(X))), 1e-8)


@pytest.mark.parametrize("models", [[LinearRegression()], [Ridge(0.1), Ridge(30)], [Lasso(0.1)]], ids=str)
def test_a_column_may_be_constant_in_the_head_or_in_a_block(models):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 4)) + 100
    X[:100, 0], X[200:300, 1], X[:, 2] = 7, 0, np.arange(400) // 100
    assert_refits(models, problem_of(X, target_for(rng, X)))


@pytest.mark.parametrize("imputer", [SimpleImputer(), SimpleImputer(add_indicator=True)], ids=str)
def test_stamps_that_the_sample_lacks_keep_their_digits(imputer):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=400), np.where(np.arange(400) < 130, np.nan, 1.7e9 + 600 * rng.random(400))]
    assert_refits([make_pipeline(imputer, StandardScaler(), Ridge())], problem_of(X, target_for(rng, X)), 1e-8)


def test_sparse_dummies_are_solved_as_ridge_solves_them():
    rng = np.random.default_rng(0)
    X = rng.integers(20, size=(400, 2))
    model = make_pipeline(OneHotEncoder(categories=[np.arange(20)] * 2), Ridge(tol=0.03))
    assert_refits([model], problem_of(X, target_for(rng, X)))


def test_a_block_that_is_encoded_in_many_slabs_gives_the_same_answer(monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_CELLS", 70)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    problem = problem_of(np.where(X > 2, np.nan, X), target_for(rng, X, (2,)), weights=rng.random(400))
    assert_refits([make_pipeline(SimpleImputer(), StandardScaler(), Ridge(alpha)) for alpha in (1, 50)], problem)


def test_the_dummies_of_a_whole_block_are_never_held_at_once():
    rng = np.random.default_rng(0)
    block = problem_of(rng.integers(200, size=(50_000, 1)), rng.random(50_000))
    model = make_pipeline(OneHotEncoder(categories=[np.arange(200)], sparse_output=False), Ridge())
    linear, batch = LinearBlocks([model], rows_of(block, np.arange(2_000))), resamples(50_000, 1)
    linear.gather(BlockDraws(replace(block), 0, batch))
    tracemalloc.start()
    linear.gather(BlockDraws(block, 0, batch))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 50_000 * 200 / 4


def mixed_table(rng):
    """Gaps, values and levels that the head does not show, and a column that many resamples find empty."""
    at = np.arange(400)
    return pd.DataFrame(
        {
            "plain": rng.normal(50, 9, 400),
            "late gaps": np.where((at > 150) & (rng.random(400) < 0.3), np.nan, rng.normal(size=400)),
            "late values": np.where(at < 120, np.nan, rng.normal(300, 2, 400)),
            "one value": np.where(at == 333, 4.0, np.nan),
            "one change": np.where(at == 222, 0.7, 0.1),
            "flag": pd.array(np.where(at % 7, at % 3 == 0, None), "boolean"),
            "day": 18_262.0 + at,
            "town": np.where(at > 200, rng.choice(np.array(["a", "c", "d", None]), 400), "b"),
        }
    )


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("scaler", [StandardScaler(), StandardScaler(with_mean=False), "passthrough"], ids=str)
def test_the_pipelines_of_the_command_line_are_refitted_from_sums(model, scaler):
    rng = np.random.default_rng(2)
    X = mixed_table(rng)
    numbers = make_pipeline(FunctionTransformer(as_numbers), SimpleImputer(keep_empty_features=True), scaler)
    text = OneHotEncoder(categories=[["a", "b", "c"]], handle_unknown="ignore", sparse_output=False)
    steps = make_column_transformer((numbers, list(X)[:-1]), (text, ["town"]))
    y = target_for(rng, as_numbers(X.iloc[:, :-1])) + (X["town"] == "a")
    assert_refits([make_pipeline(steps, model)], problem_of(X, y, weights=rng.random(400)), 1e-8)


@pytest.mark.parametrize(
    "steps",
    [
        [PolynomialFeatures(), StandardScaler()],
        [make_column_transformer(("drop", [0]), remainder="passthrough"), SimpleImputer(), StandardScaler()],
    ],
)
def test_a_scaler_may_follow_other_steps(steps):
    rng = np.random.default_rng(3)
    X = rng.normal(3, 5, (200, 3))
    assert_refits([make_pipeline(*steps, Ridge(alpha)) for alpha in (1, 50)], problem_of(X, target_for(rng, X)))


@pytest.mark.parametrize(
    "steps",
    [
        [Ridge(positive=True)],
        [MinMaxScaler(), Ridge()],
        [SimpleImputer(strategy="median"), Ridge()],
        [StandardScaler(), PolynomialFeatures(), Ridge()],
        [OneHotEncoder(sparse_output=False), Ridge()],
        [PCA(), Ridge()],
        [FunctionTransformer(lambda X: X - X.mean()), Ridge()],
    ],
)
def test_what_does_not_follow_from_sums_is_declined(steps):
    with pytest.raises(Unsupported):
        LinearBlocks([make_pipeline(*steps)], problem_of(np.eye(3), np.ones(3)))


@pytest.mark.parametrize(
    ("value", "weight", "cause"), [(np.nan, 1, "missing"), (np.inf, 1, "infinite"), (0, 0, "zero")]
)
def test_a_later_block_that_no_model_could_take_is_an_error(value, weight, cause):
    X = np.arange(40.0)[:, None]
    X[35] = value
    with pytest.raises(FitError, match=cause):
        in_blocks([Ridge()], problem_of(X, np.ones(40), weights=np.full(40, weight)), resamples(40))
