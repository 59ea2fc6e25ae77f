import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from daskboot import BlockBootstrap, Bootstrap, InputError, bias_variance, compare, learning_curve, sweep
from tests.helpers import TERMS, Mean, draws, friedman, terms

X, y = friedman(80)
MODELS = {"tree": DecisionTreeRegressor(), "ridge": Ridge(), "nearly ridge": Ridge(alpha=1.001), "mean": Mean()}


def row_errors(result):
    return result.per_row["bias_squared"] + result.per_row["variance"]


def test_each_model_gets_the_answer_that_it_gets_alone():
    comparison = compare(MODELS, X, y, n_resamples=25)
    assert list(comparison) == list(comparison.table.index) == list(MODELS)
    for name, model in MODELS.items():
        alone = bias_variance(model, X, y, n_resamples=25)
        assert terms(comparison[name]) == pytest.approx(terms(alone), rel=1e-12)
        assert tuple(comparison.table.loc[name, list(TERMS)]) == terms(comparison[name])
        pd.testing.assert_frame_equal(comparison[name].per_resample, alone.per_resample)


def test_a_difference_has_a_paired_jackknife_and_a_paired_row_error():
    resamples, pair = draws(80, 30), {"knn": KNeighborsRegressor(), "ridge": Ridge()}

    def gap(resamples):
        comparison = compare(pair, X, y, resampling=resamples)
        return comparison["knn"].error - comparison["ridge"].error

    comparison = compare(pair, X, y, resampling=resamples)
    found = comparison.differences.loc["knn", "ridge"]
    left_out = [gap([drawn for b, drawn in enumerate(resamples) if b % 10 != g]) for g in range(10)]
    gaps = row_errors(comparison["knn"]) - row_errors(comparison["ridge"])
    assert (found["error"], found["monte_carlo_se"], found["rows_se"]) == pytest.approx(
        (gap(resamples), 3 * np.std(left_out), gaps.std() / np.sqrt(80))
    )


@pytest.mark.parametrize("options", [{"groups": np.arange(80) // 5}, {"resampling": BlockBootstrap(5)}])
def test_with_groups_or_blocks_the_row_error_is_that_of_their_means(options):
    comparison = compare({"mean": Mean(), "ridge": Ridge()}, X, y, n_resamples=40, **options)
    gaps = (row_errors(comparison["mean"]) - row_errors(comparison["ridge"])).groupby(np.arange(80) // 5).mean()
    assert comparison.differences["rows_se"].item() == pytest.approx(gaps.std() / 4)


def test_only_a_gap_beyond_its_uncertainty_is_significant():
    twins = {"a": DecisionTreeRegressor(random_state=1), "b": DecisionTreeRegressor(random_state=2)}
    significant = compare(
        {**twins, "mean": Mean(), "same": Mean(), "ridge": Ridge()}, X, y, n_resamples=40
    ).differences["significant"]
    assert significant["mean", "ridge"]
    assert not significant["a", "b"]
    assert not significant["mean", "same"]


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (Ridge(), "alpha", np.logspace(-2, 2, 3)),
        (make_pipeline(StandardScaler(), Ridge()), "alpha", [0.1, 100]),
        (KNeighborsRegressor(), "n_neighbors", [1, 4, 9]),
        (DecisionTreeRegressor(), "max_depth", [1, 3, None]),
    ],
)
def test_a_sweep_in_one_pass_equals_its_values_one_by_one(model, name, values):
    data = friedman(400)
    swept = sweep(model, *data, param_name=name, param_range=values, n_resamples=12)
    assert list(swept.table.index) == list(values)
    assert "refit" not in set(swept.table["engine"])
    for value in values:
        alone = sweep(model, *data, param_name=name, param_range=[value], n_resamples=12)
        assert terms(swept[value]) == pytest.approx(terms(alone[value]), rel=1e-9)


def test_a_learning_curve_is_max_samples_at_each_size():
    curve = learning_curve(Ridge(), X, y, train_sizes=[0.25, 30, 1.0], n_resamples=20)
    assert curve.table["training_size"].tolist() == [20, 30, 80]
    alone = bias_variance(Ridge(), X, y, resampling=Bootstrap(0.25), n_resamples=20)
    assert terms(curve[0.25]) == pytest.approx(terms(alone))


def test_a_count_of_one_is_not_a_share_of_one(tmp_path):
    curve = learning_curve(Mean(), X, y, train_sizes=[1, 1.0], n_resamples=5)
    assert (curve[1].training_size, curve[1.0].training_size) == (1, 80)
    curve.write_per_row(tmp_path / "rows.parquet")
    assert pd.read_parquet(tmp_path / "rows.parquet")["model"].unique().tolist() == ["1", "1.0"]


def test_any_parameter_values_serve_as_names():
    steps = [StandardScaler(), "passthrough"]
    swept = sweep(
        make_pipeline(StandardScaler(), Ridge()), X, y, param_name="standardscaler", param_range=steps, n_resamples=5
    )
    assert swept[steps[0]].error != swept["passthrough"].error
    assert [row["name"] for row in json.loads(json.dumps(swept.to_dict()))["table"]] == [
        "StandardScaler()",
        "passthrough",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare({}, X, y), "nothing to compare"),
        (lambda: compare([Ridge()], X, y), "dict"),
        (lambda: compare({"a": Ridge(), "b": LogisticRegression()}, X, y), "no loss suits"),
        (lambda: compare(MODELS, X, y, n_resamples=2)["rigde"], "Did you mean 'ridge'"),
        (lambda: sweep(Ridge(), X, y, param_name="alhpa", param_range=[1]), "Did you mean 'alpha'"),
        (lambda: sweep(Ridge(), X, y, param_name="alpha", param_range=[1, 1]), "twice"),
        (lambda: sweep(Ridge(), X, y, param_name="alpha", param_range=range(10**4)), "limit"),
        (lambda: learning_curve(Ridge(), X, y, train_sizes=[500]), "more than the 80"),
    ],
)
def test_a_senseless_comparison_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
