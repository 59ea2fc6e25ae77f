"""From the models as a caller gives them to the models that are fitted. Python and the command line both come here."""

from collections.abc import Mapping
from dataclasses import replace

from sklearn.pipeline import Pipeline

from daskboot.api.options import Options
from daskboot.api.study import Study, with_public_names
from daskboot.api.validation import require_model
from daskboot.data.dataset import Source
from daskboot.data.sources.joined import survey_test_set
from daskboot.data.types import Map
from daskboot.errors import InputError, suggest
from daskboot.models.built import Built, as_estimator, constant_model, name_of, specimen
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import parameter_names, variant
from daskboot.plan import REFIT
from daskboot.preparation.expression import written_model
from daskboot.preparation.following import speak_of_columns
from daskboot.preparation.short_names import SHORT_NAMES, Task, kept_from_zero, short_model
from daskboot.preparation.steps import Prepared, with_needed_steps, with_steps
from daskboot.preparation.treatments import near_twins
from daskboot.stats.losses import Loss, loss_named


def prepared_study(
    study: Study, source: Source, test: Source | None, options: Options, run: Map, task: Task | None = None
) -> Study:
    """The study with each model behind the steps that it needs, and notes on the steps and on how the data was read.

    Steps are added last, so that a sweep sets the estimator's own parameters, and the steps suit each value.
    """
    loss = None if options.loss == "auto" else loss_named(options.loss)
    if task is None and loss is not None:
        task = _task_of(loss)
    to_suit = loss or (loss_named("brier") if study.kind == "diagnosis" else None)  # A diagnosis needs probabilities.
    # A model that several entries have stays one object, so that they share their work.
    given = {id(model): model for model in study.models}
    chosen = {key: _chosen(model, source, task, to_suit, run) for key, model in given.items()}
    bare = [_with_settings(chosen[id(entry.model)].model, entry.settings) for entry in study.entries]
    for model in bare:
        require_model(model, weighted=options.sample_weight is not None)
    source.survey(labels=False, run=run)
    if test is not None:
        survey_test_set(test, labels=False, run=run)

    with_their_steps: dict[int, Prepared] = {}
    entries = []
    notes = []
    for entry, model in zip(study.entries, bare, strict=True):
        short_name = _short_name(entry.model)
        if id(model) not in with_their_steps:
            with_their_steps[id(model)] = _with_steps(model, short_name, source, test, loss, options, run)
        prepared = with_their_steps[id(model)]
        entries.append(replace(entry, model=prepared.model, bare=model, short_name=short_name))
        notes.append([*chosen[id(entry.model)].notes, *prepared.notes])
    study = with_public_names(replace(study, entries=entries))
    return replace(study, notes=(*_on_reading(source, test), *_on_labels(source, run), *_merged(notes, study)))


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
    return Prepared(as_estimator(written_model(model.strip(), task) if isinstance(model, str) else model))


def _with_settings(model: Estimator, settings: Mapping[str, object]) -> Estimator:
    by_full_name = {_full_name(model, name): value for name, value in settings.items()}
    if len(by_full_name) < len(settings):
        raise InputError("param_grid names one parameter twice.")
    return variant(model, by_full_name) if settings else model


def _full_name(model: Estimator, parameter: str) -> str:
    """The name for `set_params`. In a Pipeline, a bare name means that parameter of the last step."""
    known = parameter_names(model)
    example = specimen(model)
    last = f"{example.steps[-1][0]}__" if isinstance(example, Pipeline) else ""
    for name in (parameter, f"{last}{parameter}"):
        if name in known:
            return name
    hint = suggest(parameter, [name.removeprefix(last) for name in known])
    raise InputError(f"{name_of(model)} has no parameter {parameter!r}. {hint}")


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
    """Each line once, with the models that it is about, unless it is about all or names its model."""
    merged = []
    for line in dict.fromkeys(line for lines in notes for line in lines):
        about = [str(entry.name) for entry, lines in zip(study.entries, notes, strict=True) if line in lines]
        is_plain = len(about) == len(notes) or line.startswith(tuple(f"{name} is " for name in SHORT_NAMES))
        merged.append(line if is_plain else f"{line} [{', '.join(about)}]")
    return merged
