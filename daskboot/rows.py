"""Some or all of a job's rows, in memory, as the draws, the engines and the loss each take them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from daskboot.data.arrays import n_bytes
from daskboot.data.dataset import Source, stack
from daskboot.problem import FitParams, Problem, TargetForm
from daskboot.stats.losses import Output
from daskboot.stats.resampling import Population, Strata
from daskboot.stats.sums import Positions


@dataclass(frozen=True)
class Census:
    """What the draws for some rows depend on that only all rows can tell."""

    groups: pd.Index | None = None  # in order of first appearance
    class_sizes: np.ndarray | None = None
    class_starts: np.ndarray | None = None  # how many rows of each class come before these


@dataclass(frozen=True)
class Block:
    """Consecutive rows that a task holds at once."""

    window: range
    census: Census | None = None  # None if these rows are all that there are


@dataclass(frozen=True)
class Layout:
    """How a job divides and reads its source's rows."""

    n_rows: int
    n_train: int  # Any rows after these are the test set.
    output: Output
    classes: np.ndarray | None
    strata: Strata | None  # the user's own, which take the classes' place in the draws
    params: FitParams
    target_form: TargetForm
    copies: np.ndarray | None  # the groups of the drawable rows, if those are rows and their copies

    @property
    def tested(self) -> bool:
        return self.n_train < self.n_rows

    @property
    def n_strata(self) -> int:
        if self.strata is not None:
            return self.strata.count
        return 0 if self.classes is None else len(self.classes)


@dataclass(frozen=True)
class Rows:
    positions: Positions  # in the source
    index: pd.Index
    y: np.ndarray  # as the loss takes it: (rows, outputs) floats, or class codes
    problem: Problem
    population: Population
    census: Census

    @classmethod
    def read(cls, source: Source, layout: Layout, block: Block) -> "Rows":
        window = block.window
        data = source.read(window.start, window.stop)
        n_drawable = min(max(layout.n_train - window.start, 0), len(window))
        if layout.classes is None:
            y = np.ascontiguousarray(data.y, np.float64).reshape(len(window), -1)
            target = data.y
            labels = None
        else:
            y = target = pd.Index(layout.classes).get_indexer(data.y).astype(np.int32)
            labels = y[:n_drawable]
        if layout.strata is not None:
            labels = layout.strata.codes[window.start : window.start + n_drawable]
        if layout.copies is not None:
            of_test_rows = np.full(len(window) - n_drawable, -1, np.int32)  # They are in no group.
            data = replace(data, groups=np.append(layout.copies[window.start :][:n_drawable], of_test_rows))
        census = block.census or _census(data.groups, labels, layout, n_drawable)
        groups = None if census.groups is None else census.groups.get_indexer(data.groups)
        params = layout.params
        if params.per_row:
            params = params.take(np.arange(window.start, window.stop))
        X = data.X
        if isinstance(X, np.ndarray):  # As from `to_numpy`, it may lie by columns, and each resample would copy it all.
            X = np.ascontiguousarray(X)
        problem = Problem(
            X,
            target,
            layout.output,
            layout.classes,
            data.weights,
            groups,
            params,
            layout.target_form,
            index=data.index if layout.target_form.names else None,
            groups_are_copies=layout.copies is not None,
        )
        population = Population(
            layout.n_train,
            window,
            layout.tested,
            groups=None if groups is None else groups[:n_drawable],
            n_groups=0 if census.groups is None else len(census.groups),
            labels=labels,
            class_sizes=census.class_sizes,
            class_starts=census.class_starts,
        )
        return cls(window, data.index, y, problem, population, census)

    def __sizeof__(self) -> int:
        """By this Dask sees that a task had better come to a kept block than the block to the task."""
        return n_bytes(self.problem.X) + self.y.nbytes

    def take(self, at: np.ndarray) -> "Rows":
        """Some of a block's rows. Only the hold-outs of a diagnosis can draw from them."""
        population = self.population
        problem = self.problem.take(at)
        numbers = population.window.start + at
        population = Population(population.n, range(population.n), False, problem.groups, population.n_groups)
        return Rows(numbers, self.index[at], self.y[at], problem, replace(population, numbers=numbers), self.census)

    @staticmethod
    def stacked(parts: Sequence["Rows"]) -> "Rows":
        """Join what was taken from consecutive blocks."""
        first, *others = parts
        numbers = stack([part.positions for part in parts])
        problem = Problem.stacked([part.problem for part in parts])
        population = replace(first.population, groups=problem.groups, numbers=numbers)
        index = first.index.append([part.index for part in others])
        return Rows(numbers, index, stack([part.y for part in parts]), problem, population, first.census)


def _census(groups: np.ndarray | None, labels: np.ndarray | None, layout: Layout, n_drawable: int) -> Census:
    names = None if groups is None else pd.Index(pd.unique(groups[:n_drawable]))
    if labels is None:
        return Census(names)
    sizes = np.bincount(labels, minlength=layout.n_strata)
    return Census(names, sizes, np.zeros_like(sizes))
