"""Drawing the copies of a row together. Scored on copies of its training rows, a model looks better than it is."""

from dataclasses import replace

import numpy as np
import pandas as pd

from daskboot.data.dataset import Source
from daskboot.data.types import Map
from daskboot.errors import InputError
from daskboot.job import Job
from daskboot.preparation.equal_rows import EqualRows
from daskboot.preparation.identifiers import identifiers, text_identifiers
from daskboot.stats.resampling import Bootstrap, Resampling

# Every task draws for all groups, which slows a large job. A few copies are not worth the time: they move the
# error by less than their share.
_LARGE_ROWS = 1_000_000
_SLIGHT_SHARE = 0.01
_MOST_ROWS = 10_000_000  # as many groups as a run on data larger than memory can have

_COPIES = "are copies of other rows, in features and target, beyond what chance explains"


def with_copies_together(job: Job, table: Source, run: Map) -> Job:
    """The job with a note on any copies. Unless the user has said how rows are drawn, they become its groups.

    `table` is the job's source without any separate test table.
    """
    rows = EqualRows(job.source, identifiers(table, run), is_label=job.loss.output != "value", run=run)
    if not rows.may_repeat():
        return job
    rows = replace(rows, ignored=list({*rows.ignored, *text_identifiers(table, run)}))
    draws_rows = isinstance(job.resamplings[0], Bootstrap) and not job.plan.data.grouped
    if rows.n_rows > _LARGE_ROWS and (rows.n_rows > _MOST_ROWS or rows.share_repeated() < _SLIGHT_SHARE):
        return _left_apart(job, rows.share_repeated(), draws_rows) if rows.beyond_chance() else job
    n_train = job.plan.data.n_rows
    if (copies := rows.copies(n_train)) is None:
        return job
    job = _with_note_on_test_rows(job, copies)
    copies = copies[:n_train]
    if not (n_copies := n_train - _n_distinct(copies)):
        return job
    found = f"{n_copies:,} of {n_train:,} rows {_COPIES}"
    if draws_rows:
        return _noted(_grouped(job, copies), f"{found}. Each row is drawn together with its copies")
    if not job.plan.data.grouped:
        return _noted(job, f"{found}. Wherever the given resampling parts them, the error is too low")
    if _n_distinct(copies.astype(np.uint64) + rows.groups()[:n_train]) > _n_distinct(copies):
        return _noted(job, f"{found}. Some lie in different groups, which are drawn apart, so the error is too low")
    return job


def _grouped(job: Job, copies: np.ndarray) -> Job:
    if (strata := job.resamplings[0].own_strata) is not None:  # A group must lie within one stratum.
        copies = copies * strata.count + strata.codes
    data = job.plan.data
    of_rows = {id(scheme): _sized_by_share(scheme, data.n_rows) for scheme in job.resamplings}
    schemes = [of_rows[id(scheme)] for scheme in job.resamplings]  # Models that shared their draws still do.
    models = tuple(replace(each, resampling=own.describe()) for each, own in zip(job.plan.models, schemes, strict=True))
    plan = replace(job.plan, data=replace(data, grouped=True), models=models)
    return replace(job, plan=plan, resamplings=schemes, copies=pd.factorize(copies)[0].astype(np.int32))


def _sized_by_share(scheme: Resampling, n_rows: int) -> Resampling:
    """A size that the user gave as a number of rows must not become a number of groups."""
    assert isinstance(scheme, Bootstrap)
    return replace(scheme, max_samples=scheme.max_samples / n_rows) if isinstance(scheme.max_samples, int) else scheme


def _left_apart(job: Job, share: float, draws_rows: bool) -> Job:
    """For a table that is too large to group, or has too few copies for that to matter."""
    found = f"about {100 * min(share, 0.5):.2g}% of the rows {_COPIES}"
    if share >= _SLIGHT_SHARE and draws_rows:
        raise InputError(
            f"The error would be too low: {found}. They can be drawn together in up to {_MOST_ROWS:,} rows. "
            "Remove them, or give as `groups` a column that copies share."
        )
    return _noted(job, f"{found}. Drawn apart, they can make the error too low by about that share")


def _with_note_on_test_rows(job: Job, copies: np.ndarray) -> Job:
    data = job.plan.data
    if not (n_seen := np.count_nonzero(np.isin(copies[data.n_rows :], copies[: data.n_rows]))):
        return job
    return _noted(
        job, f"{n_seen:,} of {data.n_test_rows:,} test rows are copies of training rows, so the error is too low"
    )


def _n_distinct(values: np.ndarray) -> int:
    return len(pd.unique(values))


def _noted(job: Job, note: str) -> Job:
    return replace(job, plan=replace(job.plan, notes=(*job.plan.notes, note)))
