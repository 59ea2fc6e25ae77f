"""The way in: from whatever a caller holds to a `Source`.

Each reader is imported when it is needed, so that a small job on an array loads none of them.
"""

import os
import re
from typing import Any

import numpy as np
import pandas as pd

from daskboot.data.dataset import Source
from daskboot.data.filters.conditions import Condition, from_tuples
from daskboot.data.filters.text import parse_filter
from daskboot.data.request import Request
from daskboot.data.sources.joined import JoinedSource
from daskboot.data.sources.memory import from_array, from_arrow, from_frame
from daskboot.errors import InputError

_DELIMITED = re.compile(r"\.(csv|tsv|tab|txt)(\.(gz|bz2|zst|lz4))?$", re.IGNORECASE)
_PARQUET = (".parquet", ".parq", ".pq")


def open_source(
    X: Any,
    y: Any,
    *,
    features: Any = None,
    drop: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    filters: Any = None,
    csv: dict[str, Any] | None = None,
) -> Source:
    """Open rows in memory or in files. Of Parquet files, only the footers are read.

    `y`, `groups` and `sample_weight` are arrays or the names of columns. `filters` is a text or pyarrow's
    list of tuples. `csv` holds any of sep, decimal, skip_rows, encoding, missing and text.
    """
    request = Request(_computed(y), features, drop, _computed(groups), _computed(sample_weight), _condition(filters))
    options = {name: value for name, value in (csv or {}).items() if value not in (None, (), [])}
    if _is_location(X, y):
        return _from_files(X, request, options)
    if options:
        raise InputError(f"csv= is for CSV files, but X is a {type(X).__name__}. Leave it out.")
    if isinstance(X, pd.DataFrame):
        return from_frame(X, request)
    if hasattr(X, "__dask_graph__") and hasattr(X, "columns") and X.ndim == 2:
        from daskboot.data.sources.dask_frame import from_dask

        return from_dask(X, request)
    if hasattr(X, "collect_schema") and hasattr(X, "collect"):
        raise InputError("X is a lazy frame. Pass X.collect(), or the path of the files that it scans.")
    if hasattr(X, "__arrow_c_stream__") and (hasattr(X, "schema") or hasattr(X, "columns")):
        return from_arrow(X, request)
    if isinstance(X, dict) or (isinstance(X, np.ndarray) and X.dtype.names):
        return from_frame(_as_frame(X), request, indexed=False)
    return from_array(_computed(X), request)


def with_test(source: Source, test: Source) -> Source:
    """A source whose rows are those of `source`, followed by those of `test`."""
    return JoinedSource(source, test)


def _condition(filters: Any) -> Condition | None:
    if filters is None or (isinstance(filters, list | tuple) and not filters):
        return None
    return parse_filter(filters) if isinstance(filters, str) else from_tuples(filters)


def _is_location(X: Any, y: Any) -> bool:
    """A list of strings is documents to learn from, unless it names data files or y names a column."""
    if not isinstance(X, list | tuple):
        return isinstance(X, str | os.PathLike)
    if not X or not all(isinstance(item, str | os.PathLike) for item in X):
        return False
    if isinstance(y, str):
        return True
    return all(os.fspath(item).lower().endswith((*_PARQUET, ".csv", ".tsv")) for item in X)


def _from_files(where: Any, request: Request, options: dict[str, Any]) -> Source:
    from daskboot.data.io.files import find_files

    files = find_files(where)
    is_parquet = any(path.lower().endswith(_PARQUET) for path in files.paths)
    if is_parquet and options:
        raise InputError(f"{files.name} is Parquet, so the CSV option {next(iter(options))} does not apply.")
    if options or all(map(_DELIMITED.search, files.paths)):
        from daskboot.data.sources.delimited import from_delimited

        return from_delimited(files, request, options)
    from daskboot.data.sources.parquet import from_parquet

    return from_parquet(files, request)


def _computed(values: Any) -> Any:
    return values.compute() if hasattr(values, "__dask_graph__") else values


def _as_frame(columns: Any) -> pd.DataFrame:
    try:
        return pd.DataFrame(columns)
    except ValueError as error:
        raise InputError(f"The columns of X do not make a table: {error}.") from error
