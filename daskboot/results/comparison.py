"""Several models' errors, split on the same resamples."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from daskboot.errors import InputError, suggest
from daskboot.outcome import Outcome
from daskboot.results.base import Result
from daskboot.results.decomposition import Decomposition
from daskboot.results.names import TERMS, json_ready, plain_name
from daskboot.results.segments import by_segment
from daskboot.stats.paired import row_error
from daskboot.stats.uncertainty import jackknife_error, reach, student


class UnknownName(InputError, KeyError):
    __str__ = InputError.__str__


class Comparison(Result):
    """A `Decomposition` for each model, parameter value or training size: `comparison[name]`."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome, range(len(outcome.plan.names)))
        self.names = [plain_name(name) for name in outcome.plan.names]
        self._results = [Decomposition(outcome, model) for model in range(len(self.names))]

    def __getitem__(self, name: Any) -> Decomposition:
        # A share of 1.0 and a count of 1 are equal, so the exact type goes first.
        for spell in (repr, plain_name):
            if (wanted := spell(plain_name(name))) in (known := list(map(spell, self.names))):
                return self._results[known.index(wanted)]
        raise UnknownName(f"There is no {self._outcome.plan.parameter} {name!r}. {suggest(name, self.names)}")

    def __iter__(self) -> Iterator[Any]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def converged(self) -> bool | None:
        return all(result.converged for result in self._results) if self.tol else None

    @property
    def best(self) -> Any:
        """The name with the lowest error."""
        return self.names[self._best_model]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each name: the terms, their standard errors, and what was run."""
        table = pd.DataFrame({term: [getattr(each, term) for each in self._results] for term in TERMS}, self._index)
        for term in TERMS:
            table[f"{term}_se"] = [each.standard_error[term] for each in self._results]
        for name in ("training_size", "engine"):
            table[name] = [getattr(result, name) for result in self._results]
        return table

    @cached_property
    def differences(self) -> pd.DataFrame:
        """For each pair, the first one's terms minus the second's, and whether the gap in error is real.

        `monte_carlo_se` comes from the finite number of resamples and `rows_se` from the choice of rows.
        `low` and `high` bound the gap at 95% by both, and `significant` says that they exclude zero.
        """
        first, second = np.array(list(combinations(range(len(self)), 2)), int).reshape(-1, 2).T
        answer, index = self._answer, pd.MultiIndex.from_arrays([self._index[first], self._index[second]])
        table = pd.DataFrame(
            answer.value[first] - answer.value[second], index.set_names(["first", "second"]), list(TERMS)
        )
        table[[term for term in TERMS if self.table[term].isna().any()]] = np.nan
        table["monte_carlo_se"] = jackknife_error(answer.left_out[first] - answer.left_out[second])[:, 2]
        blocks = ((block.terms, block.weights, block.groups) for block in self._outcome.blocks)
        table["rows_se"], n_units = row_error(blocks, first, second)
        margin = np.hypot(reach(self.n_resamples) * table["monte_carlo_se"], student(n_units - 1) * table["rows_se"])
        table["low"], table["high"] = table["error"] - margin, table["error"] + margin
        # Equal models from different engines differ by rounding, and then so does the margin.
        table["significant"] = table["error"].abs() > np.maximum(margin, 1e-9 * answer.value[first, 2])
        return table

    def by(self, segments: Any, bins: int | None = None) -> pd.DataFrame:
        """`Decomposition.by` for every name, one below the other."""
        tables = by_segment(self._outcome, range(len(self)), segments, bins)
        names = self._index.repeat([len(table) for table in tables])
        stacked = pd.concat(tables)
        return stacked.set_axis(pd.MultiIndex.from_arrays([names, stacked.index]))

    def to_dict(self) -> dict[str, Any]:
        pairs = zip(combinations(self.names, 2), self.differences.to_dict("records"), strict=True)
        return json_ready(
            {
                "parameter": self._outcome.plan.parameter,
                "grid": self._outcome.plan.grid,
                "best": self.best,
                "table": [{"name": name, **each._figures()} for name, each in zip(self, self._results, strict=True)],
                "differences": [{"first": first, "second": second, **figures} for (first, second), figures in pairs],
                **self._run(),
            }
        )

    @cached_property
    def _index(self) -> pd.Index:
        mixed = len(set(map(type, self.names))) > 1  # Else pandas would turn None into NaN, and 2 into 2.0.
        name = self._outcome.plan.parameter
        return pd.Index(self.names, object if mixed else None, name=name, tupleize_cols=False)
