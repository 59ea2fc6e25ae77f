"""What refitting an imputer, a scaler or an encoder on each resample does to its columns."""

import warnings
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtri

from daskboot.engines.base import Recoding
from daskboot.engines.wrappers.columns import Columns, count_members

EPSILON = np.finfo(float).eps


class Rule(Protocol):
    def update(self, state: Recoding, counts: np.ndarray, odd: np.ndarray) -> None:
        """Take the recoding of this step's columns one step further, in place.

        Mark in `odd` each replicate for which no recoding equals the step, or on which the step would fail.
        """


@dataclass(frozen=True)
class Impute:
    """A SimpleImputer on numbers, before any scaling or after it."""

    step: Any
    gappy: np.ndarray  # which of the step's columns have gaps
    columns: Columns  # those

    def update(self, state: Recoding, counts: np.ndarray, odd: np.ndarray) -> None:
        zero, scale = state.shift[:, self.gappy], state.scale[:, self.gappy]
        if self.step.strategy == "constant":
            state.fill[:, self.gappy] = zero + scale * (self.step.fill_value or 0)
            # Releases of scikit-learn differ on whether a column of nothing but gaps is kept.
            odd |= (self.columns.missing(counts) == counts.sum(axis=1, keepdims=True)).any(axis=1)
            return
        fill = self._statistic(counts, state.fill[:, self.gappy])
        empty = np.isnan(fill)
        state.fill[:, self.gappy] = np.where(empty, zero, fill)
        if empty.any() and not self.step.keep_empty_features:
            warnings.warn("SimpleImputer skipped features without any observed values.", stacklevel=1)
            state.kept[:, self.gappy] &= ~empty

    def _statistic(self, counts: np.ndarray, unfilled: np.ndarray) -> np.ndarray:
        if self.step.strategy == "mean":
            return self.columns.moments(counts, unfilled)[1]
        if self.step.strategy == "median":
            return self.columns.quantiles(counts, unfilled, (0.5,))[0]
        return self.columns.modes(counts)


@dataclass(frozen=True)
class Indicate:
    """An imputer's indicator columns, each of which exists only if a gap was drawn."""

    rows: np.ndarray
    bounds: np.ndarray

    def update(self, state: Recoding, counts: np.ndarray, odd: np.ndarray) -> None:
        state.kept[:] = count_members(counts, self.rows, self.bounds) > 0


@dataclass(frozen=True)
class Scale:
    """A scaler. Its statistics are taken from the unscaled columns, and passed through the scaling so far."""

    step: Any
    columns: Columns

    def update(self, state: Recoding, counts: np.ndarray, odd: np.ndarray) -> None:
        shift, scale = SCALERS[type(self.step).__name__](self, state, counts)
        state.shift[:] += state.scale * shift
        state.scale[:] *= scale
        if (empty := np.isnan(state.shift + state.scale)).any():  # A step turns such a column into NaN.
            odd |= (empty & state.kept).any(axis=1)
            state.shift[empty], state.scale[empty] = 0, 1

    def _standard(self, state: Recoding, counts: np.ndarray) -> tuple[Any, Any]:
        size, mean, variance = self.columns.moments(counts, state.fill)
        mean, variance = (mean - state.shift) / state.scale, variance / state.scale**2
        constant = variance <= size * EPSILON * variance + (size * EPSILON * mean) ** 2
        deviation = np.sqrt(np.where(constant, 1, variance))
        return mean if self.step.with_mean else 0, deviation if self.step.with_std else 1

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


SCALERS = {
    "StandardScaler": Scale._standard,
    "MinMaxScaler": Scale._min_max,
    "MaxAbsScaler": Scale._max_abs,
    "RobustScaler": Scale._robust,
}


def _unless_zero(scale: np.ndarray) -> np.ndarray:
    return np.where(scale < 10 * EPSILON, 1, scale)


@dataclass(frozen=True)
class Encode:
    """An encoder on one feature, and the imputer that may come before it."""

    step: Any
    strategy: str | None  # the imputer's
    rows: np.ndarray  # those of each level in turn, and lastly those that hold a gap
    bounds: np.ndarray
    outputs: np.ndarray  # (levels, columns) what each level is encoded as
    constant: int  # the level that an imputer of constants fills in

    def update(self, state: Recoding, counts: np.ndarray, odd: np.ndarray) -> None:
        tallies = count_members(counts, self.rows, self.bounds)
        draws, gaps = tallies[:, :-1], tallies[:, -1]
        if self.strategy is not None:
            odd |= ~draws.any(axis=1)
            level = np.full(len(draws), self.constant) if self.strategy == "constant" else draws.argmax(axis=1)
            draws[np.arange(len(draws)), level] += gaps
            state.fill[:] = self.outputs[level]
        if self.step.categories == "auto" and not draws.all():
            self._forget_unseen(state, draws > 0, odd)

    def _forget_unseen(self, state: Recoding, seen: np.ndarray, odd: np.ndarray) -> None:
        if type(self.step).__name__ == "OrdinalEncoder" or self.step.handle_unknown == "error":
            odd |= ~seen.all(axis=1)  # The codes after an unseen level all shift, or the step fails.
            return
        has_column = self.outputs.any(axis=1)
        state.kept[:] = seen[:, has_column]
        odd |= ~seen[:, ~has_column].all(axis=1)  # Some other level would be dropped in its place.
        if isinstance(self.step.drop, str) and self.step.drop == "if_binary" and seen.shape[1] > 2:
            odd |= seen.sum(axis=1) == 2
        if self.step.drop is not None or self.step.handle_unknown == "warn":
            warnings.warn("OneHotEncoder met unknown categories, and encoded them as all zeros.", stacklevel=1)
