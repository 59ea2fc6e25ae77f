"""What the command line prints and writes."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

from daskboot.cli.main import main
from tests.report.runs import table


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().dropna().to_parquet("data.parquet")
    command = "run data.parquet -t y -m ridge --features a,b -n 5 --engine refit"
    return lambda options, **runner: CliRunner(**runner).invoke(main, f"{command} {options}")


@pytest.mark.parametrize(("name", "start"), [("p.png", b"\x89PNG"), ("p.svg", b"<?xml"), ("p.PDF", b"%PDF")])
def test_a_plot_has_the_format_of_its_name(run, tmp_path, name, start):
    assert run(f"--plot {name}").exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_bins_cut_the_numeric_columns_and_leave_the_others(run, tmp_path):
    segments = json.loads(run("--by shop --by age --bins 3 --json --html p.html").stdout)["segments"]
    assert [each["shop"] for each in segments["shop"]] == ["north", "south"]
    assert len(segments["age"]) == 3
    assert all(each["age"] in (tmp_path / "p.html").read_text(encoding="utf-8") for each in segments["age"])


def test_piped_output_is_plain_in_any_encoding(run):
    printed = run("--highest 2", charset="ascii").stdout
    assert "Rows with the highest Bias2" in printed
    assert "####" in printed
    assert not set("?\x1b") & set(printed)


def test_scores_predictions_and_a_title_come_from_the_command_line(run, tmp_path):
    done = run("--scoring r2,neg_max_error --predictions kept --threshold 0 --html p.html --title Prices -v")
    assert all(
        part in done.stdout for part in ("r2", "neg_max_error", ".632+", "At a threshold of 0,", "Engine: refit")
    )
    assert "<title>Prices</title>" in (tmp_path / "p.html").read_text(encoding="utf-8")
    assert pd.read_parquet("kept")["resample"].nunique() == 5
