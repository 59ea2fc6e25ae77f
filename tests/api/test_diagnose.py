"""`diagnose` against closed forms and plain loops. benchmarks/diagnosis.py has the simulation of its intervals."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import daskboot
from daskboot import BlockBootstrap, Bootstrap, InputError, diagnose
from daskboot.api import diagnosing
from daskboot.cli.main import main
from daskboot.execution import backend
from daskboot.report.diagnosis import words
from daskboot.stats.diagnosis import design
from daskboot.stats.diagnosis.findings import findings
from daskboot.stats.diagnosis.holdouts import Folds
from daskboot.stats.resampling import Population
from tests.checkpoint.helpers import rewrite
from tests.execution.helpers import in_blocks_of

rng = np.random.default_rng(0)
X = rng.normal(size=(1_000, 3))
NOISE = rng.normal(size=1_000)
LINE = X[:, 0] - X[:, 1]
CURVE = X[:, 0] + X[:, 1] ** 2
TERMS = ("noise", "bias_squared", "variance")


@pytest.fixture(autouse=True)
def quick_panel(request, monkeypatch):
    """The network takes most of the panel's time, so only the system tests run it."""
    if not request.node.get_closest_marker("system"):
        monkeypatch.setattr(diagnosing, "_panel_texts", lambda *given, texts=diagnosing._panel_texts: texts(*given)[:2])


@pytest.fixture
def linear_panel(quick_panel, monkeypatch):
    """For tests of several diagnoses, to which the panel does not matter."""
    monkeypatch.setattr(diagnosing, "_panel_texts", lambda loss, sizes: ["ridge"])


def figures(diagnosis):
    return [
        *(getattr(diagnosis, term) for term in TERMS),
        *diagnosis.remedies[["gain", "low", "high"]].fillna(0).to_numpy().ravel(),
    ]


@pytest.mark.parametrize(
    ("model", "y", "verdict", "advice"),
    [
        (DecisionTreeRegressor(), NOISE, "no_signal", "No model tried finds anything"),
        (Ridge(), LINE + 2 * NOISE, "little_to_gain", "No remedy tried is shown"),
        (Ridge(), CURVE + NOISE, "bias", "Switching to ExtraTreesRegressor"),
        (DecisionTreeRegressor(), CURVE + NOISE, "variance", "bagging"),
    ],
)
def test_the_verdict_is_the_true_one_and_the_terms_add_up(model, y, verdict, advice):
    found = diagnose(model, X, y)
    assert found.verdict == verdict
    assert advice in " ".join(str(found).split())
    assert len(str(found).splitlines()) <= 30
    assert min(getattr(found, term) for term in TERMS) >= 0
    assert sum(getattr(found, term) for term in TERMS) == pytest.approx(found.error)
    assert all(low <= getattr(found, term) <= high for term, (low, high) in found.interval.items())
    assert found.baseline_error == pytest.approx(y.var())
    assert list(found.remedies.index) == ["tuning", "bagging", "recalibration", "other_model", "rows_2x", "rows_4x"]
    np.testing.assert_allclose(found.remedies.error + found.remedies.gain, found.error)
    assert found.noise <= min(found.baseline_error, *found.remedies.error[:3]) * (1 + 1e-9)
    cuts = found.to_dict()["cuts"]
    assert [cuts[name]["low"] > 0 for name in found.remedies.index] == list(found.remedies.low > 0)


def test_one_nearest_neighbour_on_noise_has_a_variance_equal_to_the_noise(linear_panel):
    found = diagnose(KNeighborsRegressor(1), X, NOISE)
    assert (found.noise, found.variance) == pytest.approx((1, 1), abs=0.15)
    assert found.decomposition.variance < 0.7


def test_least_squares_has_the_variance_of_its_closed_form_and_gains_it_from_more_rows(linear_panel):
    """The closed forms are means over datasets. One dataset's projection may be half or twice that mean."""
    datasets = np.random.default_rng(1).normal(size=(6, 400, 41))
    found = [diagnose(LinearRegression(), columns[:, 1:], columns.sum(axis=1)) for columns in datasets]
    variance, variance_at_4x = 41 / (400 - 42), 41 / (1_600 - 42)
    assert np.mean([each.variance for each in found]) == pytest.approx(variance, rel=0.2)
    gains = [each.remedies.gain["rows_4x"] for each in found]
    assert np.mean(gains) == pytest.approx(variance - variance_at_4x, rel=0.4)


