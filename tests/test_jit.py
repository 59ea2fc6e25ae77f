import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import daskboot
from daskboot import jit, jit_cache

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


def test_nodes_with_different_processors_never_get_each_others_code(tmp_path):
    files = jit_cache.CodeFiles(tmp_path, (), "kernel", b"sources")
    files.save("avx512", "new code")
    assert files.load("sse2") is None
    files.save("sse2", "old code")
    assert (files.load("avx512"), files.load("sse2")) == ("new code", "old code")


def double(x):
    return 2 * x


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, lambda file: os.truncate(file, 0), lambda file: os.truncate(file, 99)])
def test_a_damaged_file_is_compiled_anew_and_replaced(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(jit, "_compiling", jit._compiling)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    jit.kernel(double)(1)
    (file,) = tmp_path.rglob("*.nbc")
    damage(file)
    for n_hits in (0, 1):
        again = jit.kernel(double)
        assert (again(3), again.stats.cache_hits.total()) == (6, n_hits)


def test_a_cache_that_cannot_be_written_costs_only_time_and_is_left_clean(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(jit, "_compiling", jit._compiling)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        found = jit.kernel(double)(4)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (found, list(tmp_path.rglob("*.*"))) == (8, [])
    late = jit.kernel(double)
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()  # No folder can be made there any more.
    assert late(5) == 10


def test_code_beside_a_read_only_package_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_compiling", jit._compiling)
    (tmp_path / "doubling.py").write_text(inspect.getsource(double))
    monkeypatch.syspath_prepend(tmp_path)
    function = importlib.import_module("doubling").double
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    jit.kernel(function)(1)
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "writable"))
    again = jit.kernel(function)
    assert (again(3), again.stats.cache_hits.total()) == (6, 1)


CALLEE = """
from collections import namedtuple
from daskboot.jit import inner
{name} = namedtuple("{name}", "value")
given = {name}(1)

@inner
def scaled(x):
    return {factor} * x
"""
CALLER = """
from callee import scaled
from daskboot.jit import kernel

@kernel
def outer(given):
    return scaled(given.value)
"""


def test_an_upgrade_that_changes_only_what_a_kernel_calls_or_takes_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_compiling", jit._compiling)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "caller.py").write_text(CALLER)
    for name, factor, n_hits in (("Old", 2, 0), ("Old", 2, 1), ("Old", 3, 0), ("New", 3, 0)):
        (tmp_path / "callee.py").write_text(CALLEE.format(name=name, factor=factor))
        importlib.invalidate_caches()
        jit_cache._digest.cache_clear()
        outer = importlib.import_module("caller").outer
        assert (outer(sys.modules["callee"].given), outer.stats.cache_hits.total()) == (factor, n_hits)
        del sys.modules["caller"], sys.modules["callee"]


def test_kernels_call_only_what_their_cache_watches(monkeypatch):
    monkeypatch.setattr(jit, "_compiling", jit._compiling)
    root = Path(daskboot.__file__).parent
    for path in root.rglob("*.py"):
        if not re.search(r"^@(kernel|lean|inner|inlined|spliced|dual)\b", path.read_text(), re.M):
            continue
        module = importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
        kernels = [each.py_func for each in vars(module).values() if hasattr(each, "py_func")]
        called = [vars(module).get(name) for kernel in kernels for name in kernel.__code__.co_names]
        homes = {Path(inspect.getfile(each.py_func)).parent for each in called if hasattr(each, "py_func")}
        assert homes <= {path.parent, *jit_cache.SHARED_SOURCES}, path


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
