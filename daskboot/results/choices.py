"""What the searches inside a model chose, as columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from daskboot.results.names import dtype_for, plain_name
from daskboot.stats.tally import Choices


def chosen_columns(choices: Choices, model: int, replicates: Sequence[int]) -> dict[str, pd.Series]:
    """A column for each parameter. It is NaN where a replicate made no such choice."""
    lines = [choices.get((model, replicate), {}) for replicate in replicates] if choices else []
    columns = {}
    for parameter in dict.fromkeys(parameter for line in lines for parameter in line):
        values = [plain_name(line[parameter]) if parameter in line else np.nan for line in lines]
        columns[f"chosen_{parameter}"] = pd.Series(values, dtype=dtype_for(values))
    return columns
