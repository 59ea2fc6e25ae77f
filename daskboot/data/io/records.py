"""The records in which writers say which files of a folder count. The others hold replaced or repeated rows."""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from pyarrow import fs

from daskboot.data.io.storage import listing
from daskboot.errors import InputError

# Formats that delete single rows too, by their log's folder: a sign in a log file's name, the format and its loader.
_TABLE_FORMATS = {
    "_delta_log": ("", "a Delta Lake", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    ".hoodie": ("", "a Hudi", "Hudi's own reader"),
    "metadata": (".metadata.json", "an Iceberg", "pyiceberg's table.scan().to_arrow()"),
}
_JOB = re.compile(r"-tid-(\d+)-")  # in the name of a file that Databricks wrote


def dead_files(filesystem: fs.FileSystem, files: list[fs.FileInfo]) -> dict[str, str]:
    """The paths of the files that are not to be read, each with the cause."""
    dead = dict.fromkeys(_uncommitted(filesystem, files), "that Databricks replaced or did not commit")
    for record in _records_above(filesystem, files):
        folder, name = posixpath.split(record.path)
        below = [file for file in files if file.path.startswith(f"{folder}/")]
        if name in _TABLE_FORMATS and not record.is_file:
            _refuse_table(filesystem, record.path)
        elif name == "_spark_metadata":
            dead |= dict.fromkeys(_not_streamed(filesystem, record.path, below), "that _spark_metadata does not list")
        elif name == "_metadata" and record.is_file:
            dead |= dict.fromkeys(_left_over(filesystem, record, below), "that _metadata does not list")
    return dead | {file.path: "of no bytes" for file in files if not file.size}


def _records_above(filesystem: fs.FileSystem, files: list[fs.FileInfo]) -> Iterator[fs.FileInfo]:
    """The records in any folder above the files, however reached. A partition such as year=2024 has none."""
    level = {posixpath.dirname(file.path) for file in files}
    if filesystem.type_name == "local":
        level |= {os.path.realpath(folder).replace(os.sep, "/") for folder in level}
    folders: set[str] = set()
    while level:
        folders |= level
        level = {posixpath.dirname(folder) for folder in level} - folders
    for folder in sorted(folder for folder in folders if folder and "=" not in posixpath.basename(folder)):
        with suppress(OSError):  # The right to read some files need not reach the folders above them.
            paths = [posixpath.join(folder, name) for name in (*_TABLE_FORMATS, "_spark_metadata", "_metadata")]
            yield from (record for record in filesystem.get_file_info(paths) if record.type != fs.FileType.NotFound)


def _refuse_table(filesystem: fs.FileSystem, log: str) -> None:
    folder, name = posixpath.split(log)
    sign, kind, loader = _TABLE_FORMATS[name]
    if not sign or any(sign in entry.base_name for entry in listing(filesystem, log)):
        raise InputError(
            f"{folder} is {kind} table, whose files hold replaced and deleted rows too. "
            f"Load it with {loader} and pass the result, or export it as plain Parquet."
        )


def _left_over(filesystem: fs.FileSystem, record: fs.FileInfo, files: list[fs.FileInfo]) -> list[str]:
    """Dask names the file of each row group in _metadata. Other writers add files, and leave it as it was."""
    from pyarrow.parquet import read_metadata  # A job on CSV files need not import it.

    summary = read_metadata(record.path, filesystem=filesystem)
    live = {summary.row_group(group).column(0).file_path for group in range(summary.num_row_groups)}
    start = len(record.path) - len(record.base_name)
    unlisted = [file for file in files if file.path[start:] not in live]
    if len(unlisted) == len(files):  # The record is about other files.
        return []
    if later := [file.path for file in unlisted if file.mtime_ns > record.mtime_ns]:
        raise InputError(
            f"{later[0]} is newer than {record.path}, which does not list it. If the file is left over from "
            "an earlier write, delete it. If its rows were added, delete _metadata."
        )
    return [file.path for file in unlisted]


def _not_streamed(filesystem: fs.FileSystem, log: str, files: list[fs.FileInfo]) -> list[str]:
    """Spark logs each batch that it finished: a line for the version, and then one of JSON for each file."""
    batches = [entry for entry in listing(filesystem, log) if entry.base_name[0].isdigit()]
    actions = [json.loads(line) for batch in batches for line in _read(filesystem, batch).splitlines()[1:]]
    live = {unquote(posixpath.basename(action["path"])) for action in actions if action.get("action") != "delete"}
    return [file.path for file in files if file.base_name not in live]


def _uncommitted(filesystem: fs.FileSystem, files: list[fs.FileInfo]) -> Iterator[str]:
    """In each folder, a job leaves _started_N, and then _committed_N with the files that it added and removed."""
    for folder in {posixpath.dirname(file.path) for file in files if _JOB.search(file.base_name)}:
        entries = {entry.base_name: entry for entry in listing(filesystem, folder)}
        commits = [json.loads(_read(filesystem, entries[name])) for name in entries if name.startswith("_committed_")]
        added, removed = ({name for commit in commits for name in commit[key]} for key in ("added", "removed"))
        for name, entry in entries.items():
            job = _JOB.search(name)
            is_tracked = job and (f"_started_{job[1]}" in entries or f"_committed_{job[1]}" in entries)
            if name in removed or (is_tracked and name not in added):
                yield entry.path


def _read(filesystem: fs.FileSystem, entry: fs.FileInfo) -> bytes:
    with filesystem.open_input_stream(entry.path) as stream:
        return bytes(stream.read())
