"""From a command's options to the keywords `resampling` and `params`."""

from typing import Any

from daskboot.api.beside import Column
from daskboot.errors import InputError
from daskboot.preparation.expression import parse_value
from daskboot.preparation.user_file import MODEL_FILE, load_model
from daskboot.stats.resampling import BlockBootstrap, Bootstrap


def resampling_of(given: dict[str, Any]) -> object:
    if given["stratify"] and given["stratify_by"] is not None:
        raise InputError("Give either --stratify, for the classes, or --stratify-by.")
    bootstrap = Bootstrap(given["max_samples"], given["replace"], given["stratify_by"] or given["stratify"])
    others = [name for name in ("block_length", "resampling") if given[name] is not None]
    if not others:
        return bootstrap
    if len(others) > 1:
        raise InputError("Give either --block-length or --resampling.")
    if bootstrap != Bootstrap():
        option = others[0].replace("_", "-")
        raise InputError(f"--{option} does not go with --max-samples, --no-replace, --stratify or --stratify-by.")
    if given["block_length"] is not None:
        return BlockBootstrap(given["block_length"])
    if file := MODEL_FILE.fullmatch(given["resampling"]):
        return load_model(file[1], file[2] or "resampling")
    return parse_value(given["resampling"])


def params_of(given: dict[str, Any]) -> dict[str, Any] | None:
    params: dict[str, Any] = {}
    for option, read in (("fit-param", parse_value), ("fit-column", Column)):
        for text in given[option.replace("-", "_")]:
            name, _, value = text.partition("=")
            if not (name and value):
                raise InputError(f"--{option} takes a name and a value with = between them.")
            if name in params:
                raise InputError(f"The argument {name!r} for fit is given twice.")
            params[name] = read(value)
    return params or None
