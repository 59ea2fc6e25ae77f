"""Tables whose equal rows come by chance, and the same tables with copies."""

import numpy as np
import pytest
from pandas.util import hash_array

from daskboot.stats.chance import beyond_chance

N = 1000


def judged(X, y):
    hashes = np.column_stack([hash_array(hash_array(column) + np.uint64(at)) for at, column in enumerate(X.T)])
    return beyond_chance(hashes, hash_array(y), is_label=y.dtype == bool)


def by_chance(rng):
    X = rng.integers(10, size=(N, 3))
    noise = rng.normal(size=N)
    yield "noisy label", X, X.sum(axis=1) + 4 * noise > 13
    yield "label that the features decide", X, X.sum(axis=1) > 13
    yield "number that the features decide", X, X @ [1, np.e, np.pi]
    yield "count", X, np.log1p(rng.poisson(1 + X[:, 0]))
    yield "products", np.c_[X, X**2, X[:, :1] * X[:, 1:]], X[:, 0] > 4
    yield "dummies", np.hstack([np.eye(5)[column // 2] for column in X.T]), X[:, 0] > 4
    yield "flags", rng.integers(2, size=(N, 14)), noise > 0
    yield "answers that go together", np.round(2 * noise[:, None] + 0.5 * rng.normal(size=(N, 8))), noise > 0
    yield "many rows of zeros", rng.normal(size=(N, 6)) * (noise > 0)[:, None], noise > 1
    yield "visits to the same shops", rng.normal(size=(250, 4))[rng.integers(250, size=N)], noise > 0


@pytest.mark.parametrize("seed", range(5))
def test_chance_explains_the_equal_rows_of_independent_draws(seed):
    assert [name for name, X, y in by_chance(np.random.default_rng(seed)) if judged(X, y)] == []


def seldom_equal(rng):
    X = rng.normal(size=(N, 3))
    yield X, X[:, 0] + rng.normal(size=N)
    yield X, X[:, 0] > 0
    yield rng.integers(3, size=(N, 3)), rng.normal(size=N)
    yield rng.integers(8, size=(N, 7)), X[:, 0] > 0


@pytest.mark.parametrize("rows", [np.r_[:N, :N], np.r_[:N, :50], np.random.default_rng(0).integers(N, size=N)])
def test_it_does_not_explain_copies(rows):
    assert [judged(X[rows], y[rows]) for X, y in seldom_equal(np.random.default_rng(0))] == [2] * 4


def test_of_a_table_with_equal_rows_of_its_own_only_the_oversampled_ones_are_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(10, size=(N, 4))
    rows = np.r_[:N, np.tile(np.arange(30), 12)]
    assert judged(X[rows], (X[:, 0] + rng.integers(3, size=N))[rows]) == 4
