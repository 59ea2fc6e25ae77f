"""Looking through targets, weights and groups for values that no fit can use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from daskboot.data.dataset import Roles, Survey
from daskboot.data.limits import MAX_CLASSES, MAX_ROWS, at_most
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

    n_rows: int
    faults: dict[Fault, tuple[int, str]]  # how many, and where the first is
    numeric: bool
    minimum: float
    labels: np.ndarray | None
    weightless: bool

    def survey(self, targets: tuple[ColumnName, ...], n_features: int, n_bytes: int) -> Survey:
        """The survey of rows that are fit for use. Others raise `InputError`."""
        at_most(self.n_rows, MAX_ROWS, "rows")
        if self.faults:
            fault = next(iter(self.faults))
            raise InputError(fault.explain(*self.faults[fault]))
        if self.weightless:
            raise InputError("Every weight is zero. At least one row must have a positive weight.")
        return Survey(self.n_rows, n_features, n_bytes, targets, self.numeric, self.minimum, self.labels)


def examine(
    y: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    roles: Roles,
    place: Callable[[int], str],
    labels: bool,
) -> Findings:
    """Look through at least one row. `place` describes where a row, given by its number, is stored."""
    faults: dict[Fault, tuple[int, str]] = {}
    for fault, bad in _tests(y, weights, groups, roles):
        if bad.any():
            faults[fault] = (int(bad.sum()), place(int(np.nonzero(bad)[0][0])))
    numeric = y.dtype.kind in "biuf"
    return Findings(
        n_rows=len(y),
        faults=faults,
        numeric=numeric,
        minimum=float(y.min()) if numeric else np.nan,
        labels=_distinct(y) if labels and not faults else None,
        weightless=weights is not None and not weights.any(),
    )


def combine(parts: list[Findings]) -> Findings:
    faults: dict[Fault, tuple[int, str]] = {}
    for part in parts:
        for fault, (count, place) in part.faults.items():
            before, first = faults.get(fault, (0, place))
            faults[fault] = (before + count, first)
    labels = [part.labels for part in parts if part.labels is not None]
    return Findings(
        n_rows=sum(part.n_rows for part in parts),
        faults=faults,
        numeric=all(part.numeric for part in parts),
        minimum=min(part.minimum for part in parts),
        labels=_distinct(np.concatenate(labels)) if len(labels) == len(parts) else None,
        weightless=all(part.weightless for part in parts),
    )


def _tests(
    y: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None, roles: Roles
) -> Iterator[tuple[Fault, np.ndarray]]:
    outputs = zip(roles.target, y.reshape(len(y), -1).T, strict=True) if roles.target else [(None, y)]
    for name, values in outputs:
        yield Fault("y", name, "missing"), pd.isna(values)
        if values.dtype.kind == "f":
            yield Fault("y", name, "infinite"), np.isinf(values)
    if weights is not None:
        yield Fault("sample_weight", roles.weights, "missing"), np.isnan(weights)
        yield Fault("sample_weight", roles.weights, "infinite"), np.isinf(weights)
        yield Fault("sample_weight", roles.weights, "negative"), weights < 0
    if groups is not None:
        yield Fault("groups", roles.groups, "missing"), pd.isna(groups)


def _distinct(y: np.ndarray) -> np.ndarray | None:
    """The sorted labels, or None if there are too many."""
    values = y.ravel()
    if len(values) > _FIRST_VALUES and _distinct(values[:_FIRST_VALUES]) is None:
        return None
    found = pd.unique(values) if values.dtype.kind in "iuO" else np.unique(values)
    return np.sort(found) if len(found) <= MAX_CLASSES else None
