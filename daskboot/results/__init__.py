"""What the verbs return."""

from typing import TypeAlias

from daskboot.outcome import Outcome
from daskboot.results.comparison import Comparison
from daskboot.results.decomposition import Decomposition
from daskboot.results.diagnosis import Diagnosis

__all__ = ["AnyResult", "Comparison", "Decomposition", "Diagnosis", "result_of"]

AnyResult: TypeAlias = Decomposition | Comparison | Diagnosis


def result_of(outcome: Outcome) -> AnyResult:
    """Until a diagnosis has all its further fits, only the base method's part can be shown."""
    plan = outcome.plan
    if plan.kind == "diagnosis":
        n_needed = max(range(*model.resampling["replicates"])[-1] + 1 for model in plan.models[1:])
        return Diagnosis(outcome) if outcome.n_resamples >= n_needed else Decomposition(outcome)
    return Decomposition(outcome) if plan.kind == "single" or plan.member is not None else Comparison(outcome)
