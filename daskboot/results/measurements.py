"""Reading what a diagnosis measured out of its outcome."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from daskboot.outcome import Outcome, RowBlock
from daskboot.plan import Plan, Role
from daskboot.results.units import Units
from daskboot.stats.diagnosis.curve import Curve
from daskboot.stats.diagnosis.design import panel_share
from daskboot.stats.diagnosis.holdouts import CURVE_FOLDS, Bags, UnitIndex, fold_of
from daskboot.stats.diagnosis.measurements import Measurements, Member, Tuning
from daskboot.stats.diagnosis.reference import ratio
from daskboot.stats.diagnosis.sample import CROSS_FITS, Sample
from daskboot.stats.means import Mean, RunningMean
from daskboot.stats.resampling import Population
from daskboot.stats.uncertainty import estimates

BASE = 0  # the position in the plan of the base method's run
_COMPARED = (Role.FOLDS, Role.CURVE, Role.PANEL_FOLDS, Role.PANEL_WIDER, Role.PANEL_BAGS)  # by their predictions


def measurements(outcome: Outcome) -> Measurements:
    fits = _Fits(outcome)
    rows = _SampledRows.of(outcome)
    plain, corrected = estimates(outcome.totals, outcome.tally.loss, outcome.n_resamples)
    bagged_error, variance, _ = corrected.value[BASE].tolist()
    bagged_spread, variance_spread, _ = corrected.standard_error[BASE].tolist()
    (folds,) = fits.of(Role.FOLDS)
    shuffles = fits.pairs(Role.APART, Role.WITHIN)
    steps = fits.of(Role.CURVE)
    held_out = _HeldOut.of(outcome, folds)
    return Measurements(
        n_rows=_training_size(outcome),
        n_scored=held_out.n_rows,
        n_features=outcome.plan.data.n_features,
        sample=rows.sample,
        baseline_error=outcome.baseline.error,
        baseline_losses=rows.baseline_losses,
        folds=held_out.loss,
        folds_error=float(held_out.loss.value) * held_out.correction,
        bootstrap_variance=variance,
        bagged_error=bagged_error,
        monte_carlo_error=(variance_spread, bagged_spread),
        row_variances=rows.variances,
        row_bagged_errors=rows.bagged_errors,
        apart=plain.value[[apart for apart, _ in shuffles], 1],
        within=plain.value[[within for _, within in shuffles], 1],
        curve=fits.curve(folds, rows),
        is_forecast=outcome.plan.is_forecast,
        smaller_fits=rows.predictions[steps[-1]] if steps else None,
        model=rows.member("", folds, BASE),
        panel=[rows.member(*member) for member in fits.panel()],
        tuning=_tuning(outcome, fits.of(Role.TUNING), rows),
    )


def _tuning(outcome: Outcome, entries: list[int], rows: "_SampledRows") -> Tuning | None:
    """A candidate is left out if it has failed, or has predicted what the loss cannot take."""
    kept = defaultdict(list)
    for (at, _), fold in sorted(outcome.tally.predictions.items()):
        kept[at].append(fold)
    own, *others = entries or [BASE]
    changes = [model.changes for model in outcome.plan.models]
    if own == BASE or changes[own] or not kept[own]:
        return None
    sample = rows.sample.take(rows.positions.searchsorted(np.concatenate([positions for positions, _ in kept[own]])))
    predictions = {at: np.concatenate([values for _, values in kept[at]]) for at in entries}
    with np.errstate(all="ignore"):
        valid = [at for at in entries if np.isfinite(sample.losses(predictions[at])).all()]
    candidates = {at: predictions[at] for at in others if at in valid}
    if own not in valid or not candidates or sample.units.max() == 0:
        return None
    return Tuning(sample, predictions[own], candidates, np.array([len(changes[at]) for at in candidates]))


def mean_drawn(outcome: Outcome, entry: int) -> int:
    """The rows in each of an entry's fits."""
    return round(outcome.tally.records_of(entry)["n_drawn"].mean())


