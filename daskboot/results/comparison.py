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
from daskboot.results.gaps import Gaps, between_models
from daskboot.results.names import TERMS, json_ready, plain_name
from daskboot.results.segments import Segments, by_segment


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

    @property
    def tied(self) -> list[Any]:
        """The other names whose gap to the best is not significant."""
        return [name for name, standing in zip(self.names, self._standings, strict=True) if standing["is_tied"]]

    @property
    def clipped(self) -> list[Any]:
        """Under log loss, the names whose error is decided by probabilities of 0. It says nothing of the model."""
        return [name for name, each in zip(self.names, self._results, strict=True) if each.is_set_by_clipping]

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
        first, second = self._pairs
        index = pd.MultiIndex.from_arrays([self._index[first], self._index[second]], names=["first", "second"])
        terms = self.table[list(TERMS)].to_numpy()
        gaps = self._gaps
        return pd.DataFrame(terms[first] - terms[second], index, list(TERMS)).assign(
            monte_carlo_se=gaps.monte_carlo_se,
            rows_se=gaps.rows_se,
            low=gaps.value - gaps.margin,
            high=gaps.value + gaps.margin,
            significant=gaps.significant,
        )

    def by(self, segments: Segments, bins: int | None = None) -> pd.DataFrame:
        """`Decomposition.by` for every name, one below the other."""
        return self._stacked(by_segment(self._outcome, self._models, segments, bins))

    @cached_property
    def scores(self) -> pd.DataFrame | None:
        """`Decomposition.scores` for every name, one below the other."""
        return self._stacked([each.scores for each in self._results]) if self._outcome.plan.scoring else None

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        """`Decomposition.predictions` for every name, one below the other, with the name as a text in `model`."""
        plan = self._outcome.plan
        if not plan.keeps_predictions:
            return None
        tables = [self[name].predictions.assign(model=str(name)) for name in self]  # type: ignore[union-attr]
        if plan.predictions_folder is None:
            return pd.concat(tables, ignore_index=True)
        import dask.dataframe as dd

        return dd.concat(tables)

    def to_dict(self) -> dict[str, Any]:
        pairs = zip(combinations(self.names, 2), self.differences.to_dict("records"), strict=True)
        return json_ready(
            {
                "parameter": self._outcome.plan.parameter,
                "grid": self._outcome.plan.grid,
                "best": self.best,
                "table": [
                    {"name": name, **each._figures(), **standing, "beats_baseline": beats}
                    for name, each, standing, beats in zip(
                        self, self._results, self._standings, self._beat_baseline, strict=True
                    )
                ],
                "differences": [{"first": first, "second": second, **figures} for (first, second), figures in pairs],
                **self._run(),
            }
        )

    def _stacked(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        names = self._index.repeat([len(table) for table in tables])
        stacked = pd.concat(tables)
        return stacked.set_axis(pd.MultiIndex.from_arrays([names, stacked.index]))

    @cached_property
    def _best_model(self) -> int:
        return min(self._models, key=lambda at: (self._results[at].is_set_by_clipping, self._results[at].error))

    @cached_property
    def _pairs(self) -> np.ndarray:
        """(2, pairs) the positions of the first and the second."""
        return np.array(np.triu_indices(len(self), k=1))

    @cached_property
    def _gaps(self) -> Gaps:
        return between_models(self._outcome, self._answer, *self._pairs)

    @cached_property
    def _standings(self) -> list[dict[str, Any]]:
        """How each model stands to the best."""
        best = self._best_model
        standings: list[dict[str, Any]] = [{"is_best": True, "is_tied": False, "gap_to_best": None} for _ in self]
        for pair in np.flatnonzero((self._pairs == best).any(axis=0)):
            other = self._pairs[:, pair].sum() - best
            gap = self._results[other].error - self._results[best].error
            margin = self._gaps.margin[pair]
            standings[other] = {
                "is_best": False,
                "is_tied": not (self._gaps.significant[pair] or self._results[other].is_set_by_clipping),
                "gap_to_best": {"error": gap, "low": gap - margin, "high": gap + margin},
            }
        return standings

    @cached_property
    def _index(self) -> pd.Index:
        mixed = len(set(map(type, self.names))) > 1  # Else pandas would turn None into NaN, and 2 into 2.0.
        name = self._outcome.plan.parameter
        return pd.Index(self.names, object if mixed else None, name=name, tupleize_cols=False)
