"""The remedies of a diagnosis are followed, and scored on new rows. benchmarks/advice.py does so on real tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, mean_squared_error, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import daskboot
from daskboot import InputError, compare, diagnose, sweep
from daskboot.api import diagnosing
from daskboot.models.inspection import variant
from daskboot.models.tuning import candidates
from daskboot.report.diagnosis.advice import advised
from daskboot.stats.diagnosis.standings import Choice


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    return X, X.a + X.b**2 + rng.normal(size=n_rows)


X, Y = table(800, 0)
NEW_X, NEW_Y = table(20_000, 1)


@pytest.fixture(autouse=True)
def quick_panel(monkeypatch):
    monkeypatch.setattr(diagnosing, "_panel_texts", lambda loss, sizes: ["ridge"])


def error_on_new_rows(model):
    return mean_squared_error(NEW_Y, clone(model).fit(X, Y).predict(NEW_X))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (LGBMRegressor(n_estimators=5, num_leaves=7, verbose=-1), "n_estimators from 5 to"),
        (XGBRegressor(n_estimators=40), "max_depth from 6 to"),
        (make_pipeline(StandardScaler(), KNeighborsRegressor(1)), "Raising n_neighbors from 1 to"),
    ],
)
def test_tuning_is_advised_in_the_users_terms_and_cuts_what_it_promises(model, words):
    diagnosis = diagnose(model, X, Y, n_resamples=20)

    cut = diagnosis.to_dict()["cuts"]["tuning"]
    assert cut["low"] < 1 - error_on_new_rows(diagnosis.estimator("tuning")) / error_on_new_rows(model) < cut["high"]
    assert cut["low"] > 0
    assert words in " ".join(diagnosis.summary().split())


def test_each_remedys_estimator_takes_the_raw_table_and_errs_as_promised():
    def with_text(features):
        return features.assign(c=np.where(features.c > 0, "north", "south"))

    diagnosis = diagnose(DecisionTreeRegressor(), with_text(X), Y, n_resamples=40)

    assert diagnosis.remedies.loc["tuning", "detail"].startswith(("min_samples_leaf=", "max_depth="))
    for remedy in ("tuning", "other_model", "bagging", "recalibration"):
        fitted = pickle.loads(pickle.dumps(clone(diagnosis.estimator(remedy)).fit(with_text(X), Y)))
        error = mean_squared_error(NEW_Y, fitted.predict(with_text(NEW_X)))
        assert error == pytest.approx(diagnosis.remedies.loc[remedy, "error"], rel=0.15)
    with pytest.raises(InputError, match="no model for the remedy"):
        diagnosis.estimator("rows_2x")


def test_a_remedys_model_asks_for_the_groups_that_the_diagnosis_drew():
    patient = np.arange(400) // 4
    visits = X.iloc[patient]  # A tree knows a patient by any other visit, so folds of rows would leave it as it is.
    y = Y.to_numpy()[patient] + np.random.default_rng(0).normal(size=400) / 10
    diagnosis = diagnose(DecisionTreeRegressor(), visits, y, groups=patient, n_resamples=20)

    for remedy in ("bagging", "recalibration"):
        with pytest.raises(InputError, match="drew whole groups"):
            clone(diagnosis.estimator(remedy)).fit(visits, y)
    assert diagnosis.estimator("recalibration").fit(visits, y, groups=patient).line_.shares[0] < 0.8


@pytest.mark.parametrize(("of_bagging", "first"), [(0.16, "bagging"), (0.14, "rows_4x")])
def test_more_rows_are_advised_only_if_nothing_at_hand_is_about_as_good(of_bagging, first):
    cuts = {name: {"value": cut, "low": 0.01, "high": 0.3} for name, cut in [("bagging", of_bagging), ("rows_4x", 0.2)]}
    assert advised({"verdict": "variance", "scores": {}, "cuts": cuts}) == first


def test_a_class_weight_that_causes_the_miss_is_named():
    labels, new_labels = (np.where(y + 0.0 > 3, "rare", "usual") for y in (Y - X.b**2 + 1, NEW_Y - NEW_X.b**2 + 1))
    diagnosis = diagnose(LogisticRegression(class_weight="balanced"), X, labels, n_resamples=20)

    assert diagnosis.remedies.loc["tuning", "detail"] == "class_weight=None"
    assert "Changing class_weight from 'balanced' to None would cut" in " ".join(diagnosis.summary().split())
    for remedy in ("bagging", "recalibration"):
        chances = diagnosis.estimator(remedy).fit(X, labels).predict_proba(NEW_X)[:, 0]
        error = brier_score_loss(new_labels == "rare", chances)
        assert error == pytest.approx(diagnosis.remedies.loc[remedy, "error"], rel=0.25)


def test_a_tuned_xgboost_takes_the_labels_that_the_diagnosis_took():
    labels = np.where(Y > 1, "high", "low")
    tuned = diagnose(XGBClassifier(n_estimators=3, max_depth=2), X, labels, n_resamples=20).estimator("tuning")
    assert tuned.fit(X, labels).score(X, labels) > 0.7


class OwnRidge(Ridge):
    pass


def test_an_unknown_class_is_not_tuned_and_the_summary_says_so():
    diagnosis = diagnose(OwnRidge(), X, Y, n_resamples=20)
    assert np.isnan(diagnosis.remedies.loc["tuning", "gain"])
    assert "Tuning was not tried" in diagnosis.summary()
    with pytest.raises(InputError, match="not tried"):
        diagnosis.estimator("tuning")


@pytest.mark.parametrize(
    ("model", "moved", "left"),
    [
        (TransformedTargetRegressor(make_pipeline(StandardScaler(), Ridge())), "regressor__ridge__alpha", ""),
        (
            VotingRegressor([("r", Ridge()), ("d", DummyRegressor()), ("k", KNeighborsRegressor())]),
            "k__n_neighbors",
            "",
        ),
        (
            GridSearchCV(DecisionTreeRegressor(), {"max_depth": [2]}),
            "estimator__min_samples_leaf",
            "estimator__max_depth",
        ),
        (LGBMRegressor(min_data_in_leaf=100), "min_data_in_leaf", "min_child_samples"),
        (LGBMClassifier(is_unbalance=True), "is_unbalance", "scale_pos_weight"),
        (LGBMRegressor(), "num_leaves", "class_weight"),
        (XGBRegressor(eta=0.5), "eta", "learning_rate"),
    ],
)
def test_the_parameters_are_found_inside_wrappers_and_under_the_names_that_the_user_gave(model, moved, left):
    found = candidates(model)
    names = {change.name for candidate in found for change in candidate}
    assert moved in names
    assert left not in names
    for candidate in found:
        settings = {change.name: change.new for change in candidate}
        assert variant(model, settings).get_params().items() >= settings.items()


def test_the_best_of_many_equal_candidates_is_not_credited_with_its_luck():
    rng = np.random.default_rng(0)
    flattered, honest = [], []
    for gains in rng.normal(size=(100, 50, 30)):
        choice = Choice.among(gains, np.ones(50))
        flattered.append(gains[choice.best].mean())
        honest.append(choice.honest_gain(gains))
    assert np.mean(flattered) > 0.35
    assert abs(np.mean(honest)) < 0.05


def auc_of_model(model, X, y):
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


def test_remedies_in_a_score_hold_on_new_rows_and_are_stored_with_a_checkpoint(tmp_path):
    model = DecisionTreeClassifier(random_state=0)
    scoring = {"roc_auc": "roc_auc", "own": auc_of_model, "depth": lambda model, X, y: model.get_depth()}
    diagnosis = diagnose(model, X, Y > 1, scoring=scoring, n_resamples=20, checkpoint=tmp_path / "run")

    own, tuned = (auc_of_model(each.fit(X, Y > 1), NEW_X, NEW_Y > 1) for each in (model, diagnosis.estimator("tuning")))
    remedies = diagnosis.remedies_by("roc_auc")
    assert 0 < remedies.loc["tuning", "low"] < tuned - own < remedies.loc["tuning", "high"]
    assert remedies.loc["recalibration", "gain"] == pytest.approx(0)
    pd.testing.assert_frame_equal(diagnosis.remedies_by("own"), remedies)
    assert diagnosis.remedies_by("depth")["gain"].isna().all()
    assert "would raise roc_auc from" in " ".join(diagnosis.summary().split()[:40])
    loaded = daskboot.load(tmp_path / "run")
    assert loaded.summary() == diagnosis.summary()
    with pytest.raises(InputError, match="holds no models"):
        loaded.estimator("tuning")
    with pytest.raises(InputError, match="no score 'auc'"):
        diagnosis.remedies_by("auc")


def test_the_first_scorer_picks_the_tuning():
    labels = Y - X.b**2 > 2
    diagnosis = diagnose(LogisticRegression(), X, labels, scoring="balanced_accuracy", n_resamples=20)
    assert diagnosis.remedies.loc["tuning", "detail"] == "class_weight='balanced'"
    assert (
        diagnosis.remedies.loc["tuning", "high"] < 0 < diagnosis.remedies_by("balanced_accuracy").loc["tuning", "low"]
    )


def test_labels_from_a_threshold_of_the_models_own_are_not_taken_for_the_likeliest_classes():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.1)
    diagnosis = diagnose(model, X, Y > 2, scoring="recall", n_resamples=20)
    assert diagnosis.remedies_by("recall")["gain"].isna().all()


def test_a_sweep_is_led_by_its_first_scorer_and_best_stays_with_the_loss():
    y = np.random.default_rng(0).lognormal(sigma=1.2, size=800)
    options = {"param_name": "strategy", "param_range": ["mean", "median"], "n_resamples": 40}
    result = sweep(DummyRegressor(), X, y, scoring="neg_mean_absolute_error", **options)

    assert (result.best, result.best_by("neg_mean_absolute_error")) == ("mean", "median")
    assert "strategy=median has the best neg_mean_absolute_error" in result.summary()
    gap = result.differences_by("neg_mean_absolute_error").iloc[0]
    assert gap["score"] == pytest.approx(-result.scores["oob"].diff().iloc[1])
    assert gap["significant"]
    assert gap["high"] < 0


def test_a_score_that_is_the_loss_has_about_the_interval_of_the_loss():
    models = {"tree": DecisionTreeRegressor(), "line": Ridge()}
    result = compare(models, X, Y, scoring="neg_mean_squared_error", n_resamples=100)
    in_loss, in_score = result.differences.iloc[0], result.differences_by("neg_mean_squared_error").iloc[0]
    assert (-in_score["high"], -in_score["low"]) == pytest.approx((in_loss["low"], in_loss["high"]), abs=0.1)


def test_a_gap_in_auc_on_a_test_table_has_the_luck_of_those_rows_though_no_resample_moves_it():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(20, 300, 2))
    labels = features.sum(axis=2) + rng.normal(size=(20, 300)) > 0
    models = {at: make_pipeline(make_column_transformer(("passthrough", [at])), LogisticRegression()) for at in (0, 1)}

    result = compare(models, features[0], labels[0], test=(features[1], labels[1]), scoring="roc_auc", n_resamples=40)

    on_other_tables = [
        roc_auc_score(y, x[:, 0]) - roc_auc_score(y, x[:, 1]) for x, y in zip(features, labels, strict=True)
    ]
    gap = result.differences_by("roc_auc").iloc[0]
    assert gap["score"] == pytest.approx(on_other_tables[1])
    assert gap["high"] - gap["score"] == pytest.approx(1.96 * np.std(on_other_tables), rel=0.35)
