import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

import daskboot
from daskboot.plan import Origin
from daskboot.report.words import number, printable
from tests.report.runs import HOSTILE, ODD, ORDINARY, table

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


class Page(HTMLParser):
    """What a parser makes of some HTML: its tags, its links, and the text that a reader sees."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(re.sub(r"<(style|title).*?</\1>", "", html, flags=re.DOTALL))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]
        self.text += " " * (tag != "wbr")

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def written(tmp_path):
    def write(result, **options):
        result.write_html(tmp_path / "page.html", **options)
        return Page((tmp_path / "page.html").read_text(encoding="utf-8"))

    return write


def test_the_page_goes_from_the_finding_to_what_was_run(result, written):
    single = result("single")
    text = written(single, by=["shop", "a"], bins=3, title="Prices <2027>").text
    worst = single.highest().iloc[0]
    parts = [
        "Prices <2027>",
        f"Variance is {single.variance / single.error:.0%} of the error",
        f"R² {1 - single.error / single.baseline_error:.2f}",
        number(single.error),
        "By shop",
        "(missing)",
        "By a",
        single.by("a", 3).index[-1],
        "By y",
        "The hardest rows",
        f"{worst.name} {worst.y:.3f} {worst.n_oob:.0f} {worst.mean_prediction:.3f}",
        " ".join(f"{name} {value:.5g}" for name, value in table().loc[worst.name, ["a", "b"]].items()),
        single.engine_reason,
        "daskboot.bias_variance(",
    ]
    assert re.search(".*".join(map(re.escape, parts)), " ".join(text.split()))


@pytest.mark.parametrize("name", ["classes", "risk", "hostile"])
def test_names_stay_text_and_nothing_is_fetched(result, written, name):
    for page in (written(result(name)), *[Page(result(name)._repr_html_())] * (name == "hostile")):
        assert not {"script", "img"} & set(page.tags)
        assert all(link.startswith(("#", "data:")) for link in page.links)
        assert all(printable(text) in page.text for text in HOSTILE[: 3 + (name == "hostile")])


@pytest.mark.parametrize("name", ODD)
def test_an_odd_result_makes_a_whole_page_after_loading(result, written, tmp_path, name):
    result(name).save(tmp_path / "saved")
    page = written(daskboot.load(tmp_path / "saved"))
    assert page.tags.count("svg") >= 2
    assert not re.search(r"\b(nan|inf|None)\b", page.text)
    assert ("Too few resamples" in page.text) == name.startswith("one resample")


def test_the_hardest_rows_under_zero_one_loss_say_how_many_tie(result, written):
    rows = result("classes").per_row
    always = rows[(rows["bias_squared"] + rows["variance"]).round(9) == 1]
    text = " ".join(written(result("classes")).text.split())
    assert f"{always['n_oob'].max()} of {always['n_oob'].max()}" in text
    assert f"Every fit misses {always['y'].value_counts().max()} of the" in text
    assert "Domingos" in text


def test_a_loaded_result_makes_the_same_page_but_for_the_features(result, tmp_path):
    result("curve").save(tmp_path / "saved")
    daskboot.Comparison(replace(result("curve")._outcome, source=None)).write_html(tmp_path / "first.html")
    daskboot.load(tmp_path / "saved").write_html(tmp_path / "second.html")
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()


def test_a_run_from_the_command_line_shows_its_command_and_what_was_added(result, written):
    outcome = result("single")._outcome
    plan = replace(outcome.plan, origin=Origin("daskboot run 'a <b>.csv' -t y", {}), notes=("a: standardized",))
    text = written(daskboot.Decomposition(replace(outcome, plan=plan)), by="shop").text
    assert plan.origin.command in text
    assert "a: standardized" in text
    assert "daskboot.bias_variance" not in text


@pytest.mark.system
def test_the_page_stays_small_with_many_rows_or_models(tmp_path):
    data = table(50_000)
    rows = daskboot.bias_variance(DummyRegressor(), data[["a"]], data.y, n_resamples=3, engine="refit")
    rows.write_html(tmp_path / "rows.html", by=data.b.astype(str))
    models = {f"{at} {'<long> ' * 1000}": DummyRegressor() for at in range(200)}
    many = daskboot.compare(models, np.zeros((20, 1)), data.y[:20], n_resamples=2, engine="refit")
    many.write_html(tmp_path / "models.html")
    assert max(path.stat().st_size for path in tmp_path.iterdir()) < 2_000_000


def test_a_path_that_cannot_be_written_is_named(result, tmp_path):
    with pytest.raises(daskboot.DaskbootError, match=r"Cannot write .*nowhere"):
        result("single").write_html(tmp_path / "nowhere" / "page.html")


@pytest.mark.parametrize("name", [*ORDINARY, *ODD, "diagnosis"])
def test_a_notebook_has_the_words_of_the_printed_summary(result, name):
    printed = re.sub("[█▒]", "", repr(result(name)))
    notebook = Page(result(name)._repr_html_())
    assert "script" not in notebook.tags
    heading = {"model"}  # The terminal leaves it out where long names take lines of their own.
    assert set(notebook.text.replace("■", "").split()) - heading == set(printed.split()) - heading


@pytest.mark.parametrize("name", ["risk", "diagnosis"])
def test_a_page_begins_with_all_that_a_notebook_shows(result, written, name):
    page = written(result(name))
    opening, _ = page.text.split("The predictions", 1)
    assert "script" not in page.tags
    assert set(Page(result(name)._repr_html_()).text.split()) <= set(opening.split())


def test_the_notebook_table_has_a_row_for_each_value(result):
    sweep = result("sweep")
    text = " ".join(Page(sweep._repr_html_()).text.split())
    for name in sweep:
        assert f"{name} {sweep[name].bias_squared:.3f} {sweep[name].variance:.3f}" in text
    assert "Bias² + noise" in text
