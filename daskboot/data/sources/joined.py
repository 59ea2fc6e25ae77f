"""A source followed by its test rows."""

from collections.abc import Hashable
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from daskboot.data.arrays import with_dtypes
from daskboot.data.dataset import Dataset, Source, Survey, shares, stack
from daskboot.data.text import other_spellings
from daskboot.data.types import ColumnName, Dtype, Map, Range, Table
from daskboot.errors import InputError


class JoinedSource(Source):
    starts: np.ndarray  # of the training rows and the test rows, and last the number of rows
    template: Dataset  # no rows, but the columns and dtypes of every range

    def __init__(self, train: Source, test: Source) -> None:
        self.train = train
        self.test = test
        self.name = train.name
        self.roles = train.roles
        self.from_files = train.from_files
        self.in_memory = train.in_memory and test.in_memory
        self.renamed: dict[str, str] = {}  # the test set's names that differ in letter case

    def _scan(self, run: Map) -> Survey:
        train = self.train.survey(labels=True, run=run)
        test = survey_test_set(self.test, labels=True, run=run)
        if len(train.targets) != len(test.targets) or train.numeric != test.numeric:
            raise InputError(f"The target is {_describe(train)}, but that of the test set is {_describe(test)}.")
        self.starts = np.cumsum([0, train.n_rows, test.n_rows])
        self.template = self._template(run)
        return train + test

    def read(self, start: int = 0, stop: int | None = None) -> Dataset:
        parts = [self._conform(source, first, last) for source, first, last in self._ranges(start, stop)]
        if len(parts) == 1:
            return parts[0]
        train, test = parts
        return Dataset(
            X=stack([train.X, test.X]),
            y=stack([train.y, test.y]),
            index=train.index.append(test.index),
            weights=stack([train.weights, test.weights]),
            groups=stack([train.groups, test.groups]),
        )

    def column(self, name: ColumnName, start: int = 0, stop: int | None = None) -> pd.Series:
        return pd.concat([source.column(name, *rows) for source, *rows in self._ranges(start, stop)])

    def blocks(self, run: Map = map) -> list[Range]:
        self.survey(labels=False, run=run)
        n_train = int(self.starts[1])
        return self.train.blocks(run) + [(start + n_train, stop + n_train) for start, stop in self.test.blocks(run)]

    def for_workers(self) -> Self:
        light = super().for_workers()
        light.train = self.train.for_workers()
        light.test = self.test.for_workers()
        return light

    def fingerprint(self, run: Map = map) -> str:
        return f"{self.train.fingerprint(run)}+{self.test.fingerprint(run)}"

    def _ranges(self, start: int, stop: int | None) -> list[tuple[Source, int, int]]:
        n_rows = self.survey(labels=False).n_rows
        wanted = shares(self.starts, start, n_rows if stop is None else stop)
        return [((self.train, self.test)[part], first, last) for part, first, last in wanted or [(0, 0, 0)]]

    def _template(self, run: Map) -> Dataset:
        train = self.train.read(0, 0)
        test = self.test.read(0, 0)
        X = train.X
        if isinstance(X, pd.DataFrame) and isinstance(test.X, pd.DataFrame):
            X = self._common_columns(X, test.X, run)
        elif _form(X) == _form(test.X):
            X = X.astype(np.result_type(X.dtype, test.X.dtype)) if X.ndim > 1 else stack([X, test.X])
        else:
            raise InputError(f"X is {_form(X)}, but the test set is {_form(test.X)}. Give both in one form.")
        weighted = train.weights is not None or test.weights is not None
        groups = train.groups
        if groups is not None:
            groups = groups.astype(object) if test.groups is None else stack([groups, test.groups])
        return Dataset(X, stack([train.y, test.y]), train.index, np.empty(0) if weighted else None, groups)

    def _common_columns(self, train: pd.DataFrame, test: pd.DataFrame, run: Map) -> pd.DataFrame:
        spellings = other_spellings(train.columns, list(test.columns)) if self.test.from_files else {}
        self.renamed = {theirs: ours for ours, theirs in spellings.items()}
        test = test.rename(columns=self.renamed)
        if lacking := [name for name in train.columns if name not in test.columns]:
            raise InputError(f"The test set has no column {lacking[0]!r}. It needs every feature.")
        return train.astype({name: self._dtype(train[name], test[name], run) for name in train.columns})

    def _dtype(self, train: pd.Series, test: pd.Series, run: Map) -> Dtype:
        """A dtype for both columns. New categories come last, so the training rows keep their codes."""
        if isinstance(train.dtype, pd.CategoricalDtype):
            run = map if self.test.in_memory else run
            found = run(partial(_levels, self.test, train.name), self.test.blocks(run))
            new = sorted(set().union(*found).difference(train.cat.categories), key=str)
            return train.cat.add_categories(new).dtype
        if isinstance(test.dtype, pd.CategoricalDtype):
            test = test.astype(test.cat.categories.dtype)
        if (train.dtype.kind in "biuf") != (test.dtype.kind in "biuf"):
            raise InputError(
                f"Column {train.name!r} is {train.dtype}, but in the test set it is {test.dtype}. "
                "Give it one type in both."
            )
        return pd.concat([train, test]).dtype

    def _conform(self, source: Source, start: int, stop: int) -> Dataset:
        data = source.read(start, stop)
        template = self.template
        X = data.X
        if isinstance(X, pd.DataFrame) and isinstance(template.X, pd.DataFrame):
            X = X.rename(columns=self.renamed) if self.renamed and source is self.test else X
            X = with_dtypes(X[template.X.columns], template.X.dtypes.to_dict())
        elif X.dtype != template.X.dtype:
            X = X.astype(template.X.dtype)
        weights = data.weights
        groups = None
        if template.weights is not None and weights is None:
            weights = np.ones(len(data.y))
        if template.groups is not None:
            groups = data.groups
            if groups is None:  # Each test row is then a group by itself.
                groups = np.array([f"test row {row}" for row in range(start, stop)])
            groups = np.asarray(groups, template.groups.dtype)
        y = data.y.astype(template.y.dtype, copy=False)
        return Dataset(X, y, data.index, weights, groups)


def survey_test_set(test: Source, labels: bool, run: Map) -> Survey:
    try:
        return test.survey(labels, run)
    except InputError as error:
        raise InputError(f"In the test set: {error}") from error


def _levels(source: Source, name: ColumnName, block: Range) -> set[Hashable]:
    return set(source.column(name, *block).dropna().unique())


def _form(X: Table) -> str:
    if isinstance(X, pd.DataFrame | pd.Series):
        return f"a {type(X).__name__}"
    width = " × ".join(f"{size:,}" for size in X.shape[1:]) or "no"
    return f"{'a sparse matrix' if sparse.issparse(X) else 'an array'} with {width} columns"


def _describe(survey: Survey) -> str:
    return f"{len(survey.targets)} column(s) of {'numbers' if survey.numeric else 'labels'}"