@pytest.mark.parametrize("n_features", [30, 50, 75])
def test_least_squares_with_few_rows_for_each_feature_follows_its_closed_form(linear_panel, n_features):
    """Half of the rows are more than the features, about as many, or fewer."""
    datasets = np.random.default_rng(4).normal(size=(5, 100, n_features + 1))
    found = [diagnose(LinearRegression(), each[:, 1:], each[:, :3].sum(axis=1), n_resamples=20) for each in datasets]
    variance, variance_at_2x = ((n_features + 1) / (n_rows - n_features - 2) for n_rows in (100, 200))
    assert np.median([each.variance for each in found]) == pytest.approx(variance, rel=0.3)
    gains = pd.DataFrame([each.remedies.loc["rows_2x"] for each in found])
    assert ((gains.low < variance - variance_at_2x) & (variance - variance_at_2x < gains.high)).sum() >= 4
    assert (gains.low > 0).all()


def test_with_more_features_than_rows_nothing_is_promised_from_more_rows(linear_panel):
    columns = np.random.default_rng(5).normal(size=(100, 126))
    found = diagnose(LinearRegression(), columns[:, 1:], columns[:, 0], n_resamples=20)
    low, high = found.interval["variance"]
    assert low < 100 / (125 - 100) < high
    assert found.remedies.gain[["rows_2x", "rows_4x"]].isna().all()
    assert "the error does not fall with the rows" in " ".join(str(found).split())
    assert "Projected" not in found.plot("learning_curve").axes[0].get_legend_handles_labels()[1]


def test_resamples_that_err_far_more_than_the_model_are_pointed_out(linear_panel):
    columns = np.random.default_rng(6).normal(size=(100, 61))
    broken, sound = (diagnose(LinearRegression(), columns[:, 1:p], columns[:, 0], n_resamples=20) for p in (61, 6))
    assert "fewer distinct rows" in " ".join(str(broken).split())
    assert "fewer distinct rows" not in " ".join(str(sound).split())


def test_the_errors_interval_leaves_room_for_the_tail_that_a_sample_lacks(linear_panel):
    """This is Student's t with 3 degrees, without the outer hundredth, like many a small sample."""
    noise = np.random.default_rng(7).permutation(stats.t(3).ppf(np.linspace(0.005, 0.995, 200)))
    found = diagnose(Ridge(), X[:200], LINE[:200] + noise, n_resamples=20)
    assert found.error + 2 * stats.sem(noise**2) < stats.t(3).var() < found.interval["error"][1]


def test_the_base_method_and_the_folds_are_those_of_plain_runs(linear_panel):
    y, weights, groups = CURVE + NOISE, 1 + (X[:, 2] > 0), np.arange(1_000) % 200
    options = {"sample_weight": weights, "groups": groups, "n_resamples": 30, "random_state": 5}
    found = diagnose(Ridge(), X, y, **options)
    assert found.decomposition.plain == pytest.approx(daskboot.bias_variance(Ridge(), X, y, **options).plain)
    folds = Folds(replicates=range(20)).batch(
        Population(1_000, range(1_000), groups=groups, n_groups=200), 5, np.arange(20)
    )
    predictions = np.empty(1_000)
    for train in folds.counts > 0:
        predictions[~train] = Ridge().fit(X[train], y[train], weights[train]).predict(X[~train])
    assert found.to_dict()["learning_curve"]["error"][-1] == pytest.approx(
        np.average((predictions - y) ** 2, weights=weights)
    )


def test_recalibrating_undoes_too_strong_a_penalty(linear_panel):
    found = diagnose(Ridge(alpha=3_000), X, LINE + NOISE)
    assert found.remedies.error["recalibration"] == pytest.approx(NOISE.var(), rel=0.03)


def test_a_classifier_gets_the_brier_score_and_a_rare_class_is_not_taken_for_no_signal():
    chance = 1 / (1 + np.exp(3.6 - LINE))
    found = diagnose(LogisticRegression(), X, np.where(rng.random(1_000) < chance, "ill", "well"))
    assert (found.loss, found.verdict) == ("brier", "little_to_gain")
    low, high = found.interval["noise"]
    assert low < np.mean(chance * (1 - chance)) < high


def test_counts_take_the_poisson_deviance():
    found = diagnose(
        PoissonRegressor(alpha=0), X, rng.poisson(np.exp(np.abs(X[:, 0]) + X[:, 1] / 3)), loss="poisson", n_resamples=20
    )
    assert (found.loss, found.verdict) == ("poisson", "bias")


