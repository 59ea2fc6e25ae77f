"""What the verbs return."""

from daskboot.outcome import Outcome
from daskboot.results.comparison import Comparison
from daskboot.results.decomposition import Decomposition

__all__ = ["Comparison", "Decomposition", "result_of"]


def result_of(outcome: Outcome) -> Decomposition | Comparison:
    return Decomposition(outcome) if outcome.plan.kind == "single" else Comparison(outcome)
