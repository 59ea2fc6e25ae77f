"""Which releases of the libraries the engines have been tested against."""

import re
from importlib import import_module

# A newer release may draw, bin or round otherwise, so an engine must then match it on one whole replicate.
NEWEST_TESTED = {"sklearn": (1, 10), "xgboost": (3, 5), "lightgbm": (4, 7)}


def release_of(library: str) -> tuple[int, ...]:
    """The major and the minor number of the installed release."""
    return tuple(int(number) for number in re.findall(r"\d+", import_module(library).__version__)[:2])


def is_untested(library: str) -> bool:
    return release_of(library) > NEWEST_TESTED[library]