def test_recalibrating_a_model_that_is_right_is_not_shown_to_harm_it(linear_panel):
    """The true gain is 0. A line judged only on other rows loses 4.5 / rows of the error, and more on a rare class."""
    datasets = np.random.default_rng(2).normal(size=(8, 100, 3))
    found = [diagnose(Ridge(), each[:, 1:], each.sum(axis=1), n_resamples=20) for each in datasets]
    assert np.mean([each.remedies.gain["recalibration"] / each.error for each in found]) > -3.5 / 100


def test_a_variance_that_few_accidents_decide_makes_the_gain_from_bagging_less_sure(linear_panel):
    measured = diagnose(DecisionTreeRegressor(max_depth=3), X, LINE, n_resamples=20)._measured
    even, lumpy = (
        findings(replace(measured, apart=pairs, within=pairs), {}).remedies["bagging"].gain
        for pairs in (np.ones(12), np.tile([0.2, 1.8], 6))
    )
    assert lumpy.value == even.value
    assert lumpy.high - lumpy.value > 1.5 * (even.high - even.value)


def test_another_model_with_the_largest_gain_is_named_with_doubt_if_that_may_be_chance(linear_panel):
    found = diagnose(DecisionTreeRegressor(), X[:300], LINE[:300] + NOISE[:300], n_resamples=20).to_dict()
    assert "Raising min_samples_leaf" in words.decision(found)  # It does about as well as the other model.
    del found["cuts"]["tuning"]
    assert "Switching to ridge would cut" in words.decision(found)
    found["cuts"]["other_model"]["low"] = -0.01
    assert "Switching" not in words.decision(found)
    assert "Switching to ridge might cut" in words.explanation(found)


def test_one_wild_prediction_neither_lifts_the_noise_nor_earns_a_promise():
    features = X[:300].copy()
    counts = np.random.default_rng(3).poisson(np.exp(1 + features[:, 0] / 2))
    features[7, 0] = 16
    found = diagnose(PoissonRegressor(alpha=0), features, counts, loss="poisson", n_resamples=20)
    assert found.error > 5 * found.baseline_error
    assert found.noise <= min(found.baseline_error, *found.remedies.error[:3]) * (1 + 1e-9)
    assert found.remedies.gain["other_model"] > 0.8 * found.error
    text = " ".join(str(found).split())
    assert "One row makes 9" in text
    assert "The model does not beat that" in text
    assert "would cut" not in text
    assert "geometric mean" in found.remedies.detail["bagging"]


def test_the_other_model_can_be_given_back_and_then_errs_as_promised():
    found = diagnose(Ridge(), X, CURVE + NOISE).remedies.loc["other_model"]
    assert diagnose(found.detail, X, CURVE + NOISE, n_resamples=20).error == pytest.approx(found.error, rel=0.05)


def test_a_model_that_fails_on_few_rows_keeps_its_terms():
    found = diagnose(KNeighborsRegressor(120), X[:200], LINE[:200] + NOISE[:200], n_resamples=20)
    assert found.error > 1
    assert found.remedies.gain.isna().tolist() == [False, False, False, False, True, True]
    assert "no learning curve" in str(found)


def test_on_a_large_table_the_panel_sees_fewer_rows_and_the_result_says_so(monkeypatch):
    monkeypatch.setattr(design, "PANEL_ROWS", 400)
    monkeypatch.setattr(design, "LEAST_PANEL_ROWS", 400)
    found = diagnose(Ridge(), X, CURVE + NOISE, n_resamples=20)
    assert found.verdict == "bias"
    assert "saw 400 of the 1,000 rows" in str(found)
    with in_blocks_of(300):
        assert figures(diagnose(Ridge(), X, CURVE + NOISE, n_resamples=20)) == pytest.approx(figures(found), rel=1e-5)


@pytest.fixture
def small_linear_panel(linear_panel, monkeypatch):
    monkeypatch.setattr(design, "PANEL_ROWS", 300)
    monkeypatch.setattr(design, "LEAST_PANEL_ROWS", 300)


@pytest.mark.usefixtures("small_linear_panel")
def test_on_a_large_table_boosting_gets_more_rows_and_finds_what_the_sample_hides():
    features = np.random.default_rng(1).uniform(-1, 1, (7_000, 2))
    y = features[:, 0] + np.sin(40 * features[:, 1]) + np.random.default_rng(2).normal(0, 0.5, 7_000)
    found = diagnose(Ridge(), features, y, n_resamples=20)
    assert found.verdict == "bias"
    assert found.remedies.loc["other_model", "detail"] == "boosting"
    assert found.interval["noise"][0] < 0.5**2 * 1.1 < found.interval["noise"][1]
    assert "but boosting was trained on 6,850" in " ".join(str(found).split())


