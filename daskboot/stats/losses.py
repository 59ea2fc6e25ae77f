"""Losses: what a tally sums for each row, and how bias and variance follow from the sums.

Sums have the shape (..., width, rows). Their first line counts each row's predictions. Under every loss a
row's two terms add up to the mean loss of its predictions, and both are zero for a row that has none.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from daskboot.errors import InputError
from daskboot.jit import dual, each
from daskboot.stats.batch import Batch

Output = Literal["value", "label", "probability"]
Terms = tuple[np.ndarray, np.ndarray]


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

    @abstractmethod
    def add(self, sums: np.ndarray, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        """Add a batch's predictions to the sums, and give the loss of each."""

    @abstractmethod
    def terms(self, sums: np.ndarray, y: np.ndarray) -> Terms:
        """Each row's bias and variance."""

    @abstractmethod
    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's average prediction, the one that Bias² is measured from: numbers, a label, or probabilities."""

    @abstractmethod
    def of_constant(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Each row's loss under the best constant, given the mean of each output or the share of each class."""

    def merge(self, one: np.ndarray, other: np.ndarray, out: np.ndarray, sign: int = 1) -> None:
        """Write the sums of both to `out`, which may be `one`. With a sign of −1, take `other` out of `one`."""
        (np.add if sign > 0 else np.subtract)(one, other, out=out)

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """Further figures for each row, whose means the result reports."""
        return {}

    def vet(self, error: float, details: dict[str, float]) -> None:  # noqa: B027
        """Raise `InputError` if the finished figures would mislead."""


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

    def terms(self, sums: np.ndarray, y: np.ndarray) -> Terms:
        bias, variance = self._terms_per_output(sums)
        if self.size == 1:
            return bias[..., 0, :], variance[..., 0, :]
        return bias.sum(axis=-2) * self.per_output, variance.sum(axis=-2) * self.per_output

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        return sums[1 : 1 + self.size].T + self.targets(y)

    def of_constant(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return ((y - mean) ** 2).mean(axis=1)

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        if self.size == 1:
            return {}
        named = zip(("bias_squared", "variance"), self._terms_per_output(sums), strict=True)
        return {f"{term}.{j}": values[j] for term, values in named for j in range(self.size)}

    def _terms_per_output(self, sums: np.ndarray) -> Terms:
        means, squares = sums[..., 1 : 1 + self.size, :], sums[..., 1 + self.size :, :]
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

    def targets(self, y: np.ndarray) -> np.ndarray:
        return y[:, None] == np.arange(self.size)

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        return super().prediction(sums, y).clip(0, 1)  # They are kept as misses, which round.

    def of_constant(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (1 - 2 * mean[y] + mean @ mean) * self.per_output

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        return {}


class ZeroOne(Loss):
    """Keeps the votes for each class. The terms are Kohavi and Wolpert's, and the details Domingos's."""

    name = "zero_one"
    output = "label"
    dtype = np.int32

    @property
    def width(self) -> int:
        return 1 + self.size

    def add(self, sums: np.ndarray, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        losses = np.empty(len(batch.rows))
        _add_votes(sums, y, batch.rows, batch.bounds, predictions[:, 0].astype(np.uint32), losses)
        return losses

    def terms(self, sums: np.ndarray, y: np.ndarray) -> Terms:
        votes, k = sums[..., 1:, :], sums[..., 0, :].astype(float)
        agreement = np.einsum("...cn,...cn->...n", votes, votes, dtype=float)
        scale = 0.5 / _count(sums) ** 2
        return (agreement + k * (k - 2 * _of_class(votes, y))) * scale, (k * k - agreement) * scale

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        return sums[1:].argmax(axis=0)

    def of_constant(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (y != mean.argmax()).astype(float)

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        votes, k = sums[1:], _count(sums)
        biased, variance = self.prediction(sums, y) != y, 1 - votes.max(axis=0) / k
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

    def terms(self, sums: np.ndarray, y: np.ndarray) -> Terms:
        logs, scored = sums[..., 2:, :] / _count(sums)[..., None, :], sums[..., 0, :] > 0
        log_total = np.minimum(np.log(np.exp(logs).sum(axis=-2)), 0)
        return scored * (log_total - _of_class(logs, y)), scored * -log_total

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        geometric = np.exp(sums[2:] / _count(sums))
        return (geometric / geometric.sum(axis=0)).T

    def of_constant(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(mean, self.floor))[y]

    def details(self, sums: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        return {"clipped_share": sums[1] / _count(sums)}

    def vet(self, error: float, details: dict[str, float]) -> None:
        share = details["clipped_share"]
        if share * -np.log(self.floor) > self.clipping_allowed * error:
            raise InputError(
                f"{share:.2%} of the predictions give the true class a probability of 0, so the log loss would "
                "be set by where that is clipped, not by the model. Use the Brier loss: loss='brier'."
            )


class Poisson(Loss):
    """Poisson deviance. Keeps the sums of the predicted rates and of their logarithms."""

    name = "poisson"
    output = "value"
    demands = "predicted a rate that is not a positive number, which the Poisson loss needs"
    quadratic = False
    width = 3

    def add(self, sums: np.ndarray, y: np.ndarray, batch: Batch, predictions: np.ndarray) -> np.ndarray:
        logs = np.log(predictions)
        _add_sums(sums, batch.rows, batch.bounds, np.hstack([predictions, logs]))
        return _deviance(y[batch.rows, 0], predictions[:, 0], logs[:, 0])

    def terms(self, sums: np.ndarray, y: np.ndarray) -> Terms:
        k, scored = _count(sums), sums[..., 0, :] > 0
        mean, log_mean = sums[..., 1, :] / k, sums[..., 2, :] / k
        geometric = np.exp(log_mean)
        return scored * _deviance(y[:, 0], geometric, log_mean), scored * 2 * np.maximum(mean - geometric, 0)

    def prediction(self, sums: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.exp(sums[2] / _count(sums))[:, None]

    def of_constant(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        rate = np.maximum(mean, np.finfo(float).tiny)  # All counts may be 0.
        return _deviance(y[:, 0], rate, np.log(rate))


LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (SquaredError, ZeroOne, Brier, LogLoss, Poisson)}


def _count(sums: np.ndarray) -> np.ndarray:
    """Each row's number of predictions, made safe to divide by."""
    return np.maximum(sums[..., 0, :], 1.0)


def _of_class(per_class: np.ndarray, y: np.ndarray) -> np.ndarray:
    return per_class[..., y, np.arange(len(y))]


def _deviance(y: np.ndarray, rate: np.ndarray, log_rate: np.ndarray) -> np.ndarray:
    return 2 * (y * (np.log(np.where(y > 0, y, 1)) - log_rate) - y + rate)


@dual
def _add_moments(
    sums: np.ndarray, y: Any, rows: Any, bounds: Any, predictions: Any, weight: float, losses: Any
) -> None:
    """Welford's update."""
    size, count = y.shape[1], sums[0]
    for r in range(len(bounds) - 1):
        for j in range(size):
            means, squares = sums[1 + j], sums[1 + size + j]
            for i in each(bounds[r], bounds[r + 1]):
                row = rows[i]
                k, mean, miss = count[row] + 1, means[row], predictions[i, j] - y[row, j]
                moved = mean + (miss - mean) / k
                means[row] = moved
                squares[row] += (miss - mean) * (miss - moved)
                losses[i] += weight * miss * miss
                if j == size - 1:
                    count[row] = k


@dual
def _merge_moments(one: np.ndarray, other: np.ndarray, out: np.ndarray, sign: float) -> None:
    """Chan's formula for pooling two sets of moments. With a negative count it takes one out again."""
    size, n = len(one) // 2, one.shape[1]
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
def _add_votes(sums: np.ndarray, y: Any, rows: Any, bounds: Any, labels: Any, losses: Any) -> None:
    count, votes = sums[0], sums[1:]
    for r in range(len(bounds) - 1):
        for i in each(bounds[r], bounds[r + 1]):
            count[rows[i]] += 1
            votes[labels[i], rows[i]] += 1
            losses[i] = labels[i] != y[rows[i]]


@dual
def _add_sums(sums: np.ndarray, rows: Any, bounds: Any, values: Any) -> None:
    for r in range(len(bounds) - 1):
        for i in each(bounds[r], bounds[r + 1]):
            sums[0, rows[i]] += 1
            for j in range(values.shape[1]):
                sums[1 + j, rows[i]] += values[i, j]
