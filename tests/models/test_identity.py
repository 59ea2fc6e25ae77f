import json
from functools import partial

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from daskboot import InputError, bias_variance, compare, sweep
from daskboot.models.identity import plain_parameters, same
from daskboot.models.inspection import variant
from tests.helpers import friedman

X, y = friedman(60)


class Own(StandardScaler):
    pass


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SimpleImputer(), FunctionTransformer(lambda X: X), Ridge()),
        RidgeCV(np.array([1.0, 2.0]), cv=KFold(3)),
    ],
)
def test_clones_of_known_classes_are_the_same(model):
    assert same(clone(model), clone(model))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (DecisionTreeRegressor(max_features=1), DecisionTreeRegressor(max_features=1.0)),
        (FunctionTransformer(lambda X: X), FunctionTransformer(lambda X: X)),
        (FunctionTransformer(partial(np.add, 1)), FunctionTransformer(partial(np.add, 2))),
        (StandardScaler(), StandardScaler().set_output(transform="pandas")),
        (RidgeCV(cv=KFold(3)), RidgeCV(cv=KFold(4))),
        (FrozenEstimator(PCA(1).fit(X)), FrozenEstimator(PCA(1).fit(-X[:9]))),
        (Own(), Own()),
    ],
)
def test_what_may_differ_is_not_the_same(one, other):
    assert not same(one, other)


def test_variants_share_their_other_steps_and_leave_the_model_alone():
    model = make_pipeline(Own(), Ridge())
    changed = variant(model, {"ridge__alpha": 5})
    assert (model[-1].alpha, changed[-1].alpha) == (1, 5)
    assert same(variant(changed, {"ridge__alpha": 1.0}), model)


def test_compare_keeps_differently_fitted_steps_apart():
    steps = [FrozenEstimator(PCA(1).fit(X * scale)) for scale in ([9, 1, 1, 1, 1], [1, 1, 1, 9, 1])]
    models = {k: make_pipeline(step, Ridge()) for k, step in enumerate(steps)}
    tall = np.tile(X, (6, 1)), np.tile(y, 6)
    together = compare(models, *tall, n_resamples=3)
    assert together[1].error == pytest.approx(bias_variance(models[1], *tall, n_resamples=3).error)
    assert together[0].error != together[1].error


def test_plain_parameters_hold_no_address_and_change_with_a_parameter():
    def text(n_iter):
        model = RandomizedSearchCV(make_pipeline(FunctionTransformer(lambda X: X), Ridge()), {"a": loguniform(1, 9)})
        return json.dumps(plain_parameters(model.set_params(n_iter=n_iter)), allow_nan=False)

    assert text(2) == text(2) != text(3)
    assert "0x" not in text(2)


@pytest.mark.parametrize("values", [range(10**6), iter(int, 1)])
def test_a_sweep_without_end_is_refused(values):
    with pytest.raises(InputError, match="limit of 200"):
        sweep(Ridge(), X, y, param_name="alpha", param_range=values)
