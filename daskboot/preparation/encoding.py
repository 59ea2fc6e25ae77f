"""The scikit-learn steps that carry out the treatments of a table's columns."""

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from daskboot.data.profile import Kind
from daskboot.data.types import ColumnName, Dtype
from daskboot.preparation import transforms
from daskboot.preparation.needs import Needs
from daskboot.preparation.treatments import Treatment

Treatments = dict[ColumnName, Treatment]


def encoding_steps(
    dtypes: dict[ColumnName, Dtype], treatments: Treatments, needs: Needs, scaled: bool
) -> list[TransformerMixin]:
    """Numbers come first and levels after them, unless the model relies on where its columns are."""
    if needs.keeps_columns:
        return _in_place(list(treatments.values()))
    numbers = _with_action(treatments, "numbers")
    steps = _number_steps([dtypes[name] for name in numbers], list(numbers.values()), scaled)
    if len(numbers) == len(treatments):
        return steps

    from sklearn.compose import ColumnTransformer  # slow to import, and often not needed

    levels = _with_action(treatments, "levels")
    by_name = all(isinstance(name, str) for name in treatments)  # To ColumnTransformer a number is a position.
    keys = {name: name if by_name else position for position, name in enumerate(treatments)}
    branches = []
    if numbers:
        branches.append(
            ("numbers", make_pipeline(*steps) if steps else "passthrough", [keys[name] for name in numbers])
        )
    if levels:
        branches.append(("text", _encoder(list(levels.values()), needs), [keys[name] for name in levels]))
    return [ColumnTransformer(branches, remainder="drop")]


def _with_action(treatments: Treatments, action: str) -> Treatments:
    return {name: treatment for name, treatment in treatments.items() if treatment.action == action}


def _number_steps(dtypes: list[Dtype], treatments: list[Treatment], scaled: bool) -> list[TransformerMixin]:
    steps = []
    widths = {position: each.width for position, each in enumerate(treatments) if each.width}
    conversions: dict[str, object] = {"kinds": _kinds(treatments), "origins": _origins(treatments), "widths": widths}
    conversions = {keyword: values for keyword, values in conversions.items() if values}
    if conversions or not all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        steps.append(FunctionTransformer(transforms.as_numbers, kw_args=conversions or None))
    if any(treatment.fills for treatment in treatments):
        steps.append(_imputer())
    return [*steps, StandardScaler()] if scaled else steps


def _encoder(treatments: list[Treatment], needs: Needs) -> TransformerMixin:
    renames = any(treatment.renames_levels for treatment in treatments)
    categories = [_level_names(treatment) if renames else list(treatment.levels) for treatment in treatments]
    if needs.is_trees:
        unknown = {"handle_unknown": "use_encoded_value", "unknown_value": transforms.NO_LEVEL}
        encoder = OrdinalEncoder(categories=categories, **unknown)
    else:
        encoder = OneHotEncoder(categories=categories, handle_unknown="ignore", sparse_output=False)
    return make_pipeline(FunctionTransformer(transforms.as_levels), encoder) if renames else encoder


def _in_place(treatments: list[Treatment]) -> list[TransformerMixin]:
    def positions(action: str) -> list[int]:
        return [position for position, treatment in enumerate(treatments) if treatment.action == action]

    settings = {
        "kinds": _kinds(treatments),
        "origins": _origins(treatments),
        "levels": {position: _level_names(treatments[position]) for position in positions("levels")},
        "blank": positions("leave out"),  # A tree never splits on a constant.
        "kept": positions("keep"),
    }
    step = FunctionTransformer(transforms.as_numbers_in_place, kw_args=settings)
    return [step, _imputer()] if any(treatment.fills for treatment in treatments) else [step]


def _imputer() -> TransformerMixin:
    from sklearn.impute import SimpleImputer  # slow to import, and often not needed

    return SimpleImputer(keep_empty_features=True)


def _kinds(treatments: list[Treatment]) -> dict[int, Kind]:
    return {position: each.kind for position, each in enumerate(treatments) if each.kind != "numbers"}


def _origins(treatments: list[Treatment]) -> dict[int, float]:
    return {position: each.origin for position, each in enumerate(treatments) if each.origin is not None}


def _level_names(treatment: Treatment) -> list[str]:
    return [transforms.level_name(level) for level in treatment.levels]
