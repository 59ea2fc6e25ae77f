"""Holding an engine against the real model, on the user's own rows, before a run relies on it.

This is what catches a table on which an engine's arithmetic fails, and a library that has come to behave
differently. The real fit also has the library vet the model's parameters. What counts as a difference is set by
how much two resamples differ, since that is what a run measures.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from daskboot.engines.assembly import unseeded
from daskboot.engines.base import Engine
from daskboot.engines.refit import Refit
from daskboot.errors import FitError, Unsupported
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

TRIAL_ROWS = 600  # A fit on this many costs little more than scikit-learn's fixed overhead.
ROWS_PER_FEATURE = 4  # so that a sample of a wide table still has more rows than unknowns
PREDICTED_ROWS = 150
N_RESAMPLES = 3  # Two show how much resamples differ. The third is a spare, as an engine may decline one.

# The mean gap that is allowed, as a share of the mean gap between two resamples. It moves Variance by at most 4%,
# and by 0.04% if it is noise, as rounding is.
EXACT_GAP = 0.02
ROUNDING = 1e-9  # relative to the predictions: below this, two numbers count as the same
LABEL_FLIPS = 0.01  # the share of labels that may differ, since two classes can be all but tied

# A random engine may differ from the model by as much as the model differs from itself, and by this much more.
# With 150 rows the margins are over four standard errors, so chance does not cost a table its engine.
RANDOM_GAP = 0.3  # of the mean gap between two resamples
RANDOM_SHARE = 0.3  # of the rows


class _Inconclusive(Unsupported):
    """The trial could not be held on these rows."""


def hold_trial(
    engine: Engine, build: Callable[[Sequence[Estimator], Problem], Engine], short: Sequence[Estimator]
) -> None:
    """Raise `Unsupported` unless the engine gives the real models' predictions.

    `short` are the engine's models with their fits cut short, and `build` makes such an engine for other rows.
    """
    problem = engine.problem
    with warnings.catch_warnings(action="ignore"):
        if (sample := _sample(problem)) is not None:
            try:
                return _compare(_built(build, short, sample), len(problem.y))
            except _Inconclusive:  # A sample can lack a class or a level that the model needs.
                pass
        unchanged = _are_same(short, engine.models)
        return _compare(engine if unchanged else build(short, problem), len(problem.y), last_try=True)


def _built(
    build: Callable[[Sequence[Estimator], Problem], Engine], models: Sequence[Estimator], sample: Problem
) -> Engine:
    try:
        return build(models, sample)
    except Unsupported as refusal:
        raise _Inconclusive(str(refusal)) from refusal


def _sample(problem: Problem) -> Problem | None:
    """Rows from all over a large table. None if that would save little."""
    n_rows = len(problem.y)
    size = TRIAL_ROWS if problem.is_sparse else max(TRIAL_ROWS, ROWS_PER_FEATURE * problem.n_features)
    if n_rows < 2 * size:
        return None
    return problem.take(np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False)))


def _compare(engine: Engine, n_rows: int, last_try: bool = False) -> None:
    """`n_rows` is the size of the whole table."""
    problem = engine.problem
    batch = _resamples(len(problem.y))
    refit = Refit(engine.models, problem)
    try:
        predictions = engine.predict(batch)
        answered = np.flatnonzero(~predictions.declined).tolist()
        first = batch.only(answered[0] if answered else 0)
        real = refit.predict(first)
    except FitError as error:
        raise _Inconclusive(f"The model failed a trial fit: {error.__cause__}") from error
    if not answered:
        raise _Inconclusive("The fast engine declines the resamples of this table.")
    if len(answered) == 1 and not last_try:
        raise _Inconclusive
    ours = predictions.values[:, batch.span(answered[0])]
    another = predictions.values[:, batch.span(answered[-1])]
    margins = _Margins(engine, refit, _gaps(ours, another, problem).mean(axis=1), n_rows)
    if margins.allow(first, ours, real):
        return
    if engine.meets_ties and len(answered) > 1:
        last = batch.only(answered[-1])
        if margins.allow(last, another, refit.predict(last)):
            return
    raise Unsupported("The fast engine and the model itself differ on a trial fit to these rows.")


@dataclass(frozen=True)
class _Margins:
    """How far an engine may be from the real models."""

    engine: Engine
    refit: Refit
    spread: np.ndarray  # (models,) the mean gap between two resamples
    n_rows: int  # of the whole table

    def allow(self, one: Batch, ours: np.ndarray, real: np.ndarray) -> bool:
        problem = self.engine.problem
        gaps = _gaps(ours, real, problem)
        if self.engine.random:
            return self._allow_random(one, gaps, real)
        if problem.output == "label":
            return bool((gaps.mean(axis=1) <= LABEL_FLIPS).all())
        allowed = EXACT_GAP * self.spread
        if not self.engine.stops_by_rounding:  # Fits on more rows differ less, but a solver's last step does not.
            allowed *= np.sqrt(len(problem.y) / self.n_rows)
        return bool((gaps.mean(axis=1) <= allowed).all())

    def _allow_random(self, one: Batch, gaps: np.ndarray, real: np.ndarray) -> bool:
        """Each test is slower than the one before, and its margins are wider."""
        problem = self.engine.problem
        if self._within_chance(gaps, np.zeros_like(gaps)):
            return True
        chance = _gaps(real, self._reseeded(one), problem)
        if self._within_chance(gaps, chance):
            return True
        return self._within_chance(gaps, chance, np.sqrt(_copies(problem.take(one.rows))))

    def _reseeded(self, one: Batch) -> np.ndarray:
        """The real models' predictions from the same draws, under another seed and so in another order."""
        models = [unseeded(model) for model in self.engine.models]
        refit = self.refit if _are_same(models, self.engine.models) else Refit(models, self.engine.problem)
        return refit.predict(replace(one, seeds=one.seeds + N_RESAMPLES))

    def _within_chance(self, gaps: np.ndarray, chance: np.ndarray, widening: float = 1.0) -> bool:
        """Whether the gaps are no larger, and no more frequent, than those that the model's own chance makes."""
        small = gaps.mean(axis=1) <= chance.mean(axis=1) + widening * RANDOM_GAP * self.spread
        rare = (gaps > 0).mean(axis=1) <= (chance > 0).mean(axis=1) + widening * RANDOM_SHARE
        return bool((small & rare).all())


