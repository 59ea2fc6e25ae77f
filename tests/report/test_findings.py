"""A summary says only what its numbers support."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from daskboot import Bootstrap, InputError, bias_variance, compare, learning_curve, load, sweep
from daskboot.report import findings, words
from tests.helpers import blobs, friedman
from tests.report.runs import QUICK

X, y = friedman(200)
NOISE = np.random.default_rng(1).normal(size=200)
RARE = (np.arange(200) % 20 == 0).astype(int)


def said(result, **options):
    return " ".join(result.summary(**options).split())


def test_a_run_gives_the_miss_beside_the_baseline_and_no_untried_advice():
    result = bias_variance(Ridge(), X, y, **QUICK)
    text = said(result)
    assert result.beats_baseline
    assert f"A typical miss is {result.error**0.5:.3g}, against {result.baseline_error**0.5:.3g}" in text
    assert float(re.search(r"Baseline (\S+)", text)[1]) == pytest.approx(result.baseline_error, rel=1e-3)
    assert all(part in text for part in ("Bias² + noise", "diagnose"))
    assert not re.search("dominates|flexible|usually", text)


def test_a_model_of_pure_noise_does_not_beat_the_baseline():
    result = bias_variance(Ridge(), X, NOISE, **QUICK)
    assert result.beats_baseline is False
    assert "does not beat the baseline." in said(result)


def test_a_lead_over_the_baseline_that_is_within_chance_is_not_called_one():
    result = bias_variance(Ridge(), X[:, :1], NOISE + 0.7 * X[:, 0], n_resamples=40, engine="refit")
    assert result.error < result.baseline_error
    assert "does not beat the baseline by more than chance" in said(result)


def test_no_classifier_is_crowned_for_guessing_the_common_class():
    models = {"dummy": DummyClassifier(), "logistic": LogisticRegression(), "tree": DecisionTreeClassifier()}
    text = said(compare(models, X, RARE, **QUICK))
    assert "No model beats the baseline" in text
    assert "brier" in text
    assert "lowest error" not in text


def test_a_comparison_shows_its_paired_intervals_and_every_tie():
    models = {f"ridge{at}": Ridge(at / 100) for at in range(1, 8)} | {"mean": DummyRegressor()}
    result = compare(models, X, y, **QUICK)
    text = said(result)
    assert set(result.tied) == set(models) - {"mean", result.best}
    assert all(name in findings.verdict(result.to_dict()) for name in result.tied)
    gap = result.to_dict()["table"][-1]["gap_to_best"]
    assert f"{gap['low']:.2f} to {gap['high']:.2f}" in text
    assert 0 < gap["low"] < -result.differences.loc[result.best, "mean"].high  # It allows for the seven that are left.


def test_a_model_that_breaks_on_a_resamples_distinct_rows_is_pointed_out_and_no_other():
    wide = np.random.default_rng(2).normal(size=(100, 60))
    both = compare({"line": LinearRegression(), "ridge": Ridge(100)}, wide, NOISE[:100], n_resamples=30)
    n_distinct = round(100 - both["line"].per_resample["n_oob"].mean())
    assert (
        f"{n_distinct} distinct rows of the 100, for 60 features, and most of the error is Variance for line."
        in said(both)
    )
    assert "distinct" in said(bias_variance(LinearRegression(), wide, NOISE[:100], test=(wide, NOISE[100:]), **QUICK))
    assert "distinct" not in said(both["ridge"])
    assert "distinct" not in said(bias_variance(DecisionTreeRegressor(), X, X[:, 0] + X[:, 1], n_resamples=30))


def test_features_that_a_step_adds_show_in_how_the_error_follows_the_distinct_rows():
    model = make_pipeline(PolynomialFeatures(), LinearRegression())
    result = bias_variance(model, np.random.default_rng(3).normal(size=(100, 9)), NOISE[:100], n_resamples=100)
    fewest, most = map(
        int, re.search(r"Fits on about (\d+) typically erred \S+ and fits on (\d+)", said(result)).groups()
    )
    assert fewest < 63 < most
    assert "for 9 features" not in said(result)


def test_a_gap_that_is_not_significant_is_no_plateau():
    flat, falling = (said(learning_curve(Ridge(), X, y, train_sizes=[size, 1.0], **QUICK)) for size in (0.98, 0.05))
    assert "cannot tell whether it is still falling" in flat
    assert re.search(r"still falls by \S+% \(\S+% to \S+%\)", falling)


@pytest.mark.parametrize(("values", "at_an_end"), [([1e4, 10, 100], True), ([1e4, 0.001, 0.002], False)])
def test_a_sweep_points_beyond_its_range_only_if_the_error_still_falls_there(values, at_an_end):
    result = sweep(Ridge(), X, y, param_name="alpha", param_range=values, **QUICK)
    assert ("one beyond it" in said(result)) == at_an_end


@pytest.mark.parametrize("replace", [True, False])
def test_only_draws_with_replacement_describe_the_variance_at_their_size(replace):
    text = said(bias_variance(Ridge(), X, y, resampling=Bootstrap(0.5, replace=replace), **QUICK))
    assert ("figures describe a model" in text) == replace
    assert ("Variance is too low" in text) != replace


def test_the_engines_reason_and_domingos_terms_are_for_those_who_ask():
    result = bias_variance(DecisionTreeClassifier(), *blobs(60), **QUICK)
    for part in ("Domingos", result.engine_reason):
        assert part in said(result, verbose=True)
        assert part not in said(result)


def test_replicates_that_an_engine_declined_are_counted():
    run = bias_variance(DecisionTreeRegressor(), X, y, **QUICK).to_dict()
    assert "refitted" not in " ".join(findings.caveats(run))
    assert "3 of 12 resamples were refitted" in " ".join(findings.caveats(run | {"engine": "tree", "n_refitted": 3}))


def test_engines_that_differ_name_their_models():
    table = [
        {"name": name, "estimator": "", "engine": "refit", "engine_reason": why} for name, why in ["aX", "bY", "cX"]
    ]
    assert findings.engines({"kind": "compare", "table": table}) == ["refit, for a and c. X", "refit, for b. Y"]
    assert findings.engines({"kind": "compare", "table": table[::2]}) == ["refit. X"]


def test_one_model_that_clips_is_named_and_the_comparison_is_kept(tmp_path):
    data = blobs(60)
    options = {"loss": "log_loss", **QUICK}
    with pytest.warns(UserWarning, match="log loss of 'tree'"):
        result = compare({"tree": DecisionTreeClassifier(), "logistic": LogisticRegression()}, *data, **options)
    result.save(tmp_path)
    for each in (result, load(tmp_path)):
        assert (each.best, each.clipped, each.tied) == ("logistic", ["tree"], [])
        assert "log loss of tree is set by" in said(each)
    assert result["logistic"].error == pytest.approx(bias_variance(LogisticRegression(), *data, **options).error)
    with pytest.raises(InputError, match=r"DecisionTreeClassifier.*brier"):
        bias_variance(DecisionTreeClassifier(), *data, **options)


def test_a_title_names_the_estimator_without_the_steps_that_were_added():
    table = pd.DataFrame({"x": X[:, 0], "shop": ["a", "b"] * 100, "y": y})
    run = bias_variance(Ridge(3), table, "y", **QUICK).to_dict()
    assert run["model"] != "Ridge(alpha=3)"
    assert words.title(run) == "Ridge(alpha=3) predicting y"


def test_a_best_value_at_the_end_of_a_falling_range_is_pointed_out():
    line = sweep(Ridge(), X, y, param_name="alpha", param_range=[10, 100, 1000], **QUICK)
    assert "That value is at an end of the range" in said(line)
    grid = sweep(Ridge(), X, y, param_grid={"alpha": [10, 100], "tol": [0.1, 0.2]}, **QUICK)
    assert "alpha=10, tol=0.1 has the lowest error" in said(grid)
    assert "at an end of the range of alpha, so" in said(grid)
    assert [text.get_text().endswith("tied") for text in grid.plot().axes[0].texts] == [False, True, False, False]
