"""Scores against a plain loop over the same resamples, and against mlxtend."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import fbeta_score, get_scorer, make_scorer, mean_absolute_error
from sklearn.model_selection import RepeatedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from daskboot import Bootstrap, CheckpointError, InputError, bias_variance, compare, load
from tests.helpers import blobs, draws, friedman, terms

approx = pytest.approx
N = 320
TWO, THREE, NUMBERS = blobs(N, 2, seed=3), blobs(N, 3), friedman(N)
RESAMPLES = draws(N, 5)
OF_TWO = ["roc_auc", "average_precision", "f1", "precision", "recall", "balanced_accuracy", "neg_brier_score"]
NETWORK = {"hidden_layer_sizes": (4,), "tol": 10, "n_iter_no_change": 2, "random_state": 0}  # It stops at once.
SCALE = {"of the scorer": 1}


def size_of_coefficients(model, X, y):
    return SCALE["of the scorer"] * np.abs(model.coef_).sum() + np.mean(model.predict(X) == y)


def looped(model, X, y, scorer, weights=None):
    """The score on each resample's out-of-bag rows, and last the apparent one."""
    everything = np.arange(len(y))
    scores = []
    for drawn, scored in [*((drawn, np.setdiff1d(everything, drawn)) for drawn in RESAMPLES), (everything, everything)]:
        fitting, scoring = ({} if weights is None else {"sample_weight": weights[rows]} for rows in (drawn, scored))
        fitted = clone(model).fit(X[drawn], y[drawn], **fitting)
        scores.append(get_scorer(scorer)(fitted, X[scored], y[scored], **scoring))
    return scores


@pytest.mark.parametrize(
    ("model", "data", "scoring", "options", "engine"),
    [
        (LogisticRegression(), TWO, [*OF_TWO, "neg_log_loss", "matthews_corrcoef"], {}, "logistic"),
        (LogisticRegression(), TWO, ["roc_auc", "f1", "jaccard"], {"sample_weight": 1 + NUMBERS[0][:, 0]}, "logistic"),
        (LogisticRegression(), (TWO[0], TWO[1] + 1), ["f1", "average_precision"], {"loss": "brier"}, "logistic"),
        (LogisticRegression(), THREE, ["roc_auc_ovr", "f1_macro", "accuracy"], {}, "logistic"),
        (KNeighborsClassifier(4), TWO, ["roc_auc", "accuracy"], {}, "neighbors"),
        (Ridge(), NUMBERS, ["r2", "neg_mean_absolute_error", "neg_median_absolute_error"], {}, "linear"),
        (Ridge(), (NUMBERS[0], NUMBERS[0][:, :2] ** 2), ["explained_variance", "r2"], {}, "linear"),
        (DecisionTreeRegressor(min_samples_leaf=30), NUMBERS, ["r2", "neg_max_error"], {}, "tree"),
        (DecisionTreeClassifier(max_depth=2), TWO, ["roc_auc", "f1", "neg_log_loss"], {}, "tree"),
        (HistGradientBoostingRegressor(max_iter=4), NUMBERS, ["r2", "neg_max_error"], {}, "boosting"),
        (HistGradientBoostingClassifier(max_iter=4), TWO, ["roc_auc", "f1", "neg_log_loss"], {}, "boosting"),
        (MLPRegressor(**NETWORK), NUMBERS, ["r2", "neg_max_error"], {}, "mlp"),
        (MLPClassifier(**NETWORK), THREE, ["roc_auc_ovr", "accuracy", "neg_log_loss"], {}, "mlp"),
        (SVC(), TWO, ["roc_auc", "f1"], {}, "refit"),
        (RidgeClassifier(), TWO, ["roc_auc"], {}, "refit"),
        (
            GaussianNB(),
            (TWO[0], np.array(["no", "yes"])[TWO[1]]),
            {"f2": make_scorer(fbeta_score, beta=2, pos_label="no")},
            {},
            "naive_bayes",
        ),
        (LogisticRegression(), THREE, {"size": size_of_coefficients, "top": "top_k_accuracy"}, {}, "refit"),
    ],
)
def test_each_figure_equals_a_plain_loop_and_the_terms_stay(model, data, scoring, options, engine):
    with warnings.catch_warnings(action="error"):
        result = bias_variance(model, *data, resampling=RESAMPLES, scoring=scoring, **options)
    assert result.engine == engine
    for name, scorer in scoring.items() if isinstance(scoring, dict) else zip(scoring, scoring, strict=True):
        *oob, apparent = looped(model, *data, scorer, options.get("sample_weight"))
        assert result.per_resample[f"score_{name}"].tolist() == approx(oob)
        assert result.scores.loc[name, ["oob", "low", "high", "apparent", "n_undefined"]].tolist() == approx(
            [np.mean(oob), *np.percentile(oob, [2.5, 97.5]), apparent, 0]
        )
    assert terms(result) == approx(terms(bias_variance(model, *data, resampling=RESAMPLES, **options)))


