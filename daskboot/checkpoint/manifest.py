"""The JSON file that describes a run and names the files of its last good save."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from daskboot.checkpoint.folder import Folder
from daskboot.checkpoint.migrations import from_format_1, from_format_2
from daskboot.errors import CheckpointError

FORMAT_VERSION = 3
MANIFEST = "daskboot.json"

Manifest = dict[str, Any]

# A dict stands for those keys, a list for any number of its one item, and a tuple for any of its types.
_FILE = {"path": str, "crc32": int}
_DATA = {
    "name": str,
    "n_rows": int,
    "n_test_rows": int,
    "n_features": int,
    "targets": [str],
    "grouped": bool,
    "weighted": bool,
}
_PLAN = {
    "kind": str,
    "parameter": str,
    "models": [
        {"name": object, "description": str, "estimator": str, "estimator_class": str, "resampling": {"scheme": str}}
    ],
    "passes": [{"models": [int], "engine": str, "reason": str}],
    "data": _DATA,
    "tol": (float, type(None)),
    "cap": int,
}
_SAVED = {
    "identity": dict,
    "plan": _PLAN,
    "loss": list,
    "warnings": dict,
    "totals": {"terms": [[[float]]], "details": dict, "n_scored": [int]},
    "files": {"resamples": _FILE},
    "parts": [{"start": int, "stop": int, "first": int, "rows": _FILE}],
}


def read_manifest(folder: Folder) -> Manifest | None:
    with well_formed(folder):
        if (stored := folder.read_changing(MANIFEST, lambda content: dict(json.loads(content)))) is None:
            return None
        if stored["format_version"] > FORMAT_VERSION:
            raise CheckpointError(f"{folder.name} was written by a newer daskboot. Upgrade daskboot to open it.")
        manifest = stored["run"]
        if stored["crc32"] != checksum(manifest):
            raise folder.damaged(f"{MANIFEST} is not as it was written")
        if stored["format_version"] == 1:
            manifest = from_format_1(manifest)
        if stored["format_version"] <= 2:
            manifest = from_format_2(manifest)
        _require(manifest, {"n_resamples": int} | (_SAVED if manifest["n_resamples"] else {}), "run")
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


def _require(value: Any, shape: Any, name: str) -> None:
    kind = type(shape) if isinstance(shape, dict | list) else shape
    if not isinstance(value, kind) or (kind is list and not value):
        raise ValueError(f"{name} is {value!r:.40}")
    if isinstance(shape, dict):
        for key, inner in shape.items():
            _require(value[key], inner, key)
    elif isinstance(shape, list):
        for item in value:
            _require(item, shape[0], name)
