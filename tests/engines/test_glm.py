import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from daskboot.engines.refit import Refit
from tests.engines.agreement import chosen, problem_of, resamples

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 4))
Y = rng.gamma(2, np.exp(X[:, 0] / 2))


@pytest.mark.parametrize(
    ("model", "follows_steps"),
    [
        (PoissonRegressor(alpha=0.01), True),
        (GammaRegressor(fit_intercept=False, tol=0.01), True),
        (TweedieRegressor(power=1.3, alpha=0, max_iter=4), True),
        (PoissonRegressor(solver="newton-cholesky"), False),
        (TweedieRegressor(power=0), False),
    ],
    ids=str,
)
@pytest.mark.parametrize("has_steps", [False, True])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_stops_where_the_models_own_solver_does(model, follows_steps, has_steps):
    problem = problem_of(X, Y, weights=0.5 + np.arange(500) % 3)
    if has_steps:
        model = make_pipeline(SimpleImputer(), StandardScaler(), model)
        problem = problem_of(np.where(X > 1.5, np.nan, 9 * X + 40), Y)
    engine, batch = chosen([model], problem, "weighted"), resamples(500, 3)
    assert ("solver's own steps" in engine.reason) == follows_steps
    np.testing.assert_allclose(engine.predict(batch), Refit([model], problem).fit_predict(batch).values, rtol=1e-8)


def test_features_on_which_the_solver_overflows_are_left_to_it():
    assert "solver's own steps" not in chosen([PoissonRegressor()], problem_of(X * 1e4 + 1e5, Y)).reason
