"""What must be the same for a run to continue another."""

import hashlib
from typing import Any

import sklearn

from daskboot.data.dataset import Map
from daskboot.job import Job
from daskboot.models.identity import plain_parameters
from daskboot.models.spelling import spelled


def identity(job: Job, run: Map) -> dict[str, Any]:
    """B and `tol` are free, so that a run can be extended."""
    return {
        "data": [job.source.fingerprint(run), job.plan.data.n_rows],
        "models": [hashlib.sha256(spelled(model).encode()).hexdigest() for model in job.models],
        "resampling": [resampling.describe() for resampling in job.resamplings],
        **({"params": plain_parameters([job.params.constant, job.params.per_row])} if job.params else {}),
        "loss": job.loss.name,
        "random_state": job.plan.random_state,
        "engine": job.engine,
        "scikit-learn": sklearn.__version__,
    }
