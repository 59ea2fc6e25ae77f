"""The passes over the blocks: one for the targets and the pipeline's steps, then one for each Newton step."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from daskboot.engines.base import BlockDraws, BlockEngine, Engine, Fit, Fits, Gatherer, ResampleSize, SeparateFits
from daskboot.engines.linear.slabs import Encoder, Slab, read_part
from daskboot.engines.newton.descent import Descent, Sums
from daskboot.engines.newton.families import Family, TargetSums, family_of, require_known
from daskboot.engines.numerics.arrays import row_weights
from daskboot.engines.numerics.basis import Basis, medians
from daskboot.engines.registry import entry_for
from daskboot.engines.wrappers.steps import steps_of
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator
from daskboot.models.fitting import blaming
from daskboot.models.inspection import served_step
from daskboot.plan import Gathers
from daskboot.problem import Problem
from daskboot.stats.batch import Batch

MOST_COEFFICIENTS = 2_000  # With more, a Hessian takes longer than the hundred gradients of the model's own solver.
MOST_STEPS = 50  # Only classes that a feature separates, with no penalty, have no optimum to reach.
NEAR = 0.05**2  # the mean squared change in the scores, after which a descent is as near as another resample's optimum
HESSIAN_COPIES = 4  # as they are added up and solved


@dataclass(frozen=True)
class Outline:
    """What R replicates must know of some rows before their first step."""

    replicates: np.ndarray
    centre: np.ndarray  # as in a `Slab`
    observed: list[Any]  # by each recoder of the pipeline's steps
    targets: list[TargetSums]


class NewtonBlocks(Engine, BlockEngine, Gatherer):
    """The first pass. Its `problem` is a sample of the rows, which may set how sums are kept but never the answer."""

    reason = "The data is larger than memory, so Newton's method finds the optimum from sums over the blocks."
    gathers = Gathers.SUMS
    min_batch = 20
    finds_optimum = True
    stops_by_rounding = True

    def __init__(self, models: Sequence[Estimator], problem: Problem) -> None:
        super().__init__(models, problem)
        self.finals = [served_step(model) for model in models]
        entry_for(self.finals[0])  # It raises for any other wrapper than a pipeline.
        for final in self.finals:
            require_known(final)
        if problem.y.ndim != 1:
            raise Unsupported("The model takes a single column of targets.")
        steps = steps_of(models[0], problem)
        self.shared, X = read_part(steps, problem)
        basis = Basis(medians(X), np.array(sorted(self.shared.filled), int), np.empty(0))
        self.encoder = Encoder(steps, self.finals[0], basis, X)
        n_scores = 1 if problem.classes is None or len(problem.classes) == 2 else len(problem.classes)
        if n_scores * X.shape[1] > MOST_COEFFICIENTS:
            raise Unsupported("The model has too many coefficients for Newton's method.")
        self.hessian_bytes = 8 * (n_scores * basis.size) ** 2

    def replicate_bytes(self, size: ResampleSize) -> float:
        return HESSIAN_COPIES * self.hessian_bytes * len(self.models)

    def fit(self, batch: Batch) -> Fits:
        fitter: Fits | Gatherer = self
        while isinstance(fitter, Gatherer):
            fitter = fitter.solve(fitter.gather(BlockDraws(self.problem, 0, batch)))
        return fitter

    def gather(self, block: BlockDraws) -> Outline:
        def of_slab(slab: Slab) -> Outline:
            counts = np.ascontiguousarray(batch.counts[:, slab.rows])
            targets = [_target_sums(rows, slab.rows, own, weights[slab.rows]) for own in counts]
            return Outline(batch.replicates, slab.centre, slab.shared.observe(counts), targets)

        rows, _, batch = block
        weights = row_weights(rows)
        return self.merge(*map(of_slab, self.encoder.slabs(rows, batch.replicates[0])))

    def merge(self, *parts: Outline) -> Outline:
        return reduce(_both, parts)

    def solve(self, merged: Outline) -> Fits | Gatherer:
        encoder = self.encoder.about(merged.centre)
        basis = encoder.basis
        recoding, irregular = self.shared.recoding_from(merged.observed, len(merged.replicates))
        coding = basis.coding(recoding, len(merged.replicates))
        descents = {}
        for r, replicate in enumerate(merged.replicates.tolist()):
            for at, final in enumerate(self.finals):
                with blaming(final, replicate):
                    if irregular[r]:
                        raise ValueError("a feature has no value in the drawn rows")
                    family = family_of(final, merged.targets[r], self.problem.classes)
                (features,) = basis.spread(
                    np.eye(len(basis.centre))[None], coding.of(np.array([r])), final.fit_intercept
                )
                descents[r, at] = Descent.starting(family, features, final.fit_intercept)
        return Stepping(encoder, merged.replicates, descents, NEAR * merged.targets[0].n_drawn.sum())


@dataclass(frozen=True)
class Stepping(Gatherer):
    """Each further pass. The first descent goes ahead alone until it is near its optimum, and so near all others'."""

    encoder: Encoder
    replicates: np.ndarray
    descents: dict[tuple[int, int], Descent]  # under the positions of the replicate and the model
    near: float  # the length of a step after which the others follow
    is_led: bool = True
    n_steps: int = 0

    def gather(self, block: BlockDraws) -> dict[tuple[int, int], Sums]:
        def of_slab(slab: Slab) -> dict[tuple[int, int], Sums]:
            own = slab.rows
            return {
                (r, at): descent.sums(slab.design, rows.y[own], batch.counts[r, own], weights[own])
                for (r, at), descent in moving.items()
            }

        rows, _, batch = block
        weights = row_weights(rows)
        moving = {key: each for key, each in self.descents.items() if not each.is_done}
        if self.is_led:
            moving = dict(list(moving.items())[:1])
        return reduce(self.merge, map(of_slab, self.encoder.slabs(rows, self.replicates[0])))

    def merge(self, *parts: dict[tuple[int, int], Sums]) -> dict[tuple[int, int], Sums]:
        return {key: reduce(Sums.plus, (part[key] for part in parts)) for key in parts[0]}

    def solve(self, merged: dict[tuple[int, int], Sums]) -> Fits | Gatherer:
        moved = {key: self.descents[key].after(sums) for key, sums in merged.items()}
        later = replace(self, descents=self.descents | moved, n_steps=self.n_steps + 1)
        for lead in moved.values() if self.is_led else ():
            if lead.is_done or lead.step_length <= self.near or later.n_steps == MOST_STEPS // 2:
                following = {key: each.following(lead) for key, each in self.descents.items()}
                later = replace(later, descents=following | moved, is_led=False)
        n_moving = sum(not each.is_done for each in later.descents.values())
        if n_moving and later.n_steps < MOST_STEPS:
            return later
        for _ in range(n_moving):
            warnings.warn(f"Newton's method had not converged in {MOST_STEPS} steps.", ConvergenceWarning, stacklevel=1)
        return later._fits()

    def _fits(self) -> Fits:
        n_models = len(self.descents) // len(self.replicates)
        fits = []
        for r, replicate in enumerate(self.replicates.tolist()):
            own = [self.descents[r, at] for at in range(n_models)]
            fits.append(NewtonFit(self.encoder, replicate, own[0].family, [each.coefficients for each in own]))
        return SeparateFits(n_models, fits)


