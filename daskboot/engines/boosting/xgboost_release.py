"""Which XGBoost is installed. Its releases differ in their bins, their draws and the rounding of their gains."""

import xgboost

from daskboot.errors import Unsupported

RELEASE = tuple(int(part) for part in xgboost.__version__.split(".")[:2])
_OLDEST = (3, 2)
_NEWEST = (3, 5)


def require_known_release() -> None:
    """A trial fit would not show every difference that another one makes."""
    if not _OLDEST <= RELEASE <= _NEWEST:
        oldest, newest, installed = (f"{major}.{minor}" for major, minor in (_OLDEST, _NEWEST, RELEASE))
        raise Unsupported(f"The boosting engine follows XGBoost {oldest} to {newest}, and {installed} is installed.")
