"""Any block of rows as a linear model takes it: through the pipeline's steps, in one basis for all blocks."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from uuid import uuid4

import numpy as np

from daskboot.engines.linear.gram import design_for_grams
from daskboot.engines.numerics.arrays import features, targets_of
from daskboot.engines.numerics.basis import Basis
from daskboot.engines.numerics.design import Design
from daskboot.engines.numerics.recoding import Matrix, dense_of
from daskboot.engines.wrappers.shared_table import SharedTable
from daskboot.engines.wrappers.steps import read
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import blaming
from daskboot.problem import Problem

SLAB_CELLS = 2**19  # encoded at a time: dummies can make a block a hundred times its stored size


@dataclass(frozen=True)
class Slab:
    """Consecutive rows of a block, encoded and then kept compactly."""

    rows: slice
    centre: np.ndarray
    design: Design
    shared: SharedTable  # without its table


class Encoder:
    """Cuts any block into slabs, all in one basis."""

    def __init__(self, steps: Sequence[Estimator], model: Estimator, basis: Basis, sample: Matrix) -> None:
        self.steps = steps
        self.model = model
        self.basis = basis
        self.is_sparse = not isinstance(sample, np.ndarray)
        self.centre = np.where(np.isnan(_first_values(sample)), np.nan, basis.centre)
        self.name = uuid4()  # under which a block keeps its slabs, for all copies of this encoder

    def slabs(self, block: Problem, replicate: int) -> list[Slab]:
        """An error names the replicate."""
        if self.name not in block.derived:
            step = max(1, SLAB_CELLS // self.basis.size)
            with blaming(self.model, replicate):
                slabs = [self._slab(block, slice(at, at + step)) for at in range(0, len(block.y), step)]
            block.derived[self.name] = slabs
        return block.derived[self.name]

    def about(self, centre: np.ndarray) -> "Encoder":
        """An encoder that takes all slabs about one centre, which completes this one's."""
        if not np.isnan(self.centre).any():
            return self
        settled = copy(self)
        settled.centre = np.nan_to_num(centre)
        settled.basis = replace(self.basis, centre=settled.centre)
        settled.name = uuid4()
        return settled

    def move(self, centre: np.ndarray, to: np.ndarray) -> np.ndarray | None:
        """The matrix that takes rows from one centre to another. They differ only in features that have markers."""
        basis = self.basis
        steps = np.nan_to_num(centre - to)[basis.incomplete]
        if not steps.any():
            return None
        move = np.eye(basis.size)
        move[0, 1 + basis.incomplete] = steps
        move[np.arange(basis.size)[basis.markers], 1 + basis.incomplete] = -steps
        return move

    def _slab(self, block: Problem, rows: slice) -> Slab:
        part = block.take(np.arange(*rows.indices(len(block.y))))
        shared, X = read_part(self.steps, part)
        X = X if self.is_sparse else dense_of(X)
        centre = self.centre
        if np.isnan(centre).any():  # Sums about a far-off centre would lose a feature that the sample lacks.
            centre = np.where(np.isnan(centre), _first_values(X), centre)
        basis = replace(self.basis, centre=np.nan_to_num(centre))
        targets = targets_of(part) if len(basis.target_centre) else np.empty((len(part.y), 0))
        return Slab(rows, centre, design_for_grams(basis, X, targets), shared)


def read_part(steps: Sequence[Estimator], rows: Problem) -> tuple[SharedTable, Matrix]:
    """The steps' recoders for some of the rows, and those rows' features."""
    shared = read(steps, SharedTable(rows.X, partial=True))
    X, incomplete = features(replace(rows, X=shared.matrix()), recoded=True)
    if set(incomplete) - shared.filled:
        raise Unsupported("The features have missing values that no imputer fills.")
    return replace(shared, table=X[:0].copy()), X


def _first_values(X: Matrix) -> np.ndarray:
    """The first value of each column that is not missing, or NaN."""
    table = dense_of(X)
    return table[np.isnan(table).argmin(axis=0), np.arange(table.shape[1])]
