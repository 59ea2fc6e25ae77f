"""Whether a table has more equal rows than chance explains.

Chance that makes equal rows also makes near misses: rows that agree in some columns and differ in the others. Copying
makes none. So the near misses say how many copies of each row to expect. There are several ways to count them, each
right for some tables and too low for others, and the most generous way decides.

Values come as hashes, so the sum of some columns stands for those columns together.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

FEWEST_REPEATED = 5  # distinct rows that occur more than once, on top of any that chance explains
FEWEST_DISTINCT = 20  # A table with fewer kinds of row is a table of counts.
_ALLOWANCE = 3  # times the expected number of repeated rows, since no count of near misses suits a table exactly
_OFTEN = 4  # A row that occurs so often is judged by itself,
_OFTEN_ALLOWANCE = 5  # with a wider allowance, as what is expected of one row is less sure.
_OFTEN_SHARE = 0.75  # of the rows that occur so often must be unexplained, as some are by luck
# Where few rows are alike, columns seem to follow from the others by luck. Without them, about so many copies are
# expected that the whole table gives no reason for.
_LUCKY_COPIES = 12


def beyond_chance(features: np.ndarray, target: np.ndarray, is_label: bool) -> int | None:
    """How many equal rows it takes for them to be copies. None if chance explains any number.

    It takes 2 if too many rows repeat, in any one class. It takes more if only some rows repeat too often, as when
    a table with equal rows of its own was oversampled.
    `features` is (rows, columns) hashes, and `target` has one for each row.
    """
    kinds = pd.factorize(features.sum(axis=1) + target)[0]
    counts = np.bincount(kinds)
    if np.count_nonzero(counts > 1) < FEWEST_REPEATED or len(counts) < FEWEST_DISTINCT:
        return None
    distinct = np.empty(len(counts), np.intp)
    distinct[kinds] = np.arange(len(kinds))
    classes = pd.factorize(target[distinct])[0] if is_label else np.zeros(len(counts), np.intp)
    to_explain = (np.bincount(classes, counts > 1) - FEWEST_REPEATED) / _ALLOWANCE
    too_many = to_explain >= 0
    too_often = counts >= _OFTEN
    fewest_too_often = max(FEWEST_REPEATED, _OFTEN_SHARE * too_often.sum())
    for copies in _expected_copies(features[distinct].T, target[distinct], counts, is_label):
        too_many &= np.bincount(classes, np.minimum(copies / 2, 1)) <= to_explain  # Two equal rows are one repeat.
        too_often &= counts > 1 + _OFTEN_ALLOWANCE * copies
        if not too_many.any() and too_often.sum() < fewest_too_often:
            return None
    return 2 if too_many.any() else _OFTEN


def _expected_copies(
    columns: np.ndarray, target: np.ndarray, counts: np.ndarray, is_label: bool
) -> Iterator[np.ndarray]:
    """For each way to count near misses, how many copies of each distinct row it expects."""
    features = columns.sum(axis=0)
    yield _if_independent(features, target, counts, both=counts)
    # The target may follow from the features, so the features are also looked at alone.
    same_target = 1.0 if is_label else _chance_of_same_target(features, target, counts)
    for copies in _by_features(columns, counts):
        yield same_target * copies
    for copies in _by_features(_without_derived(columns), counts):
        yield same_target * copies * (1 - _LUCKY_COPIES / max(copies.sum(), _LUCKY_COPIES))


def _by_features(columns: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
    whole = columns.sum(axis=0)
    alike = _sharing(whole, counts)
    for side in (*columns, *columns.cumsum(axis=0)[1:-2]):  # The dummies of one category lie side by side.
        yield _if_independent(side, whole - side, counts, both=alike)
    but_one = [_sharing(whole - column, counts) - alike for column in columns]
    for at in range(len(columns) if len(columns) > 2 else 0):
        # A column may go with all the rest. Rows that differ in the column before it show how often it then agrees.
        agreeing = but_one[at - 1].sum()
        but_two = _sharing(whole - columns[at] - columns[at - 1], counts) - alike - but_one[at] - but_one[at - 1]
        yield but_one[at] * agreeing / max(but_two.sum(), agreeing, 1)


def _if_independent(one: np.ndarray, other: np.ndarray, counts: np.ndarray, both: np.ndarray) -> np.ndarray:
    """The copies of each distinct row if two sides were independent. `both` counts the rows that share both with it."""
    only_one = _sharing(one, counts) - both
    only_other = _sharing(other, counts) - both
    neither = counts.sum() - only_one - only_other - both
    return only_one * only_other / np.maximum(neither, 1)  # the fourth cell of a 2 × 2 table


def _sharing(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each distinct row, how many of all rows have its value."""
    codes = pd.factorize(values)[0]
    return np.bincount(codes, counts)[codes]


def _without_derived(columns: np.ndarray) -> np.ndarray:
    """Drop each column that follows from the others, as a product does: no two rows could differ in it alone."""
    whole = columns.sum(axis=0)
    n_kinds = len(pd.unique(whole))
    kept = np.ones(len(columns), bool)
    for at in reversed(range(len(columns))):
        if len(pd.unique(whole - columns[at])) == n_kinds:
            whole = whole - columns[at]
            kept[at] = False
    return columns[kept]


def _chance_of_same_target(features: np.ndarray, target: np.ndarray, counts: np.ndarray) -> float:
    """For rows with equal features. It is small only for a target that varies among them, and seldom recurs at all."""
    if len(features) - len(pd.unique(features)) < FEWEST_REPEATED:
        return 1.0
    return min(1.0, _ALLOWANCE * float(np.mean(_sharing(target, counts) > counts)))
