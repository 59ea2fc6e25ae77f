import io
from dataclasses import replace

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import daskboot
from daskboot.outcome import RowBlock
from daskboot.report import cloud
from daskboot.stats.decompose import RowTerms
from tests.report.runs import HOSTILE, ODD, ORDINARY, table

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
TERMS = ["bias_squared", "variance", "error"]


def texts(figure):
    figure.draw_without_rendering()
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def curves(figure):
    """The points of the three terms' lines."""
    return [container.lines[0].get_xydata() for container in figure.axes[0].containers]


def swept(values, model=None, parameter="alpha"):
    X, y = table()[["a", "b"]], table()["y"]
    return daskboot.sweep(
        model or Ridge(), X, y, param_name=parameter, param_range=values, engine="refit", n_resamples=3
    )


def test_bars_are_sorted_and_show_the_terms_the_paired_interval_and_the_baseline(result):
    comparison = result("compare")
    ax = comparison.plot().axes[0]
    bias, variance, errors = ax.containers
    assert [label.get_text() for label in ax.get_yticklabels()] == list(comparison.table["error"].sort_values().index)
    for at, name in enumerate(comparison.table["error"].sort_values().index):
        one = comparison[name]
        assert bias[at].get_width() == variance[at].get_x() == pytest.approx(one.bias_squared)
        assert variance[at].get_width() == pytest.approx(one.variance)
    gap = comparison.differences.iloc[0]
    assert np.ptp(errors.lines[2][0].get_segments()[1][:, 0]) == pytest.approx(gap["high"] - gap["low"])
    assert ax.lines[-1].get_xdata()[0] == comparison.baseline_error


def test_a_sweep_draws_its_table_and_marks_the_best_value(result):
    sweep = result("sweep")
    figure = sweep.plot()
    for term, points in zip(TERMS, curves(figure), strict=True):
        assert points[:, 1] == pytest.approx(sweep.table[term].to_numpy())
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["1", "3", "None"]
    (mark,) = (text for text in texts(figure) if text.get_text().startswith("lowest"))
    assert (mark.get_text(), mark.xy[0]) == (f"lowest error at {sweep.best}", sweep.names.index(sweep.best))


@pytest.mark.parametrize(
    ("values", "scale", "places"),
    [
        ([100, 0.01, 1, 10], "log", [0.01, 1, 10, 100]),
        ([1, 20, 40, 60], "linear", [1, 20, 40, 60]),
        ([0, 0.01, 1, 100], "linear", [0, 1, 2, 3]),
        ([5], "linear", [5]),
    ],
)
def test_a_sweeps_axis_suits_its_numbers(values, scale, places):
    sweep = swept(values)
    figure = sweep.plot()
    assert figure.axes[0].get_xscale() == scale
    assert curves(figure)[2].tolist() == [
        [place, sweep[value].error] for place, value in zip(places, sorted(values), strict=True)
    ]


def test_values_without_an_order_are_not_joined():
    ax = swept(["mean", "median"], DummyRegressor(), "strategy").plot().axes[0]
    assert {container.lines[0].get_linestyle() for container in ax.containers} == {"None"}


def test_tuples_label_their_ticks():
    ax = swept([(1,), (10,)]).plot().axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["(1,)", "(10,)"]


def test_a_learning_curve_runs_along_the_rows_of_a_fit(result):
    curve = result("curve")
    expected = [[20, curve[0.2].error], [50, curve[50].error], [100, curve[1.0].error]]
    assert curves(curve.plot())[2].tolist() == expected


def test_the_estimate_settles_on_the_answer(result):
    single = result("single")
    steps = [[step["n_resamples"], step["variance"]] for step in single.to_dict()["settling"]]
    assert curves(single.plot("settling"))[1].tolist() == steps
    assert steps[-1] == [12, single.variance]


def test_each_scored_row_of_the_best_model_is_a_dot(result):
    comparison = result("compare")
    rows = comparison[comparison.best].per_row.dropna()[TERMS[:2]].to_numpy()
    biased, unstable, _ = (line.get_xydata() for line in comparison.plot("rows").axes[0].lines)
    assert sorted([*biased.tolist(), *unstable.tolist()]) == sorted(rows.tolist())
    assert (biased[:, 0] >= biased[:, 1]).all()


def test_many_rows_are_counted_in_cells_across_blocks(result, monkeypatch):
    monkeypatch.setattr(cloud, "MOST_DOTS", 10)
    single = result("single")
    (whole,) = single._outcome.blocks
    blocks = [
        RowBlock(
            rows.start,
            whole.index[rows],
            whole.y[rows],
            None,
            None,
            RowTerms(*(values[:, rows] for values in vars(whole.terms).values())),
        )
        for rows in (slice(0, 30), slice(30, 100))
    ]
    (mesh,) = daskboot.Decomposition(replace(single._outcome, blocks=blocks)).plot("rows").axes[0].collections
    corners, rows = np.asarray(mesh.get_coordinates()), single.per_row.dropna()
    expected, *_ = np.histogram2d(rows.variance, rows.bias_squared, [corners[:, 0, 1], corners[0, :, 0]])
    assert np.array_equal(mesh.get_array().filled(0), expected)
    assert expected.sum() == single.n_rows_scored


