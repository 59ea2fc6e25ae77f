"""With neither `n_resamples` nor `tol`, a large table gets only as many resamples as its answer needs."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from daskboot import bias_variance, compare, load
from daskboot.report.call import python_call
from tests.helpers import Mean, draws, friedman, terms

X, y = friedman(5_001)


class Wobbly(Mean):
    """Each fit is off by one amount on all rows, which no number of rows averages out."""

    def __init__(self, size=1.0):
        self.size = size

    def fit(self, X, y):
        return super().fit(X, y + self.size * np.random.default_rng(int(y.sum() * 1e6)).normal())


def test_up_to_5000_rows_get_200_resamples_and_the_plain_terms():
    result = bias_variance(Ridge(), X[:5_000], y[:5_000])
    assert (result.n_resamples, result.tol) == (200, None)
    assert terms(result) == terms(result.plain)


def test_more_rows_stop_at_20_with_the_corrected_terms():
    result = bias_variance(Ridge(), X, y)
    assert result.n_resamples == 20
    assert terms(result) == pytest.approx(terms(bias_variance(Ridge(), X, y, n_resamples=20).corrected))
    assert terms(result) == pytest.approx(terms(bias_variance(Ridge(), X, y, n_resamples=500)), abs=0.01 * result.error)
    assert "n_resamples=200" in str(result)
    assert "n_resamples" not in python_call(result._outcome.plan, result.loss)


@pytest.mark.filterwarnings("error")
def test_an_unsteady_model_goes_on_as_under_tol_and_ends_at_200_without_a_warning():
    assert 20 < bias_variance(Wobbly(0.9), X, y).n_resamples == bias_variance(Wobbly(0.9), X, y, tol=0.01).n_resamples
    result = compare({"steady": Ridge(), "wobbly": Wobbly(5)}, X, y)
    assert (result.n_resamples, result.converged) == (200, False)
    assert "Not converged" not in str(result)


def test_kept_predictions_and_listed_resamples_are_not_cut_short():
    assert bias_variance(Ridge(), X, y, return_predictions=True).n_resamples == 200
    assert bias_variance(Ridge(), X, y, resampling=draws(len(y), 25)).n_resamples == 25


def test_a_checkpoint_goes_on_as_it_began(tmp_path):
    fixed = bias_variance(Ridge(), X, y, n_resamples=200, checkpoint=tmp_path / "fixed")
    assert terms(bias_variance(Ridge(), X, y, checkpoint=tmp_path / "fixed")) == pytest.approx(terms(fixed))
    for _ in range(2):
        assert bias_variance(Ridge(), X, y, checkpoint=tmp_path / "default").n_resamples == 20
    assert "not finished" not in str(load(tmp_path / "default"))
    extended = bias_variance(Ridge(), X, y, n_resamples=200, checkpoint=tmp_path / "default")
    assert terms(extended) == pytest.approx(terms(fixed))
