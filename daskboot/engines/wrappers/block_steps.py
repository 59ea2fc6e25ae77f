"""Pipeline steps that can be refitted on a resample which no process holds at once.

Those that look at one row at a time are applied to each block. What a mean imputer and a StandardScaler
after them would learn follows from each column's moments, which add up over blocks.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from daskboot.engines.base import Recoding
from daskboot.engines.linear.cholesky import NOISE
from daskboot.engines.wrappers.rules import EPSILON
from daskboot.engines.wrappers.steps import ENCODERS, READERS, flattened, positions_of
from daskboot.errors import Unsupported
from daskboot.problem import Problem

_ROWS = 4096  # whose powers are held at a time


@dataclass(frozen=True)
class BlockSteps:
    strands: list[tuple[Any, list[Any]]]  # some columns of the table, and the fitted steps that they go through
    filled: np.ndarray  # (p,) which of the resulting features an imputer fills
    centred: np.ndarray  # (p,)
    scaled: np.ndarray  # (p,)

    @classmethod
    def of(cls, model: Any, head: Problem) -> Self:
        steps = list(flattened([step for _, step in model.steps[:-1]] if type(model) is Pipeline else []))
        if steps and head.weights is not None and get_config()["enable_metadata_routing"]:
            raise Unsupported("With metadata routing, sample weights may go to any step.")
        strands, treatments = [], []
        try:
            for at, strand in _strands(steps, head.X):
                fixed, treatment = _divided(strand)
                table = _columns(head.X, at, fixed)
                for step in fixed:
                    table = step.fit_transform(table)
                strands.append((at, fixed))
                treatments += [treatment] * replace(head, X=table).matrix.shape[1]
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise Unsupported(f"The pipeline's steps failed on the first rows: {error}") from error
        if not treatments:
            raise Unsupported("The pipeline's steps leave no features.")
        return cls(strands, *np.array(treatments, bool).T)

    def apply(self, block: Problem) -> Problem:
        """The block with its features not yet filled or scaled."""
        parts = []
        for at, fixed in self.strands:
            table = _columns(block.X, at, fixed)
            for step in fixed:
                table = step.transform(table)
            parts.append(replace(block, X=table).matrix)
        return replace(block, X=np.hstack(parts) if len(parts) > 1 else parts[0])

    def moments(self, X: np.ndarray, centre: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """(R, 4, p) the drawn rows, the values among them, and their sum and sum of squares about `centre`.

        X has the `learnt` features alone.
        """
        sums, used = np.zeros((len(counts), 4, len(centre))), np.flatnonzero(self.learnt)
        for start in range(0, len(X) if len(used) else 0, _ROWS):
            values = X[start : start + _ROWS] - centre[used]
            present = ~np.isnan(values)
            values[~present] = 0
            powers = np.hstack([np.ones_like(values), present, values, values**2])
            sums[..., used] += (counts[:, start : start + _ROWS] @ powers).reshape(len(counts), 4, -1)
        return sums

    def recoding(self, moments: np.ndarray, centre: np.ndarray) -> Recoding:
        size, present, total, squares = moments.swapaxes(0, 1)
        offset = total / present.clip(min=1)
        mean, spread = centre + offset, squares - offset * total  # A gap filled with the mean adds no spread.
        variance = spread / size.clip(min=1)
        varies = (spread > NOISE * squares) & (variance > (size * EPSILON * mean) ** 2)
        scale = np.sqrt(np.where(self.scaled & varies, variance, 1))
        return Recoding(mean, mean * self.centred, scale, (present > 0) | ~self.learnt)

    @property
    def learnt(self) -> np.ndarray:
        return self.filled | self.centred | self.scaled


def _strands(steps: list[Any], table: Any) -> list[tuple[Any, list[Any]]]:
    """The steps that each group of columns goes through. None stands for all columns."""
    if not steps or type(steps[0]).__name__ != "ColumnTransformer":
        return [(None, steps)]
    splitter, *after = steps
    if _divided(after)[0]:
        raise Unsupported("Only an imputer and a scaler may follow the ColumnTransformer.")
    branches = [(inner, positions_of(table, key)) for _, inner, key in splitter.transformers]
    rest = np.setdiff1d(np.arange(table.shape[1]), np.concatenate([[], *(at for _, at in branches)]))
    return [
        (at, [*flattened([inner]), *after])
        for inner, at in [*branches, (splitter.remainder, rest)]
        if len(at) and inner != "drop"
    ]


def _divided(steps: list[Any]) -> tuple[list[Any], tuple[bool, bool, bool]]:
    """Copies of the steps that learn nothing, and whether those after them fill, centre and scale."""
    fixed = list(steps)
    scaler = fixed.pop() if fixed and type(fixed[-1]).__name__ == "StandardScaler" else None
    filled = bool(fixed) and _fills_with_mean(fixed[-1])
    if filled:
        fixed.pop()
    for step in fixed:
        name = type(step).__name__
        if name in READERS and not (name in ENCODERS and step.categories != "auto"):
            raise Unsupported(f"What {name} learns from a resample does not follow from sums.")
    return clone(fixed), (filled, bool(scaler and scaler.with_mean), bool(scaler and scaler.with_std))


def _fills_with_mean(step: Any) -> bool:
    if type(step).__name__ != "SimpleImputer" or step.strategy != "mean" or step.add_indicator:
        return False
    return isinstance(step.missing_values, float) and np.isnan(step.missing_values)


def _columns(table: Any, at: np.ndarray | None, fixed: list[Any]) -> Any:
    """Some columns of the table. They are copied if a step might write to them."""
    if at is None:
        return table.copy() if fixed else table
    return table.iloc[:, at] if isinstance(table, pd.DataFrame) else table[:, at]
