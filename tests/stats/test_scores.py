import numpy as np
import pytest
from sklearn.metrics import get_scorer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from daskboot.stats.scores import SCORES
from tests.helpers import blobs, friedman


@pytest.mark.parametrize("name", SCORES)
def test_a_score_with_weights_is_scikit_learns_on_repeated_rows(name):
    score = SCORES[name]
    X, y = friedman() if score.output == "value" else blobs(classes=2)
    model = (DecisionTreeRegressor if score.output == "value" else DecisionTreeClassifier)(max_depth=2).fit(
        X[:60], y[:60]
    )
    predictions = model.predict_proba(X) if score.output == "probability" else model.predict(X)[:, None]
    copies = np.random.default_rng(0).integers(1, 4, len(y))
    expected = get_scorer(name)(model, X.repeat(copies, axis=0), y.repeat(copies))
    assert score.of(y[:, None] if score.output == "value" else y, predictions, copies) == pytest.approx(expected)
