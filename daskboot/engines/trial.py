"""Holding an engine against the real model, on the user's own rows, before a run relies on it.

This is what catches a table on which an engine's arithmetic fails, and a library that has come to behave
differently. The real fit also has the library vet the model's parameters. What counts as a difference is set by
how much two resamples differ, since that is what a run measures.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from daskboot.engines.assembly import innermost, trial_models, unseeded
from daskboot.engines.base import Engine
from daskboot.engines.refit import Refit
from daskboot.engines.releases import NEWEST_TESTED, is_untested
from daskboot.errors import FitError, Unsupported
from daskboot.models.classes import library
from daskboot.models.confine import capture_warnings
from daskboot.models.estimator import Estimator
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

TRIAL_ROWS = 600  # A fit on this many costs little more than scikit-learn's fixed overhead.
ROWS_PER_FEATURE = 4  # so that a sample of a wide table still has more rows than unknowns
# A model may ask for more rows, to reach its limits. It gets up to MOST_ROWS, or MOST_SHARE of a larger table. The one
# real fit is then a few percent of a run of 200 resamples on a small table, or of 20 on a large one.
MOST_ROWS = 5_000
MOST_SHARE = 0.1
PREDICTED_ROWS = 150
TARGET_STEPS = 1_024  # over the target's range, where it is rounded
N_RESAMPLES = 3  # Two show how much resamples differ. The third is a spare, as an engine may decline one.

# The mean gap that is allowed, as a share of the mean gap between two resamples. It moves Variance by at most 4%,
# and by 0.04% if it is noise, as rounding is.
EXACT_GAP = 0.02
OPTIMUM_GAP = 0.2  # A solver stops short of the optimum. On a sample of 2,000 rows, such a gap is 0.1% of the error.
ROUNDING = 1e-9  # relative to the predictions: below this, two numbers count as the same
SURELY_SAME = 1e-5  # of the predictions' spread over the rows: such a gap needs no second resample to judge it by
LABEL_FLIPS = 0.01  # the share of labels that may differ, since two classes can be all but tied

# A random engine may differ from the model by as much as the model differs from itself, and by this much more.
# With 150 rows the margins are over four standard errors, so chance does not cost a table its engine.
RANDOM_GAP = 0.3  # of the mean gap between two resamples
RANDOM_SHARE = 0.3  # of the rows


class _Inconclusive(Unsupported):
    """The trial could not be held on these rows."""


Build = Callable[[Sequence[Estimator], Problem], Engine]


def hold_trial(engine: Engine, build: Build) -> None:
    """Raise `Unsupported` unless the engine gives the real models' predictions. `build` makes it for other rows.

    The models are fitted at full length to a sample. Under a release of their library that is newer than those
    tested, they are fitted just as they are to the whole table.
    """
    n_rows = len(engine.problem.y)
    whole = _with_exact_sums(engine.problem) if engine.random else engine.problem
    if engine.finds_optimum and whole.output == "label":  # With a rare class, even a poor fit gives the same labels.
        whole = whole.giving("probability")
    untested = any(map(is_untested, {"sklearn", library(innermost(engine.models[0]))}))
    models = engine.models if untested else trial_models(engine.models)
    with capture_warnings():
        if not untested and (sample := _sample(whole, engine.trial_rows)) is not None:
            with suppress(_Inconclusive):  # A sample can lack a class or a level that the model needs.
                return _Trial(_built(build, models, sample), n_rows, untested).hold()
        unchanged = whole is engine.problem and _are_same(models, engine.models)
        return _Trial(engine if unchanged else build(models, whole), n_rows, untested).hold()


def rows_to_try(problem: Problem) -> Problem | None:
    """The largest sample that any trial may ask for. None if it must be, or may as well be, the whole table."""
    has_untested = any(is_untested(each) for each in NEWEST_TESTED if each in sys.modules)
    return None if has_untested else _sample(problem, len(problem.y))


def _with_exact_sums(problem: Problem) -> Problem:
    """With the target rounded up to multiples of a power of two, so that rounding settles none of a tree's ties."""
    if problem.classes is not None:
        return problem
    y = problem.y.astype(float)
    _, exponent = np.frexp(np.ptp(y, axis=0) / TARGET_STEPS)
    return replace(problem, y=np.ldexp(np.ceil(np.ldexp(y, -exponent)), exponent))


def _built(build: Build, models: Sequence[Estimator], sample: Problem) -> Engine:
    try:
        return build(models, sample)
    except Unsupported as refusal:
        raise _Inconclusive(str(refusal)) from refusal


