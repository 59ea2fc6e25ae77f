import gc
import importlib
import inspect
import os
import re
import subprocess
import sys

import daskboot
from daskboot import jit

SCRIPT = """
from daskboot.stats import streams
import daskboot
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


def double(x):
    return 2 * x


def test_code_beside_a_read_only_package_is_used_unless_another_release_compiled_it(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_compiling", jit._compiling)
    (tmp_path / "doubling.py").write_text(inspect.getsource(double))
    monkeypatch.syspath_prepend(tmp_path)
    function = importlib.import_module("doubling").double
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    jit.kernel(function)(1)
    monkeypatch.setattr(os, "access", lambda *_: False)
    for version, n_hits in ((daskboot.__version__, 1), ("99", 0)):
        monkeypatch.setattr(daskboot, "__version__", version)
        monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / version))
        again = jit.kernel(function)
        assert (again(3), again.stats.cache_hits.total()) == (6, n_hits)
    assert gc.isenabled()


def test_a_lean_kernel_counts_no_references_and_an_inner_one_has_no_entry_from_python(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "_compiling", jit._compiling)
    compiled = jit.inner(first_of_rest)
    compiled.compile("(float64[::1],)")
    code = compiled.inspect_llvm(compiled.signatures[0])
    assert "first_of_rest" in code
    assert not re.search(r"NRT_incref|PyArg_|cfunc\.", code)


def first_of_rest(values):
    return values[1:][0]
