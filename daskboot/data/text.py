"""Text in one Unicode form. An ö may be stored as one character, or as an o with two dots after it."""

import unicodedata
from typing import TypeVar

import numpy as np
import pandas as pd

Value = TypeVar("Value")


def composed(value: Value) -> Value | str:
    """Text in its composed form, NFC. Anything else stays as it is."""
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def composed_array(values: np.ndarray) -> np.ndarray:
    """An array of labels with all its text composed. It is the same array if that changes nothing."""
    if values.dtype.kind not in "OU":
        return values
    try:
        distinct = pd.unique(values.ravel())
    except TypeError:  # Lists and dicts are no labels, which is reported elsewhere.
        return values
    if all(unicodedata.is_normalized("NFC", value) for value in distinct if isinstance(value, str)):
        return values
    return np.vectorize(composed, otypes=[object])(values)


def is_text(value: bytes) -> bool:
    """Whether bytes are UTF-8 text. Impala and older Hive store text without saying so."""
    return "".join(value.decode(errors="surrogateescape").split()).isprintable()
