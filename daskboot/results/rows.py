"""Tables of rows. They are made a block at a time, so they work on data larger than memory."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from daskboot.data.types import Location
from daskboot.errors import DaskbootError, InputError, suggest
from daskboot.outcome import Outcome
from daskboot.report.words import name_of
from daskboot.results.names import TERMS


def row_table(outcome: Outcome, model: int, block: int) -> pd.DataFrame:
    rows = outcome.blocks[block]
    n_oob = rows.terms.n_oob[model]
    scored = n_oob > 0
    prediction = rows.terms.prediction[model]
    observed = value_columns(outcome, "y", rows.y)
    if outcome.classes is None:
        predicted = value_columns(outcome, "mean_prediction", np.where(scored[:, None], prediction, np.nan))
    elif prediction.ndim == 1:
        predicted = {"mean_prediction": _labels(outcome.classes, prediction, scored)}
    else:
        predicted = {"mean_prediction": _labels(outcome.classes, prediction.argmax(axis=1), scored)}
        predicted |= probability_columns(outcome.classes, "probability", np.where(scored[:, None], prediction, np.nan))
    terms = {term: np.where(scored, getattr(rows.terms, term)[model], np.nan) for term in TERMS[:2]}
    return pd.DataFrame({**observed, "n_oob": n_oob, **predicted, **terms}, index=rows.index)


def value_columns(outcome: Outcome, name: str, values: np.ndarray) -> dict[str, Any]:
    """Values in the form of y: a column of labels, or one of numbers for each target."""
    if outcome.classes is not None:
        return {name: outcome.classes[values]}
    targets = outcome.plan.data.targets
    if len(targets) == 1:
        return {name: values[:, 0]}
    return {f"{name}_{target}": column for target, column in zip(targets, values.T, strict=True)}


def probability_columns(classes: np.ndarray, name: str, probabilities: np.ndarray) -> dict[str, Any]:
    """Of two classes the second one's, and else a column for each."""
    if len(classes) == 2:
        return {name: probabilities[:, 1]}
    return {f"{name}_{label}": column for label, column in zip(pd.Index(classes), probabilities.T, strict=True)}


def _labels(classes: np.ndarray, codes: np.ndarray, known: np.ndarray) -> Any:
    """The labels, in one of the types of pandas that can hold a missing value."""
    labels = pd.array(classes) if classes.dtype.kind in "biu" else pd.Index(classes).array
    return labels.take(np.where(known, codes, -1), allow_fill=True)


def write_rows(outcome: Outcome, models: Sequence[int], location: Location) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from daskboot.checkpoint.folder import require_location
    from daskboot.data.io.storage import locate, public_name

    filesystem, path = locate(require_location(location, "write_per_row"))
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
    if not isinstance(term, str) or term not in TERMS:
        raise InputError(f"There is no term {term!r}. {suggest(term, TERMS)}")
    if not (isinstance(n, Integral) and n >= 0):
        raise InputError(f"n must be a whole number of rows, not {n!r}.")

    def top(table: pd.DataFrame) -> pd.DataFrame:
        values = table["bias_squared"] + table["variance"] if term == "error" else table[term]
        return table.iloc[values.reset_index(drop=True).dropna().nlargest(n).index]

    return top(pd.concat([top(row_table(outcome, model, block)) for block in range(len(outcome.blocks))]))
