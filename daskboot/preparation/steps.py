"""Putting the steps that a raw table needs in front of a bare estimator."""

from dataclasses import dataclass, field, replace

from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from daskboot.data.dataset import Source
from daskboot.data.profile import ColumnProfile, is_dense_table
from daskboot.data.text import listed, other_spellings
from daskboot.data.types import ColumnName, Dtype, Map, Table
from daskboot.errors import InputError
from daskboot.models.classes import descends_from, library
from daskboot.models.estimator import Estimator
from daskboot.models.inspection import parts
from daskboot.preparation.encoding import Treatments, encoding_steps
from daskboot.preparation.following import FollowedPipeline
from daskboot.preparation.identifiers import identifiers
from daskboot.preparation.needs import Needs, accepts, dtypes_of, forbidden_in_names, is_bare, is_number
from daskboot.preparation.transforms import holds_any, with_plain_names
from daskboot.preparation.treatments import Treatment, is_identifier, treat

_NETWORK_RANGE = (0.1, 30.0)  # A network does not reach targets of another magnitude in its few steps.
_MOST_ROUTINE_NAMES = 12
_LEFT_OUT = Treatment("leave out", "left out (a row number or identifier; naming it in --features keeps it)")


@dataclass(frozen=True)
class Prepared:
    model: Estimator
    notes: list[str] = field(default_factory=list)  # a line for each treatment, which names its columns
    unread: str = ""  # a sentence on the features that the model does not get, though they may hold signal


def with_steps(
    estimator: Estimator,
    source: Source,
    run: Map = map,
    test: Source | None = None,
    scaled: bool = True,
    followed: bool = False,
) -> Prepared:
    """A bare estimator behind all the steps that suit it to a source's features.

    With `scaled`, numbers are standardized unless the estimator is made of trees, and so is a network's target.
    With `followed`, arguments of the estimator's `fit` speak of the columns.
    """
    source.survey(labels=False, run=run)
    X = source.read(0, 0).X
    if not is_dense_table(X):
        return Prepared(estimator, unread="" if sparse.issparse(X) else "The features are not a table of columns.")
    _require_uniform_names(X)
    dtypes = dtypes_of(X)
    needs = Needs.of(estimator, dtypes, followed)
    standardized = scaled and not needs.is_trees
    treatments = _treatments(dtypes, _columns(source, test, run), source, needs, standardized)
    notes = _notes(treatments)
    if all(treatment.action == "leave out" for treatment in treatments.values()):
        raise InputError(f"No column can serve as a feature. {'; '.join(notes)}. Give a pipeline of your own.")

    steps = []
    if notes or not all(is_number(dtype) or name in needs.own_categories for name, dtype in dtypes.items()):
        steps = encoding_steps(dtypes, treatments, needs, standardized)
    keeps_names = not steps or (len(steps) == 1 and needs.keeps_columns)
    if keeps_names:
        renaming, renaming_notes = _renaming(estimator, X)
        steps += renaming
        notes += renaming_notes
    if scaled and _misses_target(estimator, source, run):
        from sklearn.compose import TransformedTargetRegressor

        estimator = TransformedTargetRegressor(estimator, transformer=StandardScaler())
        notes.append("target: standardized for the fit, and predictions scaled back")
    lost = [name for name, treatment in treatments.items() if treatment.loses_content]
    unread = f"Free text and objects cannot be read as features: {listed(lost)}." if lost else ""
    return Prepared(_behind(steps, estimator, followed), notes, unread)


def with_needed_steps(
    model: Estimator, source: Source, run: Map = map, test: Source | None = None, followed: bool = False
) -> Prepared:
    """The user's model as it is, unless it is a bare estimator that would fail on a column or learn an identifier."""
    source.survey(labels=False, run=run)
    X = source.read(0, 0).X
    if _has_mixed_names(X) and all(library(part) == "sklearn" for part in parts(model)):
        _require_uniform_names(X)
    if not is_dense_table(X) or not is_bare(model):
        return Prepared(model)
    takes_columns = all(accepts(model, each, run) for each in (source, test) if each is not None)
    if not takes_columns or identifiers(source, run):
        return with_steps(model, source, run, test, scaled=False, followed=followed)
    steps, notes = _renaming(model, X)
    return Prepared(_behind(steps, model, followed), notes)