def member_names(plan: Plan, *roles: Role) -> dict[int, str]:
    """The names of the panel's members that have these roles, under their positions in the plan."""
    entries = [at for role in roles for at in plan.entries(role)]
    return {at: plan.models[at].name[-1] for at in entries}  # An entry is named (role, number, the member's name).


def _training_size(outcome: Outcome) -> int:
    plan = outcome.plan
    if plan.is_forecast:
        return mean_drawn(outcome, plan.entries(Role.FOLDS)[0])
    return (
        plan.data.n_rows
        if plan.models[BASE].resampling.get("max_samples") in (None, 1.0)
        else mean_drawn(outcome, BASE)
    )


@dataclass(frozen=True)
class _HeldOut:
    """All rows that the folds predict: a sample would lack the worst."""

    n_rows: int
    loss: Mean
    correction: float  # how much more the resamples' fits err on all rows than on these

    @classmethod
    def of(cls, outcome: Outcome, folds: int) -> "_HeldOut":
        units = Units(outcome)
        running = RunningMean()
        n_rows = 0
        of_base = np.zeros((2, 2))  # the loss and the weight, of all rows and of the held-out ones
        for block in outcome.blocks:
            terms = block.terms
            is_held_out = terms.n_oob[folds] > 0
            n_rows += int(np.count_nonzero(is_held_out))
            running.add(
                terms.bias_squared[folds] + terms.variance[folds], block.weights_of(is_held_out), units.of(block)
            )
            errors = np.nan_to_num(terms.bias_squared[BASE] + terms.variance[BASE])
            for sums, wanted in zip(of_base, (True, is_held_out), strict=True):
                weights = block.weights_of((terms.n_oob[BASE] > 0) & wanted)
                sums += errors @ weights, weights.sum()
        on_all_rows, on_held_out = (ratio(*sums) for sums in of_base.tolist())
        return cls(n_rows, Mean.of(running.sums), ratio(on_all_rows, on_held_out) or 1.0)


class _Fits:
    """Finds the fits of each role in the plan."""

    def __init__(self, outcome: Outcome) -> None:
        self.plan = outcome.plan
        self.tally = outcome.tally
        records = self.tally.records
        self.failed = set(records["model"][np.isnan(records["loss"])].tolist())

    def of(self, role: Role) -> list[int]:
        """The positions in the plan of a role's entries. An entry of which any fit has failed is left out."""
        return [at for at in self.plan.entries(role) if at not in self.failed]

    def pairs(self, first: Role, second: Role) -> list[tuple[int, int]]:
        """As `of`, for two roles that have an entry for each shuffle."""
        pairs = zip(self.plan.entries(first), self.plan.entries(second), strict=True)
        return [pair for pair in pairs if self.failed.isdisjoint(pair)]

    def panel(self) -> list[tuple[str, int, int]]:
        """Each member's name, and the entries of its folds and of its bags. Without bags, the folds stand for both."""
        bags = {name: at for at, name in member_names(self.plan, Role.PANEL_BAGS).items()}
        folds = member_names(self.plan, Role.PANEL_FOLDS, Role.PANEL_WIDER)
        members = [(name, at, bags.get(name, at)) for at, name in folds.items()]
        return [member for member in members if self.failed.isdisjoint(member[1:])]

    def curve(self, folds: int, rows: "_SampledRows") -> Curve | None:
        """None if the model could be fitted at fewer than three sizes, which leaves the curve's shape open."""
        entries = [*self.of(Role.CURVE), folds]
        steps = [self.tally.records_of(at) for at in entries]
        if len(steps) < 3:
            return None
        sizes = np.array([step["n_drawn"][step["n_oob"] > 0].mean() for step in steps])
        if len(steps[0]) == 1:  # One hold-out: parts of its rows take the place of the folds.
            sample = rows.sample
            parts = sample.units % CURVE_FOLDS
            of_rows = [sample.weights * sample.losses(rows.predictions[at]) for at in entries]
            sums = np.array([np.bincount(parts, each, CURVE_FOLDS) for each in (sample.weights, *of_rows)])
            return Curve(sizes, sums[1:], sums[0])
        losses = np.array([step["loss"].reshape(len(steps[0]), -1).sum(axis=1) for step in steps])
        return Curve(sizes, losses, steps[0]["weight"])


