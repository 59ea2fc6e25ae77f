import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from daskboot.engines.refit import Refit
from daskboot.stats.batch import Batch
from tests.engines.agreement import chosen, problem_of, resamples
from tests.helpers import friedman

WEIGHTS = 0.5 + np.random.default_rng(0).random(500)  # With these, no two different cuts gain the same.


def case(n_classes, output="probability", **settings):
    X, y = friedman(500)
    settings = {"n_estimators": 8, "min_samples_leaf": 15, **settings}  # Nor do two features part a node alike.
    if not n_classes:
        return GradientBoostingRegressor(**settings), problem_of(X, y + 1e6, weights=WEIGHTS)
    labels = y.argsort().argsort() * n_classes // 500
    return GradientBoostingClassifier(**settings), problem_of(X, labels, output, WEIGHTS)


def assert_agrees(models, problem, batch):
    predictions = chosen(models, problem, "boosting").driver.fit_predict(batch)
    assert not predictions.refitted.any()
    np.testing.assert_allclose(
        predictions.values, Refit(models, problem).fit_predict(batch).values, rtol=1e-12, atol=1e-9
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"learning_rate": 0.6, "max_depth": None, "max_leaf_nodes": 5},
        {"ccp_alpha": 0.003, "max_depth": 4},
        {"subsample": 0.8, "max_features": 2, "max_depth": 2, "random_state": 4},
        {"subsample": 0.6, "max_depth": 1},
    ],
    ids=str,
)
def test_predictions_equal_those_of_refit(n_classes, settings):
    model, problem = case(n_classes, **settings)
    assert_agrees([model], problem, resamples(500, 1))


@pytest.mark.system  # It compiles another grower.
@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"loss": "huber"}, WEIGHTS),
        ({"loss": "huber", "subsample": 0.7, "alpha": 0.8}, None),
        ({"loss": "absolute_error", "max_depth": 5}, None),
        ({"loss": "quantile", "alpha": 0.25, "min_samples_leaf": 1}, np.arange(500) % 3 + 1.0),
    ],
)
def test_robust_losses_step_to_scikit_learns_quantiles(settings, weights):
    model, _ = case(0, random_state=0, **settings)
    assert_agrees([model], problem_of(*friedman(500), weights=weights), resamples(500, 2))


def test_a_quantile_whose_slopes_are_rounded_is_refitted():
    model, problem = case(0, loss="quantile", alpha=0.95)
    assert "rounding" in chosen([model], problem).reason


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_it_stops_early_at_scikit_learns_stage(n_classes):
    settings = {"n_iter_no_change": 2, "learning_rate": 0.7, "max_depth": 1}
    models = [case(n_classes, n_estimators=n, **settings)[0] for n in (3, 200)]
    assert_agrees(models, case(n_classes)[1], resamples(500, 2))


def test_models_that_differ_in_length_are_stages_of_one():
    assert_agrees([case(0, n_estimators=n)[0] for n in (6, 1, 3)], case(0)[1], resamples(500, 1))


@pytest.mark.parametrize("output", ["label", "probability"])
def test_a_resample_may_lack_classes(output):
    model, problem = case(4, output, n_estimators=2)
    counts = np.array([problem.y != 1, problem.y % 2 == 1], np.int32)
    assert_agrees([model], problem, Batch.of(np.arange(2), np.arange(2), counts))
