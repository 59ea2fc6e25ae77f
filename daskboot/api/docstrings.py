"""The arguments that the verbs have in common, spelled out in each one's signature and docstring."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import TypeVar

from daskboot.api.options import Options

Verb = TypeVar("Verb", bound=Callable[..., object])

_MODEL = """\
model : estimator, function or str
    Anything with scikit-learn's `fit` and `predict`. It is copied, never changed. A function that builds such a
    model is called for each fit. A text is a short name ("tree", "forest", "boosting", "linear", "ridge",
    "logistic", "knn", "mlp") or an expression such as "Ridge(alpha=3)". A short name, and a bare estimator of
    scikit-learn, XGBoost or LightGBM, gets the steps that text, dates and missing values need. The result lists them.\
"""

_DATA = """\
X : array, sparse matrix, table, path or URL
    The features, or a table that also holds the target. A path, glob or URL names Parquet or CSV files.
y : array, column name, or list of column names
    The target. A regressor can have several.\
"""


def takes_options(without: Collection[str] = ()) -> Callable[[Verb], Verb]:
    """Put the fields of `Options` in place of a verb's `**options`, but for those that it refuses.

    Its docstring says where the shared paragraphs go, with {model}, {data} and {options}.
    """
    keywords = [each for each in inspect.signature(Options).parameters.values() if each.name not in without]
    _, _, attributes = (inspect.getdoc(Options) or "").partition("----------\n")
    paragraphs = [each for each in re.split(r"\n(?=\w)", attributes) if each.partition(" : ")[0] not in without]
    shared = {"{model}": _MODEL, "{data}": _DATA, "{options}": "\n".join(paragraphs)}

    def spell_out(verb: Verb) -> Verb:
        signature = inspect.signature(verb)
        *own, _ = signature.parameters.values()
        verb.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
        verb.__doc__ = inspect.getdoc(verb) or ""
        for placeholder, text in shared.items():
            verb.__doc__ = verb.__doc__.replace(placeholder, text)
        return verb

    return spell_out
