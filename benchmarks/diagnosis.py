"""`diagnose` against the truth from fresh training sets, its projection on real tables, and its cost.

`-k` picks scenarios by name, or one part: "simulated", "hard", "real", "birthwt" or "cost".
"""

from collections import Counter
from unittest.mock import patch

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import daskboot
from benchmarks.measure import best, table
from benchmarks.scenarios import FEW_ROWS, HEAVY_TAILS, OTHER_HARD, SCENARIOS, Truth
from benchmarks.tables import friedman, real

N_DATASETS = 30
N_HARD_DATASETS = 200
TERMS = ("error", "variance", "noise", "baseline_error")
OPPOSITES = {
    "no_signal": {"bias", "little_to_gain"},
    "little_to_gain": {"bias", "no_signal"},
    "bias": {"variance", "little_to_gain", "no_signal"},
    "variance": {"bias", "little_to_gain", "no_signal"},
}
REAL = [("ggplot2", "diamonds", "price"), ("AER", "CPS1988", "wage"), ("dplyr", "storms", "wind")]
REAL += [("ISLR", "Wage", "logwage"), ("modeldata", "ames", "Sale_Price")]
REAL_ROWS, REAL_REPEATS = 500, 3


def diagnoses(scenario, n_datasets=N_DATASETS, **options_of_all):
    for seed in range(n_datasets):
        X, y, options = scenario.draw(np.random.default_rng([1, seed]), scenario.n_rows)
        yield daskboot.diagnose(
            scenario.model, X, y, loss=scenario.loss, random_state=seed, **options, **options_of_all
        )


def simulated(only, diagnoses_of=diagnoses, truth_of=Truth):
    runs = [(each, truth_of(each), list(diagnoses_of(each))) for each in SCENARIOS if only in each.name]
    heading = "Mean miss, in % of the true error: diagnose (the base method)"
    row = table(heading, "scenario", "rows", "Error", "Variance", "Bias² + noise", "noise / truth", "right", "opposite")
    for scenario, truth, found in runs:
        misses = [_miss(found, truth, *terms) for terms in _COMPARED]
        verdicts = Counter(each.verdict for each in found)
        opposite = sum(verdicts[each] for each in OPPOSITES.get(scenario.verdict, ()))
        judged = [
            f"{count}/{len(found)}" if scenario.verdict else None for count in (verdicts[scenario.verdict], opposite)
        ]
        row(
            scenario.name,
            scenario.n_rows,
            *misses,
            float(np.mean([each.noise for each in found]) / truth.noise),
            *judged,
        )

    row = table("Intervals, over all those datasets", "figure", "covers", "least in a scenario", "width / needed")
    for name in (*TERMS, "bagging", "recalibration", "other_model", "rows_2x", "rows_4x"):
        scores = np.array([_score(found, truth, name) for _, truth, found in runs])
        label = "noise (not below the truth)" if name == "noise" else name
        row(label, f"{scores[:, 0].mean():.1%}", f"{scores[:, 0].min():.0%}", float(np.median(scores[:, 1])))


_COMPARED = [("error",), ("variance",), ("error", "variance")]


def _miss(found, truth, term, less=None):
    def miss(results):
        gaps = [getattr(each, term) - (getattr(each, less) if less else 0) for each in results]
        return 100 * (np.mean(gaps) - getattr(truth, term) + (getattr(truth, less) if less else 0)) / truth.error

    return f"{miss(found):+.1f} ({miss([each.decomposition for each in found]):+.1f})"


def _score(found, truth, name):
    """The share of intervals that cover, and their mean width over that of one which would just cover 95%.

    A gain that was not projected counts as neither hit nor miss.
    """
    if name in TERMS:
        lines = [(getattr(each, name), *each.interval[name], getattr(truth, name)) for each in found]
    else:
        remedies = [each.remedies.loc[name] for each in found]
        lines = [(each.gain, each.low, each.high, truth.gain(name, each.detail)) for each in remedies]
    value, low, high, true = np.reshape([line for line in lines if np.isfinite(line[0])], (-1, 4)).T
    covers = (true <= high) & ((low <= true) | (name == "noise"))
    spread = np.std(value) if name == "noise" else np.sqrt(np.mean((value - true) ** 2))
    return covers.mean(), np.mean(high - low) / (2 * 1.96 * spread or 1)


