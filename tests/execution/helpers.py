from contextlib import contextmanager
from unittest.mock import patch

from daskboot.execution import blocks, memory


@contextmanager
def in_blocks_of(n_rows):
    """Take any data to be larger than memory."""
    with (
        patch.object(memory, "needed", lambda job, threads: 1e18),
        patch.multiple(blocks, MAX_BLOCK_ROWS=n_rows, MIN_BLOCK_ROWS=1),
    ):
        yield
