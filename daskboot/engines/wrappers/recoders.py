"""What refitting an imputer, a scaler or an encoder on each resample does to its columns."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import ndtri

from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.wrappers.columns import Columns, Moments, RowSets
from daskboot.models.estimator import Estimator

_EPSILON = np.finfo(float).eps
_LEAST_SCALE = 10 * _EPSILON  # scikit-learn's scalers take a smaller one for zero


class Recoder(ABC):
    """It first observes the drawn rows, and then recodes by what it saw."""

    adds_up = False  # whether what it observes of two blocks of rows can be joined with `+`

    def observe(self, counts: np.ndarray) -> Any:
        return counts

    @abstractmethod
    def update(self, state: Recoding, observed: Any, irregular: np.ndarray) -> None:
        """Take the recoding of this step's columns one step further, in place.

        Mark in `irregular` each replicate for which no recoding equals the step, or on which the step would fail.
        """


@dataclass
class Impute(Recoder):
    """A SimpleImputer on numbers, before any scaling or after it."""

    step: Estimator
    incomplete: np.ndarray  # which of the step's columns have missing values
    columns: Columns  # those

    def __post_init__(self) -> None:
        self.adds_up = self.step.strategy in ("mean", "constant")

    def observe(self, counts: np.ndarray) -> Moments | np.ndarray:
        return self.columns.moments(counts) if self.adds_up else counts

    def update(self, state: Recoding, observed: Any, irregular: np.ndarray) -> None:
        zero = state.shift[:, self.incomplete]
        if self.step.strategy == "constant":
            state.fill[:, self.incomplete] = zero + state.scale[:, self.incomplete] * (self.step.fill_value or 0)
            # Releases of scikit-learn differ on whether a column with no values is kept.
            irregular |= (observed.size == 0).any(axis=1)
            return
        if self.step.strategy == "mean":
            fill = observed.mean
        elif self.step.strategy == "median":
            fill = self.columns.quantiles(observed, state.fill[:, self.incomplete], (0.5,))[0]
        else:
            fill = self.columns.modes(observed)
        empty = np.isnan(fill)
        state.fill[:, self.incomplete] = np.where(empty, zero, fill)
        if empty.any() and not self.step.keep_empty_features:
            warnings.warn("SimpleImputer skipped features without any observed values.", stacklevel=1)
            state.kept[:, self.incomplete] &= ~empty


@dataclass
class Indicate(Recoder):
    """An imputer's indicator columns, each of which exists only if a missing value was drawn."""

    missing: RowSets
    adds_up = True

    def observe(self, counts: np.ndarray) -> np.ndarray:
        return self.missing.draws(counts)

    def update(self, state: Recoding, observed: np.ndarray, irregular: np.ndarray) -> None:
        state.kept[:] = observed > 0


@dataclass
class Apply(Recoder):
    """A function of each single value, such as a logarithm, behind an imputer. The table has had it applied."""

    function: np.ufunc

    def update(self, state: Recoding, observed: np.ndarray, irregular: np.ndarray) -> None:
        is_filled = ~np.isnan(state.fill)
        with np.errstate(all="ignore"):
            self.function(state.fill, out=state.fill)
        irregular |= (is_filled & ~np.isfinite(state.fill)).any(axis=1)


@dataclass
class Scale(Recoder):
    """A scaler. Its statistics are taken from the unscaled columns, and passed through the scaling so far."""

    step: Estimator
    columns: Columns

    def __post_init__(self) -> None:
        self.adds_up = type(self.step).__name__ == "StandardScaler"

    def observe(self, counts: np.ndarray) -> Moments | np.ndarray:
        return self.columns.moments(counts) if self.adds_up else counts

    def update(self, state: Recoding, observed: Any, irregular: np.ndarray) -> None:
        shift, scale = SCALERS[type(self.step).__name__](self, state, observed)
        state.shift[:] += state.scale * shift
        state.scale[:] *= scale
        if (empty := np.isnan(state.shift + state.scale)).any():  # A step turns such a column into NaN.
            irregular |= (empty & state.kept).any(axis=1)
            state.shift[empty] = 0
            state.scale[empty] = 1

    def _standard(self, state: Recoding, moments: Moments) -> tuple[Any, Any]:
        moments = moments.filled(state.fill)
        mean = (moments.mean - state.shift) / state.scale
        variance = moments.squares / (moments.size.clip(min=1) * state.scale**2)
        constant = variance <= moments.size * _EPSILON * variance + (moments.size * _EPSILON * mean) ** 2
        deviation = np.sqrt(np.where(constant, 1, variance))
        return mean if self.step.with_mean else 0 * mean, deviation if self.step.with_std else 1

    def _min_max(self, state: Recoding, counts: np.ndarray) -> tuple[Any, Any]:
        least, most = self._quantiles(state, counts, 0, 1)
        low, high = self.step.feature_range
        scale = _unless_zero(most - least) / (high - low)
        return least - low * scale, scale

    def _max_abs(self, state: Recoding, counts: np.ndarray) -> tuple[Any, Any]:
        return 0, _unless_zero(np.abs(self._quantiles(state, counts, 0, 1)).max(axis=0))

    def _robust(self, state: Recoding, counts: np.ndarray) -> tuple[Any, Any]:
        low, high = (percent / 100 for percent in self.step.quantile_range)
        lower, median, upper = self._quantiles(state, counts, low, 0.5, high)
        scale = _unless_zero(upper - lower) / (ndtri(high) - ndtri(low) if self.step.unit_variance else 1)
        return median if self.step.with_centering else 0, scale if self.step.with_scaling else 1

    def _quantiles(self, state: Recoding, counts: np.ndarray, *levels: float) -> np.ndarray:
        return (self.columns.quantiles(counts, state.fill, levels) - state.shift) / state.scale


