import re
import subprocess
import sys

import pandas as pd
import pytest
from markupsafe import escape
from rich.cells import cell_len

import daskboot
from daskboot.api import diagnosing
from daskboot.report import tables, text, words
from daskboot.report.summary import summary
from tests.report.runs import HOSTILE, ODD, ORDINARY, table


@pytest.mark.parametrize("width", [40, 60, 80, 120])
@pytest.mark.parametrize("name", ORDINARY + ODD)
def test_no_width_cuts_a_name_or_a_figure(result, name, width):
    run = result(name).to_dict()
    printed = text.as_text(summary(run), width)
    assert all(cell_len(line) <= width and line == line.rstrip() for line in printed.splitlines())
    for line in tables.answer(run)[0].lines:
        assert line.name.replace(" ", "") in "".join(printed.split())
        assert set(" ".join(line.cells).split()) <= set(printed.split())


def test_a_summary_gives_each_term_with_its_interval_and_a_bar_to_scale(result):
    single = result("single")
    lines = {line.split("  ")[0]: line for line in reversed(repr(single).splitlines()) if line.endswith(("█", "▒"))}
    for term, label in words.LABELS.items():
        estimate, margin = map(float, lines[label].removeprefix(label).split()[:2])
        assert (estimate - margin, estimate + margin) == pytest.approx(single.interval[term], abs=1e-3)
    assert lines["Error"].count("█") == round(text.LONGEST_BAR * single.bias_squared / single.error)


def test_markup_and_escape_codes_in_names_stay_text(result):
    classes = result("classes")
    printed = repr(result("hostile")) + text.as_text([tables.segments(classes.by(HOSTILE[2]))], 200)
    assert "\x1b" not in printed
    assert all(words.printable(name) in printed for name in HOSTILE)


def test_columns_that_do_not_fit_continue_below():
    frame = pd.DataFrame({"first": ["日本語"], "second": [1234.5], "third": [7]}, index=["r"])
    assert text.as_text([tables.rows("Rows", frame)], 20).splitlines() == [
        "Rows",
        "row   first  second",
        "r    日本語   1,234",
        "",
        "row  third",
        "r        7",
    ]


def test_a_row_is_named_by_its_whole_index():
    index = pd.MultiIndex.from_tuples([(1234567.5, pd.Timestamp("2020-03-01"))], names=["shop", "day"])
    listing = tables.rows("", pd.DataFrame({"n_oob": [3]}, index))
    assert (listing.heading, listing.lines[0].name) == ("shop / day", "1234567.5 / 2020-03-01 00:00:00")


def test_y_and_its_prediction_get_the_digits_that_tell_them_apart():
    (line,) = tables.rows("", pd.DataFrame({"y": [1013.25], "mean_prediction": [1013.41]})).lines
    assert line.cells == ["1,013.25", "1,013.41"]


def test_a_comparisons_segments_are_grouped_by_model(result):
    printed = text.as_text([tables.segments(result("sweep").by("y", 2))])
    assert re.findall(r"max_depth: (\w+)\n.* to .*\n.* to ", printed) == ["1", "3", "None"]


def test_of_many_segments_every_model_shows_the_same_worst_ones(result):
    table = result("compare").by([f"shop {at % 40}" for at in range(100)])
    listing = tables.segments(table)
    worst = set(table["error"].unstack().mean().nlargest(30).index)
    for model in ("tree", "ridge"):
        assert {line.name for line in listing.lines if line.section == f"model: {model}"} == worst
    assert listing.note == "The 30 of 40 segments with the highest error."


def test_printing_a_result_imports_no_plotting_or_templates(result, tmp_path):
    result("sweep").save(tmp_path)
    code = (
        "import sys, daskboot, daskboot.cli.output; print(daskboot.load(sys.argv[1])); "
        "sys.exit(bool({'matplotlib', 'jinja2'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, capture_output=True)


@pytest.mark.parametrize("verb", [daskboot.bias_variance, daskboot.diagnose])
def test_a_notebook_shows_the_set_up_as_the_summary_does(verb, monkeypatch):
    data = table(40)[["a", "y"]].assign(id=range(40))
    monkeypatch.setattr(diagnosing, "_panel_texts", lambda loss, sizes: ["ridge"])  # The other models take a while.
    found = verb("ridge", data, "y", n_resamples=20, engine="refit")
    (note,) = [line for line in found.to_dict()["added"] if "left out" in line]
    assert str(escape(note)) in found._repr_html_()
