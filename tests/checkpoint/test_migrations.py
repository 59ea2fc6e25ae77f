"""What releases have stored, in `stored/<format>-<case>`, opens whole and resumes where the answer is unchanged.

Beside a folder of format 2 stands the `to_dict()` that 0.2.0 itself gave for it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from daskboot import CheckpointError, bias_variance, compare, learning_curve, load, sweep
from daskboot.report.call import python_call
from tests.checkpoint.helpers import contents, rewrite
from tests.execution.helpers import in_blocks_of
from tests.helpers import blobs, friedman, terms

STORED = Path(__file__).parent / "stored"
LINE = (np.arange(24.0).reshape(12, 2), np.arange(12.0) ** 2)
CALLS = {
    "1-ridge": lambda **options: bias_variance(Ridge(), *LINE, **options),
    "1-brier": lambda **options: bias_variance(GaussianNB(), *blobs(24, 2), loss="brier", **options),
    "2-scored": lambda **options: bias_variance(
        GaussianNB(), *blobs(24, 2), loss="brier", scoring="roc_auc", return_predictions=True, **options
    ),
    "1-comparison": lambda **options: compare(
        {"ridge": Ridge(), "knn": KNeighborsRegressor(3)}, *friedman(24), **options
    ),
    "1-sweep": lambda **options: sweep(
        DecisionTreeRegressor(max_depth=1),
        *friedman(24),
        param_name="min_samples_leaf",
        param_range=[5, 9],
        engine="tree",
        **options,
    ),
    "1-curve": lambda **options: learning_curve(Ridge(), *friedman(24), train_sizes=[12, 1.0], **options),
    "1-split": lambda **options: bias_variance(Ridge(), *friedman(24), **options),  # It was stored in two blocks.
    "2-split": lambda **options: bias_variance(GaussianNB(), *blobs(24, 3), **options),  # in two blocks, too
    "2-comparison": lambda **options: compare(
        {"ridge": Ridge(), "tuned": GridSearchCV(Ridge(), {"alpha": [0.01, 10.0]}, cv=2)},
        *friedman(24),
        groups=np.arange(24) // 2,
        sample_weight=1.0 + np.arange(24) % 3,
        **options,
    ),
    "2-sweep": lambda **options: sweep(
        KNeighborsRegressor(),
        *friedman(24),
        param_grid={"n_neighbors": [2, 4], "weights": ["uniform", "distance"]},
        test=6,
        **options,
    ),
    "3-sweep": lambda **options: sweep(
        Ridge(), *friedman(24), param_name="alpha", param_range=[1, 9], scoring="r2", return_predictions=True, **options
    ),
}
# A later release may judge the same fits by a better rule. These figures must still be given, but may change.
JUDGED = {"beats_baseline", "gap_to_best", "is_tied", "rows_se", "low", "high", "significant", "note"}
DIAGNOSED = {"verdict", "error", "variance", "bias_squared", "noise", "interval", "remedies", "cuts", "largest_share"}


def copied(case, tmp_path):
    folder = shutil.copytree(STORED / case, tmp_path / "run")
    rewrite(folder, lambda run: run["identity"].update({"scikit-learn": sklearn.__version__}))
    return folder


def assert_alike(found, expected, without=()):
    assert found.baseline_error == pytest.approx(expected.baseline_error)
    pairs = [(found[name], expected[name]) for name in found] if hasattr(found, "names") else [(found, expected)]
    for one, other in pairs:
        assert (*terms(one), *terms(one.corrected), *terms(one.standard_error)) == pytest.approx(
            (*terms(other), *terms(other.corrected), *terms(other.standard_error)), rel=1e-9
        )
        rows = one.per_row if isinstance(one.per_row, pd.DataFrame) else one.per_row.compute()
        pd.testing.assert_frame_equal(rows, other.per_row.drop(columns=list(without), errors="ignore"))
        pd.testing.assert_frame_equal(one.per_resample, other.per_resample)
        if other.scores is not None:
            pd.testing.assert_frame_equal(one.scores, other.scores)
            pd.testing.assert_frame_equal(one.predictions, other.predictions)


@pytest.mark.parametrize("case", [*CALLS, "1-brier-saved"])
def test_it_opens_with_todays_figures_and_can_be_saved_again(case, tmp_path):
    opened = load(STORED / case)
    expected = CALLS[case.removesuffix("-saved")](n_resamples=opened.n_resamples)
    lacking = ["probability"] if case.startswith("1") else []
    assert_alike(opened, expected, lacking)
    opened.save(tmp_path / "again")
    assert_alike(load(tmp_path / "again"), expected, lacking)


def figures(value, path=()):
    """Each value in nested dicts and lists, under the keys that lead to it."""
    if not isinstance(value, dict | list):
        return {} if value is None else {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {where: figure for key, item in items for where, figure in figures(item, (*path, key)).items()}


@pytest.mark.parametrize("case", [path.stem for path in sorted(STORED.glob("*.json"))])
def test_it_gives_every_figure_that_its_own_release_gave(case, tmp_path):
    then = figures(json.loads((STORED / f"{case}.json").read_text()))
    load(STORED / case).save(tmp_path / "again")
    for opened in (load(STORED / case), load(tmp_path / "again")):
        now = figures(opened.to_dict())
        assert not then.keys() - now.keys()
        for path, figure in then.items():
            if JUDGED.isdisjoint(path) and not (case == "2-diagnosis" and path[0] in DIAGNOSED):
                assert now[path] == pytest.approx(figure), path


def test_a_stored_diagnosis_keeps_its_terms_within_their_intervals_and_its_page(tmp_path):
    then = json.loads((STORED / "2-diagnosis.json").read_text())
    opened = load(STORED / "2-diagnosis")
    for term, (low, high) in then["interval"].items():
        assert low <= getattr(opened, term) <= high
    opened.write_html(tmp_path / "page.html")
    assert "daskboot.diagnose(" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("case", "code"), [("2-comparison", "sample_weight=weights"), ("2-scored", "['roc_auc']")])
def test_the_call_that_repeats_it_keeps_its_keywords(case, code):
    opened = load(STORED / case)
    assert code in python_call(opened._outcome.plan, opened.loss)


@pytest.mark.parametrize("case", CALLS)
def test_a_checkpoint_extends_to_the_uninterrupted_answer(case, tmp_path):
    folder = copied(case, tmp_path)
    expected = CALLS[case](n_resamples=15)
    assert_alike(CALLS[case](n_resamples=15, checkpoint=folder), expected)
    assert_alike(load(folder), expected)


def test_the_brier_score_is_halved_just_once_on_the_split_path(tmp_path):
    with in_blocks_of(12):
        found = CALLS["1-brier"](n_resamples=6, checkpoint=copied("1-brier", tmp_path))
    expected = CALLS["1-brier"](n_resamples=6)
    assert (*terms(found), found.baseline_error) == pytest.approx((*terms(expected), expected.baseline_error))
    pd.testing.assert_frame_equal(found.per_resample, expected.per_resample)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("case", "model", "data"),
    [("1-sgd", SGDRegressor(max_iter=5, tol=None), friedman(24)), ("1-ridge", Ridge(alpha=1.1), LINE)],
)
def test_format_1_is_refused_where_the_order_of_rows_or_the_model_changes_the_answer(case, model, data, tmp_path):
    folder = copied(case, tmp_path)
    before = contents(folder)
    with pytest.raises(CheckpointError, match=r"0\.1\.0 made it.*order of the rows"):
        bias_variance(model, *data, checkpoint=folder)
    assert contents(folder) == before


def test_a_key_that_format_1_spelled_out_is_hidden(tmp_path):
    folder = copied("1-ridge", tmp_path)
    rewrite(folder, lambda run: run["about"].update({"models": ["Hosted(api_key='hunter22')"]}))
    assert load(folder).to_dict()["model"] == "Hosted(api_key='***')"