SCALERS: dict[str, Any] = {
    "StandardScaler": Scale._standard,
    "MinMaxScaler": Scale._min_max,
    "MaxAbsScaler": Scale._max_abs,
    "RobustScaler": Scale._robust,
}


def _unless_zero(scale: np.ndarray) -> np.ndarray:
    return np.where(scale < _LEAST_SCALE, 1, scale)


@dataclass
class Encode(Recoder):
    """An encoder on one feature, and the imputer that may come before it."""

    step: Estimator
    strategy: str | None  # the imputer's
    levels: RowSets  # the rows of each level in turn, and lastly those where the value is missing
    columns: np.ndarray  # (levels,) where each level is written,
    values: np.ndarray  # and what
    constant: int  # the level that an imputer of constants fills in

    def update(self, state: Recoding, observed: np.ndarray, irregular: np.ndarray) -> None:
        draws, level, has_none = self._draws(observed)
        if self.strategy is not None:
            irregular |= has_none
            is_written = self.columns[level, None] == np.arange(state.fill.shape[1])
            state.fill[:] = np.where(is_written, self.values[level, None], 0)
        if self.step.categories == "auto" and not draws.all():
            self._forget_unseen(state, draws > 0, irregular)

    def _draws(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each level's after the imputer, the level that it fills in, and whether all drawn values are missing."""
        tallies = self.levels.draws(counts)
        draws = tallies[:, :-1]
        has_none = draws.sum(axis=1) == 0
        level = np.full(len(draws), self.constant) if self.strategy == "constant" else draws.argmax(axis=1)
        draws[np.arange(len(draws)), level] += tallies[:, -1]
        return draws, level, has_none

    def _forget_unseen(self, state: Recoding, seen: np.ndarray, irregular: np.ndarray) -> None:
        if type(self.step).__name__ == "OrdinalEncoder" or self.step.handle_unknown == "error":
            irregular |= ~seen.all(axis=1)  # The codes after an unseen level all shift, or the step fails.
            return
        has_column = self.values != 0
        state.kept[:, self.columns[has_column]] = seen[:, has_column]
        irregular |= ~seen[:, ~has_column].all(axis=1)  # Some other level would be dropped in its place.
        if isinstance(self.step.drop, str) and self.step.drop == "if_binary" and seen.shape[1] > 2:
            irregular |= seen.sum(axis=1) == 2
        if self.step.drop is not None or self.step.handle_unknown == "warn":
            warnings.warn("OneHotEncoder met unknown categories, and encoded them as all zeros.", stacklevel=1)


class MergeRare(Encode):
    """A OneHotEncoder with `min_frequency` or `max_categories`. The table has a column for each level, in order."""

    def update(self, state: Recoding, observed: np.ndarray, irregular: np.ndarray) -> None:
        super().update(state, observed, irregular)
        state.kept[:] |= self.rare_columns(observed)

    def rare_columns(self, counts: np.ndarray) -> np.ndarray:
        """(replicates, levels) those that share the column of the infrequent ones."""
        draws = self._draws(counts)[0]
        is_seen = draws > 0
        fewest = self.step.min_frequency or 0
        is_rare = draws < (fewest if isinstance(fewest, Integral) else fewest * draws.sum(axis=1, keepdims=True))
        if (most := self.step.max_categories) is not None:
            n_larger = draws.shape[1] - 1 - draws.argsort(axis=1, kind="stable").argsort(axis=1)
            is_rare |= (n_larger >= most - 1) & ((is_seen & ~is_rare).sum(axis=1, keepdims=True) >= most)
        is_rare &= is_seen
        if self.step.handle_unknown in ("infrequent_if_exist", "warn"):
            is_rare |= ~is_seen & is_rare.any(axis=1, keepdims=True)
        return is_rare
