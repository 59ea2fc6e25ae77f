"""Each feature through the API and the command line, on the cheapest models, where its own cost shows most.

The peer is the joblib loop, which fits the same models on arrays and does nothing else.
"""

import shlex
import shutil
import tempfile
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import ShuffleSplit

import daskboot
from benchmarks.loop import loop
from benchmarks.measure import best, is_picked, python, table
from benchmarks.tables import friedman
from daskboot import BlockBootstrap, Bootstrap, Column, Forecast

SIZES = (20_000, 200_000)
N_RESAMPLES = 200
COLUMNS = [f"x{j}" for j in range(10)]
USUAL = {"features": COLUMNS, "n_resamples": N_RESAMPLES}
FORECAST = Forecast("day")
RIDGE = Ridge()
LOGISTIC = LogisticRegression()
PAIR = {"with": RIDGE, "without": Ridge(fit_intercept=False)}
CLASSIFIERS = {"with": LOGISTIC, "without": LogisticRegression(fit_intercept=False)}
GRID = {"alpha": [0.1, 10.0], "fit_intercept": [True, False]}


@dataclass(frozen=True)
class Feature:
    """A call, given the table, and the same as a command. Both run in a folder that holds the table's files."""

    name: str
    call: Callable
    command: str | None = None
    models: tuple = (RIDGE,)  # that the loop must fit to do the same


def ridge(data, verb=daskboot.bias_variance, **options):
    return verb(RIDGE, data, "y", **(USUAL | options))


def logistic(data, verb=daskboot.bias_variance, **options):
    return verb(LOGISTIC, data, "label", **(USUAL | options))


def of_ridge(name, flags, **options):
    return Feature(name, lambda frame: ridge(frame, **options), f"run {ON_Y} {flags}")


def of_logistic(name, flags, **options):
    return Feature(name, lambda frame: logistic(frame, **options), f"run {ON_LABEL} {flags}", (LOGISTIC,))


NUMBERS = f"-n {N_RESAMPLES} --features {','.join(COLUMNS)}"
ON_Y = f"table.parquet -t y -m Ridge() {NUMBERS}"
ON_LABEL = f"table.parquet -t label -m LogisticRegression() {NUMBERS}"
FEATURES = [
    Feature("Ridge on a DataFrame", ridge),
    Feature("on Arrow", lambda frame: ridge(pa.table(frame))),
    Feature("on Parquet", lambda _: ridge("table.parquet"), f"run {ON_Y}"),
    Feature("on CSV", lambda _: ridge("table.csv"), f"run table.csv -t y -m Ridge() {NUMBERS}"),
    Feature(
        "a short name, with text and dates",
        lambda frame: daskboot.bias_variance("ridge", frame, "y", **(USUAL | {"features": [*COLUMNS, "site", "day"]})),
        f"run table.parquet -t y -m ridge {NUMBERS},site,day",
    ),
    of_ridge("filters", "--filter 'x0 > -0.4'", filters="x0 > -0.4"),
    of_ridge("Poisson loss", "--loss poisson", loss="poisson"),
    of_ridge("gamma loss", "--loss gamma", loss="gamma"),
    of_ridge("Tweedie loss", "--loss tweedie:1.3", loss="tweedie:1.3"),
    of_ridge("absolute error", "--loss absolute_error", loss="absolute_error"),
    of_ridge("pinball loss", "--loss pinball:0.9", loss="pinball:0.9"),
    of_logistic("logistic, zero-one", ""),
    of_logistic("Brier", "--loss brier", loss="brier"),
    of_logistic("log loss", "--loss log_loss", loss="log_loss"),
    of_logistic("stratified", "--stratify", resampling=Bootstrap(stratify=True)),
    of_logistic("scoring, AUC", "--scoring roc_auc", scoring="roc_auc"),
    of_ridge("scoring, R² and MAE", "--scoring r2,neg_mean_absolute_error", scoring=["r2", "neg_mean_absolute_error"]),
    Feature("predictions in memory", lambda frame: ridge(frame, return_predictions=True).per_row),
    of_ridge("predictions in a folder", "--predictions out/kept", return_predictions="out/kept"),
    of_ridge("groups", "--groups shop", groups="shop"),
    Feature("every row twice", lambda frame: ridge(doubled(frame)), f"run {ON_Y.replace('table', 'doubled')}"),
    of_ridge("weights", "--sample-weight weight", sample_weight="weight"),
    of_ridge("`params`", "--fit-column sample_weight=weight", params={"sample_weight": Column("weight")}),
    of_ridge("strata from a column", "--stratify-by site", resampling=Bootstrap(stratify="site")),
    of_ridge("without replacement", "--max-samples 0.6 --no-replace", resampling=Bootstrap(0.6, replace=False)),
    of_ridge("blocks", "--block-length 50", resampling=BlockBootstrap(50)),
    of_ridge("a splitter", "--resampling ShuffleSplit(200)", resampling=ShuffleSplit(N_RESAMPLES)),
    of_ridge("`Forecast`", "--time day", resampling=FORECAST),
    of_ridge("`test=0.2`", "--test 0.2", test=0.2),
    of_ridge("`tol=0.01`", "--tol 0.01", tol=0.01),
    Feature(
        "compare two",
        lambda frame: daskboot.compare(PAIR, frame, "y", **USUAL).to_dict(),
        f"compare {ON_Y} -m Ridge(fit_intercept=False)",
        (RIDGE,) * 2,
    ),
    Feature(
        "compare two by AUC",
        lambda frame: daskboot.compare(CLASSIFIERS, frame, "label", scoring="roc_auc", **USUAL).to_dict(),
        f"compare {ON_LABEL} -m LogisticRegression(fit_intercept=False) --scoring roc_auc",
        (LOGISTIC,) * 2,
    ),
    Feature(
        "a grid of four",
        lambda frame: ridge(frame, daskboot.sweep, param_grid=GRID).to_dict(),
        f"sweep {ON_Y} --param alpha --values 0.1,10.0 --param fit_intercept --values True,False",
        (RIDGE,) * 4,
    ),
    Feature("learning curve", lambda frame: ridge(frame, daskboot.learning_curve).to_dict(), f"learning-curve {ON_Y}"),
    Feature("segments", lambda frame: ridge(frame).by("x0"), f"run {ON_Y} --by x0"),
    Feature("per-row file", lambda frame: ridge(frame).write_per_row("out/rows"), f"run {ON_Y} --per-row out/rows"),
    Feature("saving", lambda frame: ridge(frame).save("out/saved"), f"run {ON_Y} --save out/saved"),
    Feature("HTML page", lambda frame: ridge(frame).write_html("out/page"), f"run {ON_Y} --html out/page"),
    Feature("`diagnose`, Ridge", lambda frame: ridge(frame, daskboot.diagnose).to_dict(), f"diagnose {ON_Y}", ()),
    Feature(
        "`diagnose`, logistic", lambda frame: logistic(frame, daskboot.diagnose).to_dict(), f"diagnose {ON_LABEL}", ()
    ),
    Feature(
        "`diagnose` by AUC",
        lambda frame: logistic(frame, daskboot.diagnose, scoring="roc_auc").to_dict(),
        f"diagnose {ON_LABEL} --scoring roc_auc",
        (),
    ),
    Feature(
        "`diagnose` of a `Forecast`",
        lambda frame: ridge(frame, daskboot.diagnose, resampling=FORECAST).to_dict(),
        f"diagnose {ON_Y} --time day",
        (),
    ),
]


