"""Looking through targets, weights and groups for values that no fit can use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from daskboot.data.arrays import n_bytes
from daskboot.data.dataset import Dataset, Roles, Survey
from daskboot.data.limits import MAX_CLASSES
from daskboot.data.types import ColumnName
from daskboot.errors import InputError

_KEEPS = {"missing": "is not null", "infinite": "is finite", "negative": ">= 0"}  # the filter that leaves each out
_FIRST_VALUES = 4 * MAX_CLASSES  # in which a continuous target shows itself


@dataclass(frozen=True)
class Fault:
    argument: str
    column: ColumnName | None  # None if the argument was an array
    kind: str  # a key of _KEEPS

    def explain(self, count: int, place: str) -> str:
        found = f"has {count:,} {self.kind} value{'s' * (count > 1)} (first: {place})"
        if self.column is None:
            return f"{self.argument} {found}. Drop or fill those rows."
        name = self.column if str(self.column).isidentifier() else f"`{self.column}`"
        condition = f"{name} {_KEEPS[self.kind]}"
        return (
            f"Column {self.column!r} {found}. Fill them, or leave those rows out with "
            f"filters={condition!r} (on the command line, --filter {condition!r})."
        )


@dataclass(frozen=True)
class Findings:
    """What some rows hold. The findings of consecutive rows add up."""

    survey: Survey
    faults: dict[Fault, tuple[int, str]]  # how many, and where the first is
    weightless: bool

    def __add__(self, later: "Findings") -> "Findings":
        faults = dict(self.faults)
        for fault, (count, place) in later.faults.items():
            before, first = faults.get(fault, (0, place))
            faults[fault] = (before + count, first)
        return Findings(self.survey + later.survey, faults, self.weightless and later.weightless)

    def accepted(self) -> Survey:
        """The survey of rows that are fit for use. Unfit rows raise `InputError`."""
        for fault, (count, place) in self.faults.items():
            raise InputError(fault.explain(count, place))
        if self.weightless:
            raise InputError("Every weight is zero. At least one row must have a positive weight.")
        return self.survey


def examine(data: Dataset, roles: Roles, targets: tuple[ColumnName, ...], place: Callable[[int], str]) -> Findings:
    """Look through at least one row. `place` describes where a row, given by its number, is stored."""
    faults: dict[Fault, tuple[int, str]] = {}
    for fault, bad in _tests(data, roles):
        if bad.any():
            faults[fault] = (int(bad.sum()), place(int(np.nonzero(bad)[0][0])))
    numeric = data.y.dtype.kind in "biuf"
    survey = Survey(
        n_rows=len(data.y),
        n_features=data.X.shape[1] if data.X.ndim > 1 else 1,
        n_bytes=sum(map(n_bytes, (data.X, data.y, data.weights, data.groups))),
        targets=targets,
        numeric=numeric,
        minimum=float(data.y.min()) if numeric else np.nan,
        labels=None if faults else _distinct(data.y),
    )
    return Findings(survey, faults, weightless=data.weights is not None and not data.weights.any())


def _tests(data: Dataset, roles: Roles) -> Iterator[tuple[Fault, np.ndarray]]:
    outputs = zip(roles.target, data.y.reshape(len(data.y), -1).T, strict=True) if roles.target else [(None, data.y)]
    for name, values in outputs:
        yield Fault("y", name, "missing"), pd.isna(values)
        if values.dtype.kind == "f":
            yield Fault("y", name, "infinite"), np.isinf(values)
    if data.weights is not None:
        yield Fault("sample_weight", roles.weights, "missing"), np.isnan(data.weights)
        yield Fault("sample_weight", roles.weights, "infinite"), np.isinf(data.weights)
        yield Fault("sample_weight", roles.weights, "negative"), data.weights < 0
    if data.groups is not None:
        yield Fault("groups", roles.groups, "missing"), pd.isna(data.groups)


def _distinct(y: np.ndarray) -> np.ndarray | None:
    """The sorted labels, or None if there are too many."""
    values = y.ravel()
    if len(values) > _FIRST_VALUES and _distinct(values[:_FIRST_VALUES]) is None:
        return None
    found = pd.unique(values) if values.dtype.kind in "iuO" else np.unique(values)
    return np.sort(found) if len(found) <= MAX_CLASSES else None
