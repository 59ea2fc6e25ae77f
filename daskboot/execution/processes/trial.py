"""Whether a worker fits the caller's model: it must give the very predictions that the caller gave on one replicate.

A worker may hold an older version of the user's module, or lack a patch. Two models must never be mixed in one run.
"""

from concurrent.futures import Future

import numpy as np

from daskboot.execution.context import WorkerContext
from daskboot.execution.processes.backlog import Piece
from daskboot.models.fitting import Recipe
from daskboot.models.generators import States, can_seed
from daskboot.stats.tally import Tally

ROUNDING = 1e-9  # of the largest value. Compiled and plain tallies round differently.


class Trial:
    """The caller's first fit of a run."""

    def __init__(self, context: WorkerContext, piece: Piece) -> None:
        self.passes = piece.passes
        self.replicates = piece.replicates
        self.answer: Future[Tally] = Future()
        # Where the caller cannot seed the global generators, a worker begins from the states that they have here.
        is_unseeded = not can_seed() and any(Recipe(model).may_draw for model in context.job.models)
        self.states_before = States.now() if is_unseeded else None
        self._states_after: States | None = None
        self._is_repeatable: bool | None = None

    def run(self, context: WorkerContext) -> Tally:
        tally = context.tally(self.passes, self.replicates)
        self._states_after = self.states_before and States.now()
        self.answer.set_result(tally)
        return tally

    @property
    def lacked_seed(self) -> bool:
        """Whether something drew from the unseeded generators: the model, or another thread."""
        return self.states_before != self._states_after

    def is_matched_by(self, tally: Tally) -> bool:
        ours = self.answer.result()
        our_sums, their_sums = ({key: sums.values for key, sums in each.sums.items()} for each in (ours, tally))
        return bool(our_sums) and _agree(our_sums, their_sums) and _agree(ours.scores, tally.scores)

    def is_repeatable(self, context: WorkerContext) -> bool:
        """Whether the caller itself gives the same predictions again."""
        if self._is_repeatable is None:
            self._is_repeatable = self.is_matched_by(context.tally(self.passes, self.replicates, is_new=False))
        return self._is_repeatable

    def undo_draws(self, workers_states: States) -> None:
        """Put the caller's generators back, if the worker's ended in the same states: no other thread has drawn."""
        if self.states_before and self._states_after == workers_states == States.now():
            self.states_before.restore()


def _agree(ours: dict[tuple[int, int], np.ndarray], theirs: dict[tuple[int, int], np.ndarray]) -> bool:
    def is_close(one: np.ndarray, other: np.ndarray) -> bool:
        largest = np.abs(np.nan_to_num(one, posinf=0, neginf=0)).max(axis=-1, keepdims=True)
        return bool(np.isclose(one, other, rtol=0, atol=ROUNDING * largest, equal_nan=True).all())

    return ours.keys() == theirs.keys() and all(is_close(values, theirs[key]) for key, values in ours.items())
