"""What the verbs return."""

from typing import TypeAlias

from daskboot.outcome import Outcome
from daskboot.results.comparison import Comparison
from daskboot.results.decomposition import Decomposition
from daskboot.results.diagnosis import Diagnosis

__all__ = ["AnyResult", "Comparison", "Decomposition", "Diagnosis", "result_of"]

AnyResult: TypeAlias = Decomposition | Comparison | Diagnosis


def result_of(outcome: Outcome) -> AnyResult:
    """Of a diagnosis that is still running, only the base method's part can be shown."""
    kind = outcome.plan.kind
    if kind == "diagnosis" and outcome.n_resamples == outcome.plan.cap:
        return Diagnosis(outcome)
    return Decomposition(outcome) if kind in ("single", "diagnosis") else Comparison(outcome)
