import numpy as np
import pytest

from daskboot.stats.diagnosis.few_rows import variance_share
from daskboot.stats.diagnosis.sample import Sample
from daskboot.stats.losses import SquaredError


@pytest.mark.parametrize("n_features", [40, 150, 400])
def test_nested_fits_of_least_squares_give_its_share_of_variance_on_either_side_of_the_pole(n_features):
    """The target is pure noise. Of the error on 200 rows, p/200 is then Variance, or 200/p if that is less."""
    rng = np.random.default_rng(0)
    new_rows = rng.normal(size=(2_000, n_features))
    larger, smaller = [], []
    for _ in range(10):
        X, y = rng.normal(size=(200, n_features)), rng.normal(size=(200, 1))
        larger.append(new_rows @ np.linalg.lstsq(X, y)[0])
        smaller.append(new_rows @ np.linalg.lstsq(X[:100], y[:100])[0])
    rows = np.arange(20_000)
    sample = Sample(SquaredError(1), rng.normal(size=(20_000, 1)), np.ones(20_000), rows, rows % 5, rows)
    found = variance_share(sample, np.vstack(larger), np.vstack(smaller), overlap=0.5)
    assert found == pytest.approx(min(n_features / 200, 200 / n_features), rel=0.15)
