import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.naive_bayes import GaussianNB

from daskboot.engines.naive_bayes import NaiveBayes
from daskboot.engines.refit import Refit
from daskboot.stats.batch import Batch
from tests.engines.agreement import problem_of, resamples


@pytest.mark.parametrize("output", ["label", "probability"])
@pytest.mark.parametrize("load", [load_wine, load_digits])
def test_predictions_are_those_of_refitting_even_where_a_class_is_not_drawn(load, output):
    X, y = load(return_X_y=True)
    counts = resamples(len(y), 3).counts
    counts[1, y == 0] = 0
    problem, batch = problem_of(X + 1e4, y, output), Batch.of(np.arange(3), np.arange(3), counts)
    ours = NaiveBayes([GaussianNB()], problem).fit_predict(batch)
    assert not ours.declined.any()
    np.testing.assert_allclose(ours.values, Refit([GaussianNB()], problem).fit_predict(batch).values, atol=1e-6)


def test_a_resample_with_no_variance_is_left_to_the_model():
    engine = NaiveBayes([GaussianNB()], problem_of(np.ones((20, 2)), np.arange(20) % 2, "label"))
    assert engine.fit_predict(resamples(20)).declined.all()
