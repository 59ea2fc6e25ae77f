"""One adapter for each library whose estimators have quirks. None of those libraries is imported for it."""

from daskboot.models.adapters.base import Adapter
from daskboot.models.adapters.catboost import CatBoost
from daskboot.models.adapters.category_encoders import CategoryEncoders
from daskboot.models.adapters.lightgbm import LightGBM
from daskboot.models.adapters.mlxtend import Mlxtend
from daskboot.models.adapters.scikit_learn import ScikitLearn
from daskboot.models.adapters.xgboost import XGBoost

ADAPTERS: dict[str, Adapter] = {
    "sklearn": ScikitLearn(),
    "imblearn": ScikitLearn(),  # Its conventions and its Pipeline come from scikit-learn.
    "xgboost": XGBoost(),
    "lightgbm": LightGBM(),
    "catboost": CatBoost(),
    "mlxtend": Mlxtend(),
    "category_encoders": CategoryEncoders(),
}
_UNKNOWN = Adapter()


def adapter_for(part: object) -> Adapter:
    """The adapter of the nearest ancestor of the part's class that comes from a known library."""
    packages = (cls.__module__.partition(".")[0] for cls in type(part).__mro__)
    return next((ADAPTERS[package] for package in packages if package in ADAPTERS), _UNKNOWN)
