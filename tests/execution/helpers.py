from contextlib import contextmanager
from unittest.mock import patch

import pandas as pd

from daskboot.execution import blocks, engines, memory


@contextmanager
def in_blocks_of(n_rows):
    """Take any data to be larger than memory."""
    with (
        patch.object(memory, "needed", lambda job, threads: 1e18),
        patch.multiple(blocks, MAX_BLOCK_ROWS=n_rows, MIN_BLOCK_ROWS=1),
    ):
        yield


@contextmanager
def rereading(n_rows):
    """Also take any resample to be too large to gather."""
    with in_blocks_of(n_rows), patch.object(engines, "SMALL_RESAMPLE", 0):
        yield


def per_row(result):
    return result.per_row if isinstance(result.per_row, pd.DataFrame) else result.per_row.compute()
