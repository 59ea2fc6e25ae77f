"""The hardest rows, as a reader wants to see them: with what went wrong, and with their features."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import sparse

from daskboot.errors import DaskbootError
from daskboot.outcome import Outcome
from daskboot.report import tables
from daskboot.report.document import Table
from daskboot.report.words import LABELS, counted, listed, printable
from daskboot.results.rows import highest

MOST_FEATURES = 40


def hardest_rows(outcome: Outcome, model: int, n: int, with_features: bool) -> list[Table]:
    """A table for each term. Under zero-one loss both terms only restate how often a row is missed."""
    by_votes = outcome.tally.loss.output == "label"
    is_split = not (by_votes or outcome.plan.models[model].resampling.get("predicts_once"))
    found = []
    for term in ("bias_squared", "variance") if is_split else ("error",):
        rows, positions = highest(outcome, model, term, n)
        title = f"Rows with the highest {LABELS[term]}"
        notes = []
        if by_votes:
            title = "Rows missed most often"
            rows = _as_misses(rows)
            notes.append(_always_missed(outcome, model))
        elif "probability" in rows:
            rows = rows.drop(columns="mean_prediction")
        features = _features(outcome, positions) if with_features else pd.DataFrame()
        if features.shape[1] > MOST_FEATURES:
            notes.append(f"The first {MOST_FEATURES} of {features.shape[1]:,} features.")
        found.append(tables.rows(title, rows, features.iloc[:, :MOST_FEATURES], " ".join(notes)))
    return found


def confusions(outcome: Outcome, model: int) -> list[Table]:
    """None for a regression, or if no row is missed."""
    if outcome.classes is None:
        return []
    n_classes = len(outcome.classes)
    counts = np.zeros(n_classes**2, int)
    for block in outcome.blocks:
        scored = block.terms.n_oob[model] > 0
        prediction = block.terms.prediction[model][scored]
        labels = prediction if prediction.ndim == 1 else prediction.argmax(axis=1)
        counts += np.bincount(block.y[scored].astype(int) * n_classes + labels, minlength=len(counts))
    matrix = counts.reshape(n_classes, n_classes)
    return [tables.confusions(pd.DataFrame(matrix, outcome.classes))] if matrix.trace() < matrix.sum() else []


def _as_misses(rows: pd.DataFrame) -> pd.DataFrame:
    n_missed = ((rows["bias_squared"] + rows["variance"]) * rows["n_oob"]).round().astype(int)
    missed = [f"{some:,} of {every:,}" for some, every in zip(n_missed, rows["n_oob"], strict=True)]
    return rows[["y", "mean_prediction"]].assign(**{"fits that miss": missed})


def _always_missed(outcome: Outcome, model: int) -> str:
    """The rows that every fit misses all tie, so a list of ten says little of them."""
    assert outcome.classes is not None
    n_classes = len(outcome.classes)
    n_missed = np.zeros(n_classes, int)
    n_scored = np.zeros(n_classes, int)
    for block in outcome.blocks:
        n_oob = block.terms.n_oob[model]
        n_wrong = np.round((block.terms.bias_squared[model] + block.terms.variance[model]) * n_oob)
        n_scored += np.bincount(block.y[n_oob > 0], minlength=n_classes)
        n_missed += np.bincount(block.y[(n_oob > 0) & (n_wrong == n_oob)], minlength=n_classes)
    if not n_missed.any():
        return "No row is missed by every fit."
    parts = [
        f"{n_missed[code]:,} of the {counted(int(n_scored[code]), 'row')} of {printable(outcome.classes[code])}"
        for code in np.argsort(-n_missed, kind="stable")[: np.count_nonzero(n_missed)]
    ]
    return f"Every fit misses {listed(parts)}."


def _features(outcome: Outcome, positions: np.ndarray) -> pd.DataFrame:
    """A stored result has no data, and the data of a cluster's run may be out of this machine's reach."""
    if outcome.source is not None and len(positions):
        with suppress(DaskbootError, OSError):
            rows = [outcome.source.read(position, position + 1).X for position in positions.tolist()]
            if not sparse.issparse(rows[0]) and rows[0].ndim <= 2:
                table = pd.concat(map(pd.DataFrame, rows), ignore_index=True)
                return table.rename(columns=lambda name: f"x{name}" if isinstance(name, int) else str(name))
    return pd.DataFrame()
