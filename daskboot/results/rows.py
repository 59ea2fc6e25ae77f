"""Tables of rows. They are made a block at a time, so they work on data larger than memory."""

from typing import Any

import numpy as np
import pandas as pd

from daskboot.errors import InputError, suggest
from daskboot.outcome import Outcome
from daskboot.results.names import TERMS


def row_table(outcome: Outcome, model: int, block: int) -> pd.DataFrame:
    rows, classes = outcome.blocks[block], outcome.classes
    scored, prediction = rows.terms.n_oob[model] > 0, rows.terms.prediction[model]
    observed: dict[str, Any]
    predicted: dict[str, Any]
    if classes is None:
        targets = outcome.about["data"]["targets"]
        suffixes = [f"_{name}" for name in targets] if len(targets) > 1 else [""]
        observed = {f"y{suffix}": values for suffix, values in zip(suffixes, rows.y.T, strict=True)}
        means = np.where(scored, prediction.T, np.nan)
        predicted = {
            f"mean_prediction{suffix}": values for suffix, values in zip(suffixes, means, strict=True)
        }
    else:
        labels = (
            pd.array(classes) if classes.dtype.kind in "biu" else pd.Index(classes).array
        )  # These hold gaps.
        observed = {"y": classes[rows.y]}
        predicted = {"mean_prediction": labels.take(np.where(scored, prediction, -1), allow_fill=True)}
    terms = {term: np.where(scored, getattr(rows.terms, term)[model], np.nan) for term in TERMS[:2]}
    return pd.DataFrame(
        {**observed, "n_oob": rows.terms.n_oob[model], **predicted, **terms}, index=rows.index
    )


def highest(outcome: Outcome, model: int, term: str, n: int) -> pd.DataFrame:
    if term not in TERMS:
        raise InputError(f"There is no term {term!r}. {suggest(term, TERMS)}")

    def top(table: pd.DataFrame) -> pd.DataFrame:
        values = table["bias_squared"] + table["variance"] if term == "error" else table[term]
        return table.iloc[values.reset_index(drop=True).dropna().nlargest(n).index]

    return top(pd.concat([top(row_table(outcome, model, block)) for block in range(len(outcome.blocks))]))
