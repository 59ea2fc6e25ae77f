"""What the verbs return."""

from daskboot.outcome import Outcome
from daskboot.results.comparison import Comparison
from daskboot.results.decomposition import Decomposition
from daskboot.results.diagnosis import Diagnosis

__all__ = ["Comparison", "Decomposition", "Diagnosis", "result_of"]


def result_of(outcome: Outcome) -> Decomposition | Comparison | Diagnosis:
    """Of a diagnosis that is still running, only the base method's part can be shown."""
    if outcome.plan.kind == "diagnosis" and outcome.n_resamples == outcome.plan.cap:
        return Diagnosis(outcome)
    return Decomposition(outcome) if outcome.plan.kind in ("single", "diagnosis") else Comparison(outcome)
