"""The way in: from whatever a caller holds to a `Source`."""

from typing import Any

import pandas as pd

from daskboot.data.dataset import Source
from daskboot.data.joined import JoinedSource
from daskboot.data.memory import from_array, from_frame
from daskboot.data.request import Request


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
    as_numbers: bool = False,
) -> Source:
    request = Request(y, features, drop, groups, sample_weight, None, as_numbers)
    if isinstance(X, pd.DataFrame):
        return from_frame(X, request)
    if hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):
        import pyarrow as pa

        from daskboot.data.arrow import to_frame

        return from_frame(to_frame(pa.table(X)), request, "table", indexed=False)
    return from_array(X, request)


def with_test(source: Source, test: Source) -> Source:
    """A source whose rows are those of `source`, followed by those of `test`."""
    return JoinedSource(source, test)
