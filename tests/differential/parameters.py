"""One parameter at a time, at odd values. An engine must give what refitting gives, be it an error."""

import warnings

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, kernel_ridge, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.base import clone, is_classifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier, XGBRegressor

from daskboot import FitError
from daskboot.engines.choice import ANY_FAST, choose
from daskboot.engines.refit import Refit
from tests.engines.agreement import problem_of, resamples
from tests.helpers import friedman

N_ROWS = 1_300  # enough for the trial to take a sample
ODD_VALUES = [None, True, False, -1, 0, 1, 2, np.int64(3), 40, 700, -0.5, 0.0, 0.3, 1.0, 2.0, np.inf, "2", "auto"]
LONG_FITS = {
    "n_estimators": [700],
    "max_iter": [700],
    "degree": [40, 700],
    "C": [700, np.inf],
    "num_parallel_tree": [700],
}
LEFT_ALONE = {"n_jobs", "verbose", "verbosity", "device"}  # They start threads, print, or look for hardware.
SEEDED = {"n_estimators": 4, "random_state": 1}
LIGHTGBM = SEEDED | {"subsample": 0.8, "subsample_freq": 1, "verbose": -1}
LIGHTGBM_KEYWORDS = ["bagging_fraction", "feature_fraction", "lambda_l2", "max_bin", "min_data_in_leaf", "is_unbalance"]
MODELS = [
    tree.DecisionTreeRegressor(random_state=1),
    tree.DecisionTreeClassifier(random_state=1, max_depth=4),
    ensemble.RandomForestRegressor(**SEEDED),
    ensemble.ExtraTreesClassifier(**SEEDED, max_depth=4),
    ensemble.GradientBoostingRegressor(**SEEDED, subsample=0.8, max_depth=2, min_samples_leaf=30),
    ensemble.HistGradientBoostingRegressor(max_iter=4, early_stopping=True),
    ensemble.HistGradientBoostingClassifier(max_iter=4),
    XGBRegressor(**SEEDED, subsample=0.8),
    XGBClassifier(**SEEDED),
    LGBMRegressor(**LIGHTGBM),
    LGBMClassifier(**LIGHTGBM),
    linear_model.LinearRegression(),
    linear_model.Ridge(),
    linear_model.RidgeCV(),
    linear_model.ElasticNet(0.01),
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    linear_model.TweedieRegressor(),
    kernel_ridge.KernelRidge(),
    naive_bayes.GaussianNB(),
    neighbors.KNeighborsRegressor(),
    neural_network.MLPRegressor(hidden_layer_sizes=[4], max_iter=3),
    svm.SVC(),
]
ALLOWED_GAP = 0.05  # of the spread of the predictions


def variants(model):
    keywords = [*LIGHTGBM_KEYWORDS, "scale_pos_weight", "min_data_in_bin"] if "LGBM" in type(model).__name__ else []
    for name in sorted({*model.get_params(), *keywords} - LEFT_ALONE):
        yield from ({name: value} for value in ODD_VALUES if value not in LONG_FITS.get(name, ()))


def difference(model, settings):
    """What an engine does otherwise than refitting, in words, or None."""
    X, y = friedman(N_ROWS)
    problem = problem_of(X, y > 16, "label") if is_classifier(model) else problem_of(X, y.round())
    model, batch = clone(model).set_params(**settings), resamples(N_ROWS, 1)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        (choice,) = choose([model], problem, ANY_FAST)
        if choice.decision.engine == "refit":
            return None
        try:
            expected = Refit([model], problem).fit_predict(batch).values
        except FitError as error:
            predictions = choice.driver.engine.fit_predict(batch)
            return None if predictions.declined.all() else f"The engine answers where the model fails: {error}"
        found = choice.driver.fit_predict(batch).values
    gap = np.abs(found - expected).mean()
    return None if gap <= ALLOWED_GAP * expected.std() + 1e-6 else f"The predictions differ by {gap:.3g}."