def test_the_wider_folds_score_each_row_of_the_sample_once_and_never_train_on_what_they_score():
    population = Population(1_000, range(1_000))
    sample = Folds(replicates=range(2), sample=0.1).rows_used(population, 3)
    batch = Folds(replicates=range(2), sample=0.6, scored=0.1).batch(population, 3, np.arange(2))
    assert sorted(batch.rows) == list(sample)
    assert (batch.n_drawn + batch.n_scored).tolist() == [600, 600]
    assert not any(batch.counts[r, batch.rows[batch.span(r)]].any() for r in range(2))


@pytest.mark.usefixtures("small_linear_panel")
def test_on_split_data_a_model_of_the_panel_that_fails_or_is_too_large_is_left_out(monkeypatch, tmp_path):
    monkeypatch.setattr(
        diagnosing, "_panel_texts", lambda loss, sizes: ["ridge", "KNeighborsRegressor(999)", "SVR(C=-1)"]
    )
    monkeypatch.setattr("daskboot.execution.engines.Engines._has_room", lambda self, n_bytes: n_bytes < 100_000)
    with in_blocks_of(500):
        for n_resamples in (20, 21):
            found = diagnose(Ridge(), X, LINE + NOISE, n_resamples=n_resamples, checkpoint=tmp_path)
    panel = found.to_dict()["panel"]
    assert (panel["models"], panel["failed"]) == (["ridge"], ["KNeighborsRegressor(999)", "SVR(C=-1)", "boosting"])
    assert found.error == pytest.approx(NOISE.var(), rel=0.02)


@pytest.mark.parametrize("max_samples", [100, 0.025])
def test_with_max_samples_it_is_that_of_least_squares_on_so_many_rows(linear_panel, max_samples):
    features = np.random.default_rng(1).normal(size=(4_000, 15))
    noise = np.random.default_rng(2).normal(size=4_000)
    found = diagnose(LinearRegression(), features, features[:, 0] + noise, resampling=Bootstrap(max_samples))

    def error_at(n_rows):
        return noise.var() * (1 + 1 / n_rows) * (n_rows - 2) / (n_rows - 15 - 2)

    assert found.training_size == 100
    assert "100 rows" in str(found)
    assert found.error == pytest.approx(error_at(100), rel=0.04)
    assert found.variance == pytest.approx(error_at(100) - noise.var(), rel=0.2)
    more_rows = found.remedies.loc["rows_2x"]
    assert more_rows["low"] < error_at(100) - error_at(200) < more_rows["high"]


def test_a_huge_table_takes_one_hold_out_and_at_most_30_fits_of_full_size(linear_panel, monkeypatch):
    class Counting(Ridge):
        def fit(self, X, y):
            sizes.append(len(y))
            return super().fit(X, y)

    sizes = []
    monkeypatch.setattr(design, "HUGE_ROWS", 40_000)
    monkeypatch.setattr(design, "LARGE_ROWS", 40_000)
    monkeypatch.setattr(backend, "cpu_count", lambda: 1)
    features = np.random.default_rng(1).normal(size=(40_000, 2))
    noise = np.random.default_rng(2).normal(size=40_000)
    y = features[:, 0] + features[:, 1] ** 2 + noise
    found = diagnose(Counting(), features, y)
    assert 20 < sum(sizes) / len(y) <= 30
    assert found.error == pytest.approx(np.var(y - features[:, 0]), rel=0.01)
    assert found.verdict == "bias"
    assert found.interval["noise"][0] < noise.var() * 1.05 < found.interval["noise"][1] * 1.1
    with in_blocks_of(9_000):
        assert figures(diagnose(Counting(), features, y)) == pytest.approx(figures(found), rel=1e-4, abs=1e-6)


def test_on_a_large_table_every_other_model_trains_on_many_times_the_sample():
    sizes = design.Sizes(n_rows=327_000, n_features=10, n_training=327_000, least_units=327_000)
    population = Population(sizes.n_rows, range(sizes.n_rows))
    for fits in design.extra_fits(sizes, design.Others(n_members=2, has_widest=True, is_slow=False, n_tunings=0)):
        if fits.member is not None:
            batch = fits.resampling.batch(population, 0, np.array(fits.resampling.replicates))
            assert batch.n_drawn.min() > 0.75 * sizes.n_rows
            assert batch.n_scored.sum() == pytest.approx(0.3 * sizes.n_rows, rel=0.01)


