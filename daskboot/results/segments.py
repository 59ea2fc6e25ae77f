"""Cutting the rows into segments, for `by`."""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from daskboot.errors import InputError
from daskboot.outcome import Outcome, RowBlock
from daskboot.results.gaps import VARIANCE, widenings
from daskboot.results.segment_terms import block_sums, segment_table
from daskboot.results.units import Units
from daskboot.stats.uncertainty import estimates

MOST_VALUES = 20  # of floats or times that are each a segment
DECILES = 10
MOST_BINS = 10_000
_EDGE_SAMPLE = 1_000_000  # Bin edges need not be exact quantiles. The terms use every row.
_DIGITS = range(3, 17)  # in a range's label: from a few, to all that a float has

Segments = Hashable | ArrayLike  # a column's name, or a value for each row
Values = Callable[[RowBlock], pd.Series]


class _NotNumbers(InputError):
    """Bins were asked of values that have no order to cut."""


def require_bins(bins: object) -> None:
    if not (bins is None or (isinstance(bins, Integral) and 2 <= int(bins) <= MOST_BINS)):
        raise InputError(f"bins must be a whole number from 2 to {MOST_BINS:,}, not {bins!r:.40}.")


def edge_step(outcome: Outcome) -> int:
    """The step between the rows from which the edges of ranges are found."""
    return 1 + outcome.plan.data.n_rows // _EDGE_SAMPLE


def bins_if_numeric(table_of: Callable[[int | None], pd.DataFrame], bins: int | None) -> pd.DataFrame:
    """For one `bins` that is given with several columns, of which some may be texts."""
    try:
        return table_of(bins)
    except _NotNumbers:
        return table_of(None)


def by_segment(outcome: Outcome, models: Sequence[int], segments: Segments, bins: int | None) -> list[pd.DataFrame]:
    """A table for each model. Rows that no fit has scored, such as a forecast's history, make no segment."""
    require_bins(bins)
    values, name = _values(outcome, segments)
    edges = _edges(outcome, models, values, bins)
    parts: list[list[pd.DataFrame]] = [[] for _ in models]
    units = Units(outcome)
    for block in outcome.blocks:
        keys = values(block).reset_index(drop=True)
        if edges is not None:
            keys = pd.cut(keys, edges, include_lowest=True, labels=_labels(edges))
        for model, part in zip(models, parts, strict=True):
            part.append(block_sums(block, model, keys, units.of(block)))
    plain, _ = estimates(outcome.totals, outcome.tally.loss, outcome.n_resamples)
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.nan_to_num(plain.standard_error[models, VARIANCE] / plain.value[models, VARIANCE])
    tables = [
        segment_table(outcome, pd.concat(part), widening, share)
        for part, widening, share in zip(parts, widenings(outcome, models), shares, strict=True)
    ]
    return [table[table["n_rows"] > 0].rename_axis(name) for table in tables]


def _values(outcome: Outcome, segments: Segments) -> tuple[Values, Hashable]:
    """A way to get each block's segment values, and their name."""
    if pd.api.types.is_list_like(segments):
        return _given(outcome, segments)
    if segments is None or not (isinstance(segments, Hashable) and pd.api.types.is_scalar(segments)):
        raise InputError(f"Segments are a column's name or a value for each row, not {type(segments).__name__}.")
    targets = outcome.plan.data.targets
    if str(segments) in targets:
        classes = outcome.classes
        output = targets.index(str(segments))
        return lambda block: pd.Series(block.y[:, output] if classes is None else classes[block.y]), segments
    if (source := outcome.source) is None:
        raise InputError(f"A stored result does not hold the column {segments!r}. Give its values as an array.")
    return lambda block: source.column(segments, block.start, block.start + len(block.y)), segments


def _given(outcome: Outcome, segments: Segments) -> tuple[Values, Hashable]:
    data = outcome.plan.data
    is_flat = len(getattr(segments, "shape", [0])) == 1 and not isinstance(segments, set | frozenset | dict)
    series = pd.Series(segments) if is_flat else None
    if series is None or (series.dtype == object and not all(map(pd.api.types.is_hashable, series))):
        raise InputError(
            "Segments need one plain value for each row. Give one column at a time, or join several into one."
        )
    if len(series) != (n_rows := data.n_rows_to_score):
        raise InputError(f"Segments need a value for each of the {n_rows:,} rows, and {len(series):,} were given.")
    if isinstance(segments, pd.Series) and len(outcome.blocks) == 1:
        series = _aligned(series, outcome.blocks[0].index)
    first = data.first_row_to_score
    return lambda block: series.iloc[block.start - first :].iloc[: len(block.y)], series.name


def _aligned(series: pd.Series, index: pd.Index) -> pd.Series:
    """The same labels in another order are matched by label, as pandas would."""
    same_labels = series.index.is_unique and not series.index.equals(index) and index.isin(series.index).all()
    return series.loc[index] if same_labels else series


def _edges(outcome: Outcome, models: Sequence[int], values: Values, bins: int | None) -> pd.Index | None:
    """Where to cut the values, or None if each is a segment."""
    kind = values(outcome.blocks[0]).dtype.kind
    if bins is not None and kind not in "iufMm":
        raise _NotNumbers("Only numbers and times can be cut into bins.")
    if bins is None and kind not in "fMm":
        return None
    step = edge_step(outcome)
    samples = []
    ends = []
    for block in outcome.blocks:
        is_scored = block.terms.n_oob[list(models)].any(axis=0)
        if len(known := values(block)[is_scored].dropna()):
            samples.append(known.iloc[::step].copy())
            ends += [known.min(), known.max()]
    if not samples:
        return None
    sample = pd.concat(samples)
    if sample.nunique() <= (bins or MOST_VALUES):
        return None
    inner = sample.quantile(np.linspace(0, 1, (bins or DECILES) + 1)[1:-1], interpolation="lower")
    return pd.Index([min(ends), *inner, max(ends)]).unique()


def _labels(edges: pd.Index) -> list[str]:
    """Ranges such as "0.31 to 0.35", with just enough digits to tell all edges apart."""
    texts = list(edges.astype(str))
    for digits in _DIGITS if edges.dtype.kind in "iuf" else ():
        short = [np.format_float_positional(float(edge), digits, fractional=False, trim="-") for edge in edges]
        if len(set(short)) == len(short):
            texts = short
            break
    return [f"{low} to {high}" for low, high in pairwise(texts)]
