"""Splits that take no splitter must keep the copies of a row together too."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, NuSVC

from daskboot.models.fitting import Recipe
from daskboot.models.inner_splits import keep_copies_together
from daskboot.models.origins import Origins
from tests.engines.agreement import problem_of, resamples
from tests.models.test_folds import Watchful, WatchfulClassifier

N = 200
DRAWN = resamples(N, 1).drawn(0)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 20))
NOISE = RNG.normal(size=N)


def fitted(model, X, y, output="value"):
    return Recipe(model).fit(problem_of(X, y, output), DRAWN, 0).model


@pytest.mark.skipif(not hasattr(SVC(), "probability"), reason="scikit-learn has removed the parameter")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("model", "container"),
    [(SVC(C=10), np.asarray), (SVC(C=0.9, class_weight="balanced"), sparse.csr_matrix), (NuSVC(), np.asarray)],
)
def test_an_svm_is_the_same_machine_and_on_noise_it_is_less_sure_than_in_a_plain_loop(model, container):
    y = NOISE > 0.2
    model = clone(model).set_params(probability=True, tol=1e-7, random_state=0)
    loop = clone(model).fit(X[DRAWN], y[DRAWN])
    ours = fitted(model, container(X), y, "probability")
    assert ours.decision_function(X) == pytest.approx(loop.decision_function(X), abs=1e-4)
    unseen = np.delete(X, DRAWN, axis=0)
    assert ours.predict_proba(unseen)[:, 1].std() < 0.75 * loop.predict_proba(unseen)[:, 1].std()


@pytest.mark.system
@pytest.mark.parametrize("name", ["LeaveOneOutEncoder", "CatBoostEncoder"])
def test_an_encoder_does_not_learn_a_rows_target_from_its_copies(name):
    import category_encoders

    frame = pd.DataFrame({"level": np.arange(N).astype(str), "x": X[:, 0]})
    columns = make_column_transformer((getattr(category_encoders, name)(), ["level"]), remainder="passthrough")
    steps = columns.set_output(transform="pandas")
    assert clone(steps).fit_transform(frame.iloc[DRAWN].reset_index(drop=True), NOISE[DRAWN]).iloc[:, 0].std() > 0.3
    model = make_pipeline(steps, LinearRegression())
    assert fitted(model, frame, NOISE)[-1].coef_[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.usefixtures("imbalanced_learn")
def test_the_hardness_of_a_row_is_judged_without_its_copies():
    from imblearn.pipeline import make_pipeline
    from imblearn.under_sampling import InstanceHardnessThreshold

    Watchful.leaks = []
    model = make_pipeline(InstanceHardnessThreshold(estimator=WatchfulClassifier()), GaussianNB())
    fitted(model, X, (NOISE > 0.5).astype(int), "label")
    assert Watchful.leaks == [False] * 5


@pytest.mark.usefixtures("imbalanced_learn")
def test_the_sampler_keeps_the_rows_that_are_easiest_out_of_fold():
    from imblearn.under_sampling import InstanceHardnessThreshold

    y = (X[DRAWN, 0] + NOISE[DRAWN] > 1).astype(int)
    frame = pd.DataFrame(X[DRAWN], index=DRAWN)
    sampler = InstanceHardnessThreshold(estimator=GaussianNB(), random_state=3)
    kept, kept_y = keep_copies_together(sampler, Origins(frame, y, DRAWN, None), 0, None).fit_resample(frame, y)

    ease = np.zeros(N)
    distinct = pd.Series(y, DRAWN)[~frame.index.duplicated()]
    for _, test in StratifiedKFold(shuffle=True, random_state=3).split(distinct, distinct):
        held = np.isin(DRAWN, distinct.index[test])
        ease[held] = GaussianNB().fit(frame[~held], y[~held]).predict_proba(frame[held])[:, 0]
    easiest = (y == 0) & (ease >= np.quantile(ease[y == 0], 1 - y.sum() / (y == 0).sum()))
    assert kept.index.tolist() == [*DRAWN[easiest], *DRAWN[y == 1]]
    assert kept_y.tolist() == [0] * easiest.sum() + [1] * y.sum()


def test_rows_of_unknown_origin_are_copies_only_if_their_targets_are_equal_too():
    levels = (X[:, :1] > 0).astype(float)
    model = keep_copies_together(RidgeCV([1e-9]), Origins(X, X[:, 1], np.arange(N), None), 0, None)
    assert model.fit(levels, NOISE).coef_ == pytest.approx(LinearRegression().fit(levels, NOISE).coef_)
