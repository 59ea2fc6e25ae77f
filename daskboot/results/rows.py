"""Tables of rows. They are made a block at a time, so they work on data larger than memory."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from daskboot.errors import DaskbootError, InputError, suggest
from daskboot.outcome import Outcome
from daskboot.report.words import name_of
from daskboot.results.names import TERMS


def row_table(outcome: Outcome, model: int, block: int) -> pd.DataFrame:
    rows, classes = outcome.blocks[block], outcome.classes
    scored, prediction = rows.terms.n_oob[model] > 0, rows.terms.prediction[model]
    observed: dict[str, Any]
    predicted: dict[str, Any]
    if classes is None:
        targets = outcome.plan.data.targets
        suffixes = [f"_{name}" for name in targets] if len(targets) > 1 else [""]
        observed = {f"y{suffix}": values for suffix, values in zip(suffixes, rows.y.T, strict=True)}
        means = np.where(scored, prediction.T, np.nan)
        predicted = {f"mean_prediction{suffix}": values for suffix, values in zip(suffixes, means, strict=True)}
    else:
        labels = pd.array(classes) if classes.dtype.kind in "biu" else pd.Index(classes).array  # These hold gaps.
        observed = {"y": classes[rows.y]}
        predicted = {"mean_prediction": labels.take(np.where(scored, prediction, -1), allow_fill=True)}
    terms = {term: np.where(scored, getattr(rows.terms, term)[model], np.nan) for term in TERMS[:2]}
    return pd.DataFrame({**observed, "n_oob": rows.terms.n_oob[model], **predicted, **terms}, index=rows.index)


def write_rows(outcome: Outcome, models: Sequence[int], location: Any) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from daskboot.data.io.storage import locate, public_name

    filesystem, path = locate(location)
    whole = len(models) == len(outcome.blocks) == 1  # Else a range index must be stored value by value.
    try:
        with ExitStack() as stack:
            writer = None
            for model, block in product(models, range(len(outcome.blocks))):
                rows = row_table(outcome, model, block)
                if len(models) > 1:
                    rows.insert(0, "model", name_of(outcome.plan.names[model]))
                table = pa.Table.from_pandas(rows, writer and writer.schema, preserve_index=None if whole else True)
                writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema, filesystem))
                writer.write_table(table)
    except (OSError, pa.ArrowException) as error:
        raise DaskbootError(f"Cannot write {public_name(location)}: {error}") from error


def highest(outcome: Outcome, model: int, term: str, n: int) -> pd.DataFrame:
    if term not in TERMS:
        raise InputError(f"There is no term {term!r}. {suggest(term, TERMS)}")

    def top(table: pd.DataFrame) -> pd.DataFrame:
        values = table["bias_squared"] + table["variance"] if term == "error" else table[term]
        return table.iloc[values.reset_index(drop=True).dropna().nlargest(n).index]

    return top(pd.concat([top(row_table(outcome, model, block)) for block in range(len(outcome.blocks))]))
