"""From a command's options to the arguments of its verb."""

import csv
from collections.abc import Sequence
from typing import Any

from daskboot.api.fit_params import Column
from daskboot.cli.options import Given
from daskboot.data.io.storage import absolute
from daskboot.errors import InputError
from daskboot.preparation.expression import parse_value
from daskboot.preparation.user_file import MODEL_FILE, load_model
from daskboot.stats.resampling import BlockBootstrap, Bootstrap, Forecast

_PASSED_ON = (
    "n_resamples",
    "tol",
    "loss",
    "return_predictions",
    "random_state",
    "engine",
    "resamples_per_task",
    "checkpoint",
    "progress",
)


def opening_of(given: Given) -> dict[str, Any]:
    """All that it takes to open the data, in a form that a result can record."""
    targets = given["target"]
    reading = {name: given[name] for name in ("sep", "decimal", "skip_rows", "encoding", "missing")}
    return {
        "data": [absolute(location) for location in given["data"]],
        "test": absolute(given["test"]) if isinstance(given["test"], str) else None,
        "target": targets[0] if len(targets) == 1 else list(targets),
        "filters": " and ".join(f"({condition})" for condition in given["filters"]) or None,
        "csv": reading | {"text": _names(given["text"])},
        "groups": given["groups"],
        "sample_weight": given["sample_weight"],
        "features": _names(given["features"]),
        "drop": _names(given["drop"]),
    }


def data_arguments(opening: dict[str, Any]) -> tuple[object, object, dict[str, Any]]:
    """X, y, and the keywords about the data."""
    keywords = {name: value for name, value in opening.items() if name != "checksum"}
    locations = keywords.pop("data")
    target = keywords.pop("target")
    if keywords["test"] is not None:
        keywords["test"] = (keywords["test"], target)
    return locations if len(locations) > 1 else locations[0], target, keywords


def method_keywords(given: Given) -> dict[str, Any]:
    keywords = {name: given[name] for name in _PASSED_ON if given[name] is not None}
    keywords["scoring"] = _names(given["scoring"])
    keywords["resampling"] = _resampling(given)
    keywords["params"] = _params(given)
    if isinstance(given["test"], int | float):
        keywords["test"] = given["test"]
    return keywords


def _names(lists: Sequence[str]) -> list[str] | None:
    """The names from an option that may be repeated, with commas between. One that has a comma is in quotes."""
    return [name for line in csv.reader(lists, skipinitialspace=True) for name in line] or None


def _resampling(given: Given) -> object:
    if given["stratify"] and given["stratify_by"] is not None:
        raise InputError("Give either --stratify, for the classes, or --stratify-by.")
    bootstrap = Bootstrap(given["max_samples"], given["replace"], given["stratify_by"] or given["stratify"])
    others = [name for name in ("block_length", "time", "resampling") if given[name] is not None]
    of_forecast = {name: given[name] for name in ("horizon", "n_origins", "season") if given[name] is not None}
    of_forecast |= {"series": _names(given["series"])} if given["series"] else {}
    if of_forecast and given["time"] is None:
        raise InputError(f"--{next(iter(of_forecast)).replace('_', '-')} needs --time, the column of the periods.")
    if not others:
        return bootstrap
    if len(others) > 1:
        raise InputError("Give only one of --block-length, --time and --resampling.")
    if bootstrap != Bootstrap():
        option = others[0].replace("_", "-")
        raise InputError(f"--{option} does not go with --max-samples, --no-replace, --stratify or --stratify-by.")
    if given["block_length"] is not None:
        return BlockBootstrap(given["block_length"])
    if given["time"] is not None:
        return Forecast(given["time"], **of_forecast)
    if file := MODEL_FILE.fullmatch(given["resampling"]):
        return load_model(file[1], file[2] or "resampling")
    return parse_value(given["resampling"])


def _params(given: Given) -> dict[str, object] | None:
    params: dict[str, object] = {}
    for option, read in (("fit-param", parse_value), ("fit-column", Column)):
        for text in given[option.replace("-", "_")]:
            name, _, value = text.partition("=")
            if not (name and value):
                raise InputError(f"--{option} takes a name and a value with = between them.")
            if name in params:
                raise InputError(f"The argument {name!r} for fit is given twice.")
            params[name] = read(value)
    return params or None
