"""Recognising the files of Delta Lake, Iceberg and Hudi tables, among which lie rows that were replaced."""

import os
import posixpath
from contextlib import suppress

from pyarrow import fs

from daskboot.errors import InputError

# The folder in which each format records which of its files count, and a call that loads the table.
_LOGS = {
    "_delta_log": ("a Delta Lake", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    ".hoodie": ("a Hudi", "Hudi's own reader"),
    "metadata": ("an Iceberg", "pyiceberg's table.scan().to_arrow()"),
}


def refuse_table_formats(filesystem: fs.FileSystem, paths: list[str]) -> None:
    """Refuse files that lie anywhere inside such a table, however they were reached."""
    for folder in _folders_above(paths, follow_links=filesystem.type_name == "local"):
        for log, (kind, loader) in _LOGS.items():
            if _is_log(filesystem, posixpath.join(folder, log)):
                raise InputError(
                    f"{folder} is {kind} table, whose files hold replaced and deleted rows too. "
                    f"Load it with {loader} and pass the result, or export it as plain Parquet."
                )


def _folders_above(paths: list[str], follow_links: bool) -> list[str]:
    """Those that can be the root of a table, which partitions such as year=2024 cannot. The highest come first."""
    level = {posixpath.dirname(path) for path in paths}
    if follow_links:
        level |= {os.path.realpath(folder).replace(os.sep, "/") for folder in level}
    found: set[str] = set()
    while level:
        found |= level
        level = {posixpath.dirname(folder) for folder in level} - found
    return sorted(folder for folder in found if folder and "=" not in posixpath.basename(folder))


def _is_log(filesystem: fs.FileSystem, folder: str) -> bool:
    with suppress(OSError):  # The right to read some files need not reach the folders above them.
        if filesystem.get_file_info(folder).type != fs.FileType.Directory:
            return False
        if posixpath.basename(folder) != "metadata":  # Of the three, only this name is in wider use.
            return True
        return any(".metadata.json" in entry.base_name for entry in filesystem.get_file_info(fs.FileSelector(folder)))
    return False
