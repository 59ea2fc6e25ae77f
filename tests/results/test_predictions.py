import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

from daskboot import CheckpointError, InputError, bias_variance, compare, load
from daskboot.results import predictions
from tests.execution.helpers import in_blocks_of
from tests.helpers import blobs, draws, friedman, oob_predictions

approx = pytest.approx
X, y = blobs(60, 2, seed=3)
RESAMPLES = draws(60, 25)
FOUND = [each[:, 1] for each in oob_predictions(GaussianNB(), X, y, RESAMPLES, "predict_proba")]


def run(**options):
    table = pd.DataFrame(X, index=range(100, 160))
    return bias_variance(GaussianNB(), table, y, **{"resampling": RESAMPLES, "loss": "brier"} | options)


@pytest.mark.parametrize("in_folder", [False, True])
def test_predictions_their_ranges_and_their_flips_equal_a_plain_loop(tmp_path, monkeypatch, in_folder):
    monkeypatch.setattr(predictions, "MOST_AT_ONCE", 300)
    result = run(return_predictions=tmp_path if in_folder else True)
    table = result.predictions.compute() if in_folder else result.predictions
    assert list(table) == ["resample", "row", "prediction"]
    assert table[table["resample"] == 3]["row"].tolist() == (100 + np.setdiff1d(np.arange(60), RESAMPLES[3])).tolist()
    assert table.sort_values(["row", "resample"])["prediction"].tolist() == approx(np.concatenate(FOUND))
    assert result.per_row[["low", "high"]].to_numpy() == approx(
        np.array([np.quantile(p, [0.025, 0.975]) for p in FOUND])
    )
    flipped = np.mean([np.mean((p >= 0.3) != (p.mean() >= 0.3)) for p in FOUND])
    assert result.flip_share(0.3) == approx(flipped)
    assert f"{result.flip_share():.1%} of the decisions" in " ".join(str(result).split())


def test_labels_several_classes_and_several_targets_have_the_form_of_y():
    features, codes = blobs(60)
    labels = np.array(list("abc"))[codes]
    options = {"n_resamples": 2, "return_predictions": True}
    assert set(bias_variance(GaussianNB(), features, labels, **options).predictions["prediction"]) == set("abc")
    probabilities = bias_variance(GaussianNB(), features, labels, loss="brier", **options).predictions
    assert probabilities[["prediction_a", "prediction_b", "prediction_c"]].sum(axis=1).to_numpy() == approx(1)
    targets = pd.DataFrame(X[:, :2], columns=["u", "v"])
    assert list(bias_variance(Ridge(), X, targets, **options).predictions)[2:] == ["prediction_u", "prediction_v"]


def test_test_rows_keep_their_labels():
    result = bias_variance(Ridge(), *friedman(50), test=0.2, n_resamples=3, return_predictions=True)
    means = result.predictions.groupby("row")["prediction"].mean()
    assert means.to_dict() == approx(result.per_row["mean_prediction"].to_dict())


def test_a_folder_resumes_with_its_checkpoint_and_is_never_another_runs(tmp_path):
    models = {"a": Ridge(), "b": Ridge(9)}
    options = {"return_predictions": tmp_path / "predictions", "checkpoint": tmp_path / "run"}
    for size in (2, 4):
        compare(models, X, X[:, 0], n_resamples=size, **options)
    expected = compare(models, X, X[:, 0], n_resamples=4, return_predictions=True).predictions
    for found in (pd.read_parquet(tmp_path / "predictions"), load(tmp_path / "run").predictions.compute()):
        assert found[list(expected)].to_numpy().tolist() == expected.to_numpy().tolist()
    with pytest.raises(InputError, match="not empty"):
        run(return_predictions=tmp_path / "predictions")
    next((tmp_path / "predictions").glob("model-0-*")).unlink()
    with pytest.raises(CheckpointError, match="have been moved"):
        load(tmp_path / "run")["a"].flip_share(0)


def test_more_predictions_than_memory_holds_are_refused_before_any_fit():
    with pytest.raises(InputError, match=r"would take .* Give a folder"):
        bias_variance(Ridge(alpha=-1), *friedman(200_000), n_resamples=10**6, return_predictions=True)


@pytest.mark.parametrize(
    ("options", "threshold", "message"),
    [
        ({}, 0.5, "return_predictions=True"),
        ({"return_predictions": True, "loss": "zero_one"}, 0.5, "brier"),
        ({"return_predictions": True}, 50, "between 0 and 1"),
        ({"return_predictions": 1}, 0.5, "True, False or a folder"),
    ],
)
def test_flips_that_cannot_be_counted_say_what_is_missing(options, threshold, message):
    with pytest.raises(InputError, match=message):
        run(**options).flip_share(threshold)


def test_calibration_is_scikit_learns_with_about_wilsons_interval_on_both_paths():
    result = run()
    table = result.calibration(4)
    observed, predicted = calibration_curve(y, result.per_row["probability"], n_bins=4, strategy="quantile")
    assert (table["observed"].tolist(), table["predicted"].tolist()) == (approx(observed), approx(predicted))
    for line in table.itertuples():
        wilson = binomtest(round(line.observed * line.n_rows), line.n_rows).proportion_ci(method="wilson")
        assert (line.low, line.high) == approx(wilson, abs=0.04)
    with in_blocks_of(25):
        pd.testing.assert_frame_equal(run().calibration(4), table)
