"""The model that is fitted is the user's: other libraries' models, and odd parameters, against a literal loop."""

import pickle
from copy import deepcopy
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, MultiTaskLasso, Ridge, RidgeCV, SGDRegressor
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV
from sklearn.multioutput import MultiOutputRegressor, RegressorChain
from sklearn.neighbors import KNeighborsRegressor, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from daskboot import InputError, bias_variance, sweep
from daskboot.models.analysis import analyse
from tests.helpers import Mean, blobs, draws, friedman, squared_terms, terms

X, y = friedman(60)
DRAWS = draws(60, 3)
HALVES = [np.random.default_rng(seed).permutation(60)[:40] for seed in range(3)]  # with no copies
WORDS = np.where(y > np.quantile(y, 0.7), "rare", "usual")


def loop(model, X=X, y=y, resamples=DRAWS, **weights):
    """Deep copies, since `clone` fails on some. A label counts as its one-hot row, over √2."""
    classes = np.unique(y) if y.dtype.kind in "Ub" else None

    def numbers(values):
        return values.astype(float) if classes is None else (values.reshape(-1, 1) == classes) * 1.0

    found = [[] for _ in y]
    for drawn in resamples:
        fitted = deepcopy(model).fit(X[drawn], y[drawn], **{name: w[drawn] for name, w in weights.items()})
        oob = np.setdiff1d(np.arange(len(y)), drawn)
        for row, prediction in zip(oob, numbers(fitted.predict(X[oob])), strict=True):
            found[row].append(prediction)
    return pytest.approx(squared_terms([np.array(each) for each in found], numbers(y)))


def ours(model, X=X, y=y, resamples=DRAWS, **keywords):
    return terms(bias_variance(model, X, y, resampling=resamples, **keywords))


def test_a_chain_without_cv_gets_none():
    both = np.c_[y, 2 * y + X[:, 2]]
    model = RegressorChain(DecisionTreeRegressor(random_state=0), random_state=0)
    assert ours(model, y=both) == loop(model, y=both)


def test_a_share_as_cv_is_one_stratified_split():
    model = TunedThresholdClassifierCV(LogisticRegression(), cv=0.3, random_state=0, thresholds=5)
    assert ours(model, y=WORDS, resamples=HALVES) == loop(model, y=WORDS, resamples=HALVES)


def test_the_parameters_of_an_unknown_class_are_left_alone():
    class Scaled(Mean):
        def __init__(self, cv=0.5, num_threads=3):
            self.cv, self.num_threads = cv, num_threads

        def predict(self, X):
            return super().predict(X) * self.cv + self.num_threads

    assert ours(Scaled()) == loop(Scaled())
    assert analyse(Scaled(KFold())).notes[0].startswith("Scaled holds rows out by a split of its own")


def test_a_part_that_gets_a_subclass_is_reached_through_what_a_constructor_made_of_it():
    class Scaling(BaseEstimator):
        def __init__(self, model):
            self.model = model
            self.steps = make_pipeline(StandardScaler(), model)
            self.shift = 0

        def fit(self, X, y):
            self.steps.fit(X, y)
            return self

        def predict(self, X):
            return self.steps.predict(X) + self.shift

    def build():
        model = Scaling(RidgeCV([0.1, 3, 30]))
        model.shift = 2
        return model

    shifted = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), RidgeCV([0.1, 3, 30])),
        func=np.asarray,
        inverse_func=lambda y: y + 2,
        check_inverse=False,
    )
    assert ours(build) == pytest.approx(ours(shifted))
    assert ours(build) != loop(build())


def test_a_frozen_part_is_left_as_it_was_and_noted():
    fitted = HistGradientBoostingClassifier(max_iter=2).fit(X, WORDS)
    before = pickle.dumps(fitted)
    model = CalibratedClassifierCV(FrozenEstimator(fitted), cv=2)
    result = bias_variance(model, X, WORDS, resampling=DRAWS)
    assert pickle.dumps(fitted) == before
    assert "HistGradientBoostingClassifier is frozen, and was not refitted" in result.to_dict()["added"][0]


