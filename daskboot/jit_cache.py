"""numba's cache of compiled code on disk, made safe to share and to upgrade over. This uses private parts of numba."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

# Besides its own folder, a kernel calls only into these.
SHARED_SOURCES = (Path(__file__).parent / "jit.py", Path(__file__).parent / "engines" / "numerics")
NAME_BYTES = 6  # of a digest: enough to tell the few variants of one kernel apart


def make_cache_safe(dispatcher: Any, function: Callable[..., Any]) -> None:
    folder = Path(function.__code__.co_filename).parent
    with suppress(AttributeError):  # NUMBA_DISABLE_JIT leaves a plain function.
        files = dispatcher._cache._cache_file
        _notice_every_change(files, folder)
        _name_files_by_content(files)
        _also_read_from(files, folder / "__pycache__")


def _notice_every_change(files: Any, folder: Path) -> None:
    """numba notices a change to a kernel's own file, but not to what the kernel calls, and would run the old code.

    It compares its version before it reads anything else, which may name classes that no longer exist.
    """
    files._version = (files._version, *map(_digest, (folder, *SHARED_SOURCES)))


@cache
def _digest(source: Path) -> bytes:
    """Of a file, or of the Python files in a folder."""
    paths = sorted(source.glob("*.py")) if source.is_dir() else [source]
    return sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _name_files_by_content(files: Any) -> None:
    """Name each file of compiled code after its sources, its types and its processor.

    numba takes the next free number, with no lock. Two processes that compile at once can take the same, and one
    of them later loads the other's code, perhaps for another processor. Now they can at worst compile once more.
    """

    def save(key: object, code: object) -> None:
        digest = sha256(repr((files._version, key)).encode()).digest()
        name = files._data_name(int.from_bytes(digest[:NAME_BYTES]))
        files._save_data(name, code)
        files._save_index(files._load_index() | {key: name})

    files.save = save


def _also_read_from(files: Any, folder: Path) -> None:
    """Also take compiled code from beside a read-only package, as in an image. numba looks only where it writes."""
    if os.access(folder, os.W_OK):
        return
    installed = type(files)(str(folder), files._index_name.removesuffix(".nbi"), files._source_stamp)
    installed._version = files._version

    def load(key: object) -> object:
        return type(files).load(files, key) or installed.load(key)

    files.load = load
