"""The JSON file that describes a run and names the files of its last good save."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from enum import Enum
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from daskboot.checkpoint.folder import Folder
from daskboot.checkpoint.migrations import migrated_manifest
from daskboot.errors import CheckpointError

FORMAT_VERSION = 3
MANIFEST = "daskboot.json"

Manifest = dict[str, Any]


def read_manifest(folder: Folder) -> Manifest | None:
    with well_formed(folder):
        if (stored := folder.read_changing(MANIFEST, lambda content: dict(json.loads(content)))) is None:
            return None
        if stored["format_version"] > FORMAT_VERSION:
            raise CheckpointError(f"{folder.name} was written by a newer daskboot. Upgrade daskboot to open it.")
        manifest = stored["run"]
        if stored["crc32"] != checksum(manifest):
            raise folder.damaged(f"{MANIFEST} is not as it was written")
        manifest = migrated_manifest(manifest, stored["format_version"])
        if typed(int, manifest["n_resamples"]):
            typed(dict[str, Any], manifest["identity"])
        return manifest


def write_manifest(folder: Folder, manifest: Manifest) -> None:
    stored = {"format_version": FORMAT_VERSION, "crc32": checksum(manifest), "run": manifest}
    folder.replace(MANIFEST, json.dumps(stored).encode())


def checksum(manifest: Manifest) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


@contextmanager
def well_formed(folder: Folder) -> Iterator[None]:
    """Report whatever goes wrong in making sense of stored values as damage."""
    try:
        yield
    except CheckpointError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise folder.damaged(f"{MANIFEST} cannot be understood ({type(error).__name__}: {error})") from error


def typed(kind: Any, stored: Any) -> Any:
    """A value from JSON as the type that an annotation gives. A value of another shape raises for `well_formed`."""
    origin = get_origin(kind) or kind
    inner = get_args(kind)
    if kind is Any:
        return tuple(stored) if isinstance(stored, list) else stored  # JSON has only lists.
    if origin is UnionType:  # some type, or None
        return None if stored is None else typed(inner[0], stored)
    if is_dataclass(kind):
        fields = get_type_hints(kind)
        return origin(**{name: typed(fields[name], value) for name, value in stored.items()})
    if origin in (list, tuple) and isinstance(stored, list | tuple):
        return origin(typed(inner[0], item) for item in stored)
    if origin is dict:
        return {key: value if inner[1] is Any else typed(inner[1], value) for key, value in stored.items()}
    if origin is Literal and stored in inner:
        return stored
    if isinstance(kind, type) and (issubclass(kind, Enum) or isinstance(stored, kind)):
        return kind(stored)
    raise ValueError(f"{stored!r:.40} is no {origin.__name__}")
