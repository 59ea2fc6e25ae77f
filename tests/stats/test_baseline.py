from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

from daskboot import bias_variance
from daskboot.stats.baseline import Targets, best_constant
from daskboot.stats.losses import loss_named

rng = np.random.default_rng(0)
X, weights = rng.normal(size=(90, 2)), rng.integers(0, 4, 90).astype(float)
COUNTS = np.sort(rng.poisson(1.0, 90))  # The first blocks hold nothing but zeros.


@pytest.mark.parametrize(
    ("loss", "y", "metric"),
    [
        ("squared_error", 1e9 + X, metrics.mean_squared_error),
        ("poisson", COUNTS, metrics.mean_poisson_deviance),
        ("gamma", COUNTS + 0.5, metrics.mean_gamma_deviance),
        ("tweedie:1.3", COUNTS, partial(metrics.mean_tweedie_deviance, power=1.3)),
        ("zero_one", COUNTS.clip(0, 2), metrics.zero_one_loss),
        ("brier", COUNTS.clip(0, 1), metrics.brier_score_loss),
        ("brier", COUNTS.clip(0, 2), metrics.brier_score_loss),
        ("log_loss", COUNTS.clip(0, 2), metrics.log_loss),
    ],
)
def test_the_baseline_is_the_error_of_a_dummy_however_the_rows_are_cut(loss, y, metric):
    output = loss_named(loss).output
    dummy = (DummyRegressor() if output == "value" else DummyClassifier()).fit(X, y, sample_weight=weights)
    constant = dummy.predict_proba(X) if output == "probability" else dummy.predict(X)
    expected = pytest.approx(metric(y, constant, sample_weight=weights), rel=1e-6)
    result = bias_variance(dummy, X, y, loss=loss, sample_weight=weights, n_resamples=30)
    assert result.baseline_error == expected

    (rows,), used = result._outcome.blocks, result._outcome.tally.loss
    blocks = [part for cut in np.split(np.arange(90), 9) for part in Targets.of(used, rows.y[cut], weights[cut])]
    assert best_constant(used, blocks, read=None)[1] == expected


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("y", [X[:, :1], np.sort(X[:, :1], axis=0), COUNTS[:, None].astype(float)])
def test_a_quantiles_baseline_is_the_least_loss_of_any_constant_however_the_rows_are_cut(quantile, y):
    loss = loss_named(f"pinball:{quantile}")
    cuts = [(y[cut], weights[cut]) for cut in np.split(np.arange(90), 9)]
    blocks = [part for cut in cuts for part in Targets.of(loss, *cut)]

    _, error = best_constant(loss, blocks, lambda: iter(cuts))

    of_each = [metrics.mean_pinball_loss(y, np.full(90, c), alpha=quantile, sample_weight=weights) for c in y[:, 0]]
    assert error == pytest.approx(min(of_each))


def test_the_baseline_is_of_the_rows_that_were_scored():
    result = bias_variance(DummyRegressor(), X, X[:, 0], test=(X[:20], X[:20, 1]), n_resamples=3)
    assert result.baseline_error == pytest.approx(X[:20, 1].var())
