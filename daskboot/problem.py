"""The rows of a job as models and engines take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskboot.data.dataset import stack, take
from daskboot.errors import Unsupported
from daskboot.stats.losses import Output


@dataclass(frozen=True)
class FitParams:
    """Further arguments for a model's `fit`."""

    constant: Mapping[str, Any] = field(default_factory=dict)
    per_row: Mapping[str, Any] = field(default_factory=dict)  # tables or arrays, which are drawn with the rows

    def __bool__(self) -> bool:
        return bool(self.constant or self.per_row)

    def take(self, rows: np.ndarray) -> "FitParams":
        return replace(self, per_row={name: take(values, rows) for name, values in self.per_row.items()})

    @staticmethod
    def stacked(parts: Sequence["FitParams"]) -> "FitParams":
        first = parts[0]
        return replace(first, per_row={name: stack([part.per_row[name] for part in parts]) for name in first.per_row})


@dataclass(frozen=True)
class Problem:
    """The rows that all replicates share, and the kind of prediction wanted. Engines never write to it."""

    X: Any  # as the model is to see it: an array, a CSR matrix, a DataFrame or a Series
    y: np.ndarray  # numbers, (n,) or (n, outputs); for a classifier, (n,) int32 positions in `classes`
    output: Output = "value"
    classes: np.ndarray | None = None  # the labels, sorted
    weights: np.ndarray | None = None  # (n,) float64: the `sample_weight` of each copy of a row
    groups: np.ndarray | None = None  # (n,) integer codes
    params: FitParams = field(default_factory=FitParams)  # No engine takes any, so a model with some is refitted.
    column_target: bool = False  # whether the user gave y in the shape (n, 1)

    @property
    def width(self) -> int:
        """Numbers per prediction: one for each output, one for a label, or a probability for each class."""
        if self.output == "probability" and self.classes is not None:
            return len(self.classes)
        return 1 if self.y.ndim == 1 else self.y.shape[1]

    @property
    def n_features(self) -> int:
        return self.X.shape[1] if self.X.ndim > 1 else 1

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    def giving(self, output: Output) -> "Problem":
        """The same rows, with another kind of prediction wanted."""
        if output == self.output:
            return self
        return self.derived.setdefault(("giving", output), replace(self, output=output))

    def take(self, rows: np.ndarray) -> "Problem":
        """The rows at these positions."""
        taken: dict[str, Any] = {name: take(values, rows) for name, values in self._per_row().items()}
        return replace(self, params=self.params.take(rows), **taken)

    @staticmethod
    def stacked(parts: Sequence["Problem"]) -> "Problem":
        """The rows of several, one after the other."""
        first = parts[0]
        columns: dict[str, Any] = {name: stack([getattr(part, name) for part in parts]) for name in first._per_row()}
        return replace(first, params=FitParams.stacked([part.params for part in parts]), **columns)

    def _per_row(self) -> dict[str, Any]:
        fields = {"X": self.X, "y": self.y, "weights": self.weights, "groups": self.groups}
        return {name: values for name, values in fields.items() if values is not None}

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """A place to keep what has been worked out from these rows, for just as long as they are held."""
        return {}

    @cached_property
    def matrix(self) -> np.ndarray:
        """X as a dense C-ordered float64 array, NaN and infinity included."""
        if sparse.issparse(self.X):
            raise Unsupported("The features are sparse.")
        dtypes = self.X.dtypes if isinstance(self.X, pd.DataFrame) else [self.X.dtype]
        if self.X.ndim != 2 or any(dtype.kind not in "biuf" for dtype in dtypes):
            raise Unsupported("The features are not a table of numbers.")
        table = self.X.to_numpy(np.float64, na_value=np.nan) if isinstance(self.X, pd.DataFrame) else self.X
        return np.ascontiguousarray(table, np.float64)

    @cached_property
    def finite_matrix(self) -> np.ndarray:
        if not np.isfinite(self.matrix).all():
            raise Unsupported("The features have missing or infinite values.")
        return self.matrix