@patch("daskboot.api.diagnosing._panel_texts", lambda loss: ["linear"])
def hard(only=""):
    """Heavy tails, and few rows for each feature.

    The panel would take nine tenths of the time, and neither Error nor that gain depends on it. So it has one model.
    """
    figures = ("error", "variance", "rows_2x")
    headings = ("scenario", "Error covers", "Variance covers", "2 × rows covers", "Variance / truth", "gain / truth")
    row = table(f"Hard cases, {N_HARD_DATASETS} datasets each, in %", *headings, "not projected")
    for scenario in (each for each in (*HEAVY_TAILS, *FEW_ROWS, *OTHER_HARD) if only in each.name):
        truth = Truth(scenario, n_training_sets=N_HARD_DATASETS)
        found = list(diagnoses(scenario, N_HARD_DATASETS, n_resamples=60))
        projected = [each for each in found if np.isfinite(each.remedies.gain["rows_2x"])]
        covers = [100 * _score(found, truth, name)[0] for name in figures]
        variance = np.median([each.variance for each in found]) / truth.variance
        gain = np.median([each.remedies.gain["rows_2x"] for each in projected]) / truth.gain("rows_2x", "")
        row(scenario.name, *covers, float(variance), float(gain), 100 * (1 - len(projected) / len(found)))


def projections():
    """A diagnosis of 500 rows, against the error on the rest of the table after training on 500 and on 2,000."""
    models = [Ridge(), DecisionTreeRegressor(), make_pipeline(StandardScaler(), KNeighborsRegressor())]
    models.append(HistGradientBoostingRegressor(max_iter=30))
    row = table("The projection on real tables", "table", "model", "projected cut at 4 ×", "measured", "covered")
    for package, name, target in REAL:
        data = real(package, name).select_dtypes("number").dropna(axis=1).drop(columns="wage" * (name == "Wage") or [])
        X, y = data.drop(columns=target).to_numpy(float), data[target].to_numpy(float)
        for model in models:
            rng = np.random.default_rng(0)
            errors = np.mean([_held_back(model, X, y, rng.permutation(len(y))) for _ in range(20)], axis=0)
            measured = 1 - errors[1] / errors[0]
            samples = [rng.permutation(len(y))[:REAL_ROWS] for _ in range(REAL_REPEATS)]
            cuts = [daskboot.diagnose(model, X[rows], y[rows]).to_dict()["cuts"]["rows_4x"] for rows in samples]
            covered = sum(cut["low"] <= measured <= cut["high"] for cut in cuts)
            label = type(model[-1] if hasattr(model, "steps") else model).__name__
            projected = ", ".join(f"{cut['value']:.0%}" for cut in cuts)
            row(name, label, projected, f"{measured:.0%}", f"{covered}/{REAL_REPEATS}")


def _held_back(model, X, y, order):
    test = order[4 * REAL_ROWS :][:5_000]
    fits = [clone(model).fit(X[order[:size]], y[order[:size]]) for size in (REAL_ROWS, 4 * REAL_ROWS)]
    return [np.mean((fit.predict(X[test]) - y[test]) ** 2) for fit in fits]


def birthwt():
    data = real("MASS", "birthwt").drop(columns="bwt")
    model = make_pipeline(StandardScaler(), LogisticRegression())
    found = [daskboot.diagnose(model, data, "low", random_state=seed) for seed in range(20)]
    row = table("MASS's birthwt, 189 patients, 20 seeds", "verdict", "seeds", "cut at 4 × the rows")
    for verdict, count in Counter(each.verdict for each in found).most_common():
        cuts = [each.remedies.gain["rows_4x"] / each.error for each in found if each.verdict == verdict]
        row(verdict, count, f"{min(cuts):.1%} to {max(cuts):.1%}")


def cost():
    """The panel's time is that of a diagnosis of Ridge, whose own fits take next to none."""
    row = table("Cost", "model", "rows", "bias_variance, s", "diagnose, s", "the panel, s", "(diagnose − panel) / base")
    slow = [RandomForestRegressor(), HistGradientBoostingRegressor(), SVR()]
    for n_rows, models in ((3_000, slow), (1_000_000, [DecisionTreeRegressor(max_depth=6)])):
        X, y = friedman(n_rows)
        panel = best(lambda X=X, y=y: daskboot.diagnose(Ridge(), X, y))
        for model in models:
            base, whole = (best(lambda v=v, m=model, X=X, y=y: v(m, X, y)) for v in _VERBS)
            row(type(model).__name__, n_rows, base, whole, panel, (whole - panel) / base)


_VERBS = (daskboot.bias_variance, daskboot.diagnose)


def main(only):
    parts = {"simulated": lambda: simulated(""), "hard": hard, "real": projections, "birthwt": birthwt, "cost": cost}
    if only and only not in parts:
        (simulated if any(only in each.name for each in SCENARIOS) else hard)(only)
    for name, part in parts.items():
        if only in ("", name):
            part()
