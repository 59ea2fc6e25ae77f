"""The steps that turn a raw table into what a model takes.

Which levels a column has is settled once, from the features alone. Means and scales are learnt on each
resample.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils import get_tags

from daskboot.errors import InputError
from daskboot.preparation.profile import Contents, is_text

MAX_DUMMIES = 50
MAX_CODES = 1_000
_MAX_NATIVE_LEVELS = 255
_MAX_ROUTINE_NAMES = 12
_BOOSTERS = ("HistGradientBoosting", "LGBM")  # They take categories and infinity as they are.
_TREES = ("DecisionTree", "ExtraTree", "RandomForest", "GradientBoosting", "XGB", *_BOOSTERS)


@dataclass(frozen=True)
class Needs:
    """What a model asks of its features."""

    scaled: bool
    filled: bool
    dummies: bool  # rather than one column of codes, which a tree can split as it likes
    raw: bool  # whether it takes categories and infinity

    @classmethod
    def of(cls, model: Any, scaled: bool) -> "Needs":
        name = type(model).__name__
        dummies = not name.startswith(_TREES)
        filled = dummies or not get_tags(model).input_tags.allow_nan
        return cls(scaled and dummies, filled, dummies, raw=name.startswith(_BOOSTERS))


def encode(dtypes: dict[Any, Any], columns: dict[Any, Contents], needs: Needs) -> tuple[list[Any], list[str]]:
    """The steps to put before the model, and a line for each treatment that names its columns."""
    numbers, levels = [], {}
    treated: dict[str, list[Any]] = defaultdict(list)
    native = needs.raw and all(_is_native(dtype) for dtype in dtypes.values())
    for name, dtype in {} if native else dtypes.items():
        contents = columns[name]
        if reason := _why_useless(dtype, contents):
            treatment = f"left out ({reason})"
        elif is_text(dtype):
            levels[name] = _levels(dtype, contents, MAX_DUMMIES if needs.dummies else MAX_CODES)
            treatment = _text_treatment(len(levels[name]), contents, needs)
        else:
            numbers.append(name)
            treatment = _number_treatment(name, dtype, contents, needs)
        treated[treatment].append(name)
    notes = [f"{_listed(names, treatment)}: {treatment}" for treatment, names in treated.items() if treatment]
    if not notes:
        return [], []
    if not numbers and not levels:
        raise InputError(f"No column can serve as a feature. {'; '.join(notes)}. Give a pipeline of your own.")
    steps = _number_steps([dtypes[name] for name in numbers], [columns[name] for name in numbers], needs)
    if len(numbers) < len(dtypes):
        steps = [_by_column(numbers, steps, levels, needs)]
    return steps, notes


def as_numbers(table: pd.DataFrame) -> np.ndarray:
    """Floats with NaN for gaps: dates as days since 1970, durations as days, booleans as 0 and 1."""
    return np.column_stack([_floats(column) for _, column in table.items()])


def _floats(column: pd.Series) -> np.ndarray:
    day = np.timedelta64(1, "D")
    if column.dtype.kind == "M":
        return (column.to_numpy("datetime64[us]") - np.datetime64("1970-01-01")) / day
    if column.dtype.kind == "m":
        return column.to_numpy("timedelta64[us]") / day
    return column.to_numpy(np.float64, na_value=np.nan)


def _listed(names: list[Any], treatment: str) -> str:
    if treatment == "standardized" and len(names) > _MAX_ROUTINE_NAMES:
        return f"{len(names):,} columns of plain numbers"
    return ", ".join(map(str, names))


def _is_native(dtype: Any) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        return len(dtype.categories) <= _MAX_NATIVE_LEVELS
    return dtype.kind in "biuf"


def _why_useless(dtype: Any, contents: Contents) -> str:
    if contents.n_values == 0:
        return "no values"
    if not is_text(dtype):
        return ""
    if contents.levels is None:
        return "an identifier or free text: too many distinct values"
    if any(isinstance(level, bytes) for level in contents.levels):
        return "binary data"
    singles = sum(count == 1 for count in contents.levels.values())
    if len(contents.levels) > 10 and singles > 0.9 * contents.n_values:
        return "an identifier or free text: nearly every value occurs once"
    return ""


def _levels(dtype: Any, contents: Contents, limit: int) -> list[Any]:
    """The most frequent levels: in their own order if they have one, and else sorted."""
    counts: dict[Any, int] = contents.levels or {}
    commonest = sorted(counts, key=lambda level: (-counts[level], str(level)))[:limit]
    if all(isinstance(level, int | float) for level in commonest):
        return sorted(commonest)  # The encoders insist on it.
    return sorted(commonest, key=dtype.categories.get_loc if getattr(dtype, "ordered", False) else str)


def _text_treatment(n_kept: int, contents: Contents, needs: Needs) -> str:
    n_levels = len(contents.levels or {})
    kept = f"{n_kept:,} level{'s' * (n_kept > 1)}"
    if n_kept < n_levels:
        kept = f"the {n_kept:,} commonest of {n_levels:,} levels"
    others = " and ".join(["the rest"] * (n_kept < n_levels) + ["gaps"] * (contents.n_gaps > 0))
    how = "one-hot encoded" if needs.dummies else "coded as integers"
    return f"{how} ({kept}{f'; {others} form one more' if others else ''})"


def _number_treatment(name: Any, dtype: Any, contents: Contents, needs: Needs) -> str:
    if contents.n_infinite and not needs.raw:
        raise InputError(
            f"Column {name!r} has {contents.n_infinite:,} infinite values, which this model cannot take. "
            f"Leave out their rows with --filter '`{name}` is finite', or the column with --drop."
        )
    done = {
        "turned into days since 1970": dtype.kind == "M",
        "turned into days": dtype.kind == "m",
        "gaps filled with the mean": needs.filled and contents.n_gaps > 0,
        "standardized": needs.scaled,
    }
    return ", ".join(treatment for treatment, applies in done.items() if applies)


def _number_steps(dtypes: list[Any], columns: list[Contents], needs: Needs) -> list[Any]:
    steps: list[Any] = []
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        steps.append(FunctionTransformer(as_numbers))
    if needs.filled and any(contents.n_gaps for contents in columns):
        from sklearn.impute import SimpleImputer  # slow to import, and often not needed

        steps.append(SimpleImputer(keep_empty_features=True))
    return [*steps, StandardScaler()] if needs.scaled else steps


def _by_column(numbers: list[Any], steps: list[Any], levels: dict[Any, list[Any]], needs: Needs) -> Any:
    from sklearn.compose import ColumnTransformer

    categories = list(levels.values())
    if needs.dummies:
        encoder = OneHotEncoder(categories=categories, handle_unknown="ignore", sparse_output=False)
    else:
        encoder = OrdinalEncoder(categories=categories, handle_unknown="use_encoded_value", unknown_value=-1)
    branches = [
        ("numbers", make_pipeline(*steps) if steps else "passthrough", numbers),
        ("text", encoder, list(levels)),
    ]
    return ColumnTransformer([branch for branch in branches if branch[2]], remainder="drop")