def _are_same(models: Sequence[Estimator], others: Sequence[Estimator]) -> bool:
    return all(model is other for model, other in zip(models, others, strict=True))


def _resamples(n_rows: int) -> Batch:
    """Bootstrap resamples of the other rows, which all predict the same few."""
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(n_rows)
    n_predicted = min(PREDICTED_ROWS, max(1, n_rows // 4))
    predicted = np.sort(shuffled[:n_predicted]).astype(np.uint32)
    draws = rng.choice(shuffled[n_predicted:], (N_RESAMPLES, n_rows))
    counts = np.array([np.bincount(drawn, minlength=n_rows) for drawn in draws], np.int32)
    numbers = np.arange(N_RESAMPLES)
    return Batch(numbers, numbers, counts, np.tile(predicted, N_RESAMPLES), n_predicted * np.arange(N_RESAMPLES + 1))


def _gaps(one: np.ndarray, other: np.ndarray, problem: Problem) -> np.ndarray:
    """(models, rows) how far two sets of predictions are apart, beyond rounding. NaN stays NaN, and so fails."""
    if problem.output == "label":
        return (one != other)[..., 0].astype(float)
    gaps = np.abs(one - other).sum(axis=2)
    return gaps * (gaps > ROUNDING * np.abs(other).max())


def _copies(problem: Problem) -> float:
    """How often a row's features occur, on average. Equal rows share their luck, so they widen the margins."""
    return 1.0 if problem.is_sparse else 1 / (1 - pd.DataFrame(problem.X).astype(str).duplicated().mean())
