"""Made-up rows, each kind with the ways in which it can be resampled. For the simulations of gaps and segments."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr, stdtrit
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

from daskboot import BlockBootstrap, Bootstrap, Forecast

BURN_IN = 200  # rows of a series, by which it has forgotten its start

# One table this small would be refitted, but thousands of them repay the compiling.
with_fast_engines = patch("daskboot.engines.choice.TINY_CELLS", 0)


def independent(rng, n_rows, n_columns):
    """Each kind of rows gives standard normal columns, and each row's group if there are any."""
    return rng.normal(size=(n_rows, n_columns)), None


def series(rng, n_rows, n_columns, memory=0.9):
    shocks = rng.normal(size=(BURN_IN + n_rows, n_columns))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[BURN_IN:], None


def in_groups(rng, n_rows, n_columns, n_groups=30, unevenness=0.0):
    """`unevenness` is the standard deviation of the logarithm of a group's size."""
    sizes = rng.lognormal(0, unevenness, n_groups)
    groups = np.repeat(np.arange(n_groups), 1 + rng.multinomial(n_rows - n_groups, sizes / sizes.sum()))
    return 0.8 * rng.normal(size=(n_groups, n_columns))[groups] + 0.6 * rng.normal(size=(n_rows, n_columns)), groups


# Each has a mean of 0 and a variance of 1, and takes the place of standard normal noise, rank for rank.
NOISES = {
    "normal": lambda z: z,
    "t, 6 degrees": lambda z: stdtrit(6, ndtr(z)) / np.sqrt(6 / 4),
    "t, 3 degrees": lambda z: stdtrit(3, ndtr(z)) / np.sqrt(3),
    "exponential": lambda z: -np.log(ndtr(-z)) - 1,
    "lognormal": lambda z: (np.exp(z) - np.sqrt(np.e)) / np.sqrt(np.e * (np.e - 1)),
}


def listed_rows(rng, n_rows):
    return list(rng.integers(n_rows, size=(60, n_rows)))


def listed_blocks(rng, n_rows, length=50):
    starts = rng.integers(n_rows, size=(60, n_rows // length, 1))
    return list(((starts + np.arange(length)) % n_rows).reshape(60, -1))


@dataclass(frozen=True)
class Design:
    name: str
    rows: Callable = independent
    n_rows: int = 300
    resampling: object = None  # or a function of a generator and the number of rows, which lists resamples
    n_test_rows: int = 0  # in a table of their own
    options: dict = field(default_factory=lambda: {"n_resamples": 60})

    def call(self, rng, n_columns, to_problem):
        """X, y and the keywords of a verb. `to_problem` makes features and a target of the columns."""
        columns, groups = self.rows(rng, self.n_rows, n_columns)
        resampling = self.resampling(rng, self.n_rows) if callable(self.resampling) else self.resampling
        keywords = {"groups": groups, "resampling": resampling, **self.options}
        if self.n_test_rows:
            keywords["test"] = to_problem(self.rows(rng, self.n_test_rows, n_columns)[0])
        X, y = to_problem(columns)
        if isinstance(resampling, Forecast):  # Its time is the last feature.
            keywords["resampling"] = replace(resampling, time=X.shape[1])
            X = np.column_stack([X, np.arange(len(X))])
        return X, y, keywords


UNEVEN = partial(in_groups, unevenness=1.5)
LAST_ROWS = {"n_resamples": 60, "test": 0.2}
# The constants of the intervals were set on these, with other seeds,
DESIGNS = [
    Design("bootstrap"),
    Design("bootstrap, B = 20", n_rows=2_000, options={"n_resamples": 20}),
    Design("bootstrap of a tenth", n_rows=1_000, resampling=Bootstrap(0.1)),
    Design("half, without replacement", resampling=Bootstrap(0.5, replace=False)),
    Design("90%, without replacement", resampling=Bootstrap(0.9, replace=False)),
    Design("strata", resampling=Bootstrap(stratify=np.arange(300) % 4)),
    Design("30 even groups", in_groups, 400),
    Design("8 even groups", partial(in_groups, n_groups=8), 400),
    Design("30 uneven groups", UNEVEN, 400),
    Design("blocks of 50", series, 600, BlockBootstrap(50)),
    Design("KFold", resampling=KFold(5), options={}),
    Design("KFold on a series", series, 600, KFold(10), options={}),
    Design("RepeatedKFold", resampling=RepeatedKFold(n_repeats=10), options={}),
    Design("ShuffleSplit", resampling=ShuffleSplit(20, test_size=0.25), options={}),
    Design("LeaveOneOut", n_rows=100, resampling=LeaveOneOut(), options={}),
    Design("GroupKFold, uneven groups", UNEVEN, 400, GroupKFold(5), options={}),
    Design("TimeSeriesSplit", series, 600, TimeSeriesSplit(5), options={}),
    Design("listed resamples", resampling=listed_rows, options={}),
    Design("listed blocks", series, 600, listed_blocks, options={}),
    Design("test table of 100", n_test_rows=100),
    Design("test table of 5,000", n_test_rows=5_000),
    Design("test table, groups", in_groups, 400, n_test_rows=400),
    Design("test table, blocks", series, 600, BlockBootstrap(50), n_test_rows=600),
    Design("last rows, blocks", series, 600, BlockBootstrap(50), options=LAST_ROWS),
    Design("last rows", series, 600, options=LAST_ROWS),
]
# and not on these.
BRIEF = partial(series, memory=0.75)
OTHER_DESIGNS = [
    Design("80 rows", n_rows=80),
    Design("uneven weights", options={"n_resamples": 60, "sample_weight": np.exp(np.linspace(-3, 3, 300))}),
    Design("150 small groups", partial(in_groups, n_groups=150), 450),
    Design(
        "80 uneven groups, B = 20", partial(in_groups, n_groups=80, unevenness=1), 1_000, options={"n_resamples": 20}
    ),
    Design("half of 20 groups", partial(in_groups, n_groups=20), 400, Bootstrap(0.5, replace=False)),
    Design("GroupShuffleSplit", in_groups, 400, GroupShuffleSplit(30, test_size=0.2), options={}),
    Design("GroupKFold(10), even groups", in_groups, 400, GroupKFold(10), options={}),
    Design("blocks of 25, short memory", BRIEF, 1_000, BlockBootstrap(25)),
    Design("shuffled KFold(10)", resampling=KFold(10, shuffle=True), options={}),
    Design("TimeSeriesSplit(10)", BRIEF, 1_100, TimeSeriesSplit(10), options={}),
    Design("small resamples, test table", n_rows=1_000, resampling=Bootstrap(0.2), n_test_rows=2_000),
    Design("Forecast, 25 periods ahead", series, 600, Forecast(0, horizon=25)),
    Design("Forecast, 1 period ahead", series, 200, Forecast(0)),
    Design("Forecast, independent rows", n_rows=600, resampling=Forecast(0, horizon=25)),
    Design("last half, short memory", BRIEF, 2_000, BlockBootstrap(25), options={"n_resamples": 30, "test": 0.5}),
]