def _behind(steps: list[TransformerMixin], estimator: Estimator, followed: bool) -> Estimator:
    if not steps:
        return estimator
    pipeline = make_pipeline(*steps, estimator)
    return FollowedPipeline(pipeline.steps) if followed else pipeline


def _has_mixed_names(X: Table) -> bool:
    return len({isinstance(name, str) for name in getattr(X, "columns", ())}) > 1


def _require_uniform_names(X: Table) -> None:
    if _has_mixed_names(X):
        others = [repr(name) for name in getattr(X, "columns", ()) if not isinstance(name, str)]
        raise InputError(
            f"Some columns are named by text and others are not ({listed(others)}), which scikit-learn refuses. "
            "Give X.rename(columns=str)."
        )


def _columns(source: Source, test: Source | None, run: Map) -> dict[ColumnName, ColumnProfile]:
    """The training rows' profiles, counting also the missing and infinite values of the test rows."""
    columns = dict(source.profile(run).columns)
    theirs = {} if test is None else test.profile(run).columns
    spellings: dict[ColumnName, ColumnName] = {**other_spellings(columns, list(theirs))}  # type: ignore[dict-item]
    for name, column in columns.items():
        if column.kind == "text" and column.spells_fractions and not source.from_files:
            columns[name] = replace(column, kind="numbers")
        if other := theirs.get(spellings.get(name, name)):
            n_missing = column.n_missing + other.n_missing
            columns[name] = replace(columns[name], n_missing=n_missing, n_infinite=column.n_infinite + other.n_infinite)
    return columns


def _treatments(
    dtypes: dict[ColumnName, Dtype],
    columns: dict[ColumnName, ColumnProfile],
    source: Source,
    needs: Needs,
    scaled: bool,
) -> Treatments:
    treatments = {name: treat(name, dtype, columns[name], needs, scaled) for name, dtype in dtypes.items()}
    if source.roles.features is not None:  # A column that the user has named is never taken for an identifier.
        return treatments
    suspects = [name for name in columns if name not in source.roles.meant]
    without_identifiers = treatments | {name: _LEFT_OUT for name in suspects if is_identifier(name, columns[name])}
    leaves_a_feature = any(treatment.action != "leave out" for treatment in without_identifiers.values())
    return without_identifiers if leaves_a_feature else treatments


def _notes(treatments: Treatments) -> list[str]:
    treated: dict[str, list[ColumnName]] = {}
    for name, treatment in treatments.items():
        treated.setdefault(treatment.note, []).append(name)
    notes = []
    for note, names in treated.items():
        if note == "standardized" and len(names) > _MOST_ROUTINE_NAMES:
            notes.append(f"{len(names):,} columns of plain numbers: {note}")
        elif note:
            shown = len(names) if note.startswith("left out") else _MOST_ROUTINE_NAMES
            notes.append(f"{listed(names, shown)}: {note}")
    return notes


def _renaming(estimator: Estimator, X: Table) -> tuple[list[TransformerMixin], list[str]]:
    """A step and its note if the estimator refuses the name of some column, and else no steps and no notes."""
    forbidden = forbidden_in_names(estimator)
    refused = [repr(name) for name in getattr(X, "columns", ()) if forbidden and holds_any(name, forbidden)]
    if not refused:
        return [], []
    step = FunctionTransformer(with_plain_names, kw_args={"forbidden": forbidden})
    return [step], [f"{listed(refused)}: renamed, since the model refuses such names"]


def _misses_target(estimator: Estimator, source: Source, run: Map) -> bool:
    """Whether the estimator is a network that would not reach the target. Under a log link it reaches any size."""
    if not descends_from(estimator, "sklearn", "MLPRegressor") or estimator.get_params()["loss"] != "squared_error":
        return False
    return not _NETWORK_RANGE[0] <= source.profile(run).largest_target <= _NETWORK_RANGE[1]
