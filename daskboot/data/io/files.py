"""Finding the data files behind a path, folder, glob or list, in the order of their rows."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow import fs

from daskboot.data.dataset import even_ranges
from daskboot.data.io.storage import absolute, locate, public_name
from daskboot.errors import DaskbootError, InputError

T = TypeVar("T")

_THREADS = 16  # They wait for the disk or the network, so they may outnumber the cores.
_WILDCARD = re.compile(r"[*?\[]")
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class Files:
    name: str
    location: str  # any path or URL on the files' filesystem
    root: str
    paths: list[str]  # below the root

    def filesystem(self) -> fs.FileSystem:
        return locate(self.location)[0]

    def path(self, file: int) -> str:
        return posixpath.join(self.root, self.paths[file])


def find_files(where: Any) -> Files:
    """Files in a list keep its order. Those in a folder or glob are sorted, with part 2 before part 10."""
    listed = isinstance(where, list | tuple)
    locations = list(where) if listed else [where]
    name = public_name(locations[0]) + (f" and {len(locations) - 1:,} more" if len(locations) > 1 else "")
    filesystems, found, roots = zip(*in_threads(_expand, locations), strict=True)
    if len({filesystem.type_name for filesystem in filesystems}) > 1:
        raise InputError(f"The files ({name}) are on several kinds of filesystem. Copy them to one.")
    paths = [path for some in found for path in some]
    if len(set(paths)) < len(paths):
        raise InputError(f"{Counter(paths).most_common(1)[0][0]} is given twice. Give each file once.")
    root = _above_partitions(posixpath.commonpath(roots)) if listed else roots[0]
    return Files(name, absolute(locations[0]), root, [path[len(root) :].lstrip("/") for path in paths])


def in_threads(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    if len(items) == 1:
        return [function(items[0])]
    shares = [items[start:stop] for start, stop in even_ranges(0, len(items), _THREADS)]
    with ThreadPoolExecutor(_THREADS) as pool:
        return [each for done in pool.map(lambda share: list(map(function, share)), shares) for each in done]


@contextmanager
def reading(name: str, remedy: str) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    try:
        yield
    except DaskbootError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {name}: {str(error).strip().rstrip('.')}. {remedy}") from error


def _expand(location: Any) -> tuple[fs.FileSystem, list[str], str]:
    """The filesystem, the data files, and the folder below which key=value names are columns."""
    filesystem, path = locate(location)
    name = public_name(location)
    with reading(name, "Check the address, and the credentials and permissions in the environment."):
        entry = filesystem.get_file_info(path)
        if entry.type == fs.FileType.File:
            return filesystem, [path], posixpath.dirname(path)
        if entry.type == fs.FileType.Directory:
            root, found = path, _contents(filesystem, path)
        elif wildcard := _WILDCARD.search(path):
            fixed = posixpath.dirname(path[: wildcard.start()])
            root = _above_partitions(fixed)
            found = list(set(_glob(filesystem, fixed, path[len(fixed) :].strip("/").split("/"))))
        else:
            raise InputError(f"There is no file or folder {name}.{_nearest(filesystem, path)}")
    if not found:
        raise InputError(f"There are no data files in {name}. Names that start with . or _ are passed over.")
    return filesystem, sorted(found, key=_natural), root


def _glob(filesystem: fs.FileSystem, folder: str, pattern: list[str]) -> Iterator[str]:
    first, *rest = pattern
    if first == "**" and rest:
        yield from _glob(filesystem, folder, rest)
    for entry in _entries(filesystem, folder):
        name = entry.base_name
        if not fnmatchcase(name, first) or (_is_marker(name) and first[:1] != name[0]):
            continue
        if entry.is_file:
            yield from () if rest else [entry.path]
        elif rest:
            yield from _glob(filesystem, entry.path, pattern if first == "**" else rest)
        else:
            yield from _contents(filesystem, entry.path)


def _contents(filesystem: fs.FileSystem, folder: str) -> list[str]:
    found = []
    for entry in _entries(filesystem, folder, recursive=True):
        names = entry.path[len(folder) :].strip("/").split("/")
        if kind := _TABLE_LOGS.get(names[-1]):
            raise InputError(
                f"{posixpath.dirname(entry.path)} is a {kind} table, whose files hold deleted rows too. "
                "Load it with its own library and pass the result, or export it as plain Parquet."
            )
        if entry.type != fs.FileType.Directory and not any(map(_is_marker, names)):
            found.append(entry.path)
    return found


def _entries(filesystem: fs.FileSystem, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
    return filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive))


def _is_marker(name: str) -> bool:
    """Whether writers keep their own records under this name: _SUCCESS, _metadata, checksums."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("_$folder$")


def _above_partitions(folder: str) -> str:
    while "=" in posixpath.basename(folder):
        folder = posixpath.dirname(folder)
    return folder


def _natural(path: str) -> tuple[list[Any], str]:
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)], path


def _nearest(filesystem: fs.FileSystem, path: str) -> str:
    folder, name = posixpath.split(path)
    names = [entry.base_name for entry in _entries(filesystem, folder)] if folder else []
    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, names, n=1))