def test_probabilities_that_round_to_one_do_not_tie_in_a_ranking():
    X, y = TWO
    X = X.copy()
    X[:8] *= 400 * np.where(np.arange(8) % 4 < 2, 1, -1)[:, None]
    resamples = [drawn[drawn >= 8] for drawn in RESAMPLES]
    result = bias_variance(LogisticRegression(), X, y, resampling=resamples, scoring="roc_auc")
    oob = np.setdiff1d(np.arange(N), resamples[0])
    fitted = LogisticRegression().fit(X[resamples[0]], y[resamples[0]])
    assert result.engine == "logistic"
    assert result.per_resample["score_roc_auc"][0] == approx(get_scorer("roc_auc")(fitted, X[oob], y[oob]), rel=1e-12)


def test_a_named_scorer_takes_the_second_of_two_texts_for_the_positive_class():
    X, y = TWO
    named, numbered = (
        bias_variance(GaussianNB(), X, labels, n_resamples=3, scoring=["f1", "jaccard"]).scores
        for labels in (np.array(["no", "yes"])[y], y)
    )
    pd.testing.assert_frame_equal(named, numbered)


@pytest.mark.parametrize(
    ("model", "data", "name"),
    [
        (DecisionTreeRegressor(max_depth=5, random_state=0), friedman(60), "neg_mean_absolute_error"),
        (DecisionTreeClassifier(max_depth=2, random_state=0), blobs(60), "accuracy"),
        (DecisionTreeClassifier(max_depth=2, random_state=0), blobs(60), "f1_macro"),
    ],
)
def test_point632plus_weighs_by_the_score_over_all_pairs(model, data, name):
    X, y = data
    oob, apparent, found = -bias_variance(model, X, y, n_resamples=10, scoring=name).scores.loc[
        name, ["oob", "apparent", "point632plus"]
    ]
    scorer = get_scorer(name)
    pairs = np.array(list(product(y, clone(model).fit(X, y).predict(X))))
    gamma = -scorer._sign * scorer._score_func(*pairs.T, **scorer._kwargs)
    weight = 0.632 / (1 - 0.368 * (oob - apparent) / (gamma - apparent))
    assert apparent < oob < gamma
    assert found == approx(weight * oob + (1 - weight) * apparent)


def test_point632plus_agrees_with_mlxtend_where_their_definitions_do():
    """It takes the apparent score and the no-information rate from each resample's fit, and weighs each resample."""
    from mlxtend.evaluate import BootstrapOutOfBag, bootstrap_point632_score

    from daskboot.results.scores import point632plus

    X, y = blobs(60, 2)
    model = DecisionTreeClassifier(random_state=0)
    splits = list(BootstrapOutOfBag(6, random_seed=1).split(X))
    result = bias_variance(model, X, y, resampling=[drawn for drawn, _ in splits], scoring="accuracy")
    ours = result.per_resample["score_accuracy"]
    assert ours.tolist() == approx(bootstrap_point632_score(model, X, y, 6, "oob", random_seed=1))
    apparent = [clone(model).fit(X[drawn], y[drawn]).score(X, y) for drawn, _ in splits]
    weighed = [1 - point632plus(1 - own, 1 - oob, 0.5) for own, oob in zip(apparent, ours, strict=True)]
    assert weighed == approx(bootstrap_point632_score(model, X, y, 6, ".632+", random_seed=1))


def test_point632plus_sees_through_one_neighbour_on_random_labels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 3)), rng.permutation(1000) % 2
    scores = bias_variance(KNeighborsClassifier(1), X, y, n_resamples=20, scoring="accuracy").scores.loc["accuracy"]
    assert (scores["apparent"], scores["point632plus"]) == approx((1, 0.5), abs=0.05)


@pytest.mark.parametrize(
    "options", [{"test": 0.2}, {"resampling": Bootstrap(0.5)}, {"resampling": RepeatedKFold(n_splits=2, n_repeats=2)}]
)
def test_point632plus_is_only_for_the_bootstrap_that_its_weights_assume(options):
    scores = bias_variance(Ridge(), *NUMBERS, n_resamples=4, scoring="r2", **options).scores
    assert scores.loc["r2"].isna().to_dict() == {name: name == "point632plus" for name in scores}


