"""The page in headless Chromium, and results in a Jupyter kernel."""

import shutil

import nbclient
import nbformat
import pytest
from playwright.sync_api import sync_playwright

from tests.report.runs import ORDINARY

pytestmark = pytest.mark.system
LIGHTNESS = "(node, property) => +getComputedStyle(node)[property].match(/\\d+/)[0]"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (800, "dark"), (360, "dark")])
@pytest.mark.parametrize("name", [*ORDINARY, "outputs", "diagnosis"])
def test_the_page_fits_the_screen_with_no_error_and_no_request(browser, result, tmp_path, name, width, scheme):
    result(name).write_html(path := tmp_path / "page.html")
    problems, requests = [], []
    with browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme) as page:
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert (problems, requests) == ([], [path.as_uri()])
        assert page.evaluate("document.documentElement.scrollWidth") == width
        cut = page.locator(".table").evaluate_all("all => all.some(t => t.scrollWidth > t.clientWidth)")
        assert not cut or width == 360  # Only a phone may have to scroll a table sideways.
        assert page.locator("svg:visible").count() >= 2
        paper = page.locator("body").evaluate(LIGHTNESS, "backgroundColor")
        assert (paper < 128) == (scheme == "dark")
        for ink, part in (("text", "fill"), ('use[style*="stroke: #000000"]', "stroke")):
            assert abs(page.locator(ink).last.evaluate(LIGHTNESS, part) - paper) > 150


def test_a_notebook_shows_a_table_and_each_plot_once(result, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # The kernel then picks its own.
    result("sweep").save(tmp_path / "saved")
    cells = {
        "import daskboot; sweep = daskboot.load('saved'); sweep": ["text/html"],
        "sweep.plot()": ["image/png"],
        "import matplotlib.pyplot as plt; plt.plot([1]);": ["image/png"],
        "sweep.plot('terms')": ["image/png"],
        "sweep.plot(ax=plt.gca());": ["image/png"],
    }
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, cwd=tmp_path)
    for cell in notebook.cells:
        kinds = [kind for output in cell.outputs for kind in output.get("data", ()) if kind != "text/plain"]
        assert kinds == cells[cell.source]
