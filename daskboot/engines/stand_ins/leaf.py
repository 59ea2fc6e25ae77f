"""From the table that a wrapper hands to a leaf, to an engine's fit of that leaf."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import is_classifier

from daskboot.data.types import Table
from daskboot.engines.assembly import build
from daskboot.engines.base import Engine, OneByOne, at_most
from daskboot.engines.numerics.arrays import densified, require_narrow, row_hashes
from daskboot.engines.registry import entry_for
from daskboot.engines.stand_ins.estimator import LeafFit
from daskboot.engines.trial import hold_trial
from daskboot.errors import Unsupported
from daskboot.models.adapters import adapter_for
from daskboot.models.classes import library_class
from daskboot.models.confine import discarding_warnings
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import copy_with
from daskboot.models.origins import Origins
from daskboot.models.stopping import stops_early, waits_for_eval_set
from daskboot.problem import Problem, take
from daskboot.stats.batch import Batch

_VETTING_ROWS = 60  # A real fit on so few takes only the library's fixed overhead.
_KEPT_BYTES = 2**24  # of tables. An engine keeps a few times as much again.
_LENGTHS = ("n_estimators", "max_iter")  # One round or tree shows as well as many whether the parameters are valid.


class FailedTrial(Exception):
    """Unlike `Unsupported`, this rules out the stand-ins for the whole run. Its cause says why."""


@dataclass(frozen=True)
class _Table:
    cells: np.ndarray  # the bits of the features, the target and any groups
    whole: Problem
    distinct: Problem
    first: np.ndarray  # where each distinct row first occurs
    order: np.ndarray

    @classmethod
    def of(cls, rows: Problem, cells: np.ndarray) -> Self:
        _, first, order = np.unique(row_hashes(cells), return_index=True, return_inverse=True)
        if not np.array_equal(cells[first[order]], cells):
            first = order = np.arange(len(cells))
        whole = replace(rows, X=_in_one_block(rows))
        return cls(cells, whole, whole.take(first), first, order)

    def is_that_of(self, rows: Problem, cells: np.ndarray) -> bool:
        own = self.whole
        is_alike = np.array_equal(own.y, rows.y) and np.array_equal(own.classes, rows.classes)  # type: ignore[arg-type]
        return (
            is_alike
            and type(own.X) is type(rows.X)
            and _form(own.X) == _form(rows.X)
            and np.array_equal(self.cells, cells)
        )


@dataclass(frozen=True)
class LeafFitter:
    """Fits the leaves of one wrapper on one resample."""

    origins: Origins | None
    seed: int  # the replicate's
    vetted: set[str]  # the settings that a real fit has shown to be valid, in any replicate
    on_trial: bool  # whether each new setting's engine is held against the real leaf
    tables: list[_Table] = field(default_factory=list)  # the last few that the leaves were given

    def __call__(self, prepared: Estimator, X: Table, y: Any, sample_weight: Any) -> LeafFit:
        leaf = _of_library_class(prepared)
        engine_class = entry_for(leaf).engine()
        rows = self._problem(leaf, _as_table(engine_class, X), X, y, sample_weight)
        distinct, order = self._without_copies(rows)
        setting = _setting(leaf, X)
        is_new = setting not in self.vetted
        if is_new:
            _vet(prepared, X, np.asarray(y))
        engine = engine_class([leaf], distinct)
        if is_new and self.on_trial:
            try:
                hold_trial(engine, build)
            except Unsupported as refusal:
                raise FailedTrial from refusal
        self.vetted.add(setting)
        assert isinstance(engine, OneByOne)
        counts = np.bincount(order).astype(np.int32)
        one = Batch.of(np.zeros(1, np.int64), np.array([self.seed], np.int64), counts[None], [order])
        if (fit := engine.fit_one(one)) is None:
            raise Unsupported(f"The fast engine declines the rows that {type(leaf).__name__} gets.")
        return LeafFit(fit, rows.classes, None if rows.y.ndim == 1 else rows.y.shape[1], engine_class.zeros_are_values)

    def _without_copies(self, rows: Problem) -> tuple[Problem, np.ndarray]:
        """The distinct rows, and which of those each row is. A table that is not all numbers keeps its copies.

        A search gives each candidate the same folds, and bagging each member the same table. Those are sorted once.
        """
        try:
            cells = np.column_stack([rows.matrix, rows.y, *(() if rows.groups is None else [rows.groups])]).view(
                np.uint32
            )
        except Unsupported:
            return rows, np.arange(len(rows.y))
        table = next((table for table in self.tables if table.is_that_of(rows, cells)), None)
        if table is None:
            self.tables.append(table := _Table.of(rows, cells))
            while sum(each.cells.nbytes for each in self.tables) > _KEPT_BYTES:
                del self.tables[0]
        weights = rows.weights
        if weights is None or np.array_equal(weights[table.first][table.order], weights):
            return table.distinct.weighted(None if weights is None else weights[table.first]), table.order
        return table.whole.weighted(weights), np.arange(len(weights))

    def _problem(self, leaf: Estimator, table: Table, X: Table, y: Any, sample_weight: Any) -> Problem:
        """Raises `Unsupported` for targets and weights that the leaf may refuse, or may take in a way of its own."""
        y = np.asarray(y)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        if weights is not None and not (weights.shape == y.shape[:1] and ((weights >= 0) & (weights < np.inf)).all()):
            raise Unsupported(f"{type(leaf).__name__} gets negative or infinite weights.")
        has_one_column = y.ndim == 2 and y.shape[1] == 1
        if y.shape[:1] != table.shape[:1] or has_one_column or (is_classifier(leaf) and y.ndim > 1):
            raise Unsupported(f"{type(leaf).__name__} gets a target of shape {y.shape}.")
        groups = None
        stops = stops_early(leaf, len(y)) if hasattr(leaf, "validation_fraction") else waits_for_eval_set(leaf, {})
        if self.origins is not None and stops:
            groups = self.origins.units(X, self.origins.find(y))
        if is_classifier(leaf):
            classes, codes = np.unique(y, return_inverse=True)
            return Problem(table, codes.astype(np.int32), "label", classes, weights, groups)
        if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
            raise Unsupported(f"{type(leaf).__name__} gets a target that is not all finite numbers.")
        return Problem(table, y.astype(float), weights=weights, groups=groups)


def _of_library_class(prepared: Estimator) -> Estimator:
    """An adapter may have given the leaf a subclass, and an engine serves exact classes."""
    own = library_class(prepared)
    adapter = adapter_for(prepared)
    return prepared if own is type(prepared) else adapter.construct(own, adapter.parameters(prepared))


def _as_table(engine_class: type[Engine], X: Table) -> Table:
    if sparse.issparse(X):
        require_narrow(X)
        return densified(X, engine_class.zeros_are_values)
    if not isinstance(X, np.ndarray | pd.DataFrame) or X.ndim != 2:
        raise Unsupported("The features are not a table of numbers.")
    return X


def _form(X: Table) -> Any:
    """What a leaf may see of a table of numbers, beside the numbers."""
    return tuple(X.columns) if isinstance(X, pd.DataFrame) else X.dtype


def _in_one_block(rows: Problem) -> Table:
    """The matrix, under any names that the columns have. pandas is slow on columns of mixed types."""
    return pd.DataFrame(rows.matrix, columns=rows.X.columns, copy=False) if hasattr(rows.X, "columns") else rows.X


def _setting(leaf: Estimator, X: Table) -> str:
    """All that a library's verdict on the parameters can depend on. Bagging gives each copy another seed."""
    settings = adapter_for(leaf).parameters(leaf)
    seed = type(settings.pop("random_state", None))
    return repr((type(leaf), type(X), seed, settings))


def _vet(prepared: Estimator, X: Table, y: np.ndarray) -> None:
    """Have the library judge the parameters, so that no kernel runs with any that it rejects.

    A few rows are enough for most settings. Only a failure on all rows counts, so no verdict depends on which rows came
    first.
    """
    shortened = {name: 1 for name in _LENGTHS if hasattr(prepared, name) and at_most(prepared, name, 1)}
    few = np.arange(min(len(y), _VETTING_ROWS))
    table = sparse.csr_array(X) if sparse.issparse(X) else X
    with discarding_warnings(), config_context(skip_parameter_validation=False):
        with suppress(Exception):
            copy_with(prepared, shortened).fit(take(table, few), y[few])
            return
        try:
            copy_with(prepared, shortened).fit(X, y)
        except Exception as error:
            raise Unsupported(f"The model failed a trial fit: {error}") from error