@dataclass(frozen=True)
class NewtonFit(Fit):
    encoder: Encoder
    replicate: int
    family: Family
    coefficients: list[np.ndarray]  # each model's

    def predict(self, rows: Problem, at: np.ndarray) -> np.ndarray:
        values = np.empty((len(self.coefficients), len(at), rows.width))
        for slab in self.encoder.slabs(rows, self.replicate):
            span = slice(*at.searchsorted(np.array([slab.rows.start, slab.rows.stop], at.dtype)))
            for coefficients, out in zip(self.coefficients, values, strict=True):
                out[span] = self.family.answers(slab.design.scores(coefficients, at[span] - slab.rows.start), rows)
        return values


def _target_sums(rows: Problem, some: slice, counts: np.ndarray, weights: np.ndarray) -> TargetSums:
    y = rows.y[some]
    mass = counts * weights
    if rows.classes is None:
        return TargetSums(counts.sum(keepdims=True), mass.sum(keepdims=True), mass @ y, y[counts > 0].min(initial=1))
    return TargetSums(np.bincount(y, counts, len(rows.classes)), np.bincount(y, mass, len(rows.classes)), 0, 0)


def _both(one: Outline, other: Outline) -> Outline:
    return Outline(
        replicates=one.replicates,
        centre=np.where(np.isnan(one.centre), other.centre, one.centre),
        observed=[own + more for own, more in zip(one.observed, other.observed, strict=True)],
        targets=[own.plus(more) for own, more in zip(one.targets, other.targets, strict=True)],
    )
