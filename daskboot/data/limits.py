"""The largest jobs that daskboot takes."""

from daskboot.errors import InputError

MAX_ROWS = 4_000_000_000
MAX_COLUMNS = 100_000  # dense; a sparse matrix may have any number
MAX_CLASSES = 1_000
MAX_RESAMPLES = 10_000_000
MAX_MODELS = 200


def at_most(count: int, limit: int, what: str, remedy: str = "") -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} are more than the limit of {limit:,}. {remedy}".strip())


def at_most_columns(count: int) -> None:
    at_most(count, MAX_COLUMNS, "columns", "Choose some with features=, or use a sparse matrix.")
