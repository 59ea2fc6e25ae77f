"""Tables of rows. They are made a block at a time, so they work on data larger than memory."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from numbers import Integral

import numpy as np
import pandas as pd

from daskboot.data.types import Location
from daskboot.errors import DaskbootError, InputError, suggest
from daskboot.outcome import Outcome, probability_columns, value_columns
from daskboot.report.words import names_of
from daskboot.results.names import TERMS, plain_name


def row_table(outcome: Outcome, model: int, block: int) -> pd.DataFrame:
    rows = outcome.blocks[block]
    n_oob = rows.terms.n_oob[model]
    scored = n_oob > 0
    columns = value_columns(outcome.plan, outcome.classes, "y", rows.y) | {"n_oob": n_oob}
    columns |= _predicted(outcome, rows.terms.prediction[model], scored)
    if outcome.plan.keeps_predictions and outcome.predicts_one_number:
        from daskboot.results.predictions import ranges

        columns["low"], columns["high"] = ranges(outcome, model, rows)
    for term in ("bias_squared", "variance"):
        columns[term] = np.where(scored, getattr(rows.terms, term)[model], np.nan)
    return pd.DataFrame(columns, index=rows.index)


def write_rows(outcome: Outcome, models: Sequence[int], location: Location) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from daskboot.checkpoint.folder import require_location
    from daskboot.data.io.storage import locate, public_name

    filesystem, path = locate(require_location(location, "write_per_row"))
    names = names_of([plain_name(name) for name in outcome.plan.names])
    is_whole = len(models) == len(outcome.blocks) == 1  # Else a range index must be stored value by value.
    try:
        with ExitStack() as stack:
            writer = None
            for model, block in product(models, range(len(outcome.blocks))):
                rows = row_table(outcome, model, block)
                if len(models) > 1:
                    rows.insert(0, "model", names[model])
                table = pa.Table.from_pandas(rows, writer and writer.schema, preserve_index=None if is_whole else True)
                if writer is None:
                    writer = stack.enter_context(pq.ParquetWriter(path, table.schema, filesystem))
                writer.write_table(table)
    except (OSError, pa.ArrowException) as error:
        raise DaskbootError(f"Cannot write {public_name(location)}: {error}") from error


def highest(outcome: Outcome, model: int, term: str, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows, and their positions in the data. Among ties, the rows predicted most often come first."""
    if not isinstance(term, str) or term not in TERMS:
        raise InputError(f"There is no term {term!r}. {suggest(term, TERMS)}")
    if not (isinstance(n, Integral) and n >= 0):
        raise InputError(f"n must be a whole number of rows, not {n!r}.")

    def top(table: pd.DataFrame) -> np.ndarray:
        values = table["bias_squared"] + table["variance"] if term == "error" else table[term]
        keys = pd.DataFrame({"value": values.to_numpy(), "n_oob": table["n_oob"].to_numpy()}).dropna()
        return keys.nlargest(n, ["value", "n_oob"]).index.to_numpy()

    tables = []
    positions = []
    first = outcome.plan.data.first_row_to_score
    for block in range(len(outcome.blocks)):
        table = row_table(outcome, model, block)
        chosen = top(table)
        tables.append(table.iloc[chosen])
        positions.append(first + chosen)
        first += len(table)
    candidates = pd.concat(tables)
    chosen = top(candidates)
    return candidates.iloc[chosen], np.concatenate(positions)[chosen]


def _predicted(outcome: Outcome, prediction: np.ndarray, scored: np.ndarray) -> dict[str, np.ndarray]:
    classes = outcome.classes
    if prediction.ndim == 1:
        assert classes is not None
        return {"mean_prediction": _labels(classes, prediction, scored)}
    known = np.where(scored[:, None], prediction, np.nan)
    if classes is None:
        return value_columns(outcome.plan, None, "mean_prediction", known)
    leading = _labels(classes, prediction.argmax(axis=1), scored)
    return {"mean_prediction": leading} | probability_columns(classes, "probability", known)


def _labels(classes: np.ndarray, codes: np.ndarray, known: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """The labels, in one of the types of pandas that can hold a missing value."""
    labels = pd.array(classes) if classes.dtype.kind in "biu" else pd.Index(classes).array
    return labels.take(np.where(known, codes, -1), allow_fill=True)
