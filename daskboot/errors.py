"""The exceptions. Each message names the cause and the remedy."""

import signal
from collections.abc import Iterable
from difflib import get_close_matches


class DaskbootError(Exception):
    """Anything that daskboot refuses or cannot finish. Its other exceptions derive from this one.

    Examples
    --------
    >>> import daskboot
    >>> try:
    ...     daskboot.bias_variance("ridge", "nowhere.parquet", "price")
    ... except daskboot.DaskbootError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputError(DaskbootError, ValueError):
    """The call, the data or the model is not usable as given. A command exits with 2.

    Examples
    --------
    >>> import daskboot
    >>> daskboot.bias_variance("ridge", [[1], [2], [3]], [1, 2, 3], loss="brer")
    Traceback (most recent call last):
    daskboot.errors.InputError: There is no loss 'brer'. Did you mean 'brier'?
    """


class CheckpointError(InputError):
    """A checkpoint or saved result cannot be opened, continued or written. The folder is left as it was.

    Examples
    --------
    >>> import daskboot
    >>> daskboot.load("nowhere")
    Traceback (most recent call last):
    daskboot.errors.CheckpointError: There is no checkpoint or saved result at nowhere.
    """


class FitError(DaskbootError):
    """A model raised on a resample, or predicted NaN. No resample is ever skipped. A command exits with 1.

    Examples
    --------
    >>> import daskboot
    >>> daskboot.bias_variance("Ridge(alpha=-1)", [[1], [2], [3]], [1, 2, 3])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    daskboot.errors.FitError: Ridge failed on replicate ...
    """


class ClusterError(DaskbootError):
    """The cluster did not start, or broke in a way that redoing tasks cannot mend. A command exits with 1.

    With a `checkpoint`, the same call goes on from the last save, on any cluster or on none.

    Examples
    --------
    >>> import daskboot
    >>> from sklearn.datasets import load_diabetes
    >>> try:
    ...     result = daskboot.bias_variance("ridge", *load_diabetes(return_X_y=True), checkpoint="run")
    ... except daskboot.ClusterError:
    ...     result = daskboot.load("run")  # the resamples that were saved until then
    """


class Unsupported(Exception):
    """An engine cannot take a model. The message is one sentence for the user that says why."""


def crash_report(status: int, models: str) -> str:
    """For a process that ended in the middle of a fit. A negative status is that of a signal."""
    ending = f"ended with status {status}"
    if -status in set(signal.Signals):
        ending = f"was ended by {signal.Signals(-status).name}"
    return (
        f"The process {ending} while running {models}. "
        "The model probably crashes or runs out of memory: fit it once by itself."
    )


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known name nearest to a wrong one, or else lists the known names."""
    names = {str(each).casefold(): each for each in known}
    if nearest := get_close_matches(str(name).casefold(), names, n=1):
        return f"Did you mean {names[nearest[0]]!r}?"
    listed = ", ".join(map(repr, list(names.values())[:12]))
    return f"Choose from {listed}{', ...' if len(names) > 12 else ''}."
