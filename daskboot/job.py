"""What one task does: draw, fit, predict, tally."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context, get_config

from daskboot.data.dataset import Source, Survey
from daskboot.engines.base import Engine
from daskboot.engines.choice import choose
from daskboot.errors import FitError
from daskboot.models.confine import overhearing
from daskboot.models.inspection import n_dummies
from daskboot.outcome import Outcome, RowBlock
from daskboot.problem import Problem
from daskboot.stats.batch import Batch
from daskboot.stats.decompose import RowTerms, Totals, decompose
from daskboot.stats.losses import Loss
from daskboot.stats.resampling import Population, Resampling
from daskboot.stats.tally import BRANCHES, RECORD, Remark, Tally, counted

BATCH_CELLS = 500_000  # replicates × rows × numbers per prediction
BATCH_SECONDS = 0.1  # A task can report progress, and stop, only between batches.


@dataclass(frozen=True)
class Job:
    """All that decides what each replicate gives. It is sent to every worker once."""

    source: Source
    survey: Survey
    n_train: int  # Any rows after these are the test set.
    models: Sequence[Any]
    resamplings: Sequence[Resampling]  # one for each model
    loss: Loss
    seed: int
    engine: str
    about: dict[str, Any]
    sklearn_config: dict[str, Any] = field(default_factory=get_config)

    @property
    def classes(self) -> np.ndarray | None:
        return None if self.loss.output == "value" else self.survey.labels

    @property
    def tested(self) -> bool:
        return self.n_train < self.survey.n_rows

    @property
    def tally_bytes(self) -> int:
        cells = BRANCHES * len(self.models) * self.loss.width * self.survey.n_rows
        return cells * np.dtype(self.loss.dtype).itemsize

    @cached_property
    def row_bytes(self) -> float:
        """The size of a row, with the dummies that a model is set to make of it."""
        return self.survey.n_bytes / self.survey.n_rows + 8 * max(map(n_dummies, self.models))

    def schemes(self) -> Iterator[tuple[Resampling, list[int]]]:
        """Each distinct way of resampling, with the positions of the models that use it."""
        for resampling in {id(each): each for each in self.resamplings}.values():
            yield resampling, [at for at, other in enumerate(self.resamplings) if other is resampling]

    def outcome(self, tally: Tally, totals: Totals, blocks: Sequence[RowBlock]) -> Outcome:
        return Outcome(self.about, self.classes, tally, totals, blocks, self.source)


@dataclass(frozen=True)
class Census:
    """What the draws for some rows depend on that only all rows can tell."""

    groups: pd.Index | None  # in order of first appearance
    class_sizes: np.ndarray | None
    class_starts: np.ndarray | None  # how many rows of each class come before these


class Rows:
    """Some or all of a job's rows, in memory, as the engines and the loss take them."""

    def __init__(self, job: Job, window: range, census: Census | None = None) -> None:
        data = job.source.read(window.start, window.stop)
        self.job, self.window, self.index = job, window, data.index
        self.drawable = drawable = min(max(job.n_train - window.start, 0), len(window))
        if job.classes is None:
            self.y, labels = np.ascontiguousarray(data.y, np.float64).reshape(len(window), -1), None
        else:
            self.y = pd.Index(job.classes).get_indexer(data.y).astype(np.int32)
            labels = self.y[:drawable]
        sizes = None if labels is None else np.bincount(labels, minlength=job.loss.size)
        names = None if data.groups is None else pd.Index(pd.unique(data.groups[:drawable]))
        self.census = census = census or Census(names, sizes, None if sizes is None else np.zeros_like(sizes))
        groups = None if census.groups is None else census.groups.get_indexer(data.groups)
        target = data.y if labels is None else self.y
        self.problem = Problem(data.X, target, job.loss.output, job.classes, data.weights, groups)
        self.population = Population(
            job.n_train,
            window,
            job.tested,
            groups=None if groups is None else groups[:drawable],
            n_groups=0 if census.groups is None else len(census.groups),
            labels=labels,
            class_sizes=census.class_sizes,
            class_starts=census.class_starts,
        )

    @property
    def batch_size(self) -> int:
        """The most replicates to draw and predict at once."""
        return max(1, BATCH_CELLS // (len(self.y) * self.problem.width))

    def draw(self, resampling: Resampling, replicates: Sequence[int]) -> Batch:
        return resampling.batch(self.population, self.job.seed, np.array(replicates))

    def no_sums(self) -> np.ndarray:
        return np.zeros((len(self.job.models), self.job.loss.width, len(self.y)), self.job.loss.dtype)

    def add(self, sums: np.ndarray, positions: list[int], batch: Batch, predictions: np.ndarray) -> np.ndarray:
        """Add the predictions of the models at these positions to the sums, and give their records."""
        loss = self.job.loss
        weights = None if self.problem.weights is None else self.problem.weights[batch.rows]
        records = np.empty((len(positions), len(batch)), RECORD)
        records["model"], records["replicate"] = np.array(positions)[:, None], batch.replicates
        records["n_drawn"], records["n_oob"] = batch.n_drawn, batch.n_scored
        records["weight"] = batch.n_scored if weights is None else batch.sum_each(weights)
        for at, predicted, record in zip(positions, predictions, records, strict=True):
            with np.errstate(all="ignore"):
                losses = loss.add(sums[at], self.y, batch, predicted)
                record["loss"] = batch.sum_each(losses if weights is None else losses * weights)
            if not (finite := np.isfinite(record["loss"])).all():
                name, b = type(self.job.models[at]).__name__, batch.replicates[~finite][0]
                raise FitError(f"{name} failed on replicate {b}: it {loss.demands}.")
        return records.ravel()

    def summarise(self, tally: Tally, threads: int = 1) -> tuple[Totals, RowBlock]:
        """The terms of the rows that are up for prediction, and their sums."""
        first, stop = self.drawable if self.job.tested else 0, len(self.y)
        terms, weights = RowTerms.blank(len(self.job.models), self.y), self.problem.weights
        cuts = np.linspace(first, stop, 1 + min(threads, 1 + stop // 20_000), dtype=int)

        def part(start: int, stop: int) -> Totals:
            return decompose(tally, self.y, weights, range(start, stop), terms)

        with ThreadPoolExecutor(threads) as pool:
            totals = reduce(add, (pool.map if len(cuts) > 2 else map)(part, cuts, cuts[1:]))
        return (
            totals,
            RowBlock(
                self.window.start + first,
                self.index[first:],
                self.y[first:].copy(),  # It may be the caller's own array, which can change later.
                None if weights is None else weights[first:].copy(),
                None if self.job.tested else self.problem.groups,
                RowTerms(*(values[:, first:] for values in vars(terms).values())),
            ),
        )


class Bench:
    """A process's place for working on a job. It loads the rows and prepares the engines when first asked."""

    def __init__(self, job: Job, threads: int = 1) -> None:
        self.job, self.threads = job, threads
        self._lock = threading.RLock()
        self._kept: dict[str, Any] = {}
        self._seconds_each = np.inf

    @property
    def rows(self) -> Rows:
        return self._once("rows", lambda: Rows(self.job, range(self.job.survey.n_rows)))

    @property
    def passes(self) -> list[tuple[Resampling, list[tuple[list[int], Engine]]]]:
        """For each way of resampling: its engines, each with the positions of the models that it serves."""
        return self._once("passes", lambda: [(scheme, self._prepare(users)) for scheme, users in self.job.schemes()])

    @property
    def engines(self) -> list[Engine]:
        """The engine of each model."""
        served = {at: engine for _, engines in self.passes for positions, engine in engines for at in positions}
        return [served[at] for at in sorted(served)]

    def tally(self, replicates: range) -> Tally:
        """Run some replicates of one branch."""
        rows, records = self.rows, []
        sums = rows.no_sums()
        with self.fitting() as heard:
            for some in self._batches(replicates):
                for resampling, engines in self.passes:
                    batch = rows.draw(resampling, some)
                    for positions, engine in engines:
                        records.append(rows.add(sums, positions, batch, engine.predict(batch)))
        names = tuple((engine.name, engine.reason) for engine in self.engines)
        branch = replicates.start % BRANCHES
        return Tally(self.job.loss, {branch: sums}, np.concatenate(records, dtype=RECORD), names, counted(heard))

    def summarise(self, tally: Tally) -> tuple[Tally, Totals, RowBlock]:
        """All that the client needs of a tally, which is much less than its sums."""
        return replace(tally, sums={}), *self.rows.summarise(tally, self.threads)

    @contextmanager
    def fitting(self) -> Iterator[list[Remark]]:
        """The surroundings of every fit: one thread, the caller's scikit-learn settings, warnings collected."""
        with overhearing() as heard, config_context(**self.job.sklearn_config):
            yield heard

    def on_batch(self, n_replicates: float) -> None:
        """Called after each batch. A pool in this process puts its own function here."""

    def _batches(self, replicates: range) -> Iterator[range]:
        """As many replicates at a time as fit a bound on memory and one on time."""
        least = max(engine.min_batch for engine in self.engines)
        while replicates:
            size = max(least, min(self.rows.batch_size, int(BATCH_SECONDS / self._seconds_each)))
            taken, replicates, began = replicates[:size], replicates[size:], time.perf_counter()
            yield taken
            self._seconds_each = (time.perf_counter() - began) / len(taken)
            self.on_batch(len(taken))

    def _prepare(self, positions: list[int]) -> list[tuple[list[int], Engine]]:
        chosen = choose([self.job.models[at] for at in positions], self.rows.problem, self.job.engine)
        return [([positions[at] for at in served], engine) for served, engine in chosen]

    def _once(self, key: str, make: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._kept:
                self._kept[key] = make()
            return self._kept[key]
