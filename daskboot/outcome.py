"""What a run leaves behind. Results are views of it, and a checkpoint stores it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from daskboot.data.dataset import Source
from daskboot.plan import Plan
from daskboot.stats.decompose import RowTerms, Totals
from daskboot.stats.tally import Tally


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows that were up for prediction, with their terms under each model."""

    start: int  # the first one's position in the source
    index: pd.Index
    y: np.ndarray  # as the loss takes it: (rows, outputs) floats, or class codes
    weights: np.ndarray | None
    groups: np.ndarray | None  # codes
    terms: RowTerms

    def weights_of(self, counted: np.ndarray) -> np.ndarray:
        """Each row's weight in a mean over those that count."""
        return counted * (1.0 if self.weights is None else self.weights)


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    classes: np.ndarray | None
    tally: Tally  # without its sums
    totals: Totals
    blocks: Sequence[RowBlock]  # Those of a dataset larger than memory are read on demand.
    source: Source | None = None  # for looking up other columns; not stored

    @property
    def n_resamples(self) -> int:
        return self.tally.n_resamples
