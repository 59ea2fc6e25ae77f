"""A few replicates that are worked on together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskboot.jit import dual, each, keep_where, number


@dataclass(frozen=True)
class Batch:
    """What R replicates draw from n rows, and which rows each must predict.

    The rows to predict lie end to end in `rows`, and so do their predictions: those of the r-th replicate
    are at `span(r)`. Within a replicate they ascend, and none of them is drawn.
    """

    replicates: np.ndarray  # (R,) each one's number b
    seeds: np.ndarray  # (R,) int64 in [0, 2**31): the seed for a model that has none of its own
    counts: np.ndarray  # (R, n) int32: how often each row is drawn
    rows: np.ndarray  # (M,) uint32
    bounds: np.ndarray  # (R + 1,) int64
    orders: Sequence[np.ndarray] | None = None  # the user's own index arrays, whose order counts
    ordered: bool = False  # whether the drawn rows keep their order: that of `orders`, or else the table's

    @classmethod
    def of(
        cls,
        replicates: np.ndarray,
        seeds: np.ndarray,
        counts: np.ndarray,
        orders: Sequence[np.ndarray] | None = None,
        first_scored: int = 0,
        ordered: bool = False,
    ) -> Self:
        """The batch that predicts every undrawn row from `first_scored` on."""
        rows = np.empty(counts.size + 1, np.uint32)
        bounds = np.zeros(len(counts) + 1, np.int64)
        _list_undrawn(counts, first_scored, rows, bounds)
        return cls(replicates, seeds, counts, rows[: bounds[-1]], bounds, orders, ordered or orders is not None)

    def __len__(self) -> int:
        return len(self.replicates)

    @property
    def n_drawn(self) -> np.ndarray:
        return self.counts.sum(axis=1, dtype=np.int32)

    @property
    def n_scored(self) -> np.ndarray:
        return self.bounds[1:] - self.bounds[:-1]

    def sum_each(self, values: np.ndarray) -> np.ndarray:
        """Each replicate's sum of some values that lie like `rows`."""
        sums = np.zeros(len(self))
        any_rows = self.n_scored > 0
        sums[any_rows] = np.add.reduceat(values, self.bounds[:-1][any_rows])
        return sums

    def span(self, r: int) -> slice:
        return slice(self.bounds[r], self.bounds[r + 1])

    def drawn(self, r: int) -> np.ndarray:
        """The training rows of the r-th replicate, really repeated, in the order that its model sees.

        Unless the batch is `ordered`, that order is random, as in a literal bootstrap: a model that breaks ties
        by position must not learn how the table is sorted. It follows from the seed and the number of draws alone.
        """
        if self.orders is not None:
            return self.orders[r]
        rows = np.repeat(np.arange(self.counts.shape[1]), self.counts[r])
        if not self.ordered:
            # RandomState's shuffle never changes, and PCG64 keeps it apart from what a model draws from this seed.
            np.random.RandomState(np.random.PCG64(int(self.seeds[r]))).shuffle(rows)
        return rows

    def in_order(self) -> Self:
        """The same draws, never shuffled: for a model that needs the table's order, or one that ignores order."""
        return replace(self, ordered=True)

    def training_on(self, order: np.ndarray) -> Self:
        """One replicate, with only these of its drawn rows, in this order."""
        counts = np.bincount(order, minlength=self.counts.shape[1]).astype(np.int32)
        return replace(self, counts=counts[None], orders=[order], ordered=True)

    def singly(self) -> Iterator["Batch"]:
        return map(self.only, range(len(self)))

    def only(self, r: int) -> "Batch":
        """The r-th replicate as a batch of its own."""
        one = slice(r, r + 1)
        rows = self.rows[self.span(r)]
        orders = None if self.orders is None else self.orders[one]
        bounds = np.array([0, len(rows)])
        return Batch(self.replicates[one], self.seeds[one], self.counts[one], rows, bounds, orders, self.ordered)


@dual
def _list_undrawn(counts: np.ndarray, first: int, rows: np.ndarray, bounds: np.ndarray) -> None:
    size = 0
    for r in range(len(counts)):
        for i in each(first, counts.shape[1]):
            size = keep_where(counts[r, i] == 0, number(i), rows, size)
        bounds[r + 1] = size
