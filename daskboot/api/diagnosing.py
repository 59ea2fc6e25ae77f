"""Widening the base method's job into a diagnosis: more fits of the model, and a panel of other models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from daskboot.api.options import Options
from daskboot.api.preparing import own_model
from daskboot.data.types import Map
from daskboot.engines.assembly import sharing_passes
from daskboot.errors import InputError
from daskboot.job import Job
from daskboot.models.description import describe, shown
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import parameters, variant
from daskboot.models.tuning import candidates
from daskboot.plan import Changes, ModelPlan, Role
from daskboot.preparation.expression import written_model
from daskboot.stats.diagnosis.design import N_FOLDS, Others, Sizes, extra_fits, forecast_fits
from daskboot.stats.losses import Loss, Pinball
from daskboot.stats.resampling import BlockBootstrap, Bootstrap, Forecast, RollingOrigins

LEAST_ROWS = 30  # With fewer, the smallest fits would have only a handful.
LEAST_ORIGINS = 3
MOST_ROWS_FOR_A_PROGRAM = 5_000  # A quantile's line is a linear program, whose time grows as the square of the rows.
WIDER_MODEL = "boosting"  # Of the usual models it gains most from many rows, and is quick to fit on them.
GROUPS_COUNTED_IN = 2**20  # rows: as many of the groups as a large table's design needs to know of


@dataclass(frozen=True)
class _Panel:
    members: dict[str, Estimator]  # each under its text, as `--model` takes it
    notes: Sequence[str] = ()
    has_wider: bool = False  # whether the last member is trained on more rows than the others


def require_diagnosable(options: Options) -> None:
    """Refuse the keywords of the other verbs that have no meaning for a diagnosis."""
    if options.tol is not None:
        raise InputError("diagnose takes no `tol`: its intervals come from the rows, more than from the resamples.")
    if options.test is not None:
        raise InputError(
            "diagnose takes no `test`: it makes its own folds. For a forecast give it a Forecast (--time)."
        )
    if (options.n_resamples or N_FOLDS) < N_FOLDS:
        raise InputError(f"diagnose needs at least {N_FOLDS} resamples, one for each of its folds.")
    if options.loss == "zero_one":
        raise InputError("A count of wrong labels has no noise, bias and variance that add up. Use the Brier score.")
    scheme = options.resampling
    if not (isinstance(scheme, BlockBootstrap | Forecast | None) or (isinstance(scheme, Bootstrap) and scheme.replace)):
        raise InputError(
            "diagnose makes its own folds, so it takes a Bootstrap with replacement, a BlockBootstrap or a Forecast."
        )


def as_diagnosis(job: Job, bare: Estimator, run: Map) -> Job:
    """`job` is the base method's, for one model. `bare` is that model without the steps that were added."""
    data = job.plan.data
    given = job.resamplings[0]
    block_length = given.length if isinstance(given, BlockBootstrap) else 1
    sizes = _sizes(job, block_length)
    if sizes.n_training < LEAST_ROWS:
        raise InputError(f"diagnose needs at least {LEAST_ROWS} rows, and there are {sizes.n_training} to train on.")
    panel = _panel(job, sizes, run)
    texts = list(panel.members)
    tunings = _tunings(job.models[0], bare)
    others = Others(len(texts), panel.has_wider, isinstance(job.loss, Pinball), len(tunings))
    if isinstance(given, RollingOrigins):
        _require_origins(len(given.origins), job.plan.cap)
        design = forecast_fits(given, others)
    else:
        max_samples = given.max_samples if isinstance(given, Bootstrap) else None
        design = extra_fits(sizes, others, block_length=block_length, max_samples=max_samples)
    (base,) = job.plan.models
    entries = [(job.models[0], given, base)]
    for fits in design:
        fits.resampling.check(data.n_rows, grouped=False, tested=False)
        planned = replace(base, resampling=fits.resampling.describe(), role=fits.role)
        if fits.member is None:
            entries.append((job.models[0], fits.resampling, planned))
        elif fits.role is Role.TUNING:
            entries += [(each, fits.resampling, replace(planned, changes=own)) for own, each in tunings[fits.member]]
        else:
            text = texts[fits.member]
            name = (fits.role.value, fits.member, text)
            planned = ModelPlan(name, describe(panel.members[text]), planned.resampling, role=fits.role)
            entries.append((panel.members[text], fits.resampling, planned))
    models, resamplings, plans = zip(*entries, strict=True)
    why_untuned = "" if tunings else f"daskboot knows no parameter of {base.estimator_class} to tune"
    on_params = [f"{name}: the other models and the baseline must do without it" for name in job.params.per_row]
    plan = replace(job.plan, models=plans, notes=(*job.plan.notes, *panel.notes, *on_params), why_untuned=why_untuned)
    return replace(job, plan=plan, models=models, resamplings=resamplings)


def _require_origins(n_origins: int, n_resamples: int) -> None:
    if n_origins < LEAST_ORIGINS:
        raise InputError(f"diagnose needs {LEAST_ORIGINS} origins for its intervals, and the Forecast has {n_origins}.")
    if n_resamples < 2 * n_origins:
        raise InputError(f"diagnose needs at least {2 * n_origins} resamples, two for each of the Forecast's origins.")


