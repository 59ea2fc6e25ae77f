"""The learning curve, a + b m^−c, and where it leads."""

from dataclasses import dataclass

import numpy as np

EXPONENTS = np.linspace(0.2, 1.5, 27)  # c: from a nearest neighbour in many dimensions to faster than least squares
BREAKDOWN = 2.5  # times the next error: a first point so high is of fits that broke down, and lies on no power law
N_REDRAWS = 200  # of the folds, for the uncertainty of a projection


@dataclass(frozen=True)
class Curve:
    """Each fold's summed loss under fits of several sizes, of which the last is the largest."""

    sizes: np.ndarray  # (steps,) rows in a fit
    losses: np.ndarray  # (steps, folds)
    weights: np.ndarray  # (folds,)

    @property
    def errors(self) -> np.ndarray:
        return self.losses.sum(axis=1) / self.weights.sum()

    @property
    def _sound(self) -> slice:
        """The steps to fit the curve to, which are at least three."""
        broke_down = len(self.sizes) > 3 and self.errors[0] > BREAKDOWN * self.errors[1]
        return slice(int(broke_down), None)

    def factors(self, sizes: np.ndarray) -> np.ndarray:
        """The error at each of `sizes`, as a multiple of the error at the largest size measured."""
        return _factors(self.sizes[self._sound], self.errors[None, self._sound], sizes)[0]

    def redrawn_factors(self, sizes: np.ndarray) -> np.ndarray:
        """(redraws, sizes) the same from bootstraps of the folds, which differ in both training and test rows."""
        n_folds = len(self.weights)
        counts = np.random.default_rng(0).multinomial(n_folds, np.full(n_folds, 1 / n_folds), N_REDRAWS)
        with np.errstate(invalid="ignore", divide="ignore"):
            errors = counts @ self.losses.T / (counts @ self.weights)[:, None]
        return _factors(self.sizes[self._sound], errors[np.isfinite(errors).all(axis=1), self._sound], sizes)


def _factors(measured: np.ndarray, errors: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Fit each row of `errors` by weighted least squares with a, b ≥ 0, for every exponent, and keep the best."""
    errors = errors.clip(min=np.finfo(float).eps * (errors.max() or 1))
    errors = (errors / errors[:, -1:])[:, None, :]  # (curves, 1, steps)
    powers = (measured / measured[-1]) ** -EXPONENTS[:, None]  # (exponents, steps)
    weights = measured / errors**2  # Larger fits are nearer to where the curve is going, and less noisy.

    def mean(values: np.ndarray) -> np.ndarray:
        return (weights * values).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)

    centred = powers - mean(powers)
    slope = (mean(centred * errors) / mean(centred**2)).clip(min=0)
    floor = mean(errors) - slope * mean(powers)
    slope = np.where(floor < 0, mean(powers * errors) / mean(powers**2), slope)
    floor = floor.clip(min=0)
    best = mean((floor + slope * powers - errors) ** 2).argmin(axis=1)[:, 0]
    curves = np.arange(len(errors))
    floor = floor[curves, best]
    slope = slope[curves, best]
    return (floor + slope * (wanted / measured[-1]) ** -EXPONENTS[best, None]) / (floor + slope)
