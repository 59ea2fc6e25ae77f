"""What a fitted model chose, if it searches inside."""

import numpy as np

from daskboot.models.adapters import adapter_for
from daskboot.models.description import shown
from daskboot.models.estimator import Estimator, Settings
from daskboot.models.inspection import is_frozen
from daskboot.models.secrets import hide, is_secret


def choices_of(fitted: Estimator) -> Settings:
    """Each chosen value under its parameter's name, in a form that JSON can hold and free of secrets."""
    if is_frozen(fitted):
        return {}
    adapter = adapter_for(fitted)
    choices = {name: _plain(value, name) for name, value in adapter.chosen(fitted).items()}
    for prefix, part in adapter.fitted_parts(fitted).items():
        choices |= {prefix + name: value for name, value in choices_of(part).items()}
    return choices


def _plain(value: object, name: str) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if is_secret(name, value) or not isinstance(value, int | float | str | tuple | None):
        return shown(value, name)
    if isinstance(value, tuple):
        return tuple(_plain(item, name) for item in value)
    return hide(value) if isinstance(value, str) else value
