"""Drawing, tallying and merging are written once, and run as NumPy code or compiled."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from daskboot import bias_variance, jit
from tests.helpers import TERMS, blobs, friedman


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "zero_one", "brier", "log_loss"])
def test_the_numpy_and_the_compiled_tally_give_the_same_terms(loss):
    is_regression = loss in ("squared_error", "poisson")
    X, y = friedman(60) if is_regression else blobs(60)
    model = PoissonRegressor() if is_regression else LogisticRegression(C=0.1)

    def terms():
        result = bias_variance(model, X, abs(y), loss=loss, n_resamples=24, engine="refit")
        return [getattr(result, term) for term in TERMS]

    with_numpy = terms()
    assert not jit._compiling
    jit.start_compiling()
    np.testing.assert_allclose(terms(), with_numpy, rtol=1e-10)
