"""Which fits a diagnosis takes, beside those of the base method, and under which replicates' numbers they run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from daskboot.plan import Role
from daskboot.stats.diagnosis.holdouts import CURVE_FOLDS, Bags, BootstrapsOfHalf, Folds, Halves
from daskboot.stats.resampling import Resampling, RollingOrigins
from daskboot.stats.sums import BRANCHES

N_FOLDS = 20  # so that each fit has 95% of the rows
CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)  # of the rows
LEAST_CURVE_ROWS = 30  # Many models cannot be fitted on fewer, so the curve of a small table starts later.
LATEST_CURVE_START = 0.4

# Each shuffle is four fits, and 12 keep all extra fits under 100, which is half of the base method's.
N_SHUFFLES = 12
LARGE_ROWS = 100_000  # From here on a shuffle has rows enough to be steady, and its sums take real memory.
LARGE_SHUFFLES = 4

# From here on fits hardly differ in their error, and one hold-out takes the place of the folds. With 20 resamples,
# the curve and 3 shuffles, the fits are then together on 27 times the table's rows.
HUGE_ROWS = 1_000_000
HUGE_SHUFFLES = 3
LEAST_HELD_OUT_UNITS = 200  # With fewer groups or blocks in the hold-out, its error would be too rough.

N_BAGS = 20  # A row's mean of about 7 out-of-bag predictions keeps little of their variance.
PANEL_ROWS = 20_000  # the most that the panel cross-validates and bags on, so that its time does not grow
PANEL_CELLS = 1_000_000  # which lowers that for a wide table,
LEAST_PANEL_ROWS = 3_000  # but not below where the ceiling comes within a tenth of the noise

# A larger table can show patterns that its sample hides, so a model may get many more rows, in very few fits. From
# `LARGE_ROWS` on all members do, and they are compared on more rows. The multiples are of the panel's sample.
WIDER_BELOW = 0.5  # the panel's share of the rows. Above it, half of them held out would leave few more to train on.
WIDER_FOLDS = 2
WIDEST_TIMES = 250  # for the one member that gains most from rows, and is quick to fit on them
WIDER_TIMES = 15  # for the others
COMPARED_TIMES = 5
MOST_COMPARED = 0.3  # of the rows, so that each fit has at least 85%

SLOW_PANEL_FOLDS = 5  # for models that no engine serves, as under a quantile's loss

# Tuning has half as much time as all the rest. That allows five folds beside 200 resamples, and fewer beside 20.
TUNING_FOLDS = {5_000: 5, LARGE_ROWS: 2}  # up to so many rows. Above them there is one hold-out.
TUNING_HELD_OUT = 0.2  # of the rows, in each fold, at most
HUGE_TUNING_SHARE = 1 / 8  # of a huge table, to keep the whole diagnosis under 30 full-size fits


@dataclass(frozen=True)
class Fits:
    role: Role
    resampling: Resampling
    member: int | None = None  # of the panel, or of the tunings. None stands for the user's model as it is.


@dataclass(frozen=True)
class Sizes:
    """What the design of a diagnosis depends on."""

    n_rows: int
    n_features: int
    n_training: int  # the rows of the diagnosed model
    least_units: int  # the rows, groups or blocks that the table is known to have

    @property
    def panel_share(self) -> float:
        return panel_share(self.n_rows, self.n_features)

    @property
    def has_wider_member(self) -> bool:
        return self.panel_share * self.n_rows <= WIDER_BELOW * self.n_training

    @property
    def compared_share(self) -> float:
        """The share of the rows on which the model and the panel are compared."""
        if self.n_training < LARGE_ROWS:
            return self.panel_share
        return min(COMPARED_TIMES * self.panel_share, MOST_COMPARED)

    @property
    def held_out_share(self) -> float | None:
        """That of the one hold-out, if there are no folds."""
        share = max(1 / N_FOLDS, self.compared_share)
        return share if self.n_training >= HUGE_ROWS and share * self.least_units >= LEAST_HELD_OUT_UNITS else None


class Others(NamedTuple):
    """What a diagnosis fits beside the model itself."""

    n_members: int  # of the panel
    has_widest: bool  # whether the last member is the one that gains most from rows
    is_slow: bool  # whether the members are refitted
    n_tunings: int  # sets of other settings, each of which shares its fits


def extra_fits(sizes: Sizes, others: Others, **of_all: Any) -> list[Fits]:
    """`of_all` are settings of every hold-out."""
    slots = _Slots(of_all)
    return [*_of_model(sizes, slots), *_of_panel(sizes, others, slots), *_of_tuning(sizes, others.n_tunings, slots)]


def forecast_fits(scheme: RollingOrigins, others: Others) -> list[Fits]:
    """Plain fits on the history of each origin. The learning curve is that of shorter histories."""
    plain = replace(scheme, replicates=range(len(scheme.origins)))
    most_rows = min(WIDER_TIMES * PANEL_ROWS, len(scheme.timeline.periods))
    return [
        Fits(Role.FOLDS, plain),
        *(Fits(Role.CURVE, replace(plain, max_samples=share)) for share in CURVE_SHARES),
        *(Fits(Role.PANEL_FOLDS, replace(plain, max_samples=most_rows), at) for at in range(others.n_members)),
        *(
            Fits(Role.TUNING, replace(plain, most_scored=PANEL_ROWS // len(scheme.origins)), at)
            for at in range(others.n_tunings)
        ),
    ]


def panel_share(n_rows: int, n_features: int) -> float:
    """The share of the rows in the panel's sample."""
    most = np.clip(PANEL_CELLS // max(n_features, 1), LEAST_PANEL_ROWS, PANEL_ROWS)
    return min(1.0, int(most) / n_rows)


def _of_model(sizes: Sizes, slots: "_Slots") -> Iterator[Fits]:
    n_folds, n_curve_folds, scored = N_FOLDS, CURVE_FOLDS, 1.0
    n_shuffles = N_SHUFFLES if sizes.n_rows < LARGE_ROWS else LARGE_SHUFFLES
    if sizes.held_out_share:
        n_folds, n_curve_folds, scored = 1, 1, sizes.held_out_share
        n_shuffles = HUGE_SHUFFLES
    yield Fits(Role.FOLDS, Folds(**slots.take(n_folds), scored=scored))
    for share in _curve_shares(sizes.n_training):
        yield Fits(Role.CURVE, Folds(**slots.take(n_curve_folds), scored=scored, training=share))
    for shuffle in range(n_shuffles):
        yield Fits(Role.APART, Halves(**slots.take(2), shuffle=shuffle))
        yield Fits(Role.WITHIN, BootstrapsOfHalf(**slots.take(2), shuffle=shuffle))


def _of_panel(sizes: Sizes, others: Others, slots: "_Slots") -> Iterator[Fits]:
    for member in range(others.n_members):
        is_widest = others.has_widest and member == others.n_members - 1
        if is_widest or sizes.n_training >= LARGE_ROWS:
            sample = min(1.0, (WIDEST_TIMES if is_widest else WIDER_TIMES) * sizes.panel_share)
            slot = slots.take(1 if sizes.held_out_share else WIDER_FOLDS)
            yield Fits(Role.PANEL_WIDER, Folds(**slot, sample=sample, scored=sizes.compared_share), member)
        elif others.is_slow:
            yield Fits(Role.PANEL_FOLDS, Folds(**slots.take(SLOW_PANEL_FOLDS), sample=sizes.panel_share), member)
        else:
            yield Fits(Role.PANEL_FOLDS, Folds(**slots.take(N_FOLDS), sample=sizes.panel_share), member)
            yield Fits(Role.PANEL_BAGS, Bags(**slots.take(N_BAGS), sample=sizes.panel_share), member)


def _of_tuning(sizes: Sizes, n_tunings: int, slots: "_Slots") -> Iterator[Fits]:
    """All settings get the same folds and seeds. A table with few groups or blocks holds all of them out."""
    n_folds = next((n for most_rows, n in TUNING_FOLDS.items() if sizes.n_rows <= most_rows), 1)
    scored = min(n_folds * TUNING_HELD_OUT, sizes.panel_share)
    if scored * sizes.least_units < LEAST_HELD_OUT_UNITS:
        n_folds, scored = max(TUNING_FOLDS.values()), sizes.panel_share
    sample = max(HUGE_TUNING_SHARE, scored / TUNING_HELD_OUT) if sizes.held_out_share else 1.0
    for at in range(n_tunings):
        slot: dict[str, Any] = slots.take(n_folds) | {"seeded_as": range(n_folds)}
        yield Fits(Role.TUNING, Folds(**slot, sample=min(sample, 1.0), scored=scored), at)


def _curve_shares(n_rows: int) -> list[float]:
    first = min(max(CURVE_SHARES[0], LEAST_CURVE_ROWS / n_rows), LATEST_CURVE_START)
    return np.geomspace(first, 1, len(CURVE_SHARES) + 1)[:-1].tolist()


class _Slots:
    """Spreads the entries' fits evenly over the first `N_FOLDS` replicates, which every diagnosis runs."""

    def __init__(self, of_all: dict[str, Any]) -> None:
        self._of_all = of_all
        self._turns = count()
        self._next = 0

    def take(self, n_fits: int) -> dict[str, Any]:
        first = self._next if self._next + n_fits <= N_FOLDS else 0
        self._next = first + n_fits
        seeded_as = range(next(self._turns) % BRANCHES, n_fits * BRANCHES, BRANCHES)
        return {"replicates": range(first, first + n_fits), "seeded_as": seeded_as, **self._of_all}
