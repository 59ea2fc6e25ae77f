import os
import subprocess
import sys

SCRIPT = """
from daskboot.stats import streams
from daskboot import jit
from daskboot.report.progress import progress_bar
import numpy as np
with progress_bar(True):
    jit.kernel(lambda: 0)
    print(streams.keys_of(1, np.arange(1))[0])
"""


def test_only_the_run_that_compiles_says_so(tmp_path):
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True) for _ in range(2)
    )
    assert (first.stderr.count("Compiling"), second.stderr, first.stdout) == (1, "", second.stdout)
