"""Which fits a diagnosis takes, beside those of the base method, and under which replicates' numbers they run."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from daskboot.plan import Role
from daskboot.stats.diagnosis.holdouts import Bags, BootstrapsOfHalf, Folds, FoldsOfSample, Halves, HoldOut
from daskboot.stats.sums import BRANCHES

N_FOLDS = 20  # so that each fit has 95% of the rows
CURVE_FOLDS = 10  # Each joins two of the `N_FOLDS`, which halves the number of fits.
CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)  # of the rows
LEAST_CURVE_ROWS = 30  # Many models cannot be fitted on fewer, so the curve of a small table starts later.
LATEST_CURVE_START = 0.4

# Each shuffle is four fits, and 12 keep all extra fits under 100, which is half of the base method's.
N_SHUFFLES = 12
LARGE_ROWS = 100_000  # From here on a shuffle has rows enough to be steady, and its sums take real memory.
LARGE_SHUFFLES = 4

N_BAGS = 20  # A row's mean of about 7 out-of-bag predictions keeps little of their variance.
PANEL_ROWS = 20_000  # the most that the panel sees, so that its time does not grow with the table
PANEL_CELLS = 1_000_000  # which lowers that for a wide table,
LEAST_PANEL_ROWS = 3_000  # but not below where the ceiling comes within a tenth of the noise

# A large table can show patterns that its sample hides. So one more model gets many more rows, in very few fits.
WIDER_TIMES = 25  # the panel's rows: two fits on so many cost about as much as another member's forty
WIDER_FOLDS = 2
WIDER_BELOW = 0.5  # the panel's share of the rows. Above it, half of them held out would leave few more to train on.


@dataclass(frozen=True)
class Fits:
    role: Role
    resampling: HoldOut
    member: int | None = None  # of the panel. None stands for the user's model.


def extra_fits(n_rows: int, n_features: int, block_length: int, n_panel: int, wider: bool) -> list[Fits]:
    """With `wider`, one more member follows the `n_panel`, and is trained on more rows than they are."""
    slots = _Slots()
    fits = [Fits(Role.FOLDS, Folds(**slots.take(N_FOLDS), block_length=block_length))]
    for share in _curve_shares(n_rows):
        training = share / (1 - 1 / CURVE_FOLDS)
        folds = Folds(**slots.take(CURVE_FOLDS), block_length=block_length, training=training)
        fits.append(Fits(Role.CURVE, folds))
    for shuffle in range(N_SHUFFLES if n_rows < LARGE_ROWS else LARGE_SHUFFLES):
        for role, kind in ((Role.APART, Halves), (Role.WITHIN, BootstrapsOfHalf)):
            pair = kind(**slots.take(2), block_length=block_length, shuffle=shuffle)
            fits.append(Fits(role, pair))
    sample = panel_share(n_rows, n_features)
    for member in range(n_panel):
        folds = Folds(**slots.take(N_FOLDS), block_length=block_length, sample=sample)
        bags = Bags(**slots.take(N_BAGS), block_length=block_length, sample=sample)
        fits += [Fits(Role.PANEL_FOLDS, folds, member), Fits(Role.PANEL_BAGS, bags, member)]
    if wider:
        seen = min(1.0, WIDER_TIMES * sample)
        scheme = FoldsOfSample(**slots.take(WIDER_FOLDS), block_length=block_length, sample=seen, scored=sample)
        fits.append(Fits(Role.PANEL_WIDER, scheme, n_panel))
    return fits


def panel_share(n_rows: int, n_features: int) -> float:
    """The share of the rows that the panel sees."""
    most = np.clip(PANEL_CELLS // max(n_features, 1), LEAST_PANEL_ROWS, PANEL_ROWS)
    return min(1.0, int(most) / n_rows)


def _curve_shares(n_rows: int) -> list[float]:
    first = min(max(CURVE_SHARES[0], LEAST_CURVE_ROWS / n_rows), LATEST_CURVE_START)
    return np.geomspace(first, 1, len(CURVE_SHARES) + 1)[:-1].tolist()


class _Slots:
    """Spreads the entries' fits evenly over the first `N_FOLDS` replicates, which every diagnosis runs."""

    def __init__(self) -> None:
        self._turns = count()
        self._next = 0

    def take(self, n_fits: int) -> dict[str, Any]:
        first = self._next if self._next + n_fits <= N_FOLDS else 0
        self._next = first + n_fits
        seeded_as = range(next(self._turns) % BRANCHES, n_fits * BRANCHES, BRANCHES)
        return {"replicates": range(first, first + n_fits), "seeded_as": seeded_as}
