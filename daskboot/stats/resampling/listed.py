"""Resamples and splits that the user lists."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from daskboot.errors import InputError
from daskboot.stats.batch import Batch
from daskboot.stats.resampling.base import OutOfBag, Population, digest


class Listed(OutOfBag):
    """The user's own resamples: for each replicate, the drawn rows in the order that the model gets them.

    With `tests`, a replicate predicts just those rows, and not all that it lacks.
    """

    def __init__(self, resamples: Iterable[ArrayLike], tests: Iterable[ArrayLike] | None = None) -> None:
        self.resamples = [np.asarray(rows) for rows in resamples]
        self.tests = None if tests is None else [np.asarray(rows) for rows in tests]

    def check(self, n: int, grouped: bool, tested: bool) -> None:
        for b, rows in enumerate(self.resamples):
            _require_positions(rows, n, f"Resample {b}")
        if self.tests is not None and tested:
            raise InputError("Give either `test` or (train, test) splits: each says which rows are scored.")
        for b, rows in enumerate(self.tests or ()):
            _require_positions(rows, n, f"The test part of split {b}")
            if _has_repeats(rows):
                raise InputError(f"The test part of split {b} has a row twice.")
            if len(both := rows[np.isin(rows, self.resamples[b])]):
                raise InputError(f"Split {b} both trains and tests on row {both[0]}, so its error would be too low.")

    def describe(self) -> dict[str, Any]:
        if self.tests is None:
            return {"scheme": "listed", "sha256": digest(self.resamples)}
        once = not _has_repeats(np.concatenate(self.tests))
        return {"scheme": "splits", "sha256": digest([*self.resamples, *self.tests]), "predicts_once": once}

    def most_drawn(self, n_rows: int, n_units: int) -> int:
        return max(map(len, self.resamples))

    def orders(self, replicates: np.ndarray) -> list[np.ndarray]:
        return [self.resamples[b].astype(np.intp, copy=False) for b in replicates]

    def count(self, population: Population, replicates: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        for counts, rows in zip(out, self.orders(replicates), strict=True):
            counts[:] = np.bincount(_within(rows, population.window.start, len(counts)), minlength=len(counts))

    def batch(self, population: Population, seed: int, replicates: np.ndarray) -> Batch:
        batch = super().batch(population, seed, replicates)
        if self.tests is None:
            return batch
        window = population.window
        scored = [np.sort(_within(self.tests[b], window.start, len(window))) for b in replicates]
        bounds = np.cumsum([0, *map(len, scored)], dtype=np.int64)
        return replace(batch, rows=np.concatenate(scored).astype(np.uint32), bounds=bounds)


def _require_positions(rows: np.ndarray, n: int, what: str) -> None:
    if rows.ndim != 1 or not len(rows) or rows.dtype.kind not in "iu":
        raise InputError(f"{what} is not a flat, non-empty array of row positions (integers).")
    if len(wrong := rows[(rows < 0) | (rows >= n)]):
        raise InputError(f"{what} has the index {wrong[0]}, out of range for rows 0 to {n - 1}.")


def _has_repeats(rows: np.ndarray) -> bool:
    return bool(np.bincount(rows.astype(np.intp, copy=False)).max() > 1)


def _within(rows: np.ndarray, start: int, length: int) -> np.ndarray:
    """The rows that lie in a window, as positions in the window."""
    rows = rows.astype(np.intp, copy=False) - start
    return rows[(rows >= 0) & (rows < length)]
