import os
import subprocess
import sys

from daskboot import jit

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


def test_nodes_that_compile_at_once_for_different_processors_never_get_each_others_code(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "_compiling", jit._compiling)  # `kernel` sets it.
    old_node, new_node = (jit.kernel(jit.total)._cache._cache_file for _ in range(2))
    save_data = old_node._save_data

    def save_after_the_other(name, code):
        with monkeypatch.context() as patch:
            patch.setattr(new_node, "_load_index", dict)  # It read the index before either had written.
            new_node.save("avx512", "new code")
        save_data(name, code)

    old_node._save_data = save_after_the_other
    old_node.save("sse2", "old code")
    assert new_node.load("avx512") == "new code"
    assert old_node.load("sse2") == "old code"
