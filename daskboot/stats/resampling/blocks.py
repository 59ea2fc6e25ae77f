"""The circular block bootstrap."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from daskboot.errors import InputError
from daskboot.stats.resampling.base import OutOfBag, Population
from daskboot.stats.streams import draw, substream


@dataclass(frozen=True)
class BlockBootstrap(OutOfBag):
    """Draw blocks of consecutive rows, for ordered data whose neighbours resemble each other.

    The rows left out then come in runs too, so most of them have no close neighbour among the training rows.
    They still lie between those, so by itself this measures how well the model fills a gap. To measure a
    forecast, also give the call `test=0.2`. It cannot be combined with `groups`.

    Parameters
    ----------
    length : int
        The rows in a block, at most half of all. Make it longer than the span over which rows resemble each other.

    Raises
    ------
    InputError
        If `length` is no positive integer.

    See Also
    --------
    Bootstrap : For independent rows or groups.

    Notes
    -----
    This is the circular block bootstrap. A block starts at any row and wraps around the end of the table, so all
    rows are equally likely. The last block is cut short, so that n rows are drawn in all. The table must be sorted,
    and the model gets the drawn rows in the table's order.

    Examples
    --------
    On a series with a trend, a tree fills gaps far better than it forecasts:

    >>> import numpy as np
    >>> import daskboot
    >>> day = np.arange(200.0)
    >>> sales = day + 5 * np.sin(day / 7)
    >>> blocks = daskboot.BlockBootstrap(5)
    >>> gaps = daskboot.bias_variance("tree", day[:, None], sales, resampling=blocks, n_resamples=10)
    >>> ahead = daskboot.bias_variance("tree", day[:, None], sales, resampling=blocks, n_resamples=10, test=0.2)
    >>> ahead.error > 10 * gaps.error
    True
    """

    length: int

    def __post_init__(self) -> None:
        if isinstance(self.length, bool) or not isinstance(self.length, Integral) or self.length < 1:
            raise InputError(f"The block length must be a whole number of rows, not {self.length!r}.")

    def check(self, n: int, grouped: bool, tested: bool) -> None:
        if grouped:
            raise InputError("Give either groups or a BlockBootstrap: each says what is drawn together.")
        if 2 * self.length > n:
            raise InputError(f"Blocks of {self.length:,} rows are too long for {n:,} rows. Use at most half.")

    def describe(self) -> dict[str, Any]:
        return {"scheme": "blocks", "length": int(self.length)}

    def count(self, population: Population, replicates: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        n = population.n
        start = population.window.start
        whole_blocks = (n // self.length, self.length)
        last_block = (1, n % self.length)
        for stream, (n_blocks, length) in enumerate([whole_blocks, last_block]):
            # A row is drawn once for each block that starts on it or on one of the length − 1 rows before it.
            starts = np.zeros((len(keys), length + out.shape[1]), np.int32)
            n_wrapped = max(length - start, 0)  # of the rows before the window, which lie at the table's end
            stream_keys = substream(keys, stream)
            draw(stream_keys, n, n_blocks, True, n - n_wrapped, starts[:, :n_wrapped])
            draw(stream_keys, n, n_blocks, True, start - length + n_wrapped, starts[:, n_wrapped:])
            begun = starts.cumsum(axis=1, dtype=np.int32)
            out += begun[:, length:] - begun[:, : out.shape[1]]
