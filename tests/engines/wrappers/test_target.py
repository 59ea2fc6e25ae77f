import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

from tests.engines.agreement import both, chosen, problem_of, resamples
from tests.helpers import friedman

LOG = {"func": np.log1p, "inverse_func": np.expm1}


@pytest.mark.parametrize(
    ("engine", "model"),
    [
        ("linear", TransformedTargetRegressor(Ridge(), **LOG)),
        ("linear", TransformedTargetRegressor(make_pipeline(StandardScaler(), Ridge(30)), **LOG)),
        ("linear", make_pipeline(StandardScaler(), TransformedTargetRegressor(Ridge(30), **LOG))),
        (
            "boosting",
            TransformedTargetRegressor(HistGradientBoostingRegressor(max_iter=3), transformer=PowerTransformer()),
        ),
    ],
)
def test_a_transformed_target_keeps_the_engine_beneath_it(engine, model):
    X, y = friedman(400)
    ours, refitted = both(engine, [model], problem_of(X, y + 5), resamples(400))
    np.testing.assert_allclose(ours, refitted, rtol=1e-6)


def test_a_function_that_may_look_at_other_rows_is_refitted():
    model = TransformedTargetRegressor(Ridge(), func=lambda y: y / 2, inverse_func=lambda y: y * 2)
    assert chosen([model], problem_of(*friedman(400))).name == "refit"
