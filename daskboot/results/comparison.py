"""Several models' errors, split on the same resamples."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from daskboot.errors import InputError, suggest
from daskboot.outcome import Outcome
from daskboot.results.base import EXAMPLE_DATA, Result
from daskboot.results.decomposition import Decomposition
from daskboot.results.docstrings import examples_begin_with
from daskboot.results.gaps import Gaps, between_models, in_score
from daskboot.results.names import TERMS, dtype_for, plain_name
from daskboot.results.scores import require_scorer
from daskboot.results.segments import Segments, by_segment


class UnknownName(InputError, KeyError):
    """A `KeyError`, as from a dict, but without the quotes that a `KeyError` puts around a message."""

    __str__ = InputError.__str__


@examples_begin_with(
    f"""{EXAMPLE_DATA}
    >>> depths = daskboot.sweep("tree", patients, "target", param_name="max_depth", param_range=[2, 3, None])"""
)
class Comparison(Result):
    """Several models on the same resamples, from `compare`, `sweep` or `learning_curve`. Print it for a summary.

    ``comparison[name]`` is the `Decomposition` of that model, parameter value or training size. Iterating gives the
    names, as for a dict.

    Attributes
    ----------
    names : list
        In the order given. A value that JSON cannot hold goes by its text, but can be looked up as it is.

    Examples
    --------
    >>> depths.names
    [2, 3, None]
    >>> depths[2].variance < depths[None].variance
    True
    """

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome, range(len(outcome.plan.names)))
        self.names = [plain_name(name) for name in outcome.plan.names]
        self._results = [Decomposition(outcome, model) for model in self._models]

    def __getitem__(self, name: object) -> Decomposition:
        wanted = plain_name(name)
        texts = [repr(each) for each in self.names]
        if repr(wanted) in texts:  # A share of 1.0 and a count of 1 are equal, so the exact type goes first.
            return self._results[texts.index(repr(wanted))]
        if wanted in self.names:
            return self._results[self.names.index(wanted)]
        raise UnknownName(f"There is no {self._outcome.plan.parameter} {name!r}. {suggest(name, self.names)}")

    def __iter__(self) -> Iterator[Any]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def best(self) -> Any:
        """The name with the lowest error. The lowest of many errors is a little too hopeful.

        Examples
        --------
        >>> depths.best
        2
        """
        return self.names[self._best_model]

    @property
    def tied(self) -> list[Any]:
        """The other names that could be the best. That is no evidence that they are as good.

        It allows for the number of names: if several are equally good, all of them are kept 19 times in 20. So a
        name can be tied although its own gap in `differences` is significant.

        Examples
        --------
        >>> depths.tied
        [3]
        """
        return [name for name, standing in zip(self.names, self._standings, strict=True) if standing["is_tied"]]

    @property
    def clipped(self) -> list[Any]:
        """Under log loss, the names whose error is set by where probabilities of 0 are clipped.

        Their figures say nothing of the models, so none of them is `best` while another could be.

        Examples
        --------
        >>> depths.clipped
        []
        """
        return [name for name, each in zip(self.names, self._results, strict=True) if each.is_set_by_clipping]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each name: the three terms, each one's Monte Carlo error as `<term>_se`, and what was run.

        Examples
        --------
        >>> list(depths.table)
        ['bias_squared', 'variance', 'error', 'bias_squared_se', 'variance_se', 'error_se', 'training_size', 'engine']
        """
        table = pd.DataFrame({term: [getattr(each, term) for each in self._results] for term in TERMS}, self._index)
        for term in TERMS:
            table[f"{term}_se"] = [each.standard_error[term] for each in self._results]
        for name in ("training_size", "engine"):
            table[name] = [getattr(result, name) for result in self._results]
        return table

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A row for each pair of names: is the gap between their errors real?

        - `bias_squared`, `variance`, `error`: the first one's terms minus the second's.
        - `monte_carlo_se`: the standard error of the gap in error, from the finite number of resamples.
        - `rows_se`: the same from the choice of the scored rows, or of their groups or blocks.
        - `low`, `high`: the 95% interval of that gap, by both, and by the luck of the training rows.
        - `significant`: whether the interval excludes zero. It is not adjusted for testing many pairs.

        Examples
        --------
        >>> depths.differences["significant"].tolist()  # 2 and 3, 2 and None, 3 and None
        [False, True, True]
        """
        first, second = self._pairs
        terms = self.table[list(TERMS)].to_numpy()
        gaps = self._gaps
        table = pd.DataFrame(terms[first] - terms[second], self._pairs_index, list(TERMS))
        return table.assign(monte_carlo_se=gaps.spreads.monte_carlo_se, rows_se=gaps.spreads.rows_se, **gaps.interval)

    def differences_by(self, name: str) -> pd.DataFrame:
        """Give the gap in a score for each pair of names, such as that in AUC.

        Parameters
        ----------
        name : str
            One of `scoring`.

        Returns
        -------
        pandas.DataFrame
            `score` is the first one's minus the second's. `low`, `high` and `significant` are as in `differences`:
            the interval includes the luck of having these rows.

        Examples
        --------
        >>> both = daskboot.compare({"line": "ridge", "tree": "tree"}, patients, "target", scoring="r2")
        >>> both.differences_by("r2")["significant"].tolist()
        [True]
        """
        gaps = self._gaps_in(name)
        return pd.DataFrame({"score": gaps.value, **gaps.interval}, self._pairs_index)

    def best_by(self, name: str) -> Any:
        """Give the name with the highest score. `best` goes by the loss.

        Parameters
        ----------
        name : str
            One of `scoring`.

        Returns
        -------
        object
            One of `names`.

        Examples
        --------
        >>> daskboot.compare({"line": "ridge", "tree": "tree"}, patients, "target", scoring="r2").best_by("r2")
        'line'
        """
        return self.names[self._best_in(name)]

    @cached_property
    def scores(self) -> pd.DataFrame | None:
        """With `scoring`, `Decomposition.scores` for every name, one below the other. Otherwise None.

        Examples
        --------
        >>> both = daskboot.compare({"line": "ridge", "tree": "tree"}, patients, "target", scoring="r2")
        >>> both.scores["oob"].idxmax()
        ('line', 'r2')
        """
        return self._stacked([each.scores for each in self._results]) if self._outcome.plan.scoring else None

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        """With `return_predictions`, `Decomposition.predictions` for every name, which is a text in `model`.

        Examples
        --------
        >>> both = daskboot.compare({"line": "ridge", "tree": "tree"}, patients, "target", return_predictions=True)
        >>> list(both.predictions)
        ['resample', 'row', 'prediction', 'model']
        """
        plan = self._outcome.plan
        if not plan.keeps_predictions:
            return None
        tables = [self[name].predictions.assign(model=str(name)) for name in self]  # type: ignore[union-attr]
        if plan.predictions_folder is None:
            return pd.concat(tables, ignore_index=True)
        import dask.dataframe as dd

        return dd.concat(tables)

    def by(self, segments: Segments, bins: int | None = None) -> pd.DataFrame:
        """Give every model's terms for each segment of the rows, to see which does best where.

        Parameters
        ----------
        segments : column name or array
            As for `Decomposition.by`.
        bins : int, optional
            Into how many ranges to cut numbers or times.

        Returns
        -------
        pandas.DataFrame
            The tables of `Decomposition.by`, one below the other, indexed by name and segment.

        Examples
        --------
        >>> depths.by("sex")["error"].unstack().shape
        (3, 2)
        """
        return self._stacked(by_segment(self._outcome, self._models, segments, bins))

    def _figures(self, threshold: float | None) -> dict[str, Any]:
        plan = self._outcome.plan
        models = zip(self.names, self._results, self._standings, self._beat_baseline, strict=True)
        return {
            "kind": plan.kind,
            "parameter": plan.parameter,
            "grid": plan.grid,
            "best": self.best,
            "table": [
                {"name": name, **result._of_model(), **standing, "beats_baseline": beats}
                for name, result, standing, beats in models
            ],
            "differences": self._for_each_pair(self.differences),
            "by_score": {name: self._in_score(name) for name in plan.scoring},
            **self._what_was_run(threshold),
        }

    def _for_each_pair(self, differences: pd.DataFrame) -> list[dict[str, Any]]:
        pairs = zip(combinations(self.names, 2), differences.to_dict("records"), strict=True)
        return [{"first": first, "second": second, **figures} for (first, second), figures in pairs]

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
        return between_models(self._outcome, self._answer)

    def _gaps_in(self, scorer: str) -> Gaps:
        require_scorer(self._outcome, scorer)
        return in_score(self._outcome, self._gaps, scorer)

    def _best_in(self, scorer: str) -> int:
        require_scorer(self._outcome, scorer)
        scores = [each.scores.loc[scorer, "oob"] for each in self._results]  # type: ignore[union-attr]
        return int(np.nan_to_num(scores, nan=-np.inf).argmax())

    def _in_score(self, scorer: str) -> dict[str, Any]:
        best = self._best_in(scorer)
        return {
            "best": self.names[best],
            "table": self._standings_to(best, self._gaps_in(scorer), "score"),
            "differences": self._for_each_pair(self.differences_by(scorer)),
        }

    @cached_property
    def _standings(self) -> list[dict[str, Any]]:
        standings = self._standings_to(self._best_model, self._gaps, "error")
        for standing, result in zip(standings, self._results, strict=True):
            standing["is_tied"] &= not result.is_set_by_clipping
        return standings

    def _standings_to(self, best: int, gaps: Gaps, figure: str) -> list[dict[str, Any]]:
        """How far each model's error lies above the best's, or its score below."""
        standings: list[dict[str, Any]] = [{"is_best": True, "is_tied": False, "gap_to_best": None} for _ in self]
        pairs = np.flatnonzero((self._pairs == best).any(axis=0))
        for pair, margin in zip(pairs, gaps.margins_to_best(pairs), strict=True):
            other = self._pairs[:, pair].sum() - best
            gap = gaps.value[pair] * (1 if (other < best) == (figure == "error") else -1)
            standings[other] = {
                "is_best": False,
                "is_tied": not gap > margin,
                "gap_to_best": {figure: gap, "low": gap - margin, "high": gap + margin},
            }
        return standings

    @cached_property
    def _pairs_index(self) -> pd.MultiIndex:
        first, second = self._pairs
        return pd.MultiIndex.from_arrays([self._index[first], self._index[second]], names=["first", "second"])

    @cached_property
    def _index(self) -> pd.Index:
        name = self._outcome.plan.parameter
        return pd.Index(self.names, dtype_for(self.names), name=name, tupleize_cols=False)
