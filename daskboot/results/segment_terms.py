"""Each segment's terms, and the intervals of its error and its Variance."""

import numpy as np
import pandas as pd

from daskboot.outcome import Outcome, RowBlock
from daskboot.stats.means import Mean, bad_deviation, bounds_of_loss, summands
from daskboot.stats.uncertainty import CHANCE, student

UNSEEN_UNITS = 8  # the bad units to leave room for. With tails borrowed from all segments, 8 covers lognormal noise.
VARIANCE_SLACK = 0.12  # the relative standard error that no row shows: a few splits or slopes can decide a Variance
VOTES_SLACK = 0.35  # the same for labels, which vary only where a segment happens to meet the boundary
SPLIT_VOTE = 0.25  # the Variance of a row whose votes are split evenly between two classes


def block_sums(block: RowBlock, model: int, keys: pd.Series, units: np.ndarray | None) -> pd.DataFrame:
    """Sums for each segment, or with `units` for each unit in a segment, since a unit may go on in the next block."""
    scored = block.terms.n_oob[model] > 0
    weights = block.weights_of(scored)
    bias_squared = block.terms.bias_squared[model]
    variance = block.terms.variance[model]
    misses = _misses(block, model)
    rows = pd.DataFrame(
        {
            "n_rows": scored,
            "weight": weights,
            "bias_squared": weights * bias_squared,
            "variance": weights * variance,
            "root": weights * np.sqrt(np.maximum(bias_squared + variance, 0)),  # A deviance of 0 may round to below it.
            "scatter": weights * (misses**2).sum(axis=1),
            **{f"miss {at}": weights * miss for at, miss in enumerate(misses.T)},
        }
    )
    if units is None:
        return _with_summands(rows).groupby(keys, dropna=False, observed=True).sum()
    return rows.groupby([keys, units], dropna=False, observed=True).sum()


def segment_table(outcome: Outcome, parts: pd.DataFrame, widening: float, monte_carlo_share: float) -> pd.DataFrame:
    """From the sums of all blocks. A segment's margin is widened as much as the whole error's margin is.

    `monte_carlo_share` is the relative standard error of the whole Variance, from the finite number of resamples.
    """
    if parts.index.nlevels > 1:
        parts = _with_summands(parts.groupby(level=[0, 1], dropna=False, observed=True).sum())
    sums = parts.groupby(level=0, dropna=False, observed=True).sum()
    table = sums[["bias_squared", "variance"]].div(sums["weight"], axis=0)
    table.insert(0, "n_rows", sums["n_rows"])
    table["error"] = table["bias_squared"] + table["variance"]
    loss = outcome.tally.loss
    mean = Mean.of(sums.filter(like="of error").to_numpy(float).T)
    with np.errstate(invalid="ignore", divide="ignore"):  # A segment may have no row that was scored.
        standard_error = np.hypot(widening * mean.standard_error, _shared_shift(outcome, sums, mean))
        margin = student(mean.n_units - 1) * standard_error
        tail = widening * np.fmax(mean.tail, _borrowed_tail(sums, mean))
        low, high = bounds_of_loss(loss, mean.value, margin, tail, UNSEEN_UNITS)
        high = np.maximum(high, _unseen_error(outcome, mean))
    table = table.assign(standard_error=standard_error, low=low, high=high)
    table.loc[mean.n_units == 1, ["low", "high"]] = 0, loss.largest  # One unit says nothing of others.
    return table.assign(**_bounds_of_variance(outcome, sums, table, monte_carlo_share))


def _bounds_of_variance(
    outcome: Outcome, sums: pd.DataFrame, table: pd.DataFrame, monte_carlo_share: float
) -> dict[str, pd.Series]:
    """Variance depends on the segment's own rows, and grows with the noise that the training rows happen to have."""
    if outcome.plan.models[0].resampling.get("predicts_once"):
        return dict.fromkeys(("variance_low", "variance_high"), table["variance"] * np.nan)
    by_votes = outcome.tally.loss.output == "label"
    slack = VOTES_SLACK if by_votes else VARIANCE_SLACK
    variance = Mean.of(sums.filter(like="of variance").to_numpy(float).T)
    error = Mean.of(sums.filter(like="of error").to_numpy(float).sum(axis=0))
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        of_rows = np.nan_to_num(variance.standard_error / variance.value)
        of_noise = np.fmax(error.standard_error / error.value, table["standard_error"] / table["error"])
        spread = np.sqrt(of_rows**2 + np.nan_to_num(of_noise) ** 2 + monte_carlo_share**2 + slack**2)
        factor = np.exp(student(variance.n_units - 1) * spread)
        upward = np.fmax(factor, table["high"] / table["error"])
    low = np.where(variance.n_units == 1, 0, table["variance"] / factor)
    high = np.fmax(table["variance"] * upward, by_votes * _unseen_error(outcome, variance) * SPLIT_VOTE)
    return {"variance_low": low, "variance_high": np.fmin(high, table["high"])}


def _misses(block: RowBlock, model: int) -> np.ndarray:
    """(rows, width) the average prediction less the target. A label has no such difference."""
    prediction = block.terms.prediction[model]
    if prediction.ndim == 1:
        return np.empty((len(prediction), 0))
    return prediction - (block.y if block.y.ndim == 2 else block.y[:, None] == np.arange(prediction.shape[1]))


def _with_summands(units: pd.DataFrame) -> pd.DataFrame:
    totals = {"of error": units["bias_squared"] + units["variance"], "of variance": units["variance"]}
    columns = {name: summands(units["weight"].to_numpy(), each.to_numpy()) for name, each in totals.items()}
    return units.assign(**{f"{name} {at}": each for name, own in columns.items() for at, each in enumerate(own)})


def _shared_shift(outcome: Outcome, sums: pd.DataFrame, mean: Mean) -> np.ndarray:
    """The standard error that no row shows: other training rows would move all of a segment's predictions alike.

    If they miss by m on average and move by d, the error changes by 2 m d. The variance of d is at most their Variance,
    and at most that of a mean of the segment's training units.
    """
    data = outcome.plan.data
    shared_misses = (sums.filter(like="miss ") ** 2).sum(axis=1) / sums["weight"]
    shared_bias = (shared_misses / sums["scatter"]).fillna(0) * sums["bias_squared"] / sums["weight"]
    whole_error = np.nansum(mean.value * mean.weight) / mean.weight.sum()
    moves = whole_error / (mean.n_units * data.n_rows / data.n_rows_to_score)
    if not outcome.plan.models[0].resampling.get("predicts_once"):
        moves = np.minimum(moves, sums["variance"].to_numpy() / mean.weight)
    return 2 * np.sqrt(np.maximum(shared_bias.to_numpy() * moves, 0))


def _borrowed_tail(sums: pd.DataFrame, mean: Mean) -> np.ndarray:
    """A small segment often has no bad unit yet. Other segments show a bad unit's loss, over their typical loss."""
    typical = (sums["root"].to_numpy() / mean.weight) ** 2
    return (
        typical * bad_deviation(np.nansum(mean.squares / typical**2), np.nansum(mean.cubes / typical**3)) / mean.weight
    )


def _unseen_error(outcome: Outcome, mean: Mean) -> np.ndarray:
    """The error that a segment can have although none of its units has erred, by Clopper and Pearson's bound."""
    share = 1 - (CHANCE / 2) ** (1 / mean.n_units)
    if outcome.classes is not None:
        return share
    return share * (mean.value <= 0) * outcome.baseline.error
