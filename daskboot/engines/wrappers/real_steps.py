"""Holding the shortcut through a pipeline's steps against the real steps."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from daskboot.data.types import Table
from daskboot.engines.numerics.arrays import precision_of
from daskboot.engines.numerics.recoding import dense_of
from daskboot.engines.wrappers.shared_table import SharedTable
from daskboot.errors import Unsupported
from daskboot.models.classes import library
from daskboot.problem import Problem, take

_TRIAL_DRAWS = 2_000  # Fitting steps to this many rows costs little more than scikit-learn's fixed overhead.
_TRIAL_ROWS = 500  # on which the shortcut is held against the real steps
_TOLERANCE = 1e-5  # enough for steps that work in single precision


def check_shortcut(pipeline: Pipeline, problem: Problem, shared: SharedTable) -> type[np.floating]:
    """Raise `Unsupported` unless the shortcut equals the steps. Gives the floats that the steps hand to the model."""
    n_rows = len(problem.y)
    rng = np.random.default_rng(0)
    # The first row is never drawn, so there is one to compare on.
    counts = np.bincount(rng.integers(1, n_rows, size=min(n_rows, _TRIAL_DRAWS)), minlength=n_rows).astype(np.int32)
    undrawn = np.sort(rng.permutation(np.flatnonzero(counts == 0))[:_TRIAL_ROWS])
    recoding, irregular = shared.recoding(counts[None])
    if irregular[0]:  # With every row drawn, no level is lacking.
        counts += 1
        recoding, irregular = shared.recoding(counts[None])
    if irregular[0]:
        raise Unsupported("What the pipeline's steps learn from this table does not follow from the counts.")
    real = _transformed(pipeline, problem, np.repeat(np.arange(n_rows), counts), undrawn)
    ours = recoding.apply(dense_of(shared.table[undrawn]), 0)
    theirs = replace(problem, X=_dense(real)).matrix
    is_equal = ours.shape == theirs.shape and np.allclose(ours, theirs, _TOLERANCE, _TOLERANCE, equal_nan=True)
    # A sparse matrix can mean something else to a model. The few levels of a small resample may make it dense.
    if not is_equal or (sparse.issparse(real) and not sparse.issparse(shared.table)):
        raise Unsupported("The pipeline's steps and their shortcut differ on a trial fit.")
    return precision_of(real)


def _transformed(pipeline: Pipeline, problem: Problem, drawn: np.ndarray, undrawn: np.ndarray) -> Table:
    """No step that has a shortcut draws anything."""
    *named_steps, (final_name, _) = pipeline.steps
    steps = clone(Pipeline([*named_steps, (final_name, "passthrough")]))
    try:
        return steps.fit(take(problem.X, drawn), problem.y[drawn]).transform(take(problem.X, undrawn))
    except Exception as error:
        raise Unsupported(f"The pipeline failed a trial fit: {error}") from error


def _dense(table: Table) -> Table:
    if library(table) == "polars":  # as steps give it after `set_output`
        return np.asarray(table)
    return dense_of(table) if sparse.issparse(table) else table
