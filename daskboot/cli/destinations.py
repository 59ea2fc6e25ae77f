"""Finding out now, not after hours of fitting, that an output cannot be written or would harm the data."""

import os
from collections.abc import Iterable
from fnmatch import fnmatch
from itertools import permutations
from pathlib import Path

from daskboot.cli.options import Given
from daskboot.errors import InputError
from daskboot.results.segments import require_bins

PLOT_FORMATS = (".png", ".svg", ".pdf")
_FILES = {"per_row": "--per-row", "plot": "--plot", "html": "--html"}
_FOLDERS = {"save": "--save", "checkpoint": "--checkpoint", "return_predictions": "--predictions"}


def check_destinations(given: Given) -> None:
    _require_sense(given)
    for option, path in _local_files(given).items():
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise InputError(
                f"{_FILES[option]} cannot write {given[option]}: it needs a file in a folder that is writable."
            )
    require_apart(given, [*given.get("data", ()), given.get("test")])
    _require_own_places(given)
    if given["save"]:
        from daskboot.checkpoint import require_empty

        require_empty(given["save"])


def require_apart(given: Given, data: Iterable[object]) -> None:
    """No output may replace a file of the data. Nor may a table be added to its folder, or match its glob."""
    places = [_resolved(place) for place in data if isinstance(place, str)]
    for option, flag in _FILES.items():
        if given[option] is None:
            continue
        file = _resolved(given[option])
        holders = [file, *file.parents] if option == "per_row" else [file]
        if any(_matches(holder, place) for holder in holders for place in places):
            raise InputError(f"{flag} {given[option]} would change the data. Write it somewhere else.")


def _matches(path: Path, place: Path) -> bool:
    """`place` may be a glob."""
    if "**" in place.parts:  # The stars of `fnmatch` cross folders, which `Path.match` does not do.
        return fnmatch(path.as_posix(), place.as_posix().replace("**/", "*"))
    return path == place or path.match(str(place))


def _require_sense(given: Given) -> None:
    if given["plot"] and not given["plot"].lower().endswith(PLOT_FORMATS):
        raise InputError(f"--plot needs a file name that ends in {', '.join(PLOT_FORMATS)}.")
    if given["per_row"] and given["per_row"].lower().endswith((".csv", ".tsv", ".xlsx", ".json")):
        raise InputError("--per-row writes Parquet. Give a file name that ends in .parquet.")
    require_bins(given["bins"])
    if given["title"] is not None and not given["html"]:
        raise InputError("--title is for the page. Give --html too.")
    if given["threshold"] is not None and "data" in given and not given["return_predictions"]:
        raise InputError("--threshold needs every prediction. Give --predictions a folder too.")


def _require_own_places(given: Given) -> None:
    """One output would replace another, or fill the folder that `--save` needs empty."""
    places = {flag: _resolved(given[option]) for option, flag in (_FILES | _FOLDERS).items() if given.get(option)}
    for flag, other in permutations(places, 2):
        is_written_first = flag == "--save" and other in _FOLDERS.values()
        if places[other] == places[flag] or (is_written_first and places[other].is_relative_to(places[flag])):
            raise InputError(f"{flag} and {other} each need a place of their own.")


def _local_files(given: Given) -> dict[str, Path]:
    """Only `--per-row` can also be a URL."""
    files = {option: given[option] for option in _FILES if given[option] is not None}
    if "://" in files.get("per_row", ""):
        del files["per_row"]
    return {option: _resolved(name) for option, name in files.items()}


def _resolved(location: str) -> Path:
    """For comparing. A URL stands as a path too, without its options."""
    if "://" in location:
        return Path(location.partition("?")[0])
    return Path(location).expanduser().resolve()
