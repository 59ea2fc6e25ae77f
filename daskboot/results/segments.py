"""The terms for each segment of the rows."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from daskboot.errors import InputError
from daskboot.outcome import Outcome, RowBlock

MOST_VALUES, DECILES = 20, 10
_EDGE_SAMPLE = 1_000_000  # Bin edges need not be exact quantiles. The terms use every row.

Values = Callable[[RowBlock], pd.Series]


class _NotNumbers(InputError):
    """Bins were asked of values that have no order to cut."""


def bins_if_numeric(table_of: Callable[[int | None], pd.DataFrame], bins: int | None) -> pd.DataFrame:
    """For one `bins` that is given with several columns, of which some may be texts."""
    try:
        return table_of(bins)
    except _NotNumbers:
        return table_of(None)


def by_segment(outcome: Outcome, models: Sequence[int], segments: Any, bins: int | None) -> list[pd.DataFrame]:
    values, name = _values(outcome, segments)
    edges = _edges(outcome, values, bins)
    parts: list[list[pd.DataFrame]] = [[] for _ in models]
    for block in outcome.blocks:
        keys = values(block).reset_index(drop=True)
        keys = keys if edges is None else pd.cut(keys, edges, include_lowest=True, labels=_labels(edges))
        for model, part in zip(models, parts, strict=True):
            part.append(_summands(block, model).groupby(keys, dropna=False, observed=True).sum())
    totals = (pd.concat(part).groupby(level=0, dropna=False, observed=True).sum() for part in parts)
    return [_terms(sums).rename_axis(name) for sums in totals]


def _values(outcome: Outcome, segments: Any) -> tuple[Values, Any]:
    """A way to get each block's segment values, and their name."""
    data, source, classes = outcome.plan.data, outcome.source, outcome.classes
    if np.ndim(segments):
        series, first = pd.Series(segments), data.n_rows if data.n_test_rows else 0
        if len(series) != (n_rows := data.n_test_rows or data.n_rows):
            raise InputError(f"Segments need a value for each of the {n_rows:,} rows, and {len(series):,} were given.")
        if isinstance(segments, pd.Series) and len(outcome.blocks) == 1:
            series = _aligned(series, outcome.blocks[0].index)
        return lambda block: series.iloc[block.start - first :].iloc[: len(block.y)], series.name
    if (str(segments),) == data.targets or segments in data.targets:
        output = data.targets.index(str(segments))
        return lambda block: pd.Series(block.y[:, output] if classes is None else classes[block.y]), segments
    if source is None:
        raise InputError(f"A stored result does not hold the column {segments!r}. Give its values as an array.")
    return lambda block: source.column(segments, block.start, block.start + len(block.y)), segments


def _aligned(series: pd.Series, index: pd.Index) -> pd.Series:
    """The same labels in another order are matched by label, as pandas would."""
    same_labels = series.index.is_unique and not series.index.equals(index) and index.isin(series.index).all()
    return series.loc[index] if same_labels else series


def _edges(outcome: Outcome, values: Values, bins: int | None) -> pd.Index | None:
    kind = values(outcome.blocks[0]).dtype.kind
    if bins is not None and (kind not in "iufMm" or bins < 2):
        refusal = InputError if bins < 2 else _NotNumbers
        raise refusal("Only numbers and times can be cut into bins, and into no fewer than 2.")
    if bins is None and kind not in "fMm":
        return None
    step = 1 + outcome.plan.data.n_rows // _EDGE_SAMPLE
    samples, ends = [], []
    for block in outcome.blocks:
        if len(known := values(block).dropna()):
            samples.append(known.iloc[::step].copy())
            ends += [known.min(), known.max()]
    if not samples or (sample := pd.concat(samples)).nunique() <= (bins or MOST_VALUES):
        return None
    inner = sample.quantile(np.linspace(0, 1, (bins or DECILES) + 1)[1:-1], interpolation="lower")
    return pd.Index([min(ends), *inner, max(ends)]).unique()


def _labels(edges: pd.Index) -> list[str]:
    """Ranges such as "0.31 to 0.35", with just enough digits to tell all edges apart."""
    texts = list(edges.astype(str))
    for digits in range(3, 17) if edges.dtype.kind in "iuf" else ():
        short = [np.format_float_positional(float(edge), digits, fractional=False, trim="-") for edge in edges]
        if len(set(short)) == len(short):
            texts = short
            break
    return [f"{low} to {high}" for low, high in pairwise(texts)]


def _summands(block: RowBlock, model: int) -> pd.DataFrame:
    scored, bias, variance = (
        block.terms.n_oob[model] > 0,
        block.terms.bias_squared[model],
        block.terms.variance[model],
    )
    w, error = scored * (1.0 if block.weights is None else block.weights), bias + variance
    sums = {"n": scored, "w": w, "bias": w * bias, "variance": w * variance}
    return pd.DataFrame({**sums, "ww": w * w, "wwe": w * w * error, "wwee": (w * error) ** 2})


def _terms(sums: pd.DataFrame) -> pd.DataFrame:
    bias, variance = sums["bias"] / sums["w"], sums["variance"] / sums["w"]
    error, n = bias + variance, sums["n"]
    spread = (sums["wwee"] - 2 * error * sums["wwe"] + error**2 * sums["ww"]).clip(lower=0)
    standard_error = np.sqrt(spread * n / (n - 1).where(n > 1)) / sums["w"]
    columns = {"bias_squared": bias, "variance": variance, "error": error, "standard_error": standard_error}
    return pd.DataFrame({"n_rows": n, **columns})
