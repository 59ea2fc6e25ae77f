"""Resamplings that hold out rows of their own choosing: folds, disjoint halves, and bootstraps of a half.

They deal in units, which are rows, groups or blocks of consecutive rows, and never cut one. A shuffle gives
each unit a place between 0 and 1, and a fold or a half is a range of places.
"""

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from daskboot.errors import InputError
from daskboot.stats.batch import Batch
from daskboot.stats.resampling import Bootstrap, Population, Resampling
from daskboot.stats.streams import BLOCK, draw, keys_of, model_seeds, substream

LEAST_UNITS = 10  # so that two halves leave one over
HALF = 0.45  # of the units. Two halves leave a tenth that neither has seen.

CURVE_FOLDS = 10  # A curve's folds each join two of the model's twenty, which halves the number of fits.

# The streams of a seed's shuffles. They are far from the small numbers that the bootstrap's own draws use.
_FOLDS, _SAMPLE, _TRAINING, _COPIES, _HALVES = range(2**40, 2**40 + 5)


@dataclass(frozen=True)
class UnitIndex:
    """The units that some rows belong to."""

    total: int  # in all of the data
    window: range  # the units from the first row's to the last's
    of_row: np.ndarray  # each row's unit, as a position in that window

    @classmethod
    def of(cls, population: Population, block_length: int) -> "UnitIndex":
        if population.groups is not None:
            return cls(population.n_groups, range(population.n_groups), population.groups)
        rows = population.window
        window = range(rows.start // block_length, (rows.stop - 1) // block_length + 1)
        total = -(-population.n // block_length)
        numbers = np.arange(rows.start, rows.stop) if population.numbers is None else population.numbers
        return cls(total, window, numbers // block_length - window.start)

    def places(self, key: np.ndarray) -> np.ndarray:
        """Evenly spaced places in a random order. Each `BLOCK` of units has its own, so a window needs no others."""
        first_block = self.window.start // BLOCK
        places = []
        for block in range(first_block, -(-self.window.stop // BLOCK)):
            size = min(BLOCK, self.total - block * BLOCK)
            random = np.random.RandomState(np.random.PCG64(int(substream(key, block)[0])))
            places.append((random.permutation(size) + 0.5) / size)
        skipped = self.window.start - first_block * BLOCK
        return np.concatenate(places)[skipped : skipped + len(self.window)]

    def copies(self, key: np.ndarray, share: float) -> np.ndarray:
        """How often each unit is among `share` × all draws. Any part of that is such a resample of the part."""
        counts = np.zeros((1, len(self.window)), np.int32)
        draw(key, self.total, round(share * self.total), True, self.window.start, counts)
        return counts[0]


@dataclass(frozen=True, kw_only=True)
class HoldOut(Resampling):
    replicates: range  # the numbers under which its fits run
    seeded_as: range = range(0)  # the numbers that seed the fits, if they differ from `replicates`
    block_length: int = 1
    sample: float = 1.0  # the share of the units that it uses at all
    max_samples: int | float | None = None  # as in the call's `Bootstrap`: what the diagnosed model is trained on

    @abstractmethod
    def divide(self, units: UnitIndex, seed: int, number: int) -> tuple[np.ndarray, np.ndarray]:
        """For one of the scheme's fits: how often each unit is drawn, and which are predicted."""

    def check(self, n: int, grouped: bool, tested: bool) -> None:
        if (n_units := -(-n // self.block_length)) < LEAST_UNITS:
            what = "groups" if grouped else "blocks"
            raise InputError(f"diagnose needs at least {LEAST_UNITS} {what} to hold some out, and there are {n_units}.")

    def runs(self, replicates: range) -> list[int]:
        return [b for b in replicates if b in self.replicates]

    def batch(self, population: Population, seed: int, replicates: np.ndarray) -> Batch:
        units = UnitIndex.of(population, self.block_length)
        if population.groups is not None:
            self.check(units.total, grouped=True, tested=False)
        used = _in_sample(units, seed, self.sample)
        counts = np.empty((len(replicates), len(units.of_row)), np.int32)
        predicted = []
        numbers = [self.replicates.index(replicate) for replicate in replicates.tolist()]
        for r, number in enumerate(numbers):
            drawn, held_out = self.divide(units, seed, number)
            counts[r] = (drawn * used)[units.of_row]
            predicted.append(np.flatnonzero((held_out & used)[units.of_row]).astype(np.uint32))
        bounds = np.cumsum([0, *map(len, predicted)])
        seeds = model_seeds(keys_of(seed, np.array(self.seeded_as or self.replicates)[numbers]))
        return Batch(replicates, seeds, counts, np.concatenate(predicted), bounds, ordered=self.block_length > 1)

    def most_drawn(self, n_rows: int, n_units: int) -> int:
        return round(n_rows * min(self.sample, self.model_share(n_units)))

    def model_share(self, n_units: int) -> float:
        """The share of the units that the diagnosed model is trained on."""
        return Bootstrap(self.max_samples).size(n_units) / n_units

    def rows_used(self, population: Population, seed: int) -> np.ndarray:
        """The only rows of a window that it ever draws or predicts."""
        units = UnitIndex.of(population, self.block_length)
        return np.flatnonzero(_in_sample(units, seed, self.sample)[units.of_row])

    def describe(self) -> dict[str, Any]:
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        ranges = {
            name: [each.start, each.stop, each.step] for name, each in settings.items() if isinstance(each, range)
        }
        return {"scheme": type(self).__name__.lower(), **settings, **ranges}


@dataclass(frozen=True, kw_only=True)
class Folds(HoldOut):
    """Cross-validation, with a fold for each replicate. Twice as many folds cut each fold in two.

    With `scored`, only the units of a smaller sample are dealt into folds, and one fold is then a plain hold-out.
    """

    training: float = 1.0  # to train on at most, as a share of what the diagnosed model is trained on
    scored: float = 1.0  # the share of the units in that sample

    def divide(self, units: UnitIndex, seed: int, number: int) -> tuple[np.ndarray, np.ndarray]:
        n_folds = len(self.replicates)
        held_out = (fold_of(units, seed, n_folds) == number) & _in_sample(units, seed, self.scored)
        drawn = ~held_out
        available = self.sample * (1 - min(self.scored / self.sample, 1) / n_folds)
        if (share := self.training * self.model_share(units.total) / available) < 1:
            # The curve's fits are on part of the rows of the model's own fits, whose folds they join.
            drawn &= units.places(_key(seed, _TRAINING, number * CURVE_FOLDS // n_folds)) < share
        return drawn, held_out

    def most_drawn(self, n_rows: int, n_units: int) -> int:
        return round(n_rows * min(self.sample, self.training * self.model_share(n_units)))


@dataclass(frozen=True, kw_only=True)
class Halves(HoldOut):
    """Two fits on disjoint sets, of about half the diagnosed model's size. Both predict the same other units."""

    shuffle: int

    def divide(self, units: UnitIndex, seed: int, number: int) -> tuple[np.ndarray, np.ndarray]:
        places = units.places(_key(seed, _HALVES, self.shuffle))
        return places // (HALF * self.model_share(units.total)) == number, places >= 2 * HALF

    def most_drawn(self, n_rows: int, n_units: int) -> int:
        return round(HALF * super().most_drawn(n_rows, n_units))


@dataclass(frozen=True, kw_only=True)
class BootstrapsOfHalf(Halves):
    """Fits of that size on resamples of one half of the units, which predict the units outside that half."""

    def divide(self, units: UnitIndex, seed: int, number: int) -> tuple[np.ndarray, np.ndarray]:
        inside = units.places(_key(seed, _HALVES, self.shuffle)) < HALF
        copies = units.copies(_key(seed, _COPIES, self.shuffle, number), self.model_share(units.total))
        return inside * copies, ~inside


@dataclass(frozen=True, kw_only=True)
class Bags(HoldOut):
    """The ordinary bootstrap, on a sample of the units."""

    def divide(self, units: UnitIndex, seed: int, number: int) -> tuple[np.ndarray, np.ndarray]:
        copies = units.copies(_key(seed, _COPIES, number), min(self.model_share(units.total) / self.sample, 1))
        return copies, copies == 0


def fold_of(units: UnitIndex, seed: int, n_folds: int) -> np.ndarray:
    return (n_folds * units.places(_key(seed, _FOLDS))).astype(int)


def _in_sample(units: UnitIndex, seed: int, share: float) -> np.ndarray:
    """A larger sample holds every smaller one."""
    if share == 1:
        return np.ones(len(units.window), bool)
    return units.places(_key(seed, _SAMPLE)) < share


def _key(seed: int, *streams: int) -> np.ndarray:
    key = keys_of(seed, np.zeros(1, int))
    for stream in streams:
        key = substream(key, stream)
    return key
