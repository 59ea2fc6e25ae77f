"""Each out-of-bag prediction, the range of a row's predictions, and how often a decision flips."""

from collections.abc import Iterator
from numbers import Real

import numpy as np
import pandas as pd

from daskboot.checkpoint.predictions import POSITION, PredictionFolder, prediction_columns
from daskboot.data.dataset import stack
from daskboot.errors import InputError
from daskboot.outcome import Outcome, RowBlock

RANGE = (0.025, 0.975)
IN_DOUBT = 0.05  # A row's decision is in doubt if more than this share of its predictions reverse it.
MOST_AT_ONCE = 20_000_000  # predictions to sort in one go: some hundreds of megabytes


def prediction_table(outcome: Outcome, model: int) -> pd.DataFrame:
    replicates = _replicates(outcome, model)
    if outcome.plan.predictions_folder is not None:
        import dask.dataframe as dd

        folder = PredictionFolder(outcome.plan)
        return dd.from_map(
            lambda number: folder.read(model, number).drop(columns=[POSITION, "model"], errors="ignore"), replicates
        )
    rows, values = zip(*(outcome.tally.predictions[model, number] for number in replicates), strict=True)
    first, *others = (block.index for block in outcome.blocks)
    columns = {
        "resample": np.repeat(replicates, list(map(len, rows))),
        "row": first.append(others).to_flat_index()[np.concatenate(rows)],
        **prediction_columns(outcome.plan, outcome.classes, np.concatenate(values)),
    }
    return pd.DataFrame(columns, copy=False)


def numbers(outcome: Outcome, model: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each replicate: the positions of its rows in `per_row`, and its prediction for each."""
    for replicate in _replicates(outcome, model):
        if outcome.plan.predictions_folder is None:
            rows, values = outcome.tally.predictions[model, replicate]
            yield rows, values[:, -1]
        else:
            table = PredictionFolder(outcome.plan).read(model, replicate)
            yield table[POSITION].to_numpy(), table["prediction"].to_numpy()


def numbers_of(outcome: Outcome, model: int, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All replicates' positions and predictions, for the rows at the `wanted` positions."""
    masked = ((rows, values, np.isin(rows, wanted)) for rows, values in numbers(outcome, model))
    parts = [(rows[mask], values[mask]) for rows, values, mask in masked]
    return np.concatenate([rows for rows, _ in parts]), np.concatenate([values for _, values in parts])


def ranges(outcome: Outcome, model: int, block: RowBlock) -> np.ndarray:
    """(2, rows) the quantiles between which 95% of the predictions lie, for each of a block's rows."""
    n_oob = block.terms.n_oob[model]
    first = block.start - outcome.plan.data.first_row_to_score
    bounds = np.full((len(RANGE), len(n_oob)), np.nan)
    rows_at_once = max(1, MOST_AT_ONCE // max(1, int(n_oob.max())))
    for start in range(0, len(n_oob), rows_at_once):
        counts = n_oob[start : start + rows_at_once]
        ordered = _ordered(outcome, model, first + start, counts)
        places = np.outer(RANGE, np.maximum(counts - 1, 0))
        each_row = np.arange(len(counts))
        below = ordered[each_row, np.floor(places).astype(int)]
        above = ordered[each_row, np.ceil(places).astype(int)]
        bounds[:, start : start + rows_at_once] = below + places % 1 * (above - below)
    return bounds


def _ordered(outcome: Outcome, model: int, start: int, counts: np.ndarray) -> np.ndarray:
    """A line for each row from `start` on: its predictions in rising order, then NaN. `counts` are their numbers."""
    lines = np.full((len(counts), max(1, int(counts.max()))), np.nan)
    n_filled = np.zeros(len(counts), np.intp)
    for rows, values in numbers(outcome, model):
        wanted = slice(*np.searchsorted(rows, [start, start + len(counts)]))  # A replicate's rows are in order.
        at = rows[wanted].astype(np.intp) - start
        lines[at, n_filled[at]] = values[wanted]
        n_filled[at] += 1
    lines.sort(axis=1)
    return lines


def flips(outcome: Outcome, model: int, threshold: float) -> dict[str, float]:
    """The share of a row's predictions that lie on the other side of a threshold from their average, over the rows."""
    if not outcome.predicts_one_number:
        raise InputError("A threshold needs one number for each row: one target, or two classes under loss='brier'.")
    if not outcome.plan.keeps_predictions:
        raise InputError("This needs every prediction. Run again with return_predictions=True.")
    is_probability = outcome.classes is not None
    if not (isinstance(threshold, Real) and np.isfinite(threshold)) or (is_probability and not 0 < threshold < 1):
        raise InputError(f"threshold must be {'between 0 and 1' if is_probability else 'a number'}, not {threshold!r}.")
    of_blocks = [
        (block.terms.n_oob[model].astype(np.int32), block.terms.prediction[model][:, -1] >= threshold, block.weights)
        for block in outcome.blocks
    ]
    n_oob, is_above, weights = map(stack, zip(*of_blocks, strict=True))
    n_flipped = np.zeros(len(n_oob))
    for rows, values in numbers(outcome, model):
        n_flipped[rows] += (values >= threshold) != is_above[rows]
    weights = (n_oob > 0) * (1.0 if weights is None else weights)
    shares = n_flipped / np.maximum(n_oob, 1)
    return {
        "threshold": float(threshold),
        "share": float(np.average(shares, weights=weights)),
        "share_of_rows_in_doubt": float(np.average(shares > IN_DOUBT, weights=weights)),
    }


def _replicates(outcome: Outcome, model: int) -> list[int]:
    """The replicates that predicted any row."""
    records = outcome.tally.records_of(model)
    return records["replicate"][records["n_oob"] > 0].tolist()
