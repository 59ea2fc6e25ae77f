"""The rule in docs/large-data.md, against the memory that workers are seen to take."""

import json
import re
from pathlib import Path

import pytest

from benchmarks.parquet import FEATURES, MILLION, PAUSING_SHARE, dataset, watched

pytestmark = pytest.mark.system
PAGE = (Path(__file__).parents[2] / "docs" / "large-data.md").read_text()
N_MILLIONS = 1  # No worker has room for them, and a booster's bins are those of large data.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return dataset(tmp_path_factory.mktemp("tables"), N_MILLIONS)


def advised_bytes(line_start):
    base, factor = re.search(r"([\d.]+) GB \+ ([\d.]+) × one resample", PAGE).groups()
    (line,) = [each for each in PAGE.splitlines() if each.startswith(f"| {line_start}")]
    formula = re.findall("`(.*?)`", line)[-1].replace("×", "*")
    return float(base) * 1e9 + float(factor) * eval(formula, {"rows": N_MILLIONS * MILLION, "features": len(FEATURES)})


@pytest.mark.parametrize(
    ("line_start", "model"),
    [
        ("least squares, Ridge", "linear"),
        ("`HistGradientBoosting`", "LGBMRegressor(n_estimators=3, verbose=-1)"),
        ("XGBoost", "XGBRegressor(n_estimators=3)"),
        ("any other | the rows", "DummyRegressor()"),
    ],
)
def test_a_worker_of_the_advised_size_is_never_paused_and_is_not_half_empty(folder, line_start, model):
    limit = advised_bytes(line_start)
    options = [f"--model={model}", "--target=y", f"--features={','.join(FEATURES)}", "--n-resamples=2", "--json"]

    found = watched("-m", "daskboot", "run", folder, *options, "--workers=1", f"--memory={limit / 1e6:.0f}MB")

    assert "larger than memory" in json.loads(found.out)["engine_reason"]
    (peak_mb,) = found.workers_mb
    assert PAUSING_SHARE / 2 < peak_mb * 1e6 / limit < PAUSING_SHARE
