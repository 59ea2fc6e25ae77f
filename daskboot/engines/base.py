"""What an engine is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from daskboot.errors import Unsupported
from daskboot.problem import Problem
from daskboot.stats.batch import Batch


@dataclass(frozen=True)
class Recoding:
    """What a pipeline's steps, refitted on each of R resamples, do to the p columns of one shared matrix."""

    fill: np.ndarray  # (R, p) the value that replaces NaN; NaN where gaps stay
    shift: np.ndarray  # (R, p)
    scale: np.ndarray  # (R, p) positive
    kept: np.ndarray  # (R, p) False for a column that the model never sees, such as a level not drawn

    def apply(self, matrix: np.ndarray, r: int) -> np.ndarray:
        """The features as the model of the r-th replicate sees them."""
        filled = np.where(np.isnan(matrix), self.fill[r], matrix)
        return np.ascontiguousarray(((filled - self.shift[r]) / self.scale[r])[:, self.kept[r]])


class Engine(ABC):
    """A way to get replicates' predictions.

    The constructor prepares what all replicates share, or raises `Unsupported`. `predict` is then called
    from several threads at once, and a replicate's predictions must not depend on its batch.
    """

    name: str
    reason: str  # one sentence for the result: why this engine ran
    tolerance: ClassVar[float | None] = None  # relative distance from `refit`; None where chance decides
    sweeps: ClassVar[tuple[str, ...]] = ()  # parameters in which the models of one pass may differ
    releases_gil: bool = True  # whether threads run it in parallel, and safely
    light: bool = False  # whether a replicate takes about as long as reading the rows does
    min_batch: int = 1  # replicates worth taking together however many rows there are

    def __init__(self, models: Sequence[Any], problem: Problem) -> None:
        self.models = models
        self.problem = problem

    @abstractmethod
    def predict(self, batch: Batch) -> np.ndarray:
        """Each model's predictions for `batch.rows`: C-ordered float64 of shape (models, rows, width).

        A label is given as its position in `problem.classes`.
        """

    def blank(self, batch: Batch) -> np.ndarray:
        """Room for the result of `predict`."""
        return np.empty((len(self.models), len(batch.rows), self.problem.width))


class RecodingEngine(Engine):
    """An engine that keeps its shared work when each replicate fills, scales and drops columns its own way.

    With `recoded`, NaN in `problem.matrix` marks a gap to fill, and every `predict` gets a `Recoding`.
    """

    def __init__(self, models: Sequence[Any], problem: Problem, recoded: bool = False) -> None:
        super().__init__(models, problem)

    @abstractmethod
    def predict(self, batch: Batch, recoding: Recoding | None = None) -> np.ndarray: ...


Rule = Collection[Any] | Callable[[Any], bool]


def anything(value: Any) -> bool:
    return True


def require(model: Any, rules: Mapping[str, Rule]) -> None:
    """Raise `Unsupported` unless each parameter of the model has a rule, and a value that the rule allows."""
    for name, value in model.get_params(deep=False).items():
        rule = rules.get(name, ())
        if not (rule(value) if callable(rule) else any(_same(value, allowed) for allowed in rule)):
            raise Unsupported(f"No fast engine knows {type(model).__name__}({name}={value!r}).")


def _same(value: Any, allowed: Any) -> bool:
    return value is allowed or (np.isscalar(value) and value == allowed)
