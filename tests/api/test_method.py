"""The answers, against literal loops, closed forms and a peer."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import pmean
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, TweedieRegressor
from sklearn.metrics import brier_score_loss, log_loss, mean_tweedie_deviance
from sklearn.model_selection import LeaveOneOut, cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from daskboot import Bootstrap, InputError, bias_variance
from tests.helpers import Mean, blobs, draws, friedman, oob_predictions, squared_terms, terms

approx = pytest.approx


def test_the_worked_example():
    result = bias_variance(Mean(), np.zeros((3, 1)), [15, 14, 16], resampling=[[1, 1, 1], [2, 2, 2]])
    assert result.per_row.loc[0].to_dict() == {
        "y": 15,
        "n_oob": 2,
        "mean_prediction": 15,
        "bias_squared": 0,
        "variance": 1,
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(random_state=0),
        MLPRegressor(hidden_layer_sizes=(4,), max_iter=15, random_state=0),
        Ridge(),
    ],
)
def test_the_answer_equals_a_literal_loop(model):
    X, y = friedman(60)
    resamples = draws(60, 23)
    found = oob_predictions(model, X, y, resamples)
    result = bias_variance(model, X, y, resampling=resamples)
    assert terms(result) == approx(squared_terms(found, y), rel=1e-9)
    assert result.per_row["n_oob"].tolist() == [len(each) for each in found]
    assert result.per_row["mean_prediction"].tolist() == approx([each.mean() for each in found])
    assert result.per_resample["n_oob"].tolist() == [60 - len(set(drawn)) for drawn in resamples]


def test_each_resample_has_its_own_out_of_bag_loss():
    X, y = friedman(30)
    resamples = draws(30, 12)
    expected = [np.mean((np.delete(y, drawn) - y[drawn].mean()) ** 2) for drawn in resamples]
    assert bias_variance(Mean(), X, y, resampling=resamples).per_resample["oob_loss"].tolist() == approx(expected)


def test_a_row_that_is_never_out_of_bag_is_counted_and_not_scored_as_zero():
    result = bias_variance(Mean(), np.zeros((3, 1)), [1.0, 2.0, 6.0], resampling=[[0, 0, 1], [0, 1, 2]])
    assert (result.n_rows, result.n_rows_scored) == (3, 1)
    assert result.bias_squared == approx((6 - 4 / 3) ** 2)
    assert result.per_row["bias_squared"].isna().tolist() == [True, True, False]
    assert "2 of 3 rows were never out of bag" in str(result)


def test_the_mean_predictor_over_all_3125_resamples():
    y = np.array([1, 2, 4, 7, 11])
    result = bias_variance(Mean(), np.zeros((5, 1)), y, resampling=product(range(5), repeat=5))
    assert (result.bias_squared, result.variance) == approx((20.625, 2.475), rel=1e-12)


def test_the_mean_predictor_meets_its_closed_form_under_random_draws():
    X, y = friedman(40)
    result = bias_variance(Mean(), X, y, n_resamples=3000)
    assert result.corrected.bias_squared == approx(y.var() * 40**2 / 39**2, rel=0.003)
    assert result.corrected.variance == approx(y.var() * 38 / 39**2, rel=0.08)


def test_the_bias_of_least_squares_is_its_leave_one_out_error():
    X, y = friedman(100)
    press = np.mean((cross_val_predict(LinearRegression(), X, y, cv=LeaveOneOut()) - y) ** 2)
    assert bias_variance(LinearRegression(), X, y, n_resamples=2000).bias_squared == approx(press, rel=0.01)


def test_any_classifier_errs_half_the_time_on_random_labels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 3)), rng.permutation(3000) % 2
    assert bias_variance(GaussianNB(), X, y, n_resamples=30).error == approx(0.5, abs=0.03)


def mlxtend_draws(n, rounds, seed):
    rng = np.random.RandomState(seed)
    return [rng.choice(np.arange(n), size=n, replace=True) for _ in range(rounds)]


def test_the_iris_figures_of_mlxtend():
    X, y = load_iris(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=123, stratify=y)
    model, resamples = DecisionTreeClassifier(random_state=123), mlxtend_draws(len(y), 200, 123)
    result = bias_variance(model, X, y, resampling=resamples, test=(X_test, y_test))
    assert (result.error, result.domingos.bias, result.domingos.variance) == approx((0.06156, 0.02222, 0.04), abs=1e-5)


def test_regression_agrees_with_mlxtend_on_the_same_resamples_and_test_set():
    from mlxtend.evaluate import bias_variance_decomp

    (X, y), test, model = friedman(80), friedman(50, seed=1), DecisionTreeRegressor(random_state=0)
    error, bias, variance = bias_variance_decomp(model, X, y, *test, loss="mse", num_rounds=30, random_seed=1)
    result = bias_variance(model, X, y, resampling=mlxtend_draws(80, 30, 1), test=test)
    assert terms(result) == approx((bias, variance, error), rel=1e-12)
    assert (result.n_rows, len(result.per_row)) == (50, 50)


def test_a_huge_offset_in_the_target_changes_nothing():
    X, y = friedman()
    near, far = (bias_variance(KNeighborsRegressor(), X, y + offset, n_resamples=30) for offset in (0, 1e9))
    assert terms(far) == approx(terms(near), rel=1e-6)


def test_a_huge_bias_does_not_swamp_the_variance():
    class FarOff(Mean):
        def predict(self, X):
            return super().predict(X) + 1e9

    X, y = friedman()
    near, far = (bias_variance(model, X, y, n_resamples=30) for model in (Mean(), FarOff()))
    assert far.variance == approx(near.variance, rel=1e-5)
    assert far.standard_error.variance == approx(near.standard_error.variance, rel=1e-4)


def test_several_outputs_are_averaged_and_also_given_apart():
    X, y = friedman(50)
    Y, resamples = pd.DataFrame({"a": y, "b": 10 * X[:, 0] - y}), draws(50)
    result = bias_variance(Ridge(), X, Y, resampling=resamples)
    assert terms(result) == approx(squared_terms(oob_predictions(Ridge(), X, Y.to_numpy(), resamples), Y.to_numpy()))
    alone = bias_variance(Ridge(), X, Y["b"], resampling=resamples)
    assert tuple(result.per_output.loc["b"]) == approx(terms(alone))
    assert result.per_row["mean_prediction_b"].tolist() == approx(alone.per_row["mean_prediction"].tolist())


def test_weights_count_in_the_fit_and_in_the_means():
    X, y = friedman(50)
    weights, resamples = np.random.default_rng(0).integers(0, 5, 50).astype(float), draws(50)
    result = bias_variance(Ridge(), X, y, resampling=resamples, sample_weight=weights)
    found = oob_predictions(Ridge(), X, y, resamples, weights=weights)
    assert terms(result) == approx(squared_terms(found, y, weights))


class TestClassification:
    X, y = blobs(60)
    resamples = draws(60, 25)

    def run(self, model, **options):
        return bias_variance(model, self.X, self.y, resampling=self.resamples, **options)

    def test_zero_one_terms_are_kohavi_and_wolperts_and_domingoss(self):
        model = DecisionTreeClassifier(random_state=0)
        shares = np.array(
            [np.bincount(p, minlength=3) / len(p) for p in oob_predictions(model, self.X, self.y, self.resamples)]
        )
        result, right, main = self.run(model), shares[np.arange(60), self.y], shares.argmax(axis=1)
        bias, variance = (((shares - np.eye(3)[self.y]) ** 2).sum(axis=1) / 2, (1 - (shares**2).sum(axis=1)) / 2)
        assert terms(result) == approx((bias.mean(), variance.mean(), 1 - right.mean()))
        spread, wrong = 1 - shares.max(axis=1), main != self.y
        assert list(vars(result.domingos).values()) == approx(
            [each.mean() for each in (wrong, spread, ~wrong * spread, wrong * right)]
        )
        assert result.per_row["mean_prediction"].tolist() == main.tolist()

    def test_brier_is_squared_error_on_probabilities_summed_over_classes(self):
        found = oob_predictions(GaussianNB(), self.X, self.y, self.resamples, "predict_proba")
        assert terms(self.run(GaussianNB(), loss="brier")) == approx(
            3 * np.array(squared_terms(found, np.eye(3)[self.y]))
        )

    def test_log_loss_terms_add_up_to_the_mean_log_loss(self):
        model = LogisticRegression()
        logs = np.array(
            [np.log(p).mean(axis=0) for p in oob_predictions(model, self.X, self.y, self.resamples, "predict_proba")]
        )
        result = self.run(model, loss="log_loss")
        assert (result.variance, result.error) == approx(
            (-logsumexp(logs, axis=1).mean(), -logs[np.arange(60), self.y].mean())
        )
        assert result.clipped_share == 0

    def test_log_loss_is_refused_where_clipping_would_decide_it(self):
        with pytest.raises(InputError, match="brier"):
            self.run(DecisionTreeClassifier(), loss="log_loss")

    @pytest.mark.parametrize(
        "labels",
        [
            np.array(["a", "b", "c"]),
            np.array([-5, 7, 100]),
            np.array([0.5, 1.5, 2.5]),
            np.array([1, 2, 3], dtype=object),
            pd.Categorical(["a", "b", "c"]),
            pd.to_datetime(["2020-01-01", "2021-01-01", "2022-01-01"]),
        ],
    )
    def test_labels_of_any_type_give_the_same_answer(self, labels):
        result = bias_variance(GaussianNB(), self.X, labels[self.y], resampling=self.resamples)
        assert terms(result) == terms(self.run(GaussianNB()))
        assert list(result.per_row["y"]) == list(labels[self.y])


def rare_class_models():
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    return [
        LogisticRegression(),
        XGBClassifier(n_estimators=3),
        LGBMClassifier(n_estimators=3, min_child_samples=3, verbose=-1),
    ]


@pytest.mark.parametrize("loss", ["zero_one", "brier"])
@pytest.mark.parametrize("common", [["a", "c"], ["c"]])
@pytest.mark.parametrize("model", rare_class_models(), ids=lambda model: type(model).__name__)
def test_a_class_that_resamples_lack_is_never_predicted_for_its_only_row(model, common, loss):
    X, codes = blobs(60, len(common))
    y = np.array(common)[codes]
    y[0] = "b"
    rows = bias_variance(model, 5 * X, y, loss=loss, n_resamples=12).per_row
    assert rows.loc[0, "n_oob"] > 0
    assert rows.loc[0, "bias_squared"] >= (0.5 if loss == "zero_one" or len(common) == 1 else 1)
    assert (rows["mean_prediction"] == rows["y"]).mean() > 0.6


def test_class_weights_are_looked_up_by_the_users_own_labels():
    X, codes = blobs(60, 2)
    model = LogisticRegression(class_weight={"no": 1, "yes": 1e6})
    rows = bias_variance(model, X / 100, np.array(["no", "yes"])[codes], n_resamples=20).per_row
    assert (rows["mean_prediction"] == "yes").all()


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie:1.3", 1.3), ("tweedie", 1.5), ("gamma", 2)])
def test_the_terms_of_a_deviance_add_up_to_its_mean(loss, power):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 2))
    y, resamples = rng.poisson(np.exp(X[:, 0])) + (power == 2), draws(50)
    model = TweedieRegressor(power=power)
    found = oob_predictions(model, X, y, resamples)
    result = bias_variance(model, X, y, resampling=resamples, loss=loss)
    centres = [pmean(p, 1 - power) for p in found]
    error = np.mean([mean_tweedie_deviance([one] * len(p), p, power=power) for one, p in zip(y, found, strict=True)])
    assert (result.bias_squared, result.error) == approx((mean_tweedie_deviance(y, centres, power=power), error))
    assert result.per_row["mean_prediction"].tolist() == approx(centres)


@pytest.mark.parametrize(("loss", "message"), [("gamma", "has zeros"), ("tweedie:3", "from 1 to 2"), ([], "no loss")])
def test_a_deviance_is_refused_outside_its_domain(loss, message):
    with pytest.raises(InputError, match=message):
        bias_variance(Mean(), np.zeros((9, 1)), np.arange(9), loss=loss)


def test_drawing_groups_shows_the_error_that_drawing_rows_hides():
    X, y = friedman(40)
    groups = np.repeat(np.arange(40), 5)
    model = KNeighborsRegressor(1)
    measured = y[groups] + np.random.default_rng(0).normal(size=200) / 100
    by_row, by_group = (bias_variance(model, X[groups], measured, groups=g, n_resamples=100) for g in (None, groups))
    assert by_group.bias_squared == approx(bias_variance(model, X, y, n_resamples=100).bias_squared, rel=0.1)
    assert by_row.bias_squared < by_group.bias_squared / 20


def test_a_stratified_resample_keeps_the_class_shares():
    X, y = blobs(60)
    model, resampling = DummyClassifier(strategy="prior"), Bootstrap(stratify=True)
    assert bias_variance(model, X, y, loss="brier", resampling=resampling, n_resamples=20).variance == approx(
        0, abs=1e-25
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_each_rows_mean_and_the_brier_score_is_scikit_learns(classes):
    X, codes = blobs(60, classes)
    resamples = draws(60, 25)
    found = oob_predictions(GaussianNB(), X, codes, resamples, "predict_proba")
    means = np.array([each.mean(axis=0) for each in found])
    result = bias_variance(GaussianNB(), X, np.array(list("abc"))[codes], resampling=resamples, loss="brier")
    columns = ["probability"] if classes == 2 else ["probability_a", "probability_b", "probability_c"]
    assert result.per_row[columns].to_numpy() == approx(means[:, -len(columns) :])
    assert result.bias_squared == approx(brier_score_loss(codes, means))


def test_under_log_loss_bias_is_the_loss_of_each_rows_probability():
    X, y = blobs(60, 2)
    result = bias_variance(LogisticRegression(), X, y, resampling=draws(60, 25), loss="log_loss")
    assert result.bias_squared == approx(log_loss(y, result.per_row["probability"]))
