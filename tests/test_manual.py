"""The manual and the examples, held against the product."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import psutil
import pytest

from daskboot.cli.main import main
from tests.execution.test_faults import assert_gone

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.S | re.M)


def python(*arguments, folder):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.system
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_pages_python_runs_and_its_commands_print_what_it_shows(page, tmp_path):
    python("-c", "\n".join(code for _, code in blocks(page, "python")), folder=tmp_path)
    for _, session in blocks(page, "console"):
        command, *shown = session.splitlines()
        printed = python("-m", *shlex.split(command.removeprefix("$ ")), folder=tmp_path)
        assert [line for line in shown if line not in printed] == []


@pages
def test_every_option_in_a_pages_commands_exists(page):
    for _, code in blocks(page, "text", "console", "sh", "bash"):
        for verb, rest in re.findall(r"^(?:\$ )?daskboot ([a-z-]+)(.*)", code.replace("\\\n", " "), re.M):
            command = main.commands[verb]
            known = {
                name for each in command.get_params(click.Context(command)) for name in each.opts + each.secondary_opts
            }
            theirs = {name for each in main.commands["run"].params for name in each.opts} if verb == "submit" else set()
            assert set(re.findall(r"(?<= )--[a-z-]+", rest.partition("|")[0])) <= known | theirs


@pages
def test_every_link_on_a_page_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.system
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_an_example_runs(script, tmp_path):
    assert "Bias²" in python(script, folder=tmp_path)


@pytest.mark.system
def test_the_notebook_runs_and_shows_tables_and_a_plot(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path)
    kinds = {kind for cell in notebook.cells for output in cell.get("outputs", []) for kind in output.get("data", {})}
    assert {"text/html", "image/png"} <= kinds


@pytest.mark.system
def test_a_slow_model_defined_in_a_notebook_moves_to_workers_that_end_with_the_kernel(tmp_path):
    import nbclient
    import nbformat

    code = """
import glob, os, time, numpy as np, daskboot
from daskboot.models.confine import has_company
class Slow:
    def fit(self, X, y):
        open(f"fit-{os.getpid()}", "w").close()
        time.sleep(0.5 if len(glob.glob("fit-*")) < 2 else 0.001)  # slow until a worker has joined
    def predict(self, X): return np.random.normal(size=len(X))
first, second = (daskboot.bias_variance(Slow(), np.eye(30), np.arange(30.0)).error for _ in range(2))
(round(first - second, 9) == 0, has_company())
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.execute(notebook, cwd=tmp_path)
    assert notebook.cells[0].outputs[-1]["data"]["text/plain"] == "(True, False)"
    fitters = [int(file.name.removeprefix("fit-")) for file in tmp_path.glob("fit-*")]
    assert len(fitters) > 1
    assert_gone([psutil.Process(pid) for pid in fitters if psutil.pid_exists(pid)])
