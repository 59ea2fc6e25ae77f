"""Which of a run's scored rows are independent of each other."""

from collections.abc import Callable, Iterator

import numpy as np

from daskboot.outcome import Outcome, RowBlock
from daskboot.plan import FEWEST_STRETCHES
from daskboot.stats.means import add_to_units

MOST_STRETCHES = 100_000  # More would cost memory, and longer stretches are no less independent.


class Units:
    """Groups, the origins of a forecast, stretches of consecutive rows, or else single rows."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        data = outcome.plan.data
        self._are_groups = (data.grouped and not data.n_test_rows) or outcome.plan.is_forecast
        self._length = 1 if self._are_groups else _stretch_length(outcome)
        if self._length > 1:
            self._length = max(self._length, data.n_rows_to_score // MOST_STRETCHES)

    @property
    def are_rows(self) -> bool:
        return not self._are_groups and self._length == 1

    def of(self, block: RowBlock) -> np.ndarray | None:
        """Each row's unit, as a code from 0 up. None if each row is a unit."""
        if self._length == 1:
            return block.groups
        first = block.start - self._outcome.plan.data.first_row_to_score
        return np.arange(first, first + len(block.y)) // self._length

    def sums(self, of_rows: Callable[[RowBlock], np.ndarray]) -> Iterator[np.ndarray]:
        """From each block's (lines, rows) values, their (lines, units) sums. Each unit comes once, and whole."""
        sums = None
        for block in self._outcome.blocks:
            lines = of_rows(block)
            if (units := self.of(block)) is None:
                yield lines
            else:
                sums = add_to_units(np.zeros((len(lines), 0)) if sums is None else sums, lines, units)
        if sums is not None:
            yield sums


def _stretch_length(outcome: Outcome) -> int:
    """How many consecutive rows make a unit."""
    data = outcome.plan.data
    scheme = outcome.plan.models[0].resampling
    if not data.n_test_rows:
        return _listed_together(outcome) if scheme["scheme"] in ("listed", "splits") else scheme.get("length", 1)
    return outcome.plan.test_stretch


def _listed_together(outcome: Outcome) -> int:
    """For the user's own resamples. Neighbouring rows that are drawn together are scored about equally often."""
    counts = np.concatenate([block.terms.n_oob[0] for block in outcome.blocks]).astype(float)
    counts = counts[counts > 0]
    if not np.ptp(counts):
        return 1
    persistence = 2 * counts.var() / np.mean(np.diff(counts) ** 2)  # 1 for single rows, and 0.6 of a block's length
    return max(min(int(2 * persistence - 1), len(counts) // FEWEST_STRETCHES), 1)
