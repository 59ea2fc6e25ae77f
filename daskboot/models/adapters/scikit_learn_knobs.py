"""The parameters of scikit-learn's own classes that trade bias for variance."""

from daskboot.models.adapters.knobs import (
    CLASS_WEIGHT,
    DEPTHS,
    LEAF_SIZES,
    LEAVES,
    PENALTIES,
    RATES,
    Knob,
    Knobs,
    choice,
    penalty_to_lift,
)

_RATE = Knob("learning_rate", RATES)
_NO_DEPTH_LIMIT = Knob("max_depth", (None,), falls=True)
_NO_LEAF_LIMIT = Knob("max_leaf_nodes", (None,), falls=True)
_TREE = Knobs(
    Knob("min_samples_leaf", (1, 3, 10, 30, 100)),
    [Knob("max_depth", (None, 12, 8, 5, 3)), _NO_LEAF_LIMIT, penalty_to_lift("ccp_alpha"), CLASS_WEIGHT],
)
_FOREST = Knobs(
    Knob("min_samples_leaf", (1, 3, 10, 30)),
    [
        choice("max_features", 1.0, 0.5, "sqrt"),
        Knob("n_estimators", (100,), falls=True),  # More trees are never worse, so they go with the bolder steps.
        _NO_DEPTH_LIMIT,
        _NO_LEAF_LIMIT,
        CLASS_WEIGHT,
    ],
)
_EXACT_BOOSTER = Knobs(
    Knob("max_depth", DEPTHS),
    [Knob("min_samples_leaf", (1, 10, 40)), Knob("subsample", (1.0, 0.7)), choice("max_features", None, 0.4)],
    Knob("n_estimators", ()),
    _RATE,
)
_HISTOGRAM_BOOSTER = Knobs(
    Knob("max_leaf_nodes", LEAVES),
    [Knob("min_samples_leaf", LEAF_SIZES), Knob("l2_regularization", (0.0, 10.0)), _NO_DEPTH_LIMIT, CLASS_WEIGHT],
    Knob("max_iter", ()),
    _RATE,
)
_PENALISED = Knobs(Knob("alpha", PENALTIES), [CLASS_WEIGHT])
_INVERSE_PENALTY = Knob("C", PENALTIES[::-1])
_NETWORK = Knobs(Knob("alpha", (1e-4, 0.01, 1.0, 10.0)), [choice("hidden_layer_sizes", (16,), (100,))])

_BY_CLASSES = {
    ("DecisionTreeRegressor", "DecisionTreeClassifier", "ExtraTreeRegressor", "ExtraTreeClassifier"): _TREE,
    ("RandomForestRegressor", "RandomForestClassifier", "ExtraTreesRegressor", "ExtraTreesClassifier"): _FOREST,
    ("GradientBoostingRegressor", "GradientBoostingClassifier"): _EXACT_BOOSTER,
    ("HistGradientBoostingRegressor", "HistGradientBoostingClassifier"): _HISTOGRAM_BOOSTER,
    ("AdaBoostRegressor", "AdaBoostClassifier"): Knobs(Knob("n_estimators", (400, 150, 50, 15))),
    ("Ridge", "Lasso", "ElasticNet"): _PENALISED,
    ("PoissonRegressor", "GammaRegressor", "TweedieRegressor", "QuantileRegressor", "HuberRegressor"): _PENALISED,
    ("SGDRegressor", "SGDClassifier", "KernelRidge", "MultinomialNB", "ComplementNB", "BernoulliNB"): _PENALISED,
    ("LogisticRegression",): Knobs(_INVERSE_PENALTY, [CLASS_WEIGHT]),
    # A kernel machine's time grows with C, without bound.
    ("SVC", "SVR", "LinearSVC", "LinearSVR"): Knobs(Knob("C", (100.0, 10.0, 1.0, 0.1, 0.01)), [CLASS_WEIGHT]),
    ("KNeighborsRegressor", "KNeighborsClassifier"): Knobs(Knob("n_neighbors", (1, 3, 5, 10, 20, 50))),
    ("MLPRegressor", "MLPClassifier"): _NETWORK,
}
KNOBS = {name: knobs for names, knobs in _BY_CLASSES.items() for name in names}
