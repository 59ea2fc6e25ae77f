"""Returning memory that this process no longer uses. Dask pauses a worker by all that is resident, used or not."""

import ctypes
import mmap
import platform
import sys
from functools import cache

import psutil
import pyarrow as pa

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed_memory() -> None:
    """Arrow and glibc each keep what they have freed, and neither can use the other's."""
    pa.default_memory_pool().release_unused()
    if _LIBC:
        _LIBC.malloc_trim(0)


def release_compilers_code() -> None:
    """LLVM's 70 MB are needed only to load a kernel. The system reads them from their file again if that recurs."""
    if _LIBC and "llvmlite.binding" in sys.modules:
        for start, stop in _compilers_code():
            _LIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), mmap.MADV_DONTNEED)


@cache
def _compilers_code() -> list[tuple[int, int]]:
    """Only mappings that equal their file, and cannot come to differ from it."""
    spans = []
    for mapping in psutil.Process().memory_maps(grouped=False):
        if "libllvmlite" in mapping.path and "w" not in mapping.perms and not mapping.anonymous:
            start, stop = mapping.addr.split("-")
            spans.append((int(start, 16), int(stop, 16)))
    return spans
