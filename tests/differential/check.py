"""One random combination of table, model, loss and scheme, run in four ways that must agree.

`auto` is held against `refit`, `refit` against a literal loop, and the split path against the whole one. All use
the same draws. A gap that stands out is looked at again with more resamples, which shrink Monte Carlo error and
leave a real difference as it is.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from lightgbm.basic import LightGBMError
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

import daskboot
from daskboot.stats.resampling import Population
from tests.differential.models import pick, random_estimator, with_random_steps
from tests.differential.tables import random_table
from tests.execution.helpers import in_blocks_of

TERMS = ("bias_squared", "variance")
# The resamples at each look, and the gap that passes there: in standard errors, and as a share of the term.
LOOKS = [(6, 2, 0.002), (40, 2, 0.005), (300, 4, 0.01)]
FIRST_TUNED = 2_000  # From this seed on, the models have the rarer losses, constraints and steps.
SAME = 1e-6  # of the error: rounding


@dataclass(frozen=True)
class Case:
    description: str
    model: object
    X: object
    y: np.ndarray
    options: dict

    def run(self, n_resamples, **more):
        return daskboot.bias_variance(self.model, self.X, self.y, n_resamples=n_resamples, **self.options, **more)


@dataclass(frozen=True)
class Finding:
    engine: str
    verdict: str  # "same", "within chance", "both refuse" or "DIFFERENT"
    detail: str = ""


def random_case(seed):
    rng = np.random.default_rng(seed)
    name, X, y = random_table(rng)
    classification = rng.random() < 0.4
    estimator = random_estimator(rng, classification, seed >= FIRST_TUNED)
    model, X = with_random_steps(rng, estimator, X, seed >= FIRST_TUNED)
    options = {"random_state": seed, "loss": "squared_error"}
    schemes = [daskboot.Bootstrap()] * 3 + [daskboot.Bootstrap(0.6, replace=False), daskboot.BlockBootstrap(20)]
    if classification:
        cuts = np.quantile(y, pick(rng, [[0.5], [0.9], [0.3, 0.7]]))
        y = np.unique(np.digitize(y, cuts), return_inverse=True)[1]
        options["loss"] = pick(rng, ["zero_one", "brier"]) if hasattr(estimator, "predict_proba") else "zero_one"
    elif "Poisson" in repr(estimator):
        options["loss"] = "poisson"
    options["resampling"] = pick(rng, schemes)
    extra = rng.random()
    if extra < 0.15 and isinstance(options["resampling"], daskboot.Bootstrap):
        options["groups"] = np.arange(len(y)) // 7
    elif extra > 0.85 and has_fit_parameter(estimator, "sample_weight"):
        options["sample_weight"] = rng.uniform(0.5, 2, len(y))
    settings = {key: value if np.ndim(value) == 0 else "..." for key, value in options.items()}
    return Case(f"{name}; {' '.join(repr(model).split())}; {settings}", model, X, y, options)


def findings(case):
    """A `Finding` for each of the three comparisons."""
    ways = {
        "auto": case.run,
        "refit": lambda size: case.run(size, engine="refit"),
        "loop": lambda size: literal_loop(case, size),
        "split": lambda size: _split(case, size),
    }
    done = {}

    def outcome(way, size):
        if (way, size) not in done:
            try:
                done[way, size] = ways[way](size)
            except (daskboot.DaskbootError, ValueError, TypeError, LightGBMError) as error:
                done[way, size] = error
        return done[way, size]

    pairs = {"auto": "refit", "loop": "refit", "split": "auto"}
    parts = [case.model, *case.model.get_params().values()]
    if any(map(_splits_its_rows, parts)):
        del pairs["loop"]  # Its inner splits keep copies together, which a literal loop does not.
    with warnings.catch_warnings(action="ignore"):
        return {way: _compare(way, reference, outcome) for way, reference in pairs.items()}


def _splits_its_rows(part):
    patience = getattr(part, "early_stopping_rounds", None) or getattr(part, "n_iter_no_change", None) == 1
    return hasattr(part, "cv") or getattr(part, "early_stopping", None) is True or patience


def _compare(way, reference, outcome):
    for size, n_errors, share in LOOKS:
        found, expected = outcome(way, size), outcome(reference, size)
        engine = getattr(found, "engine", "refit")
        failures = [isinstance(each, Exception) for each in (found, expected)]
        if any(failures):
            return Finding(engine, "both refuse" if all(failures) else "DIFFERENT", f"{found!r:.300} {expected!r:.300}")
        figures = getattr(found, "plain", found)
        gaps = {term: abs(figures[term] - expected.plain[term]) for term in TERMS}
        if max(gaps.values()) <= SAME * expected.error:
            return Finding(engine, "same")
        if all(gaps[t] <= n_errors * expected.standard_error[t] + share * expected.plain[t] for t in TERMS):
            return Finding(engine, "within chance")
    return Finding(engine, "DIFFERENT", f"{dict(figures)} against {expected.plain} ± {expected.standard_error}")


def _split(case, size):
    with in_blocks_of(len(case.y) // 2 + 1):
        return case.run(size)


def literal_loop(case, size):
    """The method by hand. It takes from daskboot only how often each row is drawn."""
    y, loss, weights = case.y, case.options["loss"], case.options.get("sample_weight")
    rows = getattr(case.X, "iloc", case.X)
    truth = y[:, None] if loss in ("squared_error", "poisson") else np.eye(y.max() + 1)[y]
    predictions = np.full((size, *truth.shape), np.nan)
    rng = np.random.default_rng(0)
    for b, counts in enumerate(_counts(case, size)):
        drawn, left_out = np.repeat(np.arange(len(y)), counts), np.flatnonzero(counts == 0)
        if isinstance(case.options["resampling"], daskboot.Bootstrap):
            drawn = rng.permutation(drawn)
        model = clone(case.model)
        unseeded = [
            name for name, value in model.get_params().items() if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, int(rng.integers(2**31))))
        keyword = f"{model.steps[-1][0]}__sample_weight" if isinstance(model, Pipeline) else "sample_weight"
        model.fit(rows[drawn], y[drawn], **({} if weights is None else {keyword: weights[drawn]}))
        if loss == "brier":
            predictions[b, left_out] = model.predict_proba(rows[left_out]) @ np.eye(truth.shape[1])[model.classes_]
        elif loss == "zero_one":
            predictions[b, left_out] = np.eye(truth.shape[1])[model.predict(rows[left_out])]
        else:
            predictions[b, left_out, 0] = model.predict(rows[left_out])
    scored = ~np.isnan(predictions).all(axis=(0, 2))
    terms = _terms(loss, predictions[:, scored], truth[scored])
    means = [np.average(values, weights=None if weights is None else weights[scored]) for values in terms]
    if not np.isfinite(means).all():
        raise ValueError("A prediction has no finite loss.")
    return dict(zip(TERMS, means, strict=True))


def _terms(loss, predictions, truth):
    if loss == "poisson":
        centre = np.exp(np.nanmean(np.log(predictions), axis=0))
        return 2 * (truth * np.log(truth / centre) - truth + centre)[:, 0], 2 * (np.nanmean(predictions, 0) - centre)[
            :, 0
        ]
    halved = loss == "zero_one" or truth.shape[1] == 2
    bias = ((np.nanmean(predictions, axis=0) - truth) ** 2).sum(axis=1)
    variance = np.nanvar(predictions, axis=0).sum(axis=1)
    return (bias / 2, variance / 2) if halved else (bias, variance)


def _counts(case, size):
    n_rows, groups = len(case.y), case.options.get("groups")
    n_groups = 0 if groups is None else len(pd.unique(groups))
    population = Population(n_rows, range(n_rows), groups=groups, n_groups=n_groups)
    return case.options["resampling"].batch(population, case.options["random_state"], np.arange(size)).counts
