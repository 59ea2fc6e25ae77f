"""What must be the same for a run to continue another. `behaviour.py` checks what parameters cannot show."""

import hashlib
import json
from typing import Any

import sklearn

from daskboot.job import Job
from daskboot.models.identity import plain_parameters

Identity = dict[str, Any]  # as JSON holds it


def identity(job: Job) -> Identity:
    """The job's plan must have the data's fingerprint. B and `tol` are free, so that a run can be extended."""
    extras = {
        "scoring": [[scorer.name, _digest(scorer.call)] for scorer in job.scorers],
        "return_predictions": job.plan.predictions_folder or job.plan.keeps_predictions,
        "drawing the copies of a row together": job.copies is not None,
    }
    return {
        **{key: value for key, value in extras.items() if value},
        "data": [job.plan.fingerprint, job.plan.data.n_rows],
        "models": [_digest(model) for model in job.models],
        "resampling": [resampling.describe() for resampling in job.resamplings],
        **({"params": plain_parameters([job.params.constant, job.params.per_row])} if job.params else {}),
        "loss": job.loss.name,
        "random_state": job.plan.random_state,
        "engine": job.engine,
        "scikit-learn": sklearn.__version__,
    }


def differences(stored: Identity, wanted: Identity) -> list[str]:
    """The keys in which the two differ. A stored value of None is not known, and agrees with anything."""
    known = [key for key in wanted | stored if stored.get(key, "") is not None]
    return [key for key in known if stored.get(key) != wanted.get(key)]


def _digest(model: object) -> str:
    return hashlib.sha256(json.dumps(plain_parameters(model), sort_keys=True).encode()).hexdigest()