def test_a_split_that_cannot_be_reached_is_noted():
    class Own(SGDRegressor):
        pass

    assert "copies of a row on both sides" in analyse(make_pipeline(Own(early_stopping=True))).notes[0]
    assert analyse(Own()).notes == analyse(SGDRegressor(early_stopping=True)).notes == []


@pytest.mark.parametrize("model", [MultiOutputRegressor(Ridge()), make_pipeline(StandardScaler(), MultiTaskLasso(0.1))])
def test_a_column_target_stays_a_column_where_that_is_needed(model):
    assert ours(model, y=y[:, None]) == loop(model, y=y[:, None])


def test_weights_reach_a_pipeline_inside_any_wrapper():
    pipeline, weights = make_pipeline(StandardScaler(), Ridge()), 1 + 9 * X[:, 0]
    expected = pytest.approx(ours(pipeline, sample_weight=weights))
    assert ours(TransformedTargetRegressor(pipeline), sample_weight=weights) == expected
    assert ours(VotingRegressor([("only", pipeline)]), sample_weight=weights) == expected
    assert (
        ours(make_pipeline(make_pipeline(StandardScaler(), "passthrough"), Ridge()), sample_weight=weights) == expected
    )


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(SVR(kernel="precomputed"), {"C": [1]}),
        GridSearchCV(SVR(), {"kernel": ["precomputed"]}),
        TransformedTargetRegressor(SVR(kernel="precomputed")),
        make_pipeline(FunctionTransformer(np.exp), SVR(kernel="precomputed")),
    ],
)
def test_a_pairwise_model_is_refused_at_any_depth(model):
    with pytest.raises(InputError, match="precomputed"):
        ours(model, X @ X.T)


def test_a_pipeline_may_make_its_own_distances():
    model = make_pipeline(KNeighborsTransformer(), KNeighborsRegressor(metric="precomputed"))
    assert ours(model) == loop(model)


@pytest.mark.filterwarnings("error:The fast engine failed")
def test_polars_output_between_steps():
    model = make_pipeline(StandardScaler(), GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=2)).set_output(
        transform="polars"
    )
    assert ours(model, resamples=HALVES) == loop(model, resamples=HALVES)


@pytest.mark.usefixtures("imbalanced_learn")
def test_steps_before_xgboost_see_the_users_labels():
    from imblearn.over_sampling import RandomOverSampler
    from imblearn.pipeline import make_pipeline
    from xgboost import XGBClassifier

    def model(rare):
        return make_pipeline(
            RandomOverSampler(sampling_strategy={rare: 50}, random_state=0), XGBClassifier(n_estimators=2)
        )

    assert ours(model("rare"), y=WORDS) == pytest.approx(ours(model(0), y=(WORDS == "usual") * 1))


@pytest.mark.parametrize("objective", ["multi:softprob", "multi:softmax"])
@pytest.mark.parametrize("loss", ["brier", "zero_one"])
def test_xgboost_with_a_multiclass_objective_may_lack_a_class(objective, loss):
    from xgboost import XGBClassifier

    labels = np.where(np.arange(60) == 0, 1, 2 * (X[:, 0] > 0.5))
    model = XGBClassifier(n_estimators=9, objective=objective, num_class=3)
    assert ours(model, y=labels, resamples=[np.arange(1, 40)], loss=loss)[2] < 0.2


def test_a_seed_under_another_name_is_kept():
    from lightgbm import LGBMRegressor

    model = LGBMRegressor(n_estimators=3, min_child_samples=3, colsample_bytree=0.4, seed=5, verbose=-1, n_jobs=1)
    assert ours(model) == loop(model)


