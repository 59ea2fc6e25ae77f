"""Finding the data files behind a path, folder, glob or list, in the order of their rows."""

import posixpath
import re
import socket
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase

import pyarrow as pa
from pyarrow import fs

from daskboot.data.io.records import dead_files
from daskboot.data.io.storage import absolute, children, listing, locate, public_name, redact
from daskboot.data.types import Item, Location, Result
from daskboot.errors import DaskbootError, InputError

_THREADS = 16  # Threads wait for the disk or the network, so they may outnumber the cores.
_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
_HOST = socket.gethostname()
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Files:
    name: str
    location: str  # any path or URL on the files' filesystem
    root: str
    paths: list[str]  # below the root
    sizes: list[int]  # in bytes
    notes: list[str]  # on files that were passed over
    versions: dict[tuple[int, str], object] = field(default_factory=dict)  # of each file, as it was first opened

    def filesystem(self) -> fs.FileSystem:
        return locate(self.location)[0]

    def path(self, file: int) -> str:
        return posixpath.join(self.root, self.paths[file])

    @contextmanager
    def opened(self, file: int, remedy: str = "", filesystem: fs.FileSystem | None = None) -> Iterator[pa.NativeFile]:
        """A file, unless it has changed. Other machines may hold copies of a local file, with times of their own."""
        path = self.path(file)
        filesystem = filesystem or self.filesystem()
        with reading(path, remedy), filesystem.open_input_file(path) as stream:
            tags = {name.lower(): value for name, value in stream.metadata().items()}
            version = tags.get("etag") or filesystem.get_file_info(path).mtime_ns
            seen = self.versions.setdefault((file, _HOST if filesystem.type_name == "local" else ""), version)
            if version != seen or stream.size() != self.sizes[file]:
                raise InputError(f"{path} has changed since the run first read it. Start the run again.")
            yield stream


def find_files(where: Location | Sequence[Location]) -> Files:
    """Files in a list keep its order. Those in a folder or glob are sorted, with part 2 before part 10."""
    is_list = isinstance(where, list | tuple)
    locations: list[Location] = list(where) if is_list else [where]  # type: ignore[arg-type, list-item]
    name = public_name(locations[0])
    if len(locations) > 1:
        name += f" and {len(locations) - 1:,} more"
    filesystems, roots, found = zip(*in_threads(_expand, locations), strict=True)
    if len({filesystem.type_name for filesystem in filesystems}) > 1:
        raise InputError(f"The files ({name}) are on several kinds of filesystem. Copy them to one.")
    entries = [entry for each in found for entry in each]
    path, count = Counter(entry.path for entry in entries).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} is given twice. Give each file once.")
    dead: dict[str, str] = {}
    if len(entries) > 1 or locate(locations[0])[1] != path:  # Who names a single file means its rows.
        with reading(name, "The folder's record of its files may be damaged.", KeyError, TypeError):
            dead = dead_files(filesystems[0], entries)
    if not (live := [entry for entry in entries if entry.path not in dead]):
        raise InputError(f"There are no rows in {name}: it has only files {dead[path]}.")
    notes = [f"passed over {count:,} file(s) {cause}" for cause, count in Counter(dead.values()).items()]
    root = _above_partitions(posixpath.commonpath(roots)) if is_list else roots[0]
    paths = [entry.path[len(root) :].lstrip("/") for entry in live]
    return Files(name, absolute(locations[0]), root, paths, [entry.size for entry in live], notes)


def compression(path: str) -> str | None:
    return _CODECS.get(path.rpartition(".")[2].lower())


def in_threads(function: Callable[[Item], Result], items: Sequence[Item], n_threads: int = _THREADS) -> list[Result]:
    if len(items) <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


@contextmanager
def reading(name: str, remedy: str, *errors: type[Exception]) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    try:
        yield
    except DaskbootError:
        raise
    except (OSError, ValueError, pa.ArrowException, *errors) as error:
        raise InputError(f"Cannot read {name}: {redact(str(error)).strip().rstrip('.')}. {remedy}") from error


def _expand(location: Location) -> tuple[fs.FileSystem, str, list[fs.FileInfo]]:
    """The filesystem, the folder below which key=value names are columns, and the data files."""
    filesystem, path = locate(location)
    name = public_name(location)
    with reading(name, "Check the address, and the credentials and permissions in the environment."):
        entry = filesystem.get_file_info(path)
        if entry.type == fs.FileType.File:
            return filesystem, posixpath.dirname(path), [entry]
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
    return filesystem, root, sorted(entries, key=lambda entry: _natural(entry.path))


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
