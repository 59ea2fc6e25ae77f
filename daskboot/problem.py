"""The rows of a job as models and engines take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskboot.data.dataset import stack
from daskboot.data.types import ColumnName, Table
from daskboot.errors import Unsupported
from daskboot.stats.losses import Output


def take(X: Table, rows: np.ndarray) -> Table:
    """A copy of some rows, in the same kind of container and under their own labels."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.take(rows)
    return np.take(X, rows, axis=0) if isinstance(X, np.ndarray) else X[rows]


@dataclass(frozen=True)
class FitParams:
    """Further arguments for a model's `fit`."""

    constant: Mapping[str, Any] = field(default_factory=dict)
    per_row: Mapping[str, Any] = field(default_factory=dict)  # tables or arrays, which are drawn with the rows

    def __bool__(self) -> bool:
        return bool(self.constant or self.per_row)

    def take(self, rows: np.ndarray) -> "FitParams":
        """A test table has values only for the arguments that reach predictions. For the others, any will do."""
        per_row = {name: take(values, rows.clip(max=values.shape[0] - 1)) for name, values in self.per_row.items()}
        return replace(self, per_row=per_row)

    @staticmethod
    def stacked(parts: Sequence["FitParams"]) -> "FitParams":
        first = parts[0]
        return replace(first, per_row={name: stack([part.per_row[name] for part in parts]) for name in first.per_row})


@dataclass(frozen=True)
class TargetForm:
    """How the user holds y."""

    is_column: bool = False  # whether it has the shape (n, 1)
    names: tuple[ColumnName, ...] = ()  # of its outputs, if it is a Series, a DataFrame or columns of the table

    def labelled(self, y: np.ndarray, index: pd.Index | None) -> Any:
        """Targets under their rows' labels, if that is how the user holds them."""
        if not self.names:
            return y
        return pd.Series(y, index, name=self.names[0]) if y.ndim == 1 else pd.DataFrame(y, index, list(self.names))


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
    target_form: TargetForm = field(default_factory=TargetForm)
    index: pd.Index | None = None  # the rows' labels, if the target has them
    groups_are_copies: bool = False  # whether each group is one row that the table holds several times
    numbers: np.ndarray | None = None  # (n,) the rows' positions in all of the data, if they were gathered from it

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

    def weighted(self, weights: np.ndarray | None) -> "Problem":
        """The same rows under other weights. The two share what engines make of their features."""
        other = replace(self, weights=weights)
        vars(other).update(matrix=self.matrix, of_features=self.of_features)
        return other

    def as_given(self, y: np.ndarray, rows: np.ndarray) -> Any:
        """The targets of some rows, for code of the user's that may look at their labels."""
        return y if self.index is None else self.target_form.labelled(y, self.index[rows])

    def take(self, rows: np.ndarray) -> "Problem":
        """The rows at these positions."""
        taken: dict[str, Any] = {name: take(values, rows) for name, values in self._per_row().items()}
        index = None if self.index is None else self.index[rows]
        return replace(self, params=self.params.take(rows), index=index, **taken)

    @staticmethod
    def stacked(parts: Sequence["Problem"]) -> "Problem":
        """The rows of several, one after the other."""
        first = parts[0]
        columns: dict[str, Any] = {name: stack([getattr(part, name) for part in parts]) for name in first._per_row()}
        index = None if first.index is None else first.index.append([part.index for part in parts[1:]])
        return replace(first, params=FitParams.stacked([part.params for part in parts]), index=index, **columns)

    def _per_row(self) -> dict[str, Any]:
        fields = {"X": self.X, "y": self.y, "weights": self.weights, "groups": self.groups, "numbers": self.numbers}
        return {name: values for name, values in fields.items() if values is not None}

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """A place to keep what has been worked out from these rows, for just as long as they are held."""
        return {}

    @cached_property
    def of_features(self) -> dict[Any, Any]:
        """As `derived`, for what follows from the features alone."""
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