@pytest.mark.usefixtures("imbalanced_learn")
def test_imbalanced_learn_equals_the_loop():
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline

    model = make_pipeline(SMOTE(random_state=0, k_neighbors=2), LogisticRegression())
    assert ours(model, y=WORDS) == loop(model, y=WORDS)


MLXTEND_MISREADS_THE_VERSION = pytest.mark.skipif(
    version("scikit-learn") < "1.4", reason="mlxtend compares versions as text, and takes 1.10 for older than 1.4"
)


@pytest.mark.parametrize("cv", [0, None, pytest.param(2, marks=MLXTEND_MISREADS_THE_VERSION)])
def test_mlxtends_selector_equals_the_loop(cv):
    from mlxtend.feature_selection import SequentialFeatureSelector
    from sklearn.naive_bayes import GaussianNB

    model = make_pipeline(SequentialFeatureSelector(GaussianNB(), cv=cv), GaussianNB())
    assert ours(model, X[:, :3], WORDS, HALVES) == loop(model, X[:, :3], WORDS, HALVES)


@pytest.mark.system
def test_mlxtends_stacking_and_category_encoders_equal_the_loop():
    from category_encoders import TargetEncoder
    from category_encoders.wrapper import NestedCVWrapper
    from mlxtend.regressor import StackingCVRegressor

    stacking = StackingCVRegressor([Ridge(), SVR()], Ridge(), cv=2, random_state=0)
    assert ours(stacking, resamples=HALVES) == loop(stacking, resamples=HALVES)
    levels = (X * 4).astype(int)
    for encoder in (TargetEncoder(cols=[0]), NestedCVWrapper(TargetEncoder(cols=[0]), cv=2, random_state=0)):
        model = make_pipeline(encoder, LogisticRegression())
        assert ours(model, levels, y > 14, HALVES) == loop(model, levels, y > 14, HALVES)


@pytest.mark.system
def test_catboost_equals_the_loop_and_leaves_no_trace(tmp_path, monkeypatch, capfd):
    from catboost import CatBoostClassifier, CatBoostRegressor

    monkeypatch.chdir(tmp_path)
    given = {"iterations": 3, "random_seed": 1, "ignored_features": [1]}
    tidy = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    features, classes = blobs(60)
    for make, data in [
        (CatBoostRegressor, (X, y)),
        (CatBoostClassifier, (X, WORDS)),
        (CatBoostClassifier, (X, y > 14)),
        (lambda **settings: make_pipeline(StandardScaler(), CatBoostRegressor(**settings)), (X, y)),
    ]:
        assert ours(make(**given), *data) == loop(make(**given, **tidy), *data)
    assert ours(CatBoostClassifier(iterations=20), features, classes)[2] < 0.5
    frame = pd.DataFrame({"x": X[:, 0], "word": WORDS})
    model = CatBoostRegressor(iterations=3, cat_features=["word"])
    swept = sweep(model, frame, y, param_name="depth", param_range=[1, 4], resampling=DRAWS)
    assert swept[1].error != swept[4].error
    assert terms(swept[4]) == ours(CatBoostRegressor(iterations=3, cat_features=["word"], depth=4), frame)
    assert ours(GridSearchCV(model, {"depth": [1, 2]}, cv=2), frame)[2] < 2 * y.var()
    assert ours(model, frame, resamples=[DRAWS[0]] * 3)[1] > 0  # Each replicate has a seed of its own.
    assert capfd.readouterr().out == ""
    assert not list(tmp_path.iterdir())


def test_a_sweep_takes_a_boosters_own_keywords_but_no_misspelt_one():
    from lightgbm import LGBMRegressor
    from xgboost import XGBRegressor

    features, target = friedman(320)
    for model, name, value in [
        (LGBMRegressor(n_estimators=3, verbose=-1), "min_data_in_leaf", 90),
        (LGBMRegressor(n_estimators=3, verbose=-1), "max_bins", 3),
        (XGBRegressor(n_estimators=3), "eta", 0.9),
        (XGBRegressor(n_estimators=3, objective="reg:tweedie"), "tweedie_variance_power", 1.1),
    ]:
        piped = make_pipeline(StandardScaler(), model)
        swept = sweep(piped, features, target, param_name=name, param_range=[value], resampling=DRAWS)
        assert terms(swept[value]) == loop(
            make_pipeline(StandardScaler(), deepcopy(model).set_params(**{name: value})), features, target
        )
        with pytest.raises(InputError, match=f"Did you mean .*{name}"):
            sweep(model, X, y, param_name=f"{name}x", param_range=[value])


