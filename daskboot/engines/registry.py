"""Which fast engine serves which model. An engine is imported only once a model needs it."""

from importlib import import_module
from typing import Any

from daskboot.engines.base import Engine
from daskboot.errors import Unsupported
from daskboot.models.inspection import library

# "module.Class" in this package, and the scikit-learn classes that it serves.
ENGINES: dict[str, tuple[str, ...]] = {
    "tree.engine.Tree": ("DecisionTreeRegressor", "DecisionTreeClassifier"),
    "tree.forest.Forest": (
        "RandomForestRegressor",
        "RandomForestClassifier",
        "ExtraTreesRegressor",
        "ExtraTreesClassifier",
    ),
    "boosting.engine.Boosting": ("HistGradientBoostingRegressor", "HistGradientBoostingClassifier"),
    "linear.engine.Linear": ("LinearRegression", "Ridge"),
    "logistic.engine.Logistic": ("LogisticRegression",),
    "neighbors.engine.Neighbors": ("KNeighborsRegressor", "KNeighborsClassifier"),
    "mlp.engine.MLP": ("MLPRegressor", "MLPClassifier", "TransformedTargetRegressor"),
    "weighted.Weighted": (
        "SVR",
        "NuSVR",
        "SVC",
        "KernelRidge",
        "Lasso",
        "ElasticNet",
        "RidgeClassifier",
        "PoissonRegressor",
        "GammaRegressor",
        "TweedieRegressor",
    ),
}


def locate(model: Any) -> str:
    """The key in `ENGINES` for a model's exact class."""
    for place, classes in ENGINES.items():
        if type(model).__name__ in classes and library(model) == "sklearn":
            return place
    raise Unsupported(f"No fast engine knows {type(model).__name__}.")


def engine_for(model: Any) -> type[Engine]:
    module, name = locate(model).rsplit(".", 1)
    return getattr(import_module(f"daskboot.engines.{module}"), name)