@pytest.mark.parametrize("name", ["classes", "risk"])
def test_the_rows_of_two_classes_are_counted_by_their_leaning_to_the_second(result, name):
    rows = result(name).per_row.dropna()
    is_second = rows["y"] == rows["y"].max()
    missed = rows["bias_squared"] + rows["variance"]
    leaning = rows["probability"] if name == "risk" else missed.where(~is_second, 1 - missed)
    for bars, own in zip(result(name).plot("rows").axes[0].containers, (~is_second, is_second), strict=True):
        expected = np.histogram(leaning[own].clip(0, 1), np.linspace(0, 1, 21))[0] / own.sum()
        assert [bar.get_height() for bar in bars] == pytest.approx(expected)


def test_the_instability_plot_has_a_dot_for_each_prediction_at_its_rows_average(result):
    risk = result("risk")
    dots = risk.plot("instability").axes[0].lines[0].get_xydata()
    assert dots[:, 1].tolist() == risk.predictions["prediction"].tolist()
    assert dots[:, 0].tolist() == risk.per_row["probability"][risk.predictions["row"]].tolist()


def test_a_diagnosis_draws_its_own_plots_and_the_rows_of_its_decomposition(result):
    diagnosis = result("diagnosis")
    assert len(diagnosis.plot().axes) == 3
    *terms, _ = diagnosis.plot("terms").axes[0].patches
    assert [bar.get_width() for bar in terms] == pytest.approx(
        [diagnosis.noise, diagnosis.bias_squared, diagnosis.variance]
    )
    expected = diagnosis.decomposition.calibration(4)[["predicted", "observed"]].to_numpy()
    assert curves(diagnosis.plot("calibration", bins=4))[0].tolist() == expected.tolist()


def test_the_calibration_plot_draws_its_table(result):
    expected = result("risk").calibration(4)[["predicted", "observed"]].to_numpy()
    assert curves(result("risk").plot("calibration", bins=4))[0].tolist() == expected.tolist()


def test_segments_are_drawn_as_by_gives_them(result):
    single = result("single")
    by_error = single.by("shop").sort_values("error", ascending=False)
    along, across = single.plot(by="a", bins=4).axes[0], single.plot(by="shop").axes[0]
    assert [bar.get_height() for bar in along.containers[0]] == list(single.by("a", 4).bias_squared)
    assert [bar.get_width() for bar in across.containers[0]] == list(by_error.bias_squared)
    assert [label.get_text() for label in across.get_yticklabels()] == list(by_error.index.fillna("(missing)"))


def test_whole_numbers_with_many_values_are_cut_into_ranges(result):
    ticks = result("single").plot(by="age").axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == list(result("single").by("age", 10).index)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, None) for name in ORDINARY + ODD),
        *((name, kind) for name in ("classes", "long names") for kind in ("rows", "segments", "settling")),
        *(("risk", kind) for kind in ("rows", "calibration", "instability")),
    ],
)
def test_a_plot_is_labelled_and_its_words_stay_inside_the_figure(result, name, kind):
    figure = result(name).plot(kind)
    figure.draw_without_rendering()
    ax = figure.axes[0]
    assert ax.get_xlabel()
    for words in [*ax.texts, ax.get_legend(), ax.xaxis.label]:
        assert figure.bbox.padded(1).count_contains(words.get_window_extent().corners()) == 4
    assert ax.get_tightbbox().x1 <= figure.bbox.x1 + 1


def test_dollars_in_names_stay_text(result):
    shown = [text for text in texts(result("hostile").plot()) if "$" in text.get_text()]
    assert {HOSTILE[1], HOSTILE[2]} <= {text.get_text() for text in shown}
    assert not any(text.get_parse_math() for text in shown)


def test_plots_and_pages_leave_pyplot_and_its_settings_alone(result, tmp_path):
    settings, figures = dict(mpl.rcParams), plt.get_fignums()
    result("sweep").plot().savefig(io.BytesIO())
    result("sweep").write_html(tmp_path / "page.html")
    assert (dict(mpl.rcParams), plt.get_fignums()) == (settings, figures)


def test_a_plot_goes_on_the_given_axes_in_the_users_style(result):
    with plt.style.context("dark_background"):
        figure = mpl.figure.Figure()
        other, ax = (part.add_subplot() for part in figure.subfigures(1, 2))
        assert result("sweep").plot(ax=ax) is figure
    assert not other.has_data()
    assert mpl.colors.same_color(ax.containers[2].lines[0].get_color(), "white")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"kind": "row"}, "Did you mean 'rows'"),
        ({"kind": "tradeoff"}, "needs a result of daskboot.sweep"),
        ({"kind": "rows", "by": "a"}, "for the 'segments' plot"),
        ({"by": "shops"}, "Did you mean 'shop'"),
        ({"ax": [1, 2]}, "one Matplotlib Axes"),
    ],
)
def test_a_bad_call_names_its_remedy(result, call, message):
    with pytest.raises(daskboot.InputError, match=message):
        result("single").plot(**call)