@dataclass(frozen=True)
class _SampledRows:
    """The rows on which the models are compared. They are few, however large the data is."""

    sample: Sample
    positions: np.ndarray  # in the table
    baseline_losses: np.ndarray
    predictions: dict[int, np.ndarray]  # (rows, width), under the position in the plan
    n_oob: dict[int, np.ndarray]
    variances: np.ndarray  # the base method's terms, without their bias from a finite number of resamples
    bagged_errors: np.ndarray

    @classmethod
    def of(cls, outcome: Outcome) -> "_SampledRows":
        n_groups = _count_groups(outcome)
        entries = [BASE, *(at for role in _COMPARED for at in outcome.plan.entries(role))]
        parts, labels = zip(*(_sampled(block, outcome, n_groups, entries) for block in outcome.blocks), strict=True)
        rows = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        units = np.unique(rows["unit"], return_inverse=True)[1]
        index = labels[0].append(list(labels[1:]))
        sample = Sample(outcome.tally.loss, rows["y"], rows["weight"], units, rows["fold"], index)
        misbooked = rows["variance"] / np.maximum(rows["n_oob"][:, BASE] - 1, 1)
        predictions = dict(zip(entries, rows["prediction"].swapaxes(0, 1), strict=True))
        n_oob = dict(zip(entries, rows["n_oob"].T, strict=True))
        terms = rows["variance"] + misbooked, rows["bias"] - misbooked
        return cls(sample, rows["position"], rows["baseline"], predictions, n_oob, *terms)

    def member(self, name: str, folds: int, bags: int) -> Member:
        """A row that was never out of bag takes its prediction from the folds."""
        bagged = np.where(self.n_oob[bags][:, None] > 0, self.predictions[bags], self.predictions[folds])
        return Member(name, self.predictions[folds], bagged)


def _sampled(
    block: RowBlock, outcome: Outcome, n_groups: int, entries: list[int]
) -> tuple[dict[str, np.ndarray], pd.Index]:
    """Arrays whose first axis is the block's rows in the sample, and those rows' labels."""
    used, units, folds = _units(block, outcome.plan, n_groups)
    columns = {
        "position": block.start + np.arange(len(block.y)),
        "y": block.y,
        "weight": np.ones(len(block.y)) if block.weights is None else block.weights,
        "unit": units,
        "fold": folds,
        "baseline": outcome.baseline.losses(block),
        "prediction": block.terms.prediction[entries].swapaxes(0, 1),
        "n_oob": block.terms.n_oob[entries].T.astype(np.int32),
        "bias": block.terms.bias_squared[BASE],
        "variance": block.terms.variance[BASE],
    }
    return {name: values[used] for name, values in columns.items()}, block.index[used]


def _units(block: RowBlock, plan: Plan, n_groups: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of a block's rows are in the sample, and every row's unit and fold."""
    (folds,) = plan.entries(Role.FOLDS)
    if plan.is_forecast:
        assert block.groups is not None
        return np.flatnonzero(block.terms.n_oob[folds]), block.groups, block.groups % CROSS_FITS
    block_length = plan.models[folds].resampling["block_length"]
    window = range(block.start, block.start + len(block.y))
    population = Population(plan.data.n_rows, window, groups=block.groups, n_groups=n_groups)
    units = UnitIndex.of(population, block_length)
    scheme = Bags(replicates=range(0), block_length=block_length, sample=_compared_share(plan))
    used = scheme.rows_used(population, plan.random_state)
    return used, units.of_row + units.window.start, fold_of(units, plan.random_state, CROSS_FITS)[units.of_row]


def _compared_share(plan: Plan) -> float:
    wider = (plan.models[at].resampling["scored"] for at in plan.entries(Role.PANEL_WIDER))
    return next(wider, panel_share(plan.data.n_rows, plan.data.n_features))


def _count_groups(outcome: Outcome) -> int:
    if not outcome.plan.data.grouped:
        return 0
    return 1 + max(int(block.groups.max()) for block in outcome.blocks if block.groups is not None)
