"""Which fast engine serves which model. An engine is imported only once a model needs it."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from daskboot.engines.base import Engine
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator


@dataclass(frozen=True)
class Footprint:
    """The memory that the rows take while a model is fitted, in multiples of their own size."""

    shared: float = 3  # the rows, and what the engine makes of them
    per_thread: float = 1  # a resample


@dataclass(frozen=True)
class Entry:
    """What is known of an engine before it, and with it the compiler, is imported."""

    name: str  # for `engine=` and the result; several entries may share one
    location: str  # "module.Class" in this package
    classes: tuple[str, ...]  # the exact classes that it serves,
    library: str = "sklearn"  # and the package that they come from
    sweeps: tuple[str, ...] = ()  # parameters in which the models of one pass may differ
    slow_to_refit: bool = False  # even on a tiny table, so that compiling always pays
    fast_alone: bool = True  # whether it beats the model's own fit even if set up for that one fit
    over_blocks: str | None = None  # the location of its `BlockEngine`, for data larger than memory
    rereads: bool = True  # whether that one reads the blocks more often than gathering the drawn rows would
    footprint: Footprint = field(default_factory=Footprint)
    solver: str | None = None  # if it serves the classes only under this one

    def engine(self) -> type[Engine]:
        return imported(self.location)

    def block_engine(self) -> type[Engine]:
        if self.over_blocks is None:
            raise Unsupported(f"The fit of the {self.name} engine does not follow from sums.")
        return imported(self.over_blocks)


_FORESTS = ("RandomForestRegressor", "RandomForestClassifier", "ExtraTreesRegressor", "ExtraTreesClassifier")
_KERNEL_MACHINES = ("NuSVR", "KernelRidge")
_EXACT_BOOSTERS = ("GradientBoostingRegressor", "GradientBoostingClassifier")
_HISTOGRAM_BOOSTERS = ("HistGradientBoostingRegressor", "HistGradientBoostingClassifier")
_SUMMED = ("LinearRegression", "Ridge", "Lasso", "ElasticNet")
_GLMS = ("PoissonRegressor", "GammaRegressor", "TweedieRegressor")
_WEIGHABLE = ("RidgeClassifier", "LinearSVC", "MultinomialNB", "ComplementNB", "BernoulliNB")
_SIZES = ("max_depth", "max_leaf_nodes", "ccp_alpha")
_ROUNDS = ("n_estimators",)
_LINEAR_BLOCKS = "linear.blocks.LinearBlocks"
_BINS = "boosting.blocks.BoostingBlocks"
_NEWTON = "newton.engine.NewtonBlocks"
_SORTED = Footprint(shared=5, per_thread=3.5)  # each feature's order and ranks, and a thread's lists and nodes

ENGINES = (
    Entry(
        "tree",
        "tree.engine.Tree",
        ("DecisionTreeRegressor", "DecisionTreeClassifier"),
        sweeps=_SIZES,
        footprint=_SORTED,
    ),
    Entry("forest", "tree.forest.Forest", _FORESTS, sweeps=_SIZES, slow_to_refit=True, footprint=_SORTED),
    Entry(
        "linear",
        "linear.engine.Linear",
        _SUMMED,
        sweeps=("alpha",),
        fast_alone=False,
        over_blocks=_LINEAR_BLOCKS,
        rereads=False,
    ),
    Entry("linear", "linear.engine.Linear", ("RidgeCV",), fast_alone=False),
    Entry(
        "boosting",
        "tree.gradient_boosting.GradientBoosting",
        _EXACT_BOOSTERS,
        sweeps=_ROUNDS,
        slow_to_refit=True,
        footprint=_SORTED,
    ),
    Entry(
        "boosting",
        "boosting.scikit_learn.HistGradientBoosting",
        _HISTOGRAM_BOOSTERS,
        sweeps=("max_iter",),
        slow_to_refit=True,
        over_blocks=_BINS,
    ),
    Entry(
        "boosting",
        "boosting.xgboost.XGBoost",
        ("XGBRegressor", "XGBClassifier"),
        library="xgboost",
        sweeps=_ROUNDS,
        over_blocks=_BINS,
    ),
    Entry(
        "boosting",
        "boosting.lightgbm.LightGBM",
        ("LGBMRegressor", "LGBMClassifier"),
        library="lightgbm",
        sweeps=_ROUNDS,
        over_blocks=_BINS,
    ),
    Entry("weighted", "weighted.Weighted", ("LogisticRegression",), fast_alone=False, solver="liblinear"),
    Entry(
        "logistic",
        "logistic.engine.Logistic",
        ("LogisticRegression",),
        sweeps=("C", "alpha"),
        fast_alone=False,
        over_blocks=_NEWTON,
    ),
    Entry(
        "neighbors",
        "neighbors.engine.Neighbors",
        ("KNeighborsRegressor", "KNeighborsClassifier"),
        sweeps=("n_neighbors",),
        fast_alone=False,
    ),
    Entry("mlp", "mlp.engine.MLP", ("MLPRegressor", "MLPClassifier"), slow_to_refit=True),
    Entry("naive_bayes", "naive_bayes.NaiveBayes", ("GaussianNB",), fast_alone=False),
    Entry("weighted", "svm.engine.SupportVectors", ("SVC", "SVR")),
    Entry("weighted", "weighted.Weighted", _KERNEL_MACHINES),
    Entry("weighted", "glm.Glm", _GLMS, fast_alone=False, over_blocks=_NEWTON),
    Entry("weighted", "weighted.Weighted", _WEIGHABLE, fast_alone=False),
)


def entry_for(estimator: Estimator) -> Entry:
    """The entry for the exact class of an estimator that has no wrapper around it."""
    return entry_of_class(type(estimator), getattr(estimator, "solver", None))


def entry_of_class(cls: type, solver: object = None) -> Entry:
    for entry in ENGINES:
        is_served = cls.__name__ in entry.classes and cls.__module__.partition(".")[0] == entry.library
        if is_served and entry.solver in (None, solver):
            return entry
    raise Unsupported(f"No fast engine knows {cls.__name__}.")


def imported(location: str) -> Any:
    """The class at "module.Class" in this package."""
    module, _, name = location.rpartition(".")
    return getattr(import_module(f"daskboot.engines.{module}"), name)
