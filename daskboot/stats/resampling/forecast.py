"""Forecasts: an origin that rolls through the last periods, with fits on its past alone."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, lcm
from numbers import Integral, Real
from typing import Any

import numpy as np

from daskboot.errors import InputError
from daskboot.stats.batch import Batch
from daskboot.stats.resampling.base import Population, Resampling, digest
from daskboot.stats.resampling.blocks import BlockBootstrap
from daskboot.stats.streams import keys_of, model_seeds
from daskboot.stats.sums import BRANCHES

DEFAULT_ORIGINS = 12
LEAST_HISTORY = 2  # periods before the first origin. With one, all resamples would be the same.


@dataclass(frozen=True)
class Forecast:
    """Judge forecasts: fit on the periods up to an origin, predict the next ones, and move the origin on.

    The origins lie `horizon` periods apart, and the last one's forecast ends at the last period. Each resample takes
    one origin, and draws blocks of whole periods from before it. The baseline is the naive forecast, and intervals
    come from the origins. The order of the table does not matter.

    Parameters
    ----------
    time : column name
        Dates, numbers, ordered categories, or text that begins with the year. Its distinct values are the periods.
        It stays a feature unless you drop it, as does `series`.
    horizon : int, default 1
        How many periods each origin predicts.
    n_origins : int, optional
        By default 12, or as many as fit into the later half of the periods.
    series : column name or list of them, optional
        What tells a panel's series apart. Only the baseline needs it.
    season : int, default 1
        The naive forecast is each series' value so many periods earlier, or as many seasons earlier as it takes to
        get back to the origin.

    Raises
    ------
    InputError
        If `horizon`, `n_origins` or `season` is no positive integer.

    See Also
    --------
    BlockBootstrap : To fill gaps in a series.

    Notes
    -----
    daskboot cannot tell whether a feature would be known at the origin. With a horizon of 3, a lag of 1 is not.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import daskboot
    >>> sales = pd.DataFrame({"week": np.arange(100), "sold": 2.0 * np.arange(100)})
    >>> ahead = daskboot.bias_variance("linear", sales, "sold", resampling=daskboot.Forecast("week"))
    >>> round(ahead.error), ahead.baseline_error
    (0, 4.0)
    """

    time: Hashable
    horizon: int = 1
    n_origins: int | None = None
    series: Hashable | Sequence[Hashable] = None
    season: int = 1

    def __post_init__(self) -> None:
        counts = {"horizon": self.horizon, "n_origins": 1 if self.n_origins is None else self.n_origins}
        for name, value in (counts | {"season": self.season}).items():
            if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
                raise InputError(f"A Forecast's {name} must be a whole number of at least 1, not {value!r}.")
        if not all(isinstance(name, str | int) for name in self.columns):
            raise InputError("A Forecast's time and series are the names of columns.")

    @property
    def columns(self) -> list[Any]:
        """That of the time, and then those of the series."""
        if self.series is None:
            return [self.time]
        return [self.time, *(self.series if isinstance(self.series, list | tuple) else [self.series])]

    def origins(self, n_periods: int) -> range:
        """For each origin, how many periods lie before it."""
        n_origins = self.n_origins or max(min(DEFAULT_ORIGINS, n_periods // 2 // self.horizon), 1)
        first = n_periods - n_origins * self.horizon
        if first < (needed := max(LEAST_HISTORY, self.season)):
            raise InputError(
                f"{self.time!r} has {n_periods:,} distinct values. That is too few to forecast {n_origins} × "
                f"{self.horizon} periods from a history of at least {needed}. Lower n_origins, horizon or season."
            )
        return range(first, n_periods, self.horizon)


def block_of_periods(n_periods: int) -> int:
    """How many are drawn together: the usual rate for estimating a variance."""
    return round(n_periods ** (1 / 3))


@dataclass(frozen=True, eq=False)
class Timeline:
    """Where a table's rows lie in time."""

    periods: np.ndarray  # each row's, from 0 up
    order: np.ndarray  # the rows by period and then by series, which is how models get them

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each period begins in that order, and where the last one ends."""
        return np.append(0, np.bincount(self.periods).cumsum())

    @cached_property
    def digest(self) -> str:
        return digest([self.periods, self.order])


@dataclass(frozen=True, eq=False)
class RollingOrigins(Resampling):
    """What a `Forecast` becomes once its columns have been read."""

    forecast: Forecast
    timeline: Timeline
    max_samples: int | float | None = None  # how much of each origin's history to use, as a count of rows or a share
    # For a diagnosis:
    replicates: range | None = None  # if given, one plain fit on each origin's history, under these numbers
    most_scored: int | None = None  # of each origin's rows

    @cached_property
    def origins(self) -> range:
        return self.forecast.origins(len(self.timeline.starts) - 1)

    def origin_of(self, rows: range) -> np.ndarray:
        """The position of the origin that scores each row, and 0 for the rows that only train."""
        return np.maximum(self.timeline.periods[rows.start : rows.stop] - self.origins.start, 0) // self.origins.step

    def check(self, n: int, grouped: bool, tested: bool) -> None:
        if grouped or tested:
            given = "groups" if grouped else "test"
            raise InputError(f"Give either `{given}` or a Forecast, which says what is drawn together and scored.")
        size = self.max_samples
        if size is not None and not (isinstance(size, Real) and 0 < size <= (n if isinstance(size, Integral) else 1)):
            raise InputError(f"A training size is a share up to 1.0, or a count of up to {n:,} rows, not {size!r}.")

    def runs(self, replicates: range) -> Sequence[int]:
        return replicates if self.replicates is None else [b for b in replicates if b in self.replicates]

    def most_drawn(self, n_rows: int, n_units: int) -> int:
        history = self._history(self.origins[-1])
        return int(self.timeline.starts[history.stop] - self.timeline.starts[history.start])

    def describe(self) -> dict[str, Any]:
        forecast = self.forecast
        time, *series = forecast.columns
        settings = {"time": time, "horizon": int(forecast.horizon), "n_origins": len(self.origins)}
        settings |= {"series": series or None, "season": int(forecast.season), "max_samples": self.max_samples}
        if self.replicates is not None:
            settings |= {"replicates": [self.replicates.start, self.replicates.stop], "most_scored": self.most_scored}
        return {"scheme": "forecast", **settings, "sha256": self.timeline.digest}

    def batch(self, population: Population, seed: int, replicates: np.ndarray) -> Batch:
        window = population.window
        periods = self.timeline.periods[window.start : window.stop]
        counts = np.empty((len(replicates), len(window)), np.int32)
        orders = []
        scored = []
        numbers = replicates - (self.replicates.start if self.replicates else 0)
        for r, number in enumerate(numbers.tolist()):
            origin = self._origin(number)
            copies = self._copies_of_periods(origin, seed, number)
            counts[r] = copies[periods]
            orders.append(self.timeline.order.repeat(copies.repeat(np.diff(self.timeline.starts))))
            rows = np.sort(self._rows_after(origin)) - window.start
            scored.append(rows[(rows >= 0) & (rows < len(window))].astype(np.uint32))
        bounds = np.cumsum([0, *map(len, scored)])
        seeds = model_seeds(keys_of(seed, numbers))
        return Batch(replicates, seeds, counts, np.concatenate(scored), bounds, orders, ordered=True)

    def _origin(self, number: int) -> int:
        """The origins take turns, and shift by one now and then, so that each has resamples in several branches."""
        n_origins = len(self.origins)
        return self.origins[(number + number // lcm(n_origins, BRANCHES)) % n_origins]

    def _history(self, origin: int) -> range:
        """The latest periods that hold `max_samples` rows."""
        starts = self.timeline.starts
        size = self.max_samples or 1.0
        n_rows = size if isinstance(size, Integral) else ceil(size * starts[origin])
        return range(max(int(starts.searchsorted(starts[origin] - n_rows, "right")) - 1, 0), origin)

    def _copies_of_periods(self, origin: int, seed: int, number: int) -> np.ndarray:
        history = self._history(origin)
        copies = np.zeros(len(self.timeline.starts) - 1, np.int32)
        copies[history.start : origin] = 1
        if self.replicates is None:
            blocks = BlockBootstrap(block_of_periods(len(history)))
            periods = Population(len(history), range(len(history)))
            (copies[history.start : origin],) = blocks.batch(periods, seed, np.array([number])).counts
        return copies

    def _rows_after(self, origin: int) -> np.ndarray:
        rows = self.timeline.order[self.timeline.starts[origin] : self.timeline.starts[origin + self.origins.step]]
        return rows[:: ceil(len(rows) / (self.most_scored or len(rows)))].astype(np.intp)