@pytest.mark.parametrize("name", ["roc_auc", "roc_auc_ovr"])
def test_a_resample_without_a_score_is_counted_and_reported(name):
    X, _ = blobs(60)
    y = (np.arange(60) < 2).astype(int)
    resamples = draws(60, 12)
    result = bias_variance(LogisticRegression(), X, y, resampling=resamples, scoring=name)
    lacking = sum({0, 1} <= set(drawn) for drawn in resamples)
    assert result.scores.loc[name, "n_undefined"] == lacking > 0
    assert np.isfinite(result.scores.loc[name, "oob"])
    assert f"{name} is undefined on {lacking} of 12" in str(result)


RARE = (np.arange(N) % 107 == 5).astype(int)  # Some resamples leave none of the three out, or draw none.


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("engine", ["auto", "refit"])
@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (GaussianNB(), ["precision", "recall", "f1", "f1_macro", "balanced_accuracy", "average_precision"]),
        (Ridge(), ["r2", "explained_variance"]),
    ],
)
def test_where_a_formula_divides_by_zero_the_score_is_scikit_learns(model, scoring, engine):
    assert any(set(np.flatnonzero(RARE)) <= set(drawn) for drawn in RESAMPLES)
    result = bias_variance(model, TWO[0], RARE, resampling=RESAMPLES, scoring=scoring, engine=engine)
    expected = [np.mean(looped(model, TWO[0], RARE, name)[:-1]) for name in scoring]
    assert result.scores["oob"].tolist() == approx(expected)


def test_a_resample_of_one_class_is_scored_if_the_model_takes_it():
    resamples = [np.flatnonzero(RARE == 0)[:50], RESAMPLES[0]]
    scoring = {"depth": lambda model, X, y: model.get_depth()}
    result = bias_variance(DecisionTreeClassifier(max_depth=1), TWO[0], RARE, resampling=resamples, scoring=scoring)
    assert result.per_resample["score_depth"].tolist() == [0, 1]


def test_an_infinite_score_is_not_left_out():
    scoring = {"odd": lambda model, X, y: -np.inf if len(y) % 2 else 0}
    assert bias_variance(Ridge(), *NUMBERS, n_resamples=8, scoring=scoring).scores.loc["odd", "oob"] == -np.inf


def test_scores_and_predictions_resume_on_a_cluster_and_are_stored(tmp_path, client):
    models = {"logistic": LogisticRegression(), "bayes": GaussianNB()}
    options = {"scoring": ["roc_auc", "jaccard"], "return_predictions": True}
    compare(models, *blobs(60, 2), n_resamples=3, checkpoint=tmp_path, **options)
    found = compare(models, *blobs(60, 2), n_resamples=12, checkpoint=tmp_path, client=client, **options)
    expected = compare(models, *blobs(60, 2), n_resamples=12, **options)
    for result in (found, load(tmp_path)):
        pd.testing.assert_frame_equal(result.scores, expected.scores)
        pd.testing.assert_frame_equal(result.predictions, expected.predictions)
    with pytest.raises(CheckpointError, match="differs in scoring"):
        compare(models, *blobs(60, 2), checkpoint=tmp_path, return_predictions=True)


def test_a_checkpoint_notices_an_edited_scorer(tmp_path, monkeypatch):
    options = {"scoring": size_of_coefficients, "n_resamples": 2, "checkpoint": tmp_path}
    bias_variance(RidgeClassifier(), *blobs(60), **options)
    monkeypatch.setitem(SCALE, "of the scorer", 2)
    with pytest.raises(CheckpointError, match="'score' no longer"):
        bias_variance(RidgeClassifier(), *blobs(60), **options)


@pytest.mark.parametrize(
    ("model", "data", "scoring", "message"),
    [
        (Ridge(), NUMBERS, "rocauc", "Did you mean 'roc_auc'"),
        (Ridge(), NUMBERS, "roc_auc", "for classifiers"),
        (Ridge(), NUMBERS, "accuracy", "does not suit"),
        (Ridge(), NUMBERS, mean_absolute_error, "make_scorer"),
        (GaussianNB(), THREE, "roc_auc", "does not suit"),
        (SVC(), TWO, "neg_log_loss", "needs predict_proba"),
        *((Ridge(), NUMBERS, odd, "scoring must be") for odd in (True, [], {"a": 1}, [len])),
    ],
)
def test_a_scorer_that_cannot_work_is_refused(model, data, scoring, message):
    with pytest.raises(InputError, match=message):
        bias_variance(model, *data, scoring=scoring)