def _sample(problem: Problem, wanted: int) -> Problem | None:
    """Rows from all over a large table. None if that would save little."""
    n_rows = len(problem.y)
    size = TRIAL_ROWS if problem.is_sparse else max(TRIAL_ROWS, ROWS_PER_FEATURE * problem.n_features)
    size = max(size, min(wanted, max(MOST_ROWS, int(MOST_SHARE * n_rows))))
    if n_rows < 2 * size:
        return None
    return problem.take(np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False)))


class _Trial:
    """An engine beside the real models, on a few resamples of the engine's rows."""

    def __init__(self, engine: Engine, n_rows: int, untested: bool) -> None:
        """`n_rows` is the size of the whole table."""
        self.engine = engine
        self.problem = engine.problem
        self.share = len(self.problem.y) / n_rows
        self.untested = untested
        self.refit = Refit(engine.models, self.problem)

    def hold(self) -> None:
        n_rows = len(self.problem.y)
        batch = _resamples(n_rows, n_rows if self.untested else PREDICTED_ROWS)
        try:
            self._compare(batch)
        except FitError as error:
            raise _Inconclusive(f"The model failed a trial fit: {error.__cause__}") from error

    def _compare(self, batch: Batch) -> None:
        # The real fit goes first, so that no kernel runs with parameters that the library rejects.
        real = {0: self.refit.fit_predict(batch.only(0)).values}
        undeclined = self._answers(batch)
        answers = dict(islice(undeclined, 1))
        if 0 in answers and np.abs(answers[0] - real[0]).max() < SURELY_SAME * real[0].std(axis=1).min():
            return
        answers.update(islice(undeclined, 1))
        if not answers or (len(answers) == 1 and self.share < 1):
            raise _Inconclusive("The fast engine declines the resamples of this table.")
        spread = _gaps(answers[min(answers)], answers[max(answers)], self.problem).mean(axis=1)
        for r, ours in answers.items():
            one = batch.only(r)
            if self._allows(one, ours, real[r] if r in real else self.refit.fit_predict(one).values, spread):
                return
            if not self.engine.meets_ties:
                break
        raise Unsupported("The fast engine and the model itself differ on a trial fit to these rows.")

    def _answers(self, batch: Batch) -> Iterator[tuple[int, np.ndarray]]:
        """The resamples that the engine does not decline, each with its predictions."""
        for r in range(len(batch)):
            predictions = self.engine.fit_predict(batch.only(r))
            if not predictions.declined[0]:
                yield r, predictions.values

    def _allows(self, one: Batch, ours: np.ndarray, real: np.ndarray, spread: np.ndarray) -> bool:
        """`spread` is each model's mean gap between two resamples."""
        gaps = _gaps(ours, real, self.problem)
        if self.engine.random:
            return self._allows_chance(one, gaps, real, spread)
        if self.problem.output == "label":
            return bool((gaps.mean(axis=1) <= LABEL_FLIPS).all())
        allowed = (OPTIMUM_GAP if self.engine.finds_optimum else EXACT_GAP) * spread
        if not self.engine.stops_by_rounding:  # Fits on more rows differ less, but a solver's last step does not.
            allowed *= np.sqrt(self.share)
        return bool((gaps.mean(axis=1) <= allowed).all())

    def _allows_chance(self, one: Batch, gaps: np.ndarray, real: np.ndarray, spread: np.ndarray) -> bool:
        """Each test is slower than the one before, and its margins are wider."""
        if _within_chance(gaps, np.zeros_like(gaps), spread):
            return True
        models = [unseeded(model) for model in self.engine.models]
        if self.untested and not _are_same(models, self.engine.models):
            return False  # Margins as wide as another seed would hide a change in how the library draws.
        reseeded = Refit(models, self.problem).fit_predict(replace(one, seeds=one.seeds + N_RESAMPLES)).values
        chance = _gaps(real, reseeded, self.problem)
        if _within_chance(gaps, chance, spread):
            return True
        return _within_chance(gaps, chance, spread, np.sqrt(_copies(self.problem.take(one.rows))))


def _within_chance(gaps: np.ndarray, chance: np.ndarray, spread: np.ndarray, widening: float = 1.0) -> bool:
    """Whether the gaps are no larger, and no more frequent, than those that the model's own chance makes."""
    small = gaps.mean(axis=1) <= chance.mean(axis=1) + widening * RANDOM_GAP * spread
    rare = (gaps > 0).mean(axis=1) <= (chance > 0).mean(axis=1) + widening * RANDOM_SHARE
    return bool((small & rare).all())


def _are_same(models: Sequence[Estimator], others: Sequence[Estimator]) -> bool:
    return list(map(id, models)) == list(map(id, others))


def _resamples(n_rows: int, most_predicted: int) -> Batch:
    """Bootstrap resamples of the other rows, which all predict the same few."""
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(n_rows)
    n_predicted = min(most_predicted, max(1, n_rows // 4))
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
