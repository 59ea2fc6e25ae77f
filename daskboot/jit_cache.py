"""Compiled code on disk, in place of numba's own files. This uses private parts of numba.

numba notices a change to a kernel's own file, but not to what the kernel calls. It numbers its files with no lock, so
two nodes that compile at once can get each other's code. And a full disk or a damaged file ends the program. Here
each of these costs at most one more compilation.
"""

import os
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

# Besides its own folder, a kernel calls only into these.
SHARED_SOURCES = (Path(__file__).parent / "jit.py", Path(__file__).parent / "engines" / "numerics")
NAME_DIGITS = 12  # of a digest: enough to tell the few variants of one kernel apart
SEAL_BYTES = sha256().digest_size


def make_cache_safe(dispatcher: Any, function: Callable[..., Any]) -> None:
    import numba

    if (numbas := getattr(dispatcher, "_cache", None)) is None:  # NUMBA_DISABLE_JIT leaves a plain function.
        return
    home = Path(function.__code__.co_filename).parent
    sources = numba.__version__.encode() + b"".join(map(_digest, (home, *SHARED_SOURCES)))
    # An image has compiled code beside its read-only package. numba looks only where it can write.
    installed = () if os.access(home / "__pycache__", os.W_OK) else (home / "__pycache__",)
    numbas._cache_file = CodeFiles(Path(numbas.cache_path), installed, numbas._impl.filename_base, sources)
    numbas.save_overload = _unless_unwritable(numbas.save_overload)


@dataclass(frozen=True)
class CodeFiles:
    """A file for each variant of one kernel. Its `key` has the argument types and the processor."""

    folder: Path
    read_only: tuple[Path, ...]  # further folders to look in
    kernel: str
    sources: bytes  # a digest of all that the code was compiled from

    def save(self, key: object, code: object) -> None:
        from numba.core.serialize import dumps

        content = dumps((key, code))
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        try:
            partial.write_bytes(self._seal(content) + content)
            os.replace(partial, self.folder / self._name(key))
        finally:
            partial.unlink(missing_ok=True)

    def load(self, key: object) -> object:
        """None unless a file is whole and of today's sources. Any other is not even unpickled."""
        for folder in (self.folder, *self.read_only):
            with suppress(OSError):
                stored = (folder / self._name(key)).read_bytes()
                seal, content = stored[:SEAL_BYTES], stored[SEAL_BYTES:]
                if seal == self._seal(content):
                    stored_key, code = pickle.loads(content)
                    return code if stored_key == key else None
        return None

    def _name(self, key: object) -> str:
        return f"{self.kernel}.{sha256(repr(key).encode()).hexdigest()[:NAME_DIGITS]}.nbc"

    def _seal(self, content: bytes) -> bytes:
        return sha256(self.sources + content).digest()


def _unless_unwritable(save: Callable[..., None]) -> Callable[..., None]:
    def save_if_possible(*args: object) -> None:
        with suppress(OSError):
            save(*args)

    return save_if_possible


@cache
def _digest(source: Path) -> bytes:
    """Of a file, or of the Python files in a folder."""
    paths = sorted(source.glob("*.py")) if source.is_dir() else [source]
    return sha256(b"".join(path.read_bytes() for path in paths)).digest()
