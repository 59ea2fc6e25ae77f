"""The rule for how far a held-out figure, such as the gap between two errors, could move on other data.

A row counts twice: it is scored, and it trains the fits that score the others. The standard error over the scored
units shows the first part, and the resamples show the second. docs/method.md gives the formulas. The constants were
set on the simulation in benchmarks/ties.py.
"""

from dataclasses import dataclass

import numpy as np

from daskboot.stats.sums import BRANCHES
from daskboot.stats.uncertainty import CHANCE, student

OUT_OF_BAG = 0.368  # the share of the rows that a bootstrap leaves out

# A nearest neighbour is the extreme: a noisy unit spoils the predictions of its neighbours as much as its own.
MOST_SHARING = 2.0  # times the standard error
NEIGHBOUR_SHARE = 0.3  # of its error that a bootstrap finds to be Variance. It stands in where none was measured.
SHARING_SLOPE = 12.0  # of the squared factor in that share, so that such a model gets the most
CANCELLING_SLOPE = 2.5  # Where the factor is 2, a bootstrap's resamples differ by about 40% less. See `_cancelled`.

# On contiguous folds of a series, a tree's error varies 3.4 times as much as its folds show, mostly unseen by its rows.
FOLDS_SHARING = 2.3
MOST_CORRELATION = 0.8  # between neighbouring origins. Twelve then count as hardly more than one.


@dataclass(frozen=True)
class Usage:
    """How a run used its rows."""

    n_resamples: int
    n_units: float  # the effective number of independent ones among the scored rows
    rows_per_unit: float
    predicts_once: bool  # whether each scored row has just one prediction, as under KFold
    # If the scored rows train no fit: the variance between fits on fresh training sets, over that between resamples.
    training_scale: float | None


@dataclass(frozen=True)
class Spreads:
    """What a run measured about some figures. Each array has a value for each figure."""

    rows_se: np.ndarray  # from the choice of scored units, with the fits held fixed
    monte_carlo_se: np.ndarray
    between_resamples: np.ndarray  # the standard deviation of the figure's value on each resample. NaN if unknown.
    scored_share: np.ndarray  # of the scored rows, that one resample scores
    variance_share: np.ndarray  # of the error, under the less stable of the figure's models. NaN if unknown.


@dataclass(frozen=True)
class Uncertainty:
    """Two standard errors, which rest on different numbers of observations."""

    usage: Usage
    of_units: np.ndarray
    of_resamples: np.ndarray

    def margin(self, chance: float = CHANCE) -> np.ndarray:
        """How far the interval reaches to each side, if it is to miss with that chance."""
        by_units = student(self.usage.n_units - 1, chance) * self.of_units
        by_resamples = student(min(BRANCHES, self.usage.n_resamples) - 1, chance) * self.of_resamples
        return np.hypot(by_units, by_resamples)


def uncertainty(usage: Usage, spreads: Spreads) -> Uncertainty:
    rows_se = spreads.rows_se
    monte_carlo_se = spreads.monte_carlo_se
    if usage.training_scale is not None:  # The luck of the training rows is apart from that of the scored ones.
        between_fits = usage.n_resamples * monte_carlo_se**2
        return Uncertainty(usage, rows_se, np.sqrt(monte_carlo_se**2 + usage.training_scale * between_fits))
    if usage.predicts_once:  # The folds differ by the luck of their rows, and by more if neighbouring rows are alike.
        beyond_rows = np.sqrt(np.maximum(monte_carlo_se**2 - rows_se**2, 0))
        return Uncertainty(usage, rows_se * sharing(NEIGHBOUR_SHARE, usage.rows_per_unit), FOLDS_SHARING * beyond_rows)
    factor = sharing(_as_under_bootstrap(spreads), usage.rows_per_unit) + _cancelled(spreads, usage.n_resamples)
    return Uncertainty(usage, rows_se * np.minimum(factor, MOST_SHARING), monte_carlo_se)


def sharing(variance_share: np.ndarray | float, rows_per_unit: float) -> np.ndarray:
    """The factor on the standard error for an unstable model, whose fits pass one unit's noise on to others.

    A single row passes it to a few neighbours, whose own losses show half of that. A group spreads it thinly over many.
    """
    slope = SHARING_SLOPE * (1 - 0.5 / rows_per_unit)
    return np.minimum(np.sqrt(1 + slope * np.asarray(variance_share)), MOST_SHARING)


def persistence(squares: np.ndarray, squared_steps: np.ndarray, n_origins: int) -> np.ndarray:
    """The factor on the variance of a mean over origins, of which neighbours are alike, as in a first-order series.

    The sums are of their squared deviations, and of the squared steps from each to the next.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.nan_to_num(1 - squared_steps / (2 * squares))
    correlation = (correlation * (1 + 4 / n_origins)).clip(0, MOST_CORRELATION)  # A short series shows too little.
    return (1 + correlation) / (1 - correlation)


def margins_among(gaps: np.ndarray, luck: Uncertainty) -> np.ndarray:
    """The margins of the gaps to the best of several candidates. Equally good ones all stay within theirs at 95%.

    The best was picked from all candidates, so the chance is divided among all their pairs. A candidate that is
    beyond its margin leaves the count, as in Holm's method, so hopeless ones do not blur the gaps between the others.
    """
    n_rivals = len(gaps)
    while True:
        n_pairs = max(n_rivals * (n_rivals + 1) // 2, 1)
        margins = luck.margin(CHANCE / n_pairs)
        n_left = int(np.count_nonzero(~(gaps > margins)))
        if n_left == n_rivals:
            return margins
        n_rivals = n_left


def _as_under_bootstrap(spreads: Spreads) -> np.ndarray:
    """The share of Variance. Fits that leave out fewer rows than a bootstrap are more alike, and show less of it."""
    share = spreads.variance_share.clip(0, 1) * np.maximum(OUT_OF_BAG / spreads.scored_share, 1)
    return np.nan_to_num(share, nan=NEIGHBOUR_SHARE)


def _cancelled(spreads: Spreads, n_resamples: int) -> np.ndarray:
    """What to add to the factor for a stable model that its rows still pull, such as one with a strong penalty.

    A unit that helps the model when scored also helps it when trained on. On other data the two add up. In a resample
    a unit does only one of the two, so they cancel, and the resamples differ less than their scored units alone would.
    """
    share = spreads.scored_share
    # The fits' own variance hides some of the shortfall. It is measured roughly, so only a bounded part is taken out.
    between_fits = np.minimum(n_resamples * spreads.monte_carlo_se**2, spreads.rows_se**2) / 2
    observed = np.sqrt(np.maximum(spreads.between_resamples**2 - between_fits, 0))
    with np.errstate(invalid="ignore", divide="ignore"):
        by_units_alone = spreads.rows_se * np.sqrt((1 - share) / share)
        shortfall = np.fmax(1 - observed / by_units_alone, 0)
    return CANCELLING_SLOPE * shortfall