@cache
def frame_of(n_rows):
    X, y = friedman(n_rows)
    row = np.arange(n_rows)
    frame = pd.DataFrame(X - 0.5, columns=COLUMNS)
    return frame.assign(
        y=y + 20,
        label=y > 14,
        shop=row // 10,
        weight=1 + X[:, 0],
        site=np.array(list("ABCDEFGH"))[row % 8],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(row % 1000, "D"),
    )


def doubled(frame):
    half = frame[: len(frame) // 2]
    return pd.concat([half, half], ignore_index=True)


@cache
def loop_seconds(model, n_rows):
    frame = frame_of(n_rows)
    X = frame[COLUMNS].to_numpy()
    y = frame["label" if model is LOGISTIC else "y"].to_numpy()
    loop(model, X, y, 2)  # It starts joblib's workers.
    return best(lambda: loop(model, X, y, N_RESAMPLES))


def empty_out():
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()


def measured(feature, n_rows):
    """The call's seconds, how many times faster that is than the loop, and the command's seconds and peak MB."""

    def call():
        empty_out()
        feature.call(frame_of(n_rows))

    seconds = best(call)
    ratio = sum(loop_seconds(model, n_rows) for model in feature.models) / seconds or None
    if feature.command is None:
        return seconds, ratio, None, None
    empty_out()
    return seconds, ratio, *python("-m", "daskboot", *shlex.split(feature.command), cwd=".")[:2]


def main(only):
    measures = ("call, s", "× the loop", "command, s", "peak MB")
    headings = [heading for measure in measures for heading in (f"{measure}: {SIZES[0]:,} rows", f"{SIZES[1]:,}")]
    row = table("Each feature, B = 200", "feature", *headings)
    with tempfile.TemporaryDirectory() as root:
        for n_rows in SIZES:
            (folder := Path(root, str(n_rows))).mkdir()
            frame_of(n_rows).to_parquet(folder / "table.parquet")
            doubled(frame_of(n_rows)).to_parquet(folder / "doubled.parquet")
            frame_of(n_rows).to_csv(folder / "table.csv", index=False)
        for feature in FEATURES:
            if is_picked(feature.name, only):
                figures = []
                for n_rows in SIZES:
                    with chdir(Path(root, str(n_rows))):
                        figures.append(measured(feature, n_rows))
                row(feature.name, *(figure for pair in zip(*figures, strict=True) for figure in pair))