def test_rankers_are_refused_in_any_guise():
    from catboost import CatBoost, CatBoostRanker
    from lightgbm import LGBMRanker, LGBMRegressor
    from xgboost import XGBRanker, XGBRegressor

    for model in [
        XGBRanker(),
        XGBRegressor(objective="rank:pairwise"),
        make_pipeline(StandardScaler(), LGBMRanker()),
        GridSearchCV(LGBMRegressor(objective="lambdarank"), {}),
        CatBoostRanker(loss_function="RMSE"),
        lambda: CatBoost({"loss_function": "QueryRMSE"}),
    ]:
        with pytest.raises(InputError, match="is a ranker"):
            bias_variance(model, X, y.round())


@pytest.mark.parametrize(("groups", "text"), [(None, []), (np.arange(60) // 3, []), (np.arange(60) // 3, ["word"])])
def test_catboost_validates_on_rows_that_it_has_not_trained_on(groups, text, monkeypatch):
    from catboost import CatBoostRegressor

    seen = []
    fit = CatBoostRegressor.fit

    def spying(self, X, y, **params):
        held_out = params["eval_set"]
        seen.append((y, params["sample_weight"], np.asarray(held_out.get_label(), float), held_out.get_weight()))
        return fit(self, X, y, **params)

    monkeypatch.setattr(CatBoostRegressor, "fit", spying)
    model = CatBoostRegressor(iterations=2, eval_fraction=0.25, cat_features=text)
    numbers = np.arange(1.0, 61)
    table = pd.DataFrame({"x": X[:, 0], "word": WORDS})[["x", *text]]
    result = bias_variance(model, table, numbers, n_resamples=1, groups=groups, sample_weight=numbers)
    [(trained, trained_weights, judged, judged_weights)] = seen
    units = np.arange(60) if groups is None else groups
    assert not set(units[trained.astype(int) - 1]) & set(units[judged.astype(int) - 1])
    times_drawn = np.concatenate([trained_weights / trained, judged_weights / judged])
    assert (times_drawn.sum(), set(times_drawn) == {1}) == (60, not text)
    assert result.to_dict()["added"] == []


@pytest.mark.parametrize(
    ("settings", "params"),
    [({"cat_features": ["word"]}, {}), ({"cat_features": np.array([0])}, {}), ({}, {"cat_features": ["word"]})],
    ids=["names", "positions", "in params"],
)
def test_catboost_does_not_learn_a_rows_target_from_its_copies(settings, params):
    from catboost import CatBoostRegressor

    table = pd.DataFrame({"word": (np.arange(60) // 2).astype(str), "x": X[:, 0]})
    weights, offsets = 1 + X[:, 1], X[:, 2]
    model = CatBoostRegressor(iterations=5, random_seed=0, verbose=0, allow_writing_files=False, **settings)
    keywords = {"sample_weight": weights, "params": params | {"baseline": offsets}, "return_predictions": True}

    found = bias_variance(model, table, y, resampling=DRAWS[:1], **keywords).predictions

    rows = pd.unique(DRAWS[0])
    summed = (np.bincount(DRAWS[0], minlength=60) * weights)[rows]
    model.fit(table.iloc[rows], y[rows], sample_weight=summed, baseline=offsets[rows], **params)
    expected = (model.predict(table) + offsets)[found["row"]]
    assert found["prediction"].to_numpy() == pytest.approx(expected)
