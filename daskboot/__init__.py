"""Bias or variance? Split any model's error by bootstrap, on Dask.

`bias_variance` splits one model's error, and `diagnose` measures what would lower it. `compare`, `sweep` and
`learning_curve` put several models, parameter values or training sizes on the same resamples. `load` opens a stored
result. The help of each lists its keywords.

Examples
--------
>>> import daskboot
>>> from sklearn.datasets import load_diabetes
>>> result = daskboot.bias_variance("tree", *load_diabetes(return_X_y=True))
>>> round(result.variance / result.error, 1)
0.5
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskboot.errors import CheckpointError, ClusterError, DaskbootError, FitError, InputError

if TYPE_CHECKING:
    from daskboot.api.fit_params import Column
    from daskboot.api.verbs import bias_variance, compare, diagnose, learning_curve, load, prepare, sweep
    from daskboot.results import Comparison, Decomposition, Diagnosis
    from daskboot.stats.resampling import BlockBootstrap, Bootstrap, Forecast

__version__ = "0.3.0"
__all__ = [
    "BlockBootstrap",
    "Bootstrap",
    "CheckpointError",
    "ClusterError",
    "Column",
    "Comparison",
    "DaskbootError",
    "Decomposition",
    "Diagnosis",
    "FitError",
    "Forecast",
    "InputError",
    "bias_variance",
    "compare",
    "diagnose",
    "learning_curve",
    "load",
    "prepare",
    "sweep",
]

# Imported on first use, so that `daskboot --help` does not wait for NumPy and scikit-learn.
_HOMES = {
    "api.fit_params": ("Column",),
    "api.verbs": ("bias_variance", "compare", "diagnose", "learning_curve", "load", "prepare", "sweep"),
    "results": ("Comparison", "Decomposition", "Diagnosis"),
    "stats.resampling": ("BlockBootstrap", "Bootstrap", "Forecast"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"daskboot.{module}"), name)
    raise AttributeError(f"module 'daskboot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
