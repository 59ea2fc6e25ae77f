"""Models that cross-validate inside must never validate on a copy of a training row."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, StackingClassifier, StackingRegressor
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LassoCV, LogisticRegressionCV, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeRegressor

from daskboot import Bootstrap, bias_variance
from daskboot.models.adapters import adapter_for
from daskboot.models.adapters.base import InnerFolds
from daskboot.models.fitting import Recipe
from daskboot.models.inner_splits import keep_copies_together
from daskboot.models.origins import Origins
from tests.engines.agreement import problem_of, resamples
from tests.helpers import friedman

N = 90
GROUPS = np.random.default_rng(0).permutation(np.arange(N) % 30)


pytestmark = pytest.mark.usefixtures("one_core")  # These tests watch the fits.


class Watchful(BaseEstimator):
    """Column 0 names the row or its group. Notes whether it is asked about any that it was fitted on."""

    leaks = None

    def __init__(self, knob=0):
        self.knob = knob

    def fit(self, X, y):
        self.seen_, self.classes_ = set(X[:, 0]), np.unique(y)
        return self

    def predict(self, X):
        Watchful.leaks.append(bool(self.seen_ & set(X[:, 0])))
        return np.zeros(len(X))


class WatchfulRegressor(RegressorMixin, Watchful):
    pass


class WatchfulClassifier(ClassifierMixin, Watchful):
    def predict_proba(self, X):
        return np.column_stack([self.predict(X) + 0.5] * 2)


def search(model, cv=3):
    return GridSearchCV(model, {"knob": [0, 1]}, cv=cv)


REGRESSORS = {
    "search": search(WatchfulRegressor(), KFold(3, shuffle=True)),
    "group splitter": search(WatchfulRegressor(), GroupKFold(3)),
    "ordered splitter": search(WatchfulRegressor(), TimeSeriesSplit(3)),
    "given folds": search(WatchfulRegressor(), PredefinedSplit(np.arange(N) % 3)),
    "in a pipeline": make_pipeline(StandardScaler(), search(WatchfulRegressor())),
    "stacking": StackingRegressor([("a", WatchfulRegressor())]),
    "nested": StackingRegressor([("a", search(WatchfulRegressor(), KFold(3, shuffle=True)))], cv=3),
}
CLASSIFIERS = {
    "calibration": CalibratedClassifierCV(WatchfulClassifier(), cv=3),
    "nested classes": StackingClassifier([("a", search(WatchfulClassifier()))], cv=3),
}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("name", [*REGRESSORS, *CLASSIFIERS])
def test_no_fold_shares_a_row_or_a_group_with_its_training_set(name, grouped):
    rng, Watchful.leaks = np.random.default_rng(0), []
    ids = np.arange(N) % 30 if grouped else np.arange(N)
    X = np.column_stack([ids, rng.random(N)])
    y = rng.integers(2, size=N) if name in CLASSIFIERS else rng.random(N)
    bias_variance((REGRESSORS | CLASSIFIERS)[name], X, y, groups=ids if grouped else None, n_resamples=3)
    assert len(Watchful.leaks) > 9
    assert not any(Watchful.leaks)


NESTS = {
    "stacking": lambda inner: StackingRegressor([("a", inner)], cv=3),
    "falling target": lambda inner: TransformedTargetRegressor(inner, func=np.negative, inverse_func=np.negative),
    "bagging": lambda inner: BaggingRegressor(make_pipeline(inner), n_estimators=1),
    "in a grid": lambda inner: GridSearchCV(Pipeline([("last", Ridge())]), {"last": [inner]}, cv=2),
}


@pytest.mark.parametrize("name", NESTS)
@pytest.mark.parametrize("resampling", [Bootstrap(0.7, replace=False), [np.flatnonzero(GROUPS < 24)]])
def test_nested_folds_keep_groups_whole_though_targets_are_distinct_and_sorted(name, resampling):
    Watchful.leaks = []
    model = NESTS[name](GridSearchCV(WatchfulRegressor(), {"knob": [0]}, cv=3))
    X = np.column_stack([GROUPS, np.arange(N)])
    bias_variance(model, X, np.arange(N) / 7, groups=GROUPS, n_resamples=1, resampling=resampling)
    assert len(Watchful.leaks) > 3
    assert not any(Watchful.leaks)


@pytest.mark.parametrize("step", [SequentialFeatureSelector(GaussianNB(), cv=3), TargetEncoder(cv=3)])
def test_folds_keep_their_strata_under_a_selector_and_an_encoder(step):
    X, y = friedman(N)[0][:, :2], np.arange(N) < 9
    model = make_pipeline(step, GaussianNB())
    keep_copies_together(model, Origins(X, y, np.arange(N), None), 0, None)
    assert [y[test].sum() for _, test in step.cv.split(X, y)] == [3, 3, 3]


def test_a_target_encoder_without_its_deprecated_parameters_shuffles():
    encoder = TargetEncoder()
    vars(encoder).pop("shuffle", None)
    vars(encoder).pop("random_state", None)
    assert adapter_for(encoder).folds(encoder) == InnerFolds(5, stratified=True, shuffle=True)


def test_below_bagging_equal_rows_stay_together():
    Watchful.leaks = []
    X, y = friedman(N)
    model = BaggingRegressor(make_pipeline(search(WatchfulRegressor(), KFold(3, shuffle=True))), n_estimators=2)
    bias_variance(model, X, y, n_resamples=2)
    assert len(Watchful.leaks) > 9
    assert not any(Watchful.leaks)


def fitted(model, X, y, output="value"):
    batch, problem = resamples(len(y), 6), problem_of(X, y, output)
    return [(Recipe(model).fit(problem, batch.drawn(r), r).model, batch.drawn(r)) for r in range(6)]


def test_a_depth_search_no_longer_picks_what_memorises():
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    y = (X[:, 0] > 0.5) + rng.normal(size=300)
    model = GridSearchCV(DecisionTreeRegressor(), {"max_depth": [1, 30]}, cv=KFold(3, shuffle=True))
    assert [each.best_params_["max_depth"] for each, _ in fitted(model, X, y)] == [1] * 6


def test_ridgecv_leaves_out_all_copies_of_a_row_at_once():
    rng, alphas = np.random.default_rng(0), [0.01, 1, 10, 100]
    X = rng.normal(size=(30, 15))
    y = X[:, 0] + rng.normal(size=30)
    for model, drawn in fitted(make_pipeline(RidgeCV(alphas)), X, y)[:3]:

        def error(alpha, drawn=drawn):
            fits = {row: Ridge(alpha).fit(X[drawn[drawn != row]], y[drawn[drawn != row]]) for row in set(drawn)}
            return sum((fits[row].predict(X[[row]])[0] - y[row]) ** 2 for row in drawn)

        best = min(alphas, key=error)
        assert model[-1].alpha_ == best
        assert model.predict(X) == pytest.approx(Ridge(best).fit(X[drawn], y[drawn]).predict(X))


def test_a_target_encoder_does_not_learn_a_rows_target_from_its_copy():
    rng = np.random.default_rng(0)
    X, y = np.arange(200)[:, None], rng.normal(size=200)
    for model, _ in fitted(make_pipeline(TargetEncoder(), Ridge()), X, y):
        assert model[-1].coef_[0] < 0.3  # With the leak it is near 1.


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_path_searches_take_the_folds():
    X, y = friedman(N)
    assert bias_variance(LassoCV(), X, y, n_resamples=3).error < y.var() / 2
    assert bias_variance(LogisticRegressionCV(Cs=3), X, y > np.median(y), n_resamples=3).error < 0.35
