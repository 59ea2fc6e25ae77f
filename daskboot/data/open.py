"""The way in: from whatever a caller holds to a `Source`.

Each reader is imported when it is needed, so that a small job on an array loads none of them.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from daskboot.data.csv.options import CsvOptions
from daskboot.data.dataset import Source
from daskboot.data.filters.conditions import Condition, from_tuples
from daskboot.data.filters.text import parse_filter
from daskboot.data.request import Request, column_names
from daskboot.data.sources.memory import from_array, from_arrow_stream, from_frame
from daskboot.data.types import Location, Map
from daskboot.errors import InputError

_PARQUET = (".parquet", ".parq", ".pq")
_DELIMITED = re.compile(r"\.(csv|tsv|tab|txt)(\.(gz|bz2|zst|lz4))?$", re.IGNORECASE)
_DATA_FILE = re.compile(r"\.(parquet|parq|pq|csv|tsv)(\?\S*)?$", re.IGNORECASE)


def open_source(
    X: Any,  # Tables of other libraries are known by their methods, so that none of those is imported.
    y: object,
    *,
    features: object = None,
    drop: object = None,
    groups: object = None,
    sample_weight: object = None,
    filters: object = None,
    csv: object = None,
    meant: tuple[Any, ...] = (),
    run: Map = map,
) -> Source:
    """Open rows in memory or in files. Of Parquet files, only the footers are read.

    `y`, `groups` and `sample_weight` are arrays or the names of columns. `filters` is a text or pyarrow's
    list of tuples. `csv` holds any of sep, decimal, skip_rows, encoding, missing and text. Large CSV files
    are looked through with `run`, once their header is seen to fit the request.
    """
    request = Request(
        y=y,
        features=None if features is None else column_names(features, "features"),
        drop=() if drop is None else column_names(drop, "drop"),
        groups=groups,
        sample_weight=sample_weight,
        condition=_condition(filters),
        meant=meant,
    )
    options = CsvOptions.of(csv)
    if _is_location(X, y):
        return _from_files(X, request, options, run)
    if options:
        raise InputError(f"csv= is for CSV files, but X is a {type(X).__name__}. Leave it out.")
    if isinstance(X, pd.DataFrame):
        return from_frame(X, request)
    if hasattr(X, "__dask_graph__") and hasattr(X, "columns") and X.ndim == 2:
        from daskboot.data.sources.dask_frame import from_dask

        return from_dask(X, request, run)
    if hasattr(X, "collect_schema") and hasattr(X, "collect"):
        raise InputError("X is a lazy frame. Pass X.collect(), or the path of the files that it scans.")
    if hasattr(X, "__arrow_c_stream__") and (hasattr(X, "schema") or hasattr(X, "columns")):
        return from_arrow_stream(X, request)
    if isinstance(X, dict) or (isinstance(X, np.ndarray) and X.dtype.names):
        return from_frame(_as_frame(X), request, indexed=False)
    return from_array(X, request)


def _condition(filters: object) -> Condition | None:
    if filters is None or (isinstance(filters, list | tuple) and not filters):
        return None
    return parse_filter(filters) if isinstance(filters, str) else from_tuples(filters)


def _is_location(X: object, y: object) -> bool:
    """A list of strings is documents to learn from, unless it names data files or y names a column."""
    if not isinstance(X, list | tuple):
        return isinstance(X, str | os.PathLike)
    if not X or not all(isinstance(item, str | os.PathLike) for item in X):
        return False
    if isinstance(y, str):
        return True
    return all(_DATA_FILE.search(os.fspath(item)) for item in X)


def _from_files(where: Location | Sequence[Location], request: Request, options: CsvOptions | None, run: Map) -> Source:
    from daskboot.data.io.files import find_files

    files = find_files(where)
    if options and any(path.lower().endswith(_PARQUET) for path in files.paths):
        raise InputError(f"{files.name} is Parquet, so CSV options do not apply.")
    if options or all(map(_DELIMITED.search, files.paths)):
        from daskboot.data.sources.delimited import from_delimited

        source = from_delimited(files, request, options or CsvOptions(), run)
    else:
        from daskboot.data.sources.parquet import from_parquet

        source = from_parquet(files, request, run)
    source.from_files = True
    source.notes = [*files.notes, *source.notes]
    return source


def _as_frame(columns: dict[object, object] | np.ndarray) -> pd.DataFrame:
    try:
        return pd.DataFrame(columns)
    except ValueError as error:
        raise InputError(f"The columns of X do not make a table: {error}.") from error
