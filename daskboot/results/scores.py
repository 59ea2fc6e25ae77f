"""Each scorer's figures, from its value on every replicate."""

import numpy as np
import pandas as pd

from daskboot.errors import InputError, suggest
from daskboot.outcome import Outcome
from daskboot.stats.tally import APPARENT, NO_INFORMATION, ON_HALF

IN_BAG = 0.632  # the share of the rows that a bootstrap resample holds, as Efron and Tibshirani round it
PERCENTILES = (2.5, 97.5)
SIZE_SLACK = 0.1  # Resamples of whole groups have about as many rows as the data, not exactly as many.


def require_scorer(outcome: Outcome, name: object) -> None:
    names = outcome.plan.scoring
    if name not in names:
        hint = suggest(name, names) if names else "Give the call `scoring`."
        raise InputError(f"This run has no score {name!r}. {hint}")


def score_columns(outcome: Outcome, model: int, on_halves: bool = False) -> dict[str, np.ndarray]:
    """Each scorer's value on every replicate, with NaN where it is not defined."""
    names = outcome.plan.scoring
    undefined = np.full(len(names), np.nan)
    numbers = (ON_HALF - replicate if on_halves else replicate for replicate in range(outcome.n_resamples))
    lines = [outcome.tally.scores.get((model, number), undefined) for number in numbers]
    return dict(zip(names, np.array(lines).T, strict=True))


def score_table(outcome: Outcome, model: int, training_size: int) -> pd.DataFrame:
    unknown = np.full(len(outcome.plan.scoring), np.nan)  # where there was no room for a fit on all rows
    apparent = outcome.tally.scores.get((model, APPARENT), unknown)
    no_information = outcome.tally.scores.get((model, NO_INFORMATION), unknown)
    is_full_bootstrap = _is_full_bootstrap(outcome, model, training_size)
    lines = []
    for at, values in enumerate(score_columns(outcome, model).values()):
        defined = values[~np.isnan(values)]
        oob = defined.mean() if len(defined) else np.nan
        with np.errstate(invalid="ignore"):  # A score may be infinite.
            low, high = np.percentile(defined, PERCENTILES) if len(defined) else (np.nan, np.nan)
            blend = -point632plus(-apparent[at], -oob, -no_information[at])  # A score is a loss with its sign changed.
        lines.append(
            {
                "oob": oob,
                "low": low,
                "high": high,
                "apparent": apparent[at],
                "point632plus": blend if is_full_bootstrap else np.nan,
                "n_undefined": len(values) - len(defined),
            }
        )
    return pd.DataFrame(lines, pd.Index(outcome.plan.scoring, name="score"))


def point632plus(apparent: float, oob: float, no_information: float) -> float:
    """Efron and Tibshirani's (1997) estimate, from three losses. The more overfitting, the nearer it is to `oob`."""
    capped = np.minimum(oob, no_information)
    overfitting = (capped - apparent) / (no_information - apparent) if capped > apparent else 0
    out = 1 - IN_BAG
    return out * apparent + IN_BAG * oob + (capped - apparent) * out * IN_BAG * overfitting / (1 - out * overfitting)


def _is_full_bootstrap(outcome: Outcome, model: int, training_size: int) -> bool:
    """Whether n of n rows were drawn with replacement and the rest scored, which is what the weights are for."""
    data = outcome.plan.data
    resampling = outcome.plan.models[model].resampling
    if data.n_test_rows or resampling["scheme"] in ("splits", "forecast") or resampling.get("replace") is False:
        return False
    return abs(training_size - data.n_rows) <= (SIZE_SLACK * data.n_rows if data.grouped else 0)
