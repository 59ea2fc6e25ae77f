"""Scores and kept predictions are the same on any blocks, and stack on the fits of a diagnosis."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

from daskboot import Bootstrap, bias_variance, diagnose, load
from daskboot.execution import memory
from tests.execution.helpers import in_blocks_of
from tests.helpers import Mean, blobs, friedman

N = 600
NUMBERS, TWO = friedman(N), blobs(N, 2, seed=3)


def slope_and_miss(model, X, y):
    return model.coef_[0] + np.abs(model.predict(X) - y).mean()


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        (Ridge(), NUMBERS, {"scoring": ["r2", "neg_median_absolute_error"], "sample_weight": NUMBERS[0][:, 0]}),
        (Ridge(), NUMBERS, {"scoring": slope_and_miss, "test": 0.3}),
        (DecisionTreeClassifier(max_depth=3, random_state=0), TWO, {"scoring": ["roc_auc", "f1"]}),
        (LogisticRegression(), TWO, {"scoring": ["roc_auc", "accuracy"], "engine": "refit"}),
    ],
)
def test_scores_are_the_same_in_blocks(model, data, options):
    expected = bias_variance(model, *data, n_resamples=7, **options)
    with in_blocks_of(170):
        found = bias_variance(model, *data, n_resamples=7, **options)
    pd.testing.assert_frame_equal(found.scores, expected.scores, rtol=1e-8)
    pd.testing.assert_frame_equal(found.per_resample, expected.per_resample, rtol=1e-8)


def test_scores_in_blocks_resume_on_a_cluster(client, tmp_path):
    options = {"scoring": "r2", "checkpoint": tmp_path, "client": client}
    with in_blocks_of(170):
        for n_resamples in (3, 7):
            found = bias_variance(Ridge(), *NUMBERS, n_resamples=n_resamples, **options)
    pd.testing.assert_frame_equal(found.scores, bias_variance(Ridge(), *NUMBERS, n_resamples=7, scoring="r2").scores)
    assert sorted(each.name[:4] for each in tmp_path.iterdir()) == ["dask", "save"]


def test_without_room_for_a_fit_on_all_rows_there_is_no_apparent_score(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "free", lambda needed: 10e6)
    options = {"scoring": "r2", "resampling": Bootstrap(500), "n_resamples": 2, "checkpoint": tmp_path}
    scores = bias_variance(Mean(), *friedman(60_000), **options).scores
    assert (scores["oob"].notna().all(), scores["apparent"].isna().all()) == (True, True)
    assert "r2" in str(load(tmp_path))


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize("options", [{}, {"test": 0.5}])
def test_kept_predictions_are_the_same_in_blocks(tmp_path, in_folder, options):
    X = pd.DataFrame(NUMBERS[0], [f"row {row}" for row in range(N)])
    expected = bias_variance(Ridge(), X, NUMBERS[1], n_resamples=7, return_predictions=True, **options)
    with in_blocks_of(170):
        found = bias_variance(
            Ridge(), X, NUMBERS[1], n_resamples=7, return_predictions=tmp_path if in_folder else True, **options
        )
    table = found.predictions.compute().reset_index(drop=True) if in_folder else found.predictions
    pd.testing.assert_frame_equal(table, expected.predictions, check_dtype=False)
    pd.testing.assert_frame_equal(found.per_row.compute(), expected.per_row, check_index_type=False)
    assert found.flip_share(14) == pytest.approx(expected.flip_share(14))
    ours, theirs = (each.plot("instability").axes[0].dataLim.get_points() for each in (found, expected))
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("in_blocks", [False, True])
def test_each_entry_of_a_diagnosis_is_scored_on_its_own_rows(monkeypatch, in_blocks):
    monkeypatch.setattr("daskboot.api.diagnosing._panel_texts", lambda loss, sizes: ["ridge", "tree"])
    monkeypatch.setattr("daskboot.stats.diagnosis.design.PANEL_ROWS", 400)  # The panel sees only some of the rows.
    plain = diagnose(Ridge(), *NUMBERS, n_resamples=20)
    options = {"scoring": "neg_mean_squared_error", "n_resamples": 20, "return_predictions": True}
    with in_blocks_of(250) if in_blocks else nullcontext():
        found = diagnose(Ridge(), *NUMBERS, **options)
    pd.testing.assert_frame_equal(found.remedies, plain.remedies, rtol=1e-6)
    in_score = found.remedies_by("neg_mean_squared_error")
    cuts = in_score["gain"] / (in_score["gain"] - in_score["score"])
    assert cuts["other_model"] == pytest.approx(found.remedies.loc["other_model", "gain"] / found.error)
    alone = bias_variance(Ridge(), *NUMBERS, **options)
    pd.testing.assert_frame_equal(found.decomposition.scores, alone.scores)
    pd.testing.assert_frame_equal(found.decomposition.predictions, alone.predictions)


def test_a_scorer_that_suits_only_the_users_model_leaves_the_diagnosis_as_it_is(monkeypatch):
    monkeypatch.setattr("daskboot.api.diagnosing._panel_texts", lambda loss, sizes: ["ridge", "KNeighborsRegressor()"])
    plain = diagnose(Ridge(), *NUMBERS, n_resamples=20)
    found = diagnose(Ridge(), *NUMBERS, n_resamples=20, scoring=slope_and_miss)  # Neighbours have no `coef_`.
    pd.testing.assert_frame_equal(found.remedies, plain.remedies, rtol=1e-6)
    alone = bias_variance(Ridge(), *NUMBERS, n_resamples=20, scoring=slope_and_miss)
    pd.testing.assert_frame_equal(found.decomposition.scores, alone.scores)
