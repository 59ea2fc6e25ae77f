from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import daskboot
from tests.report.runs import HOSTILE, QUICK, table


@pytest.fixture(scope="session")
def result():
    """A finished run by its name. Each is made once."""
    data, tree = table(), DecisionTreeRegressor(max_depth=3)
    X, y = data[["a", "b"]], data["y"]
    labels = pd.Series(np.where(y > 0, HOSTILE[0], HOSTILE[1]), name=HOSTILE[2])
    long = {
        f"make_pipeline(StandardScaler(), Ridge(fit_intercept=True, solver='cholesky', alpha={i}))": Ridge(i)
        for i in range(1, 120, 10)
    }
    makers = {
        "single": lambda: daskboot.bias_variance(tree, data, "y", features=["a", "b"], **QUICK),
        "classes": lambda: daskboot.bias_variance(DecisionTreeClassifier(), X, labels, **QUICK),
        "risk": lambda: daskboot.bias_variance(
            LogisticRegression(), X, labels, loss="brier", scoring="roc_auc", return_predictions=True, **QUICK
        ),
        "compare": lambda: daskboot.compare({"tree": tree, "ridge": Ridge()}, X, y, **QUICK),
        "long names": lambda: daskboot.compare(long, X, y, engine="refit", n_resamples=5),
        "hostile": lambda: daskboot.compare(
            {name: Ridge(100 * at) for at, name in enumerate(HOSTILE)}, X, y.rename(HOSTILE[2]), **QUICK
        ),
        "sweep": lambda: daskboot.sweep(tree, X, y, param_name="max_depth", param_range=[1, 3, None], **QUICK),
        "curve": lambda: daskboot.learning_curve(tree, X, y, train_sizes=[1.0, 0.2, 50], **QUICK),
        "one resample": lambda: daskboot.bias_variance(tree, X, y, engine="refit", n_resamples=1),
        "one resample each": lambda: daskboot.sweep(
            tree, X, y, param_name="max_depth", param_range=[1, 2], engine="refit", n_resamples=1
        ),
        "no error": lambda: daskboot.bias_variance(tree, X, 0 * y + 1, **QUICK),
        "outputs": lambda: daskboot.bias_variance(tree, X, data[["y", "b"]], **QUICK),
        "test set": lambda: daskboot.bias_variance(tree, X[:70], y[:70], test=(X[70:], y[70:]), **QUICK),
        "tol": lambda: daskboot.bias_variance(tree, X, y, tol=0.5, engine="refit"),
        "diagnosis": lambda: daskboot.diagnose(tree, X, y.rename(HOSTILE[0]), engine="refit", n_resamples=20),
    }
    return cache(lambda name: makers[name]())
