"""Only a sample of a large table's rows keeps its branches apart."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.tree import DecisionTreeClassifier

from daskboot import bias_variance
from daskboot.plan import Plan
from daskboot.stats.sums import is_sampled
from tests.execution.helpers import in_blocks_of
from tests.helpers import friedman, terms

X, y = friedman(6_000)
CASES = [(Ridge(), y, "auto"), (PoissonRegressor(), y + 5, "poisson"), (DecisionTreeClassifier(), y > 14, "zero_one")]


def keep_branches_for(n_rows, monkeypatch):
    monkeypatch.setattr("daskboot.api.planning.Plan", partial(Plan, branched_rows=n_rows))


@pytest.mark.parametrize(("model", "target", "loss"), CASES)
def test_the_terms_stay_exact_and_the_sample_gives_their_errors(monkeypatch, model, target, loss):
    exact = bias_variance(model, X, target, loss=loss, n_resamples=30)
    keep_branches_for(3_000, monkeypatch)
    sampled = bias_variance(model, X, target, loss=loss, n_resamples=30)
    assert terms(sampled) == pytest.approx(terms(exact), rel=1e-12)
    pd.testing.assert_frame_equal(sampled.per_row, exact.per_row, rtol=1e-9)
    assert terms(sampled.corrected) == pytest.approx(terms(exact.corrected), abs=0.005 * exact.error)
    assert sampled.standard_error.variance == pytest.approx(exact.standard_error.variance, rel=0.6)
    assert sampled.standard_error.variance != exact.standard_error.variance


def test_the_sample_is_the_same_in_any_blocks_and_after_a_resumption(monkeypatch, tmp_path):
    keep_branches_for(500, monkeypatch)
    expected = bias_variance(Ridge(), X, y, n_resamples=25, test=0.5)
    bias_variance(Ridge(), X, y, n_resamples=3, test=0.5, checkpoint=tmp_path)
    monkeypatch.undo()  # The run keeps the sample that it began with.
    with in_blocks_of(1_300):
        bias_variance(Ridge(), X, y, n_resamples=14, test=0.5, checkpoint=tmp_path)
    found = bias_variance(Ridge(), X, y, n_resamples=25, test=0.5, checkpoint=tmp_path)
    assert terms(found) == pytest.approx(terms(expected), rel=1e-9)
    assert terms(found.standard_error) == pytest.approx(terms(expected.standard_error), rel=1e-6)


def test_a_checkpoint_holds_under_100_bytes_for_each_row(monkeypatch, tmp_path):
    keep_branches_for(len(y) // 10, monkeypatch)  # as at a million rows
    bias_variance(Ridge(), X, y, n_resamples=200, checkpoint=tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.parquet")) < 100 * len(y)


@pytest.mark.parametrize("period", [2, 7, 24, 365, 1_024])
def test_the_sample_takes_its_share_of_each_phase_of_a_period(period):
    sampled = is_sampled(range(period * 2_000), 0.05).reshape(-1, period)
    assert np.abs(sampled.mean(axis=0) - 0.05).max() < 0.01
