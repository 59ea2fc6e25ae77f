import numpy as np
import pytest
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import daskboot
from tests.engines.agreement import both, chosen, problem_of, resamples
from tests.helpers import blobs, friedman


@pytest.mark.parametrize(
    ("engine", "model"),
    [
        ("linear", BaggingRegressor(Ridge(), 20)),
        ("linear", BaggingRegressor(Ridge(), 4, max_samples=0.5, bootstrap=False, random_state=3)),
        ("linear", make_pipeline(StandardScaler(), BaggingRegressor(Ridge(30), 4, max_samples=90))),
        ("linear", BaggingRegressor(make_pipeline(StandardScaler(), Ridge(30)), 4)),
        ("neighbors", BaggingRegressor(KNeighborsRegressor(), 4)),
        ("tree", BaggingRegressor(DecisionTreeRegressor(max_depth=2), 4)),
    ],
)
def test_the_bags_are_those_that_the_model_draws(engine, model):
    ours, refitted = both(engine, [model], problem_of(*friedman(400)), resamples(400))
    np.testing.assert_allclose(ours, refitted, rtol=1e-6)


@pytest.mark.parametrize("output", ["label", "probability"])
def test_a_classifier_averages_its_bags_probabilities(output):
    model = BaggingClassifier(LogisticRegression(), 4)
    ours, refitted = both("logistic", [model], problem_of(*blobs(400), output), resamples(400))
    np.testing.assert_allclose(ours, refitted, atol=1e-5)


def test_the_default_trees_give_the_terms_of_refitting():
    X, y = friedman(400)
    ours, refitted = (
        daskboot.bias_variance(BaggingRegressor(n_estimators=3), X, y, n_resamples=30, engine=e)
        for e in ("auto", "refit")
    )
    assert (ours.engine, ours.n_refitted) == ("tree", 0)
    assert ours.variance == pytest.approx(refitted.variance, abs=3 * refitted.standard_error.variance)


@pytest.mark.parametrize(
    "model", [BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=5)), BaggingRegressor(max_features=0.5)]
)
def test_bags_that_are_not_repeated_rows_of_all_features_are_refitted(model):
    assert chosen([model], problem_of(*friedman(400))).name == "refit"
