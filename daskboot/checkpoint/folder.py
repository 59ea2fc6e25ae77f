"""Files in a local folder or an object store: written whole or not at all, and checked when read."""

import os
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TypedDict

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from daskboot.data.io.storage import absolute, children, locate, public_name
from daskboot.data.types import Location, Result
from daskboot.errors import CheckpointError, InputError

PARTIAL = ".partial"
LOCKED_SECONDS = 3.0  # A reader holds a file for milliseconds, and a virus scanner for a little longer.
RETRY_SECONDS = 0.02
SETTLING_SECONDS = 2.0  # for an object store to finish replacing a small file
READ_ATTEMPTS = 3  # A request for a file that is being replaced may fail outright.


class File(TypedDict):
    path: str  # within the folder
    crc32: int


class Folder:
    """A folder pickles as its location alone, so each process uses its own credentials."""

    def __init__(self, location: Location) -> None:
        self.location = absolute(require_location(location, "A checkpoint or saved result"))
        self.name = public_name(location)

    def __reduce__(self) -> tuple[type["Folder"], tuple[str]]:
        return Folder, (self.location,)

    @property
    def is_local(self) -> bool:
        filesystem, _ = self._place
        return isinstance(filesystem, fs.LocalFileSystem)

    @cached_property
    def _place(self) -> tuple[fs.FileSystem, str]:
        return locate(self.location)

    def names(self) -> list[str]:
        filesystem, root = self._place
        with self._reporting("read"):
            if filesystem.get_file_info(root).is_file:
                raise CheckpointError(f"{self.name} is a file. A checkpoint needs a folder.")
            return [info.base_name for info in children(filesystem, root)]

    def read(self, path: str) -> pa.Buffer | None:
        filesystem, root = self._place
        with (
            self._reporting("read"),
            suppress(FileNotFoundError, NotADirectoryError),
            _once_unlocked(lambda: filesystem.open_input_stream(f"{root}/{path}")) as stream,
        ):
            return stream.read_buffer()
        return None

    def read_changing(
        self, path: str, parse: Callable[[bytes], Result], patience: float = SETTLING_SECONDS
    ) -> Result | None:
        """Read a file that a running job may be replacing. `parse` raises `ValueError` unless the content is whole.

        On S3, Arrow asks for a file's size and then for so many bytes, which cuts a longer successor short. On Azure a
        file is empty while it is written. So what an object store gives is believed only after `patience` seconds.
        """
        deadline = time.monotonic() + (0 if self.is_local else patience)
        n_failures = 0
        while True:
            try:
                content = self.read(path)
                return None if content is None else parse(content.to_pybytes())
            except CheckpointError:
                if (n_failures := n_failures + 1) == READ_ATTEMPTS:
                    raise
            except ValueError:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(RETRY_SECONDS)

    def write(self, path: str, content: bytes | pa.Buffer) -> None:
        """Write a file whose loss, or whose half, would do no harm: nothing names it yet, or it is the lock."""
        if self.is_local:
            self.replace(path, content)
            return
        filesystem, root = self._place
        with self._reporting("write"), filesystem.open_output_stream(f"{root}/{path}") as stream:
            stream.write(content)

    def replace(self, path: str, content: bytes | pa.Buffer) -> None:
        """Put new content in a file's place. After any interruption, the file is the old one or the new one."""
        filesystem, root = self._place
        partial = f"{path}.{uuid.uuid4().hex[:8]}{PARTIAL}"
        try:
            with self._reporting("write"):
                if self.is_local:
                    _write_to_disk(f"{root}/{partial}", content)
                    _once_unlocked(lambda: os.replace(f"{root}/{partial}", f"{root}/{path}"))
                else:
                    # Arrow commits a stream that is dropped, with whatever it holds. A copy is one step on the server.
                    self.write(partial, content)
                    filesystem.copy_file(f"{root}/{partial}", f"{root}/{path}")
        finally:
            self.remove(partial)

    def remove_partial_files(self) -> None:
        """A killed process may have left some."""
        for name in self.names():
            if name.endswith(PARTIAL):
                self.remove(name)

    def remove(self, path: str, folder: bool = False) -> None:
        """Tidy up. What cannot be removed now does no harm, and goes with a later save."""
        filesystem, root = self._place
        with suppress(OSError):
            (filesystem.delete_dir if folder else filesystem.delete_file)(f"{root}/{path}")

    def write_table(self, stem: str, table: pa.Table) -> File:
        """The name gets a random part, so that a task which runs twice cannot disturb its own first file."""
        sink = pa.BufferOutputStream()
        differences = {field.name: "DELTA_BINARY_PACKED" for field in table.schema if pa.types.is_integer(field.type)}
        pq.write_table(table, sink, use_dictionary=False, column_encoding=differences, write_statistics=False)
        content = sink.getvalue()
        path = f"{stem}-{uuid.uuid4().hex[:8]}.parquet"
        self.write(path, content)
        return File(path=path, crc32=zlib.crc32(content))

    def read_table(self, file: File) -> pa.Table:
        content = None if ".." in file["path"] else self.read(file["path"])
        if content is None or zlib.crc32(content) != file["crc32"]:
            raise self.damaged(f"{file['path']} is {'missing' if content is None else 'not as it was written'}")
        return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)  # Each thread would keep what it frees.

    def damaged(self, how: str) -> CheckpointError:
        return CheckpointError(f"The checkpoint {self.name} is damaged: {how}. Restore it, or use a new folder.")

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kept = " What was saved before is intact." if verb == "write" else ""
            raise CheckpointError(f"Cannot {verb} the checkpoint {self.name}: {error}.{kept}") from error


def require_location(location: object, what: str) -> Location:
    if isinstance(location, str | os.PathLike) and location != "":
        return location
    raise InputError(
        f"{what} needs a path or URL, not {'an empty text' if location == '' else type(location).__name__}."
    )


def _write_to_disk(path: str, content: bytes | pa.Buffer) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _once_unlocked(action: Callable[[], Result]) -> Result:
    """Windows refuses to replace a file that another process is reading, and to open one that is being replaced."""
    deadline = time.monotonic() + LOCKED_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(RETRY_SECONDS)
    return action()
