"""Whether the error bars and the stopping rule keep their word, and how far the terms are from the truth."""

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import daskboot
from benchmarks.measure import table
from benchmarks.tables import friedman

TERMS = ("bias_squared", "variance", "error")
MODELS = {"linear": Ridge(), "tree": DecisionTreeRegressor(), "neighbors": KNeighborsRegressor()}
T_975 = 2.2622  # with the 9 degrees of freedom of 10 branches


def main(only, runs=600):
    row = table(
        f"Share of {runs} runs whose corrected 95% interval covers its limit (Bias² / Variance / Error)",
        *("engine", "rows", "B = 20", "B = 50", "B = 200", "tol = 0.01 met", "median B"),
    )
    for engine, model in MODELS.items():
        for n_rows in (100, 1000) if only in engine else ():
            X, y = friedman(n_rows, 5)

            def run(seed, model=model, X=X, y=y, engine=engine, **options):
                return daskboot.bias_variance(model, X, y, random_state=seed, engine=engine, **options)

            limit = run(runs, n_resamples=100_000 if n_rows == 100 else 30_000).corrected
            shares = [covered([run(seed, n_resamples=size) for seed in range(runs)], limit) for size in (20, 50, 200)]
            stopped = [run(seed, tol=0.01) for seed in range(runs // 2)]
            met = np.mean(
                [max(abs(getattr(r, term) - limit[term]) for term in TERMS) <= 0.01 * limit.error for r in stopped]
            )
            row(engine, n_rows, *shares, f"{met:.1%}", int(np.median([r.n_resamples for r in stopped])))
    row = table(
        "Estimate ÷ true value over fresh training sets", "engine", "rows", "Variance", "Bias²", "Bias² less the noise"
    )
    for engine, model in MODELS.items():
        for n_rows in (100, 2000) if only in engine else ():
            bias, variance = truth(model, n_rows)
            results = [
                daskboot.bias_variance(model, *friedman(n_rows, 5, seed), engine=engine).corrected for seed in range(60)
            ]
            found_bias, found_variance = (np.mean([each[term] for each in results]) for term in TERMS[:2])
            row(engine, n_rows, found_variance / variance, found_bias / bias, (found_bias - 1) / bias)


def covered(results, limit):
    errors = [result.to_dict()["corrected_standard_error"] for result in results]
    hits = [
        [abs(r.corrected[t] - limit[t]) <= T_975 * se[t] for t in TERMS] for r, se in zip(results, errors, strict=True)
    ]
    return " / ".join(f"{100 * share:.1f}" for share in np.mean(hits, axis=0))


def truth(model, n_rows, sets=200):
    """Bias² against the noiseless function, and Variance, from fits on independent training sets."""
    X, signal = make_friedman1(3000, 5, noise=0, random_state=10**6)
    predictions = np.array([clone(model).fit(*friedman(n_rows, 5, 1000 + seed)).predict(X) for seed in range(sets)])
    variance = predictions.var(axis=0, ddof=1).mean()
    return np.mean((predictions.mean(axis=0) - signal) ** 2) - variance / sets, variance
