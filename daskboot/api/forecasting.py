"""Reading a `Forecast`'s columns, and measuring its baseline."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from daskboot.api.fit_params import read_column
from daskboot.data.dataset import Source
from daskboot.data.types import Map
from daskboot.errors import InputError
from daskboot.job import Job
from daskboot.rows import Block, Census, Layout, Rows
from daskboot.stats.losses import LogLoss
from daskboot.stats.resampling import Forecast, RollingOrigins, Timeline


def rolling_origins(forecast: Forecast, source: Source, run: Map) -> RollingOrigins:
    periods = _periods(read_column(source, forecast.time, run), forecast.time)  # type: ignore[arg-type]
    order = np.lexsort([_series(forecast, source, run), periods]).astype(np.uint32)
    forecast.origins(int(periods.max()) + 1)  # It raises if the periods are too few.
    return RollingOrigins(forecast, Timeline(periods, order))


def with_naive_baseline(job: Job, scheme: RollingOrigins, run: Map) -> Job:
    """The job is left with the best constant where a naive forecast of 0 would cost infinity."""
    loss = job.loss
    if isinstance(loss, LogLoss):
        return job
    windows = [range(*ends) for ends in job.source.blocks(run)]
    parts = run(partial(_targets, job.source.without_features(), job.layout), windows)
    y, weights = map(np.concatenate, zip(*parts, strict=True))
    values = y if y.ndim == 2 else np.eye(loss.size)[y]
    periods = scheme.timeline.periods
    scored = np.flatnonzero(periods >= scheme.origins.start)
    naive = _naive(scheme, _series(scheme.forecast, job.source, run), values, scored)
    with np.errstate(all="ignore"):
        losses = loss.of_each(y[scored], naive.argmax(axis=1)[:, None] if loss.output == "label" else naive)
    if not np.isfinite(losses).all():
        return job
    origins = scheme.origin_of(range(len(y)))[scored]
    totals = np.bincount(origins, weights[scored])
    errors = np.bincount(origins, weights[scored] * losses) / np.where(totals > 0, totals, 1)
    notes = (*job.plan.notes, *_on_series(scheme))
    return replace(job, plan=replace(job.plan, naive_errors=tuple(errors.tolist()), notes=notes))


def _on_series(scheme: RollingOrigins) -> list[str]:
    """The mean of a whole panel is far easier to beat than each series' own last value."""
    n_periods = len(scheme.timeline.starts) - 1
    rows_per_period = round(len(scheme.timeline.periods) / n_periods)
    if scheme.forecast.series is not None or rows_per_period == 1:
        return []
    return [
        f"a period has about {rows_per_period:,} rows, and the naive forecast is their mean. "
        "If they are separate series, name those as series= (--series)"
    ]


def _naive(scheme: RollingOrigins, series: np.ndarray, values: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """A series that lacks the period gives its last value before that, and one that has none the period's mean."""
    periods = scheme.timeline.periods
    season = scheme.forecast.season
    steps_ahead = (periods[scored] - scheme.origins.start) % scheme.origins.step + 1
    looked_up = periods[scored] - season * -(-steps_ahead // season)
    n_periods = len(scheme.timeline.starts)
    cells = pd.DataFrame(values).groupby(series.astype(np.int64) * n_periods + periods).mean()
    keys = cells.index.to_numpy()
    wanted = series[scored].astype(np.int64) * n_periods + looked_up
    found = keys.searchsorted(wanted, "right") - 1
    is_own = (found >= 0) & (keys[found] // n_periods == series[scored])
    of_periods = pd.DataFrame(values).groupby(periods).mean().to_numpy()
    return np.where(is_own[:, None], cells.to_numpy()[found], of_periods[looked_up])


def _targets(source: Source, layout: Layout, window: range) -> tuple[np.ndarray, np.ndarray]:
    rows = Rows.read(source, layout, Block(window, Census()))
    return rows.y, np.ones(len(window)) if rows.problem.weights is None else rows.problem.weights


def _series(forecast: Forecast, source: Source, run: Map) -> np.ndarray:
    """Each row's series, as a code that does not depend on the order of the table."""
    codes = np.zeros(source.survey(labels=False, run=run).n_rows, np.int64)
    for name in forecast.columns[1:]:
        own, levels = pd.factorize(read_column(source, name, run), sort=True, use_na_sentinel=False)
        codes = pd.factorize(codes * len(levels) + own, sort=True)[0]
    return codes


def _periods(times: pd.Series, name: object) -> np.ndarray:
    if n_missing := int(times.isna().sum()):
        raise InputError(f"Column {name!r} has {n_missing:,} missing values, and a forecast needs every row's time.")
    is_ordered = isinstance(times.dtype, pd.CategoricalDtype) and times.cat.ordered
    if isinstance(times.dtype, pd.CategoricalDtype) and not is_ordered:
        times = times.astype(times.cat.categories.dtype)
    codes, distinct = pd.factorize(times, sort=True)
    texts = [] if is_ordered else [each for each in distinct if isinstance(each, str)]
    layouts = {re.sub(r"\d", "0", text) for text in texts}
    if len(layouts) > 1 or not all(layout.startswith("0000") for layout in layouts):
        raise InputError(
            f"Column {name!r} is text, such as {texts[0]!r:.40}, that need not sort in the order of time. Make it "
            "dates, numbers or ordered categories, or write it as 2024-01-31."
        )
    return codes.astype(np.int32)
