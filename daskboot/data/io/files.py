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

import pyarrow as pa
from pyarrow import fs

from daskboot.data.dataset import even_ranges
from daskboot.data.io.storage import absolute, children, listing, locate, public_name, redact
from daskboot.data.io.table_formats import refuse_table_formats
from daskboot.data.types import Item, Location, Result
from daskboot.errors import DaskbootError, InputError

_THREADS = 16  # They wait for the disk or the network, so they may outnumber the cores.
_DELIMITED = re.compile(r"\.(csv|tsv|tab|txt)(\.(gz|bz2|zst|lz4))?$", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Files:
    name: str
    location: str  # any path or URL on the files' filesystem
    root: str
    paths: list[str]  # below the root
    sizes: list[int]  # in bytes

    def filesystem(self) -> fs.FileSystem:
        return locate(self.location)[0]

    def path(self, file: int) -> str:
        return posixpath.join(self.root, self.paths[file])


@dataclass(frozen=True)
class _Found:
    """What one location stands for."""

    filesystem: fs.FileSystem
    sizes: dict[str, int]  # of each data file, under its path
    root: str  # the folder below which key=value names are columns
    is_file: bool


def find_files(where: Location | Sequence[Location]) -> Files:
    """Files in a list keep its order. Those in a folder or glob are sorted, with part 2 before part 10."""
    listed = isinstance(where, list | tuple)
    locations: list[Location] = list(where) if listed else [where]  # type: ignore[arg-type, list-item]
    name = public_name(locations[0])
    if len(locations) > 1:
        name += f" and {len(locations) - 1:,} more"
    found = in_threads(_expand, locations)
    if len({each.filesystem.type_name for each in found}) > 1:
        raise InputError(f"The files ({name}) are on several kinds of filesystem. Copy them to one.")
    paths = [path for each in found for path in each.sizes]
    if len(set(paths)) < len(paths):
        raise InputError(f"{Counter(paths).most_common(1)[0][0]} is given twice. Give each file once.")
    if len(paths) > 1 or not found[0].is_file:  # Who names a single file means its rows, wherever it lies.
        refuse_table_formats(found[0].filesystem, [path for path in paths if not is_delimited(path)])
    root = found[0].root
    if listed:
        root = _above_partitions(posixpath.commonpath([each.root for each in found]))
    sizes = [size for each in found for size in each.sizes.values()]
    return Files(name, absolute(locations[0]), root, [path[len(root) :].lstrip("/") for path in paths], sizes)


def is_delimited(path: str) -> bool:
    return _DELIMITED.search(path) is not None


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) <= 1:
        return list(map(function, items))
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
        raise InputError(f"Cannot read {name}: {redact(str(error)).strip().rstrip('.')}. {remedy}") from error


def _expand(location: Location) -> _Found:
    filesystem, path = locate(location)
    name = public_name(location)
    with reading(name, "Check the address, and the credentials and permissions in the environment."):
        entry = filesystem.get_file_info(path)
        if entry.type == fs.FileType.File:
            return _Found(filesystem, {path: entry.size}, posixpath.dirname(path), is_file=True)
        if entry.type == fs.FileType.Directory:
            root = path
            entries = _contents(filesystem, path)
        elif wildcard := _WILDCARD.search(path):
            fixed = posixpath.dirname(path[: wildcard.start()])
            root = _above_partitions(fixed)
            entries = list(_glob(filesystem, fixed, path[len(fixed) :].strip("/").split("/")))
        else:
            raise InputError(f"There is no file or folder {name}.{_nearest(filesystem, path)}")
    if not entries:
        raise InputError(f"There are no data files in {name}. Names that start with . or _ are passed over.")
    entries.sort(key=lambda entry: _natural(entry.path))
    return _Found(filesystem, {entry.path: entry.size or 0 for entry in entries}, root, is_file=False)


def _glob(filesystem: fs.FileSystem, folder: str, pattern: list[str]) -> Iterator[fs.FileInfo]:
    first, *rest = pattern
    if first == "**" and rest:
        yield from _glob(filesystem, folder, rest)
    for entry in children(filesystem, folder):
        name = entry.base_name
        if not fnmatchcase(name, first) or (_is_marker(name) and first[:1] != name[0]):
            continue
        if entry.is_file:
            if not rest:
                yield entry
        elif rest:
            yield from _glob(filesystem, entry.path, pattern if first == "**" else rest)
        else:
            yield from _contents(filesystem, entry.path)


def _contents(filesystem: fs.FileSystem, folder: str) -> list[fs.FileInfo]:
    return [
        entry
        for entry in listing(filesystem, folder, recursive=True)
        if entry.type != fs.FileType.Directory
        and not any(map(_is_marker, entry.path[len(folder) :].strip("/").split("/")))
    ]


def _is_marker(name: str) -> bool:
    """Whether writers keep their own records under this name: _SUCCESS, _metadata, checksums."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("_$folder$")


def _above_partitions(folder: str) -> str:
    while "=" in posixpath.basename(folder):
        folder = posixpath.dirname(folder)
    return folder


def _natural(path: str) -> tuple[list[int | str], str]:
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)], path


def _nearest(filesystem: fs.FileSystem, path: str) -> str:
    folder, name = posixpath.split(path)
    names = [entry.base_name for entry in listing(filesystem, folder)] if folder else []
    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, names, n=1))