def _tunings(model: Estimator, bare: Estimator) -> list[list[tuple[Changes, Estimator]]]:
    """The model as it is and under each candidate's settings, in sets that can share their fits."""
    inside = (f"{name}__" for name, value in parameters(model).items() if value is bare)
    prefix = next(inside, "")
    if not (found := candidates(bare if prefix else model)):
        return []
    changes = [tuple((each.name, shown(each.old), shown(each.new)) for each in own) for own in [(), *found]]
    models = [model, *(variant(model, {prefix + each.name: each.new for each in own}) for own in found)]
    return [[(changes[at], models[at]) for at in sharing] for sharing in sharing_passes(models)]


def _sizes(job: Job, block_length: int) -> Sizes:
    """Groups are counted among the first rows alone, so a count of them in `max_samples` gives only a rough size."""
    data = job.plan.data
    n_units = least_units = -(-data.n_rows // block_length)
    if job.copies is not None:
        n_units = least_units = int(job.copies.max()) + 1
    elif data.grouped:
        groups = job.source.without_features().read(0, min(data.n_rows, GROUPS_COUNTED_IN)).groups
        assert groups is not None
        least_units = len(pd.unique(groups))
        n_units = least_units * data.n_rows // len(groups)
    n_training = min(job.resamplings[0].most_drawn(data.n_rows, n_units), data.n_rows)
    return Sizes(data.n_rows, data.n_features, n_training, least_units)


def _panel(job: Job, sizes: Sizes, run: Map) -> _Panel:
    """The other models. Between them they suit lines, curves, steps and interactions."""
    if sparse.issparse(job.source.read(0, 0).X):
        return _Panel({text: written_model(text) for text in _sparse_panel_texts(job.loss)})
    try:
        prepared = {text: own_model(text, job.source, job.loss, run) for text in _panel_texts(job.loss, sizes)}
    except InputError:  # No column can serve as it is.
        return _behind_own_steps(job)
    members = {text: each.model for text, each in prepared.items()}
    unread = list(dict.fromkeys(each.unread for each in prepared.values() if each.unread))
    if unread and (_has_steps(job.models[0]) or job.source.read(0, 0).X.ndim == 1):
        return _behind_own_steps(job)
    if not sizes.has_wider_member or job.plan.is_forecast:
        return _Panel(members, unread)
    members[WIDER_MODEL] = own_model(WIDER_MODEL, job.source, job.loss, run).model
    return _Panel(members, unread, has_wider=True)


def _behind_own_steps(job: Job) -> _Panel:
    """For features such as free text. If the model has no steps that read them, there is no panel."""
    if not _has_steps(model := job.models[0]):
        return _Panel({})
    last_name, _ = model.steps[-1]
    members = {text: variant(model, {last_name: written_model(text)}) for text in _sparse_panel_texts(job.loss)}
    return _Panel(members, ["the other models stand behind this model's own steps, which alone can read the features"])


def _has_steps(model: Estimator) -> bool:
    return isinstance(model, Pipeline) and len(model.steps) > 1


def _sparse_panel_texts(loss: Loss) -> list[str]:
    """Models that take any matrix, however wide and sparse."""
    if loss.output != "value":
        return ["LogisticRegression(max_iter=1000)", "ExtraTreesClassifier(n_estimators=10, min_samples_leaf=3)"]
    if isinstance(loss, Pinball):
        return [f"GradientBoostingRegressor(loss='quantile', alpha={loss.quantile}, max_features='sqrt')"]
    if loss.quadratic:
        return ["Ridge()", "ExtraTreesRegressor(n_estimators=10, min_samples_leaf=3, max_features='sqrt')"]
    return ["PoissonRegressor(alpha=0.001, max_iter=1000)"]


def _panel_texts(loss: Loss, sizes: Sizes) -> list[str]:
    if loss.output != "value":
        leaf = 3 if loss.quadratic else 15  # Small leaves give probabilities of 0, which a logarithm cannot bear.
        trees = f"ExtraTreesClassifier(n_estimators=10, min_samples_leaf={leaf}, max_features=1.0)"
        return ["logistic", trees, "HistGradientBoostingClassifier(max_leaf_nodes=8)", "mlp"]
    if isinstance(loss, Pinball):
        booster = f"HistGradientBoostingRegressor(loss='quantile', quantile={loss.quantile}, max_leaf_nodes=8)"
        return [booster, "linear"] if sizes.n_rows <= MOST_ROWS_FOR_A_PROGRAM else [booster]
    if loss.quadratic:
        trees = "ExtraTreesRegressor(n_estimators=10, min_samples_leaf=3)"
        return ["ridge", trees, "HistGradientBoostingRegressor(max_leaf_nodes=8)", "mlp"]
    # Models for a deviance must never predict a rate of zero.
    trees = "ExtraTreesRegressor(n_estimators=10, min_samples_leaf=5, criterion='poisson')"
    return ["linear", trees, "HistGradientBoostingRegressor(max_leaf_nodes=8, loss='poisson')"]
