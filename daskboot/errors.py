"""The exceptions. Each message names the cause and the remedy."""

import signal
from collections.abc import Iterable
from difflib import get_close_matches


class DaskbootError(Exception):
    """Anything that daskboot refuses or cannot finish."""


class InputError(DaskbootError, ValueError):
    """The call, the data or the model is not usable as given."""


class CheckpointError(InputError):
    """A checkpoint cannot be used for this run, or cannot be written."""


class FitError(DaskbootError):
    """A model failed on a resample."""


class ClusterError(DaskbootError):
    """The cluster did not start, or broke in a way that redoing tasks cannot mend."""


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
