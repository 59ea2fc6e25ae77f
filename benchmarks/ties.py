"""How often a comparison tells equally good models apart, which should be 5% at most, and how often it finds a gap.

Each model sees one of several features that are alike, so they are equal by symmetry. One more sees a weaker feature.
The same command also measures 0.2.0, if that is the release installed.
"""

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import daskboot
from benchmarks.designs import DESIGNS, NOISES, OTHER_DESIGNS, with_fast_engines
from benchmarks.measure import table

N_DATASETS = 200
N_EQUAL = 3
WEAKER = 0.5  # the slope of the last model's feature. The others have 1.
N_CANDIDATES = 10

RIDGE, TREE = Ridge(), DecisionTreeRegressor()
# Each has a model, its loss, and the target that follows from a signal and standard normal noise.
OTHER_PROBLEMS = {
    "ridge with a strong penalty": (Ridge(300), "auto", np.add),
    "5 neighbours": (KNeighborsRegressor(), "auto", np.add),
    "boosting": (HistGradientBoostingRegressor(max_iter=15, learning_rate=0.3), "auto", np.add),
    "tree, lognormal noise": (TREE, "auto", lambda signal, noise: signal + 2 * NOISES["lognormal"](noise)),
    "logistic, log loss": (LogisticRegression(), "log_loss", lambda signal, noise: signal + noise > 1),
    "tree, zero-one": (DecisionTreeClassifier(), "zero_one", lambda signal, noise: signal + noise > 0),
    "Poisson regression": (
        PoissonRegressor(alpha=0),
        "poisson",
        lambda signal, noise: np.floor(np.exp(1 + (signal + noise) / 3)),
    ),
}
CLASSIFIERS = (LogisticRegression(), DecisionTreeClassifier(max_depth=3))
SCORED_DESIGNS = ("KFold", "test table of 100", "test table of 5,000")
COMMON = [design for design in DESIGNS if design.name in ("bootstrap", "30 uneven groups", "blocks of 50")]


@with_fast_engines
def main(only):
    for title, designs in (("Schemes", DESIGNS), ("Other schemes", OTHER_DESIGNS)):
        row = table(f"{title}: equal models told apart / a better one found, in %", "scheme", "ridge", "tree")
        for design in (each for each in designs if only in each.name):
            row(design.name, *(verdicts(design, model) for model in (RIDGE, TREE)))
    row = table("Other models and losses, likewise", "model", *(design.name for design in COMMON))
    for name in (each for each in OTHER_PROBLEMS if only in each):
        row(name, *(verdicts(design, *OTHER_PROBLEMS[name]) for design in COMMON))
    if only in "scores":
        row = table("Gaps in AUC, likewise", "scheme", "logistic", "tree")
        for design in [*COMMON, *(each for each in DESIGNS if each.name in SCORED_DESIGNS)]:
            row(design.name, *(verdicts_by_auc(design, model) for model in CLASSIFIERS))
    if only in "candidates":
        row = table(f"{N_CANDIDATES} equal candidates: any is dropped from tied, in %", "scheme", "ridge", "tree")
        for design in COMMON:
            row(design.name, *(any_dropped(design, model) for model in (RIDGE, TREE)))


def verdicts(design, model, loss="auto", target=np.add):
    found = comparisons(design, model, [1] * N_EQUAL + [WEAKER], loss, target)
    gaps = [comparison.differences.reset_index() for comparison in found]
    told_apart = np.mean([each[each["second"] < N_EQUAL]["significant"] for each in gaps])
    better_found = np.mean([each[each["second"] == N_EQUAL]["high"] < 0 for each in gaps])
    return f"{100 * told_apart:.1f} / {100 * better_found:.0f}"


def verdicts_by_auc(design, model):
    found = comparisons(design, model, [1] * N_EQUAL + [WEAKER], "brier", lambda *parts: sum(parts) > 0, "roc_auc")
    gaps = [comparison.differences_by("roc_auc").reset_index() for comparison in found]
    told_apart = np.mean([each[each["second"] < N_EQUAL]["significant"] for each in gaps])
    better_found = np.mean([each[each["second"] == N_EQUAL]["low"] > 0 for each in gaps])
    return f"{100 * told_apart:.1f} / {100 * better_found:.0f}"


def any_dropped(design, model):
    found = comparisons(design, model, [1] * N_CANDIDATES)
    return 100 * float(np.mean([len(comparison.tied) < N_CANDIDATES - 1 for comparison in found]))


def comparisons(design, model, slopes, loss="auto", target=np.add, scoring=None):
    def to_problem(columns):
        return columns[:, :-1], target(columns[:, :-1] @ slopes, columns[:, -1])

    models = {at: make_pipeline(make_column_transformer(("passthrough", [at])), model) for at in range(len(slopes))}
    for seed in range(N_DATASETS):
        X, y, keywords = design.call(np.random.default_rng(seed), len(slopes) + 1, to_problem)
        yield daskboot.compare(models, X, y, loss=loss, scoring=scoring, random_state=seed, **keywords)
