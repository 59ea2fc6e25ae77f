"""Data larger than memory gives the answer that it would give in memory."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from daskboot import BlockBootstrap, Bootstrap, Column, bias_variance, compare, load
from daskboot.engines.base import BlockDraws
from daskboot.engines.blockwise import Gathering
from daskboot.execution import backend, memory
from daskboot.problem import Problem
from daskboot.rows import Rows
from daskboot.stats.batch import Batch
from tests.execution.helpers import in_blocks_of, per_row
from tests.helpers import draws, friedman, terms

N = 900


def table(seed=0):
    X, y = friedman(N, seed)
    return pd.DataFrame(X, columns=list("abcde")).assign(
        y=y, label=np.digitize(y, [10, 18]), shop=np.arange(N) * 7 % 50, w=X[:, 0]
    )


def assert_same(found, expected):
    assert "larger than memory" in found.engine_reason
    assert (*terms(found), *terms(found.standard_error)) == pytest.approx(
        (*terms(expected), *terms(expected.standard_error)), rel=1e-8
    )
    pd.testing.assert_frame_equal(per_row(found), expected.per_row, rtol=1e-6, check_index_type=False)
    pd.testing.assert_frame_equal(found.per_resample, expected.per_resample, rtol=1e-8)


MODELS = [Ridge(), LinearRegression(), DecisionTreeRegressor(), DecisionTreeClassifier()]
SCHEMES = [None, Bootstrap(0.2), Bootstrap(0.3, replace=False), BlockBootstrap(40), draws(N, 13)]
EXTRAS = [{}, {"sample_weight": "w"}, {"groups": "shop"}, {"test": 1}]


@pytest.mark.parametrize("at_scheme", range(len(SCHEMES)))
@pytest.mark.parametrize("at_model", range(len(MODELS)))
def test_the_split_path_equals_the_in_memory_path(at_model, at_scheme):
    """Each model meets each scheme, and each of both meets each extra."""
    model = MODELS[at_model]
    resampling = SCHEMES[at_scheme]
    extra = EXTRAS[(at_model + at_scheme + 1) % len(EXTRAS)]
    rng = np.random.default_rng([at_model, at_scheme])
    block = int(rng.integers(130, 700))
    size = int(rng.choice([3, 13]))
    target = "label" if isinstance(model, DecisionTreeClassifier) else "y"
    if target == "label" and resampling is None and "groups" not in extra:
        resampling = Bootstrap(0.5, stratify=True)
    if isinstance(resampling, BlockBootstrap) and "groups" in extra:
        extra = {}
    options = {"features": list("abcde"), "resampling": resampling, "n_resamples": size, **extra}
    options |= {"test": (table(1), target)} if "test" in extra else {}
    with in_blocks_of(block):
        found = bias_variance(model, table(), target, **options)
    assert_same(found, bias_variance(model, table(), target, engine=found.engine, **options))


def test_the_split_path_records_what_a_search_chose():
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 0.3]}, cv=2)
    options = {"features": list("abcde"), "resampling": Bootstrap(0.1), "n_resamples": 3}
    with in_blocks_of(500):
        found = bias_variance(search, table(), "y", **options)
    assert "chosen_alpha" in found.per_resample
    assert_same(found, bias_variance(search, table(), "y", **options))


HELD = [
    {"resampling": ShuffleSplit(5, train_size=0.3, test_size=0.5)},
    {"resampling": Bootstrap(0.3, stratify="shop"), "n_resamples": 4, "test": 0.2},
    {"resampling": Bootstrap(0.3), "n_resamples": 4, "params": {"sample_weight": Column("w")}},
]


@pytest.mark.parametrize("options", HELD)
@pytest.mark.parametrize("model", [Ridge(), DecisionTreeRegressor(max_depth=2)])
def test_splitters_strata_and_params_take_the_split_path(model, options):
    with in_blocks_of(250):
        found = bias_variance(model, table(), "y", features=list("abcde"), **options)
    assert_same(found, bias_variance(model, table(), "y", features=list("abcde"), engine=found.engine, **options))


@pytest.mark.system
@pytest.mark.parametrize("options", HELD)
def test_splitters_strata_and_params_work_on_files_on_a_cluster(client, tmp_path, options):
    table().to_parquet(tmp_path / "t.parquet", row_group_size=300)
    found = bias_variance(Ridge(), tmp_path / "t.parquet", "y", features=list("abcde"), client=client, **options)
    assert terms(found) == pytest.approx(terms(bias_variance(Ridge(), table(), "y", features=list("abcde"), **options)))


def test_workers_split_parquet_files_and_a_checkpoint_moves_between_the_paths(client, tmp_path):
    (tmp_path / "data").mkdir()
    for part in range(3):
        table()[300 * part : 300 * (part + 1)].to_parquet(tmp_path / "data" / f"part.{part}.parquet", index=False)
    models = {"ridge": Ridge(), "tree": DecisionTreeRegressor(max_depth=2)}

    def run(size, **options):
        return compare(
            models,
            tmp_path / "data",
            "y",
            drop="label",
            resampling=Bootstrap(0.5),
            groups="shop",
            n_resamples=size,
            **options,
        )

    with in_blocks_of(200):
        run(5, checkpoint=tmp_path / "run", client=client)
    run(12, checkpoint=tmp_path / "run")
    with in_blocks_of(250):
        found = run(25, checkpoint=tmp_path / "run", client=client)
    expected = run(25)
    assert terms(found["ridge"]) == pytest.approx(terms(expected["ridge"]), rel=1e-9)
    for result in (found, load(tmp_path / "run")):
        pd.testing.assert_frame_equal(result.differences, expected.differences, rtol=1e-6)
    pd.testing.assert_frame_equal(found.by("a"), expected.by("a"), rtol=1e-6)
    pd.testing.assert_frame_equal(found["tree"].highest(), expected["tree"].highest(), check_index_type=False)
    found["ridge"].write_per_row(tmp_path / "rows.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "rows.parquet"), expected["ridge"].per_row, check_index_type=False
    )


def test_tol_stops_at_the_same_b():
    options = {"features": list("abcde"), "tol": 0.003, "resampling": Bootstrap(0.1)}
    with in_blocks_of(400):
        found = bias_variance(Ridge(), table(), "y", **options)
    assert found.n_resamples > 40
    assert_same(found, bias_variance(Ridge(), table(), "y", **options))


def test_the_resamples_of_a_linear_model_share_their_passes_over_the_blocks(monkeypatch):
    def counting(source, layout, block, read=Rows.read):
        windows.append(block.window)
        return read(source, layout, block)

    windows = []
    monkeypatch.setattr(Rows, "read", counting)
    with in_blocks_of(300):
        bias_variance(Ridge(), *friedman(N), n_resamples=40)
    assert windows.count(range(300, 600)) == 2  # to fit and to predict, and for the targets as the terms are written


def test_a_warning_from_the_shared_passes_reaches_the_caller_with_its_count():
    with in_blocks_of(300), pytest.warns(UserWarning, match="not converged.*3 times in 3 resamples"):
        found = bias_variance(Lasso(1e-6, max_iter=1), *friedman(N), n_resamples=3)
    assert found.engine == "linear"


def test_a_resample_that_an_engine_has_no_room_for_is_refitted(monkeypatch):
    monkeypatch.setattr(memory, "free", lambda needed: 4 * 2**20)
    monkeypatch.setattr(backend, "cpu_count", lambda: 1)
    X, y = friedman(10_000)
    engines = [
        bias_variance(DecisionTreeRegressor(max_depth=2), X, y, resampling=Bootstrap(size), n_resamples=2).engine
        for size in (1_000, 8_000)
    ]
    assert engines == ["tree", "refit"]


def test_what_is_gathered_from_a_block_keeps_none_of_its_arrays_alive():
    X, y = friedman(N)
    counts = np.zeros((1, N), np.int32)
    counts[0, :3] = 1
    batch = Batch.of(np.arange(1), np.arange(1), counts)
    (drawn,) = Gathering([Ridge()], None).gather(BlockDraws(Problem(X, y), 0, batch))
    kept = [drawn.problem.X, drawn.problem.y, drawn.problem.numbers, drawn.batch.counts, drawn.batch.rows]
    assert max(len(np.ravel(each if each.base is None else each.base)) for each in kept) == X[:3].size


def test_what_an_engine_makes_of_the_rows_counts_towards_the_memory_that_a_job_needs(monkeypatch):
    X = np.random.default_rng(0).random((2_000, 200))
    monkeypatch.setattr(memory, "free", lambda needed: 6 * X.nbytes)
    monkeypatch.setattr(backend, "cpu_count", lambda: 1)
    options = {"resampling": Bootstrap(50), "n_resamples": 2}
    fast, refitted = (
        bias_variance(DecisionTreeRegressor(), X, X[:, 0], engine=engine, **options) for engine in ("auto", "refit")
    )
    assert "larger than memory" in fast.engine_reason
    assert "larger than memory" not in refitted.engine_reason


def test_dummies_count_towards_the_memory_that_a_job_needs(monkeypatch):
    monkeypatch.setattr(memory, "free", lambda needed: 40 * 2**20)
    monkeypatch.setattr(backend, "cpu_count", lambda: 1)
    levels = np.arange(20_000)[:, None] % 100
    encoder = OneHotEncoder(categories=[list(range(100))], sparse_output=False)
    bare, encoded = (
        bias_variance(m, levels, levels[:, 0] % 7, n_resamples=2) for m in (Ridge(), make_pipeline(encoder, Ridge()))
    )
    assert ("larger than memory" in bare.engine_reason, "larger than memory" in encoded.engine_reason) == (False, True)