def test_free_text_reaches_the_panel_through_the_models_own_steps():
    texts = [" ".join(rng.choice(["good", "bad", "fine", "film", "plot", "cast"], 12)) + f" n{i}" for i in range(120)]
    y = np.array([text.count("good") for text in texts], float)
    model = make_pipeline(TfidfVectorizer(), Ridge(alpha=100))
    found = diagnose(model, texts, y, n_resamples=20)
    assert found.noise < found.error / 2

    class Opaque:
        def fit(self, X, y):
            self.model = clone(model).fit(X, y)

        def predict(self, X):
            return self.model.predict(X)

    assert "ceiling on the noise is the model's own" in " ".join(
        str(diagnose(Opaque(), texts, y, n_resamples=20)).split()
    )


def test_it_is_the_same_on_workers_from_parquet_after_resuming_and_when_loaded(client, tmp_path):
    table = pd.DataFrame(X, columns=list("abc")).assign(y=CURVE + NOISE)
    table.to_parquet(tmp_path / "t.parquet")
    options = {"resampling": BlockBootstrap(10), "n_resamples": 200}
    expected = diagnose(Ridge(), table, "y", **options)
    found = diagnose(Ridge(), tmp_path / "t.parquet", "y", client=client, checkpoint=tmp_path / "run", **options)
    assert "on held-out blocks" in expected.summary()
    expected.save(tmp_path / "saved")
    for result in (found, daskboot.load(tmp_path / "run"), daskboot.load(tmp_path / "saved")):
        assert figures(result) == pytest.approx(figures(expected))
    longer = diagnose(Ridge(), table, "y", checkpoint=tmp_path / "run", **options | {"n_resamples": 220})
    assert figures(longer) == pytest.approx(figures(diagnose(Ridge(), table, "y", **options | {"n_resamples": 220})))


def test_it_is_extended_to_the_answer_of_a_fresh_run_and_stays_a_diagnosis_meanwhile(tmp_path):
    model = DecisionTreeRegressor(max_features=1, max_depth=3)  # Its seed matters.
    for size in (20, 30, 200):
        found = diagnose(model, X[:60], CURVE[:60] + NOISE[:60], n_resamples=size, checkpoint=tmp_path)
    assert figures(found) == pytest.approx(figures(diagnose(model, X[:60], CURVE[:60] + NOISE[:60])), nan_ok=True)
    rewrite(tmp_path, lambda run: run["plan"].update(cap=500))
    assert daskboot.load(tmp_path).error == pytest.approx(found.error)


def test_the_command_prints_json_and_writes_a_plot_and_a_page_that_keeps_names_as_text(tmp_path):
    pd.DataFrame(X, columns=list("abc")).assign(**{"<b>y": CURVE + NOISE}).to_csv(tmp_path / "t.csv", index=False)
    outputs = ["--html", tmp_path / "p.html", "--plot", tmp_path / "p.png", "--by", "a", "--json"]
    arguments = ["diagnose", tmp_path / "t.csv", "-t", "<b>y", "-m", "ridge", "-n", 20, *outputs]
    done = CliRunner().invoke(main, list(map(str, arguments)))
    assert json.loads(done.stdout)["verdict"] == "bias"
    page = (tmp_path / "p.html").read_text()
    assert "Bias is the larger part" in page
    assert "<b>y" not in page
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Ridge(), {"tol": 0.01}, "no `tol`"),
        (Ridge(), {"test": 0.2}, "give it a Forecast"),
        (Ridge(), {"n_resamples": 5}, "at least 20 resamples"),
        (Ridge(), {"resampling": Bootstrap(0.5, replace=False)}, "with replacement"),
        (Ridge(), {"groups": np.arange(1_000) % 7}, "at least 10 groups"),
        (Ridge(), {"resampling": BlockBootstrap(200)}, "at least 10 blocks"),
        (SVC(), {}, "CalibratedClassifierCV"),
        (LogisticRegression(), {"loss": "zero_one"}, "Brier"),
    ],
)
def test_what_has_no_diagnosis_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        diagnose(model, X, (LINE > 0).astype(int), **options)


@pytest.mark.system
def test_the_whole_panel_brings_the_ceiling_close_to_the_noise():
    found = diagnose(Ridge(), X, CURVE + NOISE)
    assert len(found.to_dict()["panel"]["models"]) == 4
    assert found.noise == pytest.approx(NOISE.var(), rel=0.12)
