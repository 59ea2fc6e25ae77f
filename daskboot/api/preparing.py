"""From the models as a caller gives them to those that are fitted. Python and the command line both come here."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

from daskboot.api.options import Options
from daskboot.api.study import Study
from daskboot.api.validation import require_model
from daskboot.data.dataset import Source
from daskboot.data.sources.joined import survey_test_set
from daskboot.data.types import Map
from daskboot.models.built import Built, constant_model
from daskboot.models.estimator import Estimator
from daskboot.plan import REFIT
from daskboot.preparation.following import speak_of_columns
from daskboot.preparation.short_names import SHORT_NAMES, Task, kept_from_zero, short_model
from daskboot.preparation.steps import Prepared, with_needed_steps, with_steps
from daskboot.preparation.treatments import near_twins
from daskboot.preparation.written import written_model
from daskboot.stats.losses import Loss, loss_named

# Makes a study of the models under their names, once each text among them has become an estimator.
StudyOf = Callable[[dict[Hashable, object]], Study]


def prepared_study(
    models: Mapping[Hashable, object],
    study_of: StudyOf,
    source: Source,
    test: Source | None,
    options: Options,
    run: Map,
    task: Task | None = None,
) -> Study:
    """The study with each model behind the steps that it needs, and notes on those and on how the data was read.

    Steps are added last, so that a sweep sets the estimator's own parameters, and the steps suit each value.
    """
    loss = None if options.loss == "auto" else loss_named(options.loss)
    if task is None and loss is not None:
        task = _task_of(loss)
    chosen = {name: _chosen(model, source, task, loss, run) for name, model in models.items()}
    study = study_of({name: choice.model for name, choice in chosen.items()})
    if study.kind == "diagnosis" and loss is None and any(map(_short_name, models.values())):
        chosen = {name: _chosen(model, source, task, loss_named("brier"), run) for name, model in models.items()}
        study = study_of({name: choice.model for name, choice in chosen.items()})
    for model in study.models:
        require_model(model, weighted=options.sample_weight is not None)
    source.survey(labels=False, run=run)
    if test is not None:
        survey_test_set(test, labels=False, run=run)

    # A comparison has a model for each that was given. In any other study all stem from one.
    names = list(models) if len(models) > 1 else list(models) * len(study.models)
    short_names = [_short_name(models[name]) for name in names]
    done: dict[tuple[str | None, int], Prepared] = {}  # The same model twice stays one object, and shares its work.
    prepared = []
    for short_name, model in zip(short_names, study.models, strict=True):
        key = (short_name, id(model))
        if key not in done:
            done[key] = _with_steps(model, short_name, source, test, loss, options, run)
        prepared.append(done[key])

    on_models = [[*chosen[name].notes, *each.notes] for name, each in zip(names, prepared, strict=True)]
    return replace(
        study,
        models=[each.model for each in prepared],
        notes=(*_on_reading(source, test), *_on_labels(source, run), *_merged(on_models, study)),
        bare=study.models,
        short_names=short_names,
    )


def own_model(text: str, source: Source, loss: Loss, run: Map) -> Prepared:
    """A model of daskboot's own choosing, by short name or expression, behind all the steps that suit it."""
    return with_steps(_chosen(text, source, _task_of(loss), loss, run).model, source, run)


def _task_of(loss: Loss) -> Task:
    return "regression" if loss.output == "value" else "classification"


def _short_name(model: object) -> str | None:
    return model.strip() if isinstance(model, str) and model.strip() in SHORT_NAMES else None


def _chosen(model: object, source: Source, task: Task | None, loss: Loss | None, run: Map) -> Prepared:
    if name := _short_name(model):
        return short_model(name, source.survey(labels=True, run=run), task, loss)
    return Prepared(written_model(model.strip(), task) if isinstance(model, str) else model)  # type: ignore[arg-type]


def _with_steps(
    model: Estimator,
    short_name: str | None,
    source: Source,
    test: Source | None,
    loss: Loss | None,
    options: Options,
    run: Map,
) -> Prepared:
    if isinstance(model, Built):
        constant = None if options.engine == REFIT else constant_model(model)
        return Prepared(model if constant is None else constant)
    followed = speak_of_columns(options.params or {})
    if short_name is None:
        return with_needed_steps(model, source, run, test, followed)
    guarded = kept_from_zero(short_name, model, loss)
    prepared = with_steps(guarded.model, source, run, test, followed=followed)
    return replace(prepared, notes=[*guarded.notes, *prepared.notes])


def _on_reading(source: Source, test: Source | None) -> list[str]:
    theirs = [] if test is None else [note for note in test.notes if note not in source.notes]
    return [
        *(f"reading the data: {note}" for note in source.notes),
        *(f"reading the test set: {note}" for note in theirs),
    ]


def _on_labels(source: Source, run: Map) -> list[str]:
    if source.survey(labels=False, run=run).numeric:
        return []
    labels = source.survey(labels=True, run=run).labels
    twins = "" if labels is None else near_twins(labels.tolist())
    return [f"target: {twins}"] if twins else []


def _merged(notes: list[list[str]], study: Study) -> list[str]:
    """Each line once, saying which models it is about unless that is all of them or plain from the line."""
    merged = []
    for line in dict.fromkeys(line for lines in notes for line in lines):
        about = [str(name) for name, lines in zip(study.names, notes, strict=True) if line in lines]
        is_plain = len(about) == len(notes) or line.startswith(tuple(f"{name} is " for name in SHORT_NAMES))
        merged.append(line if is_plain else f"{line} [{', '.join(about)}]")
    return merged
