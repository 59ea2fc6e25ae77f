"""Rows that a table holds more than once, where chance cannot explain it, are drawn together."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from daskboot import BlockBootstrap, Bootstrap, CheckpointError, InputError, bias_variance, diagnose, learning_curve
from daskboot.api import copies, planning
from daskboot.preparation import equal_rows
from tests.execution.helpers import in_blocks_of
from tests.helpers import Mean, friedman, terms

N = 80
X, y = friedman(N)
TWICE = np.r_[:N, :N]
JOINED = np.sort(np.r_[:N, :20, :5])
NEAREST = KNeighborsRegressor(1, algorithm="brute")


def run(model, X, y, **options):
    return bias_variance(model, X, y, **{"n_resamples": 4, "engine": "refit", **options})


def notes(result):
    return " ".join(result.to_dict()["added"])


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array, lambda X: X[:, :1]])
@pytest.mark.parametrize("rows", [TWICE, JOINED])
def test_the_figures_are_those_of_grouping_by_the_original_row(form, rows):
    result = run(NEAREST, form(X[rows]), y[rows])
    assert terms(result) == terms(run(NEAREST, form(X[rows]), y[rows], groups=rows))
    assert f"{len(rows) - N} of {len(rows)} rows are copies" in " ".join(str(result).split())


def test_a_table_that_is_given_twice_has_the_figures_of_the_table():
    assert terms(run(NEAREST, X[TWICE], y[TWICE])) == pytest.approx(terms(run(NEAREST, X, y)))


def test_a_table_of_few_values_stays_as_it_is_and_twice_is_the_same_again():
    levels, label = (4 * X[:, :3]).astype(int), (y > 14) * 1.0
    once = run(Ridge(), levels, label)
    assert (terms(once), notes(once)) == (terms(run(Ridge(), levels, label, groups=np.arange(N))), "")
    twice = run(Ridge(2), levels[TWICE], label[TWICE])
    assert "80 of 160 rows are copies" in notes(twice)
    assert twice.per_resample["n_oob"].tolist() == (2 * once.per_resample["n_oob"]).tolist()


def test_a_common_case_is_no_copy():
    rows = np.r_[JOINED, [N] * 60]
    assert "25 of 165" in notes(run(Ridge(), np.vstack([X, np.zeros(5)])[rows], np.append(y, 0)[rows]))


def test_long_texts_can_be_copies_and_stock_phrases_are_not():
    model = make_pipeline(CountVectorizer(), KNeighborsClassifier(1))
    long = np.array([f"parcel {row} came after {row % 7} days" for row in range(N)])
    short = np.array([f"code {row}" for row in range(N)])
    assert "25 of 105" in notes(run(model, long[JOINED].tolist(), (y > 14)[JOINED]))
    assert notes(run(model, short[JOINED].tolist(), (y > 14)[JOINED])) == ""


@pytest.mark.parametrize("names", [range(len(JOINED)), [f"ticket-{row}" for row in range(len(JOINED))]])
def test_copies_may_differ_in_a_column_that_only_names_the_rows(names):
    table = pd.DataFrame(X[JOINED]).add_prefix("x").assign(entry=names)
    assert run(NEAREST, table, y[JOINED]).error == run(NEAREST, X[JOINED], y[JOINED], groups=JOINED).error


@pytest.mark.parametrize("group_rows", [17, 1000])
def test_files_in_blocks_give_the_same_and_so_does_a_sample(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr(equal_rows, "_SAMPLE_FACTOR", 9)
    monkeypatch.setattr("daskboot.data.sources.stored.BLOCK_BYTES", 1000)
    pd.DataFrame(X[TWICE]).add_prefix("x").assign(y=y[TWICE]).to_parquet(tmp_path / "t.pq", row_group_size=group_rows)
    with in_blocks_of(50):
        assert terms(run(NEAREST, tmp_path / "t.pq", "y")) == pytest.approx(terms(run(NEAREST, X, y)))


def test_workers_find_them(tmp_path, client):
    pd.DataFrame(X[TWICE]).add_prefix("x").assign(y=y[TWICE]).to_parquet(tmp_path / "t.pq")
    assert terms(run(NEAREST, tmp_path / "t.pq", "y", client=client)) == pytest.approx(terms(run(NEAREST, X, y)))


def test_inner_splits_keep_them_together():
    noise = np.random.default_rng(0).normal(size=N)
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 60]}, cv=3)
    assert set(run(search, X[TWICE], noise[TWICE]).per_resample["chosen_n_neighbors"]) == {60}
    alphas = np.geomspace(0.01, 100, 9)  # With every row twice, twice the penalty is the same fit.
    assert terms(run(RidgeCV(2 * alphas), X[TWICE], y[TWICE])) == pytest.approx(terms(run(RidgeCV(alphas), X, y)))


def test_the_folds_of_a_diagnosis_keep_them_together(monkeypatch):
    monkeypatch.setattr("daskboot.api.diagnosing._panel_texts", lambda loss, sizes: ["ridge"])
    once, twice = (diagnose(NEAREST, X[rows], y[rows], n_resamples=20, engine="refit") for rows in (slice(N), TWICE))
    assert twice.error == pytest.approx(once.error, rel=0.02)
    assert "rows are copies" in " ".join(str(twice).split())


def test_a_size_still_counts_rows():
    curve = learning_curve(Mean(), X[TWICE], y[TWICE], train_sizes=[40, 160], n_resamples=2)
    assert [curve[size].training_size for size in (40, 160)] == [40, 160]


def test_copies_in_different_strata_are_drawn_within_those():
    halves = Bootstrap(stratify=np.arange(len(JOINED)) % 2)
    assert run(Mean(), X[JOINED], y[JOINED], resampling=halves).error > 0


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"groups": np.arange(2 * N)}, "Some lie in different groups"),
        ({"resampling": KFold(4)}, "Wherever the given resampling parts them"),
        ({"resampling": BlockBootstrap(5)}, "Wherever the given resampling parts them"),
        ({"test": 0.5}, "80 of 80 test rows are copies of training rows"),
        ({"test": (X[:9], y[:9])}, "9 of 9 test rows are copies of training rows"),
    ],
)
def test_the_users_own_division_stands_and_the_leak_is_named(options, said):
    result = run(NEAREST, X[TWICE], y[TWICE], **options)
    assert said in notes(result)
    assert result.error < 0.7 * run(NEAREST, X, y).error


def test_groups_that_hold_their_copies_need_no_note():
    assert notes(run(Mean(), X[TWICE], y[TWICE], groups=TWICE % 10)) == ""


def test_a_run_that_drew_them_apart_is_not_continued(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(planning, "with_copies_together", lambda job, table, run: job)
        run(Mean(), X[TWICE], y[TWICE], checkpoint=tmp_path)
    with pytest.raises(CheckpointError, match="differs in drawing the copies of a row together"):
        run(Mean(), X[TWICE], y[TWICE], checkpoint=tmp_path, n_resamples=8)


def test_a_large_table_with_few_copies_is_drawn_by_rows_and_one_too_large_to_group_is_refused(monkeypatch):
    monkeypatch.setattr(copies, "_LARGE_ROWS", 100)
    monkeypatch.setattr(copies, "_MOST_ROWS", 150)
    many, target = friedman(1000)
    rows = np.r_[:1000, :8]
    assert notes(run(Mean(), many[rows], target[rows])).startswith("about 0.79% of the rows are copies")
    with pytest.raises(InputError, match="about 50% of the rows are copies"):
        run(Mean(), X[TWICE], y[TWICE])
