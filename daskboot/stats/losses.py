"""Losses: what a tally sums for each row, and how bias and variance follow from the sums.

Sums have the shape (..., width, rows). Their first line counts each row's predictions. Under every loss a
row's two terms add up to the mean loss of its predictions, and both are zero for a row that has none.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from daskboot.errors import InputError, suggest
from daskboot.jit import dual, each
from daskboot.stats.batch import Batch

Output = Literal["value", "label", "probability"]
Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Loss(ABC):
    """`size` is the number of outputs or of classes. `y` is (rows, outputs) floats, or (rows,) class codes."""

    size: int
    name: ClassVar[str]
    output: ClassVar[Output]
    demands: ClassVar[str] = "predicted NaN or infinity"  # what is wrong when a loss is not finite
    quadratic: ClassVar[bool] = True  # whether the finite-B bias is known exactly, or needs the jackknife
    dtype: ClassVar[type] = np.float64

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    def largest(self) -> float:
        """The most that one prediction can lose."""
        return np.inf

    @abstractmethod
    def add(self, sums: np.ndarray, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        """Add a batch's predictions to the sums, and give the loss of each."""

    @abstractmethod
    def terms(self, sums: np.ndarray, y: np.ndarray) -> Pair:
        """Each row's bias and variance."""

    @abstractmethod
    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's average prediction, the one that Bias² is measured from: numbers, a label, or probabilities."""

    @abstractmethod
    def of_constant(self, y: np.ndarray, constant: np.ndarray) -> np.ndarray:
        """Each row's loss under a constant that `best_constant` has given."""

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The mean of each output, or the share of each class."""
        if self.output != "value":
            return np.bincount(y, weights, self.size) / weights.sum()
        return y[0] + weights @ (y - y[0]) / weights.sum()  # A constant target has exactly that mean.

    def merge(self, one: np.ndarray, other: np.ndarray, out: np.ndarray, sign: int = 1) -> None:
        """Write the sums of both to `out`, which may be `one`. With a sign of −1, take `other` out of `one`."""
        combine = np.add if sign > 0 else np.subtract
        combine(one, other, out=out)

    def of_each(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The loss of one prediction for each row."""
        return self.add_for_each(np.zeros((self.width, len(y)), self.dtype), y, predictions)

    def add_for_each(self, sums: np.ndarray, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """As `add`, for one prediction for each row."""
        everything = Batch.of(np.zeros(1, int), np.zeros(1, int), np.zeros((1, len(y)), np.int32))
        return self.add(sums, y, everything, np.ascontiguousarray(predictions))

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """Further figures for each row, whose means the result reports."""
        return {}


class SquaredError(Loss):
    """Keeps, for each output, the mean of (prediction − y) and the sum of squares about that mean.

    Raw squares would lose the variance to rounding wherever the target or the bias is large.
    """

    name = "squared_error"
    output: ClassVar[Output] = "value"

    @property
    def width(self) -> int:
        return 1 + 2 * self.size

    @property
    def per_output(self) -> float:
        """The weight of each output in the loss."""
        return 1 / self.size

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y

    def add(self, sums: np.ndarray, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        losses = np.zeros(len(batch.rows))
        _add_moments(sums, self.targets(y), batch.rows, batch.bounds, predictions, self.per_output, losses)
        return losses

    def merge(self, one: np.ndarray, other: np.ndarray, out: np.ndarray, sign: int = 1) -> None:
        _merge_moments(one, other, out, float(sign))

    def terms(self, sums: np.ndarray, y: np.ndarray) -> Pair:
        bias, variance = self._terms_per_output(sums)
        if self.size == 1:
            return bias[..., 0, :], variance[..., 0, :]
        return bias.sum(axis=-2) * self.per_output, variance.sum(axis=-2) * self.per_output

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        return sums[1 : 1 + self.size].T + self.targets(y)

    def of_constant(self, y: np.ndarray, constant: np.ndarray) -> np.ndarray:
        return ((y - constant) ** 2).mean(axis=1)

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        if self.size == 1:
            return {}
        named = zip(("bias_squared", "variance"), self._terms_per_output(sums), strict=True)
        return {f"{term}.{j}": values[j] for term, values in named for j in range(self.size)}

    def _terms_per_output(self, sums: np.ndarray) -> Pair:
        means = sums[..., 1 : 1 + self.size, :]
        squares = sums[..., 1 + self.size :, :]
        return means * means, squares / _count(sums)[..., None, :]


class Brier(SquaredError):
    """Squared error between the probabilities and the one-hot class, summed over the classes.

    Two classes tell the same twice, so their sum is halved, as in scikit-learn.
    """

    name = "brier"
    output = "probability"

    @property
    def per_output(self) -> float:
        return 0.5 if self.size == 2 else 1.0

    @property
    def largest(self) -> float:
        return 2 * self.per_output

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, None] == np.arange(self.size)

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        return super().prediction(sums, y).clip(0, 1)  # They are kept as misses, which round.

    def of_constant(self, y: np.ndarray, constant: np.ndarray) -> np.ndarray:
        return (1 - 2 * constant[y] + constant @ constant) * self.per_output

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        return {}


class ZeroOne(Loss):
    """Keeps the votes for each class. The terms are Kohavi and Wolpert's, and the details Domingos's."""

    name = "zero_one"
    output = "label"
    dtype = np.int32
    largest = 1.0

    @property
    def width(self) -> int:
        return 1 + self.size

    def add(self, sums: np.ndarray, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        losses = np.empty(len(batch.rows))
        _add_votes(sums, y, batch.rows, batch.bounds, predictions[:, 0].astype(np.uint32), losses)
        return losses

    def terms(self, sums: np.ndarray, y: np.ndarray) -> Pair:
        votes = sums[..., 1:, :]
        k = sums[..., 0, :].astype(float)
        agreement = np.einsum("...cn,...cn->...n", votes, votes, dtype=float)  # pairs of votes for the same class
        scale = 0.5 / _count(sums) ** 2
        bias = (agreement + k * (k - 2 * _of_class(votes, y))) * scale
        variance = (k * k - agreement) * scale
        return bias, variance

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        return sums[1:].argmax(axis=0)

    def of_constant(self, y: np.ndarray, constant: np.ndarray) -> np.ndarray:
        return (y != constant.argmax()).astype(float)

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        votes = sums[1:]
        k = _count(sums)
        biased = self.prediction(sums, y) != y
        variance = 1 - votes.max(axis=0) / k
        return {
            "bias": biased,
            "variance": variance,
            "unbiased_variance": ~biased * variance,
            "biased_variance": biased * _of_class(votes, y) / k,
        }


class LogLoss(Loss):
    """Keeps how often the true class's probability was clipped, and the sum of log probabilities per class."""

    name = "log_loss"
    output = "probability"
    quadratic = False
    floor: ClassVar[float] = 1e-15
    clipping_allowed: ClassVar[float] = 0.05  # the share of the error that clipped predictions may make up

    @property
    def width(self) -> int:
        return 2 + self.size

    def add(self, sums: np.ndarray, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(predictions, self.floor))
        losses = -_of_class(logs.T, y[batch.rows]) + 0 * logs.sum(axis=1)  # NaN in any class must show.
        clipped = _of_class(predictions.T, y[batch.rows]) < self.floor
        _add_sums(sums, batch.rows, batch.bounds, np.column_stack([clipped, logs]))
        return losses

    def terms(self, sums: np.ndarray, y: np.ndarray) -> Pair:
        scored = sums[..., 0, :] > 0
        logs = sums[..., 2:, :] / _count(sums)[..., None, :]
        log_total = np.minimum(np.log(np.exp(logs).sum(axis=-2)), 0)
        return scored * (log_total - _of_class(logs, y)), scored * -log_total

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        geometric = np.exp(sums[2:] / _count(sums))
        return (geometric / geometric.sum(axis=0)).T

    def of_constant(self, y: np.ndarray, constant: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(constant, self.floor))[y]

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"clipped_share": sums[1] / _count(sums)}

    @classmethod
    def is_set_by_clipping(cls, error: float, clipped_share: float) -> bool:
        return bool(clipped_share and clipped_share * -np.log(cls.floor) > cls.clipping_allowed * error)


@dataclass(frozen=True)
class Tweedie(Loss):
    """The deviance of a target whose variance grows as mean ** power: Poisson's at 1, and gamma's at 2.

    It is linear in two powers of the prediction, so the sums of those are all that it keeps.
    """

    power: float = 1.5
    output = "value"
    quadratic = False
    width = 3

    @property
    def name(self) -> str:  # type: ignore[override]
        return {1: "poisson", 2: "gamma"}.get(self.power, f"tweedie:{self.power!r}")  # type: ignore[call-overload]

    @property
    def demands(self) -> str:  # type: ignore[override]
        return f"predicted a value that is not a positive number, which the {self.name} loss needs"

    def add(self, sums: np.ndarray, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        means = np.where(predictions[:, 0] > 0, predictions[:, 0], np.nan)
        upper, lower = self._powers(means)
        _add_sums(sums, batch.rows, batch.bounds, np.column_stack([upper, lower]))
        return self._deviance(y[batch.rows, 0], upper, lower)

    def terms(self, sums: np.ndarray, y: np.ndarray) -> Pair:
        scored = sums[..., 0, :] > 0
        upper, lower = self._powers(self._centre(sums))
        spread = sums[..., 1, :] / _count(sums) - upper
        return scored * self._deviance(y[:, 0], upper, lower), scored * 2 * np.maximum(spread, 0)

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._centre(sums)[:, None]

    def of_constant(self, y: np.ndarray, constant: np.ndarray) -> np.ndarray:
        return self._deviance(y[:, 0], *self._powers(np.maximum(constant, np.finfo(float).tiny)))  # y may be all 0.

    def _centre(self, sums: np.ndarray) -> np.ndarray:
        """The mean about which the loss splits exactly: geometric for Poisson, harmonic for gamma. 1 for no rows."""
        exponent = 1 - self.power
        lower = sums[..., 2, :] / _count(sums)
        if exponent == 0:
            return np.exp(lower)
        return np.where(sums[..., 0, :] > 0, exponent * lower, 1) ** (1 / exponent)

    def _powers(self, means: np.ndarray) -> Pair:
        return _scaled_power(means, 2 - self.power), _scaled_power(means, 1 - self.power)

    def _deviance(self, y: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """From the two powers of the prediction. Where y is 0, so are its own terms."""
        own_upper, own_lower = self._powers(np.where(y > 0, y, 1))
        return 2 * (y * (own_lower - lower) - (y > 0) * own_upper + upper)


@dataclass(frozen=True)
class Pinball(Loss):
    """The loss whose best prediction is a quantile. Keeps the sums of (prediction − y) and of the losses.

    Bias² is the loss of the mean prediction. The loss is convex, so Variance, which is the rest, is never negative.
    """

    quantile: float = 0.5
    output = "value"
    quadratic = False
    width = 3
    scale: ClassVar[float] = 1

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"pinball:{self.quantile!r}"

    def add(self, sums: np.ndarray, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        misses = predictions[:, 0] - y[batch.rows, 0]
        losses = self.of_misses(misses)
        _add_sums(sums, batch.rows, batch.bounds, np.column_stack([misses, losses]))
        return losses

    def terms(self, sums: np.ndarray, y: np.ndarray) -> Pair:
        scored = sums[..., 0, :] > 0
        bias = self.of_misses(sums[..., 1, :] / _count(sums))
        return scored * bias, scored * np.maximum(sums[..., 2, :] / _count(sums) - bias, 0)

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y + (sums[1] / _count(sums))[:, None]

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.quantile(y, self.quantile, axis=0, weights=weights, method="inverted_cdf")

    def of_constant(self, y: np.ndarray, constant: np.ndarray) -> np.ndarray:
        return self.of_misses(constant - y[:, 0])

    def of_misses(self, misses: np.ndarray) -> np.ndarray:
        return self.scale * np.maximum((1 - self.quantile) * misses, -self.quantile * misses)


class AbsoluteError(Pinball):
    name = "absolute_error"
    scale = 2


# Each takes the number of outputs or classes.
LOSSES: dict[str, Callable[[int], Loss]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "zero_one": ZeroOne,
    "brier": Brier,
    "log_loss": LogLoss,
    "poisson": partial(Tweedie, power=1),
    "gamma": partial(Tweedie, power=2),
    "tweedie": Tweedie,
}


def loss_named(text: object, size: int = 1) -> Loss:
    """The loss for a name in `LOSSES`, for "tweedie:1.3" with its power, or for "pinball:0.9" with its quantile."""
    if isinstance(text, str) and text in LOSSES:
        return LOSSES[text](size)
    if isinstance(text, str) and text.startswith("pinball"):
        quantile = re.fullmatch(r"pinball:(0?\.\d*[1-9]\d*|[1-9](\.\d+)?e-0*[1-9])", text)
        if quantile is None:
            raise InputError(f"Give the quantile, between 0 and 1, as in loss='pinball:0.9', not {text!r}.")
        return Pinball(size, float(quantile[1]))
    if not (isinstance(text, str) and text.startswith("tweedie")):
        raise InputError(f"There is no loss {text!r}. {suggest(text, ['auto', *LOSSES, 'pinball:0.9'])}")
    power = re.fullmatch(r"tweedie:(1|1\.\d*|2|2\.0*)", text)
    if power is None:
        raise InputError(f"Give Tweedie's power, from 1 to 2, as in loss='tweedie:1.3', not {text!r}.")
    return Tweedie(size, float(power[1]))


def _count(sums: np.ndarray) -> np.ndarray:
    """Each row's number of predictions, made safe to divide by."""
    return np.maximum(sums[..., 0, :], 1.0)


def _of_class(per_class: np.ndarray, y: np.ndarray) -> np.ndarray:
    return per_class[..., y, np.arange(len(y))]


def _scaled_power(values: np.ndarray, exponent: float) -> np.ndarray:
    """The function whose slope is values ** (exponent − 1)."""
    return np.log(values) if exponent == 0 else values**exponent / exponent


@dual
def _add_moments(
    sums: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    predictions: np.ndarray,
    weight: float,
    losses: np.ndarray,
) -> None:
    """Welford's update."""
    size = y.shape[1]
    count = sums[0]
    for r in range(len(bounds) - 1):
        for j in range(size):
            means = sums[1 + j]
            squares = sums[1 + size + j]
            for i in each(bounds[r], bounds[r + 1]):
                row = rows[i]
                k = count[row] + 1
                mean = means[row]
                miss = predictions[i, j] - y[row, j]
                moved = mean + (miss - mean) / k
                means[row] = moved
                squares[row] += (miss - mean) * (miss - moved)
                losses[i] += weight * miss * miss
                if j == size - 1:
                    count[row] = k


@dual
def _merge_moments(one: np.ndarray, other: np.ndarray, out: np.ndarray, sign: float) -> None:
    """Chan's formula for pooling two sets of moments. With a negative count it takes one out again."""
    size = len(one) // 2
    n = one.shape[1]
    for j in range(1, 1 + size):
        for i in each(0, n):
            k = one[0, i] + sign * other[0, i]
            gap = other[j, i] - one[j, i]
            move = gap * (sign * other[0, i] / np.maximum(k, 1.0))
            squares = one[size + j, i] + sign * other[size + j, i] + gap * move * one[0, i]
            out[size + j, i] = np.maximum(squares, 0.0) * (k > 1)
            out[j, i] = (one[j, i] + move) * (k > 0)
    for i in each(0, n):
        out[0, i] = one[0, i] + sign * other[0, i]


@dual
def _add_votes(
    sums: np.ndarray, y: np.ndarray, rows: np.ndarray, bounds: np.ndarray, labels: np.ndarray, losses: np.ndarray
) -> None:
    count = sums[0]
    votes = sums[1:]
    for r in range(len(bounds) - 1):
        for i in each(bounds[r], bounds[r + 1]):
            count[rows[i]] += 1
            votes[labels[i], rows[i]] += 1
            losses[i] = labels[i] != y[rows[i]]


@dual
def _add_sums(sums: np.ndarray, rows: np.ndarray, bounds: np.ndarray, values: np.ndarray) -> None:
    for r in range(len(bounds) - 1):
        for i in each(bounds[r], bounds[r + 1]):
            sums[0, rows[i]] += 1
            for j in range(values.shape[1]):
                sums[1 + j, rows[i]] += values[i, j]
