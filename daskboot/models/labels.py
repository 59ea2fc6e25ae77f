"""The labels of a frame's rows, which reach a model as they would from scikit-learn, and so repeat in a resample."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from daskboot.data.types import Table
from daskboot.models.estimator import Estimator
from daskboot.problem import take

Relabel = Callable[[Any], Any]  # is given each of the tables that a fit takes

_PROBE_ROWS = 100  # on which a model shows whether labels matter to it


def fit_despite_repeated_labels(fit: Callable[[Relabel], Estimator], X: Table, drawn: np.ndarray) -> Estimator:
    """Fit on the rows under their own labels, or if that fails, under 0, 1, 2 and so on.

    A step that joins two parts of a frame needs labels that do not repeat. It may have new ones only if its
    predictions show that it reads no meaning into them.
    """
    try:
        return fit(lambda table: table)
    except Exception:  # The model is the user's, and may raise anything.
        rows = np.unique(drawn)
        if isinstance(X, pd.DataFrame | pd.Series) and len(rows) < len(drawn):
            with suppress(Exception):
                model = fit(_renumbered)
                probe = take(X, rows[::-1][:_PROBE_ROWS])  # In reverse, so that new labels differ from any old ones.
                if _predictions(model, probe).equals(_predictions(model, _renumbered(probe))):
                    return model
        raise


def _renumbered(table: Any) -> Any:
    return table.reset_index(drop=True) if isinstance(table, pd.DataFrame | pd.Series) else table


def _predictions(model: Estimator, X: Table) -> pd.DataFrame:
    return pd.DataFrame(np.asarray(model.predict(X.copy())))
