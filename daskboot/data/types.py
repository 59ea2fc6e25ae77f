"""Names for the types that the package passes around."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from os import PathLike
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

Item = TypeVar("Item")
Result = TypeVar("Result")

# Features as a model is to see them. A Series holds one text or object for each row.
Table: TypeAlias = np.ndarray | sparse.csr_array | sparse.csr_matrix | pd.DataFrame | pd.Series
Dtype: TypeAlias = np.dtype | pd.api.extensions.ExtensionDtype
ColumnName: TypeAlias = Hashable  # a position, for an array
Location: TypeAlias = str | PathLike[str]  # a path, glob or URL
Range: TypeAlias = tuple[int, int]  # consecutive rows: start and stop


class Map(Protocol):
    """Runs a function on each item and gives the results in order. Without a cluster it is the builtin `map`."""

    def __call__(self, function: Callable[[Item], Result], items: Sequence[Item], /) -> Iterable[Result]: ...
