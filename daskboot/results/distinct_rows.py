"""Signs that a model breaks on resamples only because they hold fewer distinct rows than the table.

Least squares with about as many features as distinct rows can err a hundred times as much as it does on all rows.
"""

from math import exp, hypot, sqrt
from typing import Any

import numpy as np

from daskboot.plan import DataPlan

UNSTABLE = 0.6  # of the error is Variance. Unpruned trees, which do not mind fewer rows, usually stay below it.
NEAR = 1.4  # the ratio within which the number of features is near that of the distinct rows
STEEP = 2.0  # No learning curve falls faster than this power of the rows.
SURE = 3.0  # standard errors
FEWEST_RESAMPLES = 15  # for comparing thirds of the resamples


def signs_of_too_few(
    data: DataPlan, scheme: dict[str, Any], records: np.ndarray, variance_share: float
) -> dict[str, Any] | None:
    """The distinct rows of a fit, and what ties the error to their number. None if nothing does."""
    if not variance_share > UNSTABLE or scheme["scheme"] in ("splits", "forecast") or scheme.get("replace") is False:
        return None
    if data.n_test_rows:  # The rows that a resample left out were not counted, but their expected number is known.
        n_distinct = data.n_rows * (1 - exp(-records["n_drawn"].mean() / data.n_rows))
        thirds = None
    else:
        n_distinct = data.n_rows - records["n_oob"].mean()
        thirds = _steep_thirds(data.n_rows, records[records["loss"] > 0])
    is_near = 1 / NEAR < data.n_features / n_distinct < NEAR
    if not (is_near or thirds):
        return None
    return {"n_distinct": round(n_distinct), "is_near_features": is_near, "worst_and_best": thirds}


def _steep_thirds(n_rows: int, records: np.ndarray) -> list[dict[str, float]] | None:
    """With the resamples in order of their distinct rows: the worst third and the best, if they differ steeply."""
    if len(records) < FEWEST_RESAMPLES:
        return None
    thirds = np.array_split(np.sort(records, order=["n_oob", "replicate"]), 3)
    sizes = [n_rows - third["n_oob"].mean() for third in thirds]
    logs = [np.log(third["loss"] / third["weight"]) for third in thirds]
    means = [each.mean() for each in logs]
    worst = int(np.argmax(means))
    best = int(np.argmin(means))
    chance = SURE * hypot(*(logs[at].std(ddof=1) / sqrt(len(logs[at])) for at in (worst, best)))
    if means[worst] - means[best] - chance <= STEEP * abs(np.log(sizes[worst] / sizes[best])):
        return None
    return [{"n_distinct": round(sizes[at]), "error": exp(means[at])} for at in (worst, best)]
