import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from daskboot import bias_variance
from tests.helpers import TERMS, Mean, blobs, draws, friedman, oob_predictions, terms

TREE = DecisionTreeRegressor(random_state=0)
CASES = {
    "squared_error": (TREE, *friedman(40)),
    "zero_one": (GaussianNB(), *blobs(40)),
    "log_loss": (GaussianNB(var_smoothing=1), *blobs(40)),
    "poisson": (Mean(), *friedman(40)),
}


def leaving_out_each_branch(loss, resamples):
    branches = range(min(10, len(resamples)))
    kept = [[drawn for b, drawn in enumerate(resamples) if b % 10 != g] for g in branches]
    return np.array([terms(bias_variance(*CASES[loss], loss=loss, resampling=some)) for some in kept])


def test_the_corrected_terms_use_sample_variances_over_rows_predicted_twice():
    (X, y), resamples = friedman(40), draws(40, 6)
    found = [(p, target) for p, target in zip(oob_predictions(TREE, X, y, resamples), y, strict=True) if len(p) > 1]
    corrected = bias_variance(TREE, X, y, resampling=resamples).corrected
    assert corrected.variance == pytest.approx(np.mean([p.var(ddof=1) for p, _ in found]))
    assert corrected.bias_squared == pytest.approx(
        np.mean([(p.mean() - t) ** 2 - p.var(ddof=1) / len(p) for p, t in found])
    )


@pytest.mark.parametrize("size", [4, 23])
@pytest.mark.parametrize("loss", CASES)
def test_the_standard_error_is_the_jackknife_over_branches(loss, size):
    left_out = leaving_out_each_branch(loss, draws(40, size))
    result = bias_variance(*CASES[loss], loss=loss, resampling=draws(40, size))
    expected = np.sqrt((len(left_out) - 1) * left_out.var(axis=0))
    assert [result.standard_error[term] for term in TERMS] == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["log_loss", "poisson"])
def test_losses_without_an_exact_correction_get_the_jackknifes(loss):
    result = bias_variance(*CASES[loss], loss=loss, resampling=draws(40, 20))
    expected = 10 * np.array(terms(result)) - 9 * leaving_out_each_branch(loss, draws(40, 20)).mean(axis=0)
    assert terms(result.corrected) == pytest.approx(expected)


def test_the_settling_estimates_are_those_of_the_first_branches():
    resamples = draws(40, 23)
    step = bias_variance(*CASES["squared_error"], resampling=resamples).to_dict()["settling"][2]
    early = bias_variance(*CASES["squared_error"], resampling=[d for b, d in enumerate(resamples) if b % 10 < 4])
    assert (step["n_resamples"], step["variance"]) == (early.n_resamples, pytest.approx(early.variance))


def test_one_resample_has_no_standard_error():
    result = bias_variance(*CASES["squared_error"], n_resamples=1)
    assert result.to_dict()["standard_error"] == dict.fromkeys(TERMS)
    assert result.variance == 0


def test_tol_stops_at_the_first_round_that_is_accurate_enough():
    def accurate(size):
        figures = bias_variance(Mean(), X, y, n_resamples=size).to_dict()
        return 2.2622 * max(figures["corrected_standard_error"].values()) <= 0.02 * figures["corrected"]["error"]

    X, y = friedman(25)
    result = bias_variance(Mean(), X, y, tol=0.02)
    rounds = [40, 60, 90, 140, 210, 320, 480, 720, 1080, 1620]
    assert result.converged is True
    assert 40 < result.n_resamples == next(filter(accurate, rounds))
    assert terms(result) == terms(result.corrected) != terms(result.plain)


def test_reaching_the_cap_first_is_said():
    with pytest.warns(UserWarning, match="Not converged"):
        result = bias_variance(Mean(), *friedman(25), tol=1e-4, n_resamples=55)
    assert (result.converged, result.n_resamples) == (False, 55)
    assert "Not converged" in str(result)
